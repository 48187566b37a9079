//! The IPLD codec and CAR fixtures, and the gateway's answers as recorded from Kubo.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use cullet_store::{Cid, Hash, car, codec, dag};
use futures_util::FutureExt;
use serde_json::Value;

use crate::support::{Run, Sandbox, Server, data, files_in, read};

fn json_in(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&read(path)).unwrap()
}

fn codec_of(path: &Path) -> u64 {
    codec::from_name(path.extension().unwrap().to_str().unwrap()).unwrap()
}

#[test]
fn every_value_is_transcoded_to_the_bytes_of_its_siblings() {
    let files = files_in(&data("ipfs/codec"));
    let values: Vec<&[PathBuf]> = files.chunk_by(|a, b| a.parent() == b.parent()).collect();
    assert_eq!(values.len(), 73);
    for siblings in values {
        for from in siblings {
            let value = dag::decode(codec_of(from), &read(from));
            let value = value.unwrap_or_else(|error| panic!("{}: {error}", from.display()));
            for to in siblings {
                let block = dag::encode(codec_of(to), &value).unwrap();
                let cid = Hash::Sha2_256.cid(codec_of(to), &block).to_string();
                assert_eq!(
                    Some(cid.as_ref()),
                    to.file_stem(),
                    "{} to {}",
                    from.display(),
                    to.display()
                );
            }
        }
    }
}

#[test]
fn what_a_codec_forbids_is_refused() {
    let mut accepted = Vec::new();
    for file in files_in(&data("ipfs/codec-negative")) {
        let name = file.ancestors().nth(2).unwrap().file_name().unwrap().to_str().unwrap();
        let codec = codec::from_name(name).unwrap();
        for case in json_in(&file).as_array().unwrap() {
            let is_accepted = match case["hex"].as_str() {
                Some(bytes) => dag::decode(codec, &hex::decode(bytes).unwrap()).is_ok(),
                None => {
                    let value =
                        dag::decode(codec::DAG_JSON, case["dag-json"].to_string().as_bytes());
                    dag::encode(codec, &value.unwrap()).is_ok()
                }
            };
            accepted.extend(is_accepted.then(|| format!("{name}: {}", case["name"])));
        }
    }
    assert_eq!(accepted, [""; 0]);
}

#[test]
fn both_versions_of_car_give_their_listed_blocks() {
    for name in ["carv1-basic", "carv2-basic"] {
        let archive = read(data(&format!("ipfs/car/{name}.car")));
        let listed = json_in(data(&format!("ipfs/car/{name}.json")));
        let cid = |link: &Value| link["/"].as_str().unwrap().parse::<Cid>().unwrap();
        let mut reader = car::Reader::new(&archive[..]).unwrap();
        let roots: Vec<_> = listed["header"]["roots"].as_array().unwrap().iter().map(cid).collect();
        assert_eq!(reader.roots(), roots);
        for block in listed["blocks"].as_array().unwrap() {
            let number = |field: &str| block[field].as_u64().unwrap() as usize;
            let bytes = &archive[number("blockOffset")..][..number("blockLength")];
            assert_eq!(reader.next_block().unwrap(), Some((cid(&block["cid"]), bytes)));
        }
        assert_eq!(reader.next_block().unwrap(), None);
    }
}

struct Answer {
    status: u64,
    headers: Value,
    body: Vec<u8>,
    is_whole: bool,
}

impl Answer {
    fn to(request: &Value, sandbox: &Sandbox, server: &Server) -> Answer {
        sandbox.write("body", "");
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--globoff", "--noproxy", "*", "--output"])
            .arg(sandbox.path("body"));
        curl.args(["--write-out", "[%{http_code}, %{header_json}]"]);
        curl.args((request["method"] == "HEAD").then_some("--head"));
        for (name, value) in request["headers"].as_object().unwrap() {
            curl.arg("--header").arg(format!("{name}: {}", value.as_str().unwrap()));
        }
        let ran = Run::new(curl).arg(server.url.clone() + request["path"].as_str().unwrap()).run();
        let (status, headers) = serde_json::from_value(ran.json()).unwrap();
        Answer { status, headers, body: sandbox.read("body"), is_whole: ran.status == Some(0) }
    }

    fn header(&self, name: &str) -> &Value {
        &self.headers[name][0]
    }

    /// The roots and blocks, as another implementation reads them.
    fn archive(&self) -> (Value, Value) {
        let mut reader = iroh_car::CarReader::new(&self.body[..]).now_or_never().unwrap().unwrap();
        let roots = reader.header().roots().iter().map(Cid::to_string).collect();
        let mut blocks = Vec::new();
        while let Some((cid, block)) = reader.next_block().now_or_never().unwrap().unwrap() {
            assert_eq!(Hash::of(&cid).unwrap().cid(cid.codec(), &block).hash(), cid.hash());
            blocks.push(cid.to_string());
        }
        (roots, blocks.into())
    }
}

/// Where the specification allows or requires another answer than Kubo's, the one that we give.
fn our_expectation(case: &Value, cases: &[Value]) -> Value {
    let (mut expect, path) = (case["expect"].clone(), case["request"]["path"].as_str().unwrap());
    let note = case["other_valid_answer"].as_str().unwrap_or_default();
    let has_tag = |tag: &str| case["tags"].as_array().unwrap().contains(&tag.into());
    if note.contains("404") {
        return serde_json::json!({ "status": 404 });
    } else if has_tag("hamt") && path.contains(".txt") {
        return serde_json::json!({ "status": 501 });
    } else if note.contains("implies dag-scope=entity") {
        let explicit = path.replace("&entity-bytes", "&dag-scope=entity&entity-bytes");
        return cases.iter().find(|it| it["request"]["path"] == explicit).unwrap()["expect"]
            .clone();
    } else if note.contains("order=dfs") {
        expect["content_type"] = "application/vnd.ipld.car; version=1; order=dfs; dups=n".into();
    } else if has_tag("sniffed-type") {
        expect["content_type"] = "application/octet-stream".into();
    }
    expect["aborts"] = note.contains("aborting").into();
    expect
}

#[test]
fn the_gateway_answers_as_kubo_does() {
    let recorded = json_in(data("ipfs/cases.json"));
    let cases = recorded["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 82);
    // Fixtures share blocks, and one is defined by a block that it lacks.
    let fixtures: BTreeSet<_> = cases.iter().map(|case| case["fixture"].as_str()).collect();
    for fixture in fixtures {
        let sandbox = Sandbox::new();
        sandbox.cullet("init").ok();
        if let Some(fixture) = fixture {
            sandbox.cullet("import --no-pin").arg(data(&format!("ipfs/{fixture}"))).ok();
        }
        let server = sandbox.serve("");
        for case in cases.iter().filter(|case| case["fixture"].as_str() == fixture) {
            let (request, expect) = (&case["request"], our_expectation(case, cases));
            let answer = Answer::to(request, &sandbox, &server);
            let check = |field: &str, found: &Value| {
                assert!(
                    expect[field].is_null() || expect[field] == *found,
                    "{field} is {found}: {case}"
                );
            };
            check("status", &answer.status.into());
            check("aborts", &(!answer.is_whole).into());
            for header in ["content-type", "etag", "content-range", "content-location"] {
                check(&header.replace('-', "_"), answer.header(header));
            }
            if expect["car_roots"].is_array() {
                let (roots, blocks) = answer.archive();
                check("car_roots", &roots);
                check("blocks", &blocks);
            } else {
                let digest = Hash::Sha2_256.cid(codec::RAW, &answer.body);
                check("body_sha256", &hex::encode(digest.hash().digest()).into());
            }
        }
    }
}
