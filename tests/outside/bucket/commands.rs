//! The commands on a bucket, each in a process of its own.

use std::process::Command;

use super::on_node;
use crate::minio::{Minio, SECRET};
use crate::support::{Run, Sandbox, table};

#[test]
fn commands_give_what_they_give_on_a_local_store() {
    let (sandbox, minio) = (Sandbox::new(), Minio::start());
    sandbox.write("first.csv", table(0..20_000));
    sandbox.write("more.csv", table(20_000..20_010));
    sandbox.write("changed.csv", "id,station,reading\n7,moved,1.5\n");
    sandbox.write("gone.csv", table(9..12));
    let writes = [
        "create air first.csv --key id",
        "append air more.csv",
        "index add air sorted station",
        "upsert air changed.csv",
        "compact air",
        "tag air kept",
        "redact air gone.csv",
        "rename air wind",
        "rename wind air",
        "prune air --keep 1",
        "gc",
        "export air --format car -o air.car",
        "prove air --key 7 -o seven.proof",
        "verify --file seven.proof",
        "verify air",
        "fsck",
    ];
    for words in writes {
        sandbox.cullet(words).ok();
        on_node(&sandbox, "a", &minio.address, words).ok();
    }
    let sql = "SELECT station, count(*) FROM air GROUP BY 1 ORDER BY 1";
    for (words, last) in [
        ("export", "air"),
        ("export", "air@kept"),
        ("get air --key", "7"),
        ("block put", "more.csv"),
        ("sql --format csv", sql),
    ] {
        let theirs = on_node(&sandbox, "b", &minio.address, words).arg(last).ok();
        assert!(theirs.stdout == sandbox.cullet(words).arg(last).ok().stdout, "{words} {last}");
    }
    on_node(&sandbox, "b", &minio.address, "import air.car --name copy").ok();
    on_node(&sandbox, "b", &minio.address, "append air gone.csv").exits(1).says("did:key:");
    on_node(&sandbox, "b", &minio.address, "init").exits(1).says("already a store at s3://");
    on_node(&sandbox, "b", &minio.address, "fsck --salvage new").exits(1).says("folders");
}

#[test]
fn no_secret_is_in_any_object_or_in_the_cache() {
    let (sandbox, minio) = (Sandbox::new(), Minio::start());
    let cullet = |words| on_node(&sandbox, "a", &minio.address, words);
    sandbox.write("patients.csv", "id,name\nP017,Wilhelmina Featherstone\n");
    cullet("init --compression none").ok();
    cullet("create trial - --format csv").stdin("site\nLongyearbyen\n").ok();
    cullet("private add trial patients.csv --label patients").ok();
    cullet("whoami --rotate").ok();
    let mut secrets = vec![SECRET.into(), b"Featherstone".to_vec()];
    let keys = ["a/signing-key", "a/signing-key.2"].map(|file| sandbox.read(file));
    for text in keys.iter().chain([&cullet("token").ok().stdout]).map(|it| it.trim_ascii()) {
        secrets.extend([text.to_vec(), hex::decode(text).unwrap()]);
    }

    let bucket = minio.bucket("");
    let objects = bucket.list("", "").unwrap().into_iter();
    let mut all =
        Vec::from_iter(objects.flat_map(|it| bucket.get(&it.name).unwrap().unwrap().bytes));
    all.extend(crate::support::contents(&sandbox.path("a-cache")).into_values().flatten());
    let holds = |bytes: &[u8]| memchr::memmem::find(&all, bytes).is_some();
    assert!(holds(b"Longyearbyen") && !secrets.iter().any(|secret| holds(secret)));

    std::fs::remove_dir_all(sandbox.path("a-cache")).unwrap();
    cullet("private export trial --label patients").ok().prints("Featherstone");
    cullet("append trial - --format csv").stdin("site\nOslo\n").ok();
}

#[test]
fn duckdb_reads_parquet_parts_from_a_folder_and_from_a_prefix() {
    let (sandbox, minio) = (Sandbox::new(), Minio::start());
    // Only the last row shows that `id` is text, and every part must agree on that.
    let csv = table(0..120_000) + "last,s000,0.50\n";
    sandbox.write("air.csv", &csv);
    sandbox.cullet("create air air.csv").ok();
    let export = |place: &str| {
        let mut run =
            sandbox.cullet(format!("export air --format parquet --part-size 300kB -o {place}"));
        run.command.envs(minio.settings());
        run
    };
    let parts = export("parts/").json()["parts"].as_u64().unwrap();
    assert!(parts > 1);
    export(&minio.url("lake/air")).ok();
    for place in ["parts", &minio.url("lake/air")] {
        export(place).exits(1).says("not empty");
    }

    // DuckDB's own S3 client is a download, so it gets copies of the objects.
    let bucket = minio.bucket("lake/air");
    std::fs::create_dir(sandbox.path("fetched")).unwrap();
    let names = Vec::from_iter(bucket.list("", "").unwrap().into_iter().map(|entry| entry.name));
    assert_eq!((names.len() as u64, names[0].as_str()), (parts + 1, "_SUCCESS"));
    for name in names {
        sandbox.write(&format!("fetched/{name}"), bucket.get(&name).unwrap().unwrap().bytes);
    }
    for folder in ["parts", "fetched"] {
        let script = format!(
            "import duckdb; duckdb.sql(\"copy (from '{folder}/*.parquet') to 'back.csv'\")"
        );
        let mut python = Command::new("python3");
        python.current_dir(sandbox.root()).args(["-c", &script]);
        Run::new(python).ok();
        assert!(sandbox.read("back.csv") == csv.as_bytes(), "{folder}");
    }
}
