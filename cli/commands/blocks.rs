//! Commands on single blocks.

use std::io::Write;
use std::path::PathBuf;

use clap::Subcommand;
use cullet_store::{Blocks, Cid, Hash, MAX_BLOCK, codec};
use serde_json::json;

use super::files;
use crate::Context;
use crate::failure::Result;
use crate::print::stdout;

#[derive(Subcommand)]
pub enum Block {
    /// Store and pin a file as one block, and print its CID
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
    Get {
        /// The block
        cid: Cid,
    },
    /// Print a block's size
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
                let mut out = stdout()?;
                out.write_all(&store.get(&cid)?)?;
                Ok(out.flush()?)
            }
            Block::Stat { cid } => {
                let stat = store.stat(&cid)?.ok_or(cullet_store::Error::Missing { cid: cid })?;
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
