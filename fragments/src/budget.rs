//! Work that must stay cheap, whatever it is asked: it may read only so many bytes of blocks.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cullet_store::{Blocks, Bytes, Cid, Error, Result};

use crate::repository::Repository;

/// What a read costs besides its bytes, so that many tiny blocks count too.
const BYTES_PER_READ: u64 = 1 << 10;

pub(crate) struct Budget {
    source: Repository,
    limit: u64,
    spent: AtomicU64,
}

impl Budget {
    fn spend(&self, bytes: usize) -> Result<()> {
        let cost = bytes as u64 + BYTES_PER_READ;
        match self.spent.fetch_add(cost, Relaxed) + cost {
            size if size > self.limit => {
                Err(Error::TooLarge { what: "a read", size, limit: self.limit })
            }
            _ => Ok(()),
        }
    }
}

impl Blocks for Budget {
    fn get(&self, cid: &Cid) -> Result<Bytes> {
        let block = self.source.io().blocks.get(cid)?;
        self.spend(block.len()).map(|()| block)
    }

    fn read_into(&self, cid: &Cid, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        self.source.io().blocks.read_into(cid, out)?;
        self.spend(out.len() - start).inspect_err(|_| out.truncate(start))
    }

    fn has(&self, cid: &Cid) -> Result<bool> {
        self.source.io().blocks.has(cid)
    }
}

impl Repository {
    /// What `read` makes of a handle whose states can read `limit` bytes of blocks in all, or
    /// `None` if that was not enough.
    pub fn within<T>(&self, limit: u64, read: impl FnOnce(&Repository) -> T) -> Option<T> {
        let budget = Arc::new(Budget { source: self.clone(), limit, spent: AtomicU64::new(0) });
        let mut bounded = self.clone();
        bounded.budget = Some(budget.clone());
        Some(read(&bounded)).filter(|_| budget.spent.load(Relaxed) <= limit)
    }
}
