//! Three servers on one bucket, behind a proxy that spoils requests.

use std::collections::HashSet;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use super::on_node;
use super::proxy::{Proxy, TIMEOUT};
use crate::minio::Minio;
use crate::support::{Daemon, Run, Sandbox, eventually};

const TOKEN: &str = "one-token-for-all-the-nodes";

struct Node {
    url: String,
    daemon: Daemon,
    acknowledged: AtomicUsize,
}

struct Cluster {
    nodes: [Node; 3],
    proxy: Proxy,
    minio: Minio,
    sandbox: Sandbox,
    rows: Mutex<Vec<String>>,
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Cluster {
    fn start(seed: u64) -> Cluster {
        let (sandbox, minio) = (Sandbox::new(), Minio::start());
        let proxy = Proxy::start(&minio.address, seed);
        let admin = |words: &str| on_node(&sandbox, "admin", &minio.address, words);
        admin("create log - --format csv").stdin("entry\nfirst\n").ok();
        admin("config log compact-after-fragments 10").ok();
        let nodes = ["a", "b", "c"].map(|name| {
            on_node(&sandbox, name, &minio.address, "whoami --adopt admin/signing-key").ok();
            let serve = on_node(&sandbox, name, &proxy.address, "serve --listen 127.0.0.1:0");
            let daemon =
                serve.env("CULLET_TOKEN", TOKEN).env("CULLET_S3_TIMEOUT", TIMEOUT).daemon();
            let url =
                format!("{}/v1/datasets/log/rows?format=csv", daemon.wait_for("listening on "));
            Node { url, daemon, acknowledged: AtomicUsize::new(0) }
        });
        Cluster { nodes, proxy, minio, sandbox, rows: Mutex::default() }
    }

    fn admin(&self, words: &str) -> Run {
        on_node(&self.sandbox, "admin", &self.minio.address, words)
    }

    fn signal(&self, node: usize, signal: &str) {
        let mut kill = Command::new("kill");
        kill.args([signal, &self.nodes[node].daemon.child.id().to_string()]);
        Run::new(kill).ok();
    }

    /// Runs `story` while two clients of each server append rows, and never send one twice.
    fn under_load(&self, story: impl FnOnce()) {
        let is_over = &AtomicBool::new(false);
        thread::scope(|scope| {
            for (client, node) in self.nodes.iter().cycle().take(6).enumerate() {
                scope.spawn(move || {
                    let agent = cullet_store::net::agent(Duration::from_secs(120));
                    for number in (0..).take_while(|_| !is_over.load(Relaxed)) {
                        let row = format!("c{client}-{number}");
                        let post = agent.post(&node.url);
                        let post = post.header("authorization", format!("Bearer {TOKEN}"));
                        match post.send(format!("entry\n{row}\n")) {
                            Ok(reply) if reply.status().is_success() => {
                                self.rows.lock().unwrap().push(row);
                                node.acknowledged.fetch_add(1, Relaxed);
                            }
                            _ => thread::sleep(Duration::from_millis(100)),
                        }
                    }
                });
            }
            let _ends_the_clients = SetOnDrop(is_over);
            story();
        });
    }

    /// Waits until each of these servers has acknowledged `more` rows.
    fn let_append(&self, nodes: &[usize], more: usize) {
        for _ in 0..more / 5 {
            let count = |node: &usize| self.nodes[*node].acknowledged.load(Relaxed);
            let goals: Vec<_> = nodes.iter().map(|node| count(node) + 5).collect();
            let is_done = || nodes.iter().map(count).zip(&goals).all(|(now, goal)| now >= *goal);
            eventually("the servers to append", || is_done().then_some(()));
        }
    }

    fn oldest_commit(&self) -> String {
        let floor = self.minio.bucket("store").get("floor").unwrap().unwrap().bytes;
        let text = String::from_utf8_lossy(&floor).into_owned();
        text.lines().find_map(|line| line.strip_prefix("floor ")).unwrap().to_owned()
    }

    fn assert_each_row_is_there_once(&self) {
        let cold = |words| on_node(&self.sandbox, "cold", &self.minio.address, words);
        let exported = cold("export log").ok();
        let rows: HashSet<_> = exported.text().lines().collect();
        assert_eq!(rows.len(), exported.text().lines().count(), "a row is there twice");
        let acknowledged = self.rows.lock().unwrap();
        let lost: Vec<_> = acknowledged.iter().filter(|row| !rows.contains(row.as_str())).collect();
        assert!(lost.is_empty(), "lost {lost:?}");
        let height = cold("show log").json()["height"].as_u64().unwrap();
        assert!(height > 2, "the servers compacted {} times", height - 1);
        cold("verify log").ok();
        cold("fsck").ok();
        println!(
            "{} rows acknowledged, {} stored, {height} versions",
            acknowledged.len(),
            rows.len() - 2
        );
    }
}

#[test]
fn no_acknowledged_row_is_lost_or_doubled_when_a_server_is_killed() {
    let cluster = Cluster::start(1);
    cluster.under_load(|| {
        cluster.let_append(&[0, 1, 2], 30);
        cluster.signal(0, "-KILL");
        cluster.let_append(&[1, 2], 30);
        eventually("each kind of fault", || cluster.proxy.has_spoiled(3).then_some(()));
    });
    cluster.assert_each_row_is_there_once();
}

#[test]
fn nor_when_one_is_paused_while_the_others_fold_and_collect() {
    let cluster = Cluster::start(2);
    cluster.under_load(|| {
        for paused in 0..2 {
            cluster.let_append(&[0, 1, 2], 10);
            cluster.signal(paused, "-STOP");
            let before = cluster.oldest_commit();
            cluster.let_append(&[1 - paused, 2], 30);
            cluster.admin("prune log --keep 2").ok();
            cluster.admin("gc").ok();
            assert!(cluster.oldest_commit() > before);
            cluster.signal(paused, "-CONT");
        }
        cluster.let_append(&[0, 1, 2], 10);
    });
    cluster.assert_each_row_is_there_once();
}
