//! Builds a view from the checkpoints in a folder and the log after them.

use std::sync::Arc;

use bytes::Bytes;

use super::run::Run;
use super::{Checkpoints, Files, Span, View};
use crate::directory::{Directory, INDEX};
use crate::log::{Position, Reader, Step, first_position};
use crate::{Error, Result};

/// How far the log once went, by the names of the checkpoints that this store wrote.
pub(crate) fn furthest_checkpoint(directory: &Directory) -> Result<Position> {
    let genuine = spans(directory)?.into_iter().filter(|span| span.is_genuine(directory));
    Ok(genuine.map(|span| span.to).max().unwrap_or_default())
}

type Roots = Vec<(String, Bytes)>;

/// Where the checkpoints end, with the roots and files as of there. This writes nothing.
pub(crate) fn checkpointed(directory: &Arc<Directory>) -> Result<(Position, Roots, Files)> {
    let view = View::from_runs(directory, chain(directory, &[])?.0);
    Ok((view.end, view.listing("")()?, view.files))
}

pub(super) fn spans(directory: &Directory) -> Result<Vec<Span>> {
    Ok(directory.list(INDEX)?.iter().filter_map(|name| Span::parse(name)).collect())
}

pub(super) struct Loaded {
    pub view: View,
    pub reader: Reader,
    pub end: Step,
    pub claimed: Position,
}

pub(super) fn load(
    directory: &Arc<Directory>,
    checkpoints: Checkpoints,
    open: &[Arc<Run>],
    thorough: bool,
) -> Result<Loaded> {
    let (mut runs, claimed) = match checkpoints {
        Checkpoints::Use => chain(directory, open)?,
        Checkpoints::Ignore => Default::default(),
    };
    let mut rebuilding = runs.is_empty();
    let mut start = match runs.last() {
        Some(run) => run.span.to,
        None => first_position(directory)?,
    };
    loop {
        let mut view = View::from_runs(directory, std::mem::take(&mut runs));
        view.end = start;
        let mut reader = Reader::new(directory, start);
        let end = loop {
            match reader.step(thorough) {
                Ok(Step::Durable(frame)) => drop(view.apply(&frame)),
                other => break other,
            }
            if view.is_overdue() {
                view.try_checkpoint();
            }
        };
        match end {
            Err(error) if error.is_not_found() => {
                let first = first_position(directory)?;
                if first <= reader.position() {
                    let path = directory.segment_path(reader.position().segment);
                    return Err(Error::MissingFile { path });
                }
                (start, rebuilding) = (first, true);
            }
            end => {
                let end = end?;
                let replace_bad =
                    checkpoints == Checkpoints::Ignore && !spans(directory)?.is_empty();
                if rebuilding && (replace_bad || view.is_due()) {
                    view.try_checkpoint();
                }
                return Ok(Loaded { view, reader, end, claimed });
            }
        }
    }
}

/// The longest usable row of checkpoints, and the furthest position that a sound one speaks of.
fn chain(directory: &Arc<Directory>, open: &[Arc<Run>]) -> Result<(Vec<Arc<Run>>, Position)> {
    let mut listed = spans(directory)?;
    let mut runs: Vec<Arc<Run>> = Vec::new();
    let mut unusable = Vec::new();
    loop {
        let from = runs.last().map_or(Position::default(), |run| run.span.to);
        let usable = listed.iter().filter(|span| span.from == from && !unusable.contains(*span));
        let Some(span) = usable.max_by_key(|span| span.to).copied() else { break };
        let run = match open.iter().find(|run| run.span == span) {
            Some(run) => Ok(run.clone()),
            None => Run::open(directory, span),
        };
        match run {
            Ok(run) => runs.push(run),
            Err(error) => {
                unusable.push(span);
                if error.is_not_found() {
                    // Another process has just merged it into a longer one.
                    (listed, runs) = (spans(directory)?, Vec::new());
                }
            }
        }
    }
    let claimed = runs.last().map_or(Position::default(), |run| run.span.to);
    while let Some(last) = runs.last()
        && !Reader::reached(directory, last.span.to)?
    {
        runs.pop();
    }
    Ok((runs, claimed))
}
