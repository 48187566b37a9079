//! Which types hold a cell without changing its value.

use cullet_fragments::schema::{ColumnType, Storage, TimeUnit, Value};

use super::seen::{
    BOOLEAN, DATE, FLOAT64, INSTANT, INT64, INTEGER, LOCAL, MICROS, NANOS, NUMBER, Seen, TEXT,
};
use crate::sql::rows::{Cell, Form, Plain, tidied};

/// Looks at cells for as long as they are all of one type other than text.
pub(super) struct Judge {
    declared: Option<ColumnType>,
    seen: Seen,
    least: f64,
    greatest: f64,
    /// For local times and then for instants, in microseconds and then in nanoseconds.
    clocks: [(u16, Storage); 4],
}

impl Judge {
    pub fn new(declared: Option<ColumnType>) -> Judge {
        let clocks = [
            (LOCAL | MICROS, Storage::Timestamp(TimeUnit::Micros, None)),
            (INSTANT | MICROS, Storage::Timestamp(TimeUnit::Micros, Some(String::new()))),
            (LOCAL | NANOS, Storage::Timestamp(TimeUnit::Nanos, None)),
            (INSTANT | NANOS, Storage::Timestamp(TimeUnit::Nanos, Some(String::new()))),
        ];
        let (least, greatest) = (f64::INFINITY, f64::NEG_INFINITY);
        Judge { declared, seen: Seen::default(), least, greatest, clocks }
    }

    #[inline(always)]
    pub fn admits(&mut self, cell: Cell<'_>) -> bool {
        let may_be_number = self.seen.fits & NUMBER != 0 && cell.form != Form::String;
        let plain = if may_be_number { Plain::of(cell) } else { None };
        let judged = match plain.and_then(|plain| Some((plain, plain.float()?))) {
            Some((plain, float)) => {
                self.note_digits(plain.whole.into(), plain.scale.into());
                // An integer has no negative zero.
                let is_integer = plain.scale == 0 && (self.is_integer() || cell.text != "-0");
                Some((
                    NUMBER | FLOAT64 | if is_integer { INTEGER | INT64 } else { self.whole(cell) },
                    float,
                ))
            }
            None => may_be_number.then(|| self.number(cell)).flatten().or_else(|| self.other(cell)),
        };
        let Some((fits, value)) = judged else { return false };
        self.seen.fits &= fits | if cell.form == Form::Literal { 0 } else { TEXT };
        self.seen.values += 1;
        if value < self.least {
            self.least = value;
        }
        if value > self.greatest {
            self.greatest = value;
        }
        true
    }

    #[inline(always)]
    fn is_integer(&self) -> bool {
        self.declared == Some(ColumnType::Integer)
    }

    /// The bits of a number that is not spelled as an integer, which a declared one may still be.
    #[inline(always)]
    fn whole(&self, cell: Cell<'_>) -> u16 {
        if self.is_integer() {
            INTEGER | holds(&Storage::Int(64), &tidied(cell.text), INT64)
        } else {
            0
        }
    }

    #[inline(always)]
    fn note_digits(&mut self, whole: i64, scale: i64) {
        self.seen.whole = self.seen.whole.max(whole.clamp(0, 255) as u8);
        self.seen.scale = self.seen.scale.max(scale.clamp(0, 255) as u8);
    }

    /// A number in any other spelling. Unless it is declared one, `+47` and `007` are text.
    fn number(&mut self, cell: Cell<'_>) -> Option<(u16, f64)> {
        let text = if self.declared.is_some() { tidied(cell.text) } else { cell.text.into() };
        let value: f64 = text.parse().ok()?;
        if matches!(&*text, "NaN" | "inf" | "-inf") {
            // It has no bounds that can be stored, and no decimal holds it.
            self.note_digits(i64::MAX, 0);
            return Some((NUMBER | FLOAT64, f64::INFINITY));
        }
        let unsigned = text.trim_start_matches(['-', '+']);
        let is_padded = matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9', ..]);
        let is_word = unsigned.starts_with(char::is_alphabetic);
        if is_padded || is_word || text.starts_with('+') && self.declared.is_none() {
            return None;
        }
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let exponent = i64::from(exponent.parse::<i32>().ok()?);
        self.note_digits(whole.len() as i64 + exponent, fraction.len() as i64 - exponent);
        let integer = match whole.len() == unsigned.len() {
            true => INTEGER | holds(&Storage::Int(64), &text, INT64),
            false => self.whole(cell),
        };
        let is_open = self.seen.fits & FLOAT64 != 0;
        let float = if is_open { holds(&Storage::Float64, &text, FLOAT64) } else { 0 };
        Some((NUMBER | integer | float, value))
    }

    fn other(&self, cell: Cell<'_>) -> Option<(u16, f64)> {
        let read = |bits: u16, storage: &Storage| {
            let text = (self.seen.fits & bits == bits).then_some(cell.text.as_bytes())?;
            match storage.read(text, &mut Vec::new()) {
                Ok(Value::Whole(units)) => {
                    Some((bits, units as i64 as f64 / units_in_one(storage)))
                }
                _ => None,
            }
        };
        let timestamp = || {
            let (bits, seconds) = self.clocks.iter().find_map(|(bits, it)| read(*bits, it))?;
            // Nanoseconds reach from 1677 to 2262. The margin covers the rounding of `seconds`.
            let is_near = seconds.abs() < i64::MAX as f64 / 1e9 - 1.0;
            Some((bits | if is_near { NANOS } else { 0 }, seconds))
        };
        let boolean = || read(BOOLEAN, &Storage::Boolean).filter(|_| cell.form != Form::String);
        read(DATE, &Storage::Date).or_else(timestamp).or_else(boolean)
    }

    pub fn finish(self) -> Seen {
        let is_finite = self.least.is_finite() && self.greatest.is_finite();
        // Adding zero makes a negative zero positive.
        Seen { numbers: is_finite.then_some((self.least + 0.0, self.greatest + 0.0)), ..self.seen }
    }
}

fn holds(storage: &Storage, text: &str, bit: u16) -> u16 {
    if storage.read(text.as_bytes(), &mut Vec::new()).is_ok() { bit } else { 0 }
}

/// How many of a type's units make one of the numbers, days or seconds that bounds are given in.
pub(super) fn units_in_one(storage: &Storage) -> f64 {
    match storage {
        Storage::Decimal(_, scale) => 10_i128.pow((*scale).into()) as f64,
        Storage::Timestamp(unit, _) => 10_i64.pow(unit.digits()) as f64,
        _ => 1.0,
    }
}
