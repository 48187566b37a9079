//! Ranked search, and the text index that speeds it up.

mod directory;
mod part;
mod rank;
mod words;

use std::collections::BTreeSet;
use std::io::Write;

use cullet_fragments::index::{Grain, Index, Kind};
use cullet_fragments::rows::{Format, RowFormat, RowWriter};
use cullet_fragments::schema::quoted;
use cullet_fragments::{Error, Result, State};

pub(super) use self::part::TextIndexer;
use self::rank::Question;
use self::words::Words;
use super::{forged, no_such_column};
use crate::sql::Types;

const MAX_WORDS: usize = 64;
const MAX_HITS: usize = 100_000;

/// How to [`search`].
#[derive(Clone, Debug)]
pub struct SearchOptions {
    /// Where to look. With none, it is the columns of the text index, or else every column.
    pub columns: Vec<String>,
    /// Whether one of the words is enough for a hit.
    pub any: bool,
    /// The most hits to give.
    pub limit: usize,
    /// Refuses a search that would read more than this many bytes of rows that no index covers.
    pub max_unindexed_bytes: u64,
}

impl Default for SearchOptions {
    fn default() -> Self {
        SearchOptions { columns: Vec::new(), any: false, limit: 20, max_unindexed_bytes: u64::MAX }
    }
}

/// The outcome of a [`search`].
pub struct Hits {
    state: State,
    /// How many rows match, whatever the limit.
    pub total: u64,
    /// The numbers and scores of the best of them, best first. Equal scores are in row order.
    pub best: Vec<(u64, f64)>,
    /// The text index that was used.
    pub index: Option<String>,
}

/// Finds the rows that have the words of `text`, which has no syntax.
pub fn search(state: &State, text: &str, options: &SearchOptions) -> Result<Hits> {
    let mut reader = Words::new();
    let words: BTreeSet<_> =
        reader.of_text(text).split_ascii_whitespace().map(str::to_owned).collect();
    if words.len() > MAX_WORDS || options.limit > MAX_HITS {
        return Err(Error::Refused(format!(
            "a search is limited to {MAX_WORDS} different words and {MAX_HITS} hits; ask for fewer"
        )));
    }
    let plan = state.scan_plan(Grain::Coarse)?;
    let index = choose_index(state, &options.columns)?;
    let mut units = Vec::new();
    for stretch in plan.into_iter().filter(|_| !words.is_empty()) {
        let part = index.as_ref().zip(stretch.section()).map(|(index, it)| index.part(it));
        units.push((stretch, part.transpose()?.flatten()));
    }
    let unindexed =
        units.iter().filter(|(stretch, part)| stretch.section().is_some() && part.is_none());
    if unindexed.map(|(stretch, _)| stretch.bytes()).sum::<u64>() > options.max_unindexed_bytes {
        return Err(Error::Refused(
            "the dataset is too large to search without a text index of these columns; add one \
             with `cullet index add NAME text`"
                .to_owned(),
        ));
    }
    let question = Question {
        layout: state.layout(),
        columns: index.as_ref().map_or(&options.columns, |index| &index.definition().columns),
        words: words.into_iter().collect(),
        needs_all: !options.any,
        index: index.as_ref().map_or("", Index::name),
    };
    let census = question.census(&units)?;
    let best = question.best(&units, &census, options.limit)?;
    let (scorer, mut counts) = (census.scorer(), Vec::new());
    for (position, score) in &best {
        let length = question.count(&mut reader, &state.row(*position)?, &mut counts);
        if !question.is_hit(&counts) || scorer.score(length, &counts) != *score {
            return Err(forged(question.index, format!("it is wrong about row {position}")));
        }
    }
    let index = index.as_ref().map(|index| index.name().to_owned());
    Ok(Hits { state: state.clone(), total: census.hits, best, index })
}

fn require_columns(state: &State, columns: &[String]) -> Result<()> {
    let known = match state.layout().format {
        _ if columns.is_empty() => return Ok(()),
        RowFormat::Csv => state.layout().columns.clone(),
        _ => Types::of_state(state)?.columns().iter().map(|it| it.name.clone()).collect(),
    };
    match columns.iter().find(|column| !known.contains(column)) {
        Some(unknown) => Err(no_such_column(unknown, known.iter())),
        None => Ok(()),
    }
}

/// The text index of exactly these columns or, with none given, the only one or the one of all.
fn choose_index(state: &State, columns: &[String]) -> Result<Option<Index>> {
    let mut indexes = state.indexes()?;
    indexes.retain(|index| index.definition().kind == Kind::Text);
    let set = |columns: &[String]| -> BTreeSet<String> {
        if columns.is_empty() { &state.layout().columns } else { columns }.iter().cloned().collect()
    };
    let fitting = indexes.iter().find(|index| set(&index.definition().columns) == set(columns));
    match (fitting, &indexes[..]) {
        (Some(index), _) => Ok(Some(index.clone())),
        (None, [only]) if columns.is_empty() => Ok(Some(only.clone())),
        (None, [first, _, ..]) if columns.is_empty() => Err(Error::Refused(format!(
            "the dataset has several text indexes; say which columns to search, such as {}",
            quoted(&first.definition().columns.join(","))
        ))),
        _ => require_columns(state, columns).map(|()| None),
    }
}

impl Hits {
    /// Writes the best rows as a whole file. No `format` means the dataset's own.
    pub fn write_rows(&self, format: Option<Format>, out: &mut dyn Write) -> Result<()> {
        let layout = self.state.layout();
        let writer = RowWriter::new(layout, format.unwrap_or(layout.format.into()))?;
        let mut bytes = Vec::new();
        writer.begin(&mut bytes);
        for (place, (position, _)) in self.best.iter().enumerate() {
            writer.rows(&self.state.row(*position)?, place == 0, &mut bytes)?;
            out.write_all(&std::mem::take(&mut bytes)).map_err(Error::Output)?;
        }
        writer.end(&mut bytes);
        out.write_all(&bytes).map_err(Error::Output)
    }

    /// Writes `{"head", "total", "hits": [{"position", "score", "row"}, ...]}`.
    pub fn write_json(&self, out: &mut dyn Write) -> Result<()> {
        let (head, total) = (self.state.status().head, self.total);
        let mut json = format!(r#"{{"head":"{head}","total":{total},"hits":["#).into_bytes();
        for (place, (position, score)) in self.best.iter().enumerate() {
            let comma = if place > 0 { ",\n" } else { "" };
            json.extend(
                format!(r#"{comma}{{"position":{position},"score":{score},"row":"#).bytes(),
            );
            self.state.layout().to_json(&self.state.row(*position)?, &mut json);
            json.push(b'}');
            out.write_all(&std::mem::take(&mut json)).map_err(Error::Output)?;
        }
        json.extend(b"]}\n");
        out.write_all(&json).map_err(Error::Output)
    }
}
