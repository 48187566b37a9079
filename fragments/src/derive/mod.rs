//! Derived datasets: a query's result, with the query and the exact states that it read.
//!
//! Such a dataset takes no other rows, so every version of it can be made again. Running queries is
//! left to a [`QueryEngine`].

mod inputs;
mod replay;

use std::collections::BTreeMap;

use cullet_store::Cid;
use serde::Serialize;

pub(crate) use self::inputs::{kept_inputs, require_held};
pub use self::replay::Derivations;
use crate::block::{Derivation, Source};
use crate::error::{Error, Result};
use crate::io::Io;
use crate::report::as_text;
use crate::rows::{KeyReader, Layout, MAX_COLUMNS, RowFormat};
use crate::schema::{Column, Schema};
use crate::state::State;
use crate::table::{Shape, Table};

/// The states that a query reads, by what it calls them.
pub type Inputs = BTreeMap<String, State>;

/// Runs queries so that the same query on the same rows always gives the same bytes.
pub trait QueryEngine {
    /// Its name, which must change whenever some query's result might.
    fn version(&self) -> &str;

    /// Starts `query`. Given `inputs`, it may read nothing else.
    fn run(&self, query: &str, inputs: Option<Inputs>) -> Result<Answer>;
}

/// A query's result, which is computed as it is read.
pub struct Answer {
    /// Every state that the query reads.
    pub inputs: Inputs,
    /// CSV or JSON Lines.
    pub format: RowFormat,
    /// The result's columns and their types.
    pub columns: Vec<Column>,
    /// Runs of whole canonical rows, with no header.
    pub rows: Box<dyn Iterator<Item = Result<Vec<u8>>> + Send>,
}

impl Answer {
    /// What an error calls it.
    pub const NAME: &str = "the query's result";

    pub(crate) fn shape(&self, key: Vec<String>, hash: cullet_store::Hash) -> Result<Shape> {
        if self.columns.len() > MAX_COLUMNS {
            return Err(Error::Refused(format!("a table may have at most {MAX_COLUMNS} columns")));
        }
        let columns = self.columns.iter().map(|column| column.name.clone()).collect();
        let mut layout = Layout { format: RowFormat::Csv, columns };
        let key: Vec<_> = key.into_iter().map(|name| spelled(name, &layout.columns)).collect();
        if self.format != RowFormat::Csv {
            // JSON rows would take any name for a key, even where the result has no such column.
            KeyReader::new(&layout, &key).map_err(Error::Refused)?;
            layout = Layout { format: self.format, columns: Vec::new() };
        }
        Shape::new(layout, key, Schema::of_columns(&self.columns)?, hash)
    }
}

/// As in the query, a name may be in any case if only one column fits.
fn spelled(name: String, columns: &[String]) -> String {
    let folded = name.to_lowercase();
    match columns.iter().filter(|it| it.to_lowercase() == folded).collect::<Vec<_>>()[..] {
        [only] => only.clone(),
        _ => name,
    }
}

/// Where a derived dataset's rows came from, by its author's word.
#[derive(Clone, Debug, Serialize)]
pub struct Origin {
    /// The query.
    pub query: String,
    /// What ran it.
    pub engine: String,
    /// What it read.
    pub inputs: Vec<OriginInput>,
}

/// One state that a query read.
#[derive(Clone, Debug, Serialize)]
pub struct OriginInput {
    /// What the query calls it.
    pub reference: String,
    /// The CID that names the state.
    #[serde(serialize_with = "as_text")]
    pub head: Cid,
    /// Its dataset's identity.
    #[serde(serialize_with = "as_text")]
    pub dataset: Cid,
}

impl Origin {
    pub(crate) fn load(io: Io<'_>, cid: Option<Cid>) -> Result<Option<Self>> {
        let Some(cid) = cid else { return Ok(None) };
        let Derivation { query, engine, inputs, .. } = Derivation::clone(&*io.load(&cid)?);
        let input = |source: Source| OriginInput {
            head: source.head(),
            dataset: source.dataset.0,
            reference: source.reference,
        };
        Ok(Some(Origin { query, engine, inputs: inputs.into_iter().map(input).collect() }))
    }
}

impl Table {
    /// Refuses any change of rows or columns that is not a derivation.
    pub(crate) fn refuse_derived(&self) -> Result<()> {
        let reason = "this dataset is a query's result, so only `derive --refresh` and \
                      `derive --replace` change its rows, columns and key; to edit them, `export` \
                      it and `create` a dataset from that";
        self.derivation.map_or(Ok(()), |_| Err(Error::Refused(reason.to_owned())))
    }
}
