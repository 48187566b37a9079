//! The store on a bucket, which any number of nodes share with no lock.
//!
//! Packs, checkpoints and frames are those of a local store, read through a [`Disk`] of objects.
//! Each commit is a segment of its own, made by a conditional create, and one small object, the
//! floor, says which of them still count. `docs/format-bucket.md` has the argument.

mod cache;
mod claim;
mod disk;
mod floor;
mod fsck;
mod log;
mod node;
mod spool;
mod upkeep;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use node::Node;

use crate::directory::{Directory, LOG, random};
use crate::disk::{Disk, LocalDisk};
use crate::format::Format;
use crate::index::Index;
use crate::objects::{Bucket, Entry};
use crate::store::Shared;
use crate::{Error, Options, Result, Store};
use cache::Cache;
use claim::Claims;
use disk::BucketDisk;
use floor::{Floor, Floors};
use log::Following;
use spool::Spool;

/// What a store has only when it is on a bucket.
pub(crate) struct Remote {
    pub bucket: Bucket,
    /// The node's own folder, for secrets and unfinished files.
    pub home: Directory,
    /// Tells this handle from those of other nodes.
    id: u64,
    patience: Duration,
    cache: Arc<Cache>,
    floors: Floors,
    following: Following,
    claims: Claims,
}

/// An object's name without its folder.
fn file_name(entry: &Entry) -> &str {
    entry.name.split_once('/').map_or("", |(_, name)| name)
}

impl Store {
    /// Makes a store on a bucket, once the service has shown that it honours conditions.
    pub fn init_in(node: Node, options: Options) -> Result<Store> {
        let (bucket, path) = (&node.bucket, node.bucket.url().into());
        // Commits that have lost their floor must not be taken for those of the new store.
        let is_used = Floor::read(bucket)?.is_some() || !bucket.list(LOG, "")?.is_empty();
        if !is_used {
            bucket.probe()?;
        }
        if is_used || !Floor::first(Format { options, salt: random()? }).create(bucket)? {
            return Err(Error::AlreadyExists { path });
        }
        Store::open_in(node)
    }

    /// Opens a store on a bucket.
    pub fn open_in(node: Node) -> Result<Store> {
        let Some((floor, _)) = Floor::read(&node.bucket)? else {
            return Err(match node.bucket.list(LOG, "")?.is_empty() {
                true => Error::NoStore { path: node.bucket.url().into() },
                false => Error::MissingFile { path: node.bucket.path_of(floor::NAME) },
            });
        };
        let (format, bucket) = (floor.format, node.bucket.clone());
        let (home, cache) = node.folders(format.salt);
        // A node that only reads may have nowhere to write.
        let _ = LocalDisk.create_private_folder(&home);
        let cache = Arc::new(Cache::new(bucket.clone(), Spool::new(cache, node.cache_bytes)));
        let disk = BucketDisk::new(cache.clone(), home.clone(), node.sizes);
        let mut directory = Directory::new(Arc::new(disk), Path::new(bucket.url()), format);
        directory.remote = Some(Box::new(Remote {
            home: Directory::new(Arc::new(LocalDisk), &home, format),
            id: random()?,
            patience: node.patience,
            floors: Floors::new(bucket.clone(), floor),
            following: Following::default(),
            claims: Claims::default(),
            bucket,
            cache,
        }));
        let directory = Arc::new(directory);
        let shared = Shared::new(&directory, Index::empty(&directory));
        shared.refresh()?;
        Ok(Store(Arc::new(shared)))
    }

    /// The bucket that the store is on, unless it is in a folder.
    pub fn bucket(&self) -> Option<&Bucket> {
        self.0.remote().map(|remote| &remote.bucket)
    }
}
