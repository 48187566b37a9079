//! Adding and erasing private data. Data is durable before its commitment is, and a note of erasure
//! is durable before anything is destroyed.

use std::collections::HashSet;

use cullet_store::Cid;
use serde::Serialize;

use super::file::{self, Checked};
use super::groups::Groups;
use super::ledger::{Kind, Record, Statement, append, file_name};
use super::merkle::{Heading, Salt};
use super::{Commitment, Vault};
use crate::block::{Authority, Digest, Mention};
use crate::error::{Error, ErrorKind, Result};
use crate::head::check_name;
use crate::io::Io;
use crate::report::Status;
use crate::repository::random;
use crate::rows::{Input, RowFormat, RowReader};
use crate::table::View;
use crate::write::{Draft, Effort, WriteOptions};

/// The most rows that one note of erasure names, so that it fits in a block.
pub const MAX_ERASED_AT_ONCE: usize = 20_000;

/// What to erase.
#[derive(Clone, Debug, PartialEq)]
pub enum Erase {
    /// These rows, by their numbers in the data as it was added.
    Rows(Vec<u64>),
    /// All of the data, which this vault must hold.
    All,
    /// All of the data, of which the caller knows that no other vault holds it.
    AllEvenIfLost,
}

/// The outcome of adding or erasing private data.
#[derive(Clone, Debug, Serialize)]
pub struct Recorded {
    /// The dataset's state, which this leaves as it was.
    #[serde(flatten)]
    pub status: Status,
    /// The commitment as it now stands.
    #[serde(flatten)]
    pub commitment: Commitment,
    /// How many private rows were added or erased; `None` for a file as a whole.
    pub private_rows: Option<u64>,
    /// False if all that was to be erased had been erased before.
    pub committed: bool,
    /// What a person should know. It may quote the input.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

fn refuse_taken(io: Io<'_>, view: &View, name: &str, label: &str) -> Result<()> {
    match Record::find(io, view, label)? {
        None => Ok(()),
        Some(_) => Err(Error::Conflict(format!(
            "{name:?} already has private data labelled {label:?}, and a label keeps its meaning \
             for good; choose another"
        ))),
    }
}

/// Refuses a draft that is not the dataset that was read, or that this key may not write to.
fn require_same(draft: &Draft<'_>, identity: Cid, name: &str, expect: Option<Cid>) -> Result<()> {
    if draft.view.table.dataset != identity {
        return Err(Error::Conflict(format!(
            "{name:?} was replaced by another dataset meanwhile; run the command again"
        )));
    }
    draft.expect(expect)?;
    draft.io().load::<Authority>(&draft.view.authority)?.require_writer(&draft.signer.did)
}

impl Vault {
    /// Copies `input` into the vault, and gives the dataset `name` a signed commitment to it. The
    /// label and the message are public. Nothing else about the input is.
    pub fn add(
        &self,
        name: &str,
        label: &str,
        input: Input<'_>,
        options: &WriteOptions,
    ) -> Result<Recorded> {
        let (repository, message) = (&self.repository, options.checked_message()?);
        check_name("label", label)?;
        let view = repository.entry(name)?.view;
        let identity = view.table.dataset;
        let entry = repository.io().load::<Authority>(&view.authority)?;
        entry.require_writer(&repository.signer_for(&entry)?.did)?;
        refuse_taken(repository.io(), &view, name, label)?;

        self.folder.create()?;
        self.folder.discard_abandoned()?;
        let reader = RowReader::open(input.spooling_in(self.path()), &options.read, None)?;
        let mut heading = Heading {
            salt: Salt::new(random()?),
            identity: Mention(identity),
            label: label.to_owned(),
            format: reader.layout().format,
            columns: reader.layout().columns.clone(),
            rows: 0,
        };
        let (mut source, mut draft) = (Groups::new(reader), self.folder.start_draft()?);
        let (mut lock, mut is_in_doubt) = (None, false);
        let outcome = file::write(&draft, &mut source, name, &mut heading).and_then(|root| {
            // Held until the file is committed to or gone, so that no sweep takes it for a stray.
            lock = Some(self.folder.lock()?);
            self.folder.publish(&mut draft, &file_name(&identity, label, &root))?;
            let commit = |draft: &mut Draft<'_>| {
                require_same(draft, identity, name, options.expect)?;
                refuse_taken(draft.io(), &draft.view, name, label)?;
                let (kind, rows) = (Kind::Commitment, Vec::new());
                append(draft, Statement { kind, label, root, rows, message })
            };
            let outcome =
                repository.update(name, &repository.store().stage(), Effort::Light, commit);
            is_in_doubt = matches!(outcome, Err(Error::Store(_)));
            outcome
        });
        // A commit that the disk failed may yet prove durable, and then its salts are needed. What
        // stays here is reported by the next sweep.
        let outcome = outcome.inspect_err(|_| {
            if !is_in_doubt {
                let _ = self.folder.discard(&draft);
            }
        })?;
        let record = Record { identity, commitment: outcome.value, notes: Vec::new() };
        Ok(Recorded {
            status: (&outcome.entry.view).into(),
            commitment: record.describe(),
            private_rows: (heading.format != RowFormat::Bytes).then_some(heading.rows),
            committed: true,
            notices: source.reader.notes().messages(),
        })
    }

    /// The leaf hashes of `rows`, in order.
    fn leaves(
        &self,
        name: &str,
        label: &str,
        rows: &[u64],
    ) -> Result<(Record, Vec<(u64, Digest)>)> {
        let mut rows = rows.to_vec();
        rows.sort_unstable();
        rows.dedup();
        if !(1..=MAX_ERASED_AT_ONCE).contains(&rows.len()) {
            return Err(Error::Refused(format!(
                "one erasure takes 1 to {MAX_ERASED_AT_ONCE} rows, not {}; erase them in parts",
                rows.len()
            )));
        }
        self.reading(name, label, |record, file| {
            let mut checked = Checked::default();
            let leaf = |row| Ok((row, file.slot(row, &mut checked)?.leaf));
            Ok((record.clone(), rows.into_iter().map(leaf).collect::<Result<_>>()?))
        })
    }

    /// Publishes a signed note of erasure, and destroys the rows and their salts. Only an owner or
    /// the commitment's author may. Erasing what is already erased commits nothing.
    pub fn erase(
        &self,
        name: &str,
        label: &str,
        what: &Erase,
        options: &WriteOptions,
    ) -> Result<Recorded> {
        let (repository, message) = (&self.repository, options.checked_message()?);
        let (kind, (read, leaves)) = match what {
            Erase::Rows(rows) => (Kind::EraseRows, self.leaves(name, label, rows)?),
            _ => (Kind::EraseAll, (self.record(name, label)?, Vec::new())),
        };
        // With the wrong vault named, the note would say that data is gone which is not.
        if *what == Erase::All
            && !read.is_erased()
            && self.folder.find(&read.file_name())?.is_none()
        {
            let advice = format!("{}; if it is lost, --lost says so", self.not_held(label));
            return Err(Error::NotFound(advice));
        }
        let commit = |draft: &mut Draft<'_>| {
            require_same(draft, read.identity, name, options.expect)?;
            let mut record = Record::named(draft.io(), &draft.view, name, label)?;
            let (commitment, did) = (record.commitment.fragment.clone(), &draft.signer.did);
            if !commitment.may_be_erased_by(did, &*draft.io().load(&draft.view.authority)?) {
                return Err(Error::NotAllowed(format!(
                    "only an owner or {}, who added {label:?}, may erase it",
                    commitment.author
                )));
            }
            let gone: HashSet<_> = record.erased_rows().collect();
            let rows: Vec<_> = leaves.iter().filter(|row| !gone.contains(row)).copied().collect();
            let count = (kind == Kind::EraseRows).then_some(rows.len() as u64);
            if !record.is_erased() && count != Some(0) {
                let root = commitment.root;
                record.notes.push(append(draft, Statement { kind, label, root, rows, message })?);
            }
            Ok((record, count))
        };
        let outcome =
            repository.update(name, &repository.store().stage(), Effort::Light, commit)?;
        let (record, private_rows) = outcome.value;
        self.settle(&record).map_err(|error| match error.kind() {
            ErrorKind::Damaged => error,
            _ => Error::Refused(format!(
                "the note of erasure is published, but the data is not destroyed yet: {error}; run \
                 the command again"
            )),
        })?;
        Ok(Recorded {
            status: (&outcome.entry.view).into(),
            commitment: record.describe(),
            private_rows,
            committed: outcome.committed,
            notices: Vec::new(),
        })
    }
}
