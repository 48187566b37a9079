//! Signed Ceramic events in, seven tables out.

mod auth;
pub mod build;
mod chain;
mod event;
mod id;
mod model;
mod refusal;
mod state;

pub use auth::{Life, Verifier};
pub use chain::{Anchor, Chains, Conclusion, Endpoint, Unconfirmed};
pub use event::{DAG_JOSE, Event, Header, MAX_EVENT};
pub use id::{CommitId, METAMODEL, StreamId, StreamType, stream_id_text};
pub use model::{Model, Models};
pub use refusal::{Fault, Refusal};
pub use state::{MAX_DOCUMENT, State, patched, step};
