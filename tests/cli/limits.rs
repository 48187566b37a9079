//! Input past a limit is refused without being read to its end, and input at a limit is taken.

use std::io::Write;

use crate::support::{Ran, Sandbox, table};

/// Feeds `start` and then `unit` without end. Gives the refusal and how many MiB it took to come.
fn refusal_of_endless(sandbox: &Sandbox, words: &str, start: &str, unit: &str) -> (Ran, usize) {
    let mut run = sandbox.cullet(words);
    let mut child = run.spawn();
    let mut pipe = child.stdin.take().unwrap();
    pipe.write_all(start.as_bytes()).unwrap();
    let mebibyte = unit.repeat((1 << 20) / unit.len());
    let taken = (0..256).take_while(|_| pipe.write_all(mebibyte.as_bytes()).is_ok()).count();
    drop(pipe);
    let ran = Ran::new(&run.command, child.wait_with_output().unwrap());
    assert_eq!(ran.status, Some(1), "{ran:?}");
    (ran, taken)
}

#[test]
fn endless_input_is_refused_soon_after_its_limit() {
    let sandbox = Sandbox::new();
    sandbox.create("air", table(0..1));
    let before = sandbox.report("list");
    for (words, start, unit, named, most) in [
        ("append air -", "id,station,reading\n1,", "x", "64 MiB", 140),
        ("create t - --format csv", "", "x", "512 KiB", 8),
        // Nesting is judged when a row ends, or reaches the limit of a row.
        ("create t - --format json", "", "[", "limit of 100", 66),
        ("block put", "", "x", "2097152", 3),
        ("meta air --file -", "{\"title\":\"", "x", "1048576", 2),
        ("schema air --schema -", "{\"title\":\"", "x", "limit", 2),
    ] {
        let (ran, taken) = refusal_of_endless(&sandbox, words, start, unit);
        assert!(taken <= most, "{taken} MiB were read: {ran:?}");
        ran.says(named);
    }
    assert_eq!(sandbox.report("list"), before);
}

#[test]
fn each_limit_is_exact() {
    let sandbox = Sandbox::new();
    sandbox.report("init");
    let create = |name: &str, format: &str, rows: String| {
        sandbox.cullet(format!("create {name} - --format {format}")).stdin(rows)
    };
    let columns = |count| {
        let names: Vec<_> = (0..count).map(|at| format!("c{at}")).collect();
        create("wide", "csv", names.join(",") + "\n")
    };
    let nesting =
        |depth| create("deep", "ndjson", "{\"a\":".repeat(depth) + "1" + &"}".repeat(depth));
    let name = |length| create(&"n".repeat(length), "csv", table(0..1));
    let message = |length| create("said", "csv", table(0..1)).arg("-m").arg("m".repeat(length));
    let block = |size| sandbox.cullet("block put").stdin(vec![7; size]);
    let limits: [(&dyn Fn(usize) -> _, usize); 5] = [
        (&columns, 16_384),
        (&nesting, 100),
        (&name, 200),
        (&message, 64 << 10),
        (&block, 2 << 20),
    ];
    for (run, limit) in limits {
        let refusal = sandbox.refuses(run(limit + 1));
        assert!(refusal.stderr.replace(',', "").contains(&limit.to_string()), "{refusal:?}");
        run(limit).ok();
    }
}

#[test]
fn a_row_larger_than_a_block_comes_back_whole() {
    let sandbox = Sandbox::new();
    let long = format!("2,{},0\n", "x".repeat(3 << 20));
    sandbox.create("air --key id", table(0..2));
    sandbox.feed("append air -", table(0..0) + &long);
    for _ in 0..2 {
        assert!(sandbox.output("get air --key 2") == table(0..0) + &long);
        sandbox.report("compact air");
    }
    sandbox.report("verify air");
}
