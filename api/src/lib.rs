//! Cullet's HTTP server: blocks as IPFS tools expect them, datasets, a web page, and the
//! compaction job.
//!
//! Handlers only adapt. `routes/` has the route table, `gate` decides who may use a route, and
//! `work`, `upload` and `download` keep disk work off the async threads and within bounds.
//!
//! ```
//! use cullet_api::{Config, Server};
//! use cullet_fragments::rows::Input;
//! use cullet_fragments::{CreateOptions, Repository};
//!
//! # let folder = tempfile::tempdir()?;
//! let repository = Repository::open_or_init(&folder.path().join("store"))?;
//! let rivers = Input::bytes("rivers.csv", b"name,km\nNile,6650\n");
//! repository.create("rivers", rivers, &CreateOptions::default())?;
//!
//! let mut config = Config::new(repository.token()?.parse()?);
//! config.listen.set_port(0);
//! let server = Server::start(repository, config)?;
//!
//! let client: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
//! let mut row = client.get(server.url() + "/v1/datasets/rivers/rows/0").call()?;
//! assert_eq!(row.body_mut().read_to_string()?.trim(), r#"{"name":"Nile","km":"6650"}"#);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod app;
mod browser;
mod chains;
mod compactor;
mod config;
mod connection;
mod download;
mod drain;
mod extract;
#[cfg(feature = "sql")]
mod flight;
mod gate;
mod metrics;
mod problem;
mod routes;
mod server;
mod sessions;
mod small_writes;
mod upload;
mod work;

pub use config::{Config, Limits, Tls, Token};
pub use server::{Error, Server};
