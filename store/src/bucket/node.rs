//! What one node brings to a store on a bucket.

use std::env::var_os;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::disk::Sizes;
use crate::objects::{self, Bucket};
use crate::{Error, Result};

/// A way to a bucket, and the local folders of the node that takes it.
#[derive(Clone)]
pub struct Node {
    pub(super) bucket: Bucket,
    home: Home,
    /// Holds a folder for each store.
    caches: PathBuf,
    /// About how much of the bucket the node keeps on its disk.
    pub cache_bytes: u64,
    /// How long collection leaves a pack that no commit names. A writer who takes longer is refused.
    pub patience: Duration,
    /// When to start a new pack and to fold commits.
    pub sizes: Sizes,
}

#[derive(Clone)]
enum Home {
    At(PathBuf),
    /// In a folder of the store's own, below this one.
    Below(PathBuf),
}

impl Node {
    /// A node that keeps its secrets in `home`, and its disposable cache below `cache`.
    pub fn new(bucket: Bucket, home: &Path, cache: &Path) -> Node {
        Node {
            bucket,
            home: Home::At(home.to_owned()),
            caches: cache.to_owned(),
            cache_bytes: 1 << 30,
            patience: Duration::from_secs(24 * 3600),
            sizes: Sizes { fold_segments: 32, ..Sizes::default() },
        }
    }

    /// The node that the environment describes, if `path` is like `s3://bucket/prefix`.
    pub(crate) fn at(path: &Path) -> Result<Option<Node>> {
        let Some(url) = path.to_str().filter(|text| objects::is_url(text)) else {
            return objects::require_local(path, "a folder or s3://BUCKET/PREFIX").map(|()| None);
        };
        let refuse =
            |reason: &str| Error::UnusableBucket { url: url.into(), reason: reason.into() };
        let given = |name| var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let standard = |name, usual| {
            Some(given(name).or_else(|| Some(given("HOME")?.join(usual)))?.join("cullet"))
        };
        let home = (given("CULLET_NODE").map(Home::At))
            .or_else(|| standard("XDG_DATA_HOME", ".local/share").map(Home::Below))
            .ok_or_else(|| refuse("set CULLET_NODE to a folder for this node's keys"))?;
        let (Home::At(folder) | Home::Below(folder)) = &home;
        let cache = given("CULLET_CACHE").or_else(|| standard("XDG_CACHE_HOME", ".cache"));
        let cache = cache.unwrap_or_else(|| folder.join("cache"));
        objects::require_local(folder, "a folder in CULLET_NODE")?;
        objects::require_local(&cache, "a folder in CULLET_CACHE")?;
        let mut node = Node::new(Bucket::connect(url)?, folder, &cache);
        if let Some(text) = given("CULLET_CACHE_BYTES") {
            node.cache_bytes = (text.to_str().and_then(|text| text.parse().ok()))
                .ok_or_else(|| refuse("CULLET_CACHE_BYTES must be a whole number"))?;
        }
        Ok(Some(Node { home, ..node }))
    }

    /// The node's own folder and its cache, for the store with this salt.
    pub(super) fn folders(&self, salt: u64) -> (PathBuf, PathBuf) {
        let store = format!("{salt:016x}");
        let home = match &self.home {
            Home::At(folder) => folder.clone(),
            Home::Below(folder) => folder.join(&store),
        };
        (home, self.caches.join(store + ".chunks"))
    }
}
