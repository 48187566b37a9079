//! What stands before every route: who may use it, what every answer says, and the count.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Request, State};
use axum::http::header::{
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, AUTHORIZATION,
    CONTENT_SECURITY_POLICY, HOST, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::app::App;
use crate::browser::{self, Visit};
use crate::metrics::RouteMetrics;
use crate::problem::{Dialect, Problem, Result};

/// Who may use a route without the token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Access {
    /// Anyone: it tells nothing about the store.
    Open,
    /// Programs on this machine, and anyone if the server is public.
    Read,
    /// Programs on this machine, unless the server is public: it costs real work, or is the
    /// operator's business.
    Restricted,
    /// Anyone who can reach it, except another site's page where only this machine can.
    Invited,
    /// Nobody.
    Write,
}

pub(crate) struct Gate {
    pub app: App,
    /// What the route listens on.
    pub address: SocketAddr,
    pub access: Access,
    /// The query parameters that the route takes, if it refuses others.
    pub parameters: Option<Vec<String>>,
    pub metrics: RouteMetrics,
}

/// The host and port by which the client knows this server.
pub(crate) fn authority(request: &Request) -> Option<&[u8]> {
    let in_target = request.uri().authority().map(|authority| authority.as_str().as_bytes());
    in_target.or_else(|| request.headers().get(HOST).map(HeaderValue::as_bytes))
}

/// A web page that has pointed its own name at 127.0.0.1 still sends that name.
fn names_this_machine(authority: &[u8]) -> bool {
    Authority::try_from(authority).is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    })
}

impl Gate {
    fn has_token(&self, request: &Request) -> bool {
        let offered = request.headers().get(AUTHORIZATION).map(HeaderValue::as_bytes);
        offered.and_then(|value| value.split_at_checked(7)).is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case(b"bearer ")
                && self.app.config.token.matches(token.trim_ascii())
        })
    }

    /// A session opens the pages and what they link to, and never a write.
    fn has_session(&self, request: &Request) -> bool {
        match (self.access, request.extensions().get::<Visit>()) {
            (Access::Read | Access::Restricted, Some(visit)) => visit.is_signed_in,
            (Access::Read, None) => self.app.sessions.admits(request.headers()),
            _ => false,
        }
    }

    fn admit(&self, request: &Request) -> Result<()> {
        let config = &self.app.config;
        let is_open_here = self.access != Access::Write && config.is_local(self.address);
        if self.access == Access::Open
            || self.access == Access::Read && config.public
            || self.access == Access::Invited && !is_open_here
            || self.has_token(request)
        {
            return self.check_parameters(request);
        }
        // These two go with whatever a browser sends, also when another site's page asks it to.
        if is_open_here && authority(request).is_none_or(names_this_machine)
            || self.has_session(request)
        {
            browser::refuse_other_sites(request)?;
            return self.check_parameters(request);
        }
        Err(if is_open_here {
            let detail = "the Host header does not name this machine; use localhost, send the \
                          token, or serve with --public";
            Problem::new(StatusCode::FORBIDDEN, detail)
        } else {
            let detail = "the token is missing or wrong; send `Authorization: Bearer TOKEN` with \
                          what `cullet token` prints";
            Problem::new(StatusCode::UNAUTHORIZED, detail)
        })
    }

    /// A misspelt `dry-run` must not be taken for a real one.
    fn check_parameters(&self, request: &Request) -> Result<()> {
        let (Some(known), Some(query)) = (&self.parameters, request.uri().query()) else {
            return Ok(());
        };
        let mut names = form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name);
        match names.find(|name| !known.iter().any(|known| known == name)) {
            None => Ok(()),
            Some(name) => Err(Problem::bad_request(format_args!(
                "there is no parameter {name:?}; this route takes {}",
                if known.is_empty() { "none".to_owned() } else { known.join(", ") }
            ))),
        }
    }
}

pub(crate) async fn pass(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    let (app, started) = (&gate.app, Instant::now());
    let is_page = request.extensions().get::<Visit>().is_some();
    let dialect = if is_page { Dialect::Page } else { Dialect::of(request.uri().path()) };
    let line = tracing::enabled!(tracing::Level::DEBUG)
        .then(|| format!("{} {:?}", request.method(), request.uri().path()));

    let in_flight = app.metrics.begin_request();
    let has_room = in_flight.others < app.config.limits.requests || gate.access == Access::Open;
    let mut response = match gate.admit(&request) {
        Ok(()) if has_room => next.run(request).await,
        Ok(()) => Problem::busy().into_response(),
        Err(refusal) => refusal.into_response(),
    };
    Problem::spell_out(&mut response, dialect);

    // Stored bytes must never run as a page on this origin. A route that is a page sets its own.
    let headers = response.headers_mut();
    headers.insert(X_CONTENT_TYPE_OPTIONS, const { HeaderValue::from_static("nosniff") });
    headers
        .entry(CONTENT_SECURITY_POLICY)
        .or_insert(const { HeaderValue::from_static("sandbox; default-src 'none'") });
    if app.config.public {
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, const { HeaderValue::from_static("*") });
        headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, const { HeaderValue::from_static("*") });
    }

    let (status, took) = (response.status(), started.elapsed());
    gate.metrics.record(status, took);
    if let Some(line) = line {
        tracing::debug!(status = status.as_u16(), ?took, "{line}");
    }
    response
}
