//! The engine as derived datasets use it: one whose result follows from the rows alone.

pub(crate) mod batches;
pub(crate) mod repeatable;

use cullet_fragments::{Answer, Inputs, QueryEngine, Result};
use futures_util::TryStreamExt;

use crate::sql::output::text::TextWriter;
use crate::sql::{Engine, Options, declared_columns};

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
        let mut writer = TextWriter::bare_csv(&schema);
        let mut next = move || match engine.block_on(batches.try_next())? {
            Some(batch) => Ok(Some(writer.rows(&batch)?.to_vec())),
            None => Ok(None),
        };
        let rows = Box::new(std::iter::from_fn(move || next().transpose()).fuse());
        Ok(Answer { inputs, columns: declared_columns(&schema), rows })
    }
}
