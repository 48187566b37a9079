//! A store on objects in memory.

mod costs;
mod failures;
mod sleepers;

use std::sync::Arc;

use cullet_store::Store;
use cullet_store::objects::{Bucket, Memory};

use crate::contract::{OnBucket, tests_on};

type Site = OnBucket<Box<dyn Fn() -> Bucket + Send + Sync>>;

fn site_on(memory: &Arc<Memory>) -> Site {
    let memory = memory.clone();
    OnBucket::new(Box::new(move || Bucket::new(memory.clone())))
}

/// A site, and a node of it that has a line of its own to the objects.
fn site_with_outsider() -> (Arc<Site>, Arc<Memory>, Store) {
    let memory = Memory::new();
    let (site, line) = (site_on(&memory), memory.another_client());
    let store = Store::open_in(site.node_on(Bucket::new(line.clone()))).unwrap();
    (Arc::new(site), line, store)
}

tests_on!(site_on(&Memory::new()));
