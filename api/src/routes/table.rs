//! Turns routes into a router and an OpenAPI document.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::handler::Handler;
use axum::http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_MAX_AGE,
    CONTENT_TYPE,
};
use axum::http::{Method, StatusCode};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use bytes::Bytes;
use utoipa::openapi::path::{Operation, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{self, Content, Info, OpenApi, OpenApiBuilder, PathItem, Ref, RefOr};
use utoipa_axum::router::UtoipaMethodRouter;

use crate::app::App;
use crate::gate::{self, Access, Gate};
use crate::problem::{Dialect, Problem};

const DOCUMENT_PATH: &str = "/openapi.json";

pub(super) struct Table {
    app: App,
    router: Router<App>,
    document: OpenApi,
}

fn operations(item: &mut PathItem) -> impl Iterator<Item = (&'static str, &mut Operation)> {
    let PathItem { get, head, put, post, patch, delete, .. } = item;
    let names = ["GET", "HEAD", "PUT", "POST", "PATCH", "DELETE"];
    let all = names.into_iter().zip([get, head, put, post, patch, delete]);
    all.filter_map(|(name, operation)| Some((name, operation.as_mut()?)))
}

fn query_parameters(operation: &Operation) -> Vec<String> {
    let declared = operation.parameters.iter().flatten().filter_map(|parameter| match parameter {
        RefOr::T(parameter) => Some(parameter),
        RefOr::Ref(_) => None,
    });
    let in_query = declared.filter(|parameter| parameter.parameter_in == ParameterIn::Query);
    in_query.map(|parameter| parameter.name.clone()).collect()
}

/// Adds what every operation has in common: its need of the token, and its errors.
fn annotate(operation: &mut Operation, access: Access, dialect: Dialect) {
    let token = SecurityRequirement::new("token", [""; 0]);
    operation.security = match access {
        Access::Open | Access::Invited => None,
        Access::Read | Access::Restricted => Some(vec![SecurityRequirement::default(), token]),
        Access::Write => Some(vec![token]),
    };
    let (media_type, schema) = match dialect {
        Dialect::ProblemJson => {
            ("application/problem+json", Some(Ref::from_schema_name("Problem")))
        }
        Dialect::Gateway | Dialect::Grpc | Dialect::Page => ("text/plain", None),
        Dialect::Rpc => ("application/json", None),
        Dialect::Ceramic => ("*/*", None),
    };
    let failure = openapi::ResponseBuilder::new()
        .description("The request was refused or failed")
        .content(media_type, Content::new(schema));
    operation.responses.responses.insert("default".to_owned(), failure.into());
}

impl Table {
    pub fn new(app: &App) -> Table {
        let components = openapi::ComponentsBuilder::new()
            .schema_from::<Problem>()
            .security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
        let document = OpenApiBuilder::new()
            .info(Info::new("Cullet", env!("CARGO_PKG_VERSION")))
            .components(Some(components.build()))
            .build();
        Table { app: app.clone(), router: Router::new(), document }
    }

    fn gate(&self, name: &str, access: Access, parameters: Option<Vec<String>>) -> Arc<Gate> {
        let metrics = self.app.metrics.route(name);
        let address = self.app.config.listen;
        Arc::new(Gate { app: self.app.clone(), address, access, parameters, metrics })
    }

    /// Adds the one handler that `routes!` was given. Under `/v1`, it takes only the query
    /// parameters that it documents.
    pub fn add(&mut self, access: Access, (schemas, paths, handler): UtoipaMethodRouter<App>) {
        self.document.components.get_or_insert_default().schemas.extend(schemas);
        for (path, mut item) in paths.paths {
            let documented = path.replace("{*", "{");
            let (mut methods, mut parameters) = (Vec::new(), Vec::new());
            for (method, operation) in operations(&mut item) {
                annotate(operation, access, Dialect::of(&path));
                methods.push(method);
                parameters = query_parameters(operation);
            }
            let name = format!("{} {documented}", methods.join(","));
            let gate = self.gate(&name, access, path.starts_with("/v1/").then_some(parameters));
            let guarded = handler.clone().route_layer(from_fn_with_state(gate, gate::pass));
            self.router = std::mem::take(&mut self.router).route(&path, guarded);
            self.document.paths.paths.entry(documented).or_default().merge_operations(item);
        }
    }

    /// Adds a route of the web page, which is no part of the API's document.
    pub fn add_page(&mut self, access: Access, path: &str, handler: MethodRouter<App>) {
        let guard = from_fn_with_state(self.gate(path, access, None), gate::pass);
        let frame = from_fn_with_state(self.app.clone(), super::web::frame);
        let page = handler.route_layer(guard).route_layer(frame);
        self.router = std::mem::take(&mut self.router).route(path, page);
    }

    pub fn finish(self) -> Router {
        let document = Bytes::from(serde_json::json!(self.document).to_string());
        let serve_document = get(async || ([(CONTENT_TYPE, "application/json")], document));
        let layer = |name| from_fn_with_state(self.gate(name, Access::Open, None), gate::pass);
        let (for_document, for_others) = (layer("GET /openapi.json"), layer("other"));
        self.router
            .route(DOCUMENT_PATH, serve_document.route_layer(for_document))
            .method_not_allowed_fallback(no_such_method.layer(for_others.clone()))
            .fallback(no_such_route.layer(for_others))
            .with_state(self.app)
    }
}

async fn no_such_route() -> Problem {
    Problem::not_found(format_args!("there is no such route; {DOCUMENT_PATH} lists them"))
}

async fn no_such_method(State(app): State<App>, request: Request) -> Response {
    // Ceramic's clients expect a 200 whether or not a page may go on.
    let is_ceramic = Dialect::of(request.uri().path()) == Dialect::Ceramic;
    if request.method() == Method::OPTIONS && (app.config.public || is_ceramic) {
        let preflight = [
            (ACCESS_CONTROL_ALLOW_METHODS, "*"),
            (ACCESS_CONTROL_ALLOW_HEADERS, "*, authorization"),
            (ACCESS_CONTROL_MAX_AGE, "86400"),
        ];
        let status = if is_ceramic { StatusCode::OK } else { StatusCode::NO_CONTENT };
        return (status, app.config.public.then_some(preflight), ()).into_response();
    }
    let detail = format!("this route does not take {}", request.method());
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail).into_response()
}
