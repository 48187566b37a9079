//! The web page: plain HTML, links and forms, with no script. `docs/web.md` describes it.
//!
//! A handler makes a [`Page`], and [`frame`] puts it or its problem in a document. Showing a page
//! reads at most [`PAGE_BUDGET`], and work without such a bound is only ever a `POST`.

mod chart;
mod diff;
mod frame;
mod grid;
mod lanes;
mod list;
mod log;
mod overview;
mod place;
mod row;
mod rows;
mod sign_in;
mod sql;
mod streams;
mod text;
mod verify;

use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::routing::{MethodRouter, get, post};
use bytesize::ByteSize;
use cullet_fragments::Repository;

use self::frame::Page;
pub(super) use self::frame::frame;
use super::Table;
use crate::app::App;
use crate::gate::Access;
use crate::problem::{Problem, Result};
use crate::work::Lane;

/// Enough for the largest row, and for both sides of a change to a large one.
const PAGE_BUDGET: ByteSize = ByteSize::mib(128);

pub(super) fn add_to(table: &mut Table) {
    table.add_page(Access::Read, "/", get(list::page));
    table.add_page(Access::Read, "/ui/datasets/{ref}", get(overview::page));
    table.add_page(Access::Read, "/ui/datasets/{ref}/rows", get(rows::page));
    table.add_page(Access::Read, "/ui/datasets/{ref}/row", get(row::page));
    table.add_page(Access::Read, "/ui/datasets/{ref}/log", get(log::page));
    table.add_page(Access::Read, "/ui/datasets/{ref}/diff", get(diff::page));
    table.add_page(Access::Read, "/ui/streams", get(streams::page));
    let verify = get(verify::page).post(verify::run);
    table.add_page(Access::Restricted, "/ui/datasets/{ref}/verify", verify);
    table.add_page(Access::Restricted, "/ui/sql", get(sql::page).post(sql::run));
    table.add_page(Access::Open, "/ui/sign-in", get(sign_in::page).post(sign_in::start));
    table.add_page(Access::Open, "/ui/sign-out", post(sign_in::end));
    table.add_page(Access::Open, "/ui/style.css", asset("text/css", include_str!("style.css")));
    table.add_page(Access::Open, "/ui/icon.svg", asset("image/svg+xml", include_str!("icon.svg")));
    let nothing = async || Problem::not_found("there is no such page");
    table.add_page(Access::Open, "/ui/{*rest}", get(nothing));
}

fn asset(media_type: &'static str, text: &'static str) -> MethodRouter<App> {
    get(async move || ([(CONTENT_TYPE, media_type), (CACHE_CONTROL, "max-age=600")], text))
}

/// Makes a page within its budget, on a thread that may block.
async fn show(
    app: &App,
    render: impl FnOnce(&Repository) -> Result<Page> + Send + 'static,
) -> Result<Page> {
    let page =
        app.run(Lane::Download, |app| app.repository.within(PAGE_BUDGET.0, render).transpose());
    page.await?.ok_or_else(|| {
        let detail = format!(
            "this would read more than the {PAGE_BUDGET} that a page may; ask for less, or use the \
             `cullet` command, which has no such limit"
        );
        Problem::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    })
}
