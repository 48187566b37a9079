//! A stream's branches, and which of their heads is its canonical tip.
//!
//! A branch is a run of valid events, each the first valid child of the one before. It keeps all
//! that the rule asks of it, so finding the tip costs as much as the stream has branches, however
//! long they are. How a tree falls into branches depends on the order of arrival; its tip does not.

use std::cmp::Reverse;

use cullet_store::Cid;

use crate::index::{ShortCid, fields};

/// A time event.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub height: u32,
    pub time: i64,
}
fields!(Mark: height, time);

/// The last event of a branch.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Head {
    pub cid: ShortCid,
    pub height: u32,
    /// Its row in `event_states`.
    pub state: u64,
}
fields!(Head: cid, height, state);

#[derive(Clone, Copy)]
pub(crate) struct Branch {
    pub head: Head,
    /// The branch that it forks from, which has a lower number. Branch 0 starts with the init.
    pub parent: u32,
    /// The height of the event that it forks from.
    pub fork: u32,
    /// Its first time event.
    pub anchor: Option<Mark>,
    /// The first time event after the fork on the parent branch.
    pub rival: Option<Mark>,
}
fields!(Branch: head, parent, fork, anchor, rival);

/// The best way on from some point of a branch.
#[derive(Clone, Copy)]
struct Way {
    head: Head,
    /// Where it turns off the branch, and its first time event after that.
    turn: Option<(u32, Option<Mark>)>,
}

impl Way {
    /// Its first time event, given the first on the branch itself.
    fn anchor(&self, on_branch: Option<Mark>) -> Option<Mark> {
        match self.turn {
            Some((fork, later)) => on_branch.filter(|mark| mark.height <= fork).or(later),
            None => on_branch,
        }
    }
}

/// Whether one way on from a fork beats another. Each is its head and its first time event.
fn beats(one: (Head, Option<Mark>), other: (Head, Option<Mark>)) -> bool {
    let rank = |(head, anchor): (Head, Option<Mark>)| match anchor {
        Some(mark) => (Some(Reverse(mark.time)), mark.height),
        None => (None, head.height),
    };
    // JS compares the bytes of CIDs as decimal text, so that 10 comes before 9.
    let text = |head: Head| {
        head.cid.cid().to_bytes().iter().map(u8::to_string).collect::<Vec<_>>().join(",")
    };
    rank(one).cmp(&rank(other)).then_with(|| text(other.0).cmp(&text(one.0))).is_gt()
}

/// The canonical tip: each fork is decided from the leaves toward the init, between the winners of
/// its subtrees.
pub(crate) fn canonical(branches: &[Branch]) -> Option<Head> {
    if let [only] = branches {
        return Some(only.head);
    }
    let mut best: Vec<_> = branches.iter().map(|it| Way { head: it.head, turn: None }).collect();
    let mut forks: Vec<_> = branches.iter().enumerate().skip(1).collect();
    forks.sort_unstable_by_key(|(_, branch)| Reverse((branch.parent, branch.fork)));
    for (number, branch) in forks {
        let (head, anchor) = (best[number].head, best[number].anchor(branch.anchor));
        let holder = best.get_mut(branch.parent as usize)?;
        if beats((head, anchor), (holder.head, holder.anchor(branch.rival))) {
            *holder = Way { head, turn: Some((branch.fork, anchor)) };
        }
    }
    best.first().map(|way| way.head)
}

/// The heads of all branches, in an order that every node agrees on.
pub(crate) fn heads(branches: &[Branch]) -> Vec<Cid> {
    let mut heads: Vec<_> = branches.iter().map(|branch| branch.head.cid.cid()).collect();
    heads.sort_unstable();
    heads
}
