//! The interior nodes of a UnixFS file, in the one spelling that bodies use.

use bytes::Bytes;
use cullet_store::Cid;
use ipld_dagpb::{PbLink, PbNode};
use unsigned_varint::{decode as read_varint, encode as write_varint};

/// The protobuf field `Type`, set to `File`.
const FILE: [u8; 2] = [0x08, 0x02];
const FILESIZE: u8 = 0x18;
const BLOCKSIZE: u8 = 0x20;

#[derive(Debug, PartialEq)]
pub(super) struct Link {
    pub cid: Cid,
    /// File bytes beneath the link.
    pub bytes: u64,
    /// Block bytes beneath the link.
    pub dag_bytes: u64,
}

pub(super) fn encode(links: &[Link]) -> Vec<u8> {
    let mut data = FILE.to_vec();
    let mut field = |tag, value| {
        data.push(tag);
        data.extend_from_slice(write_varint::u64(value, &mut write_varint::u64_buffer()));
    };
    field(FILESIZE, links.iter().fold(0, |sum, link| link.bytes.saturating_add(sum)));
    links.iter().for_each(|link| field(BLOCKSIZE, link.bytes));
    let link = |link: &Link| PbLink { cid: link.cid, name: None, size: Some(link.dag_bytes) };
    PbNode { links: links.iter().map(link).collect(), data: Some(data.into()) }.into_bytes()
}

/// Refuses inline data and every other field, so IPFS reads the same bytes from a node as we do.
pub(super) fn decode(block: Bytes) -> Option<Vec<Link>> {
    let node = PbNode::from_bytes(block).ok()?;
    let mut data = node.data.as_deref()?.strip_prefix(&FILE)?;
    let mut field = |tag| {
        let (value, rest) = read_varint::u64(data.strip_prefix(&[tag])?).ok()?;
        data = rest;
        Some(value)
    };
    let mut unaccounted = field(FILESIZE)?;
    let mut links = Vec::with_capacity(node.links.len());
    for link in &node.links {
        let bytes = field(BLOCKSIZE)?;
        unaccounted = unaccounted.checked_sub(bytes)?;
        links.push(Link {
            cid: link.cid,
            bytes,
            dag_bytes: link.size.filter(|_| link.name.is_none())?,
        });
    }
    (data.is_empty() && unaccounted == 0).then_some(links)
}

#[cfg(test)]
mod tests {
    use cullet_store::{Hash, codec};

    use super::*;

    #[test]
    fn nodes_have_the_bytes_that_kubo_reads() {
        assert_eq!(hex::encode(encode(&[])), "0a0408021800");
        let cid = Hash::Blake3.cid(codec::RAW, b"hello world\n");
        let links = [Link { cid, bytes: 12, dag_bytes: 12 }];
        let block = encode(&links);
        let expected = format!("12280a24{}180c0a060802180c200c", hex::encode(cid.to_bytes()));
        assert_eq!(hex::encode(&block), expected);
        assert_eq!(decode(block.into()).unwrap(), links);
    }

    #[test]
    fn a_node_with_inline_data_is_refused() {
        assert_eq!(decode(hex::decode("0a0708021201781801").unwrap().into()), None);
    }
}
