//! The part of a column index or a view: a Parquet file for each column of one section.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, BooleanArray, Int64Array, RecordBatch};
use arrow_schema::DataType;
use cullet_fragments::index::{Definition, Indexer, Part, SectionRows, Spec};
use cullet_fragments::{Error, Result, State};
use datafusion::arrow::compute::{concat, filter, prep_null_mask_filter};

use super::{file, plain};
use crate::indexes::typed::{self, Typed, if_it_fits};
use crate::indexes::view;
use crate::sql::{SqlError, Types};

/// In a view's part, the file of its rows' offsets in the section.
pub(super) const OFFSETS: &str = "rows";
/// A section is read again for further columns rather than hold more than this many cells.
const CELLS_AT_ONCE: u64 = 2 << 20;

/// Builds column indexes, and views, which are the same but for leaving rows out.
pub(crate) struct ColumnIndexer;

fn refusal(error: impl Into<SqlError>) -> Error {
    error.into().into()
}

/// The columns at `places` of a whole section, unless a value does not fit its type.
fn decode(types: &Types, places: &[usize], rows: &SectionRows<'_>) -> Result<Option<RecordBatch>> {
    let (mut decoder, mut chunks) = (types.decoder(places), rows.read());
    while let Some(rows) = chunks.next_rows()? {
        if if_it_fits(decoder.push(rows))?.is_none() {
            return Ok(None);
        }
    }
    decoder.finish().map(Some)
}

/// Calls `each` with the name and values of every file that a section's part has, and gives its
/// number of rows. `None` means that the section gets an empty part, and so is scanned.
fn contents(
    spec: Spec<'_>,
    section: &SectionRows<'_>,
    mut each: impl FnMut(String, &ArrayRef) -> Result<()>,
) -> Result<Option<u64>> {
    let Typed { types, places } = Typed::of(spec)?;
    let mut passing: Option<BooleanArray> = None;
    if let Some(condition) = &spec.definition.filter {
        let passes = view::with_test(condition, &types, |test| {
            decode(&types, &test.places, section)?.map(|rows| test.run(&rows)).transpose()
        });
        let Some(passes) = passes? else { return Ok(None) };
        let passes = if passes.null_count() > 0 { prep_null_mask_filter(&passes) } else { passes };
        let offsets = passes.values().set_indices().map(|offset| offset as i64);
        each(OFFSETS.to_owned(), &(Arc::new(Int64Array::from_iter_values(offsets)) as _))?;
        passing = Some(passes);
    }
    let at_once = (CELLS_AT_ONCE / section.rows().max(1)).max(1) as usize;
    for (first, places) in (0..).step_by(at_once).zip(places.chunks(at_once)) {
        let Some(rows) = decode(&types, places, section)? else { return Ok(None) };
        for (number, array) in (first..).zip(rows.columns()) {
            let kept = passing.as_ref().map(|passing| filter(array, passing));
            let array = kept.transpose().map_err(refusal)?.unwrap_or_else(|| array.clone());
            if file::can_hold(array.data_type()) {
                each(usize::to_string(&number), &array)?;
            }
        }
    }
    Ok(Some(passing.map_or(section.rows(), |passing| passing.true_count() as u64)))
}

/// How many rows a part has. `None` if it is empty or garbled.
pub(super) fn row_count(part: &Part) -> Option<u64> {
    part.summary[..].try_into().ok().map(u64::from_be_bytes)
}

/// A view's offsets, if they could be those of a section with this many rows.
pub(super) fn offsets(arrays: &[ArrayRef], section_rows: u64) -> Option<Vec<u64>> {
    let all = arrays.iter().flat_map(|array| array.as_primitive::<Int64Type>());
    let all = all.map(|it| u64::try_from(it?).ok().filter(|offset| *offset < section_rows));
    all.collect::<Option<Vec<_>>>().filter(|all| all.is_sorted_by(|a, b| a < b))
}

fn holds(part: &Part, name: &str, truth: &ArrayRef) -> Option<bool> {
    let (kind, rows): (&DataType, _) = (truth.data_type(), truth.len());
    let arrays = file::read(part.files.get(name)?.read_all().ok()?, kind, rows, rows).ok()?;
    let arrays = arrays.iter().map(plain).collect::<Result<Vec<_>, _>>().ok()?;
    let claim = concat(&arrays.iter().map(|array| &**array).collect::<Vec<_>>()).ok()?;
    Some(claim.to_data() == truth.to_data())
}

impl Indexer for ColumnIndexer {
    fn settings(&self, state: &State, definition: &Definition) -> Result<Vec<u8>> {
        let types = Types::of_state(state)?;
        let mut columns = typed::named(&types, &definition.columns)?;
        if let Some(condition) = &definition.filter {
            for place in view::with_test(condition, &types, |test| Ok(test.places))? {
                let tested = &types.columns()[place];
                columns.extend((!columns.contains(tested)).then(|| tested.clone()));
            }
        }
        // The order of JSON members depends on the rows, and is no reason to build anew.
        columns.sort_by(|a, b| a.name.cmp(&b.name));
        typed::encode(&columns)
    }

    fn build(&self, spec: Spec<'_>, section: &SectionRows<'_>) -> Result<Part> {
        let mut files = BTreeMap::new();
        let rows = contents(spec, section, |name, array| {
            if !array.is_empty() {
                let unwritten = |error| Error::Refused(format!("cannot write a column: {error}"));
                files.insert(name, file::write(array).map_err(unwritten)?.into());
            }
            Ok(())
        })?;
        let summary = rows.map(|rows| rows.to_be_bytes().to_vec().into());
        Ok(summary.map(|summary| Part { summary, files }).unwrap_or_default())
    }

    /// Compares values, since another release of Parquet may write other bytes.
    fn check(&self, spec: Spec<'_>, section: &SectionRows<'_>, part: &Part) -> Result<bool> {
        let (mut agrees, mut files) = (true, 0);
        let rows = contents(spec, section, |name, truth| {
            if !truth.is_empty() {
                agrees = agrees && holds(part, &name, truth) == Some(true);
                files += 1;
            }
            Ok(())
        })?;
        Ok(match rows {
            Some(rows) => agrees && row_count(part) == Some(rows) && part.files.len() == files,
            None => part.summary.is_empty() && part.files.is_empty(),
        })
    }
}
