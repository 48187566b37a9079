//! Ceramic's test vectors and real clients' events, through a store and its seven tables.

use std::collections::{BTreeSet, HashMap};

use cullet_fragments::{Expected, Repository};
use cullet_pipeline::build::MockChain;
use cullet_pipeline::{Chains, Error, Event, Fault, Incoming, Pipeline, Replays, Table};
use cullet_store::{Bytes, Cid};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::ceramic_rules::{JUDGED_AT, label, parsed};
use crate::support::{data, read};

/// Anyone could have put its content in the controller's name.
const UNSIGNED_CONTENT: &str = "samples/unsigned-init-no-sep.car";
/// Its stream is not in the set.
const ORPHAN: &str = "samples/time-deep-path.car";

struct Vectors {
    all: Value,
    pipeline: Pipeline,
    _kept: (TempDir, Vec<MockChain>),
}

fn car(vector: &Value) -> Bytes {
    read(data(&format!("ceramic/{}", vector["file"].as_str().unwrap()))).into()
}

fn is_admitted(vector: &Value) -> bool {
    !vector["event_height"].is_null() && vector["expired"] != true
}

impl Vectors {
    fn new() -> Self {
        let all: Value = serde_json::from_slice(&read(data("ceramic/expected.json"))).unwrap();
        let timed = all["events"].as_array().unwrap().iter().filter(|it| it["kind"] == "time");
        let mine = |vector| {
            let event = Event::decode(car(vector)).unwrap();
            let chain = MockChain::start(&event.anchor().unwrap().chain).unwrap();
            chain.mine(event.anchor().unwrap(), 1);
            chain
        };
        let (mocks, folder) = (timed.map(mine).collect::<Vec<_>>(), TempDir::new().unwrap());
        let pipeline =
            Pipeline::new(Repository::open_or_init(&folder.path().join("store")).unwrap())
                .with_chains(Chains::new(mocks.iter().map(MockChain::endpoint)))
                .with_clock(|| JUDGED_AT);
        Vectors { all, pipeline, _kept: (folder, mocks) }
    }

    fn events(&self) -> impl DoubleEndedIterator<Item = &Value> {
        self.all["events"].as_array().unwrap().iter()
    }

    /// The data, height and validity in each event's row, as far as `table` has them.
    fn rows(&self, table: Table) -> HashMap<String, Value> {
        let state = self.pipeline.repository().state(table.name()).unwrap();
        let row = |number| {
            let (row, mut values) = (state.row(number).unwrap(), Vec::new());
            table.columns().read(&row, &mut values).unwrap();
            let cells: HashMap<_, _> = table.columns().iter().map(|it| it.0).zip(values).collect();
            let cid = Cid::try_from(cells["event_cid"].as_bytes().unwrap()).unwrap();
            let height = cells.get("event_height").map(|it| it.as_u64());
            let is_valid = cells.get("validation_errors").map(|it| it.strings().next().is_none());
            (cid.to_string(), json!([parsed(cells["data"].as_bytes()), height, is_valid]))
        };
        (0..state.rows()).map(row).collect()
    }

    fn assert_tables_are_as_expected(&self) {
        let (mut conclusions, mut states) = (HashMap::new(), HashMap::new());
        for vector in self.events().filter(|vector| is_admitted(vector)) {
            let cid = vector["event_cid"].as_str().unwrap().to_owned();
            assert_eq!(self.pipeline.event(&cid.parse().unwrap()).unwrap(), Some(car(vector)));
            conclusions.insert(cid.clone(), json!([vector["conclusion_data"], null, null]));
            // The others wait for models that are not in the set.
            if !vector["state_valid"].is_null() {
                states.insert(
                    cid,
                    json!([vector["state"], vector["event_height"], vector["state_valid"]]),
                );
            }
        }
        assert_eq!(states.len(), 24);
        assert_eq!(self.pipeline.status().unwrap().events, conclusions.len() as u64);
        assert_eq!(self.rows(Table::ConclusionEvents), conclusions);
        assert_eq!(self.rows(Table::EventStates), states);

        for expected in self.all["streams"].as_array().unwrap() {
            let id = expected["stream_id"].as_str().unwrap().parse().unwrap();
            let state = self.pipeline.stream(&id).unwrap().unwrap();
            let tips: BTreeSet<String> = serde_json::from_value(expected["tips"].clone()).unwrap();
            assert_eq!(BTreeSet::from_iter(state.tips.iter().map(Cid::to_string)), tips);
            assert_eq!(
                json!([state.event.to_string(), state.height, parsed(Some(&state.data))]),
                json!([expected["canonical_tip"], expected["event_height"], expected["state"]])
            );
        }
        let repository = self.pipeline.repository();
        let replays = Replays::of(repository);
        let verified =
            repository.verify_recursively("event_states", &Expected::default(), &[&replays]);
        assert_eq!(verified.unwrap().recursion.unwrap().replayed, 1);
    }
}

#[test]
fn every_vector_as_a_live_write() {
    let vectors = Vectors::new();
    for vector in vectors.events() {
        let file = &vector["file"];
        match vectors.pipeline.submit(car(vector)) {
            Ok(_) => assert!(is_admitted(vector), "{file}"),
            Err(Error::Refused(refusal)) => match refusal.fault {
                Fault::CapabilityTime => assert_eq!(vector["expired"], true, "{file}"),
                Fault::Parent => assert_eq!(file, ORPHAN),
                Fault::Signature if file == UNSIGNED_CONTENT => {}
                _ => assert_eq!(vector["reject_reason"], label(&refusal), "{file}"),
            },
            Err(error) => panic!("{file}: {error}"),
        }
    }
    vectors.assert_tables_are_as_expected();
}

#[test]
fn every_vector_imported_children_first() {
    let vectors = Vectors::new();
    let incoming = |vector| Ok(Incoming { source: String::new(), car: car(vector) });
    let imported = vectors.pipeline.import(vectors.events().rev().map(incoming), |_| ()).unwrap();
    // Those with a fault, the unsigned content, and five capabilities that are valid at no time.
    let faulty = vectors.events().filter(|vector| !vector["reject_reason"].is_null()).count();
    assert_eq!(imported.refused, faulty as u64 + 1 + 5);
    vectors.assert_tables_are_as_expected();
}
