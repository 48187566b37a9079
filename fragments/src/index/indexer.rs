//! What a kind of index must provide.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::chunks::Source;
use super::{Chunks, Definition, Kind, Part, Section};
use crate::error::{Error, Result};
use crate::io::Io;
use crate::rows::Layout;
use crate::schema::Schema;
use crate::state::State;
use crate::table::Table;

/// All that an index's content may depend on, apart from rows.
#[derive(Clone, Copy)]
pub struct Spec<'a> {
    /// What was asked for.
    pub definition: &'a Definition,
    /// What [`Indexer::settings`] gave.
    pub settings: &'a [u8],
    /// How the rows are spelled.
    pub layout: &'a Layout,
    /// What they conform to.
    pub schema: Option<&'a Schema>,
}

/// The rows that a part is built from.
pub struct SectionRows<'a> {
    io: Io<'a>,
    table: &'a Table,
    section: &'a Section,
}

impl SectionRows<'_> {
    /// How many there are.
    pub fn rows(&self) -> u64 {
        self.section.rows.end - self.section.rows.start
    }

    /// About how many bytes they take.
    pub fn bytes(&self) -> u64 {
        self.section.bytes
    }

    /// Reads them from the start.
    pub fn read(&self) -> Chunks<'_> {
        let pieces = vec![self.table.rows_at(self.section.rows.clone())];
        Chunks::new(Source::Borrowed(self.io), &self.table.shape, pieces)
    }
}

/// Makes and judges the content of one kind of index. It is called from several threads at once,
/// and never under a lock.
pub trait Indexer: Send + Sync {
    /// Whatever the index depends on besides a section's own rows, such as inferred types. When
    /// these bytes change, the whole index is built again. [`Error::Refused`] says that the
    /// definition does not fit the state; after a schema change, that drops the index.
    fn settings(&self, _state: &State, _definition: &Definition) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// The part for one section. Every kind but [`Kind::Sorted`] needs this.
    fn build(&self, spec: Spec<'_>, _section: &SectionRows<'_>) -> Result<Part> {
        Err(unsupported(spec.definition.kind))
    }

    /// Whether `part`, which anyone may have made, tells the truth about the section. By default it
    /// must have the bytes that [`build`](Self::build) gives.
    fn check(&self, spec: Spec<'_>, section: &SectionRows<'_>, part: &Part) -> Result<bool> {
        Ok(self.build(spec, section)?.contents()? == part.contents()?)
    }

    /// For [`Kind::Sorted`]: calls `each` with the key of each of the canonical `rows` in turn.
    /// Keys are compared as bytes.
    fn sort_keys(&self, spec: Spec<'_>, _rows: &[u8], _each: &mut dyn FnMut(&[u8])) -> Result<()> {
        Err(unsupported(spec.definition.kind))
    }
}

pub(super) fn unsupported(kind: Kind) -> Error {
    Error::Refused(format!("this build of Cullet has no {kind} indexes; they need its sql feature"))
}

/// The kinds of index that a program can build and check.
#[derive(Clone, Default)]
pub struct Indexers(Arc<BTreeMap<Kind, Arc<dyn Indexer>>>);

impl Indexers {
    /// These, and `indexer` for `kind`.
    pub fn with(mut self, kind: Kind, indexer: impl Indexer + 'static) -> Self {
        Arc::make_mut(&mut self.0).insert(kind, Arc::new(indexer));
        self
    }

    pub(crate) fn get(&self, kind: Kind) -> Option<&dyn Indexer> {
        self.0.get(&kind).map(|indexer| &**indexer)
    }
}

/// Indexers run other people's libraries on untrusted bytes, and a write must outlive their faults.
pub(super) fn guarded<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call))
        .unwrap_or_else(|_| Err(Error::Refused("its indexer failed on these rows".to_owned())))
}

/// An indexer at work on one index of one table.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub io: Io<'a>,
    pub table: &'a Table,
    pub indexer: &'a dyn Indexer,
    pub definition: &'a Definition,
    pub settings: &'a [u8],
}

impl<'a> Job<'a> {
    pub(super) fn spec(self) -> Spec<'a> {
        let Job { definition, settings, table, .. } = self;
        Spec {
            definition,
            settings,
            layout: &table.shape.layout,
            schema: table.shape.schema.as_ref(),
        }
    }

    pub(super) fn build(self, section: &Section) -> Result<Part> {
        let rows = SectionRows { io: self.io, table: self.table, section };
        guarded(|| self.indexer.build(self.spec(), &rows))
    }

    pub(super) fn check(self, section: &Section, part: &Part) -> Result<bool> {
        let rows = SectionRows { io: self.io, table: self.table, section };
        guarded(|| self.indexer.check(self.spec(), &rows, part))
    }
}
