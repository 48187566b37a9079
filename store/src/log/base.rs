//! Reads the roots and packs from the log alone, and writes them down as a new base.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::frame::Frame;
use super::{Change, Position, Reader, is_base};
use crate::Result;
use crate::directory::{Directory, LOG};
use crate::disk::Mode;
use crate::index::Files;
use crate::merge::merge;
use crate::place::FileId;

const FRAME_BYTES: usize = 16 << 10;

/// Where a replay of the whole log starts: at the newest base, if there is one.
pub(crate) fn first_position(directory: &Directory) -> Result<Position> {
    let segments = directory.files_in(LOG)?.into_iter().filter_map(FileId::as_segment);
    Ok(segments.rev().find(|number| is_base(*number)).map_or(Position::FIRST, Position::start_of))
}

fn changes(
    directory: &Arc<Directory>,
    from: Position,
    to: Position,
) -> impl Iterator<Item = Result<Change>> + use<> {
    let mut reader = Reader::new(directory, from);
    let frames =
        std::iter::from_fn(move || (reader.position() < to).then(|| reader.expect_frame()));
    frames.flat_map(|frame| match frame {
        Ok(frame) => frame.changes.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    })
}

/// Visits the roots as of `until` in order of name, and returns the files. The base is sorted and
/// is streamed, so only the changes after it are held in memory. The caller holds the upkeep lock.
pub(crate) fn restate(
    directory: &Arc<Directory>,
    until: Position,
    mut visit: impl FnMut(String, Bytes) -> Result<()>,
) -> Result<Files> {
    let first = first_position(directory)?;
    let after_base = if is_base(first.segment) { first.next_segment() } else { first };
    let (mut newer_roots, mut newer_files) = (BTreeMap::new(), Vec::new());
    for change in changes(directory, after_base, until) {
        match change? {
            Change::Root(name, value) => drop(newer_roots.insert(name, value)),
            other => newer_files.push(other),
        }
    }
    let mut files = Files::default();
    let older_roots = changes(directory, first, after_base).filter_map(|change| match change {
        Ok(Change::Root(name, value)) => Some(Ok((name, value))),
        other => other.map(|change| files.apply(&change)).err().map(Err),
    });
    for root in merge(vec![Box::new(newer_roots.into_iter().map(Ok)), Box::new(older_roots)], true)
    {
        if let (name, Some(value)) = root? {
            visit(name, value)?;
        }
    }
    for change in &newer_files {
        files.apply(change);
    }
    Ok(files)
}

/// Writes the base that stands for all of the log before `segment`.
pub(crate) fn write_base(directory: &Arc<Directory>, segment: u32) -> Result<()> {
    let mut end = Position::start_of(segment - 1);
    directory.publish(LOG, &FileId::segment(end.segment).name(), Mode::Create, |file| {
        let mut pending = Vec::new();
        let mut add = |change: Change| {
            change.encode(&mut pending);
            // A pack ends its frame so that a rebuild can checkpoint between packs.
            if pending.len() >= FRAME_BYTES || !matches!(change, Change::Root(..)) {
                let frame = Frame::sealed(directory.salt, end, &pending, &[]);
                crate::Error::check_size(
                    "a list of roots",
                    end.offset as usize + frame.len(),
                    u32::MAX as usize,
                )?;
                file.write(&frame, end.offset.into())?;
                end = end.plus(frame.len());
                pending.clear();
            }
            Ok(())
        };
        let files = restate(directory, Position::start_of(segment), |name, value| {
            add(Change::Root(name, Some(value)))
        })?;
        files.as_changes().chain([Change::EndSegment]).try_for_each(add)
    })
}
