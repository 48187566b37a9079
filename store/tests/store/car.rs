//! Archives out and in.

use cullet_store::{Blocks, Cid, Error, Pin, car};

use crate::support::*;

fn read_all(bytes: &[u8]) -> Result<Vec<Cid>, Error> {
    let (mut reader, mut cids) = (car::Reader::new(bytes)?, Vec::new());
    while let Some((cid, _)) = reader.next_block()? {
        cids.push(cid);
    }
    Ok(cids)
}

/// An archive of a DAG in which a node and a leaf each occur twice, and its blocks in depth-first order.
fn archive(leaves: &[Vec<u8>]) -> (Vec<u8>, Vec<Cid>) {
    let stage = roomy().1.stage();
    let inner = put_tree(&stage, leaves).unwrap();
    let inline: Cid = "bafkqaatine".parse().unwrap();
    let root = put_list(&stage, &[inner, raw(&leaves[0]), inner, inline]).unwrap();
    let mut bytes = Vec::new();
    assert_eq!(car::export(&stage, &root, &mut bytes).unwrap(), leaves.len() as u64 + 3);
    (
        bytes,
        [root, inner]
            .into_iter()
            .chain(leaves.iter().map(|leaf| raw(leaf)))
            .chain([inline])
            .collect(),
    )
}

fn as_version_2(payload: &[u8]) -> Vec<u8> {
    let numbers = [0, 0, 60, payload.len() as u64, 0].map(u64::to_le_bytes);
    [b"\x0a\xa1\x67version\x02", numbers.as_flattened(), &[0; 9], payload].concat()
}

#[test]
fn an_export_is_depth_first_and_imports_whole() {
    let leaves: Vec<_> = (0..150).map(|n| noise(n, if n < 6 { 1 << 20 } else { 100 })).collect();
    let (bytes, order) = archive(&leaves);
    for bytes in [[as_version_2(&bytes), b"an index".to_vec()].concat(), bytes] {
        assert_eq!(read_all(&bytes).unwrap(), order);
        let (_, store) = roomy();
        let stage = store.stage();
        let imported = car::import(&stage, &bytes[..]).unwrap();
        assert_eq!((&imported.roots[..], imported.blocks), (&order[..1], 153));
        store.commit_pinned(&stage, &imported.roots, Pin::Recursive).unwrap();
        assert!(leaves.iter().all(|leaf| store.get(&raw(leaf)).unwrap() == leaf));
    }
}

#[test]
fn a_cut_archive_is_refused() {
    let (bytes, order) = archive(&[noise(1, 200), noise(2, 200)]);
    let import = |bytes: &[u8]| {
        let stage = roomy().1.stage();
        let roots = car::import(&stage, bytes)?.roots;
        stage.store().commit_pinned(&stage, &roots, Pin::Recursive)
    };
    let between_sections = (0..bytes.len()).filter(|end| read_all(&bytes[..*end]).is_ok());
    let accepted: Vec<_> = between_sections.map(|end| import(&bytes[..end]).is_ok()).collect();
    // The last section holds only the block that its own CID holds too.
    assert_eq!(accepted, [vec![false; order.len() - 1], vec![true]].concat());
    let second = as_version_2(&bytes);
    assert!((0..second.len()).all(|end| read_all(&second[..end]).is_err()));
}

#[test]
fn a_wrong_block_or_a_huge_length_is_refused() {
    let (mut bytes, order) = archive(&[noise(1, 200)]);
    let huge = [&bytes[..], &[0xff, 0xff, 0xff, 0xff, 0x7f]].concat();
    assert!(read_all(&huge).unwrap_err().to_string().contains("over the limit"));
    let inside_leaf = bytes.len() - 50;
    bytes[inside_leaf] ^= 1;
    let refused = car::import(&roomy().1.stage(), &bytes[..]);
    assert!(matches!(refused, Err(Error::Mismatch { cid }) if cid == order[2]));
}

#[test]
fn a_full_output_is_not_blamed_on_the_store() {
    let stage = roomy().1.stage();
    let root = put_tree(&stage, &[noise(1, 200)]).unwrap();
    assert!(matches!(car::export(&stage, &root, &mut &mut [0; 100][..]), Err(Error::Output(_))));
}
