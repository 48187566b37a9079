//! What a write says besides its rows, in its query and its headers.

use axum::extract::Request;
use axum::http::header::{CONTENT_TYPE, IF_MATCH};
use axum::http::{HeaderMap, StatusCode};
use cullet_fragments::WriteOptions;
use cullet_fragments::rows::{Delimiter, Format, Names, ReadOptions};
use cullet_store::Cid;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use crate::extract::{Flag, Query, Text, essence, parameter};
use crate::problem::{Problem, Result};

/// What clients send when they are told nothing.
const VAGUE_TYPES: [&str; 3] =
    ["application/x-www-form-urlencoded", "text/plain", "application/octet-stream"];

/// A file of rows. Any media type of a format that `cullet append` reads will do.
#[derive(ToSchema)]
#[schema(example = "Date,Price\n2026-03-02,71.13\n")]
#[expect(dead_code, reason = "only its schema is used")]
pub(super) struct Rows(String);

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, rename_all = "kebab-case")]
#[into_params(parameter_in = Query)]
pub(super) struct ReadQuery {
    /// The body's format; by default as Content-Type says, else the dataset's own
    #[param(value_type = Option<String>, example = "csv")]
    format: Option<Text<Format>>,
    /// What stands between cells: comma, semicolon, tab, pipe or one character
    #[param(value_type = Option<String>, example = "comma")]
    delimiter: Option<Text<Delimiter>>,
    /// The text's encoding, such as windows-1252; by default the charset of Content-Type, or UTF-8
    encoding: Option<String>,
    /// The workbook's sheet to read
    sheet: Option<String>,
    /// How many rows stand above the header
    skip_rows: Option<u64>,
    /// Names that replace those of the header, with commas between them
    columns: Option<String>,
    /// The first record is a row
    #[param(value_type = Option<bool>)]
    no_header: Flag,
    /// Read "" as null, for files that quote every cell
    #[param(value_type = Option<bool>)]
    empty_is_null: Flag,
    /// Guess and tidy nothing
    #[param(value_type = Option<bool>)]
    exact: Flag,
    /// A JSON Pointer to the array of rows inside a JSON document
    pointer: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct CommitQuery {
    /// A message to keep in the commit
    message: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub(super) struct Conditions {
    /// Refuse with 412 unless this is still the head: an ETag of a read or a write
    #[param(rename = "If-Match", value_type = Option<String>)]
    pub expect: Option<Cid>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub(super) struct Retry {
    /// Makes a retry safe: for a week or more, the same key and rows change nothing
    #[param(rename = "Idempotency-Key")]
    id: Option<String>,
}

/// A header that decides what is written must be there once, as text, or not at all.
fn only<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>> {
    let mut values = headers.get_all(name).iter().map(|value| str::from_utf8(value.as_bytes()));
    match (values.next(), values.next()) {
        (None, _) => Ok(None),
        (Some(Ok(value)), None) if !value.is_empty() => Ok(Some(value)),
        _ => Err(Problem::bad_request(format_args!("give {name} once, as text that is not empty"))),
    }
}

impl Conditions {
    pub fn of(headers: &HeaderMap) -> Result<Conditions> {
        let Some(tag) = only(headers, IF_MATCH.as_str())?.filter(|tag| *tag != "*") else {
            return Ok(Conditions { expect: None });
        };
        // A proxy that compresses an answer weakens its ETag, which still names the head.
        let head = tag.trim_start_matches("W/").trim_matches('"').split('.').next();
        match head.and_then(|head| head.parse().ok()).filter(|_| !tag.contains(',')) {
            Some(head) => Ok(Conditions { expect: Some(head) }),
            None => Err(Problem::bad_request("If-Match must be one ETag that this server gave")),
        }
    }
}

impl Retry {
    /// The quotes of a structured header are no part of the key.
    fn of(headers: &HeaderMap) -> Result<Retry> {
        let key = only(headers, "idempotency-key")?;
        let bare =
            key.map(|key| key.strip_prefix('"').and_then(|k| k.strip_suffix('"')).unwrap_or(key));
        Ok(Retry { id: bare.map(str::to_owned) })
    }
}

pub(super) fn content_type(headers: &HeaderMap) -> Option<&str> {
    headers.get(CONTENT_TYPE)?.to_str().ok()
}

fn declared_format(media_type: &str) -> Result<Option<Format>> {
    if VAGUE_TYPES.iter().any(|vague| vague.eq_ignore_ascii_case(essence(media_type))) {
        return Ok(None);
    }
    Format::from_media_type(media_type).map(Some).ok_or_else(|| {
        let detail = format!(
            "{media_type:?} is no format of rows; send the file itself as the body, with a \
             Content-Type such as text/csv or with format="
        );
        Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail)
    })
}

pub(super) fn names(lists: &[String]) -> Result<Vec<String>> {
    let lists = lists.iter().map(|list| list.parse().map_err(Problem::bad_request));
    lists.collect::<Result<_>>().map(Names::joined)
}

pub(super) fn of(request: &Request) -> Result<WriteOptions> {
    let (headers, query) = (request.headers(), request.uri().query());
    let (read, commit): (ReadQuery, CommitQuery) = (Query::parse(query)?, Query::parse(query)?);
    let media_type = content_type(headers);
    let format = match (read.format, media_type) {
        (None, Some(media_type)) => declared_format(media_type)?,
        (format, _) => format.map(|format| format.0),
    };
    let charset = media_type
        .and_then(|media_type| parameter(media_type, "charset"))
        .filter(|charset| !charset.eq_ignore_ascii_case("utf-8"));
    let read = ReadOptions {
        format,
        delimiter: read.delimiter.map(|delimiter| delimiter.0),
        encoding: read.encoding.or(charset.map(str::to_owned)),
        sheet: read.sheet,
        skip_rows: read.skip_rows,
        columns: read.columns.map(|list| names(&[list])).transpose()?,
        no_header: read.no_header.0,
        empty_is_null: read.empty_is_null.0,
        exact: read.exact.0,
        pointer: read.pointer,
    };
    let (id, expect) = (Retry::of(headers)?.id, Conditions::of(headers)?.expect);
    Ok(WriteOptions { read, message: commit.message, id, expect })
}
