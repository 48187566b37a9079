//! Looking back: references, the log, diffs, one row's history, and giving history up.

use std::time::Duration;

use cullet_fragments::{ErrorKind, Keep, Question, Repository, SchemaChange};
use serde_json::{Value, json};

use crate::support::{TestStore, assert_refused, csv, plain};

fn diff(store: &TestStore, from: &str, to: &str) -> Value {
    let mut text = Vec::new();
    store
        .state(from)
        .unwrap()
        .write_diff(&store.state(to).unwrap(), usize::MAX, &mut text)
        .unwrap();
    serde_json::from_slice(&text).unwrap()
}

/// Forty appends of one row each, compacted after every third.
fn grown() -> TestStore {
    let store = TestStore::with("n\n", &[]);
    store.set_policy("d", |policy| policy.fragments = 3).unwrap();
    (0..40).for_each(|n| drop(store.append("d", csv(&format!("n\n{n}\n")), &plain()).unwrap()));
    store
}

#[test]
fn every_form_of_reference_finds_its_state() {
    let store = grown();
    let log: Vec<_> = store.state("d").unwrap().log().map(Result::unwrap).collect();
    assert_eq!(log.len(), 40 + 14);
    for commit in &log {
        store.tag(&format!("d@{}", commit.cid), "here", true).unwrap();
        let mut references = vec![
            commit.cid.to_string(),
            format!("d@{}", commit.cid),
            format!("d@{}", commit.created),
            "d@here".to_owned(),
        ];
        references.extend(commit.height.map(|height| format!("d@{height}")));
        for reference in references {
            let status = store.state(&reference).unwrap().status();
            assert_eq!((status.head, status.rows), (commit.cid, commit.number), "{reference}");
        }
        assert_eq!(
            commit.changes.map(|changes| changes.added),
            commit.height.map_or(Some(1), |height| (height == 1).then_some(0))
        );
    }
    assert_eq!(store.state("d@2999-01-01").unwrap().rows(), 40);
    let foreign = store.create("e", csv("n\n"), &Default::default()).unwrap().status.head;
    for absent in ["x", "d@0", "d@15", "d@nope", "d@2001-01-01", &format!("d@{foreign}")] {
        assert_eq!(store.state(absent).err().unwrap().kind(), ErrorKind::NotFound, "{absent}");
    }
    assert_refused(store.state("d@2026-02-30").map(drop), &["neither a date"]);
    assert_refused(store.tag("d", "2026", false), &["number"]);
    assert_refused(store.tag("d@2", "here", false), &["--force"]);
}

#[test]
fn a_diff_names_rows_cells_columns_and_fields() {
    let rows: String = (0..20_000).map(|id| format!("{id},{},x\n", id * 31)).collect();
    let store = TestStore::with(&format!("id,v,w\n{rows}"), &["id"]);
    store.upsert("d", csv("id,v,w\n7000,,x\nnew,1,y\n"), &plain()).unwrap();
    store.redact("d", csv("id,v,w\n3,93,x\n"), &plain()).unwrap();
    let expected = json!({
        "added": 1, "updated": 1, "removed": 1, "columns": [], "fields": [],
        "rows": [
            {"change": "removed", "position": 3, "key": ["3"], "row": {"id": "3", "v": "93", "w": "x"}},
            {"change": "updated", "position": 6999, "key": ["7000"], "row": {"id": "7000", "v": null, "w": "x"},
             "cells": [{"column": "v", "from": "217000", "to": null}]},
            {"change": "added", "position": 19_999, "key": ["new"], "row": {"id": "new", "v": "1", "w": "y"}},
        ],
    });
    assert_eq!(diff(&store, "d@1", "d"), expected);

    let changes =
        [SchemaChange::Rename("id".into(), "code".into()), SchemaChange::Drop("w".into())];
    store.alter("d", &changes, &plain()).unwrap();
    store.describe("d", |meta| meta.set("title", "Codes"), &plain()).unwrap();
    let later = diff(&store, "d@1", "d");
    assert_eq!([&later["added"], &later["updated"], &later["removed"]], [1, 1, 1]);
    assert_eq!(later["columns"], json!([{"from": "w", "to": null}, {"from": "id", "to": "code"}]));
    let fields = json!([{"name": "key", "from": "id", "to": "code"}, {"name": "meta.title", "from": null, "to": "Codes"}]);
    assert_eq!(later["fields"], fields);
}

#[test]
fn a_change_at_the_start_of_a_row_that_spans_leaves_is_seen() {
    let file = |first: char| format!("id,text\n1,a\n2,{first}{}\n3,b\n", "x".repeat(400_000));
    let store = TestStore::with(&file('p'), &["id"]);
    assert_eq!(crate::support::counts(store.replace("d", &file('q'))), [0, 1, 0]);
    assert_eq!(diff(&store, "d@1", "d")["updated"], 1);
    store.state("d").unwrap().verify().unwrap();
}

#[test]
fn a_row_has_a_history_through_every_kind_of_write() {
    let store = TestStore::with("k,v\na,0\nb,0\n", &["k"]);
    store.upsert("d", csv("k,v\na,1\n"), &plain()).unwrap();
    store.compact("d").unwrap();
    store.replace("d", "k,v\nb,0\na,2\n").unwrap();
    store.redact("d", csv("k,v\na,2\n"), &plain()).unwrap();
    store.append("d", csv("k,v\na,3\n"), &plain()).unwrap();
    store.revert("d@2", &plain()).unwrap();
    let events = store.state("d").unwrap().history(&key("a"), usize::MAX).unwrap();
    let told = events.iter().map(|event| {
        let row: Value = serde_json::from_str(event.row.as_ref().unwrap().get()).unwrap();
        format!(
            "{} {} {}",
            event.commit.as_ref().unwrap().kind,
            event.change,
            row["v"].as_str().unwrap()
        )
    });
    let expected = [
        "revert removed 3",
        "revert added 1",
        "append added 3",
        "change removed 2",
        "snapshot updated 2",
        "change updated 1",
        "create added 0",
    ];
    assert_eq!(told.collect::<Vec<_>>(), expected);
    assert_eq!(store.state("d").unwrap().history(&key("b"), usize::MAX).unwrap().len(), 1);
    assert_refused(store.state("d").unwrap().history(&key("c"), usize::MAX), &["no row has ever"]);
}

#[test]
fn pruning_spares_tags_and_says_where_history_starts() {
    let store = grown();
    let given_up = store.state("d@3").unwrap().status().head.to_string();
    store.tag("d@2", "paper", false).unwrap();
    assert_eq!(store.prune("d", Keep::Versions(4), true).unwrap().versions_pruned, 10);
    assert_eq!(store.state("d").unwrap().verify().unwrap().history_starts_at, 1);
    assert_eq!(store.prune("d", Keep::Versions(4), false).unwrap().history_starts_at, 11);
    store.gc(false).unwrap();

    let after = store.another_handle();
    let verified = after.state("d").unwrap().verify().unwrap();
    assert_eq!((verified.history_starts_at, verified.versions), (11, 4));
    assert_eq!(store.text("d@paper"), "n\n0\n1\n2\n");
    assert_refused(after.state("d@3").map(drop), &["starts at version 11"]);
    assert_eq!(after.state(&given_up).err().unwrap().kind(), ErrorKind::NotFound);
    (40..60).for_each(|n| drop(after.append("d", csv(&format!("n\n{n}\n")), &plain()).unwrap()));
    assert_eq!(after.state("d").unwrap().verify().unwrap().status.rows, 60);
    assert_eq!(
        after.prune("d", Keep::Period(Duration::from_secs(3600)), false).unwrap().versions_pruned,
        0
    );
}

#[test]
fn a_removal_can_be_undone_until_its_grace_has_passed() {
    let store = TestStore::with("n\n1\n", &[]);
    let version = store.state("d").unwrap().status().version;
    store.rename("d", "e").unwrap();
    store.remove("e", Duration::from_secs(60)).unwrap();
    store.gc(false).unwrap();
    assert!(store.names().unwrap().is_empty());
    assert_eq!(store.undo_removal("e").unwrap().version, version);
    assert_eq!(store.text("e"), "n\n1\n");

    store.remove("e", Duration::ZERO).unwrap();
    store.gc(true).unwrap();
    assert_eq!(store.removed().unwrap().len(), 1);
    store.gc(false).unwrap();
    assert_refused(store.undo_removal("e"), &["no removed dataset"]);
    assert!(store.store().stat(&version).unwrap().is_none());
}

#[test]
fn compaction_is_due_by_count_by_bytes_and_by_age() {
    let policies: [fn(&mut cullet_fragments::Policy); 3] =
        [|p| p.fragments = 2, |p| p.bytes = 4, |p| p.seconds = 0];
    for (policy, expected) in policies.into_iter().zip([[1, 0], [1, 0], [0, 0]]) {
        let store = TestStore::with("n\n", &[]);
        store.set_policy("d", policy).unwrap();
        assert_eq!(
            [(); 2].map(|()| store.append("d", csv("n\n1\n"), &plain()).unwrap().status.fragments),
            expected
        );
    }
}

#[test]
fn a_diff_takes_renames_from_history_and_never_guesses() {
    let store = TestStore::with("id,a,b\n1,x,y\n2,p,q\n", &["id"]);
    let changes = [SchemaChange::Rename("b".into(), "c".into()), SchemaChange::Drop("a".into())];
    store.alter("d", &changes, &plain()).unwrap();
    let renamed = diff(&store, "d@1", "d");
    assert_eq!(renamed["columns"], json!([{"from": "a", "to": null}, {"from": "b", "to": "c"}]));
    assert_eq!(renamed["rows"], json!([]));

    store
        .alter("d", &[SchemaChange::Drop("c".into()), SchemaChange::Add("note".into())], &plain())
        .unwrap();
    store.upsert("d", csv("id,note\n2,new\n"), &plain()).unwrap();
    let replaced = diff(&store, "d@2", "d");
    assert_eq!(
        replaced["columns"],
        json!([{"from": "c", "to": null}, {"from": null, "to": "note"}])
    );
    assert_eq!(replaced["updated"], 1);
    assert_eq!(
        replaced["rows"][0]["cells"],
        json!([{"column": "note", "from": null, "to": "new"}])
    );
}

#[test]
fn a_keyless_diff_follows_identity() {
    let store = TestStore::with(&format!("a\nx\ny\n{}", "x\n".repeat(70_000)), &[]);
    store.redact("d", csv("a\nx\n"), &plain()).unwrap();
    let half = |op, value| json!({"row": {"a": value}, "bloklinx": {"op": op}});
    store.apply_records(&[half("PutRedact", "y"), half("PutAssert", "z")]).unwrap();
    let expected = json!([
        {"change": "removed", "position": 0, "row": {"a": "x"}},
        {"change": "updated", "position": 0, "row": {"a": "z"}, "cells": [{"column": "a", "from": "y", "to": "z"}]},
    ]);
    assert_eq!(diff(&store, "d@1", "d")["rows"], expected);
}

#[test]
fn a_diff_says_when_only_the_order_differs() {
    let store = TestStore::with("a\nx\ny\n", &[]);
    store.replace("d", "a\ny\nx\n").unwrap();
    assert_eq!(diff(&store, "d@1", "d")["fields"][0]["name"], "order");
}

#[test]
fn a_bare_cid_that_two_datasets_have_reverts_neither() {
    let store = TestStore::with("a\nx\n", &[]);
    let first = store.state("d").unwrap().status().head.to_string();
    store.append("d", csv("a\ny\n"), &plain()).unwrap();
    let mut archive = Vec::new();
    store.state("d").unwrap().export_car(true, &mut archive).unwrap();
    store.restore("copy", archive.as_slice()).unwrap();
    assert_refused(store.revert(&first, &plain()), &["copy", "say which"]);
    store.remove("copy", Duration::ZERO).unwrap();
    assert_eq!(store.revert(&first, &plain()).unwrap().status.rows, 1);
}

fn key(value: &str) -> Question {
    Question::Key(vec![value.to_owned()])
}

#[test]
fn an_abridged_log_and_the_growth_are_samples_of_the_whole_log() {
    let store = grown();
    let state = store.state("d").unwrap();
    let whole: Vec<_> = state.log().map(|commit| json!(commit.unwrap())).collect();
    let abridged = |run| Vec::from_iter(state.abridged_log(run).map(|it| json!(it.unwrap())));
    let is_version = |commit: &Value| commit["height"].is_u64();
    assert_eq!(abridged(0), Vec::from_iter(whole.iter().filter(|it| is_version(it)).cloned()));
    let kept = (0..whole.len()).filter(|&at| at == 0 || whole[at - 1..=at].iter().any(is_version));
    assert_eq!(abridged(1), Vec::from_iter(kept.map(|at| whole[at].clone())));

    let rows = |count| Vec::from_iter(state.growth(count).unwrap().iter().map(|size| size.rows));
    assert_eq!(rows(3), [0, 21, 39, 40]);
    assert_eq!(rows(100).len(), 15);
}

#[test]
fn a_read_within_a_budget_is_whole_or_nothing() {
    let rows: String = (0..100_000).map(|n| format!("{n}\n")).collect();
    let store = TestStore::with(&format!("n\n{rows}"), &[]);
    let last = |it: &Repository| it.state("d")?.row(99_999);
    assert_eq!(store.within(200_000, last).unwrap().unwrap(), b"99999\n");
    let export = |it: &Repository| it.state("d")?.export(None, &mut std::io::sink());
    assert!(store.within(200_000, export).is_none());
    store.within(1_000_000, export).unwrap().unwrap();
}
