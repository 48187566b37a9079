//! The means to tamper with an index's content, for the tests of verification.

use cullet_store::Cid;

use super::chunks::Source;
use super::indexer::Job;
use super::parts::{StoredPart, write_pages};
pub(crate) use super::sorted::run::Keyed;
use super::sorted::run::{Cursor, write_run};
use super::{Indexer, Indexers, Kind, Part, Section, SectionRows, Spec, Stored, amount};
use crate::error::Result;
use crate::io::Out;
use crate::state::State;

/// A part is a copy of its rows, a summary their hash, and a key the whole row.
pub(crate) struct Copier;

impl Copier {
    pub fn indexers() -> Indexers {
        let kinds = [Kind::Statistics, Kind::Sorted, Kind::Column];
        kinds.into_iter().fold(Indexers::default(), |all, kind| all.with(kind, Copier))
    }
}

impl Indexer for Copier {
    fn build(&self, _: Spec<'_>, section: &SectionRows<'_>) -> Result<Part> {
        let (mut chunks, mut rows) = (section.read(), Vec::new());
        while let Some(chunk) = chunks.next_rows()? {
            rows.extend_from_slice(chunk);
        }
        let summary = blake3::hash(&rows).to_string().into();
        Ok(Part { summary, files: [("rows".to_owned(), rows.into())].into() })
    }

    fn sort_keys(&self, _: Spec<'_>, rows: &[u8], each: &mut dyn FnMut(&[u8])) -> Result<()> {
        rows.split_inclusive(|byte| *byte == b'\n').for_each(each);
        Ok(())
    }
}

/// The honest content of a state's only index.
pub(crate) struct Content<'a> {
    out: Out<'a>,
    job: Job<'a>,
    state: &'a State,
    index: &'a Stored,
}

impl Content<'_> {
    pub fn parts(&self, lie: impl FnOnce(&mut Vec<(Section, Part)>)) -> Vec<Cid> {
        let sections = self.state.sections(self.job.definition.kind.grain()).unwrap();
        let build = |section: &Section| (section.clone(), self.job.build(section).unwrap());
        let mut parts = sections.iter().map(build).collect();
        lie(&mut parts);
        let store = |(section, part): &(_, _)| StoredPart::write(self.out, section, part).unwrap();
        vec![write_pages(self.out, parts.iter().map(store).collect()).unwrap()]
    }

    pub fn run(&self, lie: impl FnOnce(&mut Vec<Keyed>)) -> Vec<Cid> {
        let run = amount::open(self.out.io, &self.index.root.trees[0]).unwrap();
        let cursor = Cursor::new(Source::Borrowed(self.out.io), &run, 0..run.count(), false);
        let mut entries = cursor.collect::<Result<_>>().unwrap();
        lie(&mut entries);
        vec![write_run(self.out, entries.into_iter().map(Ok)).unwrap().own.cid]
    }
}

/// A root like that of the state's only index, with the trees that `lie` gives.
pub(crate) fn root(out: Out<'_>, state: &State, lie: impl FnOnce(Content<'_>) -> Vec<Cid>) -> Cid {
    let (name, cid) = state.named.first_key_value().unwrap();
    let index = &Stored::load(out.io, cid).unwrap();
    let job = index.job(out.io, &state.view.table, &Copier);
    job.save(out, name, lie(Content { out, job, state, index })).unwrap()
}
