//! The part of Kubo's RPC that its command line needs for blocks, DAGs, pins and files.

mod add;
mod pins;
mod put;
mod read;
mod uploads;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use cullet_store::Cid;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::Table;
use super::gateway::{IpfsPath, peer_id};
use crate::app::App;
use crate::gate::Access;
use crate::problem::Problem;
use crate::work::Lane;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(super) fn add_to(table: &mut Table) {
    table.add(Access::Read, routes!(version));
    table.add(Access::Read, routes!(id));
    read::add_to(table);
    put::add_to(table);
    add::add_to(table);
    pins::add_to(table);
}

type Reply = Result<Response, Failure>;

/// A problem as Kubo's clients expect it. They take a 404 for an unknown command, so absent data is
/// a 500, and they know a missing block by these words.
struct Failure(Problem);

impl<E: Into<Problem>> From<E> for Failure {
    fn from(error: E) -> Failure {
        let problem = error.into();
        let absent = |detail| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, detail);
        Failure(match &problem.missing {
            Some(cid) => absent(format!("block was not found locally: ipld: could not find {cid}")),
            None if problem.status == StatusCode::NOT_FOUND => absent(problem.detail),
            None => problem,
        })
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        self.0.into_response()
    }
}

/// One JSON object a line.
fn objects(objects: impl IntoIterator<Item = Value>) -> Reply {
    let lines: String = objects.into_iter().map(|object| format!("{object}\n")).collect();
    Ok(([(CONTENT_TYPE, "application/json")], lines).into_response())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Arguments {
    /// CID or CID/path, once for each argument
    #[serde(default)]
    arg: Vec<String>,
}

impl Arguments {
    fn only(&self) -> Result<IpfsPath, Problem> {
        match &self.arg[..] {
            [path] => IpfsPath::of_text(path),
            _ => Err(Problem::bad_request("this command takes one argument, a CID or a path")),
        }
    }

    /// The block that each argument names. A bare CID need not be held.
    async fn cids(&self, app: &App) -> Result<Vec<Cid>, Problem> {
        let mut cids = Vec::new();
        for argument in &self.arg {
            let path = IpfsPath::of_text(argument)?;
            cids.push(if path.segments.is_empty() {
                path.root
            } else {
                path.resolve(app).await?.cid
            });
        }
        Ok(cids)
    }

    async fn some_cids(&self, app: &App) -> Result<Vec<Cid>, Problem> {
        if self.arg.is_empty() {
            return Err(Problem::bad_request("this command needs a CID or a path"));
        }
        self.cids(app).await
    }
}

/// The version, which Kubo's command line asks for before every command
#[utoipa::path(post, path = "/api/v0/version", tag = "kubo",
    responses((status = 200, description = "Cullet's own version", body = Object)))]
async fn version() -> Reply {
    let system = format!("{}/{}", std::env::consts::ARCH, std::env::consts::OS);
    objects([
        json!({ "Version": VERSION, "Commit": "", "Repo": "", "System": system, "Golang": "" }),
    ])
}

/// The store's key as a peer id
#[utoipa::path(post, path = "/api/v0/id", tag = "kubo",
    responses((status = 200, description = "ID and AgentVersion", body = Object)))]
async fn id(State(app): State<App>) -> Reply {
    let id = app.run(Lane::Quick, peer_id).await?;
    let agent = format!("cullet/{VERSION}");
    objects([
        json!({ "ID": id, "PublicKey": "", "Addresses": [], "AgentVersion": agent, "Protocols": [] }),
    ])
}
