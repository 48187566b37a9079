//! Requests and bytes follow the change, not the dataset or its history.

use super::*;

#[test]
fn a_row_and_a_thousand_appends_cost_few_requests_and_bytes() {
    let store = TestStore::with(&rows(0..400_000), &[]);
    let site = Site::of(&store);
    let copy = site.copy();
    (400_000..401_000).for_each(|id| append(&store, id..id + 1));
    let pushed = site.push(&store).traffic;
    assert!(pushed.requests <= 6 && pushed.sent + pushed.received < 1 << 20, "{pushed:?}");
    let pulled = site.pull(&copy).traffic;
    assert!(pulled.requests <= 4 && pulled.received < 1 << 20, "{pulled:?}");
    assert_eq!(copy.state("d").unwrap().status(), store.state("d").unwrap().status());

    for row in [0, 123_456, 399_999, 400_500, 400_900] {
        let read = site.remote().state("d", None).unwrap();
        assert_eq!(read.state.row(row).unwrap(), rows(row..row + 1).as_bytes()[HEADER.len()..]);
        let traffic = read.traffic();
        assert!(traffic.requests <= 8 && traffic.received < 512 << 10, "row {row}: {traffic:?}");
    }
    let read = site.remote().state("d", None).unwrap();
    read.state.export(None, &mut std::io::sink()).unwrap();
    let traffic = read.traffic();
    assert!(traffic.requests <= 30 && traffic.received < site.size() * 5 / 4, "{traffic:?}");
}

#[test]
fn many_pushes_leave_few_files() {
    let store = TestStore::with(&rows(0..10), &["id"]);
    let site = Site::of(&store);
    let (early, reading) = (site.copy(), site.remote().state("d", None).unwrap());
    for id in 10..160 {
        append(&store, id..id + 1);
        site.push(&store);
    }
    assert!(site.files().len() <= 24, "{}", site.files().len());
    for copy in [early, TestStore::new()] {
        let pulled = site.pull(&copy);
        assert!(pulled.traffic.requests <= 16, "{:?}", pulled.traffic);
        assert_same(&copy, &store);
        copy.verify(&pulled.signed_head.to_string(), &Default::default()).unwrap();
    }
    // Its files are gone, and it finds the blocks in those that took their place.
    assert_eq!(reading.state.find(&["7"]).unwrap().unwrap().position, 7);
}

#[test]
fn a_later_push_or_pull_reads_no_rows_that_did_not_change() {
    let store = TestStore::with(&rows(0..50_000), &[]);
    let site = Site::of(&store);
    let copy = site.copy();
    append(&store, 50_000..50_003);
    store.compact("d").unwrap();
    for side in [&store, &copy] {
        let packs = fs::read_dir(side.store().path().join("packs")).unwrap();
        let path = packs.map(|it| it.unwrap().path()).max_by_key(|it| it.metadata().unwrap().len());
        let (mut bytes, mut at) = (fs::read(path.as_ref().unwrap()).unwrap(), 8);
        let body = side.state("d@1").unwrap().status().body;
        let leaves = side.leaves(body);
        while let Some((cid, length)) = cullet_store::travel::peek(&bytes[at..]) {
            if cid == leaves[20] {
                break;
            }
            at += length;
        }
        bytes[at + 100] ^= 1;
        fs::write(path.unwrap(), bytes).unwrap();
    }
    let (store, mended) = (store.another_handle(), copy.another_handle());
    site.push(&store);
    site.pull(&mended);
    assert!(mended.state("d").unwrap().verify().is_err());
    let repair = PullOptions { repair: true, ..PullOptions::default() };
    assert!(site.pull_with(&mended, repair).unwrap().traffic.received < 64 << 10);
    assert_eq!(mended.state("d").unwrap().verify().unwrap().status.rows, 50_003);
}
