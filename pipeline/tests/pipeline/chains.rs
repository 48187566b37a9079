//! Time events: the Merkle path, and the chain.

use std::net::TcpListener;

use cullet_pipeline::build::{self, Built, MockChain, block};
use cullet_pipeline::{Anchor, Chains, Endpoint, Fault, Unconfirmed};
use cullet_store::codec::DAG_CBOR;
use cullet_store::{Bytes, Cid};
use ipld_core::ipld;
use ipld_core::ipld::Ipld;
use serde_json::json;

use crate::judge::{alice, any_model, assert_refused, read};

const CHAIN: &str = "eip155:1337";

fn note(number: u8) -> Built {
    alice().init(any_model(), &[number], &json!({}))
}

fn anchor(salt: u64) -> Anchor {
    build::anchor(CHAIN, &[&note(0)], salt).0
}

/// A time event for `prev` in a batch of one node, or of none if `node` is null.
fn time_event(prev: Cid, node: Ipld, path: &str, kind: &str, chain: &str) -> Bytes {
    let top = block(DAG_CBOR, &node);
    let root = if node == Ipld::Null { prev } else { top.0 };
    let proof = ipld!({ "root": root, "txHash": prev, "txType": kind, "chainId": chain });
    let proof = block(DAG_CBOR, &proof);
    let own = block(DAG_CBOR, &ipld!({ "id": prev, "prev": prev, "proof": proof.0, "path": path }));
    build::car(own.0, &[own, proof, top])
}

#[test]
fn the_path_must_lead_to_prev() {
    let (prev, other) = (note(0).cid, note(1).cid);
    let event = |node, path| time_event(prev, node, path, "f(bytes32)", CHAIN);
    assert_eq!(read(&event(Ipld::Null, "")).unwrap().anchor().unwrap().root, prev);
    assert!(read(&event(ipld!([other, prev, other]), "1")).is_ok());
    for path in ["", "0", "2", "3", "01", "+1", "/1"] {
        assert_refused(&event(ipld!([other, prev, null]), path), Fault::Proof, "path");
    }
    assert_refused(&time_event(prev, Ipld::Null, "", "raw", CHAIN), Fault::Proof, "txType");
    for chain in ["bip122:1", "eip155:01", "eip155:"] {
        assert_refused(
            &time_event(prev, Ipld::Null, "", "f(bytes32)", chain),
            Fault::Proof,
            "chain",
        );
    }
}

#[test]
fn a_batch_is_confirmed_by_three_calls() {
    let mock = MockChain::start(CHAIN).unwrap();
    let chains = Chains::new([mock.argument().parse().unwrap()]);
    let notes: Vec<_> = (0..5).map(note).collect();
    let times = mock.anchor(&notes.iter().collect::<Vec<_>>(), 1_700_000_000);
    for (note, time) in notes.iter().zip(times) {
        let event = read(&time.car).unwrap();
        assert_eq!((event.prev(), event.event_type()), (Some(note.cid), 1));
        let block = chains.confirm(event.anchor().unwrap()).unwrap();
        assert_eq!((block.time, block.block_number, block.block_hash[31]), (1_700_000_000, 1, 1));
    }
    assert_eq!(mock.calls(), 3);
}

#[test]
fn only_a_transaction_that_says_otherwise_is_wrong() {
    let mock = MockChain::start(CHAIN).unwrap();
    let chains = Chains::new([mock.endpoint()]);
    assert!(matches!(Chains::default().confirm(&anchor(0)), Err(Unconfirmed::NoEndpoint { .. })));
    assert!(matches!(chains.confirm(&anchor(0)), Err(Unconfirmed::NotMined { .. })));
    mock.mine(&anchor(0), 5);
    let forged = Anchor { root: note(1).cid, ..anchor(0) };
    assert!(matches!(chains.confirm(&forged), Err(Unconfirmed::Wrong(_))));
    assert_eq!(chains.confirm(&anchor(0)).unwrap().time, 5);
    assert!(matches!(chains.confirm(&forged), Err(Unconfirmed::Wrong(_))));
}

#[test]
fn an_outage_is_retried_and_then_left_alone_until_it_ends() {
    let mock = MockChain::start(CHAIN).unwrap();
    let (chains, anchors) = (Chains::new([mock.endpoint()]), [0, 1, 2].map(anchor));
    mock.mine(&anchors[0], 5);
    mock.set_down(true);
    for anchor in &anchors {
        let why = chains.confirm(anchor).unwrap_err();
        assert!(matches!(&why, Unconfirmed::Unreachable { cause, .. } if cause.contains("503")));
    }
    assert_eq!(mock.calls(), 3);
    mock.set_down(false);
    let pause = |_: &_| std::thread::sleep(std::time::Duration::from_millis(100));
    let confirmed = (0..600).inspect(pause).find_map(|_| chains.confirm(&anchors[0]).ok());
    assert_eq!(confirmed.unwrap().time, 5);
}

#[test]
fn an_endpoint_of_another_chain_is_passed_over() {
    let [other, right] = ["eip155:5", CHAIN].map(|chain| MockChain::start(chain).unwrap());
    other.mine(&anchor(0), 1);
    right.mine(&anchor(0), 2);
    let mistaken: Endpoint = other.argument().replace("eip155:5=", "1337=").parse().unwrap();
    let why = Chains::new([mistaken.clone()]).confirm(&anchor(0)).unwrap_err();
    assert!(why.to_string().contains("it serves eip155:5"), "{why}");
    assert_eq!(Chains::new([mistaken, right.endpoint()]).confirm(&anchor(0)).unwrap().time, 2);
}

#[test]
fn no_message_shows_an_api_key() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://me:SECRET@{}/SECRET?key=SECRET", listener.local_addr().unwrap());
    let hang_up = std::thread::spawn(move || listener.incoming().take(3).count());
    let endpoint: Endpoint = format!("{CHAIN}={url}").parse().unwrap();
    let why = Chains::new([endpoint.clone()]).confirm(&anchor(0)).unwrap_err();
    assert_eq!(hang_up.join().unwrap(), 3);
    assert!(why.to_string().contains("eip155:1337 at 127.0.0.1:"), "{why}");

    let mistyped = [url.clone(), format!("x={url}"), format!("1= {url}"), "1=ftp://SECRET".into()];
    let errors = mistyped.map(|text| text.parse::<Endpoint>().unwrap_err());
    assert!(!format!("{endpoint} {endpoint:?} {why} {why:?} {errors:?}").contains("SECRET"));
}
