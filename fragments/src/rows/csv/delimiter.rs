//! Chooses among the delimiters that divide a header, and refuses to toss a coin.

use super::guess::{Reading, Sample};
use super::plain::Record;
use crate::rows::Delimiter;
use crate::rows::error::Fault;

impl Record<'_> {
    /// Whether it looks cut in mid-phrase, as `Price, EUR` and `speed[m,s]` do at the comma.
    fn cuts_a_phrase(&self) -> bool {
        self.fields.iter().enumerate().any(|(place, field)| {
            let count = |marks: &[u8]| field.0.iter().filter(|it| marks.contains(it)).count();
            place > 0 && field.0.starts_with(b" ") || count(b"([{") != count(b")]}")
        })
    }

    /// Whether each delimiter could be punctuation: before a space, or between digits.
    fn could_be_uncut(&self) -> bool {
        self.fields.windows(2).all(|pair| {
            let sides = (pair[0].0.last(), pair[1].0.first());
            matches!(sides, (_, Some(b' ')) | (Some(b'0'..=b'9'), Some(b'0'..=b'9')))
        })
    }

    fn has_stray_quote(&self) -> bool {
        self.fields.iter().any(|field| !field.0.starts_with(b"\"") && field.0.contains(&b'"'))
    }
}

fn ambiguous(one: &Reading<'_>, other: &Reading<'_>) -> Fault {
    let [a, b] = [one, other].map(|reading| Delimiter(reading.delimiter()));
    Fault::other(format!("the delimiter could be {a} or {b}; say which with --delimiter"))
        .at(one.header.line)
}

impl<'s> Sample<'s> {
    /// The header and the first rows that are well formed.
    fn records(&self, reading: &Reading<'s>) -> impl Iterator<Item = Record<'s>> {
        self.rows(reading.at_header.clone()).flatten()
    }

    /// For each of the first rows, whether it is as wide as the header.
    fn fitting(&self, reading: &Reading<'s>) -> impl Iterator<Item = bool> {
        let width = reading.header.width;
        self.rows(reading.at_rows.clone()).map(move |row| row.is_some_and(|row| row.width == width))
    }

    /// Whether `other`'s delimiter is surely just text in the cells of `reading`.
    fn outweighs(&self, reading: &Reading<'s>, other: &Reading<'s>) -> bool {
        let (header, rival) = (&reading.header, &other.header);
        if header.width <= rival.width || header.cuts_a_phrase() {
            return false;
        }
        // Any cell may hold a comma, so it takes more commas than the rival has cells.
        rival.cuts_a_phrase()
            || reading.delimiter() == b','
                && header.width - 1 > rival.width
                && !self.records(reading).all(|record| record.could_be_uncut())
    }

    /// Chooses among readings with different delimiters. The first is the format's own.
    pub fn choose(&self, mut readings: Vec<Reading<'s>>) -> Result<Option<Reading<'s>>, Fault> {
        readings.retain(|reading| reading.header.width > 1);
        let Some(top) = readings.iter().map(|reading| reading.header.line).min() else {
            return Ok(None);
        };
        // A delimiter that only fits further down would make a title of a ragged file's header.
        readings.retain(|reading| reading.header.line == top || reading.is_set_off);
        if readings.len() == 1 {
            return Ok(readings.pop());
        }
        let (mut fitting, ragged): (Vec<_>, Vec<_>) =
            readings.into_iter().partition(|reading| self.fitting(reading).all(|fits| fits));
        let Some(top) = fitting.iter().map(|reading| reading.header.line).min() else {
            return Ok(ragged.into_iter().rev().max_by_key(|reading| reading.header.width));
        };
        fitting.retain(|reading| reading.header.line == top);
        let keeps_quotes = |it: &Reading<'s>| !self.records(it).any(|row| row.has_stray_quote());
        if fitting.iter().any(keeps_quotes) {
            fitting.retain(keeps_quotes);
        }
        let chosen = if let [only] = &fitting[..] { only } else { self.break_tie(&fitting)? };

        // One bad row must not hand the file to the commas in its text.
        let is_rival = |other: &&Reading<'s>| {
            other.header.line == top
                && !other.header.cuts_a_phrase()
                && self.fitting(other).map(|fits| if fits { 1 } else { -1 }).sum::<i32>() >= 0
        };
        match ragged.iter().find(is_rival).filter(|_| chosen.header.cuts_a_phrase()) {
            Some(rival) => Err(ambiguous(chosen, rival)),
            None => Ok(Some(chosen.clone())),
        }
    }

    /// The sniffer always has an answer, so it is believed only where the cells bear it out.
    fn break_tie<'r>(&self, tied: &'r [Reading<'s>]) -> Result<&'r Reading<'s>, Fault> {
        let table = &self.bytes[tied[0].at_header.at..];
        let sniffed = csv_nose::Sniffer::new().sniff_bytes(table).map(|it| it.dialect.delimiter);
        let is_sniffed = |it: &Reading<'s>| sniffed.as_ref().ok() == Some(&it.delimiter());
        let is_clear = |it: &&Reading<'s>| {
            is_sniffed(it)
                && tied.iter().all(|other| is_sniffed(other) || self.outweighs(it, other))
        };
        tied.iter().find(is_clear).ok_or_else(|| ambiguous(&tied[0], &tied[1]))
    }
}
