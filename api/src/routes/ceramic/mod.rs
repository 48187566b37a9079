//! Ceramic's HTTP API, less its peers.

mod events;
mod interests;
mod streams;

use axum::Json;
use serde_json::{Value, json};
use utoipa_axum::routes;

use super::Table;
use crate::app::App;
use crate::gate::Access;

/// Ceramic's name for a node that is on no public network.
const NETWORK: &str = "local-0";

pub(super) fn add_to(table: &mut Table, app: &App) {
    table.add(Access::Open, routes!(liveness));
    table.add(Access::Read, routes!(get_version));
    table.add(Access::Read, routes!(post_version));
    table.add(Access::Read, routes!(network));
    events::add_to(table, app);
    interests::add_to(table);
    streams::add_to(table);
}

/// Whether the server is answering
#[utoipa::path(get, path = "/ceramic/liveness", tag = "ceramic",
    responses((status = 200, description = "It is")))]
async fn liveness() {}

/// Cullet's own version
#[utoipa::path(get, path = "/ceramic/version", tag = "ceramic",
    responses((status = 200, description = "version", body = Object)))]
async fn get_version() -> Json<Value> {
    Json(json!({ "version": env!("CARGO_PKG_VERSION") }))
}

/// Cullet's own version, as older clients ask for it
#[utoipa::path(post, path = "/ceramic/version", tag = "ceramic",
    responses((status = 200, description = "version", body = Object)))]
async fn post_version() -> Json<Value> {
    get_version().await
}

/// The network, which is a local one: Cullet has no peers
#[utoipa::path(get, path = "/ceramic/config/network", tag = "ceramic",
    responses((status = 200, description = "name", body = Object)))]
async fn network() -> Json<Value> {
    Json(json!({ "name": NETWORK }))
}
