//! The library's reports, as the OpenAPI document describes them.

#![expect(dead_code, reason = "only their schemas are used")]

use utoipa::ToSchema;

/// Where a dataset stands.
#[derive(ToSchema)]
pub(super) struct Status {
    /// Names this state: the last pending fragment, else the version.
    head: String,
    /// The latest version.
    version: String,
    /// That version's rows, as a UnixFS file.
    body: String,
    /// Live rows, pending ones included.
    rows: u64,
    /// The number of opaque bytes, pending ones included. Rows have none.
    size: Option<u64>,
    /// Changes that are not compacted yet.
    fragments: u64,
    /// The version's number, from 1.
    height: u64,
}

/// How many rows changed, for a write of rows.
#[derive(ToSchema)]
pub(super) struct Changes {
    added: Option<u64>,
    updated: Option<u64>,
    removed: Option<u64>,
}

/// The outcome of a write, which is durable.
#[derive(ToSchema)]
pub(super) struct Written {
    #[serde(flatten)]
    status: Status,
    #[serde(flatten)]
    changes: Changes,
    /// False if the write changed nothing, repeated an Idempotency-Key or was a dry run.
    committed: bool,
    /// What the reader guessed or skipped.
    notices: Option<Vec<String>>,
}

/// All that a state says about itself.
#[derive(ToSchema)]
pub(super) struct Description {
    name: Option<String>,
    #[serde(flatten)]
    status: Status,
    /// The dataset's identity, which no rename or write changes.
    dataset: String,
    /// How rows are stored.
    format: String,
    columns: Vec<String>,
    key: Vec<String>,
    /// The JSON Schema of a row.
    schema: serde_json::Value,
    /// The size of the version's body.
    bytes: u64,
    hash: String,
    /// Its description for people.
    meta: serde_json::Value,
    derivation: Option<Origin>,
    /// Who signed the head.
    author: String,
    created: String,
}

/// Where a derived dataset's rows came from.
#[derive(ToSchema)]
pub(super) struct Origin {
    query: String,
    engine: String,
    inputs: Vec<OriginInput>,
}

/// One state that a query read.
#[derive(ToSchema)]
pub(super) struct OriginInput {
    /// What the query calls it.
    reference: String,
    head: String,
    /// Its dataset's identity.
    dataset: String,
}

/// One version or change fragment.
#[derive(ToSchema)]
pub(super) struct Commit {
    /// Names the state that it made.
    cid: String,
    kind: String,
    /// A version's number, from 1.
    height: Option<u64>,
    /// How many change fragments there have been, up to and including it.
    number: u64,
    /// Live rows after it.
    rows: u64,
    #[serde(flatten)]
    changes: Changes,
    derivation: Option<Origin>,
    author: String,
    created: String,
    message: Option<String>,
}

/// A version that could not be made again from earlier ones.
#[derive(ToSchema)]
pub(super) struct Unreplayed {
    height: u64,
    version: String,
    author: String,
    /// Whether it claims to be a query's result, which `recursive` would test.
    derived: bool,
}

/// What was checked. There is a report only if everything passed.
#[derive(ToSchema)]
pub(super) struct Verified {
    #[serde(flatten)]
    status: Status,
    versions: u64,
    changes: u64,
    indexes: u64,
    /// The named indexes that were not compared with the rows, each with the reason.
    unchecked_indexes: Vec<String>,
    private: u64,
    blocks: u64,
    /// 1, unless history was pruned or not copied.
    history_starts_at: u64,
    /// `whole`, `pruned` by an owner, or `shallow`: cut off in this copy.
    history: String,
    /// Versions whose content rests on their author's word.
    unreplayed: Vec<Unreplayed>,
    /// The dataset's identity.
    dataset: String,
    /// The latest authority entry.
    authority: String,
    /// Only claimed, unless `trusted` is set.
    owners: Vec<String>,
    writers: Vec<String>,
    /// The key given as `trust`.
    trusted: Option<String>,
    /// Whether the authority chain names a later state.
    superseded: bool,
    /// False if it does, and nothing ties this state to that one.
    confirmed: bool,
    /// The CIDs that the state was shown to descend from.
    since: Vec<String>,
    /// Everyone whose signature was checked.
    signers: Vec<String>,
    /// With `recursive`: how many versions were computed again, those of inputs included.
    replayed: Option<u64>,
    /// With `recursive`: a report like this for each input, with the `reference` that named it.
    inputs: Option<Vec<serde_json::Value>>,
}

/// A named index.
#[derive(ToSchema)]
pub(super) struct Index {
    name: String,
    /// `statistics`, `sorted`, `column`, `text` or `view`.
    kind: String,
    columns: Vec<String>,
    /// A view's condition.
    r#where: Option<String>,
    /// `current`; `partial`, if it is of another version; or `untrusted`, and so not used.
    condition: String,
    /// Its size before the store compresses it.
    bytes: u64,
    /// Its signed fragment.
    fragment: String,
    /// The version that it is of.
    version: String,
    author: String,
}
