//! Named objects on an S3-compatible service.
//!
//! [`Objects`] is one try at one request. [`Bucket`] is what callers use: it tries again, and finds
//! out what became of a write whose reply was lost. Every call blocks, on any thread.

mod bucket;
#[cfg(feature = "simulation")]
mod memory;
#[cfg(feature = "s3")]
mod s3;

use std::io;
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use bytes::Bytes;

pub use bucket::{Bucket, Counts};
#[cfg(feature = "simulation")]
pub use memory::{Call, Fault, Memory};

use crate::{Error, Result};

const SCHEME: &str = "s3://";

/// Whether `text` names a place on a bucket rather than a path.
pub fn is_url(text: &str) -> bool {
    text.starts_with(SCHEME)
}

/// Refuses a path such as `gs://bucket`, `s3:/bucket` or `host:7450`. Taken for a local one, it
/// would leave on this machine what its user believes to be elsewhere. `wanted` says what would do.
pub fn require_local(path: &Path, wanted: &str) -> Result<()> {
    let text = path.to_string_lossy();
    if !text.split('/').next().is_some_and(|first| first.contains(':')) {
        return Ok(());
    }
    let reason = format!(
        "it looks like an address; give {wanted}, or put ./ before a local name that has a colon"
    );
    Err(Error::UnusableBucket { url: text.into(), reason })
}

/// Stands for one version of an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tag(pub String);

/// An object, or a range of one.
#[derive(Clone, Debug)]
pub struct Object {
    /// The bytes that were asked for.
    pub bytes: Bytes,
    /// The length of the whole object.
    pub size: u64,
    /// Its version.
    pub tag: Tag,
}

/// One line of a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The whole name below the prefix.
    pub name: String,
    /// The object's length.
    pub size: u64,
    /// When it was written, by the service's clock.
    pub written: SystemTime,
}

/// What must hold for a write to happen.
#[derive(Clone, Copy, Debug)]
pub enum Condition<'a> {
    /// Nothing.
    Always,
    /// There is no such object.
    Absent,
    /// The object has this version.
    Is(&'a Tag),
}

/// A service that keeps objects below one prefix. An error of the kind `PermissionDenied`,
/// `InvalidInput` or `NotFound` is a refusal. After any other, the request may have had its effect,
/// or may have it yet.
pub trait Objects: Send + Sync {
    /// The prefix, as users write it.
    fn url(&self) -> &str;
    /// The object, or as much of `range` as it has.
    fn get(&self, name: &str, range: Option<Range<u64>>) -> io::Result<Option<Object>>;
    /// Writes the whole object, and returns whether the condition held.
    fn put(&self, name: &str, bytes: Bytes, condition: Condition<'_>) -> io::Result<bool>;
    /// Begins an object that comes in parts, and returns the id of the upload.
    fn begin_parts(&self, name: &str) -> io::Result<String>;
    /// Sends part `number`, counted from 0, and returns its receipt.
    fn put_part(&self, name: &str, id: &str, number: usize, bytes: Bytes) -> io::Result<String>;
    /// Makes the object appear or, with no receipts, gives the upload up.
    fn end_parts(&self, name: &str, id: &str, receipts: &[String]) -> io::Result<()>;
    /// The objects at any depth below `folder` whose names sort after `after`.
    fn list(&self, folder: &str, after: &str) -> io::Result<Vec<Entry>>;
    /// Removes up to 1,000 objects, which need not exist.
    fn delete(&self, names: &[String]) -> io::Result<()>;
}
