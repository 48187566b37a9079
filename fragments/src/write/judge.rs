//! Holds each request against the rows as they are, and turns it into an edit or a refusal.

use std::collections::{HashMap, VecDeque};

use super::editor::{Editor, Place, provenance_is_taken};
use super::requests::{Claims, Request, Verb};
use crate::block::Digest;
use crate::error::{Error, Result};
use crate::export::record_json;
use crate::lineage::Mark;
use crate::table::{Live, key_hash};

/// The ids that a batch has upserted, a bit each.
#[derive(Default)]
pub(super) struct Upserted(HashMap<u64, u64>);

impl Upserted {
    fn insert(&mut self, id: u64) -> bool {
        let (word, bit) = (self.0.entry(id / 64).or_default(), 1 << (id % 64));
        std::mem::replace(word, *word | bit) & bit == 0
    }
}

/// The rows of a keyless table that have, or had, the same content. They are listed once, so that
/// redacting many of them does not search them all for each.
struct Twins {
    unused: VecDeque<u64>,
    /// By provenance and by etag; filled when first needed.
    by_mark: HashMap<Digest, u64>,
}

pub(super) struct Judge<'a> {
    pub editor: Editor<'a>,
    place: &'a str,
    twins: HashMap<u64, Twins>,
}

impl<'a> Judge<'a> {
    pub fn new(editor: Editor<'a>, place: &'a str) -> Self {
        Judge { editor, place, twins: HashMap::new() }
    }

    /// Takes `request`, and with a `PutRedact` also the one that follows it.
    pub fn take(
        &mut self,
        request: Request,
        following: &mut VecDeque<Request>,
        upserted: &mut Upserted,
    ) -> Result<()> {
        let prefix = self.place;
        let place = &|| format!("{prefix} {}", request.line);
        let half = |reason: &str| Error::BadRow { place: place(), reason: reason.to_owned() };
        match request.verb {
            Verb::Upsert => self.upsert(&request.row, upserted, place),
            Verb::Assert => self.assert(&request, place),
            Verb::Redact => {
                let target = self.quoted(&request, place)?;
                self.editor.redact(&target, request.claims.session)
            }
            Verb::PutAssert => Err(half(
                "this PutAssert is half a pair: its PutRedact must come directly before it",
            )),
            Verb::PutRedact => match following.pop_front() {
                Some(second) if second.verb == Verb::PutAssert => {
                    let target = self.quoted(&request, place)?;
                    let session = second.claims.session.or(request.claims.session);
                    self.put(&target, &second, session, &|| format!("{prefix} {}", second.line))
                }
                _ => Err(half(
                    "this PutRedact is half a pair: its PutAssert must come directly after it",
                )),
            },
        }
    }

    fn upsert(&mut self, row: &[u8], upserted: &mut Upserted, place: Place<'_>) -> Result<()> {
        let key = self.editor.key_of(row, place)?;
        let target = self.editor.lookup.by_key(&key)?;
        if !upserted
            .insert(target.as_ref().map_or(self.editor.lookup.pending.tally.ids, |live| live.id))
        {
            let key = self.editor.lookup.table.shape.describe_key(&key);
            let reason = format!("the key {key} is repeated; an earlier line has it too");
            return Err(Error::BadRow { place: place(), reason });
        }
        match target {
            Some(target) => self.editor.put(&target, row, None, place),
            None => self.editor.assert(row, None, place),
        }
    }

    fn assert(&mut self, Request { row, claims, .. }: &Request, place: Place<'_>) -> Result<()> {
        let mark = self.editor.mark_for(row, claims.session);
        if let Some(reason) = mismatch(claims, &mark, "an Assert's delta is 0") {
            return Err(Error::BadRow { place: place(), reason });
        }
        // A row that was never edited is in no list of provenances, but its content leads to it.
        if claims.is_hashed && !self.editor.lookup.table.shape.is_keyed() {
            let key = self.editor.key_of(row, place)?;
            let mut twins = match self.twins.remove(&key_hash(&key)) {
                Some(twins) => twins,
                None => self.list_twins(&key)?,
            };
            if self.marked(&mut twins, &mark.provenance)?.is_some() {
                return Err(provenance_is_taken(&mark, place));
            }
            self.keep_twins(&key, twins);
        }
        self.editor.assert(row, claims.session, place)
    }

    fn put(
        &mut self,
        target: &Live,
        second: &Request,
        session: Option<Digest>,
        place: Place<'_>,
    ) -> Result<()> {
        let (_, mark) = self.editor.mark_after(target, Some(&second.row), session)?;
        let rule = "both halves of a pair carry the same delta, the present one plus 1; \
                    the PutAssert's is not incremented again";
        if let Some(reason) = mismatch(&second.claims, &mark, rule) {
            return Err(Error::BadRow { place: place(), reason });
        }
        self.editor.put(target, &second.row, session, place)
    }

    /// The live row that a `Redact` or `PutRedact` quotes.
    fn quoted(&mut self, Request { row, claims, .. }: &Request, place: Place<'_>) -> Result<Live> {
        let shape = &self.editor.lookup.table.shape;
        let key = self.editor.key_of(row, place)?;
        let found = if shape.is_keyed() {
            self.editor.lookup.by_key(&key)?
        } else {
            self.by_content(&key, claims)?
        };
        let Some(target) = found else {
            let what = if shape.is_keyed() {
                format!("the key {}", shape.describe_key(&key))
            } else {
                "this content".to_owned()
            };
            let reason = format!("no row has {what} now; it was never added, or has been redacted");
            return Err(Error::StaleRow { place: place(), reason });
        };
        let (present, after) = self.editor.mark_after(&target, None, None)?;
        let fault = if shape.same_row(&target.row, row) {
            mismatch(claims, &after, "a redaction's delta is the present one plus 1")
        } else {
            Some("the content differs from the present row, which must be quoted whole".to_owned())
        };
        let Some(fault) = fault else { return Ok(target) };
        let mut now = Vec::new();
        record_json(&shape.layout, target.row, &present, &mut now);
        let reason =
            format!("{fault}; the row is now {}", String::from_utf8_lossy(now.trim_ascii_end()));
        Err(Error::StaleRow { place: place(), reason })
    }

    /// The row with this content that `claims` names, else the oldest; failing that, a row that
    /// once had it, so that the caller can be told what became of it.
    fn by_content(&mut self, key: &[u8], claims: &Claims) -> Result<Option<Live>> {
        let wanted = claims.provenance.or(claims.etag);
        // The remembered list lacks rows that this batch has added since, so a miss lists them anew.
        for remembered in self.twins.remove(&key_hash(key)).into_iter().map(Some).chain([None]) {
            let mut twins = match remembered {
                Some(twins) => twins,
                None => self.list_twins(key)?,
            };
            let mut found = None;
            match &wanted {
                Some(mark) => found = self.marked(&mut twins, mark)?,
                None => {
                    while found.is_none()
                        && let Some(id) = twins.unused.pop_front()
                    {
                        found = self.editor.lookup.confirm(id, key)?;
                    }
                }
            }
            if found.is_some() {
                self.keep_twins(key, twins);
                return Ok(found);
            }
        }
        for id in self.editor.lookup.candidates(key_hash(key))?.into_iter().rev() {
            if let Some(live) = self.editor.lookup.by_id(id)? {
                return Ok(Some(live));
            }
        }
        Ok(None)
    }

    fn list_twins(&mut self, key: &[u8]) -> Result<Twins> {
        Ok(Twins {
            unused: self.editor.lookup.candidates(key_hash(key))?.into(),
            by_mark: HashMap::new(),
        })
    }

    fn keep_twins(&mut self, key: &[u8], twins: Twins) {
        if twins.unused.len() > 1 {
            self.twins.insert(key_hash(key), twins);
        }
    }

    /// The live one of `twins` that has `mark` as its provenance or etag.
    fn marked(&mut self, twins: &mut Twins, mark: &Digest) -> Result<Option<Live>> {
        let lookup = &mut self.editor.lookup;
        if twins.by_mark.is_empty() {
            for id in &twins.unused {
                if let Some(live) = lookup.by_id(*id)? {
                    let present = lookup.identity(*id, &live.row)?.mark;
                    twins.by_mark.extend([(present.provenance, *id), (present.etag, *id)]);
                }
            }
        }
        twins.by_mark.get(mark).map_or(Ok(None), |id| lookup.by_id(*id))
    }
}

/// What is wrong with `claims`, if they are not those of `mark`.
fn mismatch(claims: &Claims, mark: &Mark, delta_rule: &str) -> Option<String> {
    let hash = |name: &str, claimed: Option<Digest>, actual: Digest| {
        let claimed = claimed.filter(|claimed| *claimed != actual)?;
        Some(format!(
            "the {name} is {} but must be {}",
            hex::encode(*claimed),
            hex::encode(*actual)
        ))
    };
    let delta = claims.delta.filter(|delta| *delta != mark.delta);
    hash("etag", claims.etag, mark.etag)
        .or_else(|| {
            delta.map(|delta| {
                format!("the delta is {delta} but must be {} ({delta_rule})", mark.delta)
            })
        })
        .or_else(|| hash("provenance", claims.provenance, mark.provenance))
}
