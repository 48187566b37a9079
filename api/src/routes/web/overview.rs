//! What a dataset says about itself: its description, size, columns and identity.

use axum::extract::State;
use cullet_fragments::rows::RowFormat;
use cullet_fragments::{Description, Error, Origin};
use maud::{Markup, html};

use super::chart::chart;
use super::place::{Place, address};
use super::text::{bytes, count, id, line, number, passage, time};
use super::{Page, show};
use crate::app::App;
use crate::extract::{Path, escaped};
use crate::problem::Result;

/// Of each list: fields, columns, inputs and tags.
const MAX_ITEMS: usize = 100;
const CHART_POINTS: u64 = 48;

fn left_out(all: usize) -> Markup {
    html! { @if all > MAX_ITEMS { p.note { "and " (number((all - MAX_ITEMS) as u64)) " more" } } }
}

/// A list of strings, such as keywords, loses its JSON spelling.
fn field(value: &str, is_text: bool) -> String {
    let list = serde_json::from_str::<Vec<String>>(value).ok().filter(|_| !is_text);
    list.map_or_else(|| value.to_owned(), |items| items.join(", "))
}

fn about(shown: &Description) -> Markup {
    let [title, description] = ["title", "description"].map(|name| shown.meta.text(name));
    let mut fields = shown.meta.fields();
    fields.retain(|name, _| match *name {
        "title" => title.is_none(),
        "description" => description.is_none(),
        _ => true,
    });
    html! {
        @if !shown.meta.fields().is_empty() {
            section.about {
                @if let Some(title) = title { h2 { (line(title)) } }
                @if let Some(description) = description { p { (passage(description)) } }
                dl.inline {
                    @for (name, value) in fields.iter().take(MAX_ITEMS) {
                        div { dt { (line(name)) } dd { (passage(&field(value, shown.meta.text(name).is_some()))) } }
                    }
                }
                (left_out(fields.len()))
            }
        }
    }
}

fn columns(place: &Place, shown: &Description) -> Result<Markup> {
    let schema = place.state.schema();
    let cbor = place.state.cbor_columns()?;
    let names = match (schema, &cbor) {
        (_, Some(columns)) => columns.iter().map(|(name, _)| name.to_owned()).collect(),
        (Some(schema), _) if shown.columns.is_empty() => {
            schema.properties().map_err(Error::from)?
        }
        _ => shown.columns.clone(),
    };
    let listed = &names[..names.len().min(MAX_ITEMS)];
    let kinds: Vec<_> = match (schema, &cbor) {
        (_, Some(columns)) => columns.iter().map(|(_, kind)| Some(kind.to_string())).collect(),
        (Some(schema), _) => {
            let declared = schema.columns(listed).map_err(Error::from)?;
            declared.iter().map(|column| column.kind.map(|kind| kind.to_string())).collect()
        }
        (None, None) => Vec::new(),
    };
    Ok(html! {
        section.card {
            h2 { "Schema" }
            p.note {
                "Stored as " (shown.format)
                @if !names.is_empty() { ", " (count(names.len() as u64, "column")) }
                @if shown.columns.is_empty() && !shown.key.is_empty() { ", by " (line(&shown.key.join(", "))) }
            }
            ul.columns {
                @for (at, name) in listed.iter().enumerate() {
                    li {
                        bdi { (line(name)) }
                        @if shown.key.contains(name) { span.badge { "key" } }
                        @if let Some(Some(kind)) = kinds.get(at) { span.note { (kind) } }
                    }
                }
            }
            (left_out(names.len()))
            @if let Some(schema) = schema {
                details { summary { "As JSON" } pre { (passage(schema.as_json())) } }
            }
        }
    })
}

fn origin(Origin { query, engine, inputs }: &Origin) -> Markup {
    html! {
        section.card {
            h2 { "Derived by a query" }
            pre { (passage(query)) }
            p.note { "Run by " (line(engine)) " on" }
            ul {
                @for input in inputs.iter().take(MAX_ITEMS) {
                    li { a href=(address(&input.head.to_string(), "")) { (line(&input.reference)) } }
                }
            }
        }
    }
}

fn identity(place: &Place, shown: &Description) -> Markup {
    let status = &shown.status;
    let formats: &[_] = match shown.format {
        RowFormat::Csv => &["csv", "ndjson", "parquet"],
        RowFormat::Ndjson => &["ndjson", "json"],
        RowFormat::Cbor => &["cbor"],
        RowFormat::Bytes => &["bytes"],
    };
    html! {
        section.card {
            h2 { "This state" }
            dl {
                dt { "Head" } dd { (id(status.head)) }
                dt { "Version" } dd { (id(status.version)) }
                dt { "Body" } dd { (id(status.body)) }
                dt { "Dataset" } dd { (id(shown.dataset)) }
                dt { "Signed by" } dd { (id(&shown.author)) }
                dt { "Dated" } dd { (time(shown.created)) }
                dt { "Download" }
                dd.links {
                    @for format in formats {
                        a href={ (place.api("/rows?format=")) (format) }
                            download={ (shown.name.as_deref().unwrap_or("rows")) "." (format) } { (format) }
                    }
                    a href={ "/v1/datasets/" (escaped(&place.reference)) } { "description" }
                }
            }
        }
    }
}

pub(super) async fn page(State(app): State<App>, Path(reference): Path<String>) -> Result<Page> {
    show(&app, move |repository| {
        let place = Place::open(repository, reference)?;
        let (shown, sizes) = (place.state.describe()?, place.state.growth(CHART_POINTS)?);
        let tags = place.state.name().map(|name| repository.tags(name)).transpose()?;
        let tags = tags.unwrap_or_default();
        let content = html! {
            (about(&shown))
            .pair {
                @if place.has_rows() { (chart("Rows", &sizes, |size| size.rows, number)) }
                (chart("Size, with pending changes", &sizes, |size| size.bytes, bytes))
                (columns(&place, &shown)?)
                (identity(&place, &shown))
                @if let Some(derivation) = &shown.derivation { (origin(derivation)) }
                @if !tags.is_empty() {
                    section.card {
                        h2 { "Tags" }
                        p.links {
                            @for tag in tags.iter().take(MAX_ITEMS) {
                                a href=(address(&place.at(tag.head), "")) { (line(&tag.name)) }
                            }
                        }
                        (left_out(tags.len()))
                    }
                }
            }
        };
        Ok(place.page("Overview", content))
    })
    .await
}
