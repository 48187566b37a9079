//! Commands that make, tidy and check a store.

use clap::{ArgGroup, Args};
use cullet_fragments::{Error, Repository, Written};
use cullet_store::{Compression, Hash, Options};
use serde::Serialize;
use serde_json::json;

use crate::failure::{Failure, Result};
use crate::print::{count, notice};
use crate::{Context, STORE_FOLDER};

#[derive(Args)]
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

pub fn token(context: &Context) -> Result<()> {
    let token = context.open()?.token()?;
    context.report(&json!({ "token": token }), |lines, _| lines.line(&token))
}

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true))]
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
                    compacted.extend(written.committed.then_some(Compacted { name, written }))
                }
                Err(Error::NotFound(_)) => {}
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
pub struct Verify {
    /// The state to verify, with all the history before it
    #[arg(value_name = "REF")]
    reference: String,
}

impl Verify {
    pub fn run(self, context: &Context) -> Result<()> {
        context.report(&context.open()?.state(&self.reference)?.verify()?, |lines, verified| {
            lines.status(&verified.status)?;
            let checked = [
                (verified.versions, "version"),
                (verified.changes, "change fragment"),
                (verified.indexes, "index fragment"),
                (verified.blocks, "block"),
            ];
            lines.field("checked", checked.map(|(number, noun)| count(number, noun)).join(", "))?;
            match verified.history_starts_at {
                1 => lines.field("history", "whole, from version 1")?,
                height => lines.field(
                    "history",
                    format_args!(
                        "starts at version {height}; earlier ones were pruned or not copied"
                    ),
                )?,
            }
            verified.owners.iter().try_for_each(|owner| {
                lines.field("owner", format_args!("{owner} (as the dataset claims)"))
            })?;
            verified.signers.iter().try_for_each(|signer| lines.field("signed by", signer))?;
            lines.line("verified")
        })
    }
}
