//! One column of one part, as a Parquet file that is quick to decode.
//!
//! Nothing is compressed here, since the store compresses the blocks where that pays.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal32Type, Decimal64Type, Float64Type, Int32Type};
use arrow_array::{Array, ArrayRef, Float64Array, RecordBatch};
use arrow_schema::{DataType, Field, Schema};
use bytes::Bytes;
use datafusion::arrow::compute::cast;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{
    ArrowSchemaConverter, ArrowWriter, ProjectionMask, parquet_to_arrow_field_levels,
};
use parquet::basic::{Compression, Encoding, Type as Physical};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnDescriptor;

use crate::parquet::read::fault::{Fault, contained, require};
use crate::parquet::read::{footer, pages};

/// Every array that is read has this many rows, but the last.
pub(super) const BATCH_ROWS: usize = 8192;
const FIELD: &str = "value";
const MAX_SCALE: i8 = 15;
/// Below this a float holds every whole number, and each power of ten up to it too.
const MAX_UNITS: f64 = 1e15;

/// Whether a column of this type can be stored. Bytes would only be copied.
pub(super) fn can_hold(kind: &DataType) -> bool {
    kind.is_primitive() || matches!(kind, DataType::Boolean | DataType::Utf8View)
}

fn power_of_ten(scale: i8) -> f64 {
    10_u64.pow(scale as u32) as f64
}

/// Floats that were written with a few decimal places, as the decimals that give them back bit for
/// bit. Those take a quarter of the bytes to read and hash.
fn as_decimals(floats: &Float64Array) -> Option<ArrayRef> {
    let units = |value: f64, scale: i8| (value * power_of_ten(scale)).round() as i64;
    let fits = |value: f64, scale: i8| {
        let units = units(value, scale) as f64;
        units.abs() < MAX_UNITS && (units / power_of_ten(scale)).to_bits() == value.to_bits()
    };
    let values = || floats.iter().flatten();
    let scale = (0..=MAX_SCALE).find(|scale| values().all(|value| fits(value, *scale)))?;
    Some(if scale <= 9 && values().all(|value| units(value, scale).abs() < 1_000_000_000) {
        let decimals = floats.unary::<_, Decimal32Type>(|value| units(value, scale) as i32);
        Arc::new(decimals.with_data_type(DataType::Decimal32(9, scale)))
    } else {
        let decimals = floats.unary::<_, Decimal64Type>(|value| units(value, scale));
        Arc::new(decimals.with_data_type(DataType::Decimal64(18, scale)))
    })
}

/// Whether there are at least four rows for each different text.
fn is_repetitive(array: &dyn Array) -> bool {
    let mut seen = HashSet::new();
    array.as_string_view_opt().is_some_and(|texts| {
        texts.iter().all(|text| !seen.insert(text) || seen.len() * 4 <= texts.len())
    })
}

pub(super) fn write(array: &ArrayRef) -> Result<Vec<u8>, ParquetError> {
    let array = array.as_primitive_opt().and_then(as_decimals).unwrap_or_else(|| array.clone());
    let field = Field::new(FIELD, array.data_type().clone(), array.null_count() > 0);
    let schema = Arc::new(Schema::new(vec![field]));
    let encoding = match ArrowSchemaConverter::new().convert(&schema)?.column(0).physical_type() {
        Physical::INT32 | Physical::INT64 => Encoding::DELTA_BINARY_PACKED,
        _ => Encoding::PLAIN,
    };
    let properties = WriterProperties::builder()
        .set_encoding(encoding)
        .set_dictionary_enabled(is_repetitive(&array))
        .set_dictionary_page_size_limit(usize::MAX)
        .set_data_page_row_count_limit(4 * BATCH_ROWS)
        .set_max_row_group_row_count(None)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_created_by("cullet".to_owned());
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)?;
    writer.write(&RecordBatch::try_new(schema, vec![array])?)?;
    writer.into_inner()
}

/// Reads at least the first `wanted` values of a file that must have `rows` values of this `kind`.
/// Repetitive text comes as dictionary arrays that share one array of values.
pub(super) fn read(
    bytes: Bytes,
    kind: &DataType,
    rows: usize,
    wanted: usize,
) -> Result<Vec<ArrayRef>, Fault> {
    contained(|| {
        let (mut arrays, mut dictionary, mut left) = (Vec::new(), None, rows);
        for batch in open(bytes, kind, rows)?.take(wanted.div_ceil(BATCH_ROWS)) {
            let array = restore(batch.map_err(Fault::damaged)?.column(0), &mut dictionary)?;
            let held = array.as_any_dictionary_opt().map_or(&array, |coded| coded.values());
            let is_as_expected = held.data_type() == kind && array.len() == left.min(BATCH_ROWS);
            require(is_as_expected, "a column is of the wrong type or length")?;
            left -= array.len();
            arrays.push(array);
        }
        require(rows - left >= wanted, "a column ends early").map(|()| arrays)
    })
}

/// The type to decode a column as, if it is one that [`write`] could have made of `kind`.
fn stored_type(column: &ColumnDescriptor, kind: &DataType) -> DataType {
    let scale = column.type_scale().clamp(0, MAX_SCALE.into()) as i8;
    match (kind, column.physical_type()) {
        (DataType::Float64, Physical::INT32) => DataType::Decimal32(9, scale),
        (DataType::Float64, Physical::INT64) => DataType::Decimal64(18, scale),
        _ => kind.clone(),
    }
}

fn open(bytes: Bytes, kind: &DataType, rows: usize) -> Result<ParquetRecordBatchReader, Fault> {
    let metadata = footer::read(&bytes)?;
    let schema = metadata.file_metadata().schema_descr();
    let ([group], [column]) = (metadata.row_groups(), schema.columns()) else {
        return Err(Fault::damaged("a file is not one run of one column"));
    };
    // The Arrow reader trusts a file's schema, as to whether text needs checking, for one.
    let mut field = Field::new(FIELD, stored_type(column, kind), column.max_def_level() > 0);
    let expected = ArrowSchemaConverter::new().convert(&Schema::new(vec![field.clone()]))?;
    require(expected.column(0).self_type() == column.self_type(), "a column has the wrong type")?;
    require(usize::try_from(group.num_rows()) == Ok(rows), "it miscounts its rows")?;
    let chunk = group.column(0);
    require(chunk.compression() == Compression::UNCOMPRESSED, "a column is compressed")?;
    pages::survey(&bytes, group)?;
    if chunk.dictionary_page_offset().is_some() && *kind == DataType::Utf8View {
        field.set_data_type(DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()));
    }
    let levels =
        parquet_to_arrow_field_levels(schema, ProjectionMask::all(), Some(&vec![field].into()))?;
    let file = Opened { bytes: Arc::new(bytes), metadata: &metadata, rows };
    Ok(ParquetRecordBatchReader::try_new_with_row_groups(&levels, &file, BATCH_ROWS, None)?)
}

/// Undoes [`as_decimals`], and gives a dictionary the engine's type of text. `dictionary` is the
/// last one, before and after.
fn restore(
    array: &ArrayRef,
    dictionary: &mut Option<(ArrayRef, ArrayRef)>,
) -> Result<ArrayRef, Fault> {
    Ok(match *array.data_type() {
        DataType::Decimal32(_, scale) => {
            let (units, one) = (array.as_primitive::<Decimal32Type>(), power_of_ten(scale));
            Arc::new(units.unary::<_, Float64Type>(|units| f64::from(units) / one))
        }
        DataType::Decimal64(_, scale) => {
            let (units, one) = (array.as_primitive::<Decimal64Type>(), power_of_ten(scale));
            Arc::new(units.unary::<_, Float64Type>(|units| units as f64 / one))
        }
        DataType::Dictionary(..) => {
            let coded = array.as_dictionary::<Int32Type>();
            let texts = coded.values();
            let views = match dictionary.take() {
                Some((last, views)) if last.to_data().ptr_eq(&texts.to_data()) => views,
                _ => cast(texts, &DataType::Utf8View).map_err(Fault::damaged)?,
            };
            *dictionary = Some((texts.clone(), views.clone()));
            Arc::new(coded.with_values(views))
        }
        _ => array.clone(),
    })
}

/// Gives the Arrow reader vetted pages.
struct Opened<'m> {
    bytes: Arc<Bytes>,
    metadata: &'m ParquetMetaData,
    rows: usize,
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

impl RowGroups for Opened<'_> {
    fn num_rows(&self) -> usize {
        self.rows
    }

    fn column_chunks(&self, column: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        // With no pages, the column ends early.
        let pages = pages::open(&self.bytes, self.metadata.row_group(0).column(column), self.rows);
        Ok(Box::new(OneChunk(pages.ok())))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.metadata.row_groups().iter())
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}
