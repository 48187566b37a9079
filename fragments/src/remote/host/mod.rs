//! What a remote must be able to do with files.

mod bucket;
mod folder;
mod web;

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use folder::Folder;
pub(super) use web::Web;

use crate::error::Result;

/// A file in a folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listed {
    /// Its name, without the folder's.
    pub name: String,
    /// Its length in bytes.
    pub size: u64,
}

/// Keeps files by relative path. Nothing that it says is trusted, and a reader needs only `read`.
pub trait Host: Send + Sync {
    /// Where it is, for people. It holds no secret.
    fn location(&self) -> String;

    /// As much of `range` as the file has, unless there is no such file.
    fn read(&self, path: &str, range: Range<u64>) -> Result<Option<Bytes>>;

    /// Makes or replaces a file, whole or not at all.
    fn write(&self, path: &str, bytes: Bytes) -> Result<()>;

    /// Writes a file if it still holds `expected`, or is still absent, and says whether it did.
    /// Whatever was written before is then durable too.
    fn swap(&self, path: &str, expected: Option<&[u8]>, bytes: Bytes) -> Result<bool>;

    /// The files directly in `folder`, in any order.
    fn list(&self, folder: &str) -> Result<Vec<Listed>>;

    /// Removes those of the files that exist. False if the host sees to that itself.
    fn remove(&self, paths: &[String]) -> Result<bool>;
}

/// The entity tag by which a push tells a Cullet server which head it replaces.
pub fn change_tag(head: &[u8]) -> String {
    format!("\"{}\"", blake3::hash(head).to_hex())
}
