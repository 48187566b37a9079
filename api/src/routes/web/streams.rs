//! Ceramic streams: the newest ones, and one stream's state with the tree of its events.

use axum::extract::State;
use cullet_fragments::Repository;
use cullet_pipeline::{EventReport, Pipeline, StreamId, StreamReport};
use maud::{Markup, html};
use serde::Deserialize;

use super::lanes::Lanes;
use super::text::{count, id, line, number, pager, passage, short_id, with_query};
use super::{Page, show};
use crate::app::App;
use crate::extract::Query;
use crate::problem::{Problem, Result};

const PATH: &str = "/ui/streams";
const STREAMS_PER_PAGE: u64 = 50;
const MAX_EVENTS: usize = 200;
const MAX_ERRORS: usize = 3;

#[derive(Deserialize)]
pub(super) struct Wanted {
    id: Option<String>,
    /// How many of the newest streams to pass over.
    skip: Option<u64>,
}

fn link(stream: &StreamId) -> Markup {
    html! { a href=(with_query(PATH, &[("id", stream)])) { code.id { (stream) } } }
}

fn newest(pipeline: &Pipeline, skip: u64) -> Result<Markup> {
    let mut streams = pipeline.newest_streams(skip, STREAMS_PER_PAGE + 1)?;
    let next = streams.split_off(streams.len().min(STREAMS_PER_PAGE as usize));
    let to = |skip: u64| with_query(PATH, &[("skip", skip)]);
    let pages = [
        ("Newer", (skip > 0).then(|| to(skip.saturating_sub(STREAMS_PER_PAGE)))),
        ("Older", next.first().map(|_| to(skip + STREAMS_PER_PAGE))),
    ];
    Ok(html! {
        section.card {
            h2 { "The newest" }
            @if streams.is_empty() { p { "There are none here. " code { "cullet events import" } " brings events in." } }
            ol.entries {
                @for (stream, header) in &streams {
                    li {
                        p { (link(stream)) }
                        p.note {
                            @match header.model {
                                Some(model) => { "An instance of " (short_id(model)) }
                                None => "A model",
                            }
                            " by " bdi { (line(&header.controller)) }
                        }
                    }
                }
            }
        }
        (pager("Pages", &pages))
    })
}

fn event(event: &EventReport, is_tip: bool) -> Markup {
    let tone = match event.status {
        "canonical" => "added",
        "invalid" => "removed",
        _ => "updated",
    };
    html! {
        p {
            strong { (event.kind) } " " (short_id(&event.event_cid)) " "
            span.badge.(tone) { (event.status) } " "
            @if is_tip { span.badge { "tip" } }
        }
        p.note {
            "height " (number(event.height.into()))
            @if let Some(previous) = &event.previous { ", after " (short_id(previous)) }
            @if let Some(time) = &event.block_time { ", anchored at " (time) }
        }
        @for error in event.errors.iter().take(MAX_ERRORS) { p.note { bdi { (line(error)) } } }
    }
}

fn stream(report: &StreamReport) -> Markup {
    let mut lanes = Lanes::default();
    let events = || report.history.iter().rev();
    let steps: Vec<_> = events()
        .map(|it| lanes.step(&it.event_cid, it.previous.as_deref(), it.status == "canonical"))
        .collect();
    html! {
        section.card {
            h2 { "State of this " (report.kind) }
            @match &report.state {
                Some(state) => {
                    dl {
                        dt { "Controller" } dd { (id(line(&state.controller))) }
                        @if let Ok(model) = state.model.parse() { dt { "Model" } dd { (link(&model)) } }
                        dt { "Canonical tip" } dd { (id(&state.event_cid)) }
                    }
                    @if let Some(content) = state.data.get("content") { pre { (passage(content.get())) } }
                }
                None => p { "It has none: its first event is invalid, or waits for its model." },
            }
        }
        section.card {
            h2 { "Branches" }
            p.note {
                (count(report.branches.len() as u64, "tip"))
                @if !report.is_complete { "; only the latest " (MAX_EVENTS) " events are drawn" }
            }
            ol.tree {
                @for (shown, step) in events().zip(&steps) {
                    @let is_tip = report.branches.iter().any(|branch| branch.tip == shown.event_cid);
                    li { (lanes.draw(step)) div { (event(shown, is_tip)) } }
                }
            }
        }
    }
}

fn render(repository: &Repository, wanted: &Wanted) -> Result<Markup> {
    let pipeline = Pipeline::new(repository.clone()).without_replay();
    let Some(id) = &wanted.id else { return newest(&pipeline, wanted.skip.unwrap_or(0)) };
    let id = id.trim().parse().map_err(Problem::bad_request)?;
    Ok(stream(&pipeline.show(&id, MAX_EVENTS)?))
}

pub(super) async fn page(State(app): State<App>, Query(wanted): Query<Wanted>) -> Result<Page> {
    show(&app, move |repository| {
        let form = html! {
            h1 { "Ceramic streams" }
            form.fields action=(PATH) {
                label.wide { "StreamID" input name="id" value=[&wanted.id] autocapitalize="off" required; }
                button { "Show" }
            }
        };
        Ok(Page::new("Streams", form).with_outcome(render(repository, &wanted)))
    })
    .await
}
