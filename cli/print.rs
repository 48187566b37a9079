//! Standard output and standard error. Nothing here panics on a closed pipe, and no stored text
//! can drive the terminal.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;

use cullet_fragments::{Changes, Status, Written};
pub use cullet_query::tame;
use indicatif::HumanCount;
use serde::Serialize;

use crate::Context;
use crate::failure::Result;
use crate::terminal::Tamed;

pub fn notice(text: impl Display) {
    // There is nowhere left to say that standard error is closed.
    let _ = writeln!(io::stderr(), "{}", tame(text));
}

/// Standard output without the line buffering that would scan every byte of an export.
pub fn stdout() -> io::Result<BufWriter<File>> {
    Ok(BufWriter::with_capacity(64 << 10, io::stdout().as_fd().try_clone_to_owned()?.into()))
}

/// Standard output for stored data, which a pipe or a file gets exactly.
pub fn data() -> io::Result<Box<dyn Write + Send>> {
    let out = stdout()?;
    Ok(if io::stdout().is_terminal() { Box::new(Tamed::new(out)) } else { Box::new(out) })
}

/// Lines for people.
pub struct Lines(BufWriter<File>);

impl Lines {
    pub fn open() -> io::Result<Self> {
        stdout().map(Lines)
    }

    pub fn line(&mut self, text: impl Display) -> io::Result<()> {
        writeln!(self.0, "{}", tame(text).trim_end())
    }

    pub fn field(&mut self, name: &str, value: impl Display) -> io::Result<()> {
        self.line(format_args!("{name:<12} {value}"))
    }

    pub fn status(&mut self, status: &Status) -> io::Result<()> {
        self.field("head", status.head)?;
        self.field("version", format_args!("{} (number {})", status.version, status.height))?;
        self.field("body", status.body)?;
        match status.size {
            Some(bytes) => self.field("bytes", HumanCount(bytes))?,
            None => self.field("rows", HumanCount(status.rows))?,
        }
        self.field("fragments", HumanCount(status.fragments))
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// `1 row`, `2,000 rows`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

pub fn changes(changes: &Changes) -> String {
    let [added, updated, removed] =
        [changes.added, changes.updated, changes.removed].map(HumanCount);
    format!("{added} added, {updated} updated, {removed} removed")
}

pub fn json(value: &impl Serialize) -> Result<()> {
    let mut out = stdout()?;
    serde_json::to_writer(&mut out, value).map_err(io::Error::from)?;
    writeln!(out)?;
    Ok(out.flush()?)
}

impl Context {
    /// Prints `value` as JSON if that was asked for, and else as `for_people` words it.
    pub fn report<T: Serialize>(
        &self,
        value: &T,
        for_people: impl FnOnce(&mut Lines, &T) -> io::Result<()>,
    ) -> Result<()> {
        if self.json {
            return json(value);
        }
        let mut lines = Lines::open()?;
        for_people(&mut lines, value)?;
        Ok(lines.finish()?)
    }

    pub fn report_write(&self, written: &Written) -> Result<()> {
        written.notices.iter().for_each(notice);
        self.report(written, |lines, written| {
            lines.status(&written.status)?;
            let of_rows = written.changes.filter(|_| written.status.size.is_none());
            of_rows.iter().try_for_each(|counts| lines.field("changes", changes(counts)))?;
            if written.committed { Ok(()) } else { lines.line("nothing was committed") }
        })
    }
}
