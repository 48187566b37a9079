//! Rows, edits, counts and indexes that lie.

use cullet_store::{Hash, codec};
use serde_bytes::ByteArray;

use super::*;
use crate::block::{IndexFragment, Tally};
use crate::body::Extent;
use crate::io::{decode, encode};
use crate::lineage::{Lineage, Mark, OrderWriter, Span, default_session, etag, session};
use crate::table::{Edit, KeyIndex, key_entry};
use crate::tree::Builder;

impl Forge {
    /// Replaces the edits of the last fragment, and its count of bytes with them.
    fn forge_edits(&self, change: impl FnOnce(&mut Vec<Edit>, &mut Tally)) -> Cid {
        let tip = self.view().head();
        self.forge_tip(|fragment| {
            let old = fragment.data.take().unwrap();
            let mut edits = decode(&tip, &old).unwrap();
            change(&mut edits, &mut fragment.tally);
            let new = encode(&edits).unwrap();
            fragment.tally.bytes = fragment.tally.bytes + new.len() as u64 - old.len() as u64;
            fragment.data = Some(new.into());
        })
    }

    fn form(&self, row: &str) -> Vec<u8> {
        let mut form = Vec::new();
        self.view().table.shape.form(row.as_bytes(), &mut form);
        form
    }

    /// Makes the latest version the oldest that is held, so that nothing is replayed.
    fn make_shallow(&self) {
        self.retitle("second");
        self.set_head(|head| head.copied_from = 2);
    }
}

/// A body of these leaves, each with the number of records that it claims.
fn cut(out: Out<'_>, leaves: &[(&str, u64)]) -> Body {
    let mut builder = Builder::new(out);
    for (leaf, records) in leaves {
        let cid = out.put(codec::RAW, leaf.as_bytes()).unwrap();
        builder.push_leaf(Extent::leaf(cid, *records, leaf.len())).unwrap();
    }
    builder.finish().unwrap()
}

fn edit_index(out: Out<'_>, index: &KeyIndex, edit: impl FnOnce(&mut Vec<u128>)) -> KeyIndex {
    let mut entries: Vec<_> = index.entries(out.io).unwrap().map(Result::unwrap).collect();
    edit(&mut entries);
    let mut forged = KeyIndex::default();
    forged.add(out, entries.len() as u64, entries.into_iter().map(Ok)).unwrap();
    forged
}

#[test]
fn a_changed_row() {
    let forge = Forge::new();
    let honest = forge.load::<Version>(forge.view().head());
    let changed = forge.forge_rows(&rows(0..ROWS).replace("\n5,35,", "\n5,36,"));
    let unsigned = Version { signature: honest.signature, ..forge.load(changed) };
    forge
        .fails(forge.set_version(forge.write(|out| out.save(&unsigned).unwrap())), "its signature");

    let forge = Forge::new();
    let changed = Fragment { data: Some(rows([1001]).into()), ..forge.load(forge.append([1000])) };
    forge.fails(forge.set_tip(forge.write(|out| out.save(&changed).unwrap())), "its signature");
}

#[test]
fn rows_that_no_writer_would_have_let_in() {
    for (row, reason) in [("5,x,", "row 5"), ("6,35,", "its key index leaves out")] {
        let forge = Forge::new();
        forge.fails(
            forge.forge_rows(&rows(0..ROWS).replace("\n5,35,", &format!("\n{row}"))),
            reason,
        );
    }
    let forge = Forge::new();
    forge.forge_rows(&rows(0..ROWS).replace("\n5,35,", "\n\"5\",35,"));
    forge.fails(forge.view().table.body.own.cid, "canonical");

    for (data, reason) in [
        ("5,1,x\n", "already has the key"),
        ("a,1,x\na,2,x\n", "is repeated"),
        ("a,x,x\n", "row 0"),
        ("a,1\n", "is not valid"),
        ("a,1,\"", "is not valid"),
    ] {
        let forge = Forge::new();
        forge.append([1000]);
        forge.fails(forge.forge_tip(|fragment| fragment.data = Some(data.into())), reason);
    }
}

#[test]
fn a_lying_count_of_any_size() {
    let forge = Forge::new();
    forge.append([1000]);
    let version = forge.compact();
    let compacted = forge.root();
    let fragment = forge.append([1001]);
    let pending = forge.root();
    forge.fails(forge.forge_tip(|fragment| fragment.tally.rows += 1), "its counts");
    forge.set_root(compacted);
    forge.fails(forge.forge_version(|version| version.tally.rows -= 1), "its row or byte count");

    for lie in [0, 9, (1 << 48) - 1, 1 << 56, u64::MAX] {
        let tell = |tally: &mut Tally, field: usize| {
            let mut totals = <[u64; 5]>::from(*tally);
            *tally = (std::mem::replace(&mut totals[field], lie), totals).1.into();
        };
        for field in 0..6 {
            forge.set_root(compacted);
            let forged = forge.resign(version, |version: &mut Version| match field {
                5 => version.height = lie,
                _ => tell(&mut version.tally, field),
            });
            if forge.set_version(forged) != version {
                assert_eq!(forge.verify().unwrap_err().kind(), ErrorKind::Damaged);
            }
            forge.set_root(pending);
            let forged = forge.resign(fragment, |it: &mut Fragment| tell(&mut it.tally, field % 5));
            if forge.set_tip(forged) != fragment {
                assert_eq!(forge.verify().unwrap_err().kind(), ErrorKind::Damaged);
            }
        }
    }
}

#[test]
fn an_edit_with_a_wrong_etag_delta_or_provenance() {
    let forge = Forge::new();
    forge.upsert("5,36,x\n");
    let root = forge.root();
    for lie in 0..4 {
        forge.set_root(root);
        let forged = forge.forge_edits(|edits, _| {
            let Edit::Put { was, mark, .. } = &mut edits[0] else { panic!("no update") };
            match lie {
                0 => *was = ByteArray::new([0; 32]),
                1 => mark.etag = *was,
                2 => mark.delta = u64::MAX,
                _ => mark.provenance = mark.etag,
            }
        });
        forge.fails(forged, "an etag, delta or provenance that does not follow");
    }
}

#[test]
fn an_edit_that_breaks_the_key_or_the_schema() {
    let forge = Forge::new();
    forge.upsert("5,36,x\n");
    let root = forge.root();
    for (target, text, reason) in [
        (5, "6,36,x\n", "already has the key"),
        (5, "5,x,x\n", "edit 0"),
        (5, "5,36,x\n7000,1,y\n", "is not valid"),
        (u64::MAX, "5,36,x\n", "a row that is not there"),
    ] {
        forge.set_root(root);
        let form = forge.form(text);
        let forged = forge.forge_edits(|edits, _| {
            let Edit::Put { id, row, mark, .. } = &mut edits[0] else { panic!("no update") };
            (*id, *row, mark.etag) = (target, text.into(), etag(&mark.session, &form));
        });
        forge.fails(forged, reason);
    }
}

#[test]
fn a_reused_provenance() {
    let forge = Forge::with_key(&[]);
    forge.repository.redact("d", csv(&table(&rows([9]))), &WriteOptions::default()).unwrap();
    let (root, dataset) = (forge.root(), forge.view().table.dataset);
    let assert = |id, session| Edit::Assert {
        row: rows([id]).into(),
        mark: Some(Mark::asserted(session, &forge.form(&rows([id])))),
    };
    let with = |more: Vec<Edit>| {
        forge.set_root(root);
        forge.forge_edits(|edits, tally| {
            (tally.rows, tally.ids) =
                (tally.rows + more.len() as u64, tally.ids + more.len() as u64);
            edits.extend(more);
        })
    };
    with(vec![assert(5, session(b"one")), assert(5, session(b"two"))]);
    forge.verify().unwrap();
    forge.fails(with(vec![assert(5, session(b"one")); 2]), "already asserted");
    forge.fails(with(vec![assert(9, default_session(&dataset, 9, 0))]), "already asserted");
    forge.fails(with(vec![assert(5, default_session(&dataset, 5, 0))]), "that another row has");
}

#[test]
fn a_miscut_body_or_a_lying_offset_index() {
    let (header, text) = (table(""), rows(0..ROWS));
    let forge = Forge::new();
    forge.forge_table(|out, table| table.body = cut(out, &[(&header, 1), (&text, ROWS)]));
    forge.fails(forge.view().table.body.children[0].cid, "not the one that its rows give");

    // The same leaves, with a row counted in the wrong one or hashed another way.
    for (shift, hash) in [(1, Hash::Blake3), (0, Hash::Sha2_256)] {
        let forge = Forge::new();
        forge.forge_table(|out, table| {
            let mut leaves = table.body.children.clone();
            leaves[0].summary.records += shift;
            leaves[1].summary.records -= shift;
            leaves[0].cid =
                Out { hash, ..out }.put(codec::RAW, &out.io.read(&leaves[0].cid).unwrap()).unwrap();
            let mut builder = Builder::new(out);
            leaves.into_iter().for_each(|leaf| builder.push_leaf(leaf).unwrap());
            table.body = builder.finish().unwrap();
        });
        forge.fails(forge.view().table.body.children[0].cid, "not the one that its rows give");
    }

    let forge = Forge::new();
    forge.append(1000..1400);
    let huge = forge.write(|out| cut(out, &[(&rows(1000..1400), u64::MAX)]));
    forge.forge_tip(|it| {
        (it.body, it.offsets) = (Some(huge.own.cid), Some(crate::body::offsets_root(&huge)))
    });
    assert_eq!(forge.verify().unwrap_err().kind(), ErrorKind::Damaged);
}

#[test]
fn a_lying_key_index() {
    type Lie = fn(&mut Vec<u128>);
    let lies: [(Lie, &str); 3] = [
        (|entries| entries.truncate(entries.len() - 1), "leaves out a row"),
        (|entries| entries.insert(5, entries[9]), "its key index"),
        (|entries| entries.push(key_entry((1 << 48) - 1, (1 << 48) - 1)), "a row that never was"),
    ];
    for (lie, reason) in lies {
        let forge = Forge::new();
        let root = forge.root();
        let forged = forge.forge_table(|out, table| {
            table.keys = Some(edit_index(out, table.keys.as_ref().unwrap(), lie))
        });
        forge.fails(forged, reason);

        forge.set_root(root);
        let honest = forge.load(forge.load::<Fragment>(forge.append(1000..1400)).keys.unwrap());
        let keys = forge.write(|out| out.save(&edit_index(out, &honest, lie)).unwrap());
        forge.fails(forge.forge_tip(|fragment| fragment.keys = Some(keys)), reason);
    }

    let forge = Forge::new();
    let empty = forge.write(|out| out.save(&KeyIndex::default()).unwrap());
    let honest = forge.load::<Head>(forge.root().0.0).indexes[1];
    let index = forge.resign(honest, |index: &mut IndexFragment| index.root = empty);
    forge.set_head(|head| head.indexes[1] = index);
    forge.fails(index, "not the index that its version names");
}

#[test]
fn a_lineage_that_hides_a_row_from_its_key() {
    let hide_one: fn(Out<'_>, &mut Table) = |out, table| {
        table.lineage.moved.add_all(out, vec![Lineage::moved_record(5, 1, 6)]).unwrap();
    };
    let repeat_ids: fn(Out<'_>, &mut Table) = |out, table| {
        let mut order = OrderWriter::new(out);
        [5, ROWS - 5].into_iter().for_each(|count| order.push(Span(Some(0), count)).unwrap());
        table.lineage.order = order.finish().unwrap();
    };
    for lie in [hide_one, repeat_ids] {
        let forge = Forge::new();
        forge.make_shallow();
        forge.fails(forge.forge_table(lie), "its lineage does not list its rows");
    }
}

#[test]
fn a_block_of_an_unknown_type_is_no_excuse() {
    let forge = Forge::new();
    let mut block = forge.repository.io().read(&forge.view().head()).unwrap();
    let at = memchr::memmem::find(&block, b"version/1").unwrap();
    block[at + 8] = b'2';
    let forged = forge.write(|out| out.put(codec::DAG_CBOR, &block).unwrap());
    forge.fails(forge.set_version(forged), "is unknown");
}
