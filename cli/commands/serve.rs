//! The server, and the token that its clients write with.

use std::env::{self, VarError};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::Args;
use cullet_api::{Config, Limits, Server, Tls, Token};
use cullet_fragments::Repository;
use serde_json::json;
use tracing_subscriber::filter::LevelFilter;

use super::events::ChainFlags;
use crate::Context;
use crate::failure::{Failure, Result};
use crate::print::notice;

const TOKEN_VARIABLE: &str = "CULLET_TOKEN";

/// Of a name's addresses it takes an IPv4 one, which is what most clients try.
fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let found =
        text.to_socket_addrs().map_err(|cause| format!("{cause}; write it as HOST:PORT"))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "that name has no address".to_owned())
}

#[derive(Args)]
#[command(after_help = "\
Every write needs `Authorization: Bearer TOKEN`, where TOKEN is CULLET_TOKEN if that is set, else the
store's own. `cullet token` prints it. Reads need it too, except on loopback or with --public.
The address is also a web page.

Examples:
  cullet serve
  cullet serve --listen 0.0.0.0:7450 --public --tls-cert cert.pem --tls-key key.pem")]
pub struct Serve {
    /// The address to listen on, such as localhost:7450; port 0 takes a free one
    #[arg(long, value_name = "ADDR", value_parser = parse_address, default_value_t = Config::DEFAULT_ADDRESS)]
    listen: SocketAddr,
    /// Also answer Arrow Flight SQL on this address, under the same rules as SQL over HTTP
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    flight: Option<SocketAddr>,
    /// Let anyone read, from any web origin; SQL, verification and metrics then need the token
    #[arg(long)]
    public: bool,
    /// A proxy passes other machines' requests to this loopback address, so reads need the token
    #[arg(long)]
    behind_proxy: bool,
    /// Let anyone write signed Ceramic events, without the token
    #[arg(long)]
    open_events: bool,
    #[command(flatten)]
    chains: ChainFlags,
    /// Serve HTTPS and HTTP/2 with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The largest request body
    #[arg(long, value_name = "SIZE", default_value_t = ByteSize(Limits::default().upload_bytes))]
    max_upload: ByteSize,
    /// The memory for blocks that have been read and checked
    #[arg(long, value_name = "SIZE", default_value_t = ByteSize(Limits::default().cache_bytes))]
    cache: ByteSize,
    /// The memory that SQL queries share
    #[arg(long, value_name = "SIZE", default_value_t = ByteSize(Limits::default().sql_bytes))]
    sql_memory: ByteSize,
    /// The longest that a SQL query may take, with the sending of its result
    #[arg(long, value_name = "TIME", default_value_t = Limits::default().sql_time.into())]
    sql_time: humantime::Duration,
    /// The longest that a SQL query of a _feed table may stay open
    #[arg(long, value_name = "TIME", default_value_t = Limits::default().feed_time.into())]
    feed_time: humantime::Duration,
    /// off, error, warn, info, or debug for a line per request
    #[arg(long, value_name = "LEVEL", env = "CULLET_LOG", default_value = "info")]
    log: LevelFilter,
}

impl From<cullet_api::Error> for Failure {
    fn from(error: cullet_api::Error) -> Self {
        Failure::Refused(error.to_string())
    }
}

fn token_of(repository: &Repository) -> Result<Token> {
    let text = match env::var(TOKEN_VARIABLE) {
        Err(VarError::NotPresent) => repository.token()?,
        given => given.unwrap_or_default(),
    };
    text.parse().map_err(|reason| {
        Failure::Refused(format!(
            "{TOKEN_VARIABLE} cannot be used: {reason}; unset it to use the store's own"
        ))
    })
}

pub fn token(context: &Context) -> Result<()> {
    let token = token_of(&context.open()?)?;
    context.report(&json!({ "token": token.reveal() }), |lines, _| lines.line(token.reveal()))
}

impl Serve {
    pub fn run(self, context: &Context) -> Result<()> {
        let repository = context.open()?;
        let config = Config {
            listen: self.listen,
            flight: self.flight,
            token: token_of(&repository)?,
            public: self.public,
            behind_proxy: self.behind_proxy,
            open_events: self.open_events,
            chains: self.chains.endpoints()?,
            tls: self.tls_cert.zip(self.tls_key).map(|(certificate, key)| Tls { certificate, key }),
            limits: Limits {
                upload_bytes: self.max_upload.0,
                cache_bytes: self.cache.0,
                sql_bytes: self.sql_memory.0,
                sql_time: self.sql_time.into(),
                feed_time: self.feed_time.into(),
                ..Limits::default()
            },
        };
        let mut addresses = self.flight.iter().chain([&self.listen]);
        if config.tls.is_none() && addresses.any(|address| !address.ip().is_loopback()) {
            notice("without --tls-cert, the token and the data cross the network unencrypted");
        }
        tracing_subscriber::fmt()
            .with_max_level(self.log)
            .with_target(false)
            .with_writer(std::io::stderr)
            .init();
        Server::start(repository, config)?.until_signal(|server| {
            let (url, flight) = (server.url(), server.flight_url());
            context.report(&json!({ "url": url, "flight": flight }), |lines, _| {
                lines.line(format_args!("listening on {url}"))?;
                flight.iter().try_for_each(|url| lines.line(format_args!("Flight SQL on {url}")))
            })
        })
    }
}
