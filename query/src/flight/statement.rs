//! Handles and tickets. Each holds all that it stands for, so the server keeps nothing between calls.

use std::collections::BTreeMap;

use arrow_array::ArrayRef;
use arrow_flight::FlightData;
use arrow_flight::utils::flight_data_to_batches;
use arrow_schema::FieldRef;
use bytes::Bytes;
use datafusion::arrow::ipc::root_as_message;
use datafusion::common::ScalarValue;
use prost::Message;

use crate::panics::unless_it_panics;
use crate::sql::{Bindings, Engine, Options, Query, SqlError};

/// A client may send any bytes as one, which gives it no more than sending the query would.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Statement {
    #[prost(string, tag = "1")]
    pub sql: String,
    /// The values of its parameters, as they came.
    #[prost(message, repeated, tag = "2")]
    pub values: Vec<FlightData>,
    /// For each name in the query, a reference to the same state that no write moves.
    #[prost(btree_map = "string, string", tag = "3")]
    pub states: BTreeMap<String, String>,
}

fn refused(reason: impl ToString) -> SqlError {
    SqlError::Query(reason.to_string())
}

impl Statement {
    pub fn new(sql: String) -> Self {
        Statement { sql, ..Statement::default() }
    }

    pub fn from_handle(handle: Bytes) -> Result<Self, SqlError> {
        Statement::decode(handle).map_err(|_| refused("this is not a handle that the server gave"))
    }

    pub fn handle(&self) -> Bytes {
        self.encode_to_vec().into()
    }

    /// The name and the value of each column that the client sent.
    pub fn parameters(&self) -> Result<Vec<(String, ScalarValue)>, SqlError> {
        // A compressed message could claim any size for itself.
        let is_compressed = |data: &FlightData| {
            let batch = root_as_message(&data.data_header).ok()?.header_as_record_batch()?;
            batch.compression().map(drop)
        };
        if self.values.is_empty() {
            return Ok(Vec::new());
        } else if self.values.iter().find_map(is_compressed).is_some() {
            return Err(refused("parameters must not be compressed"));
        }
        let mut batches = unless_it_panics(|| flight_data_to_batches(&self.values))
            .ok_or_else(|| refused("the parameters are not valid Arrow"))?
            .map_err(|error| refused(format_args!("the parameters cannot be read: {error}")))?;
        batches.retain(|batch| batch.num_rows() > 0 && batch.num_columns() > 0);
        let value = |(field, column): (&FieldRef, &ArrayRef)| match column.data_type() {
            nested if nested.is_nested() => Err(refused("a parameter must be a single value")),
            _ => Ok((field.name().clone(), ScalarValue::try_from_array(column, 0)?)),
        };
        match &batches[..] {
            [] => Ok(Vec::new()),
            [batch] if batch.num_rows() == 1 => {
                batch.schema_ref().fields.iter().zip(batch.columns()).map(value).collect()
            }
            _ => Err(refused("a query takes one row of parameters; run it once for each")),
        }
    }

    pub async fn plan(&self, engine: &Engine) -> Result<Query, SqlError> {
        let (repository, states) = (engine.repository().clone(), self.states.clone());
        let bindings = super::blocking(move || {
            let open = |(name, state): (String, String)| Ok((name, repository.state(&state)?));
            states.into_iter().map(open).collect::<Result<Bindings, SqlError>>()
        });
        let mut options = Options { bindings: bindings.await?, ..Options::default() };
        // Some clients name each value as its parameter, and send them in any order.
        match self.parameters()? {
            named if named.iter().all(|(name, _)| name.starts_with('$')) => {
                options.named_parameters.extend(named);
            }
            others => options.parameters.extend(others.into_iter().map(|(_, value)| value)),
        }
        engine.plan(&self.sql, &options).await
    }

    /// Ties it to the states that `query` was planned on, since a later row can widen a type.
    pub fn pinned_to(self, query: &Query) -> Self {
        let named = query.inputs().iter().filter_map(|(reference, state)| {
            Some((reference.clone(), format!("{}@{}", state.name()?, state.status().head)))
        });
        Statement { states: named.collect(), ..self }
    }
}
