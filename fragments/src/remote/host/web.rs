//! A web host as a remote. Any host can be read; a Cullet server also takes writes.

use std::io::{self, Read};
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use cullet_store::net;
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::http::{Method, Request, Response, StatusCode, Uri, header};
use ureq::{Agent, Body};

use super::{Host, Listed, change_tag};
use crate::error::{Error, Result};
use crate::remote::{HEAD, MAX_HEAD_BYTES};

const TRIES: u32 = 4;
/// A try that brought this many bytes does not count.
const HEADWAY: usize = 16 << 10;
const FIRST_WAIT: Duration = Duration::from_millis(100);
/// A server verifies all that was pushed before it answers for the head.
const VERIFICATION: Duration = Duration::from_secs(3600);
const MAX_PROBLEM_BYTES: u64 = 4 << 10;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// In an address as a person types it, which may have escapes already.
const TYPED: &AsciiSet = &CONTROLS.add(b' ');

pub(in crate::remote) struct Web {
    agent: Agent,
    base: String,
    /// `base` without a user and password.
    shown: String,
    token: Option<String>,
}

/// What is wrong with one try.
enum Fault {
    /// Another try may go better.
    Passing(String),
    /// It broke off, but got further than the one before.
    Partial,
    Lasting(Error),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Fault {
        Fault::Passing(error.to_string())
    }
}

/// The `detail` of a Cullet server's refusal.
fn detail_of(response: Response<Body>) -> Option<String> {
    let body = response.into_body().into_reader().take(MAX_PROBLEM_BYTES);
    let problem: serde_json::Value = serde_json::from_reader(body).ok()?;
    Some(problem.get("detail")?.as_str()?.to_owned())
}

/// The first byte of a partial answer.
fn range_start(response: &Response<Body>) -> Option<u64> {
    let range = response.headers().get(header::CONTENT_RANGE)?.to_str().ok()?;
    range.strip_prefix("bytes ")?.split_once('-')?.0.parse().ok()
}

impl Web {
    pub fn new(url: &str, token: Option<&str>) -> Result<Web> {
        let base = utf8_percent_encode(url.trim_end_matches('/'), TYPED).to_string();
        let uri = base.parse::<Uri>().ok().filter(|_| !base.contains(['?', '#']));
        let authority = uri.as_ref().and_then(Uri::authority).ok_or_else(|| {
            Error::Refused("write a web remote as https://host/path, with no ? or #".to_owned())
        })?;
        let host = authority.as_str().rsplit('@').next().unwrap_or_default();
        let shown = base.replacen(authority.as_str(), host, 1);
        Ok(Web { agent: net::agent(net::STALL), base, shown, token: token.map(str::to_owned) })
    }

    fn send(
        &self,
        method: Method,
        path: &str,
        (name, value): (header::HeaderName, &str),
        body: &[u8],
    ) -> Result<Response<Body>, Fault> {
        let url = format!("{}/{}", self.base, utf8_percent_encode(path, ESCAPED));
        let mut request = Request::builder().method(&method).uri(url).header(name, value);
        if let Some(token) = &self.token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        let unusable = |_| Fault::Lasting(Error::Refused("the token is not plain text".to_owned()));
        let answer = if method == Method::PUT {
            // Without this, a refusal could be lost behind a body that nobody reads.
            let request = request.header(header::EXPECT, "100-continue");
            let request = self.agent.configure_request(request.body(body).map_err(unusable)?);
            let patience = if path.ends_with(HEAD) { VERIFICATION } else { net::STALL };
            self.agent.run(request.timeout_per_read(Some(patience)).max_redirects(0).build())
        } else {
            self.agent.run(request.body(()).map_err(unusable)?)
        };
        answer.map_err(|error| Fault::Passing(error.to_string()))
    }

    fn refusal(&self, action: &str, path: &str, response: Response<Body>) -> Fault {
        let (status, detail) = (response.status(), detail_of(response));
        let cause = match detail {
            _ if status == StatusCode::UNAUTHORIZED => {
                "it wants its token; put what `cullet token` prints there in CULLET_REMOTE_TOKEN"
                    .to_owned()
            }
            Some(detail) => format!("it answers {status}: {detail}"),
            None => format!("it answers {status}"),
        };
        match status.as_u16() {
            408 | 429 | 500 | 502..=504 => Fault::Passing(cause),
            _ => Fault::Lasting(self.failure(action, path, &cause)),
        }
    }

    fn failure(&self, action: &str, path: &str, cause: &str) -> Error {
        Error::Remote(format!("cannot {action} {}/{path}: {cause}", self.shown))
    }

    fn patiently<T>(
        &self,
        action: &str,
        path: &str,
        mut once: impl FnMut() -> Result<T, Fault>,
    ) -> Result<T> {
        let mut tries = 0;
        loop {
            tries += 1;
            match once() {
                Ok(value) => return Ok(value),
                Err(Fault::Lasting(error)) => return Err(error),
                Err(Fault::Partial) => tries = 0,
                Err(Fault::Passing(cause)) if tries == TRIES => {
                    return Err(self.failure(action, path, &cause));
                }
                Err(Fault::Passing(_)) => std::thread::sleep(FIRST_WAIT * tries * tries),
            }
        }
    }

    /// Adds the rest of `range` to `bytes`. False if there is no such file.
    fn read_on(&self, path: &str, range: &Range<u64>, bytes: &mut Vec<u8>) -> Result<bool, Fault> {
        let is_head = path.ends_with(HEAD);
        if is_head {
            // It may have been replaced since the last try.
            bytes.clear();
        }
        let start = range.start + bytes.len() as u64;
        let wanted = format!("bytes={start}-{}", range.end.saturating_sub(1));
        let asked = match is_head {
            true => (header::CACHE_CONTROL, "no-cache"),
            false => (header::RANGE, wanted.as_str()),
        };
        let response = self.send(Method::GET, path, asked, &[])?;
        let unwanted = match response.status().as_u16() {
            404 | 410 => return Ok(false),
            416 => return Ok(true),
            // The host knows no ranges.
            200 => start,
            206 if range_start(&response) == Some(start) => 0,
            _ => return Err(self.refusal("read", path, response)),
        };
        let left = range.end - start;
        bytes.reserve(response.body().content_length().unwrap_or(0).min(left) as usize);
        let mut body = response.into_body().into_reader();
        io::copy(&mut body.by_ref().take(unwanted), &mut io::sink())?;
        let before = bytes.len();
        match body.by_ref().take(left).read_to_end(bytes) {
            Ok(_) => {}
            Err(_) if !is_head && bytes.len() - before >= HEADWAY => return Err(Fault::Partial),
            Err(error) => return Err(error.into()),
        }
        // Seeing the end lets the connection be used again.
        let _ = body.read(&mut [0]);
        Ok(true)
    }
}

const BINARY: (header::HeaderName, &str) = (header::CONTENT_TYPE, "application/octet-stream");
const JSON: (header::HeaderName, &str) = (header::ACCEPT, "application/json");

impl Host for Web {
    fn location(&self) -> String {
        self.shown.clone()
    }

    fn read(&self, path: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let mut bytes = Vec::new();
        let is_there = self.patiently("read", path, || self.read_on(path, &range, &mut bytes))?;
        // Many hosts answer any path with their front page or a login form. No head starts so.
        if path.ends_with(HEAD) && bytes.trim_ascii_start().starts_with(b"<") {
            let cause = "it answers with a web page; check the address and the dataset's name";
            return Err(self.failure("read", path, cause));
        }
        Ok(is_there.then(|| bytes.into()))
    }

    fn write(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.patiently("write", path, || match self.send(Method::PUT, path, BINARY, &bytes)? {
            response if response.status().is_success() => Ok(()),
            response => Err(self.refusal("write", path, response)),
        })
    }

    fn swap(&self, path: &str, expected: Option<&[u8]>, bytes: Bytes) -> Result<bool> {
        let (name, tag) = match expected {
            Some(expected) => (header::IF_MATCH, change_tag(expected)),
            None => (header::IF_NONE_MATCH, "*".to_owned()),
        };
        self.patiently("write", path, || {
            match self.send(Method::PUT, path, (name.clone(), &tag), &bytes)? {
                response if response.status().is_success() => Ok(true),
                response if response.status() == StatusCode::PRECONDITION_FAILED => Ok(false),
                response => Err(self.refusal("write", path, response)),
            }
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<Listed>> {
        self.patiently("list", folder, || {
            let response = self.send(Method::GET, folder, JSON, &[])?;
            let mut json = Vec::new();
            match response.status().as_u16() {
                200 => {
                    let body = response.into_body().into_reader();
                    body.take(4 * MAX_HEAD_BYTES).read_to_end(&mut json)?;
                }
                403 | 404 => {}
                _ => return Err(self.refusal("list", folder, response)),
            }
            serde_json::from_slice(&json).map_err(|_| {
                Fault::Lasting(Error::Refused(format!(
                    "{} is not a Cullet server, so it takes no push; push to the folder or \
                     bucket that it serves",
                    self.shown
                )))
            })
        })
    }

    fn remove(&self, _: &[String]) -> Result<bool> {
        Ok(false)
    }
}
