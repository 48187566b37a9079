//! Commands that write rows.

use std::path::PathBuf;

use clap::Args;
use cullet_fragments::rows::{Input, Names};
use cullet_fragments::{
    Changes, CreateOptions, Meta, Repository, SnapshotOptions, WriteOptions, Written,
};
use cullet_store::Cid;

use super::describe::{ColumnTypes, read_schema};
use super::files;
use crate::Context;
use crate::failure::Result;
use crate::print::{count, notice};
use crate::read_flags::{ReadFlags, RecordFlags};

/// What any commit may say.
#[derive(Args)]
pub struct CommitFlags {
    /// A message to keep in the commit
    #[arg(short, long)]
    message: Option<String>,
    /// Refuse unless this is still the dataset's head
    #[arg(long, value_name = "CID")]
    if_head: Option<Cid>,
}

impl From<CommitFlags> for WriteOptions {
    fn from(flags: CommitFlags) -> Self {
        WriteOptions { message: flags.message, expect: flags.if_head, ..WriteOptions::default() }
    }
}

#[derive(Args)]
pub struct Target {
    /// The dataset
    name: String,
    /// The file to read, or - for standard input
    file: PathBuf,
}

#[derive(Args)]
#[command(after_help = "Example: cullet create oil prices.csv --key Date --type Price=number")]
pub struct Create {
    #[command(flatten)]
    target: Target,
    /// The columns whose values tell rows apart. A name that holds a comma goes in double quotes, as in CSV
    #[arg(long, value_name = "A,B")]
    key: Vec<Names>,
    #[command(flatten)]
    types: ColumnTypes,
    /// A JSON Schema that every row must conform to
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// A JSON object that describes the dataset: title, description, keywords, license
    #[arg(long, value_name = "FILE")]
    meta: Option<PathBuf>,
    /// A message to keep in the commit
    #[arg(short, long)]
    message: Option<String>,
    #[command(flatten)]
    read: ReadFlags,
}

impl Create {
    pub fn run(self, context: &Context) -> Result<()> {
        let meta = self.meta.map(|path| files::document(&path, Meta::from_json)).transpose()?;
        let options = CreateOptions {
            write: WriteOptions {
                read: self.read.into(),
                message: self.message,
                ..WriteOptions::default()
            },
            key: Names::joined(self.key),
            schema: self.schema.as_deref().map(read_schema).transpose()?,
            types: self.types.types,
            meta: meta.unwrap_or_default(),
        };
        let input = files::input(&self.target.file)?;
        context.report_write(&context.open_or_init()?.create(&self.target.name, input, &options)?)
    }
}

#[derive(Args)]
pub struct Edit {
    #[command(flatten)]
    target: Target,
    /// Makes a retry safe: for a week or more, the same id and rows change nothing
    #[arg(long)]
    id: Option<String>,
    #[command(flatten)]
    commit: CommitFlags,
    #[command(flatten)]
    read: ReadFlags,
}

type Write = fn(&Repository, &str, Input<'_>, &WriteOptions) -> cullet_fragments::Result<Written>;

impl Edit {
    fn into_parts(self) -> Result<(String, Input<'static>, WriteOptions)> {
        let options = WriteOptions { read: self.read.into(), id: self.id, ..self.commit.into() };
        Ok((self.target.name, files::input(&self.target.file)?, options))
    }

    pub fn run(self, context: &Context, write: Write) -> Result<()> {
        let (name, input, options) = self.into_parts()?;
        context.report_write(&write(&context.open()?, &name, input, &options)?)
    }
}

#[derive(Args)]
#[command(
    after_help = "Examples:\n  cullet append oil this-week.csv --id week-41\n  logger | cullet append readings - --follow"
)]
pub struct Append {
    /// Commit rows as they arrive from a pipe, until it ends
    #[arg(long, conflicts_with_all = ["id", "if_head"])]
    follow: bool,
    #[command(flatten)]
    edit: Edit,
}

impl Append {
    pub fn run(self, context: &Context) -> Result<()> {
        if !self.follow {
            return self.edit.run(context, Repository::append);
        }
        let (name, input, options) = self.edit.into_parts()?;
        let repository = context.open()?;
        let (mut status, mut added, mut committed) = (repository.state(&name)?.status(), 0, false);
        let followed = repository.follow(&name, input, &options, |written| {
            written.notices.iter().for_each(notice);
            added += written.changes.map_or(0, |changes| changes.added);
            committed |= written.committed;
            status = written.status;
            Ok(())
        });
        if followed.is_err() && committed {
            notice(format_args!(
                "committed {} before the error; the head is {}",
                count(added, "row"),
                status.head
            ));
        }
        let changes = Some(Changes { added, ..Changes::default() });
        context.report_write(&Written { status, changes, committed, notices: followed?.messages() })
    }
}

#[derive(Args)]
#[command(after_help = "Example: cullet snapshot oil todays-full-download.csv --dry-run")]
pub struct Snapshot {
    #[command(flatten)]
    target: Target,
    /// Count the changes and commit nothing
    #[arg(long)]
    dry_run: bool,
    /// Let it remove more than half the rows
    #[arg(long)]
    allow_mass_removal: bool,
    #[command(flatten)]
    commit: CommitFlags,
    #[command(flatten)]
    read: ReadFlags,
}

impl Snapshot {
    pub fn run(self, context: &Context) -> Result<()> {
        let write = WriteOptions { read: self.read.into(), ..self.commit.into() };
        let options = SnapshotOptions {
            write,
            dry_run: self.dry_run,
            allow_mass_removal: self.allow_mass_removal,
        };
        context.report_write(&context.open()?.snapshot(
            &self.target.name,
            files::input(&self.target.file)?,
            &options,
        )?)
    }
}

#[derive(Args)]
#[command(
    after_help = r#"Each line of FILE is a record: {"row": {...}, "bloklinx": {"op": "Assert"}}

Example: cullet apply meters records.ndjson --id batch-7"#
)]
pub struct Apply {
    #[command(flatten)]
    target: Target,
    /// Read size-prefixed FlatBuffers of this compiled schema, not JSON Lines
    #[arg(long, value_name = "SCHEMA", conflicts_with = "RecordFlags")]
    bfbs: Option<PathBuf>,
    /// Makes a retry safe: for a week or more, the same id and records change nothing
    #[arg(long)]
    id: Option<String>,
    #[command(flatten)]
    commit: CommitFlags,
    #[command(flatten)]
    read: RecordFlags,
}

impl Apply {
    pub fn run(self, context: &Context) -> Result<()> {
        let bfbs = self
            .bfbs
            .map(|path| files::small(&path, cullet_fragments::bloklinx::MAX_BFBS_BYTES))
            .transpose()?;
        let options = WriteOptions { read: self.read.into(), id: self.id, ..self.commit.into() };
        let input = files::input(&self.target.file)?;
        context.report_write(&context.open()?.apply(
            &self.target.name,
            input,
            bfbs.as_deref(),
            &options,
        )?)
    }
}
