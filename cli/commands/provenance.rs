//! Commands that show that a dataset is what it claims to be.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use clap::{ArgGroup, Args};
use cullet_fragments::{
    Derivations, Did, Error, Expected, Proven, Question, Standing, Verified, VerifiedFile,
    VerifiedInput, verify_file_with,
};
use cullet_pipeline::Replays;
use cullet_store::Cid;
use indicatif::DecimalBytes;
use serde_json::json;

use super::files;
use super::private::disclosed_lines;
use crate::Context;
use crate::failure::Result;
use crate::print::{Lines, count};
use crate::progress::Progress;

#[derive(Args)]
#[command(
    group = ArgGroup::new("what").required(true),
    after_help = "Examples:\n  cullet verify oil --since $CID\n  cullet verify --file oil.car --trust $DID"
)]
pub struct Verify {
    /// The state to verify, with all the history before it
    #[arg(value_name = "REF", group = "what")]
    reference: Option<String>,
    /// An archive, a proof or a disclosure, which is checked with no store
    #[arg(long, value_name = "CAR", group = "what")]
    file: Option<PathBuf>,
    /// An owner's key that you know from elsewhere; the present owners must derive from it
    #[arg(long, value_name = "DID")]
    trust: Option<Did>,
    /// A head that you verified before, or an authority entry: checks only what is new, and fails
    /// on a rollback or a fork. May be repeated
    #[arg(long, value_name = "CID")]
    since: Vec<Cid>,
    /// Also run a derived dataset's queries again, and verify the states that they read
    #[arg(long, conflicts_with = "file")]
    recursive: bool,
}

impl Verify {
    pub fn run(self, context: &Context) -> Result<()> {
        let expected = Expected { trust: self.trust, since: self.since };
        let Some(path) = &self.file else {
            let reference = self.reference.unwrap_or_default();
            let repository = context.open()?;
            let progress =
                Progress::new(repository.state(&reference).ok().map(|it| it.size_hint()));
            let repository = repository.with_progress(Arc::new(move |bytes| progress.reach(bytes)));
            let verified = if self.recursive {
                let engine = cullet_query::query_engine(&repository);
                let replayers = [&Derivations(&engine) as _, &Replays::of(&repository) as _];
                repository.verify_recursively(&reference, &expected, &replayers)
            } else {
                repository.verify(&reference, &expected)
            };
            // It holds the progress bar, which must be gone before the report.
            drop(repository);
            return context.report(&verified?, verified_lines);
        };
        let file =
            verify_file_with(files::watched_reader(path)?, &expected, &cullet_query::indexers())?;
        context.report(&file, |lines, file| match file {
            VerifiedFile::Archive(verified) => verified_lines(lines, verified),
            VerifiedFile::Proof(proven) => {
                proven_lines(lines, proven)?;
                lines.line(proven.standing.verdict())
            }
            VerifiedFile::Disclosure(disclosed) => {
                disclosed_lines(lines, disclosed)?;
                disclosed.owners.iter().try_for_each(|owner| lines.field("owner", owner))?;
                trust_line(lines, disclosed.trusted.as_ref())?;
                lines.line("verified")
            }
        })
    }
}

#[derive(Args)]
#[command(
    group = ArgGroup::new("which").required(true),
    after_help = "Examples:\n  cullet prove oil --key 2026-03-02 -o row.car\n  cullet verify --file row.car\n\n\
A proof also reveals the rows stored next to its own, and pending changes."
)]
pub struct Prove {
    /// The state that the row is in
    #[arg(value_name = "REF")]
    reference: String,
    /// The row's number, from 0
    #[arg(long, value_name = "N", group = "which")]
    row: Option<u64>,
    /// The row's key, one value for each of its columns. If no row has it, that is what is proved
    #[arg(long, value_name = "V", group = "which", num_args = 1.., allow_negative_numbers = true)]
    key: Vec<String>,
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

impl Prove {
    pub fn run(self, context: &Context) -> Result<()> {
        let question = self.row.map_or(Question::Key(self.key), Question::Row);
        let proof = context.open()?.state(&self.reference)?.prove(&question)?;
        let path = Some(&*self.output).filter(|path| !files::is_standard(path));
        files::write_whole(path, None, |out| out.write_all(&proof.file).map_err(Error::Output))?;
        let Some(path) = path else { return Ok(()) };
        context.report(&proof, |lines, proof| {
            answer_lines(lines, &proof.proven)?;
            lines.field("head", proof.proven.status.head)?;
            let size = DecimalBytes(proof.file.len() as u64);
            lines.field("proof", format_args!("{} ({size})", path.display()))
        })
    }
}

fn answer_lines(lines: &mut Lines, proven: &Proven) -> io::Result<()> {
    if !proven.key.is_empty() {
        lines.field("key", json!(proven.key))?;
    }
    match (&proven.row, proven.position) {
        (Some(row), Some(position)) => {
            lines.field("row", row)?;
            lines.field("number", position)
        }
        _ => lines.field("row", "none: no row has this key"),
    }
}

fn proven_lines(lines: &mut Lines, proven: &Proven) -> io::Result<()> {
    answer_lines(lines, proven)?;
    lines.status(&proven.status)?;
    lines.field("dated", format_args!("{} (as its author claims)", proven.created))?;
    standing_lines(lines, &proven.standing)?;
    proven.signers.iter().try_for_each(|did| lines.field("signed by", who(&proven.standing, did)))
}

fn who(standing: &Standing, did: &Did) -> String {
    format!("{did} ({})", standing.role_of(did))
}

fn trust_line(lines: &mut Lines, trusted: Option<&Did>) -> io::Result<()> {
    match trusted {
        Some(did) => lines.field("trust", format_args!("the signers derive from {did}")),
        None => {
            lines.field("trust", "none: the signer is only claimed; --trust DID pins the owner")
        }
    }
}

fn standing_lines(lines: &mut Lines, standing: &Standing) -> io::Result<()> {
    lines.field("dataset", standing.dataset)?;
    lines.field("authority", standing.authority)?;
    standing.owners.iter().try_for_each(|owner| lines.field("owner", owner))?;
    standing.writers.iter().try_for_each(|writer| lines.field("writer", writer))?;
    trust_line(lines, standing.trusted.as_ref())?;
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
    let who = |did| who(standing, did);
    if let Some(exported) = &verified.exported {
        lines.field("signed head", exported.signed_head)?;
        lines.field("exported by", who(&exported.exported_by))?;
    }
    lines.status(&verified.status)?;
    standing_lines(lines, standing)?;
    verified.signers.iter().try_for_each(|signer| lines.field("signed by", who(signer)))?;
    verified.since.iter().try_for_each(|known| lines.field("follows", known))?;
    lines.field(
        "checked",
        verified.checked().map(|(number, noun)| count(number, noun)).join(", "),
    )?;
    lines.field("history", verified.history_in_words())?;
    unreplayed_lines(lines, verified, "")?;
    for index in &verified.unchecked_indexes {
        lines.field("not checked", format_args!("the index {index}"))?;
    }
    if let Some(recursion) = &verified.recursion {
        lines.field("replayed", count(recursion.replayed, "derived version"))?;
        for VerifiedInput { reference, verified } in &recursion.inputs {
            lines.field("input", format_args!("{reference} = {}", verified.status.head))?;
            let mut owners = verified.standing.owners.iter();
            owners.try_for_each(|owner| lines.field("  owner", owner))?;
            lines.field("  history", verified.history_in_words())?;
            unreplayed_lines(lines, verified, "  ")?;
            lines.field("  result", verified.verdict())?;
        }
    }
    lines.line(verified.verdict())
}

fn unreplayed_lines(lines: &mut Lines, verified: &Verified, indent: &str) -> io::Result<()> {
    let name = format!("{indent}not replayed");
    verified.unreplayed_in_words().try_for_each(|words| lines.field(&name, words))
}
