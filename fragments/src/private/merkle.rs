//! The salted Merkle tree over private rows.
//!
//! Leaves and nodes are hashed under different keys, and the root covers the number of leaves, which
//! fixes the tree's shape. So no node passes for a row, and a path fits one row number only.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteArray;

use crate::block::{Digest, Mention, digest};
use crate::error::Result;
use crate::io::encode;
use crate::rows::{Layout, RowFormat};

pub(super) const SALT_BYTES: usize = 16;
pub(super) type Salt = ByteArray<SALT_BYTES>;

const LEAF_KEY: &[u8; 32] = b"cullet/private-leaf/1...........";
const NODE_KEY: &[u8; 32] = b"cullet/private-node/1...........";

/// The hash of a salt and its row, end to end.
pub(super) fn leaf(salted_row: &[u8]) -> Digest {
    Digest::new(blake3::keyed_hash(LEAF_KEY, salted_row).into())
}

fn node(left: Digest, right: Digest) -> Digest {
    Digest::new(blake3::keyed_hash(NODE_KEY, [*left, *right].as_flattened()).into())
}

/// Where the rows `first..end`, two or more, divide: after the largest power of two that leaves some.
fn middle(first: u64, end: u64) -> u64 {
    first + (1 << (end - first - 1).ilog2())
}

/// A leaf, or a node over the rows from `first` up to those of the next subtree.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Subtree(pub u64, pub Digest);

/// The node over adjacent `subtrees` that end at row `end`, unless they are not those of a tree.
/// `path` gets the siblings on the way from the subtree that holds the row `wanted`, lowest first.
pub(super) fn fold(
    subtrees: &[Subtree],
    end: u64,
    wanted: Option<u64>,
    path: &mut Vec<Digest>,
) -> Option<Digest> {
    let first = match subtrees {
        [] => return (end == 0).then(Digest::default),
        [Subtree(first, hash)] => return (*first < end).then_some(*hash),
        [Subtree(first, _), ..] => *first,
    };
    let middle = (end.checked_sub(first)? > 1).then(|| middle(first, end))?;
    let (left, right) = subtrees.split_at(subtrees.binary_search_by_key(&middle, |it| it.0).ok()?);
    let (left, right) = (fold(left, middle, wanted, path)?, fold(right, end, wanted, path)?);
    if let Some(row) = wanted.filter(|row| (first..end).contains(row)) {
        path.push(if row < middle { right } else { left });
    }
    Some(node(left, right))
}

/// The top node that `path` leads to from `leaf`, if it is a path for that `row` of so many `rows`.
pub(super) fn climb(leaf: Digest, row: u64, rows: u64, path: &[Digest]) -> Option<Digest> {
    let (mut first, mut end, mut is_left) = (0, rows, Vec::new());
    while end - first > 1 {
        let middle = middle(first, end);
        is_left.push(row < middle);
        if row < middle { end = middle } else { first = middle }
    }
    let steps = path.iter().zip(is_left.iter().rev());
    (row < rows && path.len() == is_left.len()).then(|| {
        steps.fold(leaf, |own, (other, is_left)| match is_left {
            true => node(own, *other),
            false => node(*other, own),
        })
    })
}

/// What the root covers besides the rows. Its own salt hides it even when there are none.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Heading {
    pub salt: Salt,
    /// The dataset's identity, so that a root cannot be passed off as another dataset's.
    pub identity: Mention,
    pub label: String,
    pub format: RowFormat,
    pub columns: Vec<String>,
    /// How many leaves there are.
    pub rows: u64,
}

impl Heading {
    pub fn root(&self, top: Digest) -> Result<Digest> {
        Ok(digest(&[b"cullet/private-root/1", &*top, &encode(self)?]))
    }

    pub fn layout(&self) -> Layout {
        Layout { format: self.format, columns: self.columns.clone() }
    }
}
