//! The parts of a request, with refusals that name the part.

use std::fmt::Display;
use std::str::FromStr;

use axum::extract::FromRequestParts;
use axum::http::header::{ACCEPT, IF_NONE_MATCH};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue};
use cullet_fragments::Question;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use utoipa::IntoParams;

use crate::problem::{Problem, Result};

/// Query parameters. A handler may take several of these, each with some of them.
pub(crate) struct Query<T>(pub T);

impl<T: DeserializeOwned> Query<T> {
    pub fn parse(query: Option<&str>) -> Result<T> {
        let query = query.unwrap_or_default().as_bytes();
        serde_path_to_error::deserialize(serde_html_form::Deserializer::from_bytes(query))
            .map_err(|error| Problem::bad_request(format_args!("bad parameter: {error}")))
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Query::parse(parts.uri.query()).map(Query)
    }
}

/// The variable segments of the path.
pub(crate) struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Path(path.0)).map_err(|error| Problem::bad_request(error.body_text()))
    }
}

/// A value that is written as the command line would take it.
pub(crate) struct Text<T>(pub T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Text).map_err(D::Error::custom)
    }
}

/// A switch, which is on when it is named with no value.
#[derive(Clone, Copy, Default)]
pub(crate) struct Flag(pub bool);

impl<'de> Deserialize<'de> for Flag {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match String::deserialize(deserializer)?.to_ascii_lowercase().as_str() {
            "" | "true" | "1" => Ok(Flag(true)),
            "false" | "0" => Ok(Flag(false)),
            _ => Err(D::Error::custom("give true or false")),
        }
    }
}

/// The parameters that pick one row.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct WhichRow {
    /// The row's number, counted from 0
    row: Option<u64>,
    /// A key, which no row need have now: once for each of its columns
    #[serde(default)]
    #[param(required = false)]
    key: Vec<String>,
}

impl WhichRow {
    pub fn question(self) -> Result<Question> {
        match (self.row, self.key.is_empty()) {
            (Some(row), true) => Ok(Question::Row(row)),
            (None, false) => Ok(Question::Key(self.key)),
            _ => Err(Problem::bad_request("give either key or row")),
        }
    }
}

pub(crate) fn parse_cid(text: &str) -> Result<cullet_store::Cid> {
    // The CID parser would skip anything up to "/ipfs/".
    let parsed = text.parse().ok().filter(|_| !text.contains('/'));
    parsed.ok_or_else(|| Problem::bad_request(format_args!("{text:?} is not a CID")))
}

/// The media ranges of `Accept` with their parameters, the most wanted first.
pub(crate) fn accepted(headers: &HeaderMap) -> Vec<&str> {
    let weight = |range: &str| parameter(range, "q").and_then(|q| q.parse().ok()).unwrap_or(1f32);
    let values = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let mut ranges: Vec<_> = values.flat_map(|value| value.split(',')).map(str::trim).collect();
    ranges.retain(|range| weight(range) > 0.0);
    ranges.sort_by(|one, other| weight(other).total_cmp(&weight(one)));
    ranges
}

/// A media type without its parameters.
pub(crate) fn essence(media_type: &str) -> &str {
    media_type.split(';').next().unwrap_or_default().trim()
}

/// One parameter of a media type.
pub(crate) fn parameter<'a>(media_type: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = media_type.split(';').skip(1).filter_map(|pair| pair.split_once('='));
    let (_, value) = pairs.find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?;
    Some(value.trim().trim_matches('"'))
}

/// Whether `If-None-Match` says that the client has this entity.
pub(crate) fn has_entity(headers: &HeaderMap, etag: &str) -> bool {
    let values = headers.get_all(IF_NONE_MATCH).iter().filter_map(|value| value.to_str().ok());
    let opaque = etag.trim_start_matches("W/");
    let mut tags = values.flat_map(|value| value.split(',')).map(str::trim);
    tags.any(|tag| tag == "*" || tag.trim_start_matches("W/") == opaque)
}

/// For text that the server composed of CIDs, numbers and escaped names.
pub(crate) fn header_value(text: String) -> HeaderValue {
    HeaderValue::try_from(text).unwrap_or(HeaderValue::from_static(""))
}

/// A name or path segment as text that is safe in a URL and in a quoted header value.
pub(crate) fn escaped(text: &str) -> impl Display {
    const UNSAFE: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'@');
    percent_encoding::utf8_percent_encode(text, UNSAFE)
}
