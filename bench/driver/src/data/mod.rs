//! Seeded tables. A row depends only on its shape and number, so a short file is a prefix of a long
//! one, and a timing can work out what any row must be without reading the file.

mod words;

use std::collections::HashSet;
use std::fmt::Write as _;
use std::io::{self, Write};
use std::iter;
use std::ops::Range;

use fastrand::Rng;
use jiff::Timestamp;

use words::Vocabulary;

const SENSOR_COLUMNS: [&str; 8] =
    ["id", "ts", "sensor", "value", "temperature", "count", "category", "note"];
const CATEGORIES: [&str; 8] =
    ["pollen", "water", "seismic", "noise", "traffic", "power", "light", "weather"];
const SENSORS: u64 = 5000;
const WIDE_COLUMNS: usize = 500;
const LONG_ROW_BYTES: usize = 1_000_000;
/// 2025-01-01T00:00:00Z. Ten million rows fill that year.
const FIRST_SECOND: i64 = 1_735_689_600;
const MICROS_PER_ROW: u64 = 3_153_600;

/// What a table holds and how it is spelled.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Shape {
    /// The reference: sensor readings with LF and quotes only where needed.
    Sensors,
    /// The readings with CRLF after each row.
    Crlf,
    /// The readings with semicolons between cells.
    Semicolons,
    /// The readings with every cell quoted.
    Quoted,
    /// The readings as JSON Lines.
    JsonLines,
    /// The readings with notes in other scripts.
    NonAscii,
    /// The readings with random text for an id.
    TextKeys,
    /// 500 numeric columns.
    Wide,
    /// Rows of 8 bytes.
    ShortRows,
    /// Rows of 1 MB.
    LongRows,
}

/// Makes the rows of one shape.
pub struct Table {
    shape: Shape,
    vocabulary: Vocabulary,
}

impl Table {
    /// Prepares the vocabulary, which takes a few milliseconds.
    pub fn new(shape: Shape) -> Self {
        let alphabet = if shape == Shape::NonAscii { &words::MIXED_SCRIPTS } else { &words::LATIN };
        Self { shape, vocabulary: Vocabulary::new(alphabet) }
    }

    /// Writes the header and then `rows`.
    pub fn write(&self, rows: Range<u64>, mut out: impl Write) -> io::Result<()> {
        out.write_all(self.header().as_bytes())?;
        for number in rows {
            out.write_all(self.row(number).as_bytes())?;
        }
        out.flush()
    }

    /// The header line, which JSON Lines does not have.
    pub fn header(&self) -> String {
        let names: Vec<String> = match self.shape {
            Shape::JsonLines => return String::new(),
            Shape::Wide => (0..WIDE_COLUMNS).map(|column| format!("c{column}")).collect(),
            Shape::ShortRows => vec!["x".into(), "y".into()],
            Shape::LongRows => vec!["id".into(), "text".into()],
            _ => SENSOR_COLUMNS.map(String::from).into(),
        };
        self.csv_line(&names)
    }

    /// Row `number` with its line end.
    pub fn row(&self, number: u64) -> String {
        let rng = &mut row_rng(number);
        match self.shape {
            Shape::JsonLines => json_line(&self.reading(number, rng)),
            Shape::ShortRows => format!("{},{}\n", rng.u32(100..1000), rng.u32(100..1000)),
            Shape::Wide => {
                let cells: Vec<_> =
                    (0..WIDE_COLUMNS).map(|_| decimal(rng.i64(0..10_000), 1)).collect();
                self.csv_line(&cells)
            }
            Shape::LongRows => {
                let mut text = String::new();
                while text.len() < LONG_ROW_BYTES {
                    text += &self.note(rng);
                    text += ". ";
                }
                self.csv_line(&[number.to_string(), text])
            }
            _ => self.csv_line(&self.reading(number, rng)),
        }
    }

    /// Writes the header and `count` readings drawn from the first `among`, each with a longer note
    /// that names `seed`.
    pub fn write_corrections(
        &self,
        count: usize,
        among: u64,
        seed: u64,
        mut out: impl Write,
    ) -> io::Result<()> {
        let mut rng = Rng::with_seed(seed);
        let mut drawn = HashSet::new();
        out.write_all(self.header().as_bytes())?;
        let numbers = iter::repeat_with(|| rng.u64(..among)).filter(|&number| drawn.insert(number));
        for number in numbers.take(count.min(among as usize)) {
            let mut cells = self.reading(number, &mut row_rng(number));
            let [.., note] = &mut cells;
            let _ = write!(note, " (corrected {seed})");
            out.write_all(self.csv_line(&cells).as_bytes())?;
        }
        out.flush()
    }

    fn reading(&self, number: u64, rng: &mut Rng) -> [String; 8] {
        let id = match self.shape {
            // Twenty letters and digits are 119 bits: two rows never meet by chance.
            Shape::TextKeys => (0..20).map(|_| rng.alphanumeric()).collect(),
            _ => number.to_string(),
        };
        let micros = number * MICROS_PER_ROW + rng.u64(..MICROS_PER_ROW / 2);
        let time = Timestamp::from_second(FIRST_SECOND + (micros / 1_000_000) as i64)
            .unwrap_or(Timestamp::MAX);
        [
            id,
            time.to_string(),
            format!("sensor-{:06x}", row_rng(rng.u64(..SENSORS)).u32(..1 << 24)),
            decimal(rng.i64(0..100_000), 2),
            decimal(rng.i64(-10_000..20_000) + rng.i64(0..25_000), 3),
            rng.u32(..100_000).to_string(),
            CATEGORIES[rng.usize(..CATEGORIES.len())].into(),
            self.note(rng),
        ]
    }

    /// Two to five words; 10% of notes hold a comma, 1% a line break and 0.5% quotes.
    fn note(&self, rng: &mut Rng) -> String {
        let first = self.vocabulary.draw(rng);
        let mut note = match rng.u32(..1000) {
            0..100 => format!("{first}, "),
            100..110 => format!("{first}\n"),
            110..115 => format!("\"{first}\" "),
            _ => format!("{first} "),
        };
        note += self.vocabulary.draw(rng);
        for _ in 2..rng.u32(2..=5) {
            note.push(' ');
            note += self.vocabulary.draw(rng);
        }
        note
    }

    fn csv_line(&self, cells: &[String]) -> String {
        let delimiter = if self.shape == Shape::Semicolons { ';' } else { ',' };
        let mut line = String::with_capacity(160);
        for (column, cell) in cells.iter().enumerate() {
            if column > 0 {
                line.push(delimiter);
            }
            if self.shape == Shape::Quoted || cell.contains([delimiter, '"', '\n']) {
                let _ = write!(line, "\"{}\"", cell.replace('"', "\"\""));
            } else {
                line += cell;
            }
        }
        line + if self.shape == Shape::Crlf { "\r\n" } else { "\n" }
    }
}

/// Neighbouring seeds give the generator related streams, so the row number is mixed first.
fn row_rng(number: u64) -> Rng {
    Rng::with_seed(Rng::with_seed(number.wrapping_mul(0x9e37_79b9_7f4a_7c15)).u64(..))
}

/// `units` with the decimal point `places` from the right.
fn decimal(units: i64, places: usize) -> String {
    let scale = 10_u64.pow(places as u32);
    let sign = if units < 0 { "-" } else { "" };
    format!("{sign}{}.{:0places$}", units.unsigned_abs() / scale, units.unsigned_abs() % scale)
}

fn json_line([id, ts, sensor, value, temperature, count, category, note]: &[String; 8]) -> String {
    let note = note.replace('"', "\\\"").replace('\n', "\\n");
    format!(
        "{{\"id\":{id},\"ts\":\"{ts}\",\"sensor\":\"{sensor}\",\"value\":{value},\"temperature\":{temperature},\
         \"count\":{count},\"category\":\"{category}\",\"note\":\"{note}\"}}\n"
    )
}
