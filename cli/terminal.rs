//! Keeps stored rows from driving the terminal that shows them.

use std::io::{self, Write};

use crate::print::tame;

/// Spells out control characters other than LF and tab, and bytes that are not UTF-8.
pub struct Tamed<W> {
    out: W,
    /// The start of a character whose other bytes are still to come.
    pending: Vec<u8>,
}

impl<W> Tamed<W> {
    pub fn new(out: W) -> Self {
        Tamed { out, pending: Vec::new() }
    }
}

impl<W: Write> Write for Tamed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut all = std::mem::take(&mut self.pending);
        all.extend_from_slice(bytes);
        for chunk in all.utf8_chunks() {
            write!(self.out, "{}", self.pending.escape_ascii())?;
            for part in chunk.valid().split_inclusive(['\n', '\t']) {
                let text = part.trim_end_matches(['\n', '\t']);
                write!(self.out, "{}{}", tame(text), &part[text.len()..])?;
            }
            self.pending = chunk.invalid().to_vec();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        write!(self.out, "{}", std::mem::take(&mut self.pending).escape_ascii())?;
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_tabs_and_line_feeds_pass_however_the_bytes_are_divided() {
        let bytes = ["é\t日\x1b[2J\r\u{9b}\n".as_bytes(), b"\x9bx\xe6"].concat();
        for step in 1..=bytes.len() {
            let mut tamed = Tamed::new(Vec::new());
            bytes.chunks(step).for_each(|part| tamed.write_all(part).unwrap());
            tamed.flush().unwrap();
            assert_eq!(tamed.out, "é\t日\\u{1b}[2J\\r\\u{9b}\n\\x9bx\\xe6".as_bytes());
        }
    }
}
