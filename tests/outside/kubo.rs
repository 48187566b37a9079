//! Stock Kubo takes our archives as ordinary IPFS data.

use serde_json::Value;

use crate::support::{Kubo, Sandbox, column, field, table};

/// Hands an archive to Kubo, which pins its root and drops whatever that does not link.
fn hand_over(sandbox: &Sandbox, kubo: &Kubo, words: &str) -> Value {
    let report = sandbox.report(format!("export {words} -o out.car"));
    let root = field(&report, "signed_head");
    let imported = kubo.offline("dag import --stats").arg(sandbox.path("out.car")).ok();
    imported.prints(format!("Pinned root\t{root}\tsuccess"));
    imported.prints(format!("Imported {} blocks", report["blocks"]));
    assert_eq!(kubo.offline("repo gc").ok().text(), "");
    assert_eq!(kubo.offline("pin verify").ok().text(), "");
    report
}

fn assert_body(sandbox: &Sandbox, kubo: &Kubo, version: &str) -> Vec<u8> {
    let body = kubo.offline(format!("cat /ipfs/{version}/body")).ok().stdout;
    assert!(body == sandbox.cullet(format!("export {version}")).ok().stdout, "{version}");
    body
}

fn bodies_of_every_depth(hash: &str) {
    let (sandbox, kubo) = (Sandbox::new(), Kubo::new());
    sandbox.report(format!("init --hash {hash}"));
    let mut random = fastrand::Rng::with_seed(1);
    let long_row = format!("{{\"text\":\"{}\"}}\n", "long ".repeat(500_000));
    let files = [
        ("header.csv", table(0..0).into_bytes(), 0),
        ("leaf.csv", table(0..10).into_bytes(), 0),
        ("node.csv", table(0..5_000).into_bytes(), 1),
        ("tree.csv", table(0..300_000).into_bytes(), 2),
        ("empty.ndjson", Vec::new(), 0),
        ("long.ndjson", long_row.into_bytes(), 1),
        ("noise.bin", (0..200_000).map(|_| random.u8(..)).collect(), 1),
    ];
    for (name, bytes, least_depth) in files {
        sandbox.write(name, &bytes);
        sandbox.report(format!("create {name} {name}"));
        let report = hand_over(&sandbox, &kubo, name);
        assert!(assert_body(&sandbox, &kubo, &field(&report, "version")) == bytes, "{name}");

        let body = field(&report, "body");
        let first_child = |node: &String| {
            kubo.offline(format!("refs {node}")).ok().text().lines().next().map(str::to_owned)
        };
        let depth = std::iter::successors(first_child(&body), first_child).count();
        assert!(depth >= least_depth, "{name} has depth {depth}");
        // Seeking relies on the sizes that the interior nodes state.
        let offset = bytes.len() * 2 / 3;
        let tail = kubo.offline(format!("cat --offset {offset} {body}")).ok();
        assert!(tail.stdout == bytes[offset..], "{name}");
    }
}

#[test]
fn kubo_prints_blake3_bodies() {
    bodies_of_every_depth("blake3");
}

#[test]
fn kubo_prints_sha2_bodies() {
    bodies_of_every_depth("sha2-256");
}

/// Three versions, with fragments of each kind both folded and pending.
fn lived_in(hash: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.report(format!("init --hash {hash}"));
    sandbox.create("air --key id --type reading=number", table(0..3_000));
    sandbox.feed("append air -", table(3_000..3_010));
    sandbox.report("tag air early");
    sandbox.report("compact air");
    sandbox.feed("snapshot air -", table(100..3_020));
    sandbox.feed("append air -", table(3_020..9_000));
    sandbox.feed("upsert air -", "id,station,reading\n500,moved,1.10\n");
    sandbox.feed("append air -", table(9_000..9_001));
    sandbox
}

#[test]
fn kubo_keeps_pending_fragments_and_history_when_asked() {
    for hash in ["blake3", "sha2-256"] {
        let (sandbox, kubo) = (lived_in(hash), Kubo::new());
        let log = column(&sandbox.report("log air"), "cid");
        let held = || -> Vec<bool> {
            let stat = |cid: &Value| kubo.offline("block stat").arg(cid.as_str().unwrap()).run();
            log.iter().map(|cid| stat(cid).status == Some(0)).collect()
        };
        let report = hand_over(&sandbox, &kubo, "air");
        assert_eq!(report["fragments"], 3);
        assert_eq!(held(), [true, true, true, true, false, false, false]);
        assert!(
            assert_body(&sandbox, &kubo, &field(&report, "version"))
                == table(100..3_020).as_bytes()
        );
        // A version is a whole DAG without its history.
        kubo.offline(format!("pin add {}", field(&report, "version"))).ok();

        hand_over(&sandbox, &kubo, "air --history");
        assert_eq!(held(), [true; 7]);
        for version in sandbox.report("log air --versions").as_array().unwrap() {
            assert_body(&sandbox, &kubo, &field(version, "cid"));
        }
    }
}
