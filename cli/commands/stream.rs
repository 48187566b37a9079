//! The command that shows one Ceramic stream.

use std::io;

use clap::Subcommand;
use cullet_pipeline::{EventReport, Pipeline, StreamReport};

use crate::Context;
use crate::failure::Result;
use crate::print::Lines;

const EXAMPLE: &str =
    "Example: cullet stream show kjzl6kcym7w8y8fn6y54ys70b3199rzcvycug2qf2rvmwntlnoysenmzv4ntnke";

#[derive(Subcommand)]
#[command(after_help = EXAMPLE)]
pub enum Stream {
    /// Show a stream's state, its branches and its history
    #[command(after_help = EXAMPLE)]
    Show {
        /// Its StreamID
        id: String,
        /// How many of its latest events to list
        #[arg(long, value_name = "N", default_value_t = 1000)]
        limit: usize,
    },
}

impl Stream {
    pub fn run(self, context: &Context) -> Result<()> {
        let Stream::Show { id, limit } = self;
        let id = id.parse().map_err(cullet_pipeline::Error::Refused)?;
        context.report(&Pipeline::new(context.open()?).show(&id, limit)?, stream)
    }
}

fn stream(lines: &mut Lines, report: &StreamReport) -> io::Result<()> {
    lines.field("stream", format_args!("{} ({})", report.id, report.kind))?;
    match &report.state {
        Some(state) => {
            lines.field("controller", &state.controller)?;
            lines.field("model", &state.model)?;
            lines.field("tip", format_args!("{} (height {})", state.event_cid, state.height))?;
            state.data.iter().try_for_each(|(name, json)| lines.field(name, json))?;
        }
        None => lines.field("state", "none: its init event is invalid, or waits for its model")?,
    }
    for branch in report.branches.iter().filter(|branch| !branch.canonical) {
        let fork = branch.forks_from.as_ref().map(|fork| format!(" from {fork}"));
        lines.field("branch", format_args!("{}{}", branch.tip, fork.unwrap_or_default()))?;
    }
    lines.line("")?;
    if !report.is_complete {
        lines.line("earlier events are left out; --limit lists more")?;
    }
    let mut above = None;
    for event in &report.history {
        history_line(lines, event, above.replace(&event.event_cid))?;
    }
    Ok(())
}

/// An event names its parent only where that is not the line above.
fn history_line(lines: &mut Lines, event: &EventReport, above: Option<&String>) -> io::Result<()> {
    let EventReport { height, kind, event_cid, status, .. } = event;
    let parent = event.previous.iter().filter(|parent| Some(*parent) != above);
    let notes = parent.map(|parent| format!("  after {parent}"));
    let notes = notes.chain(event.block_time.iter().map(|time| format!("  at {time}")));
    let notes: String = notes.collect();
    lines.line(format_args!("{height:>4}  {kind}  {status:<9}  {event_cid}{notes}"))?;
    event.errors.iter().try_for_each(|error| lines.line(format_args!("      {error}")))
}
