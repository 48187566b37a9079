//! Commitments, disclosures and the vault's files, for people.

use std::io;

use cullet_fragments::private::{Commitment, Disclosed, Holding, Listed, Recorded, Stray, Vault};
use indicatif::DecimalBytes;

use crate::Context;
use crate::failure::Result;
use crate::print::{Lines, count, notice};

pub(super) fn commitment_lines(lines: &mut Lines, commitment: &Commitment) -> io::Result<()> {
    lines.field("label", &commitment.label)?;
    lines.field("root", &commitment.root)?;
    lines.field("fragment", commitment.fragment)?;
    lines.field("bound to", commitment.version)?;
    lines.field("signed by", format_args!("{} at {}", commitment.author, commitment.created))?;
    commitment.message.iter().try_for_each(|message| lines.field("message", message))
}

pub(super) fn listed_lines(
    lines: &mut Lines,
    Listed { commitment, holding }: &Listed,
) -> io::Result<()> {
    commitment_lines(lines, commitment)?;
    for erasure in &commitment.erasures {
        let what = match erasure.rows.as_deref() {
            None => "all".to_owned(),
            Some([row]) => format!("row {row}"),
            Some(rows) => count(rows.len() as u64, "row"),
        };
        let why = erasure.message.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        lines.field("erased", format_args!("{what} at {}{why}", erasure.created))?;
    }
    match holding {
        Holding::Held { format, rows: Some(rows), erased_without_note: gone } => {
            if !gone.is_empty() {
                let advice = "`--json` lists them, and `private erase` publishes one";
                let gone = count(gone.len() as u64, "row");
                lines.field(
                    "erased",
                    format_args!("{gone} with no note in this dataset; {advice}"),
                )?;
            }
            lines.field("vault", format_args!("holds it: {format}, {} added", count(*rows, "row")))
        }
        Holding::Held { .. } => lines.field("vault", "holds it: opaque bytes"),
        Holding::Absent => lines.field("vault", "does not hold it"),
        Holding::Damaged { fault } => lines.field("vault", fault),
    }
}

/// What a disclosure proves, for people.
pub fn disclosed_lines(lines: &mut Lines, disclosed: &Disclosed) -> io::Result<()> {
    lines.field("row", disclosed.row.get())?;
    lines.field(
        "number",
        format_args!("{} of {}", disclosed.number, count(disclosed.rows, "row")),
    )?;
    lines.field("label", &disclosed.label)?;
    lines.field("dataset", disclosed.dataset)?;
    lines.field("bound to", disclosed.version)?;
    lines.field("fragment", disclosed.fragment)?;
    lines.field("signed by", format_args!("{} at {}", disclosed.signer, disclosed.created))
}

pub(super) fn describe(stray: &Stray) -> String {
    let whose = stray.label.as_ref().zip(stray.dataset.as_ref());
    let whose = whose.map_or("unreadable".to_owned(), |(it, of)| format!("{it:?} of {of:?}"));
    format!("{} ({whose}, {})", stray.file, DecimalBytes(stray.bytes))
}

pub fn notice_strays(vault: &Vault, strays: &[Stray]) {
    if !strays.is_empty() {
        notice(format_args!(
            "the vault {} holds {} that no dataset here commits to; see `cullet private sweep`",
            vault.path().display(),
            count(strays.len() as u64, "file")
        ));
    }
}

pub(super) fn report_added(context: &Context, vault: &Vault, added: &Recorded) -> Result<()> {
    added.notices.iter().for_each(notice);
    context.report(added, |lines, added| {
        commitment_lines(lines, &added.commitment)?;
        let what = added.private_rows.map_or("opaque bytes".to_owned(), |rows| count(rows, "row"));
        let path = vault.path().display();
        lines.field("vault", format_args!("{path} holds {what} and the only salts; back it up"))
    })
}

pub(super) fn report_erased(context: &Context, erased: &Recorded) -> Result<()> {
    context.report(erased, |lines, erased| {
        let Some(note) = erased.commitment.erasures.last().filter(|_| erased.committed) else {
            return lines.line("that was already erased; nothing was committed");
        };
        let what = erased.private_rows.map_or("all".to_owned(), |rows| count(rows, "row"));
        lines.field("erased", format_args!("{what} of {:?}", erased.commitment.label))?;
        lines.field("note", note.fragment)
    })
}
