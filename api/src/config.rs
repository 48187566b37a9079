//! What an operator chooses.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use cullet_pipeline::Endpoint;
use subtle::ConstantTimeEq;

const SHORTEST_TOKEN: usize = 16;

/// The secret that lets a client write. It has no `Debug` or `Display`, so it cannot reach a log.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    /// The secret itself.
    pub fn reveal(&self) -> &str {
        &self.0
    }

    pub(crate) fn matches(&self, offered: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(offered).into()
    }
}

impl FromStr for Token {
    type Err = String;

    /// Space around the token is dropped, as when it comes from a file with a final newline.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.len() < SHORTEST_TOKEN || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!(
                "a token must be at least {SHORTEST_TOKEN} printable ASCII characters with no spaces"
            ));
        }
        Ok(Token(text.to_owned()))
    }
}

/// How a server listens, and whom it answers.
#[derive(Clone)]
pub struct Config {
    /// The address to listen on. Port 0 takes a free one.
    pub listen: SocketAddr,
    /// The address on which to answer Arrow Flight SQL, if any.
    pub flight: Option<SocketAddr>,
    /// What every write must present.
    pub token: Token,
    /// Lets anyone read, from any web origin.
    pub public: bool,
    /// Applies the rules of a network address to a loopback one, to which a proxy brings strangers.
    pub behind_proxy: bool,
    /// Lets anyone write Ceramic events, which their authors sign.
    pub open_events: bool,
    /// Where time events are confirmed.
    pub chains: Vec<Endpoint>,
    /// Serves HTTPS, with HTTP/2.
    pub tls: Option<Tls>,
    /// Bounds on size, time and work in flight.
    pub limits: Limits,
}

impl Config {
    /// The address that is used unless another is given.
    pub const DEFAULT_ADDRESS: SocketAddr =
        SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 7450);

    /// A private server on loopback.
    pub fn new(token: Token) -> Config {
        Config {
            listen: Config::DEFAULT_ADDRESS,
            flight: None,
            token,
            public: false,
            behind_proxy: false,
            open_events: false,
            chains: Vec::new(),
            tls: None,
            limits: Limits::default(),
        }
    }

    /// Whether every client that reaches `address` is a program on this machine.
    pub(crate) fn is_local(&self, address: SocketAddr) -> bool {
        address.ip().to_canonical().is_loopback() && !self.behind_proxy && !self.public
    }
}

/// The PEM files of a TLS identity.
#[derive(Clone, Debug)]
pub struct Tls {
    /// The certificate, then the rest of its chain.
    pub certificate: PathBuf,
    /// Its private key.
    pub key: PathBuf,
}

/// Bounds that keep a server's memory and threads flat under any load.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Open connections. Further ones wait to be accepted.
    pub connections: usize,
    /// Requests that have no answer yet.
    pub requests: usize,
    /// Streamed answers under way. Each holds a thread and a few buffers.
    pub downloads: usize,
    /// Large writes and verifications under way. Each uses every core.
    pub bulk_jobs: usize,
    /// Open change feeds, and queries of feeds over Flight SQL.
    pub feeds: usize,
    /// SQL queries under way. They share the cores.
    pub queries: usize,
    /// The memory that they share, in bytes.
    pub sql_bytes: u64,
    /// How long one may take, with the sending of its result.
    pub sql_time: Duration,
    /// How long a query of a feed may stay open.
    pub feed_time: Duration,
    /// The largest request body, in bytes.
    pub upload_bytes: u64,
    /// The size of the cache of checked blocks, in bytes.
    pub cache_bytes: u64,
    /// How long a client may send or take nothing, and how long a shutdown waits for requests.
    pub patience: Duration,
    /// How long a request may wait for its turn before it gets a 503.
    pub queue_time: Duration,
    /// How often to look for the writes of other processes, and for fragments that have grown old.
    pub poll: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Limits {
            connections: 768,
            requests: 512,
            downloads: 64,
            bulk_jobs: 4,
            feeds: 256,
            queries: 16,
            sql_bytes: 1 << 30,
            sql_time: Duration::from_secs(60),
            feed_time: Duration::from_secs(24 * 3600),
            upload_bytes: 16 << 30,
            cache_bytes: 384 << 20,
            patience: Duration::from_secs(30),
            queue_time: Duration::from_secs(10),
            poll: Duration::from_secs(1),
        }
    }
}

#[cfg(feature = "sql")]
impl Limits {
    pub(crate) fn of_sql(&self) -> cullet_query::sql::Limits {
        let memory = self.sql_bytes.try_into().unwrap_or(usize::MAX);
        let (time, feed_time) = (Some(self.sql_time), Some(self.feed_time));
        cullet_query::sql::Limits { memory, time, feed_time, ..Default::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_private_loopback_address_is_local() {
        let is_local = |address: &str| {
            let token = "0123456789abcdef".parse().unwrap();
            Config::new(token).is_local(address.parse().unwrap())
        };
        assert!(["127.0.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1"].into_iter().all(is_local));
        assert!(!["0.0.0.0:1", "[::]:1", "192.0.2.1:1"].into_iter().any(is_local));
    }

    #[test]
    fn weak_tokens_are_refused() {
        for token in ["", "secret", "                  ", "sixteen with a space", "ééééééééééé"]
        {
            assert!(token.parse::<Token>().is_err(), "{token:?}");
        }
        assert!("0123456789abcdef\n".parse::<Token>().unwrap().matches(b"0123456789abcdef"));
    }
}
