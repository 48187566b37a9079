//! Requests that fail, nodes that die, and objects that are damaged.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cullet_store::objects::{Bucket, Call, Fault, Memory};
use cullet_store::{Blocks, Error, Node, Options, Store};

use super::{site_on, site_with_outsider};
use crate::contract::Site;
use crate::support::*;

#[test]
fn racing_nodes_store_each_acknowledged_commit_once_on_a_bad_line() {
    for seed in 0..if long() { 40 } else { 2 } {
        let memory = Memory::new();
        let (site, random) = (site_on(&memory), Mutex::new(fastrand::Rng::with_seed(seed)));
        let stores = [site.open(), site.open(), site.open()];
        let faults = [Fault::Unavailable, Fault::LostReply];
        memory.inject(move |_, _| faults.get(random.lock().unwrap().usize(..20)).copied());
        let acknowledged = crowd(&stores, 10);
        stores[0].gc(&Dags, false).unwrap();
        assert_eq!((acknowledged.len(), chain(&site.open())), (80, acknowledged));
        site.assert_clean();
    }
}

#[test]
fn a_node_that_dies_at_any_request_leaves_what_it_acknowledged() {
    for last in 0.. {
        let (site, line, store) = site_with_outsider();
        let calls = AtomicU32::new(0);
        line.inject(move |_, _| (calls.fetch_add(1, Relaxed) >= last).then_some(Fault::Refused));
        let mut acknowledged = HashSet::new();
        let outcome = (|| {
            save(&store, "garbage", &leaves(1))?;
            set_root(&store.stage(), "garbage", None)?;
            for n in 0..12 {
                acknowledged.insert(extend(&store, &n.to_string())?);
            }
            store.gc(&Dags, false)
        })();
        let next = site.open();
        acknowledged.insert(extend(&next, "next").unwrap());
        let found = chain(&next);
        assert!(found.is_superset(&acknowledged) && found.len() <= acknowledged.len() + 1);
        site.assert_clean();
        if outcome.is_ok() {
            break;
        }
    }
}

#[test]
fn a_claim_of_a_dead_node_runs_out() {
    let (site, line, doomed) = site_with_outsider();
    let (other, losses) = (site.open(), AtomicU32::new(0));
    line.inject(move |call, name| {
        let is_commit = call == Call::Put && name.starts_with("log/");
        if losses.fetch_add(is_commit.into(), Relaxed) + u32::from(is_commit) > 2 {
            return Some(Fault::Refused);
        }
        is_commit.then(|| set_root(&other.stage(), "other", None).unwrap());
        None
    });
    assert!(extend(&doomed, "never").is_err());
    let has_claim = || String::from_utf8_lossy(&line.objects()["floor"]).contains("claim");
    assert!(has_claim());
    let leaf = extend(&site.open(), "next").unwrap();
    assert_eq!((chain(&site.open()), has_claim()), ([leaf].into(), false));
}

#[test]
fn a_service_that_ignores_conditions_gets_no_store_and_no_commit() {
    let (_site, line, store) = site_with_outsider();
    let (fresh, folder) = (Memory::new(), tempfile::tempdir().unwrap());
    for memory in [&line, &fresh] {
        memory.inject(|_, _| Some(Fault::IgnoreCondition));
    }
    let node = Node::new(Bucket::new(fresh), folder.path(), folder.path());
    let made = Store::init_in(node.clone(), Options::default());
    assert!(matches!(made, Err(Error::UnusableBucket { .. })));
    assert!(matches!(Store::open_in(node), Err(Error::NoStore { .. })));
    assert!(matches!(extend(&store, "a").unwrap_err().origin(), Error::UnusableBucket { .. }));
    assert!(!line.objects().keys().any(|name| name.starts_with("log/")));
}

#[test]
fn damage_to_any_object_is_found_and_never_served() {
    let (site, line, store) = site_with_outsider();
    save(&store, "a", &leaves(1)).unwrap();
    store.gc(&Dags, false).unwrap();
    save(&store, "b", &[noise(1, 900)]).unwrap();
    let (bucket, sound) = (Bucket::new(line.clone()), line.objects());
    for (name, bytes) in sound.iter().filter(|(name, _)| *name != "probe") {
        let mut broken = bytes.to_vec();
        broken[if name.starts_with("index/") { 20 } else { bytes.len() / 2 }] ^= 1;
        bucket.put(name, broken.into()).unwrap();
        let report = Store::fsck_in(site.node(), &|_, _| ()).unwrap();
        assert!(!report.is_clean(), "{name}");
        if let Ok(store) = Store::open_in(site.node()) {
            for leaf in leaves(1).into_iter().chain([noise(1, 900)]) {
                assert!(store.get(&raw(&leaf)).map_or(true, |read| read == leaf));
            }
        }
        bucket.delete(&Vec::from_iter(line.objects().into_keys())).unwrap();
        sound.iter().for_each(|(name, bytes)| bucket.put(name, bytes.clone()).unwrap());
    }
    bucket.delete(&["floor".into()]).unwrap();
    assert!(matches!(Store::open_in(site.node()), Err(Error::MissingFile { .. })));
    let made = Store::init_in(site.node(), Options::default());
    assert!(matches!(made, Err(Error::AlreadyExists { .. })));
}

#[test]
fn a_lost_pack_heals_when_its_blocks_are_put_again() {
    let (site, line, _) = site_with_outsider();
    let node = site.node();
    save(&Store::open_in(node.clone()).unwrap(), "a", &leaves(1)).unwrap();
    let packs = line.objects().into_keys().filter(|name| name.starts_with("packs/"));
    Bucket::new(line.clone()).delete(&Vec::from_iter(packs)).unwrap();
    assert!(!Store::fsck_in(node.clone(), &|_, _| ()).unwrap().is_clean());
    save(&Store::open_in(node).unwrap(), "a", &leaves(1)).unwrap();
    site.open().gc(&Dags, false).unwrap();
    assert!(load(&site.open(), "a") == Some(leaves(1)));
    site.assert_clean();
}

#[test]
fn no_commit_takes_the_place_of_a_lost_one() {
    let (site, line, store) = site_with_outsider();
    (0..3).try_for_each(|n| extend(&store, &n.to_string()).map(drop)).unwrap();
    Bucket::new(line.clone()).delete(&["log/00000004.log".into()]).unwrap();
    let before = line.objects();
    assert!(matches!(extend(&site.open(), "new").unwrap_err().origin(), Error::MissingFile { .. }));
    assert!(!Store::fsck_in(site.node(), &|_, _| ()).unwrap().is_clean());
    assert!(line.objects() == before);
}
