//! Which text counts as a number, a boolean, a date or a timestamp.

/// A number in decimal notation, split into its parts.
#[derive(Clone, Copy)]
pub(super) struct Decimal<'a> {
    negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

pub(super) fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

/// Whether `text` is digits with an optional sign.
pub(super) fn is_integer(text: &[u8]) -> bool {
    let (_, digits) = split_sign(text);
    !digits.is_empty() && digits.iter().all(u8::is_ascii_digit)
}

pub(super) fn boolean(text: &[u8]) -> Option<bool> {
    match text {
        b"true" | b"True" | b"TRUE" => Some(true),
        b"false" | b"False" | b"FALSE" => Some(false),
        _ => None,
    }
}

impl<'a> Decimal<'a> {
    #[inline]
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (negative, rest) = split_sign(text);
        let (whole, rest) = split_digits(rest);
        let (fraction, rest) = match rest {
            [b'.', rest @ ..] => split_digits(rest),
            _ => (&[][..], rest),
        };
        let exponent = match rest {
            [] => 0,
            [b'e' | b'E', power @ ..] if is_integer(power) => {
                let (below_one, digits) = split_sign(power);
                // The cap is far beyond the length of any row, so it changes no judgement.
                let size =
                    digits.iter().fold(0, |n, d| (n * 10 + i64::from(d - b'0')).min(1 << 50));
                if below_one { -size } else { size }
            }
            _ => return None,
        };
        (whole.len() + fraction.len() > 0).then_some(Self { negative, whole, fraction, exponent })
    }

    /// The digits with no zeros at either end, and the power of ten of the last of them.
    fn significant(self) -> (impl Iterator<Item = u8> + Clone + 'a, Option<i64>) {
        let digits = self.whole.iter().chain(self.fraction).copied();
        let trailing = digits.clone().rev().position(|digit| digit != b'0');
        let length = trailing.map_or(0, |zeros| self.whole.len() + self.fraction.len() - zeros);
        let power = trailing.map(|zeros| self.exponent + zeros as i64 - self.fraction.len() as i64);
        (digits.take(length).skip_while(|digit| *digit == b'0'), power)
    }

    /// Whether its value has no fractional part, as is so of `1.0` and `1e3`.
    pub fn is_whole(self) -> bool {
        self.significant().1.is_none_or(|power| power >= 0)
    }

    /// Its value, if that is whole and fits.
    pub fn to_i128(self) -> Option<i128> {
        if self.exponent == self.fraction.len() as i64
            && self.whole.len() + self.fraction.len() < 19
        {
            let digits = self.whole.iter().chain(self.fraction);
            let size = digits.fold(0, |n, digit| n * 10 + i64::from(digit - b'0'));
            return Some(if self.negative { -size } else { size }.into());
        }
        let (mut digits, power) = self.significant();
        let scale = 10_i128.checked_pow(u32::try_from(power.unwrap_or(0)).ok()?)?;
        let size = digits
            .try_fold(0_i128, |n, d| n.checked_mul(10)?.checked_add(i128::from(d - b'0')))?
            .checked_mul(scale)?;
        Some(if self.negative { -size } else { size })
    }

    /// The number times ten to the power `places`.
    pub fn shifted(self, places: u8) -> Self {
        Self { exponent: self.exponent + i64::from(places), ..self }
    }

    /// Whether it starts with a needless zero, as `007` does.
    pub fn is_padded(self) -> bool {
        matches!(self.whole, [b'0', _, ..])
    }

    /// Whether it has no exponent, and at most this many digits.
    pub fn is_plain_within(self, digits: usize) -> bool {
        self.exponent == 0 && self.whole.len() + self.fraction.len() <= digits
    }

    /// Whether the two have exactly the same value.
    pub fn equals(self, other: Decimal<'_>) -> bool {
        let ((digits, power), (other_digits, other_power)) =
            (self.significant(), other.significant());
        power == other_power
            && (power.is_none() || self.negative == other.negative)
            && digits.eq(other_digits)
    }
}

/// The formats of dates and times.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Date,
    /// RFC 3339, which needs an offset.
    DateTime,
    /// RFC 3339 with an optional offset, as databases and loggers write it.
    Timestamp,
}

/// Why text is not in a [`Format`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum TimeFault {
    Spelling,
    NoSuchDay,
    NoSuchTime,
    HasTime,
    NoTime,
    NoSeconds,
    NoOffset,
}

impl Format {
    pub const ALL: [Format; 3] = [Format::Date, Format::DateTime, Format::Timestamp];

    /// Its name in a schema.
    pub fn name(self) -> &'static str {
        match self {
            Format::Date => "date",
            Format::DateTime => "date-time",
            Format::Timestamp => "timestamp",
        }
    }

    pub fn named(name: &str) -> Option<Format> {
        Format::ALL.into_iter().find(|format| format.name() == name)
    }

    pub fn check(self, text: &[u8]) -> Result<(), TimeFault> {
        let [y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2, ref rest @ ..] = *text else {
            return Err(TimeFault::Spelling);
        };
        let year = pair(y1, y2)? * 100 + pair(y3, y4)?;
        jiff::civil::Date::new(year, pair(m1, m2)? as i8, pair(d1, d2)? as i8)
            .map_err(|_| TimeFault::NoSuchDay)?;
        match (self, rest) {
            (Format::Date, []) => Ok(()),
            (Format::Date, [b'T' | b't' | b' ', b'0'..=b'9', ..]) => Err(TimeFault::HasTime),
            (Format::Date, _) => Err(TimeFault::Spelling),
            (_, []) => Err(TimeFault::NoTime),
            (_, [b'T' | b't' | b' ', time @ ..]) => self.check_time(time),
            _ => Err(TimeFault::Spelling),
        }
    }

    fn check_time(self, text: &[u8]) -> Result<(), TimeFault> {
        let (hour, minute, second, rest) = match *text {
            [h1, h2, b':', m1, m2, b':', s1, s2, ref rest @ ..] => {
                (pair(h1, h2)?, pair(m1, m2)?, pair(s1, s2)?, rest)
            }
            [_, _, b':', _, _] | [_, _, b':', _, _, b'Z' | b'+' | b'-', ..] => {
                return Err(TimeFault::NoSeconds);
            }
            _ => return Err(TimeFault::Spelling),
        };
        let zone = match rest {
            [b'.', b'0'..=b'9', more @ ..] => split_digits(more).1,
            _ => rest,
        };
        let ends_a_day = match self.offset(zone)? {
            Some(offset) => (hour * 60 + minute - offset).rem_euclid(24 * 60) == 24 * 60 - 1,
            None => minute == 59,
        };
        // A leap second is the 61st of the last minute of a day in UTC.
        let exists = hour < 24 && minute < 60 && (second < 60 || second == 60 && ends_a_day);
        if exists { Ok(()) } else { Err(TimeFault::NoSuchTime) }
    }

    /// Minutes ahead of UTC.
    pub fn offset(self, zone: &[u8]) -> Result<Option<i16>, TimeFault> {
        let lenient = self == Format::Timestamp;
        let (hours, minutes) = match *zone {
            [] if lenient => return Ok(None),
            [] => return Err(TimeFault::NoOffset),
            [b'Z' | b'z'] => (0, 0),
            [b'+' | b'-', h1, h2, b':', m1, m2] => (pair(h1, h2)?, pair(m1, m2)?),
            [b'+' | b'-', h1, h2, m1, m2] if lenient => (pair(h1, h2)?, pair(m1, m2)?),
            [b'+' | b'-', h1, h2] if lenient => (pair(h1, h2)?, 0),
            _ => return Err(TimeFault::Spelling),
        };
        if hours > 23 || minutes > 59 {
            return Err(TimeFault::NoSuchTime);
        }
        Ok(Some((hours * 60 + minutes) * if zone.starts_with(b"-") { -1 } else { 1 }))
    }
}

fn pair(tens: u8, units: u8) -> Result<i16, TimeFault> {
    match (tens.wrapping_sub(b'0'), units.wrapping_sub(b'0')) {
        (tens @ ..10, units @ ..10) => Ok(i16::from(tens * 10 + units)),
        _ => Err(TimeFault::Spelling),
    }
}
