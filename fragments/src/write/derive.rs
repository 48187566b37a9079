//! Stores a query's result as a version that says how to make it again.

use std::sync::Arc;

use cullet_store::{Transaction, parallel};

use super::draft::Cause;
use super::import::{Importer, Purpose};
use super::{Draft, Effort, WriteOptions, replace_rows, restore};
use crate::block::{Derivation, Meta, Source, VersionKind};
use crate::body::{self, Body, Piece};
use crate::derive::{Answer, Inputs, QueryEngine, require_held};
use crate::error::{Error, Result};
use crate::head::Entry;
use crate::io::{Io, Out};
use crate::report::{Changes, Written};
use crate::repository::Repository;
use crate::rows::{MAX_ROW_BYTES, ReadNotes};
use crate::table::{KeyIndex, Shape, Table};

const RESULT: &str = Answer::NAME;

/// How to store a query's result.
#[derive(Clone, Default)]
pub struct DeriveOptions {
    /// The message, and the expected head of a dataset that is replaced.
    pub write: WriteOptions,
    /// The result's columns whose values tell rows apart.
    pub key: Vec<String>,
    /// Lets it be the next version of a dataset that was derived before.
    pub replace: bool,
}

/// A result whose rows are staged.
struct Staged {
    shape: Arc<Shape>,
    body: Body,
    keys: Option<KeyIndex>,
    derivation: cullet_store::Cid,
    inputs: Inputs,
}

impl Staged {
    fn new(
        out: Out<'_>,
        (engine, query): (&dyn QueryEngine, &str),
        answer: Answer,
        key: Vec<String>,
        purpose: Purpose,
    ) -> Result<Self> {
        let shape = Arc::new(answer.shape(key, out.hash)?);
        let Answer { inputs, mut rows, .. } = answer;
        let derivation = out.save(&Derivation {
            tag: Default::default(),
            query: query.to_owned(),
            engine: engine.version().to_owned(),
            inputs: inputs.iter().map(|(name, state)| Source::of(name, &state.view)).collect(),
        })?;
        let importer = Importer::new(out, &shape, purpose, RESULT)?;
        parallel::run(
            |_: &mut Vec<u32>| rows.find(|run| !run.as_ref().is_ok_and(Vec::is_empty)).transpose(),
            |ends, bytes, turn| {
                shape.layout.check(&bytes, ends).map_err(|_| {
                    let limit = MAX_ROW_BYTES >> 20;
                    Error::Refused(format!("a row of {RESULT} is over the limit of {limit} MiB"))
                })?;
                importer.take_rows(&bytes, ends, turn)
            },
        )?;
        let (body, keys, _) = importer.into_body()?;
        Ok(Staged { shape, body, keys, derivation, inputs })
    }
}

/// The table that follows `old` at `height` when a query gives `body` under `shape`. Rows keep
/// their identity as in a snapshot, unless the columns or the key are other ones.
pub(crate) fn rederive(
    out: Out<'_>,
    old: &Table,
    shape: Arc<Shape>,
    body: &Body,
    height: u64,
) -> Result<Table> {
    let start = if (&shape.layout, &shape.key) == (&old.shape.layout, &old.shape.key) {
        Table { shape, ..old.clone() }
    } else {
        let header = body::join(out, &shape.layout, &[Piece::Loose(shape.layout.header().into())])?;
        let mut empty = Table::fresh(out, old.dataset, shape.clone(), header, old.meta)?;
        empty.keys = shape.is_keyed().then(KeyIndex::default);
        empty.lineage.rearrange_columns(0, &vec![None; shape.layout.columns.len()], height);
        restore(out, old, empty, height)?
    };
    let place = |row| format!("{RESULT}: row {row}");
    Ok(replace_rows(out, &start, body, height, &place, |_, _, _| Ok(()))?.unwrap_or(start))
}

impl Repository {
    /// Makes the result of `query` the new dataset `name`. Its inputs are then kept for as long as
    /// this version is.
    pub fn derive(
        &self,
        name: &str,
        query: &str,
        engine: &dyn QueryEngine,
        options: &DeriveOptions,
    ) -> Result<Written> {
        let note = options.write.note(&ReadNotes::default())?;
        match self.entry(name) {
            Ok(entry) if options.replace => {
                self.derivation_of(name, &entry)?;
                let answer = engine.run(query, None)?;
                let key = options.key.clone();
                return self.rederive(name, &entry, (engine, query), answer, key, &options.write);
            }
            Ok(entry) if entry.view.table.derivation.is_some() => {
                return Err(Error::Conflict(format!(
                    "there is already a dataset {name:?}; `derive --refresh` runs its query again, \
                     and --replace gives it this one"
                )));
            }
            Err(error) if options.write.expect.is_some() => return Err(error),
            _ => self.refuse_taken(name)?,
        }
        let stage = self.store().stage();
        let out = Out::new(&stage, &self.shared.decoded, self.store().options().hash);
        let (answer, key) = (engine.run(query, None)?, options.key.clone());
        let staged = Staged::new(out, (engine, query), answer, key, Purpose::Create)?;
        let meta = Meta::default().save(out)?;
        let first = |dataset| {
            let fresh =
                Table::fresh(out, dataset, staged.shape.clone(), staged.body.clone(), meta)?;
            Ok(Table { keys: staged.keys.clone(), derivation: Some(staged.derivation), ..fresh })
        };
        let entry = self.first_version(out, first, Cause::new(VersionKind::Derivation, &note))?;
        self.claim(name, &stage, entry.root, |it| self.require_inputs(it, &staged.inputs))?;
        let changes = Some(Changes { added: entry.view.tally().rows, ..Changes::default() });
        Ok(Written { status: (&entry.view).into(), changes, committed: true, notices: Vec::new() })
    }

    /// Runs the query of the derived dataset `name` on what its inputs are now. If they have not
    /// changed, or were only compacted, it runs and commits nothing.
    pub fn refresh(
        &self,
        name: &str,
        engine: &dyn QueryEngine,
        options: &WriteOptions,
    ) -> Result<Written> {
        let entry = self.entry(name)?;
        let derivation = self.derivation_of(name, &entry)?;
        let (mut inputs, mut is_current) = (Inputs::new(), true);
        for source in &derivation.inputs {
            let input = self.followed_input(source)?;
            is_current &= source.is_current(self.io(), &input.view)?;
            inputs.insert(source.reference.clone(), input);
        }
        if is_current {
            let unchanged = |draft: &mut Draft<'_>| {
                draft.expect(options.expect).map(|()| Some(Changes::default()))
            };
            let outcome = self.update(name, &self.store().stage(), Effort::DryRun, unchanged)?;
            return Ok(self.conclude(name, outcome, &ReadNotes::default()));
        }
        let (query, key) = (&*derivation.query, entry.view.table.shape.key.clone());
        let answer = engine.run(query, Some(inputs))?;
        self.rederive(name, &entry, (engine, query), answer, key, options)
    }

    fn derivation_of(&self, name: &str, entry: &Entry) -> Result<Arc<Derivation>> {
        let cid = entry.view.table.derivation.ok_or_else(|| {
            Error::Refused(format!("{name:?} is not a derived dataset, so no query changes it"))
        })?;
        self.io().load(&cid)
    }

    fn require_inputs(&self, transaction: &Transaction<'_>, inputs: &Inputs) -> Result<()> {
        let io = Io { blocks: transaction, decoded: &self.shared.decoded };
        inputs.values().try_for_each(|input| require_held(io, transaction, input))
    }

    /// Makes `answer` the version after `read`.
    fn rederive(
        &self,
        name: &str,
        read: &Entry,
        asked: (&dyn QueryEngine, &str),
        answer: Answer,
        key: Vec<String>,
        options: &WriteOptions,
    ) -> Result<Written> {
        let (was, notes) = (&read.view.table, ReadNotes::default());
        if answer.inputs.values().any(|input| input.view.table.dataset == was.dataset) {
            return Err(Error::Refused(format!(
                "{name:?} cannot be derived from itself; give the result another name"
            )));
        }
        let stage = self.store().stage();
        let out = Out::new(&stage, &self.shared.decoded, was.shape.hash);
        let staged = Staged::new(out, asked, answer, key, Purpose::Snapshot)?;
        let change = |draft: &mut Draft<'_>| {
            draft.expect(options.expect)?;
            let old = draft.view.table.clone();
            if old.derivation == Some(staged.derivation) && old.shape == staged.shape {
                return Ok(Some(Changes::default()));
            }
            // The other write may have read newer inputs, or brought another query.
            if (old.dataset, old.derivation) != (was.dataset, was.derivation) {
                return Err(Error::Conflict(format!(
                    "{name:?} changed while the query ran; try again"
                )));
            }
            let height = draft.view.height() + 1;
            let new = rederive(draft.out, &old, staged.shape.clone(), &staged.body, height)?;
            let cause = Cause::new(VersionKind::Derivation, &options.note(&notes)?);
            let new = Table { derivation: Some(staged.derivation), ..new };
            draft.add_version(&new, cause)?;
            Ok(Some(Changes::between(old.tally, new.tally)))
        };
        let last_check = |it: &Transaction<'_>| self.require_inputs(it, &staged.inputs);
        let outcome = self.update_if(name, &stage, Effort::Heavy, change, last_check)?;
        Ok(self.conclude(name, outcome, &notes))
    }
}
