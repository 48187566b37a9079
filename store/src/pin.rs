//! Pins: roots that keep blocks which belong to no dataset.

use cid::Cid;

use crate::walk::Walk;
use crate::{Blocks, Error, Hash, Result, Store, Transaction, codec};

pub(crate) const PREFIX: &str = "pin/";

/// How much a pin keeps, from the weakest promise to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pin {
    /// The block alone.
    Direct = 0,
    /// The block and as much of the DAG below it as the store has.
    Partial = 1,
    /// The whole DAG, all of which the store has.
    Recursive = 2,
}

impl Pin {
    /// A value that is not understood keeps as much as can be kept.
    pub(crate) fn decode(value: &[u8]) -> Pin {
        match value {
            [0] => Pin::Direct,
            [2] => Pin::Recursive,
            _ => Pin::Partial,
        }
    }
}

/// The two versions of a CID are one pin.
fn name(cid: &Cid) -> String {
    format!("{PREFIX}{}", Cid::new_v1(cid.codec(), *cid.hash()))
}

pub(crate) fn parse(name: &str) -> Result<Cid> {
    let cid = name.strip_prefix(PREFIX).and_then(|cid| cid.parse().ok());
    cid.ok_or_else(|| Error::InvalidName { given: name.into(), expected: "the name of a pin" })
}

fn require(blocks: &dyn Blocks, cid: &Cid, pin: Pin) -> Result<()> {
    let present = |cid: Cid| if blocks.has(&cid)? { Ok(()) } else { Err(Error::Missing { cid }) };
    if pin != Pin::Recursive {
        return present(*cid);
    }
    let mut walk = Walk::new(blocks, &[*cid]);
    while let Some(cid) = walk.next()? {
        present(cid)?;
    }
    Ok(())
}

impl Transaction<'_> {
    /// Never weakens a pin that is there.
    fn raise_pin(&mut self, name: &str, pin: Pin) -> Result<()> {
        if self.root(name)?.is_none_or(|old| Pin::decode(&old) < pin) {
            self.set_root(name, Some(&[pin as u8]));
        }
        Ok(())
    }
}

impl Store {
    /// Pins a stored block. Fails with [`Error::Missing`] if the store lacks what the pin promises.
    pub fn pin(&self, cid: &Cid, pin: Pin) -> Result<()> {
        self.commit_pinned(&self.stage(), &[*cid], pin)
    }

    /// Commits a stage and pins `cids`, all or nothing.
    pub fn commit_pinned(&self, stage: &crate::Stage, cids: &[Cid], pin: Pin) -> Result<()> {
        let removals = self.0.index.removals();
        cids.iter().try_for_each(|cid| require(stage, cid, pin))?;
        self.commit(stage, |transaction| {
            // The long walk was made outside the lock, and stands unless blocks have left since.
            if removals != self.0.index.removals() {
                cids.iter().try_for_each(|cid| require(transaction, cid, pin))?;
            }
            cids.iter().try_for_each(|cid| transaction.raise_pin(&name(cid), pin))
        })
    }

    /// Stores a block and pins it, with whatever it links to now or later, in one commit. The block
    /// must be valid in its codec, or the pin would promise what collection cannot keep.
    pub fn put_pinned(&self, hash: Hash, codec: u64, block: &[u8]) -> Result<Cid> {
        Error::check_size("a block", block.len(), crate::MAX_BLOCK)?;
        codec::check(codec, block)?;
        let stage = self.stage();
        let cid = stage.put(hash, codec, block)?;
        let (name, pin) =
            (name(&cid), if codec::is_leaf(codec) { Pin::Recursive } else { Pin::Partial });
        self.commit(&stage, |transaction| transaction.raise_pin(&name, pin))?;
        Ok(cid)
    }

    /// Removes a pin, and says whether there was one. The blocks stay until the next collection.
    pub fn unpin(&self, cid: &Cid) -> Result<bool> {
        let name = name(cid);
        self.commit(&self.stage(), |transaction| {
            let pinned = transaction.root(&name)?.is_some();
            if pinned {
                transaction.set_root(&name, None);
            }
            Ok(pinned)
        })
    }

    /// The pin on exactly this CID, if any.
    pub fn pinned(&self, cid: &Cid) -> Result<Option<Pin>> {
        Ok(self.root(&name(cid))?.map(|value| Pin::decode(&value)))
    }

    /// Every pin, as a CIDv1, in the order of their text.
    pub fn pins(&self) -> Result<Vec<(Cid, Pin)>> {
        self.roots(PREFIX)?
            .iter()
            .map(|(name, value)| Ok((parse(name)?, Pin::decode(value))))
            .collect()
    }
}
