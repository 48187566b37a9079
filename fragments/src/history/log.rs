//! The versions and change fragments that led to a state.

use std::fmt;
use std::io::Write;

use cullet_store::Cid;
use serde::Serialize;

use super::Step;
use crate::block::{Did, FragmentKind, Tally, Time, VersionKind};
use crate::derive::Origin;
use crate::error::{Error, Result};
use crate::io::Io;
use crate::report::{Changes, as_text};
use crate::state::State;
use crate::table::{Link, View, chain_back};

/// What a commit is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CommitKind {
    /// A fragment that adds rows.
    Append,
    /// A fragment that edits rows.
    Change,
    /// A version.
    #[serde(untagged)]
    Version(VersionKind),
}

impl fmt::Display for CommitKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One version or change fragment.
#[derive(Clone, Debug, Serialize)]
pub struct Commit {
    /// Names the state that it made.
    #[serde(serialize_with = "as_text")]
    pub cid: Cid,
    /// What it did.
    pub kind: CommitKind,
    /// A version's number, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub height: Option<u64>,
    /// How many change fragments there have been, up to and including it.
    pub number: u64,
    /// Live rows after it.
    pub rows: u64,
    /// For the kinds that write rows.
    #[serde(flatten)]
    pub changes: Option<Changes>,
    /// For a revert, the state that came back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restores: Option<String>,
    /// For a derivation in a log, its query and inputs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub derivation: Option<Origin>,
    /// Who signed it.
    pub author: Did,
    /// When, by the author's clock.
    #[serde(serialize_with = "Time::as_text")]
    pub created: Time,
    /// What the author said of it.
    pub message: Option<String>,
    /// Title lines that stood above the file's header.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<String>,
}

impl Commit {
    fn of_fragment(Link { cid, fragment }: &Link, before: Option<Tally>) -> Self {
        Commit {
            cid: *cid,
            kind: if fragment.kind == FragmentKind::Append {
                CommitKind::Append
            } else {
                CommitKind::Change
            },
            height: None,
            number: fragment.tally.number,
            rows: fragment.tally.rows,
            changes: before.map(|before| Changes::between(before, fragment.tally)),
            restores: None,
            derivation: None,
            author: fragment.author.clone(),
            created: fragment.created,
            message: fragment.message.clone(),
            skipped: fragment.skipped.clone(),
        }
    }

    fn of_version(Step { cid, version }: &Step, before: Option<Tally>) -> Self {
        let before = match version.kind {
            _ if version.height == 1 => Some(Tally::default()),
            VersionKind::Snapshot | VersionKind::Derivation => before,
            _ => None,
        };
        Commit {
            cid: *cid,
            kind: CommitKind::Version(version.kind),
            height: Some(version.height),
            number: version.tally.number,
            rows: version.tally.rows,
            changes: before.map(|before| Changes::between(before, version.tally)),
            restores: version.restores.map(|state| state.0.to_string()),
            derivation: None,
            author: version.author.clone(),
            created: version.created,
            message: version.message.clone(),
            skipped: version.skipped.clone(),
        }
    }

    /// The commit that `view` ends with, given the state before it.
    pub(super) fn of(view: &View, before: Option<&View>) -> Self {
        match &view.tip {
            Some(tip) => Commit::of_fragment(tip, before.map(View::tally)),
            None => Commit::of_version(&Step::of(view), before.map(View::tally)),
        }
    }
}

/// Each commit's counts need the one before it, so the walk runs one ahead.
struct Log<'a> {
    io: Io<'a>,
    floor: u64,
    /// The next version to list, which comes after `links`.
    step: Option<Step>,
    link: Option<Link>,
    links: Box<dyn Iterator<Item = Result<Link>> + 'a>,
    /// How many fragments in a row may be listed, and how many have been.
    longest_run: usize,
    run: usize,
}

impl Log<'_> {
    fn advance(&mut self) -> Result<Option<Commit>> {
        let Some(step) = self.step.clone() else { return Ok(None) };
        let has_room = self.run < self.longest_run;
        if self.link.is_none() && has_room {
            self.link = self.links.next().transpose()?;
        }
        let fragment = self.link.take().filter(|_| has_room);
        self.run = if fragment.is_some() { self.run + 1 } else { 0 };
        if fragment.is_none() {
            self.step = step.parent(self.io, self.floor)?;
            self.links = match &self.step {
                Some(parent) => Box::new(step.folded(self.io, parent)),
                None => Box::new(chain_back(self.io, None, 0, 0)),
            };
        }
        self.link = self.links.next().transpose()?;
        let before = self
            .link
            .as_ref()
            .map(|link| link.fragment.tally)
            .or(self.step.as_ref().map(|step| step.version.tally));
        Ok(Some(match fragment {
            Some(link) => Commit::of_fragment(&link, before),
            None if step.version.kind == VersionKind::Derivation => Commit {
                derivation: Origin::load(self.io, step.version.derivation)?,
                ..Commit::of_version(&step, before)
            },
            None => Commit::of_version(&step, before),
        }))
    }
}

impl State {
    /// The commits that led to this state, newest first, read as they are asked for. Each version
    /// comes directly before the fragments that it folded in.
    pub fn log(&self) -> impl Iterator<Item = Result<Commit>> + '_ {
        self.abridged_log(usize::MAX)
    }

    /// As [`log`](Self::log), with only the newest `longest_run` fragments between two versions.
    /// The others are not read.
    pub fn abridged_log(&self, longest_run: usize) -> impl Iterator<Item = Result<Commit>> + '_ {
        let (io, floor, step) = (self.io(), self.view.floor, Some(Step::of(&self.view)));
        let links = Box::new(self.view.pending_links(io));
        let mut log = Log { io, floor, step, link: None, links, longest_run, run: 0 };
        std::iter::from_fn(move || log.advance().inspect_err(|_| log.step = None).transpose())
    }

    /// Streams the first `limit` commits of [`abridged_log`](Self::abridged_log) as a JSON array.
    pub fn write_log(&self, longest_run: usize, limit: usize, out: &mut dyn Write) -> Result<()> {
        out.write_all(b"[").map_err(Error::Output)?;
        for (index, commit) in self.abridged_log(longest_run).take(limit).enumerate() {
            out.write_all(if index > 0 { b",\n" } else { b"" }).map_err(Error::Output)?;
            serde_json::to_writer(&mut *out, &commit?).map_err(|it| Error::Output(it.into()))?;
        }
        out.write_all(b"]\n").map_err(Error::Output)
    }
}
