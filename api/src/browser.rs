//! Tells a person's own requests from those that another site's page makes their browser send.

use axum::extract::Request;
use axum::http::header::ORIGIN;
use axum::http::{HeaderValue, Method, StatusCode};

use crate::gate::authority;
use crate::problem::{Problem, Result};

/// Marks a request for a route of the web page.
#[derive(Clone, Copy)]
pub(crate) struct Visit {
    pub is_signed_in: bool,
}

/// A link from elsewhere may open a page, since showing one takes bounded work. Nothing else may.
pub(crate) fn refuse_other_sites(request: &Request) -> Result<()> {
    let header = |name: &str| request.headers().get(name).map(HeaderValue::as_bytes);
    let is_foreign = match (header("sec-fetch-site"), header(ORIGIN.as_str())) {
        (Some(site), _) => site != b"same-origin" && site != b"none",
        // Browsers leave that header out over plain HTTP, except on loopback.
        (None, Some(origin)) => origin
            .strip_prefix(b"http://")
            .or(origin.strip_prefix(b"https://"))
            .zip(authority(request))
            .is_none_or(|(from, to)| from != to),
        (None, None) => false,
    };
    let opens_a_page = request.method() == Method::GET
        && request.extensions().get::<Visit>().is_some()
        && header("sec-fetch-dest") == Some(b"document");
    if is_foreign && !opens_a_page {
        let detail = "this request comes from another site's page; enter the address yourself, \
                      or send the token";
        return Err(Problem::new(StatusCode::FORBIDDEN, detail));
    }
    Ok(())
}
