//! Reads the commonest spelling of numbers quickly. `Storage::read` is its plain twin, and reads
//! all the others.

use std::borrow::Cow;

use super::Cell;

/// Any number of this many digits fits an `i64`.
const MOST_DIGITS: usize = 18;
/// All exact as floats, so that one division gives the nearest float to a decimal.
const POWERS_OF_TEN: [f64; MOST_DIGITS + 1] = {
    let (mut powers, mut power) = ([1.0; MOST_DIGITS + 1], 1);
    while power <= MOST_DIGITS {
        powers[power] = powers[power - 1] * 10.0;
        power += 1;
    }
    powers
};
const EACH_BYTE: u64 = 0x0101_0101_0101_0101;

/// A number such as `-12.50`: few digits, and no plus sign, exponent or needless leading zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Plain {
    is_negative: bool,
    digits: u64,
    /// How many digits stand before its point, and after.
    pub whole: u8,
    pub scale: u8,
}

impl Plain {
    #[inline(always)]
    pub fn of(cell: Cell<'_>) -> Option<Plain> {
        let is_negative = cell.head as u8 == b'-';
        let len = cell.text.len().checked_sub(is_negative.into())?;
        if !(1..=8).contains(&len) {
            return Plain::of_long(cell.text.as_bytes());
        }
        // Up to eight bytes are read together, so that their number takes no branch.
        let word = if is_negative { (cell.head >> 8) as u64 } else { cell.head as u64 };
        let mut values = (word ^ (EACH_BYTE * u64::from(b'0'))) & (u64::MAX >> (64 - 8 * len));
        let others = (values.wrapping_add(EACH_BYTE * 0x76) | values) & (EACH_BYTE * 0x80);
        let (mut whole, mut scale) = (len, 0);
        if others != 0 {
            whole = others.trailing_zeros() as usize / 8;
            scale = len - whole - 1;
            let is_point = (values >> (8 * whole)) as u8 == b'.' ^ b'0';
            if !(is_point & others.is_power_of_two() & (whole > 0) & (scale > 0)) {
                return None;
            }
            let before = (1 << (8 * whole)) - 1;
            values = values & before | (values >> 8) & !before;
        }
        if (values as u8 == 0) & (whole > 1) {
            return None;
        }
        let mut digits = values << (64 - 8 * (whole + scale));
        digits = (digits.wrapping_mul(10) + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
        digits = (digits.wrapping_mul(100) + (digits >> 16)) & 0x0000_ffff_0000_ffff;
        digits = (digits.wrapping_mul(10_000) + (digits >> 32)) & 0xffff_ffff;
        Some(Plain { is_negative, digits, whole: whole as u8, scale: scale as u8 })
    }

    fn of_long(text: &[u8]) -> Option<Plain> {
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        if matches!(unsigned, [] | [b'.', ..] | [.., b'.'] | [b'0', b'0'..=b'9', ..]) {
            return None;
        }
        let (mut digits, mut point) = (0_u64, None);
        for (at, byte) in unsigned.iter().enumerate() {
            match byte {
                b'0'..=b'9' => digits = digits.wrapping_mul(10).wrapping_add((byte - b'0').into()),
                b'.' if point.is_none() => point = Some(at),
                _ => return None,
            }
        }
        let (whole, scale) = point.map_or((unsigned.len(), 0), |at| (at, unsigned.len() - at - 1));
        let is_negative = unsigned.len() < text.len();
        let plain = Plain { is_negative, digits, whole: whole as u8, scale: scale as u8 };
        (whole + scale <= MOST_DIGITS).then_some(plain)
    }

    #[inline(always)]
    pub fn integer(self) -> Option<i64> {
        let size = self.digits as i64;
        (self.scale == 0).then_some(if self.is_negative { -size } else { size })
    }

    /// The nearest float, if it is sure to give these digits back.
    #[inline(always)]
    pub fn float(self) -> Option<f64> {
        let size = self.digits as i64 as f64 / POWERS_OF_TEN.get(usize::from(self.scale))?;
        let signed = f64::from_bits(size.to_bits() | u64::from(self.is_negative) << 63);
        (self.digits < 10_u64.pow(f64::DIGITS)).then_some(signed)
    }
}

/// A declared number without the leading zeros that an undeclared one must keep.
pub(crate) fn tidied(number: &str) -> Cow<'_, str> {
    let (sign, digits) = number.split_at(usize::from(number.starts_with(['-', '+'])));
    let kept = digits.trim_start_matches('0');
    match kept.as_bytes() {
        _ if kept.len() == digits.len() => number.into(),
        [b'0'..=b'9', ..] => format!("{sign}{kept}").into(),
        _ => format!("{sign}0{kept}").into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::rows::Form;

    #[test]
    fn plain_numbers_agree_with_the_standard_parsers() {
        let mut rng = fastrand::Rng::with_seed(8);
        let mut accepted = 0;
        for _ in 0..50_000 {
            let alphabet: Vec<char> = "0012345678901234567890123456789..-e/:é".chars().collect();
            let mut text = String::from(if rng.bool() { "-" } else { "" });
            text.extend((0..rng.usize(..21)).map(|_| alphabet[rng.usize(..alphabet.len())]));
            let row = format!("{text},-.5");
            let plain = Plain::of(Cell::within(&row, 0..text.len(), Form::Field).unwrap());
            assert_eq!(plain, Plain::of_long(text.as_bytes()), "{text}");
            let Some(plain) = plain else { continue };
            accepted += 1;
            assert_eq!(plain.integer(), text.parse().ok(), "{text}");
            let nearest = text.parse::<f64>().unwrap().to_bits();
            assert!(plain.float().is_none_or(|float| float.to_bits() == nearest), "{text}");
        }
        assert!(accepted > 10_000);
    }
}
