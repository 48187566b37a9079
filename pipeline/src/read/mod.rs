//! What the pipeline holds. Each answer is as of one commit.

mod feed;
mod status;
mod stream;

pub use feed::Page;
pub use status::{Status, WaitingEvent};
pub use stream::{HistoryEvent, StreamState};
