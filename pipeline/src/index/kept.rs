//! Keeps blocks from collection that nothing else links to.

use cullet_fragments::Result;
use cullet_fragments::group::Shelf;
use cullet_store::{Cid, Hash, codec};
use serde::{Deserialize, Serialize};

use crate::batches::on_all_cores;

const LINKS_PER_PAGE: usize = 16_384;

/// The last page of a list of links.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Kept(Option<Cid>);

#[derive(Serialize)]
struct Page<'a> {
    #[serde(rename = "type")]
    tag: &'static str,
    prev: Option<Cid>,
    /// All with the raw codec, so that no walk follows an event's links to blocks that nobody has.
    links: &'a [Cid],
}

impl Kept {
    /// Stores `blocks`, each given with its codec.
    pub fn store(&mut self, shelf: Shelf<'_>, hash: Hash, blocks: &[(u64, &[u8])]) -> Result<()> {
        let cids = on_all_cores(blocks, |blocks| {
            let mut cids = Vec::with_capacity(blocks.len());
            for alike in blocks.chunk_by(|one, other| one.0 == other.0) {
                let bytes: Vec<_> = alike.iter().map(|(_, block)| *block).collect();
                cids.extend(shelf.put(hash, alike[0].0, &bytes)?);
            }
            Ok(cids.into_iter().map(|cid| Cid::new_v1(codec::RAW, *cid.hash())).collect())
        })?;
        self.keep(shelf, &cids)
    }

    pub fn keep(&mut self, shelf: Shelf<'_>, raw: &[Cid]) -> Result<()> {
        for links in raw.chunks(LINKS_PER_PAGE) {
            self.0 = Some(shelf.save(&Page { tag: "cullet/kept/1", prev: self.0, links })?);
        }
        Ok(())
    }
}
