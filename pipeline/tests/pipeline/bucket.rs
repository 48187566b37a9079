//! Nodes that share their tables through a bucket, and race for every commit.

use std::thread;

use cullet_fragments::Expected;
use cullet_pipeline::{Pipeline, Replays};
use cullet_store::objects::{Bucket, Memory};
use cullet_store::{Node, Options, Store};

use crate::node::{Author, NOW};

#[test]
fn racing_nodes_admit_each_event_once() {
    let (folder, author) = (tempfile::tempdir().unwrap(), Author::new());
    let mut node = Node::new(Bucket::new(Memory::new()), folder.path(), folder.path());
    (node.sizes.fold_segments, node.cache_bytes) = (4, 0);
    Store::init_in(node.clone(), Options::default()).unwrap();
    let open = || Pipeline::new(Store::open_in(node.clone()).unwrap().into()).with_clock(|| NOW);
    let inits = [0, 1, 2].map(|unique| author.init(unique));
    let runs = inits.each_ref().map(|init| author.run(init, 1, 6));
    thread::scope(|scope| {
        for (own, pipeline) in [open(), open(), open()].into_iter().enumerate() {
            // Each gets a stream of its own, and one that a neighbour gets too.
            let streams = [own, (own + 1) % 3].map(|at| [&inits[at]].into_iter().chain(&runs[at]));
            let events = [&author.model].into_iter().chain(streams.into_iter().flatten());
            scope.spawn(move || {
                events.for_each(|event| _ = pipeline.submit(event.car.clone()).unwrap());
                pipeline.repository().gc(false).unwrap();
            });
        }
    });

    let cold = open();
    let status = cold.status().unwrap();
    assert_eq!((status.events, status.waiting, status.invalid), (22, 0, 0));
    for run in &runs {
        assert_eq!(cold.stream(&run[5].stream).unwrap().unwrap().event, run[5].cid);
    }
    let (repository, expected) = (cold.repository(), Expected::default());
    let replays = Replays::of(repository);
    let verified = repository.verify_recursively("stream_states", &expected, &[&replays]).unwrap();
    assert_eq!(verified.recursion.unwrap().replayed, 1);
}
