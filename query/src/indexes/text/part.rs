//! A text part: one tantivy segment, whose documents are a section's rows in order.

use std::io;

use cullet_fragments::index::{Indexer, Part, SectionRows, Spec};
use cullet_fragments::{Error, Result};
use tantivy::directory::RamDirectory;
use tantivy::fieldnorm::FieldNormReader;
use tantivy::postings::{Postings, SegmentPostings};
use tantivy::schema::{Field, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::{
    Directory, DocSet, Index, IndexSettings, InvertedIndexReader, SegmentReader, TERMINATED,
    TantivyDocument, TantivyError,
};

use super::directory::{PartDirectory, StoreFailure};
use super::words::Words;
use crate::indexes::each_row;
use crate::panics::unless_it_panics;

const WORDS: Field = Field::from_field_id(0);
const FILES: [&str; 6] = ["fast", "fieldnorm", "idx", "pos", "store", "term"];
const COUNTS: IndexRecordOption = IndexRecordOption::WithFreqs;

pub(super) fn schema() -> Schema {
    let indexing =
        TextFieldIndexing::default().set_tokenizer("whitespace").set_index_option(COUNTS);
    let mut schema = Schema::builder();
    schema.add_text_field("words", TextOptions::default().set_indexing_options(indexing));
    schema.build()
}

/// A row's number of words, rounded as a segment rounds it.
pub(super) fn length(words: &str) -> u32 {
    let count = words.bytes().filter(|byte| *byte == b' ').count() as u32;
    FieldNormReader::id_to_fieldnorm(FieldNormReader::fieldnorm_to_id(count))
}

pub(crate) struct TextIndexer;

impl Indexer for TextIndexer {
    fn settings(
        &self,
        state: &cullet_fragments::State,
        definition: &cullet_fragments::index::Definition,
    ) -> Result<Vec<u8>> {
        super::require_columns(state, &definition.columns).map(|()| Vec::new())
    }

    fn build(&self, spec: Spec<'_>, section: &SectionRows<'_>) -> Result<Part> {
        let failed = |error| Error::Refused(format!("cannot build a text index: {error}"));
        let directory = RamDirectory::create();
        let settings =
            IndexSettings { docstore_compress_dedicated_thread: false, ..Default::default() };
        let builder = Index::builder().schema(schema()).settings(settings);
        let memory = (section.bytes() as usize).clamp(1 << 18, 1 << 23);
        let mut writer =
            builder.single_segment_index_writer(directory.clone(), memory).map_err(failed)?;
        let (mut words, mut total) = (Words::new(), 0);
        each_row(spec.layout, section.read(), |row| {
            let words = words.of_row(spec.layout, &spec.definition.columns, row);
            total += u64::from(length(words));
            let mut document = TantivyDocument::with_capacity(words.len() + 8);
            document.add_text(WORDS, words);
            writer.add_document(document).map_err(failed)
        })?;
        let mut part = Part { summary: total.to_be_bytes().to_vec().into(), ..Part::default() };
        let ids = writer.finalize().and_then(|index| index.searchable_segment_ids());
        for (id, name) in ids.map_err(failed)?.iter().cycle().zip(FILES) {
            let file = directory.atomic_read(format!("{}.{name}", id.uuid_string()).as_ref());
            part.files.insert(name.to_owned(), file.map_err(|error| failed(error.into()))?.into());
        }
        Ok(part)
    }

    /// Another release of tantivy may write other bytes for the same words.
    fn check(&self, spec: Spec<'_>, section: &SectionRows<'_>, part: &Part) -> Result<bool> {
        let truth = self.build(spec, section)?;
        let same = Segment::with(&truth, section.rows(), |truth| {
            Ok(Segment::with(part, section.rows(), |claim| truth.says_what(claim)))
        });
        Ok(part.summary == truth.summary && matches!(same, Ok(Ok(true))))
    }
}

/// Why a part could not be read.
pub(super) enum Unreadable {
    Store(Error),
    Contents(String),
}

pub(super) fn require(holds: bool, detail: &str) -> tantivy::Result<()> {
    if holds { Ok(()) } else { Err(io::Error::other(detail).into()) }
}

/// An open part.
pub(super) struct Segment {
    reader: SegmentReader,
    inverted: std::sync::Arc<InvertedIndexReader>,
    /// The sum of its rows' lengths.
    pub total_length: u64,
}

impl Segment {
    /// Lets `read` use a part of a section of `rows` rows, whatever bytes the part holds.
    pub fn with<T>(
        part: &Part,
        rows: u64,
        read: impl FnOnce(&Segment) -> tantivy::Result<T>,
    ) -> Result<T, Unreadable> {
        let failure = StoreFailure::default();
        let result = unless_it_panics(|| {
            let total = part.summary[..].try_into().map_err(io::Error::other)?;
            let index =
                Index::open(PartDirectory { part: part.clone(), failure: failure.clone() })?;
            let rows = u32::try_from(rows).map_err(io::Error::other)?;
            let segment = index.new_segment_meta(index.new_segment().id(), rows);
            let reader = SegmentReader::open(&index.segment(segment))?;
            let inverted = reader.inverted_index(WORDS)?;
            read(&Segment { reader, inverted, total_length: u64::from_be_bytes(total) })
        });
        match (failure.lock().take(), result) {
            (Some(error), _) => Err(Unreadable::Store(error)),
            (_, Some(result)) => {
                result.map_err(|error: TantivyError| Unreadable::Contents(error.to_string()))
            }
            (_, None) => Err(Unreadable::Contents("its files contradict each other".to_owned())),
        }
    }

    pub fn lengths(&self) -> tantivy::Result<FieldNormReader> {
        let lengths = self.reader.get_fieldnorms_reader(WORDS)?;
        require(lengths.num_docs() == self.reader.max_doc(), "it miscounts its rows")?;
        Ok(lengths)
    }

    fn postings(&self, word: &[u8]) -> tantivy::Result<SegmentPostings> {
        Ok(match self.inverted.terms().get(word)? {
            Some(info) => self.inverted.read_postings_from_terminfo(&info, COUNTS)?,
            None => SegmentPostings::empty(),
        })
    }

    /// Calls `each`, in order, with every row that has any of `words`, and how often it has each.
    pub fn occurrences(
        &self,
        words: &[impl AsRef<[u8]>],
        mut each: impl FnMut(u32, &[u32]) -> tantivy::Result<()>,
    ) -> tantivy::Result<()> {
        let lists = words.iter().map(|word| self.postings(word.as_ref()));
        let mut lists = lists.collect::<Result<Vec<_>, _>>()?;
        let (mut counts, mut least) = (vec![0; words.len()], 0);
        while let Some(row) = lists.iter().map(DocSet::doc).min().filter(|row| *row != TERMINATED) {
            require((least..self.reader.max_doc()).contains(&row), "its rows are out of order")?;
            least = row + 1;
            for (list, count) in lists.iter_mut().zip(&mut counts) {
                *count = 0;
                if list.doc() == row {
                    *count = list.term_freq();
                    list.advance();
                }
            }
            each(row, &counts)?;
        }
        Ok(())
    }

    /// Whether both have the same lengths, the same words, and the same rows for each word.
    fn says_what(&self, other: &Segment) -> tantivy::Result<bool> {
        let lengths = [self.lengths()?, other.lengths()?];
        let mut rows = 0..self.reader.max_doc();
        if rows.any(|row| lengths[0].fieldnorm_id(row) != lengths[1].fieldnorm_id(row)) {
            return Ok(false);
        }
        let mut theirs = other.inverted.terms().stream()?;
        let mut ours = self.inverted.terms().stream()?;
        while let Some((word, _)) = ours.next() {
            let list = |segment: &Segment| {
                let mut list = Vec::new();
                let listed = segment.occurrences(&[word], |row, counts| {
                    list.push((row, counts[0]));
                    Ok(())
                });
                listed.map(|()| list)
            };
            if !theirs.advance() || theirs.key() != word || list(self)? != list(other)? {
                return Ok(false);
            }
        }
        Ok(!theirs.advance())
    }
}
