//! Real processes on one store: eight writers, a server, compaction and collection, some of them
//! killed at random. The choices are seeded; the timing is the machine's.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::Value;

use crate::support::{Ran, Run, Sandbox, Server, field, long_tests, readings, table};

const WRITERS: u64 = 8;
const DATASETS: [&str; 2] = ["keyed", "plain"];
/// Each writer numbers its rows from its own multiple of this.
const IDS_PER_WRITER: u64 = 1_000_000_000;

struct Batch {
    dataset: &'static str,
    ids: Range<u64>,
    /// What the writer was told, unless it or the server was killed first.
    receipt: Option<Value>,
}

/// One thread's share of the race.
struct Racer<'a> {
    sandbox: &'a Sandbox,
    random: Rng,
    next_id: u64,
    deadline: Instant,
    /// How long its last whole command took, so that kills land inside the work on any machine.
    usual: Duration,
}

impl Racer<'_> {
    fn dataset(&mut self) -> &'static str {
        DATASETS[self.random.usize(..2)]
    }

    fn batch(&mut self) -> Batch {
        // The largest batches go to a pack of their own, and the others to the log.
        let rows = match self.random.u32(..60) {
            0 if self.next_id % IDS_PER_WRITER < 20_000 => 20_000,
            1..6 => 300,
            _ => self.random.u64(1..5),
        };
        self.next_id += rows;
        Batch { dataset: self.dataset(), ids: self.next_id - rows..self.next_id, receipt: None }
    }

    /// Runs a command, killing one in four. Any that is not killed must succeed.
    fn run(&mut self, mut run: Run) -> Option<Value> {
        let (started, mut child) = (Instant::now(), run.spawn());
        if self.random.u32(..4) == 0 {
            thread::sleep(self.usual.mul_f64(self.random.f64()));
            child.kill().unwrap();
        }
        let ran = Ran::new(&run.command, child.wait_with_output().unwrap());
        if ran.status.is_some() {
            assert_eq!((ran.status, &*ran.stderr), (Some(0), ""), "{ran:?}");
            self.usual = started.elapsed();
            return Some(ran.json());
        }
        serde_json::from_slice(&ran.stdout).ok()
    }

    /// A slow machine runs past the deadline, until the race has had some successes.
    fn goes_on(&self, batches: &[Batch]) -> bool {
        let acknowledged = batches.iter().filter(|batch| batch.receipt.is_some()).count();
        Instant::now() < self.deadline || acknowledged < 5
    }

    fn append(mut self) -> Vec<Batch> {
        let (mut batches, file) = (Vec::new(), format!("{}.csv", self.next_id));
        while self.goes_on(&batches) {
            let mut batch = self.batch();
            self.sandbox.write(&file, table(batch.ids.clone()));
            batch.receipt =
                self.run(self.sandbox.cullet(format!("append {} {file} --json", batch.dataset)));
            batches.push(batch);
        }
        batches
    }

    /// Appends over HTTP, and now and then kills the server during a request.
    fn serve(mut self) -> Vec<Batch> {
        let (mut batches, mut server) = (Vec::new(), self.sandbox.serve(""));
        while self.goes_on(&batches) {
            let (mut batch, started) = (self.batch(), Instant::now());
            let mut connection = post(&server, &batch);
            let is_killed = self.random.u32(..12) == 0;
            if is_killed {
                thread::sleep(self.usual.mul_f64(self.random.f64()));
                drop(server);
                server = self.sandbox.serve("");
            }
            let mut response = String::new();
            let read = connection.read_to_string(&mut response);
            let body =
                response.split_once("\r\n\r\n").filter(|_| response.starts_with("HTTP/1.1 20"));
            batch.receipt = body.and_then(|(_, body)| serde_json::from_str(body).ok());
            if !is_killed {
                assert!(batch.receipt.is_some(), "{read:?} {response}");
                self.usual = started.elapsed();
            }
            batches.push(batch);
        }
        batches
    }

    /// Runs an upkeep command again and again, and gives the reports.
    fn repeat(mut self, words: impl Fn(&str) -> String) -> Vec<Value> {
        let mut reports = Vec::new();
        while Instant::now() < self.deadline || reports.len() < 2 {
            let words = words(self.dataset());
            reports.extend(self.run(self.sandbox.cullet(words).arg("--json")));
            thread::sleep(Duration::from_millis(self.random.u64(..200)));
        }
        reports
    }
}

fn post(server: &Server, batch: &Batch) -> TcpStream {
    let (Server { address, token, .. }, rows) = (server, table(batch.ids.clone()));
    let request = format!(
        "POST /v1/datasets/{}/rows HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {token}\r\n\
         Content-Type: text/csv\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{rows}",
        batch.dataset,
        rows.len()
    );
    let mut connection = TcpStream::connect(address).unwrap();
    connection.write_all(request.as_bytes()).unwrap();
    connection
}

/// The dataset is whole batches and nothing else: each acknowledged one once, any other at most once.
fn check_rows(sandbox: &Sandbox, dataset: &str, batches: &[Batch]) {
    let batches = batches.iter().filter(|batch| batch.dataset == dataset);
    let mut unseen: HashMap<u64, &Batch> = batches.map(|batch| (batch.ids.start, batch)).collect();
    let exported = sandbox.output(format!("export {dataset}"));
    let (mut rest, mut count) = (exported.strip_prefix(&table(0..0)).unwrap(), 0);
    while let Some((id, _)) = rest.split_once(',') {
        let batch = unseen.remove(&id.parse().unwrap());
        let batch = batch.unwrap_or_else(|| panic!("row {id} is doubled, or starts no batch"));
        rest = rest.strip_prefix(&readings(batch.ids.clone())).expect("a batch is not whole");
        count += batch.ids.end - batch.ids.start;
        // A server may put several requests in one commit, so more rows may follow.
        assert!(batch.receipt.iter().all(|receipt| receipt["rows"].as_u64() >= Some(count)));
    }
    let lost = unseen.values().filter(|batch| batch.receipt.is_some()).map(|batch| &batch.ids);
    assert_eq!(lost.collect::<Vec<_>>(), [&(0..0); 0], "acknowledged rows are lost");
    assert_eq!(sandbox.report(format!("verify {dataset}"))["rows"], count);
}

#[test]
fn racing_and_dying_processes_lose_nothing_that_was_acknowledged() {
    let sandbox = &Sandbox::new();
    sandbox.create("keyed --key id", table(0..0));
    sandbox.create("plain", table(0..0));
    sandbox.report("config plain compact-after-fragments 16");
    let deadline = Instant::now() + Duration::from_secs(if long_tests() { 120 } else { 6 });
    let racer = |number| Racer {
        sandbox,
        random: Rng::with_seed(number),
        next_id: number * IDS_PER_WRITER,
        deadline,
        usual: Duration::from_millis(20),
    };
    let (batches, compactions) = thread::scope(|scope| {
        let mut writers = vec![scope.spawn(|| racer(WRITERS).serve())];
        writers.extend((0..WRITERS).map(|number| scope.spawn(move || racer(number).append())));
        scope.spawn(|| racer(WRITERS + 1).repeat(|_| "gc".to_owned()));
        let compactions = racer(WRITERS + 2).repeat(|dataset| format!("compact {dataset}"));
        let batches = writers.into_iter().flat_map(|writer| writer.join().unwrap());
        (batches.collect::<Vec<_>>(), compactions)
    });
    let receipts: Vec<_> = batches.iter().filter_map(|batch| batch.receipt.as_ref()).collect();
    println!("{} of {} batches were acknowledged", receipts.len(), batches.len());
    assert!(receipts.len() < batches.len(), "no kill landed");

    sandbox.report("fsck");
    sandbox.report("gc");
    DATASETS.iter().for_each(|dataset| check_rows(sandbox, dataset, &batches));
    for receipt in receipts.into_iter().chain(&compactions) {
        let shown = sandbox.report(format!("show {}", field(receipt, "head")));
        assert_eq!((&shown["head"], &shown["rows"]), (&receipt["head"], &receipt["rows"]));
    }
    sandbox.report("fsck");
}
