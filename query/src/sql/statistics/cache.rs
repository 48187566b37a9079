//! Decoded summaries, by their bytes, so that no entry can be stale. Every query needs them all,
//! and a wide table's take longer to decode than a column takes to read.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use cullet_fragments::Result;
use cullet_fragments::rows::{Layout, RowFormat};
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
