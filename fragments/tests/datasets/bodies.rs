//! The same rows give the same body however they arrived, and an edit disturbs little of it.

use std::collections::HashSet;

use cullet_fragments::CreateOptions;
use cullet_fragments::rows::Input;
use cullet_store::{Blocks, Cid};
use fastrand::Rng;

use crate::support::{TestStore, export, plain, seeds};

fn import(store: &TestStore, name: &str, file: &str, bytes: &[u8]) -> Cid {
    store.create(name, Input::bytes(file, bytes), &CreateOptions::default()).unwrap().status.body
}

/// Mostly short, now and then near the size of a leaf, and rarely several leaves long.
fn text(rng: &mut Rng) -> String {
    let length = match rng.u32(..400) {
        0 => rng.usize(60_000..300_000),
        1..=4 => rng.usize(2_000..20_000),
        _ => rng.usize(1..300),
    };
    let word: String = (0..length.min(50)).map(|_| rng.alphanumeric()).collect();
    word.repeat(length.div_ceil(word.len()))
}

/// A file's name, its header, and its rows in canonical form.
fn file(seed: u64, rng: &mut Rng) -> (&'static str, &'static str, Vec<Vec<u8>>) {
    let count = [0, 1, 40, 3000][rng.usize(..4).max(seed as usize / 4 % 2 * 3)];
    let mut rows = |row: &mut dyn FnMut(&mut Rng) -> String| {
        (0..count).map(|_| row(rng).into_bytes()).collect()
    };
    match seed % 4 {
        0 => (
            "f.csv",
            "a,b\n",
            rows(&mut |rng| format!("{},\"x\n\"\"{}\"\n", rng.u16(..), text(rng))),
        ),
        1 => (
            "f.csv",
            "a\n",
            rows(&mut |rng| {
                ["\n", "0123456789012345678901234567890123456789\n"][rng.usize(..9).min(1)]
                    .to_owned()
            }),
        ),
        2 => (
            "f.ndjson",
            "",
            rows(&mut |rng| format!("{{\"t\":\"{}\",\"unit\":\"ppm\"}}\n", text(rng))),
        ),
        _ => (
            "f.bin",
            "",
            rows(&mut |rng| (0..rng.usize(1..900)).map(|_| rng.char('\0'..='\x7f')).collect()),
        ),
    }
}

#[test]
fn any_split_into_appends_and_compactions_gives_the_body_of_a_fresh_import() {
    for seed in seeds(16) {
        let mut rng = Rng::with_seed(seed);
        let (file, header, rows) = file(seed, &mut rng);
        let batch = |rows: &[Vec<u8>]| [header.as_bytes(), &rows.concat()].concat();
        let store = TestStore::new();
        let mut done = rng.usize(..=rows.len() / 2);
        import(&store, "grown", file, &batch(&rows[..done]));
        while done < rows.len() {
            let end = rows.len().min(done + [1, 3, 30, 900][rng.usize(..4)]);
            store.append("grown", Input::bytes(file, &batch(&rows[done..end])), &plain()).unwrap();
            done = end;
            if rng.u8(..3) == 0 {
                store.compact("grown").unwrap();
            }
            let state = store.state("grown").unwrap();
            for row in [0, done - 1, rng.usize(..done), rng.usize(..done)]
                .into_iter()
                .filter(|_| file != "f.bin")
            {
                assert!(state.row(row as u64).unwrap() == rows[row], "seed {seed}, row {row}");
            }
        }
        assert!(export(&store, "grown") == batch(&rows), "seed {seed}");
        let grown = store.compact("grown").unwrap().status.body;
        assert_eq!(grown, import(&store, "fresh", file, &batch(&rows)), "seed {seed}");
        store.state("grown").unwrap().verify().unwrap();
    }
}

#[test]
fn every_row_by_index_is_that_row_of_a_scan() {
    let mut rng = Rng::with_seed(4);
    let (file, header, rows) = file(4, &mut rng);
    let store = TestStore::new();
    for (index, part) in rows.chunks(1100).enumerate() {
        let bytes = [header.as_bytes(), &part.concat()].concat();
        match index {
            0 => drop(import(&store, "d", file, &bytes)),
            _ => drop(store.append("d", Input::bytes(file, &bytes), &plain()).unwrap()),
        }
    }
    let state = store.state("d").unwrap();
    assert_eq!(state.status().fragments, 2);
    assert!((0..).zip(&rows).all(|(number, row)| state.row(number).unwrap() == *row));
    for _ in 0..30 {
        let (start, end) = (rng.usize(..rows.len()), rng.usize(..rows.len() + 50));
        let mut range = Vec::new();
        state.write_rows(start as u64..end as u64, None, &mut range).unwrap();
        let expected = rows.get(start..end.min(rows.len())).unwrap_or_default().concat();
        assert!(range == [header.as_bytes(), &expected].concat(), "{start}..{end}");
    }
}

#[test]
fn deleting_an_early_row_changes_few_leaves() {
    type Row = fn(&mut Rng, usize) -> String;
    let shapes: [(&str, &str, usize, Row); 4] = [
        ("f.csv", "id,value\n", 40_000, |rng, id| format!("{id},{}\n", rng.u64(..))),
        ("f.csv", "gate,n\n", 150_000, |rng, _| format!("gate{},{}\n", rng.u8(..2), rng.u8(..2))),
        ("f.ndjson", "", 8_000, |_, id| {
            format!("{{\"id\":{id},\"source\":\"{}\"}}\n", "a constant suffix ".repeat(8))
        }),
        ("f.bin", "", 80_000, |rng, _| format!("{:x}", rng.u64(..))),
    ];
    for (file, header, count, row) in shapes {
        let mut rng = Rng::with_seed(7);
        let rows: Vec<String> = (0..count).map(|id| row(&mut rng, id)).collect();
        let store = TestStore::new();
        let leaves = |name: &str, rows: &[&[String]]| -> HashSet<Cid> {
            let text = header.to_owned() + &rows.concat().concat();
            store.leaves(import(&store, name, file, text.as_bytes())).into_iter().collect()
        };
        let whole = leaves("whole", &[&rows]);
        assert!(whole.len() > 50, "{file} has only {} leaves", whole.len());
        for at in [3, count / 40] {
            let changed = leaves(&format!("less{at}"), &[&rows[..at], &rows[at + 1..]])
                .difference(&whole)
                .count();
            assert!(
                (1..=4).contains(&changed),
                "{file} {header:?} without row {at}: {changed} new leaves"
            );
        }
    }
}

#[test]
fn identical_rows_and_long_rows_keep_leaves_within_bounds() {
    let store = TestStore::new();
    let long = format!("{}\n", "x".repeat(700_000));
    let text = format!("a\n{}{long}{}", "1\n".repeat(400_000), "1\n".repeat(10));
    let body = import(&store, "d", "f.csv", text.as_bytes());
    let sizes: Vec<usize> =
        store.leaves(body).iter().map(|leaf| store.store().get(leaf).unwrap().len()).collect();
    assert!(sizes.len() < 100 && sizes.iter().all(|size| *size <= 128 << 10), "{sizes:?}");
    assert_eq!(store.state("d").unwrap().row(400_000).unwrap(), long.as_bytes());
}

/// The vectors of `docs/format.md`. A change here changes the CID of everybody's data.
#[test]
fn body_cids_are_pinned() {
    let squares: String = (0..200_000u64).map(|n| format!("{n},{}\n", n * n)).collect();
    let vectors = [
        ("f.ndjson", String::new(), "bafyb4icvwknbzf4e6xryxlucewpmolohxpxn6kzveuc24mpae2ytsacb4y"),
        (
            "f.csv",
            "name,km\nNile,6650\n".to_owned(),
            "bafyb4ih2mod4cotdmgwsxws43h5rholj3e2ep4ty23mljmxjtackakte4y",
        ),
        (
            "f.csv",
            format!("n,square\n{squares}"),
            "bafyb4iczz3j6x24crd3ipe5ta5vdp43zctkxi32sndbaoz3qavv2e4d3ga",
        ),
        ("f.bin", squares, "bafyb4ih5laflspbgbrgkuwx6tbony6a2r7sajy5myzwcq75qy4cexuin6y"),
        (
            "f.csv",
            format!("a\n1\n{}\n2\n", "x".repeat(200_000)),
            "bafyb4icb3o2l7rt6whhybfbtlydeziwvdexgzahuc72tpkyqdkkxbfv6du",
        ),
    ];
    let store = TestStore::new();
    for (index, (file, text, expected)) in vectors.iter().enumerate() {
        let body = import(&store, &format!("v{index}"), file, text.as_bytes());
        assert_eq!(body.to_string(), *expected);
    }
}
