//! Blocks, pins, archives, pruning and collection.

use serde_json::json;

use crate::support::{Sandbox, assert_has, column, contents, field, files_in, table};

/// The CID that IPFS tools give the raw block `hello world`.
const HELLO_SHA2: &str = "bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e";

fn store_size(sandbox: &Sandbox) -> u64 {
    files_in(&sandbox.store()).iter().map(|file| file.metadata().unwrap().len()).sum()
}

#[test]
fn a_block_comes_back_by_its_cid() {
    let sandbox = Sandbox::new();
    sandbox.report("init");
    sandbox.cullet(format!("block get {HELLO_SHA2}")).exits(1).says(HELLO_SHA2);
    sandbox.cullet(format!("block stat {HELLO_SHA2}")).exits(1).says(HELLO_SHA2);
    sandbox.write("hello", "hello world");
    assert_eq!(sandbox.output("block put hello --hash sha2-256"), format!("{HELLO_SHA2}\n"));
    let blake3 = field(&sandbox.feed("block put", "hello world"), "cid");
    assert!(blake3.starts_with("bafkr4i"), "{blake3}");
    for cid in [HELLO_SHA2, &blake3] {
        assert_eq!(sandbox.output(format!("block get {cid}")), "hello world");
        let stat = json!({"cid": cid, "size": 11, "stored_size": 11});
        assert_eq!(sandbox.report(format!("block stat {cid}")), stat);
    }
    sandbox.refuses(sandbox.cullet(format!("show {HELLO_SHA2}"))).says(HELLO_SHA2);
}

#[test]
fn a_block_must_be_valid_in_its_codec() {
    let sandbox = Sandbox::new();
    sandbox.report("init");
    // As CBOR, "hello world" is a text of eight bytes with two left over.
    for bytes in ["hello", "hello world"] {
        for codec in ["dag-pb", "dag-json", "dag-cbor"] {
            sandbox.cullet(format!("block put --codec {codec}")).stdin(bytes).exits(1).says(codec);
        }
    }
    assert_eq!(sandbox.report("pin ls"), json!([]));
}

#[test]
fn a_pin_keeps_its_block_and_what_that_links() {
    let sandbox = Sandbox::new();
    sandbox.report("init");
    let put =
        |flags, bytes: String| field(&sandbox.feed(format!("block put {flags}"), bytes), "cid");
    let leaf = put("", "leaf".to_owned());
    let node = put("--codec dag-json", json!({"next": {"/": leaf}}).to_string());
    let held = || {
        sandbox.report("gc");
        [&node, &leaf]
            .map(|cid| sandbox.cullet(format!("block stat {cid}")).run().status == Some(0))
    };
    assert_eq!(sandbox.report("pin ls").as_array().unwrap().len(), 2);
    assert_eq!(sandbox.output(format!("pin add {node}")), format!("{node} recursive\n"));
    sandbox.report(format!("pin rm {leaf}"));
    assert_eq!(held(), [true, true]);
    assert_eq!(sandbox.report("pin ls"), json!([{"cid": node, "type": "recursive"}]));

    sandbox.report(format!("pin rm {node}"));
    assert_eq!(sandbox.report(format!("pin add {node} --direct"))["type"], "direct");
    assert_eq!(held(), [true, false]);
    sandbox.cullet(format!("pin add {node}")).exits(1).says(&leaf);
    sandbox.report(format!("pin rm {node}"));
    sandbox.cullet(format!("pin rm {node}")).exits(1).says("not pinned");
    assert_eq!(held(), [false, false]);
}

/// Four versions with no row in common, then a pending fragment.
fn four_versions() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.create("air --key id", table(0..2_000));
    for start in [2_000, 4_000, 6_000] {
        sandbox.feed("snapshot air - --allow-mass-removal", table(start..start + 2_000));
    }
    sandbox.feed("append air -", table(8_000..8_001));
    sandbox
}

#[test]
fn an_archive_restores_a_dataset_in_another_store() {
    let (source, copy) = (four_versions(), Sandbox::new());
    source.report("tag air@2 paper");
    let exported = source.report("export air -o all.car --history");
    assert_has(&exported, json!({"head": source.report("show air")["head"], "rows": 2_001}));
    let restored = copy.feed("import - --name backup", source.read("all.car"));
    assert_has(&restored, json!({"signed_head": exported["signed_head"], "versions": 4}));
    copy.report("gc");
    assert_eq!(copy.report("log backup"), source.report("log air"));
    assert_eq!(copy.output("export backup@paper"), table(2_000..4_000));
    assert_eq!(copy.output("export backup"), table(6_000..8_001));
    copy.refuses(copy.cullet("import - --name backup").stdin(source.read("all.car")))
        .says("backup");
    // The copy has a key of its own, which the dataset does not know.
    copy.refuses(copy.cullet("append backup -").stdin(table(0..1))).says("did:key:");

    let (piped, shallow) = (source.cullet("export air --format car").ok(), Sandbox::new());
    let restored = shallow.feed("import - --name air", &piped.stdout);
    piped.says(field(&restored, "signed_head"));
    assert_has(&restored, json!({"versions": 1, "history_starts_at": 4, "rows": 2_001}));
    shallow.report("fsck");
}

#[test]
fn an_archive_without_a_name_is_pinned_and_a_bad_one_changes_nothing() {
    let (source, copy) = (Sandbox::new(), Sandbox::new());
    source.create("air", table(0..2_000));
    let exported = source.report("export air -o air.car");
    let (archive, root) = (source.read("air.car"), field(&exported, "signed_head"));
    let mut altered = archive.clone();
    altered[archive.len() / 2] ^= 1;
    copy.report("init");
    for words in ["import -", "import - --name air"] {
        copy.cullet(words).stdin(&altered).exits(3).says("do not match");
        copy.cullet(words).stdin(&archive[..archive.len() - 1]).exits(1).says("CAR");
        copy.cullet(words).stdin(table(0..9)).exits(1).says("does not start with a CAR header");
    }
    assert_eq!([copy.report("pin ls"), copy.report("list")], [json!([]), json!([])]);

    assert_has(
        &copy.feed("import -", &archive),
        json!({"roots": [root], "blocks": exported["blocks"]}),
    );
    copy.report("gc");
    assert_eq!(column(&copy.report("pin ls"), "cid"), [json!(root)]);
    assert_eq!(copy.output(format!("export {root}")), table(0..2_000));
    copy.report(format!("verify {root}"));
}

#[test]
fn only_prune_gives_up_history_and_it_spares_tags() {
    let sandbox = four_versions();
    sandbox.report("tag air@1 paper");
    let second = field(&sandbox.report("show air@2"), "head");
    sandbox.report("gc");
    assert_eq!(sandbox.output(format!("export {second}")), table(2_000..4_000));
    let pruned = |start, count| json!({"history_starts_at": start, "versions_pruned": count});
    for keep in ["4", "30d", "2001-01-01"] {
        assert_eq!(sandbox.report(format!("prune air --keep {keep}")), pruned(1, 0));
    }
    assert_eq!(sandbox.report("prune air --keep 1 --dry-run"), pruned(4, 3));
    assert_eq!(sandbox.report("verify air")["versions"], 4);

    assert_eq!(sandbox.report("prune air --keep 2"), pruned(3, 2));
    sandbox.report("gc");
    assert_has(&sandbox.report("verify air"), json!({"history_starts_at": 3, "versions": 2}));
    sandbox.cullet("verify air").ok().prints("starts at version 3");
    sandbox.refuses(sandbox.cullet("export air@2")).says("starts at version 3");
    sandbox.refuses(sandbox.cullet(format!("export {second}"))).says(&second);
    assert_eq!(sandbox.output("export air@paper"), table(0..2_000));
    assert_eq!(sandbox.output("export air@3"), table(4_000..6_000));
    sandbox.report("verify air@paper");
    assert_has(&sandbox.report("fsck"), json!({"clean": true, "touched": []}));
}

#[test]
fn gc_frees_a_removed_dataset_after_its_grace() {
    let sandbox = Sandbox::new();
    sandbox.create("spared", table(0..1_000));
    sandbox.create("gone", table(0..60_000));
    sandbox.report("remove spared");
    sandbox.report("remove gone --grace 0s");
    let (files, size) = (contents(&sandbox.store().join("packs")), store_size(&sandbox));
    let rehearsed = sandbox.report("gc --dry-run");
    assert!(contents(&sandbox.store().join("packs")) == files);
    assert_eq!(column(&sandbox.report("list --removed"), "name"), ["gone", "spared"]);

    let done = sandbox.report("gc");
    assert_eq!((&rehearsed["dry_run"], &done["dry_run"]), (&json!(true), &json!(false)));
    for count in ["kept_blocks", "removed_blocks"] {
        assert_eq!(done[count], rehearsed[count]);
    }
    let freed = size - store_size(&sandbox);
    assert!(freed > size / 2, "{freed} of {size}");
    assert_eq!(sandbox.report("gc")["removed_blocks"], 0);
    sandbox.refuses(sandbox.cullet("remove gone --undo")).says("gone");
    sandbox.report("remove spared --undo");
    assert_eq!(sandbox.output("export spared"), table(0..1_000));
    sandbox.cullet("fsck").ok().prints("\nclean\n");
}

#[test]
fn gc_reports_the_bytes_that_the_store_shrank_by() {
    let sandbox = Sandbox::new();
    sandbox.create("spared", table(0..1_000));
    sandbox.create("gone", table(0..60_000));
    sandbox.report("remove gone --grace 0s");
    let size = store_size(&sandbox);
    assert_eq!(sandbox.report("gc")["freed_bytes"], size - store_size(&sandbox));
}
