//! Spells typed values as text. Import writes with this, and export asks it what import would write.

use std::fmt;
use std::io::Write;

use cullet_fragments::schema::{Storage, TimeUnit, Value};
use jiff::SignedDuration;
use jiff::civil::date;

/// The key, in an Arrow field's metadata, of an example of its [`Spelling`].
pub(super) const SPELLING_KEY: &str = "cullet.spelling";

/// The habits of whatever wrote a column, which its values do not record.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Spelling {
    booleans: [&'static str; 2],
    /// A float is `5` and `0.00001`, and not `5.0` and `1e-5`.
    is_bare: bool,
    before_time: u8,
    /// The fewest digits after a second's point.
    digits: usize,
    offset: String,
    seconds_ahead: i128,
}

impl Default for Spelling {
    fn default() -> Self {
        Spelling {
            booleans: ["false", "true"],
            is_bare: false,
            before_time: b'T',
            digits: 0,
            offset: "Z".to_owned(),
            seconds_ahead: 0,
        }
    }
}

/// A value that has no text, such as a date after the year 9999.
pub(crate) struct Unspellable;

impl Spelling {
    /// The spelling that `example` suggests. Every spelling keeps the value, so it may be any text.
    pub fn like(storage: &Storage, example: &str) -> Spelling {
        let mut spelling = Spelling::default();
        match (storage, example) {
            (Storage::Boolean, "True" | "False") => spelling.booleans = ["False", "True"],
            (Storage::Boolean, "TRUE" | "FALSE") => spelling.booleans = ["FALSE", "TRUE"],
            (Storage::Float32 | Storage::Float64, _) => spelling.is_bare = !example.contains('.'),
            (Storage::Time(_) | Storage::Timestamp(..), _) => {
                let fraction = example.split_once('.').map_or("", |(_, rest)| rest);
                spelling.digits = fraction.bytes().take_while(u8::is_ascii_digit).take(9).count();
                spelling.before_time = if example.contains(' ') { b' ' } else { b'T' };
                let offset =
                    example.rfind(['+', '-']).filter(|at| *at > 18).map(|at| &example[at..]);
                if let Some((offset, ahead)) = offset.and_then(|it| Some((it, seconds_ahead(it)?)))
                {
                    (spelling.offset, spelling.seconds_ahead) = (offset.to_owned(), ahead);
                }
            }
            _ => {}
        }
        spelling
    }

    /// The spellings that a column which holds `example` may have, with the default first.
    pub fn candidates(storage: &Storage, example: &str) -> Vec<Spelling> {
        let like = Spelling::like(storage, example);
        let is_bare = matches!(storage, Storage::Float32 | Storage::Float64);
        let mut all = vec![Spelling::default()];
        for other in [Spelling { digits: 0, is_bare, ..like.clone() }, like] {
            if !all.contains(&other) {
                all.push(other);
            }
        }
        all
    }

    /// What [`like`](Self::like) makes this spelling from, unless it is the default.
    pub fn example(&self, storage: &Storage) -> Option<String> {
        let is_float = matches!(storage, Storage::Float32 | Storage::Float64);
        let (zero, mut text) =
            (if is_float { Value::Float(0.0) } else { Value::Whole(0) }, Vec::new());
        self.write(storage, zero, &mut text).ok().filter(|()| *self != Spelling::default())?;
        String::from_utf8(text).ok()
    }

    /// Appends the text of a value. It never holds a comma, a quote or a line break.
    pub fn write(
        &self,
        storage: &Storage,
        value: Value<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), Unspellable> {
        match (value, storage) {
            (Value::Float(float), Storage::Float32) => self.float(float as f32, out),
            (Value::Float(float), _) => self.double(float, out),
            (Value::Bytes(bytes), Storage::Uuid) if bytes.len() == 16 => {
                let parts = [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part]));
                out.extend(parts.join("-").as_bytes());
            }
            (Value::Bytes(bytes), _) => out.extend(hex::encode(bytes).as_bytes()),
            (Value::Whole(n), Storage::Boolean) => {
                out.extend(self.booleans[usize::from(n != 0)].as_bytes());
            }
            (Value::Whole(n), Storage::Decimal(_, scale)) => {
                write_decimal(itoa::Buffer::new().format(n), (*scale).into(), out);
            }
            (Value::Whole(days), Storage::Date) => write_date(days, out)?,
            (Value::Whole(units), Storage::Time(unit)) => self.time(units, *unit, out)?,
            (Value::Whole(units), Storage::Timestamp(unit, zone)) => {
                let ahead = if zone.is_some() { self.seconds_ahead } else { 0 };
                let (units, day) =
                    (units + ahead * 10_i128.pow(unit.digits()), units_in_day(*unit));
                write_date(units.div_euclid(day), out)?;
                out.push(self.before_time);
                self.time(units.rem_euclid(day), *unit, out)?;
                out.extend(if zone.is_some() { self.offset.as_bytes() } else { b"" });
            }
            (Value::Whole(n), _) => out.extend(itoa::Buffer::new().format(n).as_bytes()),
        }
        Ok(())
    }

    fn float(&self, float: impl fmt::Display + fmt::Debug, out: &mut Vec<u8>) {
        // Writing to memory cannot fail.
        let _ = if self.is_bare { write!(out, "{float}") } else { write!(out, "{float:?}") };
    }

    /// The same text as [`Spelling::float`] gives, several times sooner for everyday numbers.
    fn double(&self, float: f64, out: &mut Vec<u8>) {
        if !(1e-4..1e15).contains(&float.abs()) {
            return self.float(float, out);
        }
        let mut buffer = zmij::Buffer::new();
        let text = buffer.format_finite(float);
        // Only such a number can lie halfway between two shortest texts, where the two ways differ.
        if text.len() >= 17 && (float * f64::from(1 << 22)).fract() == 0.0 {
            return self.float(float, out);
        }
        out.extend(text.strip_suffix(".0").filter(|_| self.is_bare).unwrap_or(text).as_bytes());
    }

    fn time(&self, units: i128, unit: TimeUnit, out: &mut Vec<u8>) -> Result<(), Unspellable> {
        if !(0..units_in_day(unit)).contains(&units) {
            return Err(Unspellable);
        }
        let nanos = units as u64 * 10_u64.pow(9 - unit.digits());
        let seconds = nanos / 1_000_000_000;
        let [hour, minute, second] =
            [seconds / 3600, seconds / 60 % 60, seconds % 60].map(padded::<2>);
        out.extend([hour[0], hour[1], b':', minute[0], minute[1], b':', second[0], second[1]]);
        let fraction = padded::<9>(nanos);
        let needed = fraction.iter().rposition(|digit| *digit != b'0').map_or(0, |last| last + 1);
        if let digits @ 1.. = needed.max(self.digits) {
            out.push(b'.');
            out.extend(&fraction[..digits]);
        }
        Ok(())
    }
}

pub(super) fn units_in_day(unit: TimeUnit) -> i128 {
    86_400 * 10_i128.pow(unit.digits())
}

fn seconds_ahead(offset: &str) -> Option<i128> {
    let midnight = format!("1970-01-01T00:00:00{offset}");
    let instants = Storage::Timestamp(TimeUnit::Millis, Some(String::new()));
    match instants.read(midnight.as_bytes(), &mut Vec::new()) {
        Ok(Value::Whole(millis)) => Some(-millis / 1000),
        _ => None,
    }
}

/// The last `N` digits of a number.
fn padded<const N: usize>(mut number: u64) -> [u8; N] {
    let mut digits = [b'0'; N];
    for digit in digits.iter_mut().rev() {
        *digit += (number % 10) as u8;
        number /= 10;
    }
    digits
}

fn write_date(days: i128, out: &mut Vec<u8>) -> Result<(), Unspellable> {
    let hours = i64::from(i32::try_from(days).map_err(|_| Unspellable)?) * 24;
    let day = date(1970, 1, 1).checked_add(SignedDuration::from_hours(hours));
    let day = day.ok().filter(|day| day.year() >= 0).ok_or(Unspellable)?;
    out.extend(padded::<4>(day.year() as u64));
    for part in [day.month(), day.day()] {
        out.push(b'-');
        out.extend(padded::<2>(part as u64));
    }
    Ok(())
}

/// Appends an integer's text, with a point before its last `scale` digits.
pub(super) fn write_decimal(integer: &str, scale: usize, out: &mut Vec<u8>) {
    let digits = integer.trim_start_matches('-').as_bytes();
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    out.extend(integer.starts_with('-').then_some(b'-'));
    out.extend(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend(fraction);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_way_spells_a_double_as_the_plain_one_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..200_000 {
            let spelling = Spelling { is_bare: rng.bool(), ..Spelling::default() };
            let whole = (rng.i64(..) >> rng.u32(8..64)) as f64;
            let base: f64 = if round % 2 == 0 { 2.0 } else { 10.0 };
            let float = whole / base.powi(rng.i32(0..30));
            let (mut quick, mut plain) = (Vec::new(), Vec::new());
            spelling.double(float, &mut quick);
            spelling.float(float, &mut plain);
            assert_eq!(quick, plain, "{float:?}");
        }
    }
}
