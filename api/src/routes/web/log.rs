//! Versions and fragments as a graph: versions on the trunk, and beside it the fragments that
//! leave one version and are folded into the next.

use axum::extract::State;
use cullet_fragments::Commit;
use maud::{Markup, html};
use serde::Deserialize;

use super::place::{Place, address};
use super::text::{changes, count, line, number, pager, short_id, time};
use super::{Page, show};
use crate::app::App;
use crate::extract::{Flag, Path, Query};
use crate::problem::Result;

const COMMITS_PER_PAGE: usize = 50;
/// How many fragments stand for a longer run of them.
const SHORT_RUN: usize = 4;

#[derive(Deserialize)]
pub(super) struct Detail {
    /// Leave no fragment out.
    #[serde(default)]
    all: Flag,
}

pub(super) fn commit_name(commit: &Commit) -> String {
    match commit.height {
        Some(height) => format!("Version {}", number(height)),
        None => format!("Fragment {}", number(commit.number)),
    }
}

pub(super) fn byline(commit: &Commit) -> Markup {
    html! { p.note { (time(commit.created)) " by " (short_id(&commit.author)) } }
}

fn entry(place: &Place, commit: &Commit, is_pending: bool) -> Markup {
    let reference = place.at(commit.cid);
    html! {
        p {
            a href=(address(&reference, "")) { strong { (commit_name(commit)) } } " "
            span.badge { (commit.kind) } " "
            @if is_pending { span.badge { "pending" } " " }
            @if let Some(counts) = &commit.changes { (changes(counts)) }
            @if let Some(message) = &commit.message { bdi { (line(message)) } }
        }
        p.note {
            (time(commit.created)) " by " (short_id(&commit.author))
            @if place.has_rows() { " · " (count(commit.rows, "row")) }
            @if commit.height != Some(1) {
                " · " a href=(address(&reference, "/diff")) aria-label={ "Diff of " (commit_name(commit)) } { "diff" }
            }
        }
    }
}

/// The stylesheet draws each item's piece of the two lines, from its class and its neighbours'.
fn graph(place: &Place, commits: &[Commit]) -> Markup {
    let folded = commits.iter().position(|commit| commit.height.is_some()).unwrap_or(commits.len());
    html! {
        ol.graph.goes-on[commits.len() > COMMITS_PER_PAGE] {
            @for (at, commit) in commits.iter().enumerate().take(COMMITS_PER_PAGE) {
                @let is_fragment = commit.height.is_none();
                @let next = commits.get(at + 1);
                @let skipped = next.filter(|_| is_fragment).map_or(0, |next| commit.number.saturating_sub(next.number + 1));
                li.version[!is_fragment].fragment[is_fragment].pending[at < folded] {
                    (entry(place, commit, at < folded && place.state.name() == Some(&place.reference)))
                }
                @if skipped > 0 {
                    li.fragment.gap.pending[at < folded] {
                        a href=(address(&place.at(commit.cid), "/log?all")) { (count(skipped, "earlier fragment")) }
                    }
                }
            }
        }
    }
}

pub(super) async fn page(
    State(app): State<App>,
    Path(reference): Path<String>,
    Query(Detail { all: Flag(all) }): Query<Detail>,
) -> Result<Page> {
    show(&app, move |repository| {
        let place = Place::open(repository, reference)?;
        let log = place.state.abridged_log(if all { usize::MAX } else { SHORT_RUN });
        let commits = log.take(COMMITS_PER_PAGE + 1).collect::<Result<Vec<_>, _>>()?;
        let page = if all { "/log?all" } else { "/log" };
        let newest = place.state.name().filter(|name| *name != place.reference);
        let pages = [
            ("Newest", newest.map(|name| address(name, page))),
            ("Older", commits.get(COMMITS_PER_PAGE).map(|it| address(&place.at(it.cid), page))),
        ];
        let content = html! { section.card { (graph(&place, &commits)) } (pager("Pages", &pages)) };
        Ok(place.page("History", content))
    })
    .await
}
