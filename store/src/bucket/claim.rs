//! Turns between nodes. A node that keeps losing the race for the next commit asks the others to
//! hold back for a few seconds. That only helps it on: no commit is right or wrong because of it.

use std::thread::sleep;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Remote;
use super::floor::Claim;
use crate::store::Shared;
use crate::{Error, Result};

const LOSSES_BEFORE_CLAIM: u32 = 2;
const MOST_LOSSES: u32 = 64;
const FIRST_SECONDS: u64 = 2;
const MOST_SECONDS: u64 = 128;

#[derive(Default)]
pub(super) struct Claims(Mutex<Own>);

#[derive(Default)]
struct Own {
    /// The threads that need the claim.
    holders: usize,
    made: Option<(Instant, u64)>,
}

/// The last of these to go withdraws the claim.
struct Holder<'a>(&'a Remote);

impl<'a> Holder<'a> {
    fn new(remote: &'a Remote) -> Holder<'a> {
        remote.claims.0.lock().holders += 1;
        Holder(remote)
    }

    /// Makes the claim, or a longer one if it ran out before the work was done.
    fn claim(&self) -> Result<()> {
        let Holder(remote) = self;
        let mut own = remote.claims.0.lock();
        let seconds = match own.made {
            Some((since, seconds)) if since.elapsed().as_secs() < seconds => return Ok(()),
            Some((_, seconds)) => (seconds * 4).min(MOST_SECONDS),
            None => FIRST_SECONDS,
        };
        let claim = Some(Claim { node: remote.id, seconds });
        loop {
            remote.wait_for_claimant()?;
            let floor = remote.floors.update(|floor| {
                if floor.claim.is_none_or(|other| other.node == remote.id) {
                    floor.claim = claim;
                }
            })?;
            if floor.claim == claim {
                own.made = Some((Instant::now(), seconds));
                return Ok(());
            }
        }
    }
}

impl Drop for Holder<'_> {
    fn drop(&mut self) {
        let Holder(remote) = self;
        let mut own = remote.claims.0.lock();
        own.holders -= 1;
        if own.holders == 0 && own.made.take().is_some() {
            // Otherwise the others end it when its time is up.
            let _ = remote.end_claim(|claim| claim.node == remote.id);
        }
    }
}

impl Remote {
    fn end_claim(&self, is_meant: impl Fn(&Claim) -> bool) -> Result<()> {
        self.floors.update(|floor| floor.claim = floor.claim.filter(|it| !is_meant(it))).map(drop)
    }

    fn rival_claim(&self) -> Option<Claim> {
        self.floors.seen().claim.filter(|claim| claim.node != self.id)
    }

    /// Whether another node was last seen to want a turn.
    pub fn is_claimed(&self) -> bool {
        self.rival_claim().is_some()
    }

    /// Waits until no other node has a claim, and returns whether one had.
    pub(super) fn wait_for_claimant(&self) -> Result<bool> {
        let mut waited = false;
        while let Some(claim) = self.rival_claim() {
            let since = Instant::now();
            while self.rival_claim() == Some(claim) {
                if since.elapsed().as_secs() >= claim.seconds.min(MOST_SECONDS) {
                    self.end_claim(|present| *present == claim)?;
                    break;
                }
                sleep(
                    (since.elapsed() / 4).clamp(Duration::from_millis(2), Duration::from_secs(1)),
                );
                self.floors.read()?;
            }
            waited = true;
        }
        Ok(waited)
    }
}

impl Shared {
    /// Runs `attempt` again for as long as another node commits ahead of it.
    pub fn until_won<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let Some(remote) = self.remote() else { return attempt() };
        let mut holder = None;
        for losses in 0..MOST_LOSSES {
            if losses >= LOSSES_BEFORE_CLAIM {
                holder.get_or_insert_with(|| Holder::new(remote)).claim()?;
            }
            match attempt() {
                Err(error) if error.is_raced() => {}
                outcome => return outcome,
            }
        }
        Err(Error::Raced)
    }
}
