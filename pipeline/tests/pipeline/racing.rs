//! Live writes, an import and collections at once, by several processes or nodes.

use std::thread;

use cullet_pipeline::{Limits, Pipeline};
use cullet_store::objects::{Bucket, Memory};
use cullet_store::{Options, Store};

use crate::node::{Author, Node};

fn race(one: &Node, other: Node) {
    let (author, other) =
        (Author::new(), other.limited(Limits { batch_events: 4, ..Limits::default() }));
    one.import([&author.model]);
    let stream = |unique| {
        let init = author.init(unique);
        [vec![init.clone()], author.run(&init, 1, 7)].concat()
    };
    let streams: Vec<_> = (0..6).map(stream).collect();
    thread::scope(|scope| {
        for events in &streams[..4] {
            scope.spawn(|| {
                for (n, event) in (0..).zip(events.iter()) {
                    one.pipeline.submit(event.car.clone()).unwrap();
                    assert!(other.n(&event.stream) >= Some(n));
                }
            });
        }
        scope.spawn(|| (0..3).for_each(|_| _ = one.repository().gc(false).unwrap()));
        other.import(streams[2..].iter().flatten().rev());
    });
    let status = one.pipeline.status().unwrap();
    assert_eq!((status.events, status.tables["stream_states"], status.waiting), (49, 49, 0));
    one.assert_replays();
}

#[test]
fn processes_on_one_disk_admit_each_event_once() {
    let node = Node::new();
    race(&node, Node::on(node.disk.clone()));
}

#[test]
fn so_do_nodes_on_one_bucket() {
    let (memory, folder) = (Memory::new(), tempfile::tempdir().unwrap());
    // They share a folder for the sake of one signing key.
    let place =
        || cullet_store::Node::new(Bucket::new(memory.clone()), folder.path(), folder.path());
    let stores = [Store::init_in(place(), Options::default()), Store::open_in(place())];
    let [one, other] =
        stores.map(|store| Node { pipeline: Pipeline::new(store.unwrap().into()), ..Node::new() });
    race(&one, other);
}
