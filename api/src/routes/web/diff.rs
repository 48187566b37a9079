//! What differs between two states, cell by cell.

use axum::extract::State;
use cullet_fragments::rows::{Layout, RowFormat};
use cullet_fragments::{CellChange, Changes, DiffSummary, Repository, RowDiff};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::place::{Place, address};
use super::text::{cell_text, changes, count, line, number, pager, value, with_query};
use super::{Page, show};
use crate::app::App;
use crate::extract::{Path, Query};
use crate::problem::Result;

const ROWS_PER_PAGE: usize = 50;
const CELLS_PER_ROW: usize = 24;
/// How much of a long, equal start is shown before the place where two cells differ.
const CONTEXT_BYTES: usize = 40;

/// Diffs and histories give rows as JSON, whatever their dataset's format.
static JSON: Layout = Layout { format: RowFormat::Ndjson, columns: Vec::new() };

#[derive(Deserialize)]
pub(super) struct Older {
    /// By default the state just before.
    from: Option<String>,
    skip: Option<usize>,
}

fn more_cells(all: usize) -> Markup {
    html! { @if all > CELLS_PER_ROW { p.note { "and " (count((all - CELLS_PER_ROW) as u64, "more cell")) } } }
}

/// The first cells of a row, on a line or two.
pub(super) fn glimpse(row: &RawValue) -> Markup {
    let cells = JSON.cells(row.get().as_bytes());
    html! {
        dl.inline {
            @for (name, cell) in cells.iter().take(CELLS_PER_ROW) {
                div { dt { bdi { (line(name)) } } dd { (value(cell_text(cell).as_deref(), line)) } }
            }
        }
        (more_cells(cells.len()))
    }
}

fn change(from: Option<&RawValue>, to: Option<&RawValue>) -> Markup {
    let text = |json: &RawValue| {
        let string = serde_json::from_str::<Option<String>>(json.get());
        string.unwrap_or_else(|_| Some(json.get().to_owned()))
    };
    let [mut from, mut to] = [from.map(text), to.map(text)];
    if let (Some(Some(old)), Some(Some(new))) = (&mut from, &mut to) {
        let equal = old.bytes().zip(new.bytes()).take_while(|(old, new)| old == new).count();
        if old == new {
            // One is a string that spells the other.
            return html! { del { (line(old)) } " → " ins { (line(new)) } span.note { " (another type)" } };
        }
        if equal > 2 * CONTEXT_BYTES {
            let start = old.floor_char_boundary(equal - CONTEXT_BYTES);
            [old, new].into_iter().for_each(|text| text.replace_range(..start, "…"));
        }
    }
    let side = |text: &Option<Option<String>>| match text {
        Some(text) => value(text.as_deref(), line),
        None => html! { span.null { "absent" } },
    };
    html! { del { (side(&from)) } " → " ins { (side(&to)) } }
}

fn cell_list(cells: &[CellChange]) -> Markup {
    html! {
        dl {
            @for cell in cells.iter().take(CELLS_PER_ROW) {
                dt { bdi { (line(&cell.column)) } } dd { (change(cell.from.as_deref(), cell.to.as_deref())) }
            }
        }
        (more_cells(cells.len()))
    }
}

/// The cells in which two JSON rows differ.
pub(super) fn changed_cells(old: &RawValue, new: &RawValue) -> Markup {
    let cells = CellChange::between(&JSON, old.get().as_bytes(), new.get().as_bytes());
    cells.map_or_else(|_| glimpse(new), |cells| cell_list(&cells))
}

fn summary(summary: &DiffSummary) -> Markup {
    let columns = summary.columns.iter().map(|it| ("column", &it.from, &it.to));
    let others: Vec<_> =
        columns.chain(summary.fields.iter().map(|it| (&*it.name, &it.from, &it.to))).collect();
    html! {
        p.headline {
            @if summary.changes == Changes::default() { "No row differs." } @else { (changes(&summary.changes)) }
        }
        @if !others.is_empty() {
            dl {
                @for (name, from, to) in others.iter().take(CELLS_PER_ROW) {
                    dt { bdi { (line(name)) } }
                    dd {
                        @if let Some(from) = from { del { bdi { (line(from)) } } }
                        @if from.is_some() && to.is_some() { " → " }
                        @if let Some(to) = to { ins { bdi { (line(to)) } } }
                    }
                }
            }
            @if others.len() > CELLS_PER_ROW { p.note { "and " (others.len() - CELLS_PER_ROW) " more" } }
        }
    }
}

fn entry(row: &RowDiff, reference: &str) -> Markup {
    html! {
        li {
            p {
                span.badge.(row.change) { (row.change) } " "
                a href={ (address(reference, "/row?row=")) (row.position) } { "Row " (number(row.position)) }
                " " bdi.note { (line(&row.key.join(", "))) }
            }
            @if row.cells.is_empty() { (glimpse(&row.row)) } @else { (cell_list(&row.cells)) }
        }
    }
}

fn compare(repository: &Repository, place: &Place, from: &str, skip: usize) -> Result<Markup> {
    let to = place.at(place.state.status().head);
    let page = |skip: usize| {
        with_query(
            &place.address("/diff"),
            &[("from", from.to_owned()), ("skip", skip.to_string())],
        )
    };
    let (older, newer) = (repository.state(from)?, repository.state(&to)?);
    Ok(older.diff(&newer, |found, rows| {
        let mut rows = rows.skip(skip);
        let entries = html! {
            @for row in rows.by_ref().take(ROWS_PER_PAGE) {
                @let row = row?;
                (entry(&row, if row.change == "removed" { from } else { &to }))
            }
        };
        let pages = [
            ("Previous", (skip > 0).then(|| page(skip.saturating_sub(ROWS_PER_PAGE)))),
            ("Next", rows.next().map(|_| page(skip + ROWS_PER_PAGE))),
        ];
        Ok(html! { section.card { (summary(found)) ol.entries { (entries) } } (pager("Pages", &pages)) })
    })?)
}

pub(super) async fn page(
    State(app): State<App>,
    Path(reference): Path<String>,
    Query(Older { from, skip }): Query<Older>,
) -> Result<Page> {
    show(&app, move |repository| {
        let place = Place::open(repository, reference)?;
        let before = place.state.log().nth(1).transpose()?.map(|commit| match commit.height {
            Some(height) if place.state.name().is_some() => place.at(height),
            _ => place.at(commit.cid),
        });
        let from = from.or(before);
        let form = html! {
            form.fields action=(place.address("/diff")) {
                label.wide { "Changes since" input name="from" value=[&from] placeholder="NAME@3, NAME@2026-03-01, NAME@TAG" autocapitalize="off" required; }
                button { "Compare" }
            }
        };
        let compared = match &from {
            Some(from) => compare(repository, &place, from, skip.unwrap_or(0)),
            None => Ok(html! { p.card { "No earlier state is held." } }),
        };
        Ok(place.page("Diff", form).with_outcome(compared))
    })
    .await
}
