//! One row: its cells, all that has happened to it, and its proof.

use axum::extract::State;
use cullet_fragments::{Error, Proof, Question, RowEvent};
use maud::{Markup, html};
use serde::Deserialize;

use super::diff::{changed_cells, glimpse};
use super::log::{byline, commit_name};
use super::place::{Place, address};
use super::text::{bytes, cell_text, id, line, number, pager, passage, value, with_query};
use super::{Page, show};
use crate::app::App;
use crate::extract::{Path, Query, WhichRow};
use crate::problem::Result;

const CELLS_PER_PAGE: usize = 100;
const MAX_EVENTS: usize = 20;

#[derive(Deserialize)]
pub(super) struct Start {
    column: Option<usize>,
}

fn parameters(question: &Question) -> Vec<(&'static str, String)> {
    match question {
        Question::Row(position) => vec![("row", position.to_string())],
        Question::Key(values) => values.iter().map(|value| ("key", value.clone())).collect(),
    }
}

fn cells(place: &Place, position: u64, first: usize) -> Result<Markup> {
    let row = place.state.row(position)?;
    let cells = place.state.layout().cells(&row);
    let to = |column| format!("{}{position}&column={column}", place.address("/row?row="));
    let end = first.saturating_add(CELLS_PER_PAGE);
    let sideways = [
        ("Earlier columns", (first > 0).then(|| to(first.saturating_sub(CELLS_PER_PAGE)))),
        ("Later columns", (end < cells.len()).then(|| to(end))),
    ];
    Ok(html! {
        h2 { "Row " (number(position)) }
        dl {
            @for (name, cell) in cells.iter().take(end).skip(first) {
                dt { bdi { (line(name)) } } dd { (value(cell_text(cell).as_deref(), passage)) }
            }
        }
        (pager("Columns", &sideways))
        p { a href={ (place.address("/rows?offset=")) (position) } { "Show it in the table" } }
    })
}

fn proof(place: &Place, question: &Question, Proof { proven, file }: &Proof) -> Markup {
    let claim = if proven.row.is_some() { "this row is in" } else { "no row has this key in" };
    html! {
        h2 { "Proof" }
        p { "A file of " (bytes(file.len() as u64)) " shows anyone that " (claim) " this signed state. Checking it takes no store and no network:" }
        pre { "cullet verify --file row.car --trust OWNER" }
        dl {
            dt { "State" } dd { (id(proven.status.head)) }
            @for owner in proven.standing.owners.iter().take(MAX_EVENTS) { dt { "Owner" } dd { (id(owner)) } }
        }
        p { a.button href=(with_query(&place.api("/proof"), &parameters(question))) download="row.car" { "Download the proof" } }
        p.note { "Get the owner's key from a source that you trust. The file also holds the rows next to this one." }
    }
}

/// `events` may have one more than is shown, which is what the last one changed.
fn history(place: &Place, question: &Question, events: &[RowEvent]) -> Markup {
    let older = events.get(MAX_EVENTS).and_then(|event| event.commit.as_ref());
    let older = older
        .filter(|_| matches!(question, Question::Key(_)))
        .map(|commit| with_query(&address(&place.at(commit.cid), "/row"), &parameters(question)));
    html! {
        ol.entries {
            @for (at, event) in events.iter().enumerate().take(MAX_EVENTS) {
                @let earlier = events[at + 1..].iter().find(|it| it.provenance == event.provenance);
                li {
                    p {
                        span.badge.(event.change) { (event.change) } " "
                        @match &event.commit {
                            Some(commit) => {
                                a href=(address(&place.at(commit.cid), "/diff")) { (commit_name(commit)) }
                                @if let Some(message) = &commit.message { " " bdi { (line(message)) } }
                            }
                            None => "before the history that is held",
                        }
                    }
                    @if let Some(commit) = &event.commit { (byline(commit)) }
                    @match (&event.row, earlier.and_then(|it| it.row.as_ref())) {
                        (Some(new), Some(old)) if event.change == "updated" => (changed_cells(old, new)),
                        (Some(row), _) => (glimpse(row)),
                        (None, _) => {}
                    }
                }
            }
        }
        @if events.len() > MAX_EVENTS && older.is_none() { p.note { code { "cullet history" } " has the earlier changes." } }
        (pager("Changes", &[("Earlier changes", older)]))
    }
}

fn render(place: &Place, question: &Question, first_column: usize) -> Result<Markup> {
    let proved = place.state.prove(question)?;
    let events = match place.state.history(question, MAX_EVENTS + 1) {
        Err(Error::NotFound(_)) => Vec::new(),
        events => events?,
    };
    Ok(html! {
        .pair {
            section.card {
                @match proved.proven.position {
                    Some(position) => (cells(place, position, first_column)?),
                    None => {
                        h2 { "No such row" }
                        p {
                            "No row " (if events.is_empty() { "has ever had" } else { "now has" })
                            " the key " bdi { (line(&proved.proven.key.join(", "))) } "."
                        }
                    }
                }
            }
            section.card { (proof(place, question, &proved)) }
        }
        @if !events.is_empty() { section.card { h2 { "History" } (history(place, question, &events)) } }
    })
}

pub(super) async fn page(
    State(app): State<App>,
    Path(reference): Path<String>,
    Query(which): Query<WhichRow>,
    Query(Start { column }): Query<Start>,
) -> Result<Page> {
    let question = which.question()?;
    show(&app, move |repository| {
        let place = Place::open(repository, reference)?;
        let row = render(&place, &question, column.unwrap_or(0));
        Ok(place.page("Rows", html! {}).with_outcome(row))
    })
    .await
}
