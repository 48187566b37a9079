//! Verifies a state that was computed from others: computes it again, then verifies those in turn.

use std::collections::VecDeque;

use cullet_store::Cid;
use serde::Serialize;

use super::{Expected, Verified};
use crate::block::Source;
use crate::derive::Inputs;
use crate::error::Result;
use crate::repository::Repository;
use crate::state::State;

/// Computes one kind of table again from its inputs.
pub trait Replayer {
    /// Replays whatever is of its kind in `state` and the history that `verified` covers, newest
    /// first, and fails if any of it comes out otherwise. It passes over other kinds of table.
    fn replay(&self, state: &State, verified: &Verified) -> Result<Vec<Replay>>;
}

/// A version that came out the same.
pub struct Replay {
    /// Its CID.
    pub version: Cid,
    /// What it was computed from, which has yet to be verified.
    pub inputs: Inputs,
}

/// What a recursive verification checked besides the state itself.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Recursion {
    /// How many versions were computed again, those of inputs included.
    pub replayed: u64,
    /// The inputs at any depth, less those that lie in the history of another.
    pub inputs: Vec<VerifiedInput>,
}

/// An input that passed.
#[derive(Clone, Debug, Serialize)]
pub struct VerifiedInput {
    /// What its reader calls it.
    pub reference: String,
    /// What was checked.
    #[serde(flatten)]
    pub verified: Verified,
}

impl Repository {
    /// As [`verify`](Self::verify), then has `replayers` compute the state again, and does both for
    /// each of its inputs. `expected` is for the state alone: it names its inputs by CID.
    pub fn verify_recursively(
        &self,
        reference: &str,
        expected: &Expected,
        replayers: &[&dyn Replayer],
    ) -> Result<Verified> {
        let replay = |state: &State, verified: &mut Verified, waiting: &mut VecDeque<_>| {
            let mut count = 0;
            for replayer in replayers {
                for Replay { version, inputs } in replayer.replay(state, verified)? {
                    verified.unreplayed.retain(|unreplayed| unreplayed.version != version);
                    waiting.extend(inputs);
                    count += 1;
                }
            }
            Ok::<_, crate::Error>(count)
        };
        let (state, mut verified) = self.verified_state(reference, expected)?;
        let (mut waiting, mut passed) = (VecDeque::new(), Vec::<State>::new());
        let replayed = replay(&state, &mut verified, &mut waiting)?;
        let mut recursion = Recursion { replayed, inputs: Vec::new() };
        'inputs: while let Some((reference, input)) = waiting.pop_front() {
            // A thousand refreshes must not verify the input's history a thousand times.
            for later in &passed {
                if Source::of(&reference, &input.view).is_within(self.io(), &later.view)? {
                    continue 'inputs;
                }
            }
            let mut verified = input.verify()?;
            recursion.replayed += replay(&input, &mut verified, &mut waiting)?;
            recursion.inputs.push(VerifiedInput { reference, verified });
            passed.push(input);
        }
        Ok(Verified { recursion: Some(recursion), ..verified })
    }
}
