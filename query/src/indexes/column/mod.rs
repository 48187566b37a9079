//! Column indexes and views, and the choice between a section's parts and its rows.

mod aggregate;
mod file;
mod groups;
mod part;
mod source;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, DictionaryArray, Int32Array, RecordBatch};
use arrow_schema::{ArrowError, DataType, SchemaRef};
use cullet_fragments::index::{Grain, Index, Kind, Part, Section, Stretch};
use cullet_fragments::{Error, Result};
use datafusion::arrow::compute::take;

pub(crate) use self::aggregate::AggregateCodes;
pub(super) use self::part::ColumnIndexer;
use self::part::OFFSETS;
use self::source::{PartSource, Step};
use super::view::Condition;
use super::{Request, Route, typed};
use crate::sql::Types;

/// What a byte of a part costs to read, check and decode, in nanoseconds.
const PART_BYTE_COST: u64 = 2;
/// A file's footer and page headers, which take no time to speak of.
const FILE_OVERHEAD: u64 = 256;
/// A pending edit cuts a batch in two, and so costs about this much.
const EDIT_COST: u64 = 3_000;

/// A part is decoded at once. Sparse JSON rows can have far more cells than bytes.
const MAX_CELLS: u64 = 8 << 20;

/// An index whose parts hold all that a query needs of a table.
struct Covering {
    index: Index,
    types: Types,
    projection: Arc<[usize]>,
    schema: SchemaRef,
    /// The file of each projected column.
    files: Vec<String>,
    distinct_files: BTreeSet<String>,
}

impl Covering {
    fn of(index: &Index, request: Request<'_>) -> Result<Option<Arc<Covering>>> {
        let (types, projection) = (&request.table.types, request.projection);
        let held = typed::decode(index.settings())?;
        let numbers: HashMap<_, _> = held.iter().map(|column| &column.name).zip(0..).collect();
        let file = |place: &usize| {
            let column = &types.columns()[*place];
            numbers.get(&column.name).filter(|it| held[**it] == *column).map(usize::to_string)
        };
        let files: Option<Vec<_>> = projection.iter().map(file).collect();
        let Some(files) = files else { return Ok(None) };
        if let Some(condition) = &index.definition().filter {
            // With other types the same condition keeps other rows.
            let is_as_typed = held.iter().all(|column| types.columns().contains(column));
            let is_implied = |it: Condition| it.follows_from(request.filters, types);
            if !(is_as_typed && Condition::parse(condition, types).is_ok_and(is_implied)) {
                return Ok(None);
            }
        }
        let schema = types.schema().project(projection).map_err(misfit)?.into();
        let (index, types, projection) = (index.clone(), types.clone(), projection.clone());
        let distinct_files = files.iter().cloned().collect();
        Ok(Some(Arc::new(Covering { index, types, projection, schema, files, distinct_files })))
    }

    fn is_view(&self) -> bool {
        self.index.definition().filter.is_some()
    }

    /// `None` if the part lacks a column, or is too much to decode.
    fn cost(&self, part: &Part) -> Option<u64> {
        match part::row_count(part).unwrap_or(1).saturating_mul(self.files.len() as u64) {
            0 => return Some(0),
            cells if cells > MAX_CELLS => return None,
            _ => {}
        }
        let bytes = |name| Some(part.files.get(name)?.len().saturating_sub(FILE_OVERHEAD));
        Some(self.files.iter().map(bytes).sum::<Option<u64>>()? * PART_BYTE_COST)
    }
}

pub(crate) fn misfit(error: ArrowError) -> Error {
    Error::Refused(format!("the columns make no batch: {error}"))
}

/// `array` with each dictionary code replaced by its text.
fn plain(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    array.as_any_dictionary_opt().map_or(Ok(array.clone()), |it| take(it.values(), it.keys(), None))
}

/// A batch of `arrays`, in which text is coded just where `schema` says so.
pub(crate) fn conformed(schema: &SchemaRef, arrays: &[ArrayRef]) -> Result<RecordBatch> {
    let each = arrays.iter().zip(schema.fields()).map(|(array, field)| match field.data_type() {
        kind if kind == array.data_type() => Ok(array.clone()),
        DataType::Dictionary(..) => {
            let codes = Int32Array::new((0..array.len() as i32).collect(), array.logical_nulls());
            Ok(Arc::new(DictionaryArray::try_new(codes, array.clone())?) as _)
        }
        _ => plain(array),
    });
    let arrays = each.collect::<Result<_, _>>();
    arrays.and_then(|arrays| RecordBatch::try_new(schema.clone(), arrays)).map_err(misfit)
}

/// The live rows of `stretches`, which lie in `section`.
fn steps(section: &Section, stretches: &[Stretch]) -> Vec<Step> {
    let mut steps = Vec::new();
    for (stretch, rows) in stretches.iter().filter_map(|it| Some((it, &it.section()?.rows))) {
        let (first, end) = (rows.start - section.rows.start, rows.end - section.rows.start);
        let edits = stretch.edits().iter().map(|(offset, row)| (first + offset, row.as_ref()));
        let mut next = first;
        for (edited, row) in edits.chain([(end, None)]) {
            match steps.last_mut() {
                Some(Step::Stored(last)) if last.end == next => last.end = edited,
                _ => steps.push(Step::Stored(next..edited)),
            }
            steps.extend(row.cloned().map(Step::Loose));
            next = edited + 1;
        }
    }
    steps
}

/// Reads each of `stretches` from its rows or from a part, whichever is cheaper.
pub(super) fn route(
    request: Request<'_>,
    indexes: &[Index],
    mut stretches: &[Stretch],
) -> Result<Route> {
    let Request { table, projection, .. } = request;
    let mut coverings = Vec::new();
    for index in
        indexes.iter().filter(|it| matches!(it.definition().kind, Kind::Column | Kind::View))
    {
        coverings.extend(Covering::of(index, request)?);
    }
    // Every byte of a row is unpacked, hashed and split, but only the wanted cells are parsed.
    let width = table.types.columns().len().max(1) as u64;
    let rows_cost = |stretches: &[Stretch]| {
        let bytes: u64 = stretches.iter().map(Stretch::bytes).sum();
        bytes + 2 * bytes * projection.len() as u64 / width
    };
    let add_rows = |route: &mut Route, stretches: &[Stretch]| {
        route.sources.extend(stretches.iter().map(|it| table.rows_of(it.clone(), projection)));
        route.cost += rows_cost(stretches);
    };
    let (mut route, mut used) = (Route::default(), BTreeMap::new());
    let sections =
        if coverings.is_empty() { vec![] } else { table.state.sections(Grain::Coarse)? };
    for section in &sections {
        let is_inside =
            |it: &Stretch| it.section().is_some_and(|it| it.rows.end <= section.rows.end);
        let (inside, rest) = stretches.split_at(stretches.partition_point(is_inside));
        stretches = rest;
        let edits = inside.iter().map(|it| it.edits().len() as u64).sum::<u64>();
        // Below the price of a few edits the choice makes no difference, and the part gets it.
        let (mut least, mut best) = (rows_cost(inside) + 16 * EDIT_COST, None);
        for covering in coverings.iter().filter(|_| !inside.is_empty()) {
            let is_read = |file: &str| file == OFFSETS || covering.distinct_files.contains(file);
            let Some(part) = covering.index.part_with(section, is_read)? else { continue };
            let cost = covering.cost(&part).map(|cost| cost + edits * EDIT_COST);
            if let Some(cost) = cost.filter(|cost| *cost < least + u64::from(covering.is_view())) {
                (least, best) = (cost, Some((covering, part)));
            }
        }
        let Some((covering, part)) = best else {
            add_rows(&mut route, inside);
            continue;
        };
        *used.entry((covering.is_view(), covering.index.name())).or_insert(0) += 1;
        let (covering, steps) = (covering.clone(), steps(section, inside));
        let section_rows = section.rows.end - section.rows.start;
        route.sources.push(Arc::new(PartSource { covering, part, section_rows, steps }));
        route.cost += least;
    }
    add_rows(&mut route, stretches);
    for ((is_view, name), parts) in used {
        let kind = if is_view { "view" } else { "column index" };
        route.note += &format!(", {kind} {name:?} gives {parts} of {} parts", sections.len());
    }
    Ok(route)
}
