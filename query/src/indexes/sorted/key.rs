//! Keys whose bytes sort as their values do.
//!
//! No value's bytes start another's, so the values of several columns are simply joined.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_data::ArrayData;
use arrow_schema::DataType;

/// A longer key is cut. That keeps the order, but may make two keys equal.
pub(super) const MAX_KEY_BYTES: usize = 256;

/// The first byte of every value.
pub(in crate::indexes) const VALUE: u8 = 1;
/// The only byte of a null, which sorts last.
pub(in crate::indexes) const NULL: u8 = 2;

/// Writes the values of one array.
pub(in crate::indexes) struct Encoder<'a> {
    array: &'a dyn Array,
    data: ArrayData,
}

/// Appends bytes so that a zero pair can end them.
pub(in crate::indexes) fn write_escaped(bytes: &[u8], key: &mut Vec<u8>) {
    for run in bytes.split_inclusive(|byte| *byte == 0) {
        key.extend_from_slice(run);
        key.extend(run.ends_with(&[0]).then_some(0xff));
    }
}

impl<'a> Encoder<'a> {
    pub fn new(array: &'a dyn Array) -> Self {
        Encoder { array, data: array.to_data() }
    }

    pub fn write(&self, row: usize, key: &mut Vec<u8>) {
        if self.data.is_null(row) {
            return key.push(NULL);
        }
        key.push(VALUE);
        let bytes = match self.data.data_type() {
            DataType::Boolean => return key.push(self.array.as_boolean().value(row).into()),
            DataType::Utf8View => self.array.as_string_view().value(row).as_bytes(),
            DataType::Binary => self.array.as_binary::<i32>().value(row),
            DataType::FixedSizeBinary(_) => self.array.as_fixed_size_binary().value(row),
            _ => return self.write_number(row, key),
        };
        write_escaped(bytes, key);
        key.extend([0, 0]);
    }

    fn write_number(&self, row: usize, key: &mut Vec<u8>) {
        let kind = self.data.data_type();
        let (Some(width), [values]) = (kind.primitive_width(), self.data.buffers()) else { return };
        let start = key.len();
        key.extend_from_slice(&values[(self.data.offset() + row) * width..][..width]);
        let number = &mut key[start..];
        if cfg!(target_endian = "little") {
            number.reverse();
        }
        if kind.is_floating() && number[0] >= 0x80 {
            // The two zeros get one key.
            if number[0] > 0x80 || number[1..].iter().any(|byte| *byte > 0) {
                number.iter_mut().for_each(|byte| *byte = !*byte);
            }
        } else if !kind.is_unsigned_integer() {
            number[0] ^= 0x80;
        }
    }
}

/// The least bytes that sort after all that start with `prefix`.
pub(in crate::indexes) fn after(prefix: &[u8]) -> Vec<u8> {
    match prefix.iter().rposition(|byte| *byte < 0xff) {
        Some(last) => [&prefix[..last], &[prefix[last] + 1]].concat(),
        None => vec![NULL + 1],
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::*;

    use super::*;

    fn keys(array: &dyn Array) -> Vec<Vec<u8>> {
        let key = |row| {
            let mut key = Vec::new();
            Encoder::new(array).write(row, &mut key);
            key
        };
        (0..array.len()).map(key).collect()
    }

    #[test]
    fn keys_sort_as_values_do_whatever_follows_them() {
        let texts = ["", "\0", "\0\0", "\u{1}", "a", "a\0", "a\0b", "ab", "é"].map(Some);
        let floats = [f64::NEG_INFINITY, -2.5, -5e-324, 0.0, 5e-324, 1e300, f64::NAN];
        let ascending: [&dyn Array; 7] = [
            &Int64Array::from(vec![Some(i64::MIN), Some(-1), Some(255), Some(i64::MAX), None]),
            &Int8Array::from(vec![99, -128, 0, 127]).slice(1, 3),
            &UInt64Array::from(vec![0, 1 << 63, u64::MAX]),
            &Decimal128Array::from(vec![-(10_i128.pow(37)), -1, 0, 10_i128.pow(37)]),
            &Float64Array::from(floats.to_vec()),
            &BooleanArray::from(vec![Some(false), Some(true), None]),
            &StringViewArray::from_iter(texts.into_iter().chain([None])),
        ];
        for array in ascending {
            assert!(keys(array).is_sorted_by(|a, b| a < b && after(a) <= *b), "{array:?}");
        }
    }

    #[test]
    fn the_bytes_are_those_of_the_format() {
        let hexed = |array: &dyn Array| keys(array).iter().map(hex::encode).collect::<Vec<_>>();
        assert_eq!(hexed(&Int16Array::from(vec![Some(-2), None])), ["017ffe", "02"]);
        let floats = Float32Array::from(vec![-1.0, -0.0, 0.0]);
        assert_eq!(hexed(&floats), ["01407fffff", "0180000000", "0180000000"]);
        assert_eq!(hexed(&StringViewArray::from(vec!["a\0"])), ["016100ff0000"]);
    }
}
