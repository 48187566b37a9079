//! Values as a page shows them. Stored text is cut to a bound, and is never markup or a link.

use std::borrow::Cow;
use std::fmt::Display;

use bytesize::ByteSize;
use cullet_fragments::rows::Cell;
use cullet_fragments::{Changes, Time};
use cullet_query::tame;
use maud::{Markup, html};

const LINE_CHARS: usize = 160;
const PASSAGE_CHARS: usize = 2000;

/// The first `limit` characters, and what marks a cut.
fn cut(text: &str, limit: usize) -> (&str, &'static str) {
    text.char_indices().nth(limit).map_or((text, ""), |(end, _)| (&text[..end], "…"))
}

/// A name, or another short text, with its control characters spelled out.
pub(super) fn line(text: &str) -> String {
    let (start, mark) = cut(text, LINE_CHARS);
    tame(start) + mark
}

/// A longer text, which keeps its lines.
pub(super) fn passage(text: &str) -> Markup {
    let (start, mark) = cut(text, PASSAGE_CHARS);
    let lines: Vec<_> = start.lines().map(tame).collect();
    html! {
        span.passage { (lines.join("\n")) (mark) }
        @if !mark.is_empty() { " " span.note { "(" (bytes(text.len() as u64)) " in all)" } }
    }
}

/// `None` is a null.
pub(super) fn cell_text<'c>(cell: &'c Cell<'_>) -> Option<Cow<'c, str>> {
    match cell {
        Cell::Null => None,
        Cell::Text(text) => Some(Cow::Borrowed(text)),
        Cell::Json(spelled) => Some(Cow::Borrowed(spelled)),
        Cell::Cbor(_) => Some(serde_json::to_string(cell).unwrap_or_default().into()),
    }
}

/// A cell's text as `show` gives it, or the word for a cell with none.
pub(super) fn value<T: maud::Render>(text: Option<&str>, show: impl Fn(&str) -> T) -> Markup {
    html! {
        @match text {
            None => span.null { "null" },
            Some("") => span.null { "empty" },
            Some(text) => bdi { (show(text)) },
        }
    }
}

/// `1,234,567`.
pub(super) fn number(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", self::number(number / 1000), number % 1000),
    }
}

/// `1 row`, `2,000 rows`.
pub(super) fn count(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

pub(super) fn bytes(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

pub(super) fn moment(time: Time) -> String {
    let exact = time.to_string();
    exact.split_once('.').map_or(exact.clone(), |(start, _)| start.replace('T', " ") + " UTC")
}

pub(super) fn time(time: Time) -> Markup {
    html! { time datetime=(time) { (moment(time)) } }
}

/// A CID or a key, whole, so that one click selects it.
pub(super) fn id(id: impl Display) -> Markup {
    html! { code.id { (id) } }
}

/// The end of a CID or a key, which is the part that differs.
pub(super) fn short_id(id: impl Display) -> Markup {
    let whole = id.to_string();
    let end = whole.get(whole.len().saturating_sub(8)..).unwrap_or(&whole);
    html! { code title=(whole) { "…" (end) } }
}

pub(super) fn changes(changes: &Changes) -> Markup {
    let all =
        [("added", changes.added), ("updated", changes.updated), ("removed", changes.removed)];
    html! {
        @for (what, rows) in all.into_iter().filter(|(_, rows)| *rows > 0) {
            span.badge.(what) { (number(rows)) " " (what) } " "
        }
    }
}

/// `path` with a query of these pairs.
pub(super) fn with_query<V: ToString>(path: &str, pairs: &[(&str, V)]) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(pairs.iter().map(|(name, value)| (name, value.to_string())));
    format!("{path}?{}", query.finish())
}

/// Links to neighbouring pages. One with no target keeps its place.
pub(super) fn pager(what: &str, links: &[(&str, Option<String>)]) -> Markup {
    html! {
        @if links.iter().any(|(_, target)| target.is_some()) {
            nav.pager aria-label=(what) {
                @for (label, target) in links { a href=[target] { (label) } }
            }
        }
    }
}
