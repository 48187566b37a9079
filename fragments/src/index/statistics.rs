//! The one index that a read makes for itself.

use std::collections::HashMap;

use bytes::Bytes;
use cullet_store::{Hash, codec};

use super::definition::STATISTICS;
use super::indexer::Job;
use super::parts::{Parts, for_distinct, write_parts};
use super::{Definition, Grain, Index, Indexer, Kind, Part, Section, SectionName};
use crate::error::Result;
use crate::io::Out;
use crate::state::State;

/// A summary that this process has worked out.
struct Remembered(Bytes);

impl State {
    /// The summary that `indexer` gives each of its [`Grain::Fine`] sections, in order. Those that
    /// the statistics index lacks are built on all cores. They are saved in it if this is the
    /// latest version and the store can be written, and otherwise kept in this process's cache.
    pub fn statistics(&self, indexer: &dyn Indexer) -> Result<Vec<Bytes>> {
        let (io, sections) = (self.io(), self.sections(Grain::Fine)?);
        let definition = &Definition::statistics();
        let job = Job { io, table: &self.view.table, indexer, definition, settings: &[] };
        let index = self.index(STATISTICS)?;
        let mut summaries = HashMap::with_capacity(sections.len());
        if let Some(index) = &index {
            for section in &sections {
                summaries.extend(index.part(section)?.map(|part| (section.name, part.summary)));
            }
        }
        let missing = sections.iter().filter(|section| !summaries.contains_key(&section.name));
        let built = for_distinct(missing, |section| {
            let key = Hash::default().cid(codec::RAW, &section.name.0[..]);
            let remembered = io.cached(&key, || {
                let summary = job.build(section)?.summary;
                let memory = summary.len();
                Ok((Remembered(summary), memory))
            })?;
            Ok((section.name, remembered.0.clone()))
        })?;
        if !built.is_empty() {
            summaries.extend(built);
            // A store that is full or read-only answers all the same.
            let _ = self.save_statistics(job, index.as_ref(), &sections, &summaries);
        }
        Ok(sections.iter().map(|section| summaries[&section.name].clone()).collect())
    }

    fn save_statistics(
        &self,
        job: Job<'_>,
        old: Option<&Index>,
        sections: &[Section],
        summaries: &HashMap<SectionName, Bytes>,
    ) -> Result<()> {
        if !self.is_of_latest_version() {
            return Ok(());
        }
        let stage = self.repository.store().stage();
        let out = Out::new(&stage, job.io.decoded, job.table.shape.hash);
        let none = Parts::default();
        let parts = write_parts(out, sections, old.map_or(Ok(&none), Index::parts)?, |section| {
            Ok(Part { summary: summaries[&section.name].clone(), ..Part::default() })
        })?;
        let root = job.save(out, STATISTICS, vec![parts])?;
        self.replace_index(&stage, STATISTICS, Some((Kind::Statistics, root))).map(drop)
    }
}
