//! Arrow Flight SQL over an [`Engine`]. Who may call it, and how often, is for the server to say.

mod catalog;
mod service;
mod statement;

use arrow_flight::flight_service_server::FlightServiceServer;
use tonic::Code;
pub use tonic::Status;

use self::service::FlightSql;
use crate::sql::{Engine, SqlError};

/// The most bytes in the request of one call: a query, and the values of its parameters.
pub const MAX_REQUEST_BYTES: u64 = 2 << 20;

/// Among the extensions of a response: it is that of a feed, and so spends its time waiting.
#[derive(Clone, Copy)]
pub struct Feed;

/// Answers gRPC requests.
pub type Service = FlightServiceServer<FlightSql>;

/// A service whose clients hear of each failure as `explain` words it.
pub fn service(engine: Engine, explain: fn(SqlError) -> Status) -> Service {
    FlightServiceServer::new(FlightSql { engine, explain })
}

/// The gRPC status that means what the HTTP status `http` does.
pub fn status(http: u16, message: String) -> Status {
    let code = match http {
        401 => Code::Unauthenticated,
        403 => Code::PermissionDenied,
        404 => Code::NotFound,
        408 => Code::DeadlineExceeded,
        413 | 507 => Code::ResourceExhausted,
        400..500 => Code::InvalidArgument,
        503 => Code::Unavailable,
        _ => Code::Internal,
    };
    // It travels in a header, and clients drop the connection over one of 8 KiB.
    Status::new(code, &message[..message.floor_char_boundary(2000)])
}

/// Runs `work`, which reads the store, off the threads that serve connections.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, SqlError> + Send + 'static,
) -> Result<T, SqlError> {
    tokio::task::spawn_blocking(work).await?
}
