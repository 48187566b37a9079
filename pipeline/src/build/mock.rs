//! A stand-in for an Ethereum node.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Built;
use crate::chain::chain_number;
use crate::{Anchor, Endpoint};

/// Answers the three JSON-RPC calls that confirm an anchor, on loopback, until it is dropped.
pub struct MockChain {
    endpoint: Endpoint,
    address: SocketAddr,
    ledger: Arc<Mutex<Ledger>>,
    server: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Ledger {
    chain: u64,
    /// Both by hash.
    transactions: HashMap<String, Value>,
    blocks: HashMap<String, Value>,
    salt: u64,
    calls: usize,
    is_down: bool,
    is_stopped: bool,
}

impl MockChain {
    /// Serves the chain with this id, such as `eip155:1337`.
    pub fn start(chain: &str) -> io::Result<MockChain> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let address = listener.local_addr()?;
        let endpoint: Endpoint =
            format!("{chain}=http://{address}/").parse().map_err(io::Error::other)?;
        let chain = chain_number(&endpoint.chain).unwrap_or_default();
        let ledger = Arc::new(Mutex::new(Ledger { chain, ..Ledger::default() }));
        let served = ledger.clone();
        let server = std::thread::Builder::new().spawn(move || {
            for stream in listener.incoming().take_while(|_| !served.lock().is_stopped) {
                // A client that has gone is its own concern.
                let _ = stream.and_then(|stream| serve(&stream, &served));
            }
        })?;
        Ok(MockChain { endpoint, address, ledger, server: Some(server) })
    }

    /// For [`Chains::new`](crate::Chains::new).
    pub fn endpoint(&self) -> Endpoint {
        self.endpoint.clone()
    }

    /// The value for `--chain`.
    pub fn argument(&self) -> String {
        format!("{}={}", self.endpoint.chain, self.endpoint.url)
    }

    /// Puts the anchor's transaction in a new block of this time.
    pub fn mine(&self, anchor: &Anchor, time: i64) {
        let mut ledger = self.ledger.lock();
        let number = ledger.blocks.len() + 1;
        let (hash, input) = (format!("{number:#066x}"), hex::encode(anchor.input()));
        let transaction = json!({ "blockHash": hash, "input": format!("0x{input}") });
        let block = json!({ "number": format!("{number:#x}"), "timestamp": format!("{time:#x}") });
        ledger.transactions.insert(format!("0x{}", hex::encode(anchor.transaction)), transaction);
        ledger.blocks.insert(hash, block);
    }

    /// Anchors `events` in a new transaction and block, and gives a time event for each.
    pub fn anchor(&self, events: &[&Built], time: i64) -> Vec<Built> {
        let salt = {
            let mut ledger = self.ledger.lock();
            ledger.salt += 1;
            ledger.salt
        };
        let (anchor, times) = super::anchor(&self.endpoint.chain, events, salt);
        self.mine(&anchor, time);
        times
    }

    /// While it is down, it answers every call with 503.
    pub fn set_down(&self, down: bool) {
        self.ledger.lock().is_down = down;
    }

    /// How many calls it has had.
    pub fn calls(&self) -> usize {
        self.ledger.lock().calls
    }
}

impl Drop for MockChain {
    fn drop(&mut self) {
        self.ledger.lock().is_stopped = true;
        // The connection wakes the server from `accept`.
        if let (Ok(_), Some(server)) = (TcpStream::connect(self.address), self.server.take()) {
            let _ = server.join();
        }
    }
}

impl Ledger {
    fn answer(&mut self, request: &Value) -> (&'static str, Value) {
        self.calls += 1;
        let hash = request["params"][0].as_str().unwrap_or_default();
        let result = match request["method"].as_str() {
            _ if self.is_down => return ("503 Service Unavailable", Value::Null),
            Some("eth_chainId") => json!(format!("{:#x}", self.chain)),
            Some("eth_getTransactionByHash") => json!(self.transactions.get(hash)),
            Some("eth_getBlockByHash") => json!(self.blocks.get(hash)),
            _ => return ("400 Bad Request", Value::Null),
        };
        ("200 OK", json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }))
    }
}

fn serve(mut stream: &TcpStream, ledger: &Mutex<Ledger>) -> io::Result<()> {
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    let mut reader = BufReader::new(stream);
    let (mut line, mut length) = (String::new(), 0);
    while reader.read_line(&mut line)? > "\r\n".len() {
        if let Some(value) = line.to_ascii_lowercase().strip_prefix("content-length:") {
            length = value.trim().parse().map_err(io::Error::other)?;
        }
        line.clear();
    }
    let request = serde_json::from_reader(reader.take(length))?;
    let (status, body) = ledger.lock().answer(&request);
    let body = body.to_string();
    let head = format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}", body.len());
    stream.write_all(format!("{head}\r\ncontent-type: application/json\r\n\r\n{body}").as_bytes())
}
