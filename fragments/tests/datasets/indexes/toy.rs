//! An indexer simple enough to check by eye, and the check that indexes give a state's own rows.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use cullet_fragments::index::{
    Chunks, Definition, Indexer, Indexers, Kind, Part, SectionRows, SortedRows, Spec,
};
use cullet_fragments::{Error, Result, State};

pub const FAILS: u8 = 1;
pub const PANICS: u8 = 2;

/// A part holds its section's rows, and a key is the first indexed column.
#[derive(Clone, Default)]
pub struct Toy {
    rows_seen: Arc<AtomicU64>,
    pub fault: Arc<AtomicU8>,
    pub settings: Arc<AtomicU8>,
    /// How many times a summary repeats its row count, less one.
    pub padding: usize,
}

impl Toy {
    pub fn indexers(&self) -> Indexers {
        let kinds = [Kind::Statistics, Kind::Sorted, Kind::Column, Kind::View];
        kinds.into_iter().fold(Indexers::default(), |all, kind| all.with(kind, self.clone()))
    }

    /// How many rows it has been given since this was last asked.
    pub fn work(&self) -> u64 {
        self.rows_seen.swap(0, Relaxed)
    }

    fn see(&self, rows: u64) -> Result<()> {
        self.rows_seen.fetch_add(rows, Relaxed);
        match self.fault.load(Relaxed) {
            FAILS => Err(Error::Refused("the toy is broken".to_owned())),
            PANICS => panic!("the toy is broken"),
            _ => Ok(()),
        }
    }
}

impl Indexer for Toy {
    fn settings(&self, _: &State, definition: &Definition) -> Result<Vec<u8>> {
        let setting = (definition.kind != Kind::Statistics).then(|| self.settings.load(Relaxed));
        Ok(setting.into_iter().collect())
    }

    fn build(&self, spec: Spec<'_>, section: &SectionRows<'_>) -> Result<Part> {
        self.see(section.rows())?;
        let summary = section.rows().to_be_bytes().repeat(1 + self.padding).into();
        let mut part = Part { summary, ..Part::default() };
        if spec.definition.kind != Kind::Statistics {
            part.files.insert("columns".to_owned(), spec.layout.header().into());
            part.files.insert("empty".to_owned(), Vec::new().into());
            part.files.insert("rows".to_owned(), all(section.read()).into());
        }
        Ok(part)
    }

    fn sort_keys(&self, spec: Spec<'_>, rows: &[u8], each: &mut dyn FnMut(&[u8])) -> Result<()> {
        let (rows, column) = (lines(rows), column(&spec.layout.columns, spec.definition));
        rows.iter().for_each(|row| each(key(row, column)));
        self.see(rows.len() as u64)
    }
}

fn column(columns: &[String], definition: &Definition) -> usize {
    columns.iter().position(|name| *name == definition.columns[0]).unwrap()
}

fn key(row: &[u8], column: usize) -> &[u8] {
    row.split(|byte| b",\n".contains(byte)).nth(column).unwrap()
}

pub fn lines(rows: &[u8]) -> Vec<&[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', rows)
        .map(|end| &rows[std::mem::replace(&mut start, end + 1)..=end])
        .collect()
}

pub fn all(mut chunks: Chunks<'_>) -> Vec<u8> {
    let mut rows = Vec::new();
    while let Some(chunk) = chunks.next_rows().unwrap() {
        assert!(!chunk.is_empty());
        rows.extend_from_slice(chunk);
    }
    rows
}

pub fn on(kind: Kind, columns: &[&str]) -> Definition {
    Definition {
        kind,
        columns: columns.iter().map(|name| (*name).to_owned()).collect(),
        filter: None,
    }
}

fn positions(mut scan: SortedRows) -> Vec<u64> {
    std::iter::from_fn(|| scan.next_positions(500).unwrap()).flatten().collect()
}

/// Reads `state` through each of its indexes, and expects what a plain export gives. Returns the
/// names of those that covered all of it.
#[track_caller]
pub fn assert_indexes_agree(state: &State) -> Vec<String> {
    let mut text = Vec::new();
    state.export(None, &mut text).unwrap();
    let rows = &lines(&text)[1..];
    let mut whole = Vec::new();
    for index in state.indexes().unwrap() {
        let is_whole = match index.definition().kind {
            Kind::Sorted => index.sorted().unwrap().is_some_and(|sorted| {
                let column = column(&state.layout().columns, index.definition());
                let key = |at: &u64| key(rows[*at as usize], column);
                let mut expected: Vec<u64> = (0..rows.len() as u64).collect();
                expected.sort_by_cached_key(key);
                let [low, high] =
                    [3, 2].map(|part| expected.get(rows.len() / part).map_or(&[][..], key));
                for (from, to) in [(&[][..], None), (low, Some(high)), (high, Some(low))] {
                    let is_within = |at: &&u64| from <= key(at) && to.is_none_or(|to| key(at) < to);
                    let mut within: Vec<u64> = expected.iter().filter(is_within).copied().collect();
                    assert!(sorted.estimate(from, to).unwrap() >= within.len() as u64);
                    let mut found = positions(sorted.scan(from, to, false).unwrap());
                    let mut backwards = sorted.scan(from, to, true).unwrap();
                    let last = found.iter().rev().take(7).flat_map(|at| rows[*at as usize]);
                    let read = backwards.next_rows(7).unwrap().unwrap_or_default();
                    assert!(read.iter().eq(last), "the last rows differ");
                    assert!(positions(backwards).iter().eq(found.iter().rev().skip(7)));
                    assert!(found.is_sorted_by_key(key), "the keys are out of order");
                    found.sort_unstable();
                    within.sort_unstable();
                    assert!(found == within, "the range differs");
                }
                true
            }),
            kind => {
                state.scan_plan(kind.grain()).unwrap().iter().fold(true, |is_whole, stretch| {
                    let range = stretch.positions();
                    let expected = rows[range.start as usize..range.end as usize].concat();
                    assert!(all(stretch.read()) == expected, "{stretch:?} differ");
                    let Some(section) = stretch.section() else { return is_whole };
                    let Some(part) = index.part(section).unwrap() else { return false };
                    assert_eq!(
                        part.summary[..8],
                        (section.rows.end - section.rows.start).to_be_bytes()
                    );
                    if let Some(file) = part.files.get("rows") {
                        let stored = file.read_all().unwrap();
                        let mut live: Vec<_> = lines(&stored).into_iter().map(Some).collect();
                        for (offset, row) in stretch.edits() {
                            live[*offset as usize] = row.as_deref();
                        }
                        assert!(
                            live.into_iter().flatten().collect::<Vec<_>>().concat() == expected
                        );
                        assert_eq!(
                            part.files["columns"].read_all().unwrap(),
                            state.layout().header()
                        );
                    }
                    is_whole
                })
            }
        };
        whole.extend(is_whole.then(|| index.name().to_owned()));
    }
    whole
}
