//! The calls of Flight SQL. Those that are left out, all of which would write, answer "unimplemented".

use arrow_array::RecordBatch;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use arrow_flight::sql::server::{FlightSqlService, PeekableFlightDataStream};
use arrow_flight::sql::{self, Command, ProstMessageExt, SqlInfo};
use arrow_flight::{
    Action, FlightData, FlightDescriptor, FlightEndpoint, FlightInfo, HandshakeRequest,
    HandshakeResponse, IpcMessage, SchemaAsIpc, Ticket,
};
use arrow_schema::{Schema, SchemaRef};
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use prost::Message;
use tonic::{Request, Response, Status, Streaming};

use super::statement::Statement;
use super::{Feed, catalog};
use crate::sql::{Engine, SqlError};

type Answer<T> = Result<Response<T>, Status>;
type Flow<T> = BoxStream<'static, Result<T, Status>>;

/// Flight SQL's calls, as an [`Engine`] answers them.
pub struct FlightSql {
    pub(super) engine: Engine,
    pub(super) explain: fn(SqlError) -> Status,
}

fn schema_bytes(schema: &Schema) -> Result<Bytes, SqlError> {
    Ok(IpcMessage::try_from(SchemaAsIpc::new(schema, &Default::default()))?.0)
}

fn read_only() -> Status {
    Status::invalid_argument("SQL is read-only; write rows over HTTP or with the command line")
}

impl FlightSql {
    /// Says where a result of this `schema` is fetched: here, with `ticket`.
    fn info(
        &self,
        schema: &Schema,
        ticket: sql::Any,
        asked: FlightDescriptor,
    ) -> Answer<FlightInfo> {
        let endpoint = FlightEndpoint::new().with_ticket(Ticket::new(ticket.encode_to_vec()));
        let info = FlightInfo::new().with_endpoint(endpoint).with_descriptor(asked);
        let schema = schema_bytes(schema).map_err(self.explain)?;
        Ok(Response::new(FlightInfo { schema, ordered: true, ..info }))
    }

    fn flow(
        &self,
        schema: SchemaRef,
        batches: impl Stream<Item = Result<RecordBatch, SqlError>> + Send + 'static,
    ) -> Answer<Flow<FlightData>> {
        let explain = self.explain;
        let batches = batches.map_err(move |error| FlightError::from(explain(error)));
        let encoded = FlightDataEncoderBuilder::new().with_schema(schema).build(batches);
        Ok(Response::new(encoded.map_err(Status::from).boxed()))
    }

    async fn plan(&self, statement: Statement, asked: FlightDescriptor) -> Answer<FlightInfo> {
        let query = statement.plan(&self.engine).await.map_err(self.explain)?;
        let statement_handle = statement.pinned_to(&query).handle();
        self.info(&query.schema(), sql::TicketStatementQuery { statement_handle }.as_any(), asked)
    }

    async fn look_up(&self, command: Command) -> Result<RecordBatch, Status> {
        let unknown = Status::unimplemented(format!("{} is not answered", command.type_url()));
        catalog::answer(&self.engine, command).await.map_err(self.explain)?.ok_or(unknown)
    }
}

/// Implements the trait, with both calls for each kind of question about the catalog.
macro_rules! with_catalog_calls {
    ($($command:ident: $describe:ident, $fetch:ident;)* { $($others:tt)* }) => {
        #[async_trait::async_trait]
        impl FlightSqlService for FlightSql {
            $(
                async fn $describe(
                    &self,
                    command: sql::$command,
                    request: Request<FlightDescriptor>,
                ) -> Answer<FlightInfo> {
                    let ticket = command.as_any();
                    let batch = self.look_up(Command::$command(command)).await?;
                    self.info(&batch.schema(), ticket, request.into_inner())
                }

                async fn $fetch(
                    &self,
                    command: sql::$command,
                    _: Request<Ticket>,
                ) -> Answer<Flow<FlightData>> {
                    let batch = self.look_up(Command::$command(command)).await?;
                    self.flow(batch.schema(), stream::iter([Ok(batch)]))
                }
            )*
            $($others)*
        }
    };
}

with_catalog_calls! {
    CommandGetCatalogs: get_flight_info_catalogs, do_get_catalogs;
    CommandGetDbSchemas: get_flight_info_schemas, do_get_schemas;
    CommandGetTables: get_flight_info_tables, do_get_tables;
    CommandGetTableTypes: get_flight_info_table_types, do_get_table_types;
    CommandGetPrimaryKeys: get_flight_info_primary_keys, do_get_primary_keys;
    CommandGetExportedKeys: get_flight_info_exported_keys, do_get_exported_keys;
    CommandGetImportedKeys: get_flight_info_imported_keys, do_get_imported_keys;
    CommandGetCrossReference: get_flight_info_cross_reference, do_get_cross_reference;
    CommandGetSqlInfo: get_flight_info_sql_info, do_get_sql_info;
    CommandGetXdbcTypeInfo: get_flight_info_xdbc_type_info, do_get_xdbc_type_info;
    {
        type FlightService = Self;

        /// Every call carries its own token, so there is nothing to agree on.
        async fn do_handshake(
            &self,
            _: Request<Streaming<HandshakeRequest>>,
        ) -> Answer<Flow<HandshakeResponse>> {
            Ok(Response::new(stream::iter([Ok(HandshakeResponse::default())]).boxed()))
        }

        async fn get_flight_info_statement(
            &self,
            command: sql::CommandStatementQuery,
            request: Request<FlightDescriptor>,
        ) -> Answer<FlightInfo> {
            self.plan(Statement::new(command.query), request.into_inner()).await
        }

        async fn get_flight_info_prepared_statement(
            &self,
            command: sql::CommandPreparedStatementQuery,
            request: Request<FlightDescriptor>,
        ) -> Answer<FlightInfo> {
            let statement = Statement::from_handle(command.prepared_statement_handle);
            self.plan(statement.map_err(self.explain)?, request.into_inner()).await
        }

        async fn do_get_statement(
            &self,
            ticket: sql::TicketStatementQuery,
            _: Request<Ticket>,
        ) -> Answer<Flow<FlightData>> {
            let statement = Statement::from_handle(ticket.statement_handle).map_err(self.explain)?;
            let query = statement.plan(&self.engine).await.map_err(self.explain)?;
            let has_feed = query.has_feed();
            let mut answer = self.flow(query.schema(), query.run().await.map_err(self.explain)?)?;
            if has_feed {
                answer.extensions_mut().insert(Feed);
            }
            Ok(answer)
        }

        async fn do_action_create_prepared_statement(
            &self,
            asked: sql::ActionCreatePreparedStatementRequest,
            _: Request<Action>,
        ) -> Result<sql::ActionCreatePreparedStatementResult, Status> {
            let statement = Statement::new(asked.query);
            let query = statement.plan(&self.engine).await.map_err(self.explain)?;
            let parameters = query.parameters().and_then(|schema| schema_bytes(&schema));
            Ok(sql::ActionCreatePreparedStatementResult {
                prepared_statement_handle: statement.handle(),
                dataset_schema: schema_bytes(&query.schema()).map_err(self.explain)?,
                parameter_schema: parameters.map_err(self.explain)?,
            })
        }

        async fn do_put_prepared_statement_query(
            &self,
            command: sql::CommandPreparedStatementQuery,
            request: Request<PeekableFlightDataStream>,
        ) -> Result<sql::DoPutPreparedStatementResult, Status> {
            let mut statement =
                Statement::from_handle(command.prepared_statement_handle).map_err(self.explain)?;
            // The first message repeats the handle, which would otherwise grow with each binding.
            let bare = |data| FlightData { flight_descriptor: None, ..data };
            statement.values = request.into_inner().map_ok(bare).try_collect().await?;
            statement.values.retain(|data| !data.data_header.is_empty());
            statement.parameters().map_err(self.explain)?;
            let prepared_statement_handle = Some(statement.handle());
            Ok(sql::DoPutPreparedStatementResult { prepared_statement_handle })
        }

        async fn do_action_close_prepared_statement(
            &self,
            _: sql::ActionClosePreparedStatementRequest,
            _: Request<Action>,
        ) -> Result<(), Status> {
            Ok(())
        }

        async fn do_put_statement_update(
            &self,
            _: sql::CommandStatementUpdate,
            _: Request<PeekableFlightDataStream>,
        ) -> Result<i64, Status> {
            Err(read_only())
        }

        async fn do_put_prepared_statement_update(
            &self,
            _: sql::CommandPreparedStatementUpdate,
            _: Request<PeekableFlightDataStream>,
        ) -> Result<i64, Status> {
            Err(read_only())
        }

        async fn register_sql_info(&self, _: i32, _: &SqlInfo) {}
    }
}
