//! Tells a title above a header from a narrow header above its rows.
//!
//! `Rain / town,mm / Oslo,4` and `name / Smith,John / Doe,Jane` have one shape, so the cells must
//! speak for a title. Without such evidence nothing is skipped.

use super::Field;
use super::guess::{LOOKED_AT, Reading, Sample, is_numeral};
use super::plain::Record;
use crate::rows::error::Fault;

/// How a cell starts, or that it is a number, a date or a time.
#[derive(Clone, Copy, PartialEq)]
enum Look {
    Numeral,
    Upper,
    Lower,
    Other,
}

fn look(field: &Field<'_>) -> Look {
    let text = field.text().unwrap_or_default();
    match String::from_utf8_lossy(text.trim_ascii()).chars().next() {
        _ if is_numeral(field) => Look::Numeral,
        Some(first) if first.is_uppercase() => Look::Upper,
        Some(first) if first.is_lowercase() => Look::Lower,
        _ => Look::Other,
    }
}

/// A name of a supposed header, and the filled cells below it.
struct Column<'s> {
    name: Field<'s>,
    cells: Vec<Field<'s>>,
}

impl Column<'_> {
    fn holds_numerals(&self) -> bool {
        self.cells.first().is_some_and(is_numeral)
            && 2 * self.cells.iter().filter(|cell| is_numeral(cell)).count() > self.cells.len()
    }

    fn has_a_name_unlike_its_cells(&self) -> bool {
        let name = look(&self.name);
        !self.cells.is_empty() && self.cells.iter().all(|cell| look(cell) != name)
    }

    /// Years head columns of numbers often enough to pass for names.
    fn has_a_value_for_a_name(&self) -> bool {
        let name = self.name.text().unwrap_or_default();
        let is_year = matches!(*name, [b'1', b'9', _, _] | [b'2', b'0', _, _]);
        is_numeral(&self.name) && !is_year && self.holds_numerals()
    }
}

impl Record<'_> {
    /// `,value` is how a data frame with one column and an index is saved.
    pub fn could_be_title(&self) -> bool {
        self.filled().count() < 2 && !matches!(&self.fields[..], [_, last] if last.is_filled())
    }
}

impl<'s> Sample<'s> {
    /// The reading in which `first`'s header is the start of a title above a wider header.
    pub fn below_title(&self, first: &Reading<'s>) -> Option<Reading<'s>> {
        if !first.header.could_be_title() {
            return None;
        }
        let mut reading = Reading { has_title: true, ..first.clone() };
        for _ in 0..LOOKED_AT {
            reading.at_header = reading.at_rows.clone();
            let next = self.next(&mut reading.at_rows).ok()??;
            let title = std::mem::replace(&mut reading.header, next);
            reading.is_set_off = title.width > 1 || title.filled().next().is_none();
            reading.above += 1;
            if !reading.header.could_be_title() {
                return Some(reading);
            }
        }
        None
    }

    /// `reading`, marked as unclear if its title is no more than possible, or `None` if the rows
    /// speak against it.
    pub fn weigh_title(&self, reading: Reading<'s>) -> Option<Reading<'s>> {
        let (mut rows, mut total) = (Vec::new(), 0);
        for row in self.rows(reading.at_rows.clone()) {
            rows.extend(row.filter(|row| row.width == reading.header.width));
            total += 1;
        }
        let has_full_row = rows.iter().any(|row| row.filled().count() > 1);
        if total > 0 && (!has_full_row || 2 * rows.len() < total) {
            return None;
        }
        let is_unclear = !self.has_evidence(&reading, &rows);
        (!is_unclear || 2 * rows.len() > total).then_some(Reading { is_unclear, ..reading })
    }

    /// It takes one strong sign of a title, or two weak ones.
    fn has_evidence(&self, reading: &Reading<'s>, rows: &[Record<'s>]) -> bool {
        let (header, above) = (&reading.header, self.above(reading).collect::<Vec<_>>());
        let lines: Vec<_> = above.iter().flat_map(Record::filled).filter_map(Field::text).collect();
        let words = |line: &[u8]| line.trim_ascii().split(|byte| *byte == b' ').count();
        let has_gap = above.last().is_some_and(|record| record.filled().next().is_none());
        if header.filled().count() < 2 {
            return false;
        } else if has_gap && lines.len() == 1 || lines.iter().all(|line| line.starts_with(b"# ")) {
            return true;
        }

        let named = header.fields.iter().enumerate().filter(|(_, name)| name.is_filled());
        let column = |(place, name): (usize, &Field<'s>)| {
            let cells = rows.iter().map(|row| row.fields[place]);
            Column { name: *name, cells: cells.filter(Field::is_filled).collect() }
        };
        let columns: Vec<_> = named.map(column).collect();
        if rows.is_empty() || !has_gap && columns.iter().any(Column::has_a_value_for_a_name) {
            return false;
        }
        let strong = [
            columns.iter().any(|column| !is_numeral(&column.name) && column.holds_numerals()),
            columns.iter().all(Column::has_a_name_unlike_its_cells),
        ];
        let is_heading = |line: &[u8]| {
            words(line) > 3 || words(line) > 1 && line.iter().any(|it| b"0123456789:".contains(it))
        };
        let weak = [
            has_gap,
            lines.iter().any(|line| words(line) > 1),
            lines.first().is_some_and(|line| is_heading(line)),
            columns.len() > 2,
            columns.len() > 3 && above.iter().all(|record| record.width == 1),
            columns.iter().any(Column::has_a_name_unlike_its_cells),
        ];
        strong.contains(&true) || weak.into_iter().filter(|sign| *sign).count() > 1
    }
}

impl Reading<'_> {
    pub fn unclear_title(&self) -> Fault {
        Fault::other(format!(
            "it is unclear whether this is the header, below a title, or a row; give --skip-rows {} \
             if it is the header, or else --skip-rows 0",
            self.above
        ))
        .at(self.header.line)
    }
}
