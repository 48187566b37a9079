//! The engine as derived datasets use it: one whose result follows from the rows alone.

pub(crate) mod batches;
pub(crate) mod repeatable;

use arrow_schema::{FieldRef, Schema};
use cullet_fragments::rows::{Layout, RowFormat};
use cullet_fragments::schema::Column;
use cullet_fragments::{Answer, Inputs, QueryEngine, Result};
use futures_util::TryStreamExt;

use crate::sql::output::text::TextWriter;
use crate::sql::{Engine, Options, Output, SqlType, declared_columns};

impl QueryEngine for Engine {
    fn version(&self) -> &str {
        Engine::VERSION
    }

    fn run(&self, query: &str, inputs: Option<Inputs>) -> Result<Answer> {
        let options = Options {
            only_bound: inputs.is_some(),
            bindings: inputs.unwrap_or_default(),
            deterministic: true,
            ..Options::default()
        };
        let query = self.block_on(self.plan(query, &options))?;
        let (schema, inputs) = (query.schema(), query.inputs().clone());
        let (engine, mut batches) = (self.clone(), self.block_on(query.run())?);
        let (format, columns) = stored_as(&schema);
        let mut writer = match format {
            RowFormat::Csv => TextWriter::bare_csv(&schema),
            _ => TextWriter::new(&schema, Output::Ndjson),
        };
        let mut next = move || match engine.block_on(batches.try_next())? {
            Some(batch) if format == RowFormat::Csv => Ok(Some(writer.rows(&batch)?.to_vec())),
            // JSON that was taken out of text is spelled as it was there.
            Some(batch) => Ok(Some(Layout::canonical_json(writer.rows(&batch)?, Answer::NAME)?)),
            None => Ok(None),
        };
        let rows = Box::new(std::iter::from_fn(move || next().transpose()).fuse());
        Ok(Answer { inputs, format, columns, rows })
    }
}

/// A table has no type for JSON, whose values would become strings there.
fn stored_as(schema: &Schema) -> (RowFormat, Vec<Column>) {
    let is_json = |field: &FieldRef| SqlType::of_field(field) == SqlType::Json;
    let columns = declared_columns(schema);
    if !schema.fields.iter().any(is_json) {
        return (RowFormat::Csv, columns);
    }
    let member = |(column, field): (Column, &FieldRef)| Column {
        kind: column.kind.filter(|_| !is_json(field)),
        storage: None,
        name: column.name,
    };
    (RowFormat::Ndjson, columns.into_iter().zip(&schema.fields).map(member).collect())
}
