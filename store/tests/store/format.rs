//! The store writes exactly the test vectors that its format's description prints.

use cullet_store::codec::RAW;
use cullet_store::disk::Sizes;
use cullet_store::sim::{self, SimulatedDisk};
use cullet_store::{Error, Hash};

use crate::support::*;

const DESCRIPTION: &str = include_str!("../../../docs/format-store.md");

/// The code block under a heading.
fn vector(heading: &str) -> &'static str {
    let section = DESCRIPTION.split_once(&format!("### {heading}\n")).unwrap().1;
    section.split_once("```text\n").unwrap().1.split_once("```").unwrap().0
}

fn hex_vector(heading: &str) -> String {
    vector(heading).lines().map(|line| line.split_whitespace().next().unwrap()).collect()
}

/// The first file in `folder` after the commit that the description uses.
fn written(stage_memory: usize, folder: &str) -> String {
    let disk =
        SimulatedDisk::with_sizes(0, Sizes { stage_memory, prewritten: 1, ..Sizes::default() });
    init(&disk);
    overwrite(&disk, &sim::path().join("format"), 0, vector("A format file").as_bytes());
    let store = open(&disk);
    let stage = store.stage();
    stage.put(Hash::Blake3, RAW, b"hello").unwrap();
    let committed = store.commit(&stage, |transaction| {
        transaction.set_root("head", Some(b"v1"));
        Ok::<_, Error>(())
    });
    committed.unwrap();
    hex::encode(&*files(&disk, folder)[0].1)
}

#[test]
fn a_frame_is_as_described() {
    assert_eq!(written(1000, "log"), hex_vector("A frame"));
}

#[test]
fn a_pack_is_as_described() {
    assert_eq!(written(0, "packs"), hex_vector("A pack"));
}
