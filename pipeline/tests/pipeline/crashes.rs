//! A power cut, a full disk or an I/O error at every call of a write. What was acknowledged must
//! survive, the seven tables must stay in step, and no event may be skipped or repeated.

use cullet_pipeline::Table;
use cullet_store::Store;
use cullet_store::sim::{self, Fault};

use crate::node::{Author, Node, incoming, open};

fn survive(fault: Fault) {
    let author = Author::new();
    let init = author.init(1);
    let run = author.run(&init, 1, 3);
    // The first creates the tables, and the second releases what waits for a parent and a model.
    let steps = [vec![&init, &run[1]], vec![&run[0], &author.model, &run[2]]];
    let (whole, mut states) = (Node::new(), vec![(0, 0)]);
    let start = whole.disk.after_restart();
    let counts = |node: &Node| node.pipeline.status().map(|it| (it.events, it.waiting)).unwrap();
    for step in &steps {
        whole.import(step.iter().copied());
        states.push(counts(&whole));
    }
    let work = |disk| {
        let Ok(pipeline) = open(disk) else { return 0 };
        let is_done =
            |step: &&Vec<_>| pipeline.import(incoming(step.iter().copied()), |_| ()).is_ok();
        steps.iter().take_while(is_done).count()
    };
    let faults = sim::at_every_call(&start, fault, work, |disk, acknowledged| {
        assert!(Store::fsck_on(disk.clone(), sim::path()).unwrap().is_clean());
        let node = Node::on(disk);
        assert!(states.iter().skip(*acknowledged).take(2).any(|state| *state == counts(&node)));
        steps[*acknowledged..].iter().for_each(|step| _ = node.import(step.iter().copied()));
        for table in Table::ALL {
            assert_eq!(node.bytes(table), whole.bytes(table));
        }
    });
    assert!(faults > 4, "{faults}");
}

#[test]
fn a_power_cut_neither_skips_nor_repeats_an_event() {
    survive(Fault::PowerCut);
}

#[test]
fn nor_does_a_full_disk() {
    survive(Fault::NoSpace);
}
