//! What the values of a column have in common, and the type that follows from that.

use cullet_fragments::Result;
use cullet_fragments::schema::{
    CborValue, Column, ColumnType, MAX_DECIMAL_DIGITS, Storage, TimeUnit,
};

use super::judge::Judge;
use crate::sql::SqlType;
use crate::sql::rows::{Cell, Cells, Form};

// What every value so far is. These bits are stored: see "Statistics" in `docs/format.md`.
pub(super) const TEXT: u16 = 1;
pub(super) const BOOLEAN: u16 = 1 << 1;
pub(super) const NUMBER: u16 = 1 << 2;
/// A number with no point and no exponent.
pub(super) const INTEGER: u16 = 1 << 3;
pub(super) const INT64: u16 = 1 << 4;
pub(super) const FLOAT64: u16 = 1 << 5;
pub(super) const DATE: u16 = 1 << 6;
/// A timestamp with no offset.
pub(super) const LOCAL: u16 = 1 << 7;
/// A timestamp with one.
pub(super) const INSTANT: u16 = 1 << 8;
pub(super) const MICROS: u16 = 1 << 9;
pub(super) const NANOS: u16 = 1 << 10;
const ANYTHING: u16 = (1 << 11) - 1;

/// Text bounds are cut to about this many bytes.
const BOUND_BYTES: usize = 32;
const ZONE: &str = "UTC";

/// What is known of some cells of one column. Those of several runs of rows [`merge`](Self::merge).
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Seen {
    /// How many are not null.
    pub values: u64,
    pub fits: u16,
    /// The most digits that a number has before its point, and after.
    pub whole: u8,
    pub scale: u8,
    /// The floats nearest to the least and greatest number, day or second since 1970.
    pub numbers: Option<(f64, f64)>,
    /// Texts between which all values lie, if they are nothing but text.
    pub texts: Option<(String, String)>,
}

impl Default for Seen {
    fn default() -> Seen {
        Seen { values: 0, fits: ANYTHING, whole: 0, scale: 0, numbers: None, texts: None }
    }
}

/// The type that a column's values are declared to have.
pub(super) fn declared(column: &Column) -> Option<ColumnType> {
    column.storage.as_ref().map(Storage::column_type).or(column.kind)
}

impl Seen {
    pub fn of(cells: Cells<'_>, declared: Option<ColumnType>) -> Result<Seen> {
        if declared != Some(ColumnType::String) {
            let mut judge = Judge::new(declared);
            if cells.all(|cell| cell.is_none_or(|cell| judge.admits(cell)))? {
                return Ok(judge.finish());
            }
        }
        Seen::of_texts(cells)
    }

    fn of_texts(cells: Cells<'_>) -> Result<Seen> {
        let mut seen = Seen { fits: TEXT, ..Seen::default() };
        // Each bound is kept with its first byte, which settles most comparisons.
        let (mut least, mut greatest) = ((0, String::new()), (0, String::new()));
        cells.all(|cell| {
            let Some(Cell { text, form, .. }) = cell else { return true };
            let first = text.bytes().next().unwrap_or(0);
            if seen.values == 0 || first <= least.0 && *text < *least.1 {
                least.0 = first;
                text.clone_into(&mut least.1);
            }
            if first >= greatest.0 && *text > *greatest.1 {
                greatest.0 = first;
                text.clone_into(&mut greatest.1);
            }
            seen.values += 1;
            seen.fits &= if form == Form::Literal { 0 } else { TEXT };
            true
        })?;
        if seen.values == 0 {
            return Ok(Seen::default());
        }
        let cut = |text: &str| text[..text.floor_char_boundary(BOUND_BYTES)].to_owned();
        let mut above = cut(&greatest.1);
        above.extend((above.len() < greatest.1.len()).then_some(char::MAX));
        seen.texts = (seen.fits == TEXT && above >= greatest.1).then(|| (cut(&least.1), above));
        Ok(seen)
    }

    /// Counts a value of a CBOR table. Its type is declared, so only bounds are worth keeping.
    pub fn note(&mut self, value: CborValue<'_>) {
        if let CborValue::Whole(whole) = value {
            let (number, so_far) = (whole as f64, self.numbers);
            let (least, greatest) = so_far.unwrap_or((number, number));
            self.numbers = Some((least.min(number), greatest.max(number)));
        }
        self.values += u64::from(value != CborValue::Null);
        self.fits = 0;
    }

    pub fn merge(&mut self, other: &Seen) {
        if self.values == 0 {
            return self.clone_from(other);
        } else if other.values == 0 {
            return;
        }
        self.values = self.values.saturating_add(other.values);
        self.fits &= other.fits;
        (self.whole, self.scale) = (self.whole.max(other.whole), self.scale.max(other.scale));
        self.numbers = self.numbers.zip(other.numbers).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
        match (&mut self.texts, &other.texts) {
            (Some((least, greatest)), Some((low, high))) => {
                if low < least {
                    least.clone_from(low);
                }
                if high > greatest {
                    greatest.clone_from(high);
                }
            }
            _ => self.texts = None,
        }
    }

    /// The declared storage, else the narrowest type in which no value changes.
    pub fn kind(&self, column: &Column) -> SqlType {
        match (&column.storage, column.kind) {
            // A UUID is compared and shown as text.
            (Some(Storage::Uuid), _) | (None, Some(ColumnType::String)) => SqlType::Text,
            (Some(storage), _) => SqlType::Stored(storage.clone()),
            (None, None) if self.values == 0 => SqlType::Text,
            (None, declared) => match self.storage(self.fits & allowed(declared)) {
                Some(storage) => SqlType::Stored(storage),
                None if self.fits & TEXT != 0 => SqlType::Text,
                None => SqlType::Json,
            },
        }
    }

    fn storage(&self, fits: u16) -> Option<Storage> {
        let has = |bits| fits & bits == bits;
        let is_short = self.whole.saturating_add(self.scale) <= MAX_DECIMAL_DIGITS;
        let decimal = |scale| is_short.then_some(Storage::Decimal(MAX_DECIMAL_DIGITS, scale));
        let zone = || (!has(LOCAL)).then(|| ZONE.to_owned());
        match () {
            () if has(BOOLEAN) => Some(Storage::Boolean),
            () if has(INTEGER | INT64) => Some(Storage::Int(64)),
            () if has(INTEGER) => decimal(0),
            () if has(FLOAT64) => Some(Storage::Float64),
            () if has(NUMBER) => decimal(self.scale),
            () if has(DATE) => Some(Storage::Date),
            () if !has(LOCAL) && !has(INSTANT) => None,
            () if has(MICROS) => Some(Storage::Timestamp(TimeUnit::Micros, zone())),
            () => has(NANOS).then(|| Storage::Timestamp(TimeUnit::Nanos, zone())),
        }
    }
}

/// The bits that count under a declared type.
fn allowed(declared: Option<ColumnType>) -> u16 {
    match declared {
        None => ANYTHING,
        Some(ColumnType::String) => TEXT,
        Some(ColumnType::Boolean) => BOOLEAN,
        Some(ColumnType::Integer) => INTEGER | INT64,
        Some(ColumnType::Number) => NUMBER | FLOAT64,
        Some(ColumnType::Date) => DATE,
        Some(ColumnType::Timestamp) => LOCAL | INSTANT | MICROS | NANOS,
    }
}
