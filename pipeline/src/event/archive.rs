//! The CAR in which one event travels.

use bytes::Bytes;
use cid::Cid;
use cullet_store::codec::DAG_CBOR;
use cullet_store::{Hash, car};

use super::MAX_EVENT;
use crate::{Fault, Refusal};

/// The codec of a signed event's envelope.
pub const DAG_JOSE: u64 = 0x85;
const MAX_BLOCKS: usize = 128;

pub(crate) type Block = (Cid, Vec<u8>);

/// An archive's blocks, each checked against its CID.
pub(super) struct Archive {
    pub root: Cid,
    later_roots: Vec<Cid>,
    blocks: Vec<Block>,
    /// One bit for each block that the event has been found to need.
    used: std::cell::Cell<u128>,
}

/// Whether `cid` has the one form that names a block of this codec. Were others allowed, anyone
/// could send a signed event again as a new one.
fn is_canonical(cid: &Cid, codec: u64) -> bool {
    cid.codec() == codec && Hash::of(cid).is_ok_and(|hash| hash == Hash::Sha2_256)
}

/// Refuses a CID that no event can have. `what` says where it was found.
pub(super) fn require_event_cid(cid: Cid, what: &str) -> Result<Cid, Refusal> {
    if is_canonical(&cid, DAG_JOSE) || is_canonical(&cid, DAG_CBOR) {
        return Ok(cid);
    }
    Err(Fault::Encoding.because(format!(
        "{what}, {cid}, names no event: an event's CID is dag-jose or dag-cbor, with sha2-256"
    )))
}

/// A CARv1 of these blocks.
pub(crate) fn write(root: Cid, blocks: &[Block]) -> cullet_store::Result<Bytes> {
    let room = 64 + blocks.iter().map(|(_, block)| 40 + block.len()).sum::<usize>();
    let mut writer = car::Writer::new(Vec::with_capacity(room), &[root])?;
    for (cid, block) in blocks {
        writer.block(cid, block)?;
    }
    Ok(writer.finish()?.into())
}

fn unreadable(cause: cullet_store::Error) -> Refusal {
    Fault::Encoding.because(cause)
}

impl Archive {
    pub fn read(bytes: &[u8]) -> Result<Archive, Refusal> {
        let over = |limit| Fault::Encoding.because(format!("an event's CAR holds at most {limit}"));
        if bytes.len() > MAX_EVENT {
            return Err(over(format!("{MAX_EVENT} bytes, and this has {}", bytes.len())));
        }
        let mut reader = car::Reader::new(bytes).map_err(unreadable)?;
        let root = reader.roots().first().copied();
        let root = root.ok_or_else(|| Fault::Encoding.because("the CAR names no root"))?;
        let root = require_event_cid(root, "the CAR's root")?;
        let (later_roots, mut blocks) = (reader.roots()[1..].to_vec(), Vec::new());
        while let Some((cid, block)) = reader.next_block().map_err(unreadable)? {
            if blocks.len() == MAX_BLOCKS {
                return Err(over(format!("{MAX_BLOCKS} blocks")));
            }
            blocks.push((cid, block.to_vec()));
        }
        Ok(Archive { root, later_roots, blocks, used: Default::default() })
    }

    /// The event's own block.
    pub fn root_block(&self) -> Result<&[u8], Refusal> {
        self.find(&self.root, "root block")
    }

    /// A DAG-CBOR block that is part of the event, as its `what`.
    pub fn block(&self, cid: &Cid, what: &str) -> Result<&[u8], Refusal> {
        if !is_canonical(cid, DAG_CBOR) {
            return Err(Fault::Encoding
                .because(format!("the event's {what}, {cid}, is not dag-cbor with sha2-256")));
        }
        self.find(cid, what)
    }

    fn find(&self, cid: &Cid, what: &str) -> Result<&[u8], Refusal> {
        let place = self.blocks.iter().position(|(held, _)| held == cid).ok_or_else(|| {
            Fault::Encoding.because(format!("the CAR lacks the event's {what}, {cid}"))
        })?;
        self.used.update(|used| used | 1 << place);
        Ok(&self.blocks[place].1)
    }

    /// The blocks that were asked for, and a CAR of them. Nobody signed the others, so keeping
    /// them would let anyone store anything beside someone else's event.
    pub fn into_used(mut self) -> Result<(Vec<Block>, Bytes), Refusal> {
        let mut is_used = (0..MAX_BLOCKS).map(|place| self.used.get() >> place & 1 == 1);
        let unused = self.blocks.extract_if(.., |_| is_used.next() != Some(true));
        let mut others: Vec<_> = unused.map(|(cid, _)| cid).collect();
        others.retain(|cid| self.blocks.iter().all(|(used, _)| used != cid));
        // Or a bundle of events would pass for its first, and lose the others without a word.
        if let Some(other) = others.iter().find(|cid| self.later_roots.contains(cid)) {
            return Err(Fault::Encoding.because(format!(
                "the CAR has a second root, {other}; give each event a CAR of its own"
            )));
        }
        let car = write(self.root, &self.blocks).map_err(unreadable)?;
        Ok((self.blocks, car))
    }
}
