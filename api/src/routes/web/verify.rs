//! The report of a verification, which runs only when it is asked for.

use axum::extract::{Request, State};
use cullet_fragments::{Expected, History, Verified};
use maud::{Markup, html};
use serde::Deserialize;

use super::frame::form;
use super::place::Place;
use super::text::{count, id, line};
use super::{Page, show};
use crate::app::App;
use crate::extract::{Flag, Path, parse_cid};
use crate::problem::Result;

const MAX_FORM_BYTES: u64 = 4 << 10;
const MAX_ITEMS: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    trust: String,
    since: String,
    recursive: Flag,
}

fn prompt(place: &Place, fields: &Fields) -> Page {
    let content = html! {
        form.card method="post" {
            p { "Checks every hash, signature, row and index, who was allowed to write, and each step of the history. It reads the whole dataset." }
            .fields {
                label.wide { "Owner's key (optional)" input name="trust" value=(fields.trust) placeholder="did:key:z6Mk…" autocapitalize="off"; }
                label.wide { "A head seen before (optional)" input name="since" value=(fields.since) placeholder="bafy…" autocapitalize="off"; }
                button { "Verify" }
            }
            label.check { input type="checkbox" name="recursive" value="true" checked[fields.recursive.0]; "Run the queries of derived versions again" }
        }
    };
    place.page("Verify", content)
}

/// One term with each of `values`.
fn listed(term: &str, values: impl IntoIterator<Item = Markup>) -> Markup {
    let mut values = values.into_iter();
    html! {
        @for value in values.by_ref().take(MAX_ITEMS) { dt { (term) } dd { (value) } }
        @let more = values.count();
        @if more > 0 { dt { (term) } dd { "and " (more) " more" } }
    }
}

fn report(verified: &Verified) -> Markup {
    let standing = &verified.standing;
    let is_whole = standing.confirmed
        && verified.history != History::Shallow
        && verified.unreplayed.iter().all(|version| !version.derived);
    let signer = |did| html! { (id(did)) " (" (standing.role_of(did)) ")" };
    let inputs = verified.recursion.iter().flat_map(|recursion| &recursion.inputs);
    html! {
        section.card {
            p.verdict.added[is_whole].updated[!is_whole] role="status" { (verified.verdict()) }
            dl {
                dt { "Head" } dd { (id(verified.status.head)) }
                dt { "Checked" } dd { (verified.checked().map(|(number, noun)| count(number, noun)).join(", ")) }
                dt { "History" } dd { (verified.history_in_words()) }
                (listed("Follows", verified.since.iter().map(id)))
                (listed("Not replayed", verified.unreplayed_in_words().map(|words| html! { (words) })))
                (listed("Not checked", verified.unchecked_indexes.iter().map(|it| html! { "the index " (line(it)) })))
                (listed("Input", inputs.map(|it| html! { (line(&it.reference)) ": " (it.verified.verdict()) })))
                dt { "Authority" } dd { (id(standing.authority)) }
                (listed("Owner", standing.owners.iter().map(id)))
                (listed("Writer", standing.writers.iter().map(id)))
                (listed("Signed by", verified.signers.iter().map(signer)))
                dt { "Trust" }
                dd {
                    @match &standing.trusted {
                        Some(did) => { "the signers derive from " (id(did)) }
                        None => "none: the owner is only claimed",
                    }
                }
            }
            p.note { "This is the server's word. To rely on nobody, check an archive with " code { "cullet verify --file" } "." }
        }
    }
}

pub(super) async fn page(State(app): State<App>, Path(reference): Path<String>) -> Result<Page> {
    show(&app, |repository| Ok(prompt(&Place::open(repository, reference)?, &Fields::default())))
        .await
}

pub(super) async fn run(
    State(app): State<App>,
    Path(reference): Path<String>,
    request: Request,
) -> Result<Page> {
    let fields: Fields = form(&app, request, MAX_FORM_BYTES).await?;
    let verified = async {
        let [trust, since] =
            [&fields.trust, &fields.since].map(|it| Some(it.trim()).filter(|it| !it.is_empty()));
        let trust = trust.map(str::parse).transpose()?;
        let since = since.into_iter().map(parse_cid).collect::<Result<_>>()?;
        app.verify(reference.clone(), Expected { trust, since }, fields.recursive.0).await
    };
    let outcome = verified.await.map(|verified| report(&verified));
    let page = show(&app, move |it| Ok(prompt(&Place::open(it, reference)?, &fields)));
    Ok(page.await?.with_outcome(outcome))
}
