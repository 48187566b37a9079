//! Asks Ethereum chains when a time event's Merkle root was published.

mod rpc;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use cid::Cid;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use serde::Deserialize;
use serde_json::json;
use ureq::Agent;

pub use self::rpc::Endpoint;
use crate::{Fault, Refusal};

/// The one kind of anchoring transaction: a call with the root's digest as its only argument.
pub(crate) const TRANSACTION_TYPE: &str = "f(bytes32)";
const SELECTOR: [u8; 4] = [0x97, 0xad, 0x09, 0xeb];
const CACHED_TRANSACTIONS: usize = 4096;

/// The number of a CAIP-2 chain id in its one spelling, such as `eip155:1`.
pub(crate) fn chain_number(id: &str) -> Option<u64> {
    let digits = id.strip_prefix("eip155:")?;
    digits.parse().ok().filter(|number: &u64| number.to_string() == digits)
}

/// A time event's claim: this transaction published this Merkle root.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Anchor {
    /// The chain's CAIP-2 id.
    pub chain: String,
    /// The transaction's hash.
    pub transaction: [u8; 32],
    /// The root, from which a path leads to the anchored event.
    pub root: Cid,
}

impl Anchor {
    /// The input that the transaction must have.
    pub fn input(&self) -> Vec<u8> {
        [&SELECTOR, self.root.hash().digest()].concat()
    }
}

/// The block that holds an anchor's transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conclusion {
    /// Its hash.
    pub block_hash: [u8; 32],
    /// Its number.
    pub block_number: u64,
    /// Its time in Unix seconds, by which the anchored events existed.
    pub time: i64,
}

/// Why an anchor was not confirmed. Only [`Unconfirmed::Wrong`] is final.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unconfirmed {
    /// Nobody can be asked.
    #[error("there is no endpoint for chain {chain}; give one with --chain {chain}=URL")]
    NoEndpoint {
        /// The anchor's chain.
        chain: String,
    },
    /// The endpoint gave no usable answer.
    #[error("the endpoint for {endpoint} cannot be used now: {cause}")]
    Unreachable {
        /// Its chain and host.
        endpoint: String,
        /// What went wrong.
        cause: String,
    },
    /// The endpoint knows of no block with the transaction, but it may be behind.
    #[error("transaction 0x{} is in no block of {chain} yet", hex::encode(transaction))]
    NotMined {
        /// The anchor's chain.
        chain: String,
        /// The anchor's transaction.
        transaction: [u8; 32],
    },
    /// The transaction says something else.
    #[error(transparent)]
    Wrong(Refusal),
}

/// What a transaction in a block published.
#[derive(Clone, Copy)]
struct Mined {
    /// `None` if it is not of the right length for an anchor.
    input: Option<[u8; 36]>,
    block: Conclusion,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Transaction {
    block_hash: Option<String>,
    input: String,
}

#[derive(Deserialize)]
struct Block {
    number: String,
    timestamp: String,
}

fn quantity(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}

fn bytes(text: &str) -> Option<Vec<u8>> {
    hex::decode(text.strip_prefix("0x")?).ok()
}

type Warn = dyn Fn(&Unconfirmed) + Send + Sync;

struct Node {
    endpoint: Endpoint,
    agent: Agent,
    /// Whether it has said that it serves the chain for which it was given.
    is_identified: AtomicBool,
    /// Why it has failed since it last answered, and until when that stands for any answer.
    outage: Mutex<Option<(String, Instant)>>,
}

impl Node {
    /// After a failure the node is left alone for twice as long as failing took, so that a batch
    /// of events waits for one timeout and not for one each.
    fn find(&self, hash: &[u8; 32], warn: &Warn) -> Result<Option<Mined>, Unconfirmed> {
        let start = Instant::now();
        let unusable =
            |cause| Unconfirmed::Unreachable { endpoint: self.endpoint.to_string(), cause };
        if let Some((cause, _)) = self.outage.lock().as_ref().filter(|(_, end)| start < *end) {
            return Err(unusable(cause.clone()));
        }
        let answer = self.ask(hash).inspect(|_| *self.outage.lock() = None);
        answer.map_err(|cause| {
            let end = Instant::now() + 2 * start.elapsed();
            let before = self.outage.lock().replace((cause.clone(), end));
            if before.is_none_or(|(before, _)| before != cause) {
                warn(&unusable(cause.clone()));
            }
            unusable(cause)
        })
    }

    fn identify(&self) -> Result<(), String> {
        let id: Option<String> = self.endpoint.call(&self.agent, "eth_chainId", json!([]))?;
        let number = id.as_deref().and_then(quantity).ok_or("eth_chainId gave no number")?;
        if chain_number(&self.endpoint.chain) != Some(number) {
            return Err(format!("it serves eip155:{number}; correct the ID or the URL in --chain"));
        }
        self.is_identified.store(true, Relaxed);
        Ok(())
    }

    fn ask(&self, hash: &[u8; 32]) -> Result<Option<Mined>, String> {
        let Node { endpoint, agent, .. } = self;
        if !self.is_identified.load(Relaxed) {
            self.identify()?;
        }
        let params = json!([format!("0x{}", hex::encode(hash))]);
        let Some(Transaction { block_hash: Some(block_hash), input }) =
            endpoint.call(agent, "eth_getTransactionByHash", params)?
        else {
            return Ok(None);
        };
        let Some(Block { number, timestamp }) =
            endpoint.call(agent, "eth_getBlockByHash", json!([block_hash, false]))?
        else {
            return Ok(None);
        };
        let read = || {
            let block = Conclusion {
                block_hash: bytes(&block_hash)?.try_into().ok()?,
                block_number: quantity(&number)?,
                time: quantity(&timestamp)?.try_into().ok()?,
            };
            Some(Mined { input: bytes(&input)?.try_into().ok(), block })
        };
        read().map(Some).ok_or_else(|| "its transaction or block cannot be read".into())
    }
}

/// The endpoints that a node trusts, and the transactions that they have shown it.
pub struct Chains {
    /// For each chain, in the order in which they are tried.
    nodes: HashMap<String, Vec<Node>>,
    mined: Cache<(String, [u8; 32]), Mined>,
    warn: Box<Warn>,
}

impl Default for Chains {
    fn default() -> Chains {
        Chains::new([])
    }
}

impl Chains {
    /// Contacts nobody yet. A second endpoint for a chain is asked when the first cannot answer.
    pub fn new(endpoints: impl IntoIterator<Item = Endpoint>) -> Chains {
        let mut nodes = HashMap::<_, Vec<_>>::new();
        for endpoint in endpoints {
            nodes.entry(endpoint.chain.clone()).or_default().push(Node {
                endpoint,
                agent: cullet_store::net::agent(rpc::TIMEOUT),
                is_identified: AtomicBool::new(false),
                outage: Mutex::new(None),
            });
        }
        Chains { nodes, mined: Cache::new(CACHED_TRANSACTIONS), warn: Box::new(|_| {}) }
    }

    /// Tells `warn` when an endpoint starts to fail, or fails for another cause than before.
    pub fn with_warnings(self, warn: impl Fn(&Unconfirmed) + Send + Sync + 'static) -> Chains {
        Chains { warn: Box::new(warn), ..self }
    }

    /// Whether there is no endpoint at all.
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// Whether there is an endpoint for this CAIP-2 id.
    pub fn serves(&self, chain: &str) -> bool {
        self.nodes.contains_key(chain)
    }

    /// Checks that the transaction published the root, and finds when. This may block.
    pub fn confirm(&self, anchor: &Anchor) -> Result<Conclusion, Unconfirmed> {
        let key = (anchor.chain.clone(), anchor.transaction);
        let mined = self.mined.get_or_insert_with(&key, || self.find(anchor))?;
        if mined.input.is_some_and(|input| input[..] == anchor.input()) {
            return Ok(mined.block);
        }
        Err(Unconfirmed::Wrong(Fault::Proof.because(format!(
            "transaction 0x{} on {} does not anchor the proof's root, {}",
            hex::encode(anchor.transaction),
            anchor.chain,
            anchor.root
        ))))
    }

    fn find(&self, anchor: &Anchor) -> Result<Mined, Unconfirmed> {
        let Anchor { chain, transaction, .. } = anchor;
        let mut why = Unconfirmed::NoEndpoint { chain: chain.clone() };
        for node in self.nodes.get(chain).into_iter().flatten() {
            why = match node.find(transaction, &*self.warn) {
                Ok(Some(mined)) => return Ok(mined),
                Ok(None) => {
                    Unconfirmed::NotMined { chain: chain.clone(), transaction: *transaction }
                }
                Err(why) => why,
            };
        }
        Err(why)
    }
}
