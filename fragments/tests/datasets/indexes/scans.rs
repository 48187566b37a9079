//! Sections, scan plans, and statistics on first need.

use std::collections::HashSet;

use cullet_fragments::index::{Grain, Kind};
use cullet_fragments::rows::Input;
use cullet_fragments::{CreateOptions, State};

use super::toy::{Toy, all, assert_indexes_agree, lines, on};
use super::{HEADER, indexed, rows};
use crate::support::{TestStore, assert_refused, csv, plain};

#[test]
fn a_plan_gives_every_live_row_once_and_in_order() {
    let store = TestStore::with(&rows(0..14_000, 0), &["id"]);
    let first = store.state("d").unwrap().sections(Grain::Fine).unwrap()[0].rows.end;
    store.redact("d", csv(&rows((0..first).chain([9_000, 9_002]), 0)), &plain()).unwrap();
    store.append("d", csv(&rows(14_000..17_000, 0)), &plain()).unwrap();
    store.upsert("d", csv(&rows([9_001, 13_999, 15_000, 20_000], 1)), &plain()).unwrap();
    store.redact("d", csv(&rows([14_000], 0)), &plain()).unwrap();
    let (state, text) = (store.state("d").unwrap(), store.text("d"));
    assert_eq!(state.status().fragments, 4);
    let expected = &lines(text.as_bytes())[1..];
    for grain in [Grain::Fine, Grain::Coarse] {
        let plan = state.scan_plan(grain).unwrap();
        let sections: Vec<_> = plan.iter().filter_map(|it| it.section().cloned()).collect();
        assert_eq!(sections, state.sections(grain).unwrap());
        assert!(sections.len() > 1 && plan.len() > sections.len() + 1);
        let read: Vec<_> = plan.iter().map(|stretch| all(stretch.read())).collect();
        assert!(read.concat() == expected.concat());
        let some: Vec<_> = plan.iter().map(|stretch| all(stretch.read_range(10..12_000))).collect();
        assert!(some.concat() == expected[10..12_000].concat());
    }
    let picked = [5, 6, 7, 0, state.rows() - 1];
    let read = all(state.read_rows(&picked).unwrap());
    assert!(read == picked.map(|at| expected[at as usize]).concat());
    assert_refused(state.read_rows(&[state.rows()]).map(drop), &["there is no row"]);
}

fn names(state: &State) -> HashSet<impl Eq + std::hash::Hash + use<>> {
    state.sections(Grain::Fine).unwrap().into_iter().map(|section| section.name).collect()
}

#[test]
fn a_row_that_spans_nodes_renames_the_section_that_it_ends_in() {
    let long: String = (0..1_500_000u32).map(|n| format!("{n:08}")).collect();
    let table = |start| format!("{HEADER}0,{start},{long}\n{}", &rows(1..3_000, 0)[HEADER.len()..]);
    let store = TestStore::with(&table("a"), &["id"]).indexing(&Toy::default());
    store.add_index("d", None, on(Kind::Column, &[])).unwrap();
    let before = store.state("d").unwrap();
    store.replace("d", &table("b")).unwrap();
    let after = store.state("d").unwrap();
    let sections = after.sections(Grain::Fine).unwrap();
    assert!(sections[0].bytes > long.len() as u64);
    assert_ne!(sections[0].name, before.sections(Grain::Fine).unwrap()[0].name);
    assert!(names(&after).difference(&names(&before)).count() <= 2 && sections.len() > 2);
    assert_eq!(assert_indexes_agree(&after), ["column"]);
}

#[test]
fn empty_repeating_and_opaque_bodies_have_the_sections_that_they_should() {
    let toy = Toy::default();
    let store = TestStore::with(HEADER, &[]).indexing(&toy);
    assert!(store.state("d").unwrap().scan_plan(Grain::Fine).unwrap().is_empty());
    store.add_index("d", None, on(Kind::Sorted, &["id"])).unwrap();
    store.add_index("d", None, on(Kind::Statistics, &[])).unwrap();
    super::assert_current(&store);

    let twins = format!("1,same,{}\n", "x".repeat(8_000)).repeat(8_500);
    store.replace("d", &format!("{HEADER}{twins}")).unwrap();
    let state = store.state("d").unwrap();
    assert!(names(&state).len() < state.sections(Grain::Fine).unwrap().len());
    super::assert_current(&store);

    store.create("blob", Input::bytes("a.bin", b"\0\x01"), &CreateOptions::default()).unwrap();
    assert_refused(store.state("blob").unwrap().scan_plan(Grain::Fine), &["opaque"]);
    assert_refused(store.add_index("blob", None, on(Kind::Column, &[])), &["opaque"]);
}

#[test]
fn statistics_are_made_once_and_only_for_what_is_new() {
    let (mut store, toy) = (TestStore::with(&rows(0..6_000, 0), &[]), Toy::default());
    let state = store.state("d").unwrap();
    let summaries = state.statistics(&toy).unwrap();
    assert_eq!((summaries.len(), toy.work()), (names(&state).len(), 6_000));
    store.reopen();
    assert_eq!(store.state("d").unwrap().statistics(&toy).unwrap(), summaries);
    assert_eq!((store.state("d").unwrap().status(), toy.work()), (state.status(), 0));

    store.append("d", csv(&rows([6_000], 0)), &plain()).unwrap();
    assert_eq!(store.compact("d").unwrap().notices, [""; 0]);
    let state = store.state("d").unwrap();
    state.statistics(&toy).unwrap();
    assert_eq!(toy.work(), 6_001 - state.sections(Grain::Fine).unwrap().pop().unwrap().rows.start);

    // A past state makes what it lacks, and saves none of it.
    store.reopen();
    let listed = || store.state("d").unwrap().list_indexes().unwrap()[0].fragment;
    let before = listed();
    assert_eq!(store.state("d@1").unwrap().statistics(&toy).unwrap(), summaries);
    assert!((1..6_000).contains(&toy.work()));
    store.state("d@1").unwrap().statistics(&toy).unwrap();
    assert_eq!((listed(), toy.work()), (before, 0));
}

#[test]
fn a_summary_of_any_size_and_any_range_of_a_file_come_back() {
    let (store, _) = indexed(300);
    let mut wide = Toy::default();
    wide.padding = 200_000;
    let store = store.indexing(&wide);
    store.add_index("d", Some("wide"), on(Kind::Column, &[])).unwrap();
    let state = store.state("d").unwrap();
    let section = &state.sections(Grain::Coarse).unwrap()[0];
    let part = state.index("wide").unwrap().unwrap().part(section).unwrap().unwrap();
    assert_eq!(part.summary.len(), 1_600_008);
    let (file, text) = (&part.files["rows"], rows(0..300, 0).split_off(HEADER.len()));
    for range in [0..0, 0..1, 65_535..65_537, 65_536..131_072, 7..text.len(), 200_000..200_010] {
        assert!(file.read(range.start as u64..range.end as u64).unwrap() == text[range]);
    }
    assert_refused(file.read(0..file.len() + 1), &["has no"]);
    assert!(part.files["empty"].read_all().unwrap().is_empty());
}
