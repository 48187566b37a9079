//! The canonical tip: each step of the rule, and random histories against a plain reading of it.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use cullet_pipeline::build::{Built, MockChain};
use cullet_pipeline::{Fault, Outcome};
use cullet_pipeline::{Limits, Table};
use cullet_store::Cid;
use fastrand::Rng;

use crate::node::{Author, CHAIN, Node, anchor};

struct Fork {
    author: Author,
    chain: MockChain,
    init: Built,
}

impl Fork {
    fn new() -> Self {
        let author = Author::new();
        Fork { init: author.init(1), author, chain: MockChain::start(CHAIN).unwrap() }
    }

    /// `before` data events after `from`, then a time event, then `after` more.
    fn anchored(&self, from: &Built, first: i64, [before, time, after]: [i64; 3]) -> Vec<Built> {
        let mut run = self.author.run(from, first, before);
        run.push(anchor(&self.chain, run.last().unwrap_or(from), time));
        run.extend(self.author.run(run.last().unwrap(), first + before, after));
        run
    }

    fn assert_wins(&self, trunk: &[Built], winner: &[Built], loser: &[Built]) {
        for [first, second] in [[winner, loser], [loser, winner]] {
            let node = Node::new().asking(&self.chain);
            node.import([&self.author.model, &self.init].into_iter().chain(trunk).chain(first));
            node.import(second);
            let state = node.pipeline.stream(&self.init.stream).unwrap().unwrap();
            assert_eq!(state.event, winner.last().unwrap().cid);
            assert_eq!(state.tips.len(), 2);
        }
    }
}

fn decimal(cid: &Cid) -> String {
    format!("{:?}", cid.to_bytes()).replace([' ', '[', ']'], "")
}

#[test]
fn an_anchored_branch_beats_a_longer_one() {
    let it = Fork::new();
    it.assert_wins(&[], &it.anchored(&it.init, 10, [1, 900, 0]), &it.author.run(&it.init, 20, 5));
}

#[test]
fn the_earlier_first_anchor_wins() {
    let it = Fork::new();
    let mut later = it.anchored(&it.init, 20, [3, 200, 2]);
    later.extend(it.anchored(&later[5].clone(), 30, [0, 50, 0]));
    it.assert_wins(&[], &it.anchored(&it.init, 10, [1, 100, 0]), &later);
}

#[test]
fn anchors_before_the_fork_do_not_count() {
    let it = Fork::new();
    let trunk = it.anchored(&it.init, 1, [1, 100, 1]);
    let (long, short) = (it.author.run(&trunk[2], 10, 2), it.author.run(&trunk[2], 20, 1));
    it.assert_wins(&trunk, &long, &short);
    it.assert_wins(&trunk, &it.anchored(&trunk[2], 30, [0, 300, 0]), &long);
}

#[test]
fn with_equal_times_only_the_length_up_to_the_anchor_counts() {
    let it = Fork::new();
    it.assert_wins(
        &[],
        &it.anchored(&it.init, 10, [2, 100, 0]),
        &it.anchored(&it.init, 20, [1, 100, 5]),
    );
}

#[test]
fn a_tie_goes_to_the_lower_cid_as_decimal_text() {
    let it = Fork::new();
    let mut events = it.author.run(&it.init, 0, 1);
    let [winner, loser] = loop {
        let new = it.author.set(&it.init, events.len());
        let differs = |old: &&Built| {
            decimal(&old.cid) < decimal(&new.cid) && old.cid.to_bytes() > new.cid.to_bytes()
        };
        match events.iter().find(differs) {
            Some(old) => break [old.clone(), new],
            None => events.push(new),
        }
    };
    it.assert_wins(&[], &[winner], &[loser]);
}

#[test]
fn invalid_events_and_their_descendants_are_rows_but_never_tips() {
    let (it, node) = (Fork::new(), Node::new());
    let (good, bad) = (it.author.set(&it.init, 1), it.author.set(&it.init, "one"));
    let mended = it.author.run(&bad, 2, 2);
    let imported = node.import([&it.author.model, &it.init, &bad, &mended[0], &mended[1], &good]);
    assert_eq!((imported.admitted, imported.invalid), (6, 3));
    assert_eq!(node.pipeline.stream(&it.init.stream).unwrap().unwrap().tips, [good.cid]);
    let history = node.pipeline.history(&it.init.stream, 10).unwrap();
    let flags: Vec<_> =
        history.iter().map(|it| (it.errors.is_empty(), it.canonical, it.tip)).collect();
    let invalid = (false, false, false);
    assert_eq!(flags, [(true, true, false), invalid, invalid, invalid, (true, true, true)]);
    assert_eq!(node.pipeline.history(&it.init.stream, 2).unwrap(), history[3..]);
}

#[test]
fn a_models_init_stays_its_canonical_tip() {
    let it = Fork::new();
    let (node, model) = (Node::new().asking(&it.chain), &it.author.model);
    let time = anchor(&it.chain, model, 100);
    node.import([model, &time]);
    let state = node.pipeline.stream(&model.stream).unwrap().unwrap();
    assert_eq!((state.event, state.tips), (model.cid, vec![time.cid]));
    assert_eq!(node.pipeline.status().unwrap().tables["stream_states"], 1);
}

#[test]
fn a_stream_with_too_many_branches_can_still_be_extended() {
    let (it, node) =
        (Fork::new(), Node::new().limited(Limits { branches: 3, ..Limits::default() }));
    let forks = [1, 2, 3, 4].map(|n| it.author.set(&it.init, n));
    node.import([&it.author.model, &it.init].into_iter().chain(&forks[..3]));
    assert_eq!(node.refusal(&forks[3]), Fault::Parent);
    let next = it.author.set(&forks[2], 5);
    assert_eq!(node.pipeline.submit(next.car).unwrap(), Outcome::Admitted);
    assert_eq!(node.n(&it.init.stream), Some(5));
}

/// An event as the plain twin of the pipeline knows it.
struct Known {
    built: Built,
    parent: Option<usize>,
    time: Option<i64>,
    /// Its document's `n`, if it and its ancestors are valid.
    n: Option<i64>,
}

fn random_stream(rng: &mut Rng, it: &Fork, unique: u64) -> Vec<Known> {
    let mut events =
        vec![Known { built: it.author.init(unique), parent: None, time: None, n: Some(0) }];
    let (forks, anchors) = (rng.f32(), rng.f32() * 0.5);
    for n in 1..rng.i64(2..24) {
        let at = if rng.f32() < forks { rng.usize(..events.len()) } else { events.len() - 1 };
        let (prev, parent) = (&events[at], Some(at));
        events.push(if rng.f32() < anchors {
            let time = rng.i64(100..103);
            Known {
                built: anchor(&it.chain, &prev.built, time),
                parent,
                time: Some(time),
                n: prev.n,
            }
        } else if rng.u8(..16) == 0 {
            Known { built: it.author.set(&prev.built, n.to_string()), parent, time: None, n: None }
        } else {
            Known {
                built: it.author.set(&prev.built, n),
                parent,
                time: None,
                n: prev.n.and(Some(n)),
            }
        });
    }
    events
}

fn valid_children(events: &[Known], of: usize) -> impl Iterator<Item = usize> {
    (0..events.len()).filter(move |at| events[*at].parent == Some(of) && events[*at].n.is_some())
}

/// `Greater` if the first of two branches, each its events after the fork, wins.
fn compare(events: &[Known], one: &[usize], other: &[usize]) -> Ordering {
    let anchor = |branch: &[usize]| {
        branch.iter().enumerate().find_map(|(length, at)| Some((events[*at].time?, length)))
    };
    let last = |branch: &[usize]| decimal(&events[*branch.last().unwrap()].built.cid);
    let order = match (anchor(one), anchor(other)) {
        (Some(_), None) => Ordering::Greater,
        (None, Some(_)) => Ordering::Less,
        (Some(one), Some(other)) => other.0.cmp(&one.0).then(one.1.cmp(&other.1)),
        (None, None) => one.len().cmp(&other.len()),
    };
    order.then_with(|| last(other).cmp(&last(one)))
}

/// The events from `top` to the canonical tip of its subtree.
fn winner(events: &[Known], top: usize) -> Vec<usize> {
    let branches = valid_children(events, top).map(|child| winner(events, child));
    let best = branches.max_by(|one, other| compare(events, one, other));
    [vec![top], best.unwrap_or_default()].concat()
}

/// The last value of `column` that `table` has for each stream.
fn latest(node: &Node, table: Table, column: &str, stream: &Cid) -> Vec<Vec<u8>> {
    let (bytes, mut values, mut last) = (node.bytes(table), Vec::new(), Vec::new());
    let at = |wanted| table.columns().iter().position(|(name, _)| name == wanted).unwrap();
    let mut rest = bytes.as_slice();
    while !rest.is_empty() {
        rest = table.columns().read(rest, &mut values).unwrap();
        if values[at("stream_cid")].as_bytes() == Some(&stream.to_bytes()) {
            let value = values[at(column)];
            last =
                value.as_bytes().into_iter().chain(value.strings()).map(<[u8]>::to_vec).collect();
        }
    }
    last
}

fn assert_agrees(node: &Node, events: &[Known]) {
    let (id, path) = (events[0].built.stream, winner(events, 0));
    let is_tip =
        |at: &usize| events[*at].n.is_some() && valid_children(events, *at).next().is_none();
    let tips: BTreeSet<_> =
        (0..events.len()).filter(is_tip).map(|at| events[at].built.cid).collect();
    let (tip, state) =
        (&events[*path.last().unwrap()], node.pipeline.stream(&id).unwrap().unwrap());
    assert_eq!((state.event, state.height as usize + 1), (tip.built.cid, path.len()));
    assert_eq!((node.n(&id), &state.tips), (tip.n, &Vec::from_iter(tips)));
    let tips: Vec<_> = state.tips.iter().map(Cid::to_bytes).collect();
    assert_eq!(latest(node, Table::StreamTips, "tips", &id.cid), tips);
    assert_eq!(latest(node, Table::StreamStates, "event_cid", &id.cid), [state.event.to_bytes()]);
    assert_eq!(latest(node, Table::StreamStates, "data", &id.cid), [state.data]);
    assert_eq!(node.pipeline.history(&id, usize::MAX).unwrap().len(), events.len());
}

#[test]
fn any_order_batching_duplication_or_restart_gives_the_same_tips_and_states() {
    let seeds = if std::env::var_os("CULLET_LONG_TESTS").is_some() { 600 } else { 24 };
    for seed in 0..seeds {
        println!("seed {seed}");
        let (mut rng, it) = (Rng::with_seed(seed), Fork::new());
        let streams: Vec<_> = (0..4).map(|unique| random_stream(&mut rng, &it, unique)).collect();
        let mut arrivals: Vec<_> = streams.iter().flatten().map(|known| &known.built).collect();
        arrivals.insert(0, &it.author.model);
        let distinct = arrivals.len() as u64;
        match seed % 4 {
            0 => {}
            1 => arrivals.reverse(),
            _ => rng.shuffle(&mut arrivals),
        }
        for _ in 0..8 {
            arrivals.insert(rng.usize(..=arrivals.len()), arrivals[rng.usize(..arrivals.len())]);
        }

        let limits = Limits { batch_events: [2, 5, 1000][rng.usize(..3)], ..Limits::default() };
        let start = |node: Node| node.asking(&it.chain).limited(limits);
        let (mut node, mut rest, mut admitted) = (start(Node::new()), arrivals.as_slice(), 0);
        while let Some(batch) = rest.split_off(..rng.usize(1..20).min(rest.len().max(1))) {
            admitted += node.import(batch.iter().copied()).admitted;
            match rng.u8(..6) {
                0 => node = start(Node::on(node.disk.after_power_cut())),
                1 => drop(node.repository().gc(false).unwrap()),
                2 => drop(node.repository().compact(Table::ALL[rng.usize(..7)].name())),
                _ => {}
            }
        }
        let status = node.pipeline.status().unwrap();
        let counts = [admitted, status.events, status.tables["event_states"], status.waiting];
        assert_eq!(counts, [distinct, distinct, distinct, 0]);
        streams.iter().for_each(|events| assert_agrees(&node, events));
        node.assert_replays();
    }
}
