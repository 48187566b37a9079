//! Appends that are retried, conditional, or fed by a pipe.

use std::io::Write;

use serde_json::json;

use crate::support::{
    Ran, Sandbox, assert_changes, assert_has, eventually, field, readings, table,
};

#[test]
fn a_repeated_id_adds_nothing_even_after_compaction() {
    let sandbox = Sandbox::new();
    sandbox.create("air", table(0..2));
    assert_changes(&sandbox.feed("append air - --id week-1", table(2..4)), [2, 0, 0]);
    for _ in 0..2 {
        let head = sandbox.report("show air")["head"].take();
        let retried = sandbox.feed("append air - --id week-1", table(2..4).replace('\n', "\r\n"));
        assert_has(&retried, json!({"head": head, "rows": 4, "committed": false}));
        let other_rows = sandbox.cullet("append air - --id week-1").stdin(table(2..5));
        sandbox.refuses(other_rows).says("week-1");
        sandbox.report("compact air");
    }
    assert_changes(&sandbox.feed("append air - --id week-2", table(2..4)), [2, 0, 0]);
    assert_eq!(sandbox.output("export air"), table(0..4) + &readings(2..4));
}

#[test]
fn racing_retries_add_their_rows_once() {
    let sandbox = Sandbox::new();
    sandbox.create("air", table(0..2));
    let committed = std::thread::scope(|scope| {
        let retry = || sandbox.feed("append air - --id once", table(2..4))["committed"] == true;
        [(); 6].map(|()| scope.spawn(retry)).map(|retry| retry.join().unwrap())
    });
    assert_eq!(committed.iter().filter(|&&committed| committed).count(), 1);
    assert_eq!(sandbox.output("export air"), table(0..4));
}

#[test]
fn if_head_refuses_a_write_that_another_overtook() {
    let sandbox = Sandbox::new();
    let first = field(&sandbox.create("air --key id", table(0..2)), "head");
    let second = sandbox.feed(format!("append air - --if-head {first}"), table(2..3));
    let stale = format!("--if-head {first}");
    for (words, input) in [
        ("append air -", table(3..4)),
        ("upsert air -", table(3..4)),
        ("redact air -", table(0..1)),
        ("snapshot air -", table(0..4)),
        ("apply air -", r#"{"row": {"id": "9"}, "bloklinx": {"op": "NOOP"}}"#.to_owned()),
        ("meta air --title T", String::new()),
        ("schema air --add extra", String::new()),
        ("revert air@1", String::new()),
    ] {
        let run = sandbox.cullet(format!("{words} {stale}")).stdin(input);
        sandbox.refuses(run).says(field(&second, "head"));
    }
}

#[test]
fn follow_commits_rows_while_the_pipe_is_open() {
    let sandbox = Sandbox::new();
    sandbox.create("air", table(0..1));
    let mut run = sandbox.cullet("append air - --follow --json");
    let mut child = run.spawn();
    let mut pipe = child.stdin.take().unwrap();
    let mut send = |text: &str, rows| {
        pipe.write_all(text.as_bytes()).unwrap();
        let arrived = || (sandbox.output("export air") == table(0..rows)).then_some(());
        eventually("the rows to be committed", arrived);
    };
    send(&table(1..2), 2);
    // Half a row waits for its end, and a compaction in between does no harm.
    let rest = readings(2..5);
    let (most, end) = rest.split_at(rest.len() - 4);
    send(most, 4);
    sandbox.report("compact air");
    send(end, 5);
    drop(pipe);
    let ran = Ran::new(&run.command, child.wait_with_output().unwrap());
    assert_eq!(ran.status, Some(0), "{ran:?}");
    assert_has(&ran.json(), json!({"rows": 5, "added": 4, "committed": true}));
    sandbox.report("verify air");
}

#[test]
fn follow_stops_at_a_bad_row_and_says_what_it_committed() {
    let sandbox = Sandbox::new();
    sandbox.feed("create events - --format ndjson", "{\"n\":0}\n");
    let mut run = sandbox.cullet("append events - --follow");
    let mut child = run.spawn();
    let mut pipe = child.stdin.take().unwrap();
    pipe.write_all(b"{\"n\":1}\n").unwrap();
    eventually("the row", || (sandbox.report("show events")["rows"] == 2).then_some(()));
    pipe.write_all(b"{\"n\":}\n").unwrap();
    // The pipe stays open: the refusal must not wait for its end.
    eventually("the refusal", || child.try_wait().unwrap());
    let ran = Ran::new(&run.command, child.wait_with_output().unwrap());
    assert_eq!(ran.says("line 2").says("committed 1 row").status, Some(1));
    assert_eq!(sandbox.output("export events"), "{\"n\":0}\n{\"n\":1}\n");
}
