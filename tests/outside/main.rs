//! Tests that need outside data or another program. They fail when it is missing.
//!
//! Run them with `cargo test --test outside`.

mod flatbuffers;
