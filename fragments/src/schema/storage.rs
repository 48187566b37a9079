//! The machine types that a column's `storage` keyword names, and which text each holds exactly.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{Date, date};

use super::spelling::{self, Decimal, Format};
use super::{ColumnType, SchemaError, quoted};

/// The most digits in a [`Storage::Decimal`].
pub const MAX_DECIMAL_DIGITS: u8 = 38;
/// The most bytes in a [`Storage::Binary`] of fixed size, where even a null takes that many.
pub const MAX_FIXED_BYTES: u32 = 256;

const EPOCH: Date = date(1970, 1, 1);

/// What a time or a duration counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimeUnit {
    /// `s`, for durations only.
    Seconds = 0,
    /// `ms`
    Millis = 3,
    /// `us`
    Micros = 6,
    /// `ns`
    Nanos = 9,
}

impl TimeUnit {
    const ALL: [Self; 4] = [Self::Seconds, Self::Millis, Self::Micros, Self::Nanos];

    /// How many digits it takes after a second's point.
    pub fn digits(self) -> u32 {
        self as u32
    }

    fn name(self) -> &'static str {
        ["s", "ms", "us", "ns"][self as usize / 3]
    }
}

/// A type of fixed size or precision that holds every value of a table's column.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Storage {
    /// `boolean`
    Boolean,
    /// `int8` to `int64`, by its bits.
    Int(u8),
    /// `uint8` to `uint64`, by its bits.
    Uint(u8),
    /// `float32`
    Float32,
    /// `float64`
    Float64,
    /// `decimal(10,2)`: all its digits, and those after the point.
    Decimal(u8, u8),
    /// `date`
    Date,
    /// `time(us)`: a time of day.
    Time(TimeUnit),
    /// `timestamp(us)` is a clock's reading, and `timestamp(us,Europe/Oslo)` an instant.
    Timestamp(TimeUnit, Option<String>),
    /// `duration(us)`: a whole number of that unit.
    Duration(TimeUnit),
    /// `binary`, or `binary(16)` for a fixed number of bytes. Its text is hex.
    Binary(Option<u32>),
    /// `uuid`
    Uuid,
}

/// A cell as its [`Storage`] holds it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'b> {
    /// An integer, a boolean as 0 or 1, a decimal without its point, or the days or units since
    /// midnight or 1970.
    Whole(i128),
    /// A float of either width.
    Float(f64),
    /// Binary data.
    Bytes(&'b [u8]),
}

impl Storage {
    /// The type that a schema declares beside it.
    pub fn column_type(&self) -> ColumnType {
        match self {
            Self::Boolean => ColumnType::Boolean,
            Self::Int(_) | Self::Uint(_) | Self::Duration(_) => ColumnType::Integer,
            Self::Float32 | Self::Float64 | Self::Decimal(..) => ColumnType::Number,
            Self::Date => ColumnType::Date,
            Self::Timestamp(..) => ColumnType::Timestamp,
            Self::Time(_) | Self::Binary(_) | Self::Uuid => ColumnType::String,
        }
    }

    /// The value that `text` spells, if this type holds it exactly, and otherwise why not. Binary
    /// data is put in `room`.
    pub fn read<'b>(&self, text: &[u8], room: &'b mut Vec<u8>) -> Result<Value<'b>, &'static str> {
        let signed = |bits: u8| -(1 << (bits - 1))..1 << (bits - 1);
        let (whole, range) = match *self {
            Self::Boolean => {
                (spelling::boolean(text).ok_or("it is neither true nor false")?.into(), 0..2)
            }
            Self::Int(bits) => (scaled(text, 0)?, signed(bits)),
            Self::Uint(bits) => (scaled(text, 0)?, 0..1 << bits),
            Self::Duration(_) => (scaled(text, 0)?, signed(64)),
            Self::Decimal(digits, scale) => {
                let end = 10_i128.pow(digits.into());
                (scaled(text, scale)?, 1 - end..end)
            }
            Self::Float32 => return float::<f32>(text, f32::DIGITS).map(Value::Float),
            Self::Float64 => return float::<f64>(text, f64::DIGITS).map(Value::Float),
            Self::Date => (days(text).ok_or("it is not a date such as 2026-03-01")?, signed(32)),
            Self::Time(unit) => match clock(text, unit)? {
                (units, []) => (units, signed(64)),
                _ => return Err(NOT_A_TIME),
            },
            Self::Timestamp(unit, ref zone) => (instant(text, unit, zone.is_some())?, signed(64)),
            Self::Binary(size) => {
                room.resize(size.map_or(text.len() / 2, |size| text.len().min(size as usize)), 0);
                let is_whole = size.is_none_or(|size| room.len() == size as usize);
                let decoded = hex::decode_to_slice(text, room).ok().filter(|()| is_whole);
                decoded.ok_or("it is not two hex digits for each byte")?;
                return Ok(Value::Bytes(room));
            }
            Self::Uuid => {
                let parts = || text.split(|byte| *byte == b'-');
                let digits =
                    parts().map(<[u8]>::len).eq([8, 4, 4, 4, 12]).then(|| parts().flatten());
                let digits: Vec<_> = digits.into_iter().flatten().copied().collect();
                return Self::Binary(Some(16)).read(&digits, room).map_err(|_| "it is not a UUID");
            }
        };
        if range.contains(&whole) { Ok(Value::Whole(whole)) } else { Err(OUT_OF_RANGE) }
    }
}

const OUT_OF_RANGE: &str = "it is out of range";
const NOT_A_TIME: &str = "it is not a time such as 08:30:00";

fn number(text: &[u8]) -> Result<Decimal<'_>, &'static str> {
    match Decimal::parse(text) {
        None => Err("it is not a number"),
        Some(number) if number.is_padded() => Err("its leading zeros would be lost"),
        Some(number) => Ok(number),
    }
}

fn scaled(text: &[u8], scale: u8) -> Result<i128, &'static str> {
    let number = number(text)?.shifted(scale);
    let fault = || if number.is_whole() { OUT_OF_RANGE } else { "it has too many decimal places" };
    number.to_i128().ok_or_else(fault)
}

/// A float holds the text if its own shortest spelling has the same value. That is sure for up to
/// `safe_digits` digits, without an exponent.
fn float<F>(text: &[u8], safe_digits: u32) -> Result<f64, &'static str>
where
    F: FromStr + Into<f64> + fmt::LowerExp,
{
    let given = match text {
        b"NaN" | b"inf" | b"-inf" => None,
        _ => Some(number(text)?),
    };
    let value: F = str::from_utf8(text).ok().and_then(|it| it.parse().ok()).ok_or(OUT_OF_RANGE)?;
    let is_kept = |given: Decimal<'_>| {
        given.is_plain_within(safe_digits as usize)
            || Decimal::parse(format!("{value:e}").as_bytes()).is_some_and(|it| it.equals(given))
    };
    if given.is_none_or(is_kept) { Ok(value.into()) } else { Err("it would be rounded") }
}

/// The value of a few decimal digits.
fn digits(text: &[u8]) -> Option<i64> {
    text.iter().try_fold(0, |n, digit| Some(n * 10 + i64::from(char::from(*digit).to_digit(10)?)))
}

fn days(text: &[u8]) -> Option<i128> {
    Format::Date.check(text).ok()?;
    let (year, month, day) = (digits(&text[..4])?, digits(&text[5..7])?, digits(&text[8..])?);
    let date = Date::new(year as i16, month as i8, day as i8).ok()?;
    Some((date.duration_since(EPOCH).as_hours() / 24).into())
}

/// The units since midnight, and whatever follows the time.
fn clock(text: &[u8], unit: TimeUnit) -> Result<(i128, &[u8]), &'static str> {
    let [h1, h2, b':', m1, m2, b':', s1, s2, ref rest @ ..] = *text else { return Err(NOT_A_TIME) };
    let seconds = match [[h1, h2], [m1, m2], [s1, s2]].map(|pair| digits(&pair)) {
        [Some(h @ ..24), Some(m @ ..60), Some(s @ ..60)] => (h * 60 + m) * 60 + s,
        [_, _, Some(60)] => return Err("it is a leap second"),
        _ => return Err(NOT_A_TIME),
    };
    let (fraction, rest) = match rest {
        [b'.', more @ ..] if more.first().is_some_and(u8::is_ascii_digit) => {
            spelling::split_digits(more)
        }
        _ => (&[][..], rest),
    };
    let (kept, finer) = fraction.split_at(fraction.len().min(unit.digits() as usize));
    if finer.iter().any(|digit| *digit != b'0') {
        return Err("its fraction of a second is too fine");
    }
    let part = digits(kept).ok_or(NOT_A_TIME)? * 10_i64.pow(unit.digits() - kept.len() as u32);
    Ok(((seconds * 10_i64.pow(unit.digits()) + part).into(), rest))
}

fn instant(text: &[u8], unit: TimeUnit, has_zone: bool) -> Result<i128, &'static str> {
    const MISSPELLED: &str = "it is not a timestamp such as 2026-03-01T08:30:00";
    let Some((day, [b'T' | b't' | b' ', time @ ..])) = text.split_at_checked(10) else {
        return Err(MISSPELLED);
    };
    let (day, (units, zone)) = (days(day).ok_or(MISSPELLED)?, clock(time, unit)?);
    let ahead = match (Format::Timestamp.offset(zone).map_err(|_| MISSPELLED)?, has_zone) {
        (Some(minutes), true) => i128::from(minutes),
        (None, false) => 0,
        (Some(_), false) => return Err("its offset would be lost"),
        (None, true) => return Err("it needs an offset, such as Z"),
    };
    // An offset must not carry it into a year that cannot be spelled.
    const MINUTES_OF_YEARS_0_TO_9999: std::ops::Range<i128> = -719_528 * 1440..2_932_897 * 1440;
    let minute = 60 * 10_i128.pow(unit.digits());
    let units = (day * 1440 - ahead) * minute + units;
    let spellable =
        MINUTES_OF_YEARS_0_TO_9999.start * minute..MINUTES_OF_YEARS_0_TO_9999.end * minute;
    if spellable.contains(&units) { Ok(units) } else { Err(OUT_OF_RANGE) }
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => f.write_str("boolean"),
            Self::Int(bits) => write!(f, "int{bits}"),
            Self::Uint(bits) => write!(f, "uint{bits}"),
            Self::Float32 => f.write_str("float32"),
            Self::Float64 => f.write_str("float64"),
            Self::Decimal(digits, scale) => write!(f, "decimal({digits},{scale})"),
            Self::Date => f.write_str("date"),
            Self::Time(unit) => write!(f, "time({})", unit.name()),
            Self::Timestamp(unit, None) => write!(f, "timestamp({})", unit.name()),
            Self::Timestamp(unit, Some(zone)) => write!(f, "timestamp({},{zone})", unit.name()),
            Self::Duration(unit) => write!(f, "duration({})", unit.name()),
            Self::Binary(None) => f.write_str("binary"),
            Self::Binary(Some(size)) => write!(f, "binary({size})"),
            Self::Uuid => f.write_str("uuid"),
        }
    }
}

impl FromStr for Storage {
    type Err = SchemaError;

    fn from_str(text: &str) -> Result<Self, SchemaError> {
        parse(text).ok_or_else(|| {
            SchemaError::invalid(format!(
                "{} is not a storage type, as int32, float64, decimal(10,2) and timestamp(us,UTC) are",
                quoted(text)
            ))
        })
    }
}

fn parse(text: &str) -> Option<Storage> {
    let (name, arguments) = match text.split_once('(') {
        Some((name, rest)) => (name, rest.strip_suffix(')')?.split(',').map(str::trim).collect()),
        None => (text, Vec::new()),
    };
    let unit = |name: &str| TimeUnit::ALL.into_iter().find(|unit| unit.name() == name);
    let fine = |name: &str| unit(name).filter(|unit| *unit != TimeUnit::Seconds);
    let bits =
        |prefix| name.strip_prefix(prefix)?.parse().ok().filter(|n| [8, 16, 32, 64].contains(n));
    let is_zone = |zone: &str| {
        (1..=64).contains(&zone.len())
            && zone.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/_+-:".contains(&byte))
    };
    Some(match (name, &arguments[..]) {
        ("boolean", []) => Storage::Boolean,
        ("float32", []) => Storage::Float32,
        ("float64", []) => Storage::Float64,
        ("date", []) => Storage::Date,
        ("uuid", []) => Storage::Uuid,
        ("binary", []) => Storage::Binary(None),
        ("binary", [size]) => {
            let fits = |size: &u32| (1..=MAX_FIXED_BYTES).contains(size);
            Storage::Binary(Some(size.parse().ok().filter(fits)?))
        }
        ("decimal", [digits, scale]) => {
            let digits = digits.parse().ok().filter(|n| (1..=MAX_DECIMAL_DIGITS).contains(n))?;
            Storage::Decimal(digits, scale.parse().ok().filter(|scale| *scale <= digits)?)
        }
        ("time", [name]) => Storage::Time(fine(name)?),
        ("duration", [name]) => Storage::Duration(unit(name)?),
        ("timestamp", [name]) => Storage::Timestamp(fine(name)?, None),
        ("timestamp", [name, zone]) if is_zone(zone) => {
            Storage::Timestamp(fine(name)?, Some((*zone).to_owned()))
        }
        (_, []) => bits("int").map(Storage::Int).or_else(|| bits("uint").map(Storage::Uint))?,
        _ => return None,
    })
}
