//! Tree nodes as DAG-CBOR, which is how all trees but a body spell them.

use cullet_store::Cid;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Entry, Node, Summary};
use crate::block::tag;
use crate::error::{Error, Result};
use crate::io::{Io, Out, decode};

/// A summary whose nodes are plain DAG-CBOR.
pub(crate) trait CborSummary:
    Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static
{
    fn items(&self) -> u64;

    /// The summary of `self` followed by `next`; `None` if they cannot follow one another.
    fn then(&self, next: &Self) -> Option<Self>;
}

tag!(NodeTag = "cullet/node/1");

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct CborNode<S> {
    #[serde(rename = "type")]
    tag: NodeTag,
    level: u8,
    children: Vec<(Cid, S)>,
}

impl<S: CborSummary> CborNode<S> {
    fn entry(&self, cid: Cid) -> Result<Entry<S>> {
        let sum = self.children.iter().try_fold(S::default(), |sum, (_, next)| sum.then(next));
        let summary = sum.ok_or_else(|| Error::invalid(&cid, "its children do not add up"))?;
        Ok(Entry { cid, summary })
    }
}

impl<S: CborSummary> Summary for S {
    fn count(&self) -> u64 {
        self.items()
    }

    fn write_node(out: Out<'_>, level: u8, children: Vec<Entry<S>>) -> Result<Entry<S>> {
        let children = children.into_iter().map(|child| (child.cid, child.summary)).collect();
        let node = CborNode { tag: NodeTag::V1, level, children };
        node.entry(out.save(&node)?)
    }

    fn read_node(io: Io<'_>, cid: &Cid) -> Result<Node<S>> {
        let node: CborNode<S> = decode(cid, &io.read(cid)?)?;
        let own = node.entry(*cid)?;
        let children = node.children.into_iter().map(|(cid, summary)| Entry { cid, summary });
        Node::new(node.level, own, children.collect())
    }
}
