//! The fast CSV paths against the plain parser, and both against the csv crate.

use super::*;
use crate::rows::csv::lexer::LastRecord;
use crate::rows::csv::rewrite::Rewrite;
use crate::rows::csv::scan::{Check, NthRow, RowEnds};
use crate::rows::csv::squeeze::Squeeze;
use crate::rows::csv::{Dialect, plain};
use crate::rows::simd::Level;
use crate::rows::syntax::Rows;

const ALPHABET: &[u8] = b"\"\"\",,;\n\r x";

/// Saves a table with needless quotes, stray quotes and mixed line ends, and gives each row's line.
fn save(rng: &mut Rng, header: &[String], cells: &Cells, delimiter: char) -> (String, Vec<u64>) {
    let header = header.iter().cloned().map(Some).collect();
    let (mut text, mut lines, mut line) = (String::new(), Vec::new(), 1);
    for row in [&header].into_iter().chain(cells) {
        let fields = row.iter().map(|cell| match cell {
            None => String::new(),
            Some(cell) => {
                let must_quote = cell.is_empty()
                    || cell.starts_with('"')
                    || cell.contains([delimiter, '\r', '\n']);
                if must_quote || rng.u8(..3) == 0 {
                    format!("\"{}\"", cell.replace('"', "\"\""))
                } else {
                    cell.clone()
                }
            }
        });
        let record = fields.collect::<Vec<_>>().join(&delimiter.to_string());
        lines.push(line);
        line += 1 + record.matches('\n').count() as u64;
        text += &record;
        // After a CR, an LF alone would end no line of its own.
        text += ["\r\n", "\r", "\n"][rng.usize(..if text.ends_with('\r') { 2 } else { 3 })];
    }
    (text, lines.split_off(1))
}

fn dialect(width: usize, delimiter: u8) -> Dialect {
    Dialect {
        delimiter,
        names: vec![String::new(); width],
        order: (0..width).collect(),
        ..Dialect::default()
    }
}

#[test]
fn any_spelling_gives_the_same_rows_however_it_is_divided() {
    for mut rng in seeds(250) {
        let (layout, cells) = random_cells(&mut rng);
        let delimiter = [',', ',', ';', '\t'][rng.usize(..4)];
        let mut order: Vec<_> = (0..layout.columns.len()).collect();
        if rng.bool() {
            rng.shuffle(&mut order);
        }
        let header: Vec<_> = order.iter().map(|place| layout.columns[*place].clone()).collect();
        let moved = cells.iter().map(|row| order.iter().map(|at| row[*at].clone()).collect());
        let (text, lines) = save(&mut rng, &header, &moved.collect(), delimiter);

        let case = file("t.csv", &text).exact().onto(layout.clone());
        let read = case.with(|it| it.delimiter = Some(Delimiter(delimiter as u8))).read();
        assert_eq!(read.rows, canonical_rows(&layout, &cells), "{text:?}");
        assert_eq!(read.lines, lines, "{text:?}");
    }
}

#[test]
fn the_csv_crate_reads_the_same_cells() {
    for mut rng in seeds(250) {
        let (layout, cells) = random_cells(&mut rng);
        if layout.columns.len() == 1 {
            // The csv crate skips empty lines, which here are nulls.
            continue;
        }
        let (text, _) = save(&mut rng, &layout.columns, &cells, ',');
        let read = file("t.csv", &text).exact().in_batches(rng.usize(1..200)).unwrap();
        let rows = (0..).map_while(|n| layout.nth_row(&read.rows, n));
        let ours: Vec<Vec<_>> = rows
            .map(|place| {
                layout
                    .cells(&read.rows[place])
                    .into_iter()
                    .map(|(_, cell)| match cell {
                        Cell::Text(text) => text.into_owned(),
                        _ => String::new(),
                    })
                    .collect()
            })
            .collect();
        for spelling in [text, read.body()] {
            let mut reader = ::csv::Reader::from_reader(spelling.as_bytes());
            assert_eq!(reader.headers().unwrap(), &read.layout.columns);
            assert_eq!(reader.records().map(Result::unwrap).collect::<Vec<_>>(), ours);
        }
    }
}

#[test]
fn every_level_accepts_exactly_what_the_plain_parser_leaves_unchanged() {
    let mut accepted = 0;
    for mut rng in seeds(2000) {
        let (layout, cells) = random_cells(&mut rng);
        let (mut bytes, width) = (canonical_rows(&layout, &cells), layout.columns.len());
        mutate(&mut rng, &mut bytes, ALPHABET);
        if str::from_utf8(&bytes).is_err() {
            assert_eq!(layout.check(&bytes, &mut Vec::new()), Err(NotCanonical));
            continue;
        }
        let mut rows = Rows::default();
        let is_valid = plain::convert(&dialect(width, b','), &bytes, 1, &mut rows).fault.is_none();
        let is_canonical = is_valid && rows.bytes == bytes;
        accepted += usize::from(is_canonical);
        for level in Level::available() {
            let (bytes, mut checked, mut found) = (&bytes[..], Vec::new(), Vec::new());
            let verdict = level.run(Check { bytes, width, ends: &mut checked });
            assert_eq!(verdict, is_canonical, "{level:?} {}", bytes.escape_ascii());
            level.run(RowEnds::<true> { bytes, ends: &mut found });
            if is_canonical {
                assert_eq!((&checked, &found), (&rows.ends, &rows.ends));
                let n = rng.usize(..=found.len());
                let start = n.checked_sub(1).map_or(0, |before| found[before] as usize);
                let expected = found.get(n).map(|end| start..*end as usize);
                assert_eq!(level.run(NthRow::<true> { bytes, n }), expected);
            }
        }
    }
    assert!(accepted > 200, "only {accepted} cases were canonical");
}

#[test]
fn every_level_respells_and_cuts_as_the_plain_parser_does() {
    for mut rng in seeds(1500) {
        let (layout, cells) = random_cells(&mut rng);
        let delimiter = if rng.bool() { b',' } else { b';' };
        let mut bytes = save(&mut rng, &layout.columns, &cells, delimiter.into()).0.into_bytes();
        let is_mutated = rng.bool();
        if is_mutated {
            mutate(&mut rng, &mut bytes, ALPHABET);
        }
        let mut dialect = dialect(layout.columns.len(), delimiter);
        dialect.empty_is_null = rng.u8(..4) == 0;
        dialect.skips_empty_rows = layout.columns.len() > 1 && rng.bool();
        if rng.u8(..4) == 0 {
            rng.shuffle(&mut dialect.order);
        }
        let mut expected = Rows::default();
        let converted = plain::convert(&dialect, &bytes, 1, &mut expected);
        let prefix = &bytes[..rng.usize(..=bytes.len())];
        for level in Level::available().filter(|_| str::from_utf8(&bytes).is_ok()) {
            let mut rows = Rows::default();
            match level.run(Rewrite { dialect: &dialect, chunk: &bytes, rows: &mut rows }) {
                None => assert!(is_mutated, "{level:?} {}", bytes.escape_ascii()),
                Some(skipped) => {
                    assert!(converted.fault.is_none(), "{level:?} {}", bytes.escape_ascii());
                    assert_eq!((&rows, skipped), (&expected, converted.skipped));
                }
            }
            if dialect.order.is_sorted() && !dialect.skips_empty_rows {
                let mut out = Vec::new();
                let is_done =
                    level.run(Squeeze { dialect: &dialect, chunk: &bytes, out: &mut out })
                        && layout.check(&out, &mut Vec::new()).is_ok();
                let is_right = converted.fault.is_none() && out == expected.bytes;
                assert!(
                    if is_done { is_right } else { is_mutated },
                    "{level:?} {}",
                    bytes.escape_ascii()
                );
            }
            let cut = level.run(LastRecord { bytes: prefix, delimiter, is_sheet: false });
            assert_eq!(cut, dialect.cut(prefix));
        }
    }
}

#[test]
fn a_damaged_file_gives_one_result_however_it_is_divided() {
    for mut rng in seeds(250) {
        let (layout, cells) = random_cells(&mut rng);
        let mut bytes = save(&mut rng, &layout.columns, &cells, ',').0.into_bytes();
        mutate(&mut rng, &mut bytes, ALPHABET);
        if let Ok(read) = file("t.csv", bytes).try_read() {
            file("t.csv", read.body()).exact().gives(&read.body());
        }
    }
}

#[test]
fn more_rows_than_a_scan_gathers_at_once_are_all_found() {
    let (bytes, mut ends) = (vec![b'\n'; 5000], Vec::new());
    table("a").check(&bytes, &mut ends).unwrap();
    assert_eq!(ends, (1..=5000).collect::<Vec<_>>());
    JSON.row_ends(&bytes, &mut ends);
    assert_eq!(ends, (1..=5000).collect::<Vec<_>>());
}
