//! The state that a page is about: its heading, its tabs and its addresses.

use std::fmt::Display;

use cullet_fragments::rows::RowFormat;
use cullet_fragments::{Repository, State};
use maud::{Markup, html};

use super::frame::Page;
use super::text::{count, line, short_id, with_query};
use crate::extract::escaped;
use crate::problem::Result;

pub(super) struct Place {
    /// As the address has it, so that links from the head keep to the head.
    pub reference: String,
    pub state: State,
}

/// The address of a page about `reference`. The overview is `""`.
pub(super) fn address(reference: &str, page: &str) -> String {
    format!("/ui/datasets/{}{page}", escaped(reference))
}

impl Place {
    pub fn open(repository: &Repository, reference: String) -> Result<Place> {
        Ok(Place { state: repository.state(&reference)?, reference })
    }

    pub fn address(&self, page: &str) -> String {
        address(&self.reference, page)
    }

    /// The reference of another state of the same dataset, by its CID or, with a name, its number.
    pub fn at(&self, state: impl Display) -> String {
        self.state.name().map_or_else(|| state.to_string(), |name| format!("{name}@{state}"))
    }

    /// A route of the API for exactly this state, whatever is written later.
    pub fn api(&self, route: &str) -> String {
        format!("/v1/datasets/{}{route}", escaped(&self.at(self.state.status().head)))
    }

    pub fn has_rows(&self) -> bool {
        self.state.layout().format != RowFormat::Bytes
    }

    /// Puts `content` under the dataset's heading, as the tab with this label.
    pub fn page(&self, tab: &str, content: Markup) -> Page {
        let (status, name) = (self.state.status(), self.state.name());
        let query = format!("SELECT * FROM \"{}\" LIMIT 100", self.reference.replace('"', "\"\""));
        let tabs = [
            ("Overview", Some(self.address(""))),
            ("Rows", self.has_rows().then(|| self.address("/rows"))),
            ("History", Some(self.address("/log"))),
            ("Diff", Some(self.address("/diff"))),
            ("Verify", Some(self.address("/verify"))),
            ("Query", self.has_rows().then(|| with_query("/ui/sql", &[("query", query)]))),
        ];
        let content = html! {
            header.dataset {
                h1 { (name.unwrap_or("A state of no dataset")) }
                p {
                    "version " (status.height)
                    @if status.fragments > 0 { " + " (count(status.fragments, "fragment")) }
                    " · " (short_id(status.head))
                    @if let Some(name) = name.filter(|name| *name != self.reference) {
                        " · " a href=(address(name, "")) { "go to the latest" }
                    }
                }
                nav.tabs aria-label="Dataset" {
                    @for (label, target) in tabs.iter().filter(|(_, target)| target.is_some()) {
                        a href=[target] aria-current=[(*label == tab).then_some("page")] { (label) }
                    }
                }
            }
            (content)
        };
        Page::new(format!("{tab} · {}", line(&self.reference)), content)
    }
}
