//! Writes a CBOR table as Parquet, with the types that SQL gives its columns.

use std::io::Write;
use std::ops::Range;

use cullet_fragments::schema::CborColumns;
use cullet_fragments::{Error, Result, State};
use parking_lot::Mutex;

use super::{Output, ResultWriter};
use crate::sql::titles::Titles;
use crate::sql::{SqlError, Types, result};

pub(crate) fn write_parquet(
    state: &State,
    columns: CborColumns,
    positions: Range<u64>,
    out: &mut (dyn Write + Send),
) -> Result<()> {
    let types = Types::of_cbor(state.layout(), columns);
    let schema = result::schema(&types.schema().fields, &Titles::default());
    let all: Vec<_> = (0..types.columns().len()).collect();
    let writer = Mutex::new(ResultWriter::new(schema.clone(), Output::Parquet, out)?);
    state.scan_rows(positions, |rows, turn| {
        let batch = result::conform(&types.decode(rows, &all)?, &schema).map_err(SqlError::from)?;
        turn.in_order(&writer, |writer| writer.write(&batch).map_err(Error::from))
    })?;
    Ok(writer.into_inner().finish().map(drop)?)
}
