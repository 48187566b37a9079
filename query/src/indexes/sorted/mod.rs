//! The keys of sorted indexes, and when a query is better served by one than by a scan.

pub(super) mod key;
pub(super) mod plan;
pub(crate) mod top;

use cullet_fragments::index::{Definition, Indexer, Spec};
use cullet_fragments::{Error, Result, State};

use arrow_array::ArrayRef;

use self::key::{Encoder, MAX_KEY_BYTES, NULL};
use super::typed::{self, Typed};
use crate::sql::Types;

pub(super) struct SortedIndexer;

/// Calls `each` with the key of every row of these columns.
fn each_key(columns: &[ArrayRef], each: &mut dyn FnMut(&[u8])) {
    let encoders: Vec<_> = columns.iter().map(|array| Encoder::new(array)).collect();
    let mut key = Vec::new();
    for row in 0..columns.first().map_or(0, |array| array.len()) {
        key.clear();
        encoders.iter().for_each(|encoder| encoder.write(row, &mut key));
        each(&key[..key.len().min(MAX_KEY_BYTES)]);
    }
}

impl Indexer for SortedIndexer {
    fn settings(&self, state: &State, definition: &Definition) -> Result<Vec<u8>> {
        if definition.columns.is_empty() {
            return Err(Error::Refused("a sorted index needs the columns to sort by".to_owned()));
        }
        typed::encode(&typed::named(&Types::of_state(state)?, &definition.columns)?)
    }

    fn sort_keys(&self, spec: Spec<'_>, rows: &[u8], each: &mut dyn FnMut(&[u8])) -> Result<()> {
        let typed = Typed::of(spec)?;
        if let Some(batch) = typed.decode(rows)? {
            each_key(batch.columns(), each);
            return Ok(());
        }
        super::each_row_of(spec.layout, rows, |row| {
            match typed.decode(row)? {
                Some(batch) => each_key(batch.columns(), each),
                None => each(&[NULL + 1]),
            }
            Ok(())
        })
    }
}
