//! Commands that make and tidy a store.

use clap::{ArgGroup, Args};
use cullet_fragments::{Error, Keep, Repository, Time, Written};
use cullet_store::{Compression, Hash, Options};
use indicatif::DecimalBytes;
use serde::Serialize;
use serde_json::json;

use super::private;
use crate::failure::{Failure, Result};
use crate::print::{count, notice};
use crate::{Context, STORE_FOLDER};

#[derive(Args)]
#[command(after_help = "Example: cullet init --hash sha2-256")]
pub struct Init {
    /// The hash of new datasets and blocks: blake3, or sha2-256 for IPFS clients in browsers
    #[arg(long, default_value_t)]
    hash: Hash,
    /// How blocks are kept on disk: zstd or none
    #[arg(long, default_value_t)]
    compression: Compression,
}

impl Init {
    pub fn run(self, context: &Context) -> Result<()> {
        let path = context.store.clone().unwrap_or_else(|| STORE_FOLDER.into());
        let did =
            Repository::init(&path, Options { hash: self.hash, compression: self.compression })?
                .did()?;
        context.report(&json!({ "store": path.to_string_lossy(), "did": did }), |lines, _| {
            lines.field("store", path.display())?;
            lines.field("signs as", &did)
        })
    }
}

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true))]
#[command(after_help = "Examples:
  cullet compact oil
  cullet compact --due")]
pub struct Compact {
    /// The dataset
    #[arg(group = "which")]
    name: Option<String>,
    /// Every dataset that has pending fragments
    #[arg(long, group = "which")]
    all: bool,
    /// Every dataset that is due by its `config`, as from cron
    #[arg(long, group = "which")]
    due: bool,
}

#[derive(Serialize)]
struct Compacted {
    name: String,
    #[serde(flatten)]
    written: Written,
}

impl Compact {
    pub fn run(self, context: &Context) -> Result<()> {
        let repository = context.open()?;
        if let Some(name) = &self.name {
            return context.report_write(&repository.compact(name)?);
        }
        let compact = if self.due { Repository::compact_if_due } else { Repository::compact };
        let (mut compacted, mut failure) = (Vec::new(), None);
        for name in repository.names()? {
            match compact(&repository, &name) {
                Ok(written) => {
                    written.notices.iter().for_each(|text| notice(format_args!("{name}: {text}")));
                    compacted.extend(written.committed.then_some(Compacted { name, written }))
                }
                Err(Error::NotFound(_)) => {}
                // A copy of someone else's dataset is theirs to compact.
                Err(Error::NotAllowed(_)) => {}
                Err(error) => {
                    notice(format_args!("{name} was not compacted"));
                    failure = Some(Failure::from(error));
                }
            }
        }
        context.report(&compacted, |lines, compacted| {
            compacted
                .iter()
                .try_for_each(|done| lines.field(&done.name, done.written.status.version))
        })?;
        failure.map_or(Ok(()), Err)
    }
}

#[derive(Args)]
#[command(after_help = "Example: cullet gc --dry-run")]
pub struct Gc {
    /// Say what would be freed, and free nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    vault: private::VaultFlag,
}

impl Gc {
    pub fn run(self, context: &Context) -> Result<()> {
        let vault = self.vault.open(context)?;
        let (done, strays) = vault.gc(self.dry_run)?;
        private::notice_strays(&vault, &strays);
        let report = json!({
            "dry_run": self.dry_run,
            "kept_blocks": done.kept_blocks,
            "removed_blocks": done.removed_blocks,
            "freed_bytes": done.freed_bytes,
            "vault_strays": strays,
        });
        context.report(&report, |lines, _| {
            let freed = format!(
                "{}, {}",
                count(done.removed_blocks, "block"),
                DecimalBytes(done.freed_bytes.max(0).unsigned_abs())
            );
            lines.field("kept", count(done.kept_blocks, "block"))?;
            lines.field(if self.dry_run { "would free" } else { "freed" }, freed)?;
            if done.freed_bytes < 0 {
                let grown = DecimalBytes(done.freed_bytes.unsigned_abs());
                lines.field(
                    if self.dry_run { "would grow" } else { "grew" },
                    format_args!("by {grown}"),
                )?;
            }
            Ok(())
        })
    }
}

fn parse_keep(text: &str) -> Result<Keep, &'static str> {
    let versions = text.parse().ok().filter(|versions| *versions > 0).map(Keep::Versions);
    let period = || {
        humantime::parse_duration(text)
            .ok()
            .filter(|_| text.contains(char::is_alphabetic))
            .map(Keep::Period)
    };
    // A date means its first moment here, so that the whole of that day is kept.
    let since =
        || Time::parse(&format!("{text}T00:00:00Z")).or_else(|| Time::parse(text)).map(Keep::Since);
    versions
        .or_else(since)
        .or_else(period)
        .ok_or("give a number of versions (10), a period (30d) or a date (2026-03-01)")
}

#[derive(Args)]
#[command(after_help = "Tagged states are spared. The space comes back at the next `cullet gc`.

Example: cullet prune oil --keep 30d")]
pub struct Prune {
    /// The dataset
    name: String,
    /// The history to keep: a number of versions (10), a period (30d), or all since a date or time
    #[arg(long, value_name = "WHAT", value_parser = parse_keep)]
    keep: Keep,
    /// Say what would be given up, and give up nothing
    #[arg(long)]
    dry_run: bool,
}

impl Prune {
    pub fn run(self, context: &Context) -> Result<()> {
        let repository = context.open()?;
        let prune = || repository.prune(&self.name, self.keep, self.dry_run);
        context.report(
            &super::derive::noting_keepers(&repository, &self.name, prune)?,
            |lines, pruned| {
                let (verb, starts) = if self.dry_run {
                    ("would give up", "would start")
                } else {
                    ("gave up", "starts")
                };
                let versions = count(pruned.versions_pruned, "version");
                lines.line(format_args!(
                    "{verb} {versions}; history {starts} at version {}",
                    pruned.history_starts_at
                ))
            },
        )
    }
}
