//! Picks the rows that a query needs through a sorted index, if they are few enough.

use std::fmt;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Field;
use cullet_fragments::index::{Index, Kind, Sorted};
use cullet_fragments::{Result, State};
use datafusion::logical_expr::Expr;

use super::key::{MAX_KEY_BYTES, after};
use crate::indexes::spans::{Reader, Span};
use crate::indexes::{Request, Route, typed};
use crate::sql::Types;
use crate::sql::scan::Source;
use crate::sql::table::Table;

/// Each range costs a descent of every run.
pub(super) const MAX_RANGES: usize = 256;
/// What it costs to find and read a row whose leaf is not at hand, in nanoseconds.
const ROW_COST: u64 = 25_000;
/// A scan that is this cheap is as good as free, and so is reading its rows one by one.
const FEW_ROWS: u64 = 64;
const BYTES_PER_SOURCE: u64 = 1 << 20;
const MAX_ROWS_PER_SOURCE: u64 = 256;

/// A sorted index whose columns have the types that the state gives them.
pub(super) struct Candidate {
    /// The places of its columns in the table.
    pub places: Vec<usize>,
    pub columns: Vec<Field>,
}

impl Candidate {
    fn of(index: &Index, types: &Types) -> Result<Option<Candidate>> {
        let place = |column| types.columns().iter().position(|it| *it == column);
        let places: Option<Vec<_>> =
            typed::decode(index.settings())?.into_iter().map(place).collect();
        Ok(places.map(|places| Candidate {
            columns: places.iter().map(|place| types.schema().field(*place).clone()).collect(),
            places,
        }))
    }

    /// The ranges that hold every row that passes: one for each combination of the values to which
    /// the filters pin the first columns, narrowed by what they say of the next.
    fn ranges(&self, filters: &[Expr]) -> Option<Vec<Span>> {
        let mut ranges: Option<Vec<Span>> = None;
        for column in &self.columns {
            let Some(spans) = (Reader { column, is_exact: false }).all(filters) else { break };
            let whole = [Span::point(&[])];
            let prefixes = ranges.as_deref().unwrap_or(&whole);
            if prefixes.len() * spans.len() > MAX_RANGES || prefixes.iter().any(|it| !it.is_point) {
                break;
            }
            let under = |prefix: &Span| spans.iter().map(|it| it.under(&prefix.from)).collect();
            ranges = Some(prefixes.iter().flat_map::<Vec<_>, _>(under).collect());
        }
        ranges
    }
}

/// The bounds of a range among keys that may have been cut.
fn bounds(range: &Span) -> (&[u8], Vec<u8>) {
    let from = &range.from[..range.from.len().min(MAX_KEY_BYTES)];
    let is_cut = range.to.len() > MAX_KEY_BYTES;
    (from, if is_cut { after(&range.to[..MAX_KEY_BYTES]) } else { range.to.clone() })
}

/// The rows in `ranges` in the state's order, unless there may be more than `most`.
fn positions(sorted: &Sorted, ranges: &[Span], most: u64) -> Result<Option<Vec<u64>>> {
    let mut estimate = 0_u64;
    for (from, to) in ranges.iter().map(bounds) {
        estimate = estimate.saturating_add(sorted.estimate(from, Some(&to))?);
        if estimate > most {
            return Ok(None);
        }
    }
    let mut positions = Vec::new();
    for (from, to) in ranges.iter().map(bounds) {
        let mut rows = sorted.scan(from, Some(&to), false)?;
        while let Some(more) = rows.next_positions(1 << 16)? {
            positions.extend(more);
        }
    }
    positions.sort_unstable();
    positions.dedup();
    Ok(Some(positions))
}

/// At least the rows that the query needs, if a sorted index gives them for less than `scan` does.
pub(in crate::indexes) fn route(
    request: Request<'_>,
    indexes: &[Index],
    scan: &Route,
) -> Result<Option<Route>> {
    let Table { state, types, top, .. } = request.table;
    let row_bytes = state.size_hint() / state.rows().max(1) + 1;
    let (row_cost, scanned) = (ROW_COST + 2 * row_bytes, scan.sources.iter().map(|it| it.rows()));
    let mut most = (scan.cost / row_cost).max(FEW_ROWS).min(scanned.sum::<u64>() / 2);
    let mut best = None;
    for index in indexes.iter().filter(|index| index.definition().kind == Kind::Sorted) {
        let Some(candidate) = Candidate::of(index, types)? else { continue };
        let filtered = candidate.ranges(request.filters);
        let walk = top.as_ref().and_then(|top| top.walk(&candidate, types, request.session));
        if filtered.is_none() && walk.is_none() {
            continue;
        }
        let Some(sorted) = index.sorted()? else { continue };
        // What the walk reads is read again by the query.
        let first = walk.map(|walk| walk.run(&sorted, types, most / 2)).transpose()?.flatten();
        for ranges in first.into_iter().chain(filtered) {
            if let Some(positions) = positions(&sorted, &ranges, most)? {
                most = positions.len() as u64;
                best = Some((index.name(), positions));
                break;
            }
        }
    }
    Ok(best.map(|(name, positions)| {
        let source = |positions: &[u64]| {
            let (state, types) = (state.clone(), types.clone());
            let (projection, positions) = (request.projection.clone(), positions.to_vec());
            Arc::new(Picked { state, types, projection, positions }) as Arc<dyn Source>
        };
        let each = (BYTES_PER_SOURCE / row_bytes).clamp(1, MAX_ROWS_PER_SOURCE) as usize;
        let note = format!(", sorted index {name:?} picks {most} of {} rows", state.rows());
        Route { sources: positions.chunks(each).map(source).collect(), note, cost: most * row_cost }
    }))
}

/// Rows by number.
struct Picked {
    state: State,
    types: Types,
    projection: Arc<[usize]>,
    positions: Vec<u64>,
}

impl Source for Picked {
    fn rows(&self) -> u64 {
        self.positions.len() as u64
    }

    fn read(&self) -> Result<Vec<RecordBatch>> {
        let mut chunks = self.state.read_rows(&self.positions)?;
        let mut decoder = self.types.decoder(&self.projection);
        while let Some(rows) = chunks.next_rows()? {
            decoder.push(rows)?;
        }
        Ok(vec![decoder.finish()?])
    }
}

impl fmt::Debug for Picked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} picked rows", self.rows())
    }
}
