//! Merging sorted streams that can fail.

use crate::Result;

pub(crate) type Stream<'a, K, V> = Box<dyn Iterator<Item = Result<(K, V)>> + 'a>;

/// With `unique`, a key is taken only from the first stream that has it.
pub(crate) fn merge<'a, K: Ord + 'a, V: 'a>(
    mut sources: Vec<Stream<'a, K, V>>,
    unique: bool,
) -> Stream<'a, K, V> {
    if sources.len() <= 1 {
        return sources.pop().unwrap_or_else(|| Box::new(std::iter::empty()));
    }
    let mut right = merge(sources.split_off(sources.len() / 2), unique).peekable();
    let mut left = merge(sources, unique).peekable();
    Box::new(std::iter::from_fn(move || match (left.peek(), right.peek()) {
        (None, _) | (_, Some(Err(_))) => right.next(),
        (Some(Ok((a, _))), Some(Ok((b, _)))) if b < a => right.next(),
        (Some(Ok((a, _))), Some(Ok((b, _)))) if unique && a == b => right.next().and(left.next()),
        _ => left.next(),
    }))
}
