//! Tables that their owner has signed, but that their events do not give.

use std::io::IoSlice;

use cullet_fragments::group::{Group, Member};
use cullet_fragments::{CommitKind, ErrorKind};
use cullet_pipeline::build::{Built, Grant, MockChain, Signer};
use cullet_pipeline::{Outcome, Table};
use cullet_store::disk::Mode;
use cullet_store::{Blocks, Disk, Store, sim};
use serde_json::json;

use crate::node::{Author, CHAIN, NOW, Node, anchor, setting};

/// The rows of a pipeline, to be changed and signed anew.
#[derive(Clone)]
struct Copy {
    rows: [Vec<Vec<u8>>; 7],
    judged: String,
    events: Vec<Built>,
}

impl Copy {
    /// A model; an init that is saved by its anchor; a valid, an invalid and a delegated data event.
    fn new() -> Self {
        let (author, chain) = (Author::new(), MockChain::start(CHAIN).unwrap());
        let session =
            |until| author.signer.delegate(&Signer::ed25519([9; 32]), &Grant::all(0, Some(until)));
        let init = session(70_000).init(author.model.stream, b"1", &json!({"n": 0}));
        let time = anchor(&chain, &init, 66_000);
        let [good, bad] =
            [json!(1234), json!("text")].map(|n| session(NOW).data(&time, &setting(n)));
        let (events, node) =
            (vec![author.model, init, time, good, bad], Node::new().asking(&chain));
        node.import(&events);
        let state = |table: Table| node.repository().state(table.name()).unwrap();
        let rows =
            Table::ALL.map(state).map(|it| (0..it.rows()).map(|n| it.row(n).unwrap()).collect());
        let commit = state(Table::RawEvents).log().next().unwrap().unwrap();
        assert_eq!(commit.kind, CommitKind::Append);
        Copy { rows, judged: commit.message.unwrap(), events }
    }

    /// Replaces `old` in the last row of `table` that has it.
    fn replace(&mut self, table: Table, old: &[u8], new: &[u8]) {
        let find = |row: &[u8]| row.windows(old.len()).position(|bytes| bytes == old);
        let row = self.rows[table as usize].iter_mut().rfind(|row| find(row).is_some()).unwrap();
        let at = find(row).unwrap();
        row.splice(at..at + old.len(), new.iter().copied());
    }

    fn signed(&self) -> Node {
        let member = |table: Table| Member {
            name: table.name(),
            title: "",
            schema: table.columns().schema(),
            needs_history: false,
        };
        let (group, node) =
            (Group { name: "copy", members: Table::ALL.map(member).into() }, Node::new());
        let write = node.repository().write_group(&group, |desk| {
            desk.set_message(&self.judged);
            for (member, rows) in self.rows.iter().enumerate() {
                rows.iter()
                    .try_for_each(|row| desk.push(member, |out| out.extend(row)).map(drop))?;
            }
            desk.set_state(desk.shelf().save(&())?);
            Ok(())
        });
        write.map(|()| node).unwrap()
    }
}

type Forgery = fn(&mut Copy);

#[test]
fn every_forged_row_is_caught() {
    use Table::*;
    let forgeries: [(&str, Forgery); 14] = [
        ("event_states has another row 3", |it| it.replace(EventStates, b"1234", b"4321")),
        ("stream_states has another row 3", |it| it.replace(StreamStates, b"1234", b"4321")),
        ("conclusion_events has another row 3", |it| {
            it.replace(ConclusionEvents, b"1234", b"4321")
        }),
        ("streams has another row 1", |it| it.replace(Streams, b"did:pkh", b"did:pkg")),
        ("time_conclusions has another row 0", |it| it.replace(TimeConclusions, b"1337", b"1338")),
        ("stream_tips has another row 3", |it| {
            let [good, bad] = [3, 4].map(|at| it.events[at].cid.to_bytes());
            it.replace(StreamTips, &good, &bad);
        }),
        ("event_states has 4 rows", |it| _ = it.rows[EventStates as usize].pop()),
        ("stream_states has 5 rows", |it| it.rows[StreamStates as usize].extend_from_within(..1)),
        ("conclusion_events has 5 rows", |it| _ = it.rows[RawEvents as usize].pop()),
        ("it is there twice", |it| it.rows[RawEvents as usize].extend_from_within(..1)),
        ("in row 4, that cannot be admitted", |it| it.replace(RawEvents, b"text", b"next")),
        ("time_conclusions has no row", |it| it.rows[TimeConclusions as usize].clear()),
        ("its capability had expired", |it| {
            it.replace(TimeConclusions, &66_000u32.to_be_bytes(), &99_000u32.to_be_bytes());
        }),
        ("its capability had expired", |it| it.judged = it.judged.replace("2027", "2100")),
    ];
    let honest = Copy::new();
    for (words, forge) in forgeries {
        let mut copy = honest.clone();
        forge(&mut copy);
        let node = copy.signed();
        let named = Table::ALL.map(Table::name).into_iter().find(|name| words.starts_with(name));
        let name = named.unwrap_or("streams");
        node.repository().verify(name, &Default::default()).unwrap();
        let error = node.verify(name).unwrap_err();
        assert!(error.to_string().contains(words), "{words}: {error}");
        assert_eq!(error.kind(), ErrorKind::Damaged);
        assert_eq!(node.pipeline.status().unwrap_err().kind(), ErrorKind::Damaged);
    }
}

#[test]
fn honest_tables_from_elsewhere_verify_and_are_taken_over() {
    let copy = Copy::new();
    let node = copy.signed();
    for table in Table::ALL {
        let recursion = node.verify(table.name()).unwrap().recursion.unwrap();
        let is_source = matches!(table, Table::RawEvents | Table::TimeConclusions);
        assert_eq!((recursion.replayed, recursion.inputs.len()), (1, 2 - usize::from(is_source)));
    }
    assert_eq!(node.n(&copy.events[1].stream), Some(1234));
    assert!(node.repository().store().has(&copy.events[1].cid).unwrap());
    assert_eq!(node.pipeline.submit(Author::new().init(2).car).unwrap(), Outcome::Admitted);
    node.assert_replays();
}

#[test]
fn tables_that_were_copied_before_their_events_verify_and_can_be_completed() {
    let whole = Copy::new();
    let mut copy = whole.clone();
    copy.judged = copy.judged.replace("up to event 5", "up to event 3");
    copy.rows[Table::ConclusionEvents as usize..].iter_mut().for_each(|rows| rows.truncate(3));
    let node = copy.signed();
    assert_eq!(node.verify("event_states").unwrap().status.rows, 3);
    let advice = node.pipeline.status().unwrap_err().to_string();
    assert!(advice.contains("pull it again") && advice.contains("`events rebuild`"), "{advice}");
    node.pipeline.rebuild().unwrap();
    for table in Table::ALL {
        assert_eq!(node.bytes(table), whole.rows[table as usize].concat());
    }
    node.assert_replays();
}

#[test]
fn a_past_state_must_be_the_start_of_the_present_one() {
    let (author, node) = (Author::new(), Node::new());
    node.import([&author.model]);
    let past = node.repository().state("event_states").unwrap().status().head;
    node.import([&author.init(1)]);
    assert_eq!(node.verify(&past.to_string()).unwrap().recursion.unwrap().replayed, 1);

    for table in Table::ALL {
        node.repository().rename(table.name(), &format!("old_{}", table.name())).unwrap();
    }
    assert_eq!(node.verify("old_event_states").unwrap_err().kind(), ErrorKind::BadInput);
    node.import([&author.model, &author.init(2)]);
    let error = node.verify("old_event_states").unwrap_err().to_string();
    assert!(error.contains("its row 1 is not that of"), "{error}");
}

#[test]
fn a_rebuild_keeps_what_waits() {
    let (author, node) = (Author::new(), Node::new());
    let init = author.init(1);
    let run = author.run(&init, 1, 3);
    node.import([&init, &run[0], &run[2]]);
    node.pipeline.save_cursor("http://one", "17").unwrap();
    let before = node.reasons();
    node.pipeline.rebuild().unwrap();
    node.repository().gc(false).unwrap();
    assert_eq!((node.reasons(), node.pipeline.cursor("http://one").unwrap()), (before, None));
    node.import([&run[1], &author.model]);
    assert_eq!(node.n(&init.stream), Some(3));
    node.assert_replays();
}

#[test]
fn damage_to_the_index_is_reported_and_a_rebuild_mends_it() {
    let (author, node) = (Author::new(), Node::new());
    let init = author.init(1);
    node.import([&author.model, &init].into_iter().chain(&author.run(&init, 1, 9)));
    let disk = node.disk.after_restart();
    let find = |(path, bytes): (_, std::sync::Arc<Vec<u8>>)| {
        Some((path, bytes.windows(17).position(|text| text == b"cullet/pipeline/1")?))
    };
    let (path, at): (std::path::PathBuf, _) =
        disk.files(&sim::path().join("packs")).into_iter().find_map(find).unwrap();
    disk.open(&path, Mode::Write).unwrap().write_at(&mut [IoSlice::new(b"X")], at as u64).unwrap();

    let damaged = Store::fsck_on(disk.clone(), sim::path()).unwrap().damaged_blocks;
    let node = Node::on(disk);
    assert_eq!(node.repository().touched_by(&damaged).unwrap()[0].name, "group/ceramic");
    assert_eq!(node.pipeline.stream(&init.stream).unwrap_err().kind(), ErrorKind::Damaged);
    node.pipeline.rebuild().unwrap();
    assert_eq!(node.n(&init.stream), Some(9));
}
