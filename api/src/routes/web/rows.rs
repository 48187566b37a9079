//! A page of rows, and the ways to any other.

use axum::extract::State;
use maud::{Markup, html};
use serde::Deserialize;

use super::grid::{COLUMNS_PER_PAGE, Grid};
use super::place::Place;
use super::text::{count, line, number, pager, with_query};
use super::{Page, show};
use crate::app::App;
use crate::extract::{Path, Query};
use crate::problem::Result;

const ROWS_PER_PAGE: u64 = 50;
/// A page of large rows ends early.
const BYTES_PER_PAGE: usize = 8 << 20;

#[derive(Deserialize)]
pub(super) struct Window {
    offset: Option<u64>,
    column: Option<usize>,
}

fn jumps(place: &Place, key: &[String], column: usize) -> Markup {
    html! {
        .jumps {
            form.fields action=(place.address("/rows")) {
                label { "Row" input type="number" name="offset" min="0" max=(place.state.rows().saturating_sub(1)) required; }
                @if column > 0 { input type="hidden" name="column" value=(column); }
                button { "Go" }
            }
            @if !key.is_empty() {
                form.fields action=(place.address("/row")) {
                    @for name in key { label { bdi { (line(name)) } input name="key" autocapitalize="off"; } }
                    button { "Find" }
                }
            }
        }
    }
}

fn render(place: &Place, offset: u64, column: usize) -> Result<Markup> {
    let (state, rows) = (&place.state, place.state.rows());
    if offset > 0 || !place.has_rows() {
        state.require_row(offset)?;
    }
    let (mut grid, mut end, mut bytes) = (Grid::new(state.layout(), column), offset, 0);
    while end < rows && end - offset < ROWS_PER_PAGE && bytes < BYTES_PER_PAGE {
        let row = state.row(end)?;
        grid.push(html! { a href={ (place.address("/row?row=")) (end) } { (number(end)) } }, &row);
        (end, bytes) = (end + 1, bytes + row.len());
    }
    let to = |offset: u64, column: usize| {
        with_query(&place.address("/rows"), &[("offset", offset), ("column", column as u64)])
    };
    let step = if bytes < BYTES_PER_PAGE { ROWS_PER_PAGE } else { end - offset };
    let pages = [
        ("First", (offset > 0).then(|| to(0, column))),
        ("Previous", (offset > 0).then(|| to(offset.saturating_sub(step), column))),
        ("Next", (end < rows).then(|| to(end, column))),
        ("Last", (end < rows).then(|| to(rows.saturating_sub(step), column))),
    ];
    let sideways = [
        (
            "Earlier columns",
            (column > 0).then(|| to(offset, column.saturating_sub(COLUMNS_PER_PAGE))),
        ),
        ("Later columns", grid.has_later_columns().then(|| to(offset, column + COLUMNS_PER_PAGE))),
    ];
    Ok(html! {
        (jumps(place, &state.describe()?.key, column))
        .bar {
            p { @if end > offset { (number(offset)) " to " (number(end - 1)) " of " } (count(rows, "row")) }
            (pager("Columns", &sideways))
            (pager("Pages", &pages))
        }
        (grid.table("Rows"))
        (pager("Pages, again", &pages))
    })
}

pub(super) async fn page(
    State(app): State<App>,
    Path(reference): Path<String>,
    Query(Window { offset, column }): Query<Window>,
) -> Result<Page> {
    show(&app, move |repository| {
        let place = Place::open(repository, reference)?;
        let rows = render(&place, offset.unwrap_or(0), column.unwrap_or(0));
        Ok(place.page("Rows", html! {}).with_outcome(rows))
    })
    .await
}
