//! Runs a derivation's query again, and holds the result against the stored rows.

use std::iter::Fuse;

use parking_lot::Mutex;

use super::{Answer, Inputs, QueryEngine};
use crate::block::Derivation;
use crate::error::{Error, Result};
use crate::state::State;
use crate::table::{Rows, Table};
use crate::verify::{Replay, Replayer, Verified};

/// Replays derived datasets with this engine.
pub struct Derivations<'a>(pub &'a dyn QueryEngine);

impl Replayer for Derivations<'_> {
    fn replay(&self, state: &State, verified: &Verified) -> Result<Vec<Replay>> {
        let mut replays = Vec::new();
        for unreplayed in verified.unreplayed.iter().rev() {
            let view = state.view.at(state.io(), &unreplayed.version, None)?;
            if let Some(cid) = view.table.derivation {
                let derived = state.repository.unnamed(view);
                let inputs = self.replay_one(&derived, &*state.io().load(&cid)?)?;
                replays.push(Replay { version: unreplayed.version, inputs });
            }
        }
        Ok(replays)
    }
}

impl Derivations<'_> {
    fn replay_one(&self, derived: &State, derivation: &Derivation) -> Result<Inputs> {
        let (version, mut inputs) = (&derived.view.base.cid, Inputs::new());
        for source in &derivation.inputs {
            inputs.insert(source.reference.clone(), derived.repository.recorded_input(source)?);
        }
        let compare = |answer: Answer| {
            let claimed = derivation.inputs.iter().map(|source| &source.reference);
            if !answer.inputs.keys().eq(claimed) {
                return Ok(Some("its inputs are not those that its query reads".to_owned()));
            }
            difference(derived, &derived.view.table, answer)
        };
        let (theirs, ours) = (&derivation.engine, self.0.version());
        match self.0.run(&derivation.query, Some(inputs.clone())).and_then(compare) {
            Ok(None) => Ok(inputs),
            Ok(Some(reason)) if theirs == ours => Err(Error::invalid(version, reason)),
            Ok(Some(reason)) => Err(Error::Refused(format!(
                "version {version} cannot be confirmed: {reason}. It claims the engine {theirs:?} \
                 and this is {ours:?}, so verify it with the release that has that engine"
            ))),
            Err(Error::Refused(cause)) => Err(Error::Refused(format!(
                "the query of version {version} cannot be run again: {cause}"
            ))),
            Err(error) => Err(error),
        }
    }
}

/// The result's bytes, on their way past the stored ones.
struct Replayed {
    runs: Fuse<Box<dyn Iterator<Item = Result<Vec<u8>>> + Send>>,
    run: Vec<u8>,
    at: usize,
    /// The first stored row that is not the result's.
    wrong_row: Option<u64>,
}

impl Replayed {
    /// What is left of the present run of rows; empty at the end of the result.
    fn rest(&mut self) -> Result<&[u8]> {
        while self.at == self.run.len() {
            let Some(run) = self.runs.next() else { break };
            (self.run, self.at) = (run?, 0);
        }
        Ok(&self.run[self.at..])
    }

    fn pass(&mut self, stored: Rows<'_>) -> Result<()> {
        for (number, row) in stored.iter() {
            if !self.rest()?.starts_with(row) {
                self.wrong_row = Some(number);
                return Err(cullet_store::parallel::Stopped.into());
            }
            self.at += row.len();
        }
        Ok(())
    }
}

/// The first way in which `table` is not `answer`.
fn difference(state: &State, table: &Table, answer: Answer) -> Result<Option<String>> {
    if answer.shape(table.shape.key.clone(), table.shape.hash).ok().as_ref() != Some(&table.shape) {
        return Ok(Some("its columns or their types are not those that its query gives".into()));
    }
    let runs = answer.rows.fuse();
    let replayed = Mutex::new(Replayed { runs, run: Vec::new(), at: 0, wrong_row: None });
    let scanned = table.scan(state.io(), |rows, turn| turn.in_order(&replayed, |it| it.pass(rows)));
    let mut replayed = replayed.into_inner();
    if let Some(number) = replayed.wrong_row {
        return Ok(Some(format!("its row {number} is not the one that its query gives")));
    }
    scanned?;
    let is_short = !replayed.rest()?.is_empty();
    Ok(is_short.then(|| format!("its query gives more than its {} rows", table.tally.rows)))
}
