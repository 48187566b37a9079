//! Events that come early, late, twice or wrong.

use cullet_pipeline::build::{self, Built, Grant, MockChain, Signer};
use cullet_pipeline::{Error, Fault, Limits, Outcome, Reason};
use cullet_store::Blocks;
use serde_json::json;

use crate::node::{Author, CHAIN, NOW, Node, anchor, incoming, setting};

/// Signs for `author` under a capability that was valid from 10,000 to `until`.
fn delegate(author: &Author, until: i64) -> Signer {
    author.signer.delegate(&Signer::ed25519([9; 32]), &Grant::all(10_000, Some(until)))
}

/// An init by the wallet that [`delegate`] signs for, and its model.
fn wallets_stream(author: &Author) -> Built {
    delegate(author, NOW + 1000).init(author.model.stream, b"1", &json!({"n": 0}))
}

#[test]
fn events_wait_for_their_init_parent_and_model_and_status_says_so() {
    let (author, node) = (Author::new(), Node::new());
    let init = author.init(1);
    let run = author.run(&init, 1, 3);
    assert_eq!(node.import([&run[2], &run[0]]).waiting, 2);
    let needs = |node: &Node| {
        let examples = node.pipeline.status().unwrap().examples.into_iter();
        examples.map(|it| (it.event, it.reason, it.needs)).collect::<Vec<_>>()
    };
    let parent = (run[2].cid, Reason::Parent, run[1].cid.to_string());
    assert_eq!(needs(&node), [(run[0].cid, Reason::Init, init.cid.to_string()), parent]);
    assert_eq!(node.pipeline.event(&run[0].cid).unwrap(), None);

    let node = Node::on(node.disk.after_power_cut());
    node.repository().gc(false).unwrap();
    assert_eq!(node.import([&init, &run[1]]).admitted, 4);
    assert_eq!(node.reasons(), [(Reason::Model, 4)]);
    assert_eq!(needs(&node)[0], (init.cid, Reason::Model, author.model.stream.to_string()));
    assert!(node.pipeline.history(&init.stream, 9).unwrap().iter().all(|it| it.waiting));
    assert_eq!(node.n(&init.stream), None);
    node.assert_replays();

    assert_eq!(node.pipeline.submit(author.model.car).unwrap(), Outcome::Admitted);
    assert_eq!((node.n(&init.stream), node.reasons()), (Some(3), vec![]));
    node.assert_replays();
}

#[test]
fn a_model_waits_for_its_interface_and_its_instances_for_it() {
    let (author, chain) = (Author::new(), MockChain::start(CHAIN).unwrap());
    let n = json!({"n": {"type": "integer"}});
    let schema = json!({"type": "object", "properties": n, "additionalProperties": false});
    let mut definition = build::list_model("counted", schema);
    let mut interface = definition.clone();
    (interface["interface"], interface["accountRelation"]) = (json!(true), json!({"type": "none"}));
    let interface = author.signer.model(&interface);
    definition["implements"] = json!([interface.stream.to_string()]);
    let author = Author { model: author.signer.model(&definition), ..author };
    let (init, node) = (author.init(1), Node::new().asking(&chain));
    node.import([&init, &author.model, &anchor(&chain, &author.model, 100)]);
    assert_eq!(node.reasons(), [(Reason::Model, 3)]);
    assert_eq!(node.import([&interface]).invalid, 0);
    assert_eq!((node.n(&init.stream), node.reasons()), (Some(0), vec![]));
    node.assert_replays();
}

#[test]
fn a_live_write_must_follow_what_is_here_and_a_refusal_stores_nothing() {
    let (author, node) = (Author::new(), Node::new());
    let (init, other) = (author.init(1), author.init(2));
    let run = author.run(&init, 1, 2);
    assert_eq!(node.refusal(&run[0]), Fault::Parent);
    assert_eq!(node.repository().names().unwrap(), [""; 0]);
    assert_eq!(node.pipeline.submit(init.car.clone()).unwrap(), Outcome::Waiting(Reason::Model));
    node.import([&author.model, &other]);

    let stranger = Signer::ed25519([8; 32]).data(&init, &setting(5));
    let astray = author.set(&Built { stream: other.stream, ..init.clone() }, 5);
    let expired = delegate(&author, 20_000).init(author.model.stream, b"1", &json!({"n": 0}));
    let cut = Built { car: run[0].car.slice(..100), ..run[0].clone() };
    for (event, fault) in [
        (&run[1], Fault::Parent),
        (&stranger, Fault::Controller),
        (&astray, Fault::Parent),
        (&expired, Fault::CapabilityTime),
        (&cut, Fault::Encoding),
    ] {
        assert_eq!(node.refusal(event), fault);
        assert!(!node.repository().store().has(&event.cid).unwrap());
    }
}

#[test]
fn duplicates_change_nothing_whether_admitted_or_waiting() {
    let (author, node) = (Author::new(), Node::new());
    let init = author.init(1);
    let events = [author.model.clone(), author.run(&init, 1, 2).remove(1), init];
    node.import(&events);
    let before = node.roots();
    let again = node.import(events.iter().chain(&events));
    assert_eq!((again.read, again.duplicates, again.admitted, again.waiting), (6, 6, 0, 1));
    assert_eq!(node.pipeline.submit(events[2].car.clone()).unwrap(), Outcome::Duplicate);
    assert_eq!(node.roots(), before);
}

#[test]
fn a_waiting_event_that_proves_wrong_is_reported_and_dropped() {
    let (author, node) = (Author::new(), Node::new());
    let init = author.init(1);
    let stranger = Signer::ed25519([8; 32]).data(&init, &setting(5));
    node.import([&author.model, &stranger]);
    let (imported, refused) = node.try_import([&init]);
    assert_eq!((imported.admitted, imported.refused, imported.waiting), (1, 1, 0));
    assert_eq!(
        (&refused[0].source, refused[0].fault),
        (&stranger.cid.to_string(), Fault::Controller)
    );
}

#[test]
fn a_time_event_waits_for_an_endpoint_and_through_an_outage() {
    let (author, chain, node) = (Author::new(), MockChain::start(CHAIN).unwrap(), Node::new());
    let init = author.init(1);
    let time = anchor(&chain, &init, 100);
    let (mut other, wrong) = build::anchor(CHAIN, &[&init], 77);
    other.root = author.model.cid;
    chain.mine(&other, 100);
    node.import([&author.model, &init, &wrong[0], &author.set(&time, 1)]);
    assert_eq!(node.pipeline.submit(time.car).unwrap(), Outcome::Waiting(Reason::Chain));
    let waiting = [(Reason::Parent, 1), (Reason::Chain, 2)];
    assert_eq!(node.reasons(), waiting);

    chain.set_down(true);
    let node = node.asking(&chain);
    node.pipeline.retry_waiting(|refused| panic!("{refused:?}")).unwrap();
    assert_eq!(node.reasons(), waiting);

    chain.set_down(false);
    let node = Node::on(node.disk).asking(&chain);
    let (imported, refused) = node.try_import([]);
    assert_eq!((imported.admitted, imported.waiting, refused[0].fault), (2, 0, Fault::Proof));
    assert_eq!(node.n(&init.stream), Some(1));
    assert_eq!(node.refusal(&wrong[0]), Fault::Proof);
    node.assert_replays();
}

#[test]
fn an_expired_capability_passes_once_anchored_within_its_life_in_any_order() {
    let (author, chain) = (Author::new(), MockChain::start(CHAIN).unwrap());
    let (old, present) = (delegate(&author, 20_000), delegate(&author, NOW + 1000));
    let init = old.init(author.model.stream, b"1", &json!({"n": 0}));
    let first = present.data(&init, &setting(1));
    let second = old.data(&first, &setting(2));
    let mut events = [anchor(&chain, &second, 15_000), init, first, second];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..16 {
        rng.shuffle(&mut events);
        let node = Node::new().asking(&chain);
        node.import([&author.model]);
        let admitted = events.each_ref().map(|event| node.import([event]).admitted);
        assert_eq!((admitted, node.n(&events[0].stream)), ([0, 0, 0, 4], Some(2)));
        node.assert_replays();
    }
}

#[test]
fn an_anchor_that_is_late_or_beyond_a_wrong_event_saves_nothing() {
    let (author, chain) = (Author::new(), MockChain::start(CHAIN).unwrap());
    let (init, node) = (wallets_stream(&author), Node::new().asking(&chain));
    let expired = delegate(&author, 20_000).data(&init, &setting(1));
    let stranger = Signer::ed25519([8; 32]).data(&expired, &setting(2));
    let earlier = delegate(&author, 12_000).data(&expired, &setting(3));
    let anchors = [(&expired, 30_000), (&stranger, 15_000), (&earlier, 15_000)];
    node.import(&anchors.map(|(event, time)| anchor(&chain, event, time)));
    node.import([&stranger, &earlier, &expired, &author.model, &init]);
    assert_eq!(node.reasons(), [(Reason::Parent, 5), (Reason::Anchor, 1)]);
    assert_eq!(node.n(&init.stream), Some(0));

    node.try_import([&anchor(&chain, &expired, 19_000)]);
    assert_eq!(node.n(&init.stream), Some(1));
    assert_eq!(node.pipeline.event(&earlier.cid).unwrap(), None);
    node.assert_replays();
}

#[test]
fn a_replay_judges_a_capability_as_of_its_admission() {
    let (author, node) = (Author::new(), Node::new());
    let event = delegate(&author, 20_000).init(author.model.stream, b"1", &json!({"n": 0}));
    let then = node.pipeline.clone().with_clock(|| 15_000);
    assert_eq!(then.submit(event.car.clone()).unwrap(), Outcome::Waiting(Reason::Model));
    node.import([&author.model, &wallets_stream(&author)]);
    node.repository().compact("raw_events").unwrap();
    node.assert_replays();
    assert_eq!(node.pipeline.submit(event.car).unwrap(), Outcome::Duplicate);
}

#[test]
fn a_full_room_ends_an_import_and_can_be_emptied() {
    let limits = Limits { waiting_events: 2, ..Limits::default() };
    let (author, node) = (Author::new(), Node::new().limited(limits));
    let inits = [1, 2, 3].map(|unique| author.init(unique));
    for events in [&author.run(&author.init(4), 1, 3), &inits[..]] {
        let full = node.pipeline.import(incoming(events), |_| ()).unwrap_err();
        assert!(matches!(full, Error::Refused(refusal) if refusal.fault == Fault::Full));
    }
    assert_eq!(node.reasons(), [(Reason::Init, 1), (Reason::Parent, 1), (Reason::Model, 2)]);
    assert_eq!(node.pipeline.discard_waiting().unwrap(), 2);
    assert_eq!(node.import([&author.model, &inits[2]]).waiting, 0);
}

#[test]
fn the_room_gives_back_the_space_of_events_that_have_left() {
    let (author, node) = (Author::new(), Node::new());
    let (init, orphans) = (author.init(1), author.run(&author.init(2), 1, 2));
    let run = author.run(&init, 1, 20);
    node.import(run.iter().chain(&orphans));
    node.import([&author.model, &init]);
    node.repository().gc(false).unwrap();
    let is_kept = |event: &Built| {
        let cid = cullet_store::Hash::Blake3.cid(cullet_store::codec::RAW, &event.car);
        node.repository().store().has(&cid).unwrap()
    };
    assert!(orphans.iter().all(is_kept) && !run.iter().any(is_kept));
    assert_eq!(node.import([&author.init(2)]).admitted, 3);
}

#[test]
fn an_error_among_the_events_keeps_those_before_it() {
    let (author, node) = (Author::new(), Node::new());
    let unreadable = cullet_fragments::Error::Refused("unreadable".to_owned());
    let events = incoming([&author.model]).chain([Err(unreadable.into())]);
    let error =
        node.pipeline.import(events.chain(incoming([&author.init(1)])), |_| ()).unwrap_err();
    assert_eq!(
        (error.to_string(), node.pipeline.status().unwrap().events),
        ("unreadable".into(), 1)
    );
}
