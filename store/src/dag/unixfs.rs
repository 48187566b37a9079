//! UnixFS nodes: any that IPFS tools write, and the one plain spelling that dataset bodies use.

use bytes::Bytes;
use cid::Cid;
use ipld_dagpb::{PbLink, PbNode};
use unsigned_varint::{decode as read_varint, encode as write_varint};

use crate::Result;
use crate::codec::{DAG_PB, RAW, invalid};

// Each tag is a protobuf field's number and wire type.
const NODE_DATA: u8 = 0x0a;
const NODE_LINK: u8 = 0x12;
const LINK_HASH: u8 = 0x0a;
const LINK_SIZE: u8 = 0x18;
const TYPE: u8 = 0x08;
const DATA: u8 = 0x12;
const FILESIZE: u8 = 0x18;
const BLOCKSIZE: u8 = 0x20;
const PACKED_BLOCKSIZES: u8 = 0x22;
const FANOUT: u8 = 0x30;

/// The bytes that a link with a full-length hash takes at least.
const SHORTEST_LINK: usize = 44;

const OLD_LEAF: u64 = 0;
const DIRECTORY: u64 = 1;
const FILE: u64 = 2;
const SHARD: u64 = 5;

/// A link from a file's node to a part of the file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    /// The part.
    pub cid: Cid,
    /// File bytes beneath the link.
    pub bytes: u64,
    /// Block bytes beneath the link.
    pub dag_bytes: u64,
}

/// A name in a directory.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Its name.
    pub name: String,
    /// The file or directory.
    pub cid: Cid,
}

/// What a block is to UnixFS.
#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    /// A file, or a part of one.
    File {
        /// The content that comes before that of the links.
        data: Bytes,
        /// The rest, in order.
        links: Vec<Link>,
        /// The length of all of it.
        size: u64,
    },
    /// A directory that fits one block.
    Directory(Vec<Entry>),
    /// One block of a sharded directory, with the further blocks of that directory that it links.
    Shard(Vec<Cid>),
    /// A symbolic link, or no UnixFS at all.
    Other,
}

/// The protobuf message inside a node's `Data`.
#[derive(Default)]
struct Message {
    kind: Option<u64>,
    data: Bytes,
    filesize: Option<u64>,
    blocksizes: Vec<u64>,
    fanout: u64,
}

fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let (value, rest) = read_varint::u64(bytes).ok()?;
    *bytes = rest;
    Some(value)
}

impl Message {
    fn parse(encoded: &Bytes) -> Option<Message> {
        let (mut message, mut rest) = (Message::default(), &encoded[..]);
        while !rest.is_empty() {
            let (tag, value) = (take_varint(&mut rest)?, take_varint(&mut rest)?);
            let mut payload = match tag & 7 {
                0 => &[],
                2 => rest.split_off(..usize::try_from(value).ok()?)?,
                _ => return None,
            };
            match u8::try_from(tag).unwrap_or_default() {
                TYPE => message.kind = Some(value),
                DATA => message.data = encoded.slice_ref(payload),
                FILESIZE => message.filesize = Some(value),
                BLOCKSIZE => message.blocksizes.push(value),
                PACKED_BLOCKSIZES => {
                    while !payload.is_empty() {
                        message.blocksizes.push(take_varint(&mut payload)?);
                    }
                }
                FANOUT => message.fanout = value,
                _ => {}
            }
        }
        Some(message)
    }

    fn into_file(self, links: &[PbLink]) -> Option<Node> {
        let size = (self.blocksizes.iter())
            .try_fold(self.data.len() as u64, |sum, bytes| sum.checked_add(*bytes))?;
        let is_sound = self.blocksizes.len() == links.len()
            && self.filesize.is_none_or(|stated| stated == size)
            && links.iter().all(|link| link.name.as_deref().is_none_or(str::is_empty));
        let link = |(link, bytes): (&PbLink, u64)| Link {
            cid: link.cid,
            bytes,
            dag_bytes: link.size.unwrap_or(0),
        };
        let links = links.iter().zip(self.blocksizes).map(link).collect();
        is_sound.then_some(Node::File { data: self.data, links, size })
    }
}

impl Node {
    /// Reads a block of any codec. A file whose sizes do not add up is refused.
    pub fn decode(codec: u64, block: Bytes) -> Result<Node> {
        match codec {
            RAW => return Ok(Node::File { size: block.len() as u64, data: block, links: vec![] }),
            DAG_PB => {}
            _ => return Ok(Node::Other),
        }
        let PbNode { links, data } = PbNode::from_bytes(block).map_err(invalid("dag-pb"))?;
        let message = data.as_ref().and_then(Message::parse).unwrap_or_default();
        let entry = |link: PbLink| Entry { name: link.name.unwrap_or_default(), cid: link.cid };
        Ok(match message.kind {
            Some(FILE | OLD_LEAF) => message
                .into_file(&links)
                .ok_or_else(|| invalid("UnixFS")("a file's sizes do not match its links"))?,
            Some(DIRECTORY) => Node::Directory(links.into_iter().map(entry).collect()),
            Some(SHARD) => {
                // A link's name is its slot in hex, then the entry's name unless it leads to a shard.
                let slot_digits = format!("{:x}", message.fanout.saturating_sub(1)).len();
                let shards = links.into_iter().map(entry).filter(|it| it.name.len() == slot_digits);
                Node::Shard(shards.map(|shard| shard.cid).collect())
            }
            _ => Node::Other,
        })
    }
}

/// A file's node. Kubo gives each link an empty name, which changes the CID and nothing else.
pub(super) fn encode_file(data: &[u8], links: &[Link], name: Option<&str>) -> Vec<u8> {
    let mut message = Vec::with_capacity(data.len() + 16 + 6 * links.len());
    let mut field = |tag, value, payload: &[u8]| {
        message.push(tag);
        message.extend_from_slice(write_varint::u64(value, &mut write_varint::u64_buffer()));
        message.extend_from_slice(payload);
    };
    field(TYPE, FILE, &[]);
    if !data.is_empty() {
        field(DATA, data.len() as u64, data);
    }
    let size = links.iter().fold(data.len() as u64, |sum, link| link.bytes.saturating_add(sum));
    field(FILESIZE, size, &[]);
    links.iter().for_each(|link| field(BLOCKSIZE, link.bytes, &[]));
    let link = |link: &Link| PbLink {
        cid: link.cid,
        name: name.map(str::to_owned),
        size: Some(link.dag_bytes),
    };
    PbNode { links: links.iter().map(link).collect(), data: Some(message.into()) }.into_bytes()
}

/// A file's node with these links and nothing else.
pub fn encode(links: &[Link]) -> Vec<u8> {
    encode_file(&[], links, None)
}

fn take_number(tag: u8, bytes: &mut &[u8]) -> Option<u64> {
    let start = bytes.strip_prefix(&[tag])?;
    *bytes = start;
    // The bits of a tenth byte could overflow unnoticed.
    take_varint(bytes).filter(|_| start.len() - bytes.len() < 10)
}

fn take_bytes<'a>(tag: u8, bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_number(tag, bytes)?.try_into().ok()?;
    bytes.split_off(..length)
}

/// The links of a node that [`encode`] wrote. Inline data and every other spelling are refused, so
/// IPFS reads the same bytes from a node as Cullet does. Every random read waits for this, which is
/// why it reads the one spelling directly.
pub fn decode(mut block: &[u8]) -> Option<Vec<Link>> {
    let mut links = Vec::with_capacity(block.len() / SHORTEST_LINK);
    while block.first() == Some(&NODE_LINK) {
        let mut link = take_bytes(NODE_LINK, &mut block)?;
        let hash = take_bytes(LINK_HASH, &mut link)?;
        let cid = Cid::read_bytes(hash).ok()?;
        links.push(Link { cid, bytes: 0, dag_bytes: take_number(LINK_SIZE, &mut link)? });
        (cid.encoded_len() == hash.len() && link.is_empty()).then_some(())?;
    }
    let mut message = take_bytes(NODE_DATA, &mut block)?;
    let kind = take_number(TYPE, &mut message)?;
    let mut size = take_number(FILESIZE, &mut message)?;
    for link in &mut links {
        link.bytes = take_number(BLOCKSIZE, &mut message)?;
        size = size.checked_sub(link.bytes)?;
    }
    (kind == FILE && size == 0 && message.is_empty() && block.is_empty()).then_some(links)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Hash;

    #[test]
    fn nodes_have_the_bytes_that_kubo_reads() {
        assert_eq!(encode(&[]), b"\x0a\x04\x08\x02\x18\x00");
        let cid = Hash::Blake3.cid(RAW, b"hello world\n");
        let links = [Link { cid, bytes: 12, dag_bytes: 12 }];
        let block = encode(&links);
        let after = b"\x18\x0c\x0a\x06\x08\x02\x18\x0c\x20\x0c";
        assert_eq!(block, [&b"\x12\x28\x0a\x24"[..], &cid.to_bytes(), after].concat());
        assert_eq!(decode(&block).unwrap(), links);
    }

    #[test]
    fn other_spellings_are_files_but_not_plain_ones() {
        let links = [Link { cid: Hash::Blake3.cid(RAW, b"x"), bytes: 1, dag_bytes: 1 }];
        for block in [encode_file(b"x", &[], None), encode_file(b"", &links, Some(""))] {
            let node = Node::decode(DAG_PB, block.clone().into()).unwrap();
            assert!(matches!(node, Node::File { size: 1, .. }));
            assert_eq!(decode(&block), None);
        }
    }

    #[test]
    fn a_node_is_plain_exactly_if_it_is_what_its_links_encode_to() {
        let link = |n: u64| Link { cid: Hash::Blake3.cid(RAW, &[n as u8]), bytes: n, dag_bytes: n };
        let plain = encode(&[link(0), link(5), link(300)]);
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..20_000 {
            let mut block = plain.clone();
            for _ in 0..rng.usize(1..4) {
                let (at, byte) = (rng.usize(..block.len()), [0, 0x80, rng.u8(..)][rng.usize(..3)]);
                match rng.u8(..4) {
                    0 => block.insert(at, byte),
                    1 => drop(block.remove(at)),
                    2 => block[at] = block[at].wrapping_add(1),
                    _ => block[at] ^= byte,
                }
            }
            let expected = match Node::decode(DAG_PB, block.clone().into()) {
                Ok(Node::File { links, .. }) if encode(&links) == block => Some(links),
                _ => None,
            };
            assert_eq!(decode(&block), expected, "{block:02x?}");
        }
    }
}
