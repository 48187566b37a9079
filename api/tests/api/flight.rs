//! Flight SQL: its tickets, and the rules that it shares with SQL over HTTP.

use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_flight::FlightInfo;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::error::FlightError;
use arrow_flight::sql::client::FlightSqlServiceClient;
use arrow_flight::sql::{CommandGetImportedKeys, CommandGetPrimaryKeys, CommandGetTables};
use cullet_api::Config;
use cullet_pipeline::Pipeline;
use cullet_pipeline::build::{Signer, list_model};
use futures_util::TryStreamExt;
use tokio::runtime::Runtime;
use tonic::Code;
use tonic::transport::{Channel, Endpoint};

use crate::support::{RIVERS, Site, TOKEN, eventually};

const ENDLESS: &str = "SELECT * FROM generate_series(1, 1000000000000)";
const SILENT: &str = "SELECT max(value % 7) FROM generate_series(1, 1000000000000)";

fn site(configure: impl FnOnce(&mut Config)) -> Site {
    let site = Site::with(|config| {
        config.flight = Some(config.listen);
        configure(config);
    });
    site.owner("PUT /v1/datasets/rivers?format=csv&key=name").send(RIVERS).is(201);
    site
}

struct Client {
    calls: FlightSqlServiceClient<Channel>,
    runtime: Runtime,
}

impl Client {
    /// One that knows the server by the name `host`.
    fn new(site: &Site, host: &str) -> Client {
        let url = site.server.flight_url().unwrap().replace("grpc", "http");
        let origin = format!("http://{host}").parse().unwrap();
        let (endpoint, runtime) = (Endpoint::try_from(url).unwrap(), Runtime::new().unwrap());
        let channel = runtime.block_on(endpoint.origin(origin).connect()).unwrap();
        Client { calls: FlightSqlServiceClient::new(channel), runtime }
    }

    fn ask(
        &mut self,
        call: impl AsyncFnOnce(&mut FlightSqlServiceClient<Channel>) -> Result<FlightInfo, FlightError>,
    ) -> Result<FlightInfo, FlightError> {
        self.runtime.block_on(call(&mut self.calls))
    }

    fn plan(&mut self, sql: &str) -> Result<FlightInfo, FlightError> {
        self.ask(async |calls| calls.execute(sql.to_owned(), None).await)
    }

    fn start(&mut self, info: FlightInfo) -> Result<FlightRecordBatchStream, FlightError> {
        self.runtime.block_on(self.calls.do_get(info.endpoint[0].ticket.clone().unwrap()))
    }

    fn fetch(&mut self, info: FlightInfo) -> Result<Vec<RecordBatch>, FlightError> {
        let batches = self.start(info)?;
        self.runtime.block_on(batches.try_collect())
    }

    fn code(&mut self, sql: &str) -> Code {
        code(self.plan(sql).and_then(|info| self.fetch(info)))
    }
}

fn code<T>(outcome: Result<T, FlightError>) -> Code {
    outcome.map_or_else(|error| tonic::Status::from(error).code(), |_| Code::Ok)
}

fn texts<'a>(batches: &'a [RecordBatch], column: &str) -> Vec<&'a str> {
    batches.iter().flat_map(|batch| batch[column].as_string::<i32>().iter().flatten()).collect()
}

#[test]
fn a_ticket_fetches_the_state_that_its_schema_describes() {
    let site = site(|_| {});
    let mut client = Client::new(&site, "localhost");
    let info = client.plan("SELECT * FROM rivers").unwrap();
    site.owner("POST /v1/datasets/rivers/rows").send("name,km\nAar,unknown\n").is(200);
    site.owner("POST /v1/datasets/rivers/compact").call().is(200);
    let batches = client.fetch(info.clone()).unwrap();
    assert_eq!(texts(&batches, "name"), ["Nile", "Rhine", "Po"]);
    assert_eq!(*batches[0].schema(), info.clone().try_decode_schema().unwrap());

    let mut cut = info;
    cut.endpoint[0].ticket.as_mut().unwrap().ticket.truncate(90);
    assert_eq!(code(client.fetch(cut)), Code::InvalidArgument);
    assert_eq!(client.code("SELECT * FROM lakes"), Code::NotFound);
    assert_eq!(client.code("DROP TABLE rivers"), Code::InvalidArgument);
    assert_eq!(client.code(&" ".repeat(3 << 20)), Code::ResourceExhausted);
}

#[test]
fn the_catalog_has_tables_and_their_keys() {
    let site = site(|_| {});
    site.create("lakes", "name\nComo\n");
    let mut client = Client::new(&site, "localhost");
    let pattern = Some("ri%".to_owned());
    let tables = CommandGetTables { table_name_filter_pattern: pattern, ..Default::default() };
    let info = client.ask(async |calls| calls.get_tables(tables).await).unwrap();
    assert_eq!(texts(&client.fetch(info).unwrap(), "table_name"), ["rivers"]);
    for (table, key) in [("rivers", &["name"][..]), ("lakes", &[])] {
        let command = CommandGetPrimaryKeys { table: table.to_owned(), ..Default::default() };
        let info = client.ask(async |calls| calls.get_primary_keys(command).await).unwrap();
        assert_eq!(texts(&client.fetch(info).unwrap(), "column_name"), key);
    }
    let command = CommandGetImportedKeys::default();
    let info = client.ask(async |calls| calls.get_imported_keys(command).await).unwrap();
    assert!(texts(&client.fetch(info).unwrap(), "fk_table_name").is_empty());
    let info = client.ask(async |calls| calls.get_xdbc_type_info(Default::default()).await);
    assert!(texts(&client.fetch(info.unwrap()).unwrap(), "type_name").contains(&"VARCHAR"));
}

#[test]
fn strangers_need_the_token_as_they_do_over_http() {
    let cases: [(fn(&mut Config), _, _); 3] = [
        (|_| {}, "data.example", Code::PermissionDenied),
        (|config| config.public = true, "localhost", Code::Unauthenticated),
        (|config| config.behind_proxy = true, "localhost", Code::Unauthenticated),
    ];
    for (configure, host, refusal) in cases {
        let site = site(configure);
        let mut client = Client::new(&site, host);
        client.calls.set_token(TOKEN.to_owned());
        let info = client.plan("SELECT * FROM rivers").unwrap();
        assert_eq!(code(client.fetch(info.clone())), Code::Ok);
        client.calls.set_token("another-token-altogether".to_owned());
        assert_eq!(code(client.fetch(info)), refusal);
        client.calls.clear_token();
        assert_eq!(client.code("SELECT 1"), refusal);
        assert_eq!(code(client.ask(async |calls| calls.get_catalogs().await)), refusal);
    }
}

#[test]
fn a_query_ends_at_the_time_limit() {
    let site = site(|config| config.limits.sql_time = Duration::from_secs(1));
    assert_eq!(Client::new(&site, "localhost").code(SILENT), Code::DeadlineExceeded);
}

#[test]
fn a_query_holds_a_place_until_its_client_leaves_or_stalls() {
    let site = site(|config| {
        (config.limits.queries, config.limits.sql_time) = (1, Duration::from_secs(3600));
        config.limits.queue_time = Duration::from_millis(200);
        config.limits.patience = Duration::from_secs(2);
    });
    let is_free = || site.owner("POST /v1/sql").send("SELECT 1").status == 200;
    let mut client = Client::new(&site, "localhost");
    let [silent, endless] = [SILENT, ENDLESS].map(|sql| client.plan(sql).unwrap());
    let running = client.start(silent).unwrap();
    assert!(!is_free());
    assert_eq!(client.code("SELECT 1"), Code::Unavailable);
    drop(running);
    eventually("the query to be cancelled", is_free);

    let unread = client.start(endless).unwrap();
    eventually("the stalled query to be given up", is_free);
    assert!(client.runtime.block_on(unread.try_for_each(async |_| Ok(()))).is_err());
}

#[test]
fn stopping_lets_an_answer_finish() {
    let site = site(|_| {});
    let mut client = Client::new(&site, "localhost");
    let info = client.plan("SELECT * FROM generate_series(1, 2000000)").unwrap();
    let batches = client.start(info).unwrap();
    let (address, server) = (site.server.address(), site.server);
    let stopping = std::thread::spawn(move || drop(server));
    eventually("the server to stop listening", || std::net::TcpStream::connect(address).is_err());
    let count = batches.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows()));
    assert_eq!(client.runtime.block_on(count).unwrap(), 2_000_000);
    stopping.join().unwrap();
}

#[test]
fn a_feed_leaves_its_place_to_other_queries_and_outlasts_their_time_limit() {
    let site = site(|config| {
        (config.limits.queries, config.limits.queue_time) = (1, Duration::from_secs(5));
        (config.limits.sql_time, config.open_events) = (Duration::from_secs(2), true);
    });
    let mut client = Client::new(&site, "localhost");
    let info = client.plan("SELECT stream_type, dimensions FROM event_states_feed").unwrap();
    let announced = info.clone().try_decode_schema().unwrap();
    let mut feed = client.start(info).unwrap();
    assert_eq!(client.code(SILENT), Code::DeadlineExceeded);

    let schema = serde_json::json!({"type": "object", "additionalProperties": false});
    let model = Signer::ed25519([1; 32]).model(&list_model("Empty", schema));
    Pipeline::new(site.repository.clone()).submit(model.car).unwrap();
    let batch = client.runtime.block_on(feed.try_next()).unwrap().unwrap();
    assert_eq!((batch.num_rows(), batch.schema_ref().as_ref()), (1, &announced));
}
