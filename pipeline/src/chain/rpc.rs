//! Calls to one Ethereum JSON-RPC endpoint.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::Uri;

use super::chain_number;

/// For one attempt, from connecting to the last byte.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);
/// Before the second attempt and the third.
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];
const MAX_ANSWER: u64 = 8 << 20;

/// Where to ask about one chain. Its URL may hold an API key, so only the host is ever shown.
#[derive(Clone, PartialEq, Eq)]
pub struct Endpoint {
    pub(crate) chain: String,
    pub(crate) url: Uri,
}

impl FromStr for Endpoint {
    type Err = String;

    /// Reads `eip155:1=https://host/key`, or `1=https://host/key`. An error repeats none of it.
    fn from_str(text: &str) -> Result<Endpoint, String> {
        const EXAMPLE: &str = "write ID=URL, such as eip155:1=https://node.example/key";
        let (id, url) = text.split_once('=').unwrap_or_default();
        let chain = format!("eip155:{}", id.strip_prefix("eip155:").unwrap_or(id));
        if chain_number(&chain).is_none() {
            return Err(format!("a chain's ID is eip155: and a number; {EXAMPLE}"));
        }
        let is_web =
            |url: &Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some();
        match url.parse().ok().filter(is_web) {
            Some(url) => Ok(Endpoint { chain, url }),
            None => Err(format!("the URL for {chain} is not an http or https URL; {EXAMPLE}")),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.chain, self.url.host().unwrap_or_default())?;
        self.url.port_u16().map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Deserialize)]
struct Answer<T> {
    result: Option<T>,
    error: Option<Failure>,
}

/// Its message is left unread, because providers quote the API key in it.
#[derive(Deserialize)]
struct Failure {
    code: i64,
}

impl Endpoint {
    /// The result, which is `None` for a null, or why the last of three attempts failed.
    pub(super) fn call<T: DeserializeOwned>(
        &self,
        agent: &Agent,
        method: &str,
        params: Value,
    ) -> Result<Option<T>, String> {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let request = request.to_string();
        let mut outcome = self.attempt(agent, &request);
        for pause in PAUSES {
            if outcome.is_err() {
                std::thread::sleep(pause);
                outcome = self.attempt(agent, &request);
            }
        }
        outcome.map_err(|cause| format!("{method} failed: {cause}"))
    }

    fn attempt<T: DeserializeOwned>(&self, agent: &Agent, body: &str) -> Result<Option<T>, String> {
        let request = agent.post(&self.url).content_type("application/json");
        let request = request.config().timeout_global(Some(TIMEOUT)).max_redirects(0).build();
        let mut response = request.send(body).map_err(without_url)?;
        if !response.status().is_success() {
            return Err(format!("HTTP {}", response.status()));
        }
        let body = response.body_mut().with_config().limit(MAX_ANSWER).read_to_vec();
        match serde_json::from_slice(&body.map_err(without_url)?) {
            Ok(Answer { error: Some(Failure { code }), .. }) => Err(format!("error {code}")),
            Ok(Answer { result, .. }) => Ok(result),
            Err(_) => Err("the answer is not Ethereum JSON-RPC".into()),
        }
    }
}

fn without_url(error: ureq::Error) -> String {
    match error {
        ureq::Error::BadUri(_) | ureq::Error::RequireHttpsOnly(_) => "the URL is unusable".into(),
        other => other.to_string(),
    }
}
