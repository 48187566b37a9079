//! Decoded summaries, by their bytes, so that no entry can be stale. Every query needs them all,
//! and a wide table's take longer to decode than a column takes to read.

use std::sync::{Arc, LazyLock, Weak};

use bytes::Bytes;
use cullet_fragments::Result;
use cullet_fragments::rows::{Layout, RowFormat};
use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::summary::{Summary, unreadable};

const CACHE_BYTES: u64 = 64 << 20;

#[derive(Clone)]
struct ByMemory;

impl Weighter<Bytes, Arc<Summary>> for ByMemory {
    /// Its texts are held twice, and no more of them than the bytes have.
    fn weight(&self, bytes: &Bytes, summary: &Arc<Summary>) -> u64 {
        (256 + 2 * bytes.len() + size_of_val(&summary.0[..])) as u64
    }
}

static SUMMARIES: LazyLock<Cache<Bytes, Arc<Summary>, ByMemory>> =
    LazyLock::new(|| Cache::with_weighter(256, CACHE_BYTES, ByMemory));

/// What a part of the statistics index says of rows with this `layout`.
pub(super) fn decoded(bytes: &Bytes, layout: &Layout) -> Result<Arc<Summary>> {
    let summary = SUMMARIES.get_or_insert_with(bytes, || Summary::decode(bytes).map(Arc::new))?;
    let fits = layout.format != RowFormat::Csv || summary.0.len() == layout.columns.len();
    if fits { Ok(summary) } else { Err(unreadable()) }
}

/// A join and what went into it. A weak pointer keeps its address from being used again.
struct Joined {
    layout: Layout,
    parts: Vec<Weak<Summary>>,
    all: Arc<Summary>,
}

/// The latest joins, newest first.
static JOINS: Mutex<Vec<Joined>> = Mutex::new(Vec::new());
const KEPT_JOINS: usize = 8;

/// [`Summary::join`], which is not done again for the very same summaries.
pub(super) fn joined<'s>(
    layout: &Layout,
    parts: impl Iterator<Item = &'s Arc<Summary>> + Clone,
) -> Arc<Summary> {
    let is_same = |join: &&Joined| {
        join.parts.iter().map(Weak::as_ptr).eq(parts.clone().map(Arc::as_ptr))
            && join.layout == *layout
    };
    if let Some(join) = JOINS.lock().iter().find(is_same) {
        return join.all.clone();
    }
    let all = Arc::new(Summary::join(layout, parts.clone().map(|part| &**part)));
    let parts = parts.map(Arc::downgrade).collect();
    let mut joins = JOINS.lock();
    joins.truncate(KEPT_JOINS - 1);
    joins.insert(0, Joined { layout: layout.clone(), parts, all: all.clone() });
    all
}
