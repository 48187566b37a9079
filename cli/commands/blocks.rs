//! Commands on blocks, pins and archives.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Args, Subcommand};
use cullet_fragments::{Did, Expected};
use cullet_store::{Blocks, Cid, Hash, MAX_BLOCK, Pin, codec};
use serde::Serialize;
use serde_json::json;

use super::files;
use crate::Context;
use crate::failure::{Failure, Result};
use crate::print::{Lines, data};

#[derive(Subcommand)]
#[command(after_help = "Example: cullet block put notes.txt")]
pub enum Block {
    /// Store and pin a file as one block, and print its CID
    #[command(after_help = "Example: cullet block put record.cbor --codec dag-cbor")]
    Put {
        /// The file, of at most 2 MiB
        #[arg(default_value = "-")]
        file: PathBuf,
        /// raw, dag-pb, dag-cbor or dag-json
        #[arg(long, default_value = "raw", value_parser = codec::from_name)]
        codec: u64,
        /// blake3 or sha2-256 [default: the store's]
        #[arg(long)]
        hash: Option<Hash>,
    },
    /// Print a block's bytes, after checking them
    #[command(after_help = "Example: cullet block get $CID > notes.txt")]
    Get {
        /// The block
        cid: Cid,
    },
    /// Print a block's size
    #[command(after_help = "Example: cullet block stat $CID")]
    Stat {
        /// The block
        cid: Cid,
    },
}

impl Block {
    pub fn run(self, context: &Context) -> Result<()> {
        let repository = context.open()?;
        let store = repository.store();
        match self {
            Block::Put { file, codec, hash } => {
                let cid = store.put_pinned(
                    hash.unwrap_or(store.options().hash),
                    codec,
                    &files::small(&file, MAX_BLOCK)?,
                )?;
                context.report(&json!({ "cid": cid.to_string() }), |lines, _| lines.line(cid))
            }
            Block::Get { cid } => {
                let mut out = data()?;
                out.write_all(&store.get(&cid)?)?;
                Ok(out.flush()?)
            }
            Block::Stat { cid } => {
                let stat = store.stat(&cid)?.ok_or(cullet_store::Error::Missing { cid })?;
                let report = json!({ "cid": cid.to_string(), "size": stat.size, "stored_size": stat.stored_size });
                context.report(&report, |lines, _| {
                    lines.field("cid", cid)?;
                    lines.field("size", stat.size)?;
                    lines.field("stored size", stat.stored_size)
                })
            }
        }
    }
}

#[derive(Subcommand)]
#[command(after_help = "Example: cullet pin add $CID")]
pub enum Pins {
    /// Keep a block, and all that it links to, from `gc`
    #[command(after_help = "Example: cullet pin add $CID --direct")]
    Add {
        /// The block
        cid: Cid,
        /// Keep only the block itself
        #[arg(long)]
        direct: bool,
    },
    /// Remove a pin; the blocks go at the next `gc`
    #[command(after_help = "Example: cullet pin rm $CID")]
    Rm {
        /// The block
        cid: Cid,
    },
    /// List the pins
    #[command(after_help = "Example: cullet pin ls")]
    Ls,
}

#[derive(Serialize)]
struct Pinned {
    cid: String,
    #[serde(rename = "type")]
    kind: &'static str,
}

impl Pinned {
    fn new((cid, pin): (Cid, Pin)) -> Self {
        let kind = match pin {
            Pin::Direct => "direct",
            Pin::Partial => "partial",
            Pin::Recursive => "recursive",
        };
        Pinned { cid: cid.to_string(), kind }
    }

    fn line(lines: &mut Lines, pinned: &Self) -> io::Result<()> {
        lines.line(format_args!("{} {}", pinned.cid, pinned.kind))
    }
}

impl Pins {
    pub fn run(self, context: &Context) -> Result<()> {
        let repository = context.open()?;
        let store = repository.store();
        match self {
            Pins::Add { cid, direct } => {
                let wanted = if direct { Pin::Direct } else { Pin::Recursive };
                store.pin(&cid, wanted)?;
                context.report(
                    &Pinned::new((cid, store.pinned(&cid)?.unwrap_or(wanted))),
                    Pinned::line,
                )
            }
            Pins::Rm { cid } if store.unpin(&cid)? => context
                .report(&json!({ "cid": cid.to_string() }), |lines, _| {
                    lines.line(format_args!("unpinned {cid}"))
                }),
            Pins::Rm { cid } => Err(Failure::Refused(format!(
                "{cid} is not pinned; `cullet pin ls` lists the pins"
            ))),
            Pins::Ls => {
                let pins: Vec<_> = store.pins()?.into_iter().map(Pinned::new).collect();
                context.report(&pins, |lines, pins| {
                    pins.iter().try_for_each(|pinned| Pinned::line(lines, pinned))
                })
            }
        }
    }
}

#[derive(Args)]
#[command(after_help = "Example: cullet import oil.car --name oil")]
pub struct Import {
    /// The CARv1 or CARv2 archive, or - for standard input
    #[arg(value_name = "CAR")]
    file: PathBuf,
    /// Verify the dataset in it and restore it under this name, with its history
    #[arg(long)]
    name: Option<String>,
    /// With --name, refuse it unless its owners derive from this key
    #[arg(long, value_name = "DID", requires = "name")]
    trust: Option<Did>,
    /// Store its blocks without pinning its roots: to take a partial archive, or to heal damage
    #[arg(long, conflicts_with = "name")]
    no_pin: bool,
}

impl Import {
    pub fn run(self, context: &Context) -> Result<()> {
        let archive = files::reader(&self.file)?;
        let repository = context.open_or_init()?;
        if let Some(name) = &self.name {
            let expected = Expected { trust: self.trust, ..Expected::default() };
            return context.report(
                &repository.restore_expecting(name, archive, &expected)?,
                |lines, restored| super::provenance::verified_lines(lines, &restored.verified),
            );
        }
        let imported = match repository.store().import_car(archive, !self.no_pin) {
            Err(cullet_store::Error::Missing { cid }) => Err(Failure::Refused(format!(
                "the archive lacks block {cid}, which its roots need; --no-pin takes it all the same"
            ))),
            imported => Ok(imported?),
        }?;
        context.report(&imported, |lines, imported| {
            imported.roots.iter().try_for_each(|root| lines.field("root", root))?;
            lines.field("blocks", imported.blocks)
        })
    }
}
