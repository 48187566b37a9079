//! Commands about who wrote a dataset, and whether it is what it claims to be.

use std::io;
use std::path::PathBuf;

use clap::{ArgGroup, Args};
use cullet_fragments::{Did, Expected, History, Standing, Verified, VerifiedFile, verify_file};
use cullet_store::Cid;

use super::files;
use crate::Context;
use crate::failure::Result;
use crate::print::{Lines, count};

#[derive(Args)]
#[command(
    group = ArgGroup::new("what").required(true),
    after_help = "Examples:\n  cullet verify oil --since bafyr4i...\n  cullet verify --file oil.car --trust did:key:z6Mk..."
)]
pub struct Verify {
    /// The state to verify, with all the history before it
    #[arg(value_name = "REF", group = "what")]
    reference: Option<String>,
    /// An archive or a proof, which is checked with no store
    #[arg(long, value_name = "CAR", group = "what")]
    file: Option<PathBuf>,
    /// An owner's key that you know from elsewhere; the present owners must derive from it
    #[arg(long, value_name = "DID")]
    trust: Option<Did>,
    /// A head that you verified before, or an authority entry: checks only what is new, and fails
    /// on a rollback or a fork. May be repeated
    #[arg(long, value_name = "CID")]
    since: Vec<Cid>,
}

impl Verify {
    pub fn run(self, context: &Context) -> Result<()> {
        let expected = Expected { trust: self.trust, since: self.since };
        let Some(path) = &self.file else {
            let reference = self.reference.unwrap_or_default();
            return context.report(&context.open()?.verify(&reference, &expected)?, verified_lines);
        };
        context.report(&verify_file(files::reader(path)?, &expected)?, |lines, file| match file {
            VerifiedFile::Archive(verified) => verified_lines(lines, verified),
        })
    }
}

fn role(standing: &Standing, did: &Did) -> &'static str {
    match standing.owners.contains(did) {
        true => "an owner",
        false if standing.may_write(did) => "a writer",
        false => "not a writer now",
    }
}

fn standing_lines(lines: &mut Lines, standing: &Standing) -> io::Result<()> {
    lines.field("dataset", standing.dataset)?;
    lines.field("authority", standing.authority)?;
    standing.owners.iter().try_for_each(|owner| lines.field("owner", owner))?;
    standing.writers.iter().try_for_each(|writer| lines.field("writer", writer))?;
    match &standing.trusted {
        Some(did) => lines.field("trust", format_args!("the owners derive from {did}"))?,
        None => lines.field(
            "trust",
            "none: who signed is only claimed, as anyone can make a key; --trust DID pins the owner",
        )?,
    }
    match (standing.superseded, standing.confirmed) {
        (false, _) => Ok(()),
        (true, true) => lines.field("note", "the dataset has a later state than this one"),
        (true, false) => lines.field(
            "warning",
            "the dataset has a later state, and nothing here shows that this one led to it",
        ),
    }
}

pub fn verified_lines(lines: &mut Lines, verified: &Verified) -> io::Result<()> {
    let standing = &verified.standing;
    let who = |did| format!("{did} ({})", role(standing, did));
    if let Some(exported) = &verified.exported {
        lines.field("signed head", exported.signed_head)?;
        lines.field("exported by", who(&exported.exported_by))?;
    }
    lines.status(&verified.status)?;
    standing_lines(lines, standing)?;
    verified.signers.iter().try_for_each(|signer| lines.field("signed by", who(signer)))?;
    verified.since.iter().try_for_each(|known| lines.field("follows", known))?;
    let checked = [
        (verified.versions, "version"),
        (verified.changes, "change fragment"),
        (verified.indexes, "index fragment"),
        (verified.private, "private fragment"),
        (verified.blocks, "block"),
    ];
    lines.field("checked", checked.map(|(number, noun)| count(number, noun)).join(", "))?;
    let height = verified.history_starts_at;
    let history = match verified.history {
        History::Whole => "whole, from version 1".to_owned(),
        History::Pruned => format!("starts at version {height}; an owner pruned the earlier ones"),
        History::Shallow => {
            format!("starts at version {height} in this copy; no owner vouches for that cut")
        }
    };
    lines.field("history", history)?;
    for version in &verified.unreplayed {
        let (height, author) = (version.height, who(&version.author));
        lines.field(
            "not replayed",
            format_args!("version {height} rests on the word of {author}"),
        )?;
    }
    match verified.history {
        History::Shallow => lines.line("verified, without its earlier history"),
        _ => lines.line("verified"),
    }
}
