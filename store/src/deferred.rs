//! Lets one thread run many commits and then wait for their one sync. A thread for each would
//! share the sync too, but spend more time changing places than working.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use crate::commit::Ticket;
use crate::{Result, Store};

thread_local! {
    /// The store whose commits this thread is deferring, and the groups that they have joined.
    static OWED: RefCell<Option<Owed>> = const { RefCell::new(None) };
}

struct Owed {
    store: Store,
    tickets: Vec<Arc<Ticket>>,
}

impl Owed {
    fn settle(&mut self) -> Result<()> {
        // Every group is waited for, whatever became of the one before it.
        let outcomes: Vec<_> = self.tickets.drain(..).map(|it| self.store.settle(&it)).collect();
        outcomes.into_iter().collect()
    }
}

impl Drop for Owed {
    /// The process keeps the writer lock until its groups are written.
    fn drop(&mut self) {
        let _ = self.settle();
    }
}

/// A result that cannot be had until the commits behind it are durable.
#[must_use]
pub struct Deferred<T> {
    value: T,
    owed: Option<Owed>,
}

impl<T> Deferred<T> {
    /// Waits for the sync, or makes it.
    pub fn wait(self) -> Result<T> {
        self.owed.map_or(Ok(()), |mut owed| owed.settle()).map(|()| self.value)
    }
}

impl Store {
    /// Runs `work`, whose commits on this thread return before they are durable. Until then only
    /// later transactions see them, so `work` must not read back what it wrote, or tell anyone of
    /// it. Other processes cannot write meanwhile, so wait soon. On a bucket nothing is deferred,
    /// because a transaction that loses a race must run again.
    pub fn defer<T>(&self, work: impl FnOnce() -> T) -> Deferred<T> {
        let outer = OWED.replace(Some(Owed { store: self.clone(), tickets: Vec::new() }));
        let value = catch_unwind(AssertUnwindSafe(work));
        let owed = OWED.replace(outer);
        Deferred { value: value.unwrap_or_else(|panic| resume_unwind(panic)), owed }
    }
}

/// Takes on the wait for a group, if this thread is deferring the commits of `store`.
pub(crate) fn take_over(store: &Store, ticket: &Arc<Ticket>) -> bool {
    OWED.with_borrow_mut(|owed| {
        let owed = owed.as_mut().filter(|owed| Arc::ptr_eq(&owed.store.0, &store.0));
        let owed = owed.filter(|_| store.0.remote().is_none());
        owed.map(|owed| owed.tickets.push(ticket.clone())).is_some()
    })
}
