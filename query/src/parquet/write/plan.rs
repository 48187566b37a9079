//! Chooses each column's Parquet type, by trying the likely ones on every row.
//!
//! A type and a spelling suit a column if importing the result would give back each cell's text.

use cullet_fragments::schema::{Column, ColumnType, MAX_DECIMAL_DIGITS, Storage, TimeUnit, quoted};
use cullet_fragments::{Error, Result};
use parking_lot::Mutex;

use super::table::Table;
use crate::parquet::spelling::Spelling;

/// How many rows are searched for examples before all the others are.
const FIRST_ROWS: u64 = 64;

/// A way to write a column other than as text.
#[derive(Clone)]
pub(super) struct Typed {
    pub storage: Storage,
    pub spelling: Spelling,
}

pub(super) struct Plan {
    /// `None` for text.
    pub columns: Vec<Option<Typed>>,
    pub notices: Vec<String>,
}

/// The first cell that a candidate would not give back.
#[derive(Clone)]
struct Miss {
    row: u64,
    text: String,
    /// What it would become, or why it has no value.
    outcome: Result<String, &'static str>,
}

impl Typed {
    fn miss(&self, row: u64, text: &[u8], [room, again]: &mut [Vec<u8>; 2]) -> Option<Miss> {
        again.clear();
        let written = self.storage.read(text, room).and_then(|value| {
            self.spelling.write(&self.storage, value, again).map_err(|_| "it is out of range")
        });
        let shown = |text: &[u8]| quoted(&String::from_utf8_lossy(text));
        (written.is_err() || again != text).then(|| Miss {
            row,
            text: shown(text),
            outcome: written.map(|()| shown(again)),
        })
    }
}

fn is_typed(column: &Column) -> bool {
    column.storage.is_some() || column.kind.is_some_and(|kind| kind != ColumnType::String)
}

/// What might suit `column`, best first, given its first value.
fn candidates(column: &Column, example: &str) -> Vec<Typed> {
    let storages = match (&column.storage, column.kind) {
        (Some(storage), _) => vec![storage.clone()],
        (_, None | Some(ColumnType::String)) => Vec::new(),
        (_, Some(ColumnType::Boolean)) => vec![Storage::Boolean],
        (_, Some(ColumnType::Date)) => vec![Storage::Date],
        (_, Some(ColumnType::Integer)) => {
            vec![Storage::Int(64), Storage::Decimal(MAX_DECIMAL_DIGITS, 0)]
        }
        (_, Some(ColumnType::Number)) => {
            let scale = example.split_once('.').map_or(0, |(_, fraction)| fraction.len());
            let fitting = [18, MAX_DECIMAL_DIGITS].into_iter().filter(|n| scale <= usize::from(*n));
            let decimals = fitting.map(|digits| Storage::Decimal(digits, scale as u8));
            [Storage::Float64].into_iter().chain(decimals).collect()
        }
        (_, Some(ColumnType::Timestamp)) => {
            let has_offset =
                example.get(19..).is_some_and(|end| end.contains(['Z', 'z', '+', '-']));
            let zone = has_offset.then(|| "UTC".to_owned());
            [TimeUnit::Micros, TimeUnit::Nanos]
                .map(|unit| Storage::Timestamp(unit, zone.clone()))
                .into()
        }
    };
    let spelled = |storage: Storage| {
        let spellings = Spelling::candidates(&storage, example).into_iter();
        spellings.map(move |spelling| Typed { storage: storage.clone(), spelling })
    };
    storages.into_iter().flat_map(spelled).collect()
}

/// The first value of each typed column.
fn examples(table: &Table<'_>) -> Result<Vec<Option<String>>> {
    let found = Mutex::new(vec![None; table.columns.len()]);
    let (start, end) = (table.positions.start, table.positions.end);
    let middle = end.min(start + FIRST_ROWS);
    for positions in [start..middle, middle..end] {
        let is_sought = |(column, found): (_, &Option<_>)| is_typed(column) && found.is_none();
        let sought: Vec<_> = table.columns.iter().zip(&*found.lock()).map(is_sought).collect();
        if !sought.contains(&true) {
            break;
        }
        table.scan(positions, |rows, turn| {
            let mut here = vec![None; sought.len()];
            for (place, text) in (0..sought.len()).cycle().zip(table.layout.texts(rows)) {
                if sought[place] && here[place].is_none() {
                    here[place] = text.map(|text| String::from_utf8_lossy(&text).into_owned());
                }
            }
            turn.in_order(&found, |found| {
                found.iter_mut().zip(here).for_each(|(found, here)| *found = found.take().or(here));
                Ok::<_, Error>(())
            })
        })?;
    }
    Ok(found.into_inner())
}

/// For each candidate of each column, its first miss.
fn misses(table: &Table<'_>, candidates: &[Vec<Typed>]) -> Result<Vec<Vec<Option<Miss>>>> {
    let all = Mutex::new(candidates.iter().map(|it| vec![None; it.len()]).collect::<Vec<_>>());
    let next_row = Mutex::new(table.positions.start);
    if candidates.iter().all(Vec::is_empty) {
        return Ok(all.into_inner());
    }
    table.scan(table.positions.clone(), |rows, turn| {
        let (mut ends, mut scratch) = (Vec::new(), Default::default());
        table.layout.row_ends(rows, &mut ends);
        let count = ends.len() as u64;
        let first = turn
            .in_order(&next_row, |next| Ok::<_, Error>(std::mem::replace(next, *next + count)))?;
        // Only runs before this one have been added, so what they ruled out needs no second try.
        let (mut here, mut cells) = (all.lock().clone(), table.layout.texts(rows));
        for row in first..first + count {
            for ((candidates, misses), text) in candidates.iter().zip(&mut here).zip(&mut cells) {
                let Some(text) = text else { continue };
                for (typed, miss) in candidates.iter().zip(misses).filter(|it| it.1.is_none()) {
                    *miss = typed.miss(row, &text, &mut scratch);
                }
            }
        }
        turn.in_order(&all, |all| {
            let pairs = all.iter_mut().flatten().zip(here.into_iter().flatten());
            pairs.for_each(|(earlier, here)| *earlier = earlier.take().or(here));
            Ok::<_, Error>(())
        })
    })?;
    Ok(all.into_inner())
}

impl Plan {
    pub fn new(table: &Table<'_>) -> Result<Plan> {
        let examples = table.columns.iter().zip(examples(table)?);
        let candidates: Vec<_> =
            examples.map(|(column, text)| candidates(column, &text.unwrap_or_default())).collect();
        let misses = misses(table, &candidates)?;
        let mut plan = Plan { columns: Vec::new(), notices: Vec::new() };
        for ((column, candidates), misses) in table.columns.iter().zip(candidates).zip(misses) {
            // The first that never missed, or else the first of those that got furthest.
            let reach =
                |(_, miss): &(Typed, Option<Miss>)| miss.as_ref().map_or(u64::MAX, |it| it.row);
            let best = candidates.into_iter().zip(misses).rev().max_by_key(reach);
            if let Some((typed, Some(miss))) = &best {
                plan.notices.push(notice(column, &typed.storage, miss));
            }
            let kept = best.filter(|(_, miss)| miss.is_none() || column.storage.is_some());
            plan.columns.push(kept.map(|(typed, _)| typed));
        }
        Ok(plan)
    }
}

fn notice(column: &Column, storage: &Storage, Miss { row, text, outcome }: &Miss) -> String {
    let name = quoted(&column.name);
    match outcome {
        Ok(again) if column.storage.is_some() => format!(
            "column {name} keeps its values as {storage}, but not all their spellings: {text} in \
             row {row} reads back as {again}"
        ),
        Ok(again) => format!(
            "column {name} is written as text, since as {storage} {text} in row {row} would read \
             back as {again}; a \"storage\" in the schema asks for a type all the same"
        ),
        Err(cause) => format!(
            "column {name} is written as text, since {text} in row {row} does not fit {storage}: {cause}"
        ),
    }
}
