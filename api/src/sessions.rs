//! Browsers that have shown the token. A cookie reaches every port of its host, so it holds a
//! random name that only reads and soon ends, and never the token.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use axum::http::header::COOKIE;
use axum::http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use subtle::ConstantTimeEq;

use crate::extract::header_value;
use crate::problem::{Problem, Result};

const LIFETIME: Duration = Duration::from_secs(12 * 60 * 60);
/// One more ends the oldest.
const MAX_SESSIONS: usize = 256;

struct Session {
    secret: String,
    started: Instant,
}

pub(crate) struct Sessions {
    /// Names the port, so that two servers on one host do not replace each other's cookies.
    cookie: String,
    open: Mutex<VecDeque<Session>>,
}

impl Sessions {
    pub fn new(port: u16) -> Sessions {
        Sessions { cookie: format!("cullet-{port}"), open: Mutex::default() }
    }

    fn is_named(&self, session: &Session, headers: &HeaderMap) -> bool {
        let lines = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes);
        let cookies = lines.flat_map(|line| line.split(|byte| *byte == b';'));
        cookies
            .filter_map(|it| {
                it.trim_ascii().strip_prefix(self.cookie.as_bytes())?.strip_prefix(b"=")
            })
            .any(|offered| session.secret.as_bytes().ct_eq(offered).into())
    }

    pub fn admits(&self, headers: &HeaderMap) -> bool {
        // Nobody without a cookie takes the lock.
        if !headers.contains_key(COOKIE) {
            return false;
        }
        let is_live = |session: &Session| session.started.elapsed() < LIFETIME;
        self.open.lock().iter().any(|it| self.is_named(it, headers) && is_live(it))
    }

    /// Gives the `Set-Cookie` of a new session.
    pub fn start(&self, is_over_tls: bool) -> Result<HeaderValue> {
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|error| Problem::internal(error, None))?;
        let (secret, secure) = (hex::encode(random), if is_over_tls { "; Secure" } else { "" });
        let cookie = format!("{}={secret}; Path=/; HttpOnly; SameSite=Strict{secure}", self.cookie);
        let mut open = self.open.lock();
        open.truncate(MAX_SESSIONS - 1);
        open.push_front(Session { secret, started: Instant::now() });
        Ok(header_value(cookie))
    }

    pub fn end(&self, headers: &HeaderMap) {
        self.open.lock().retain(|session| !self.is_named(session, headers));
    }
}
