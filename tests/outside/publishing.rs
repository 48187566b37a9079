//! Publishing through nginx as a static host, and through MinIO.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use serde_json::json;

use crate::minio::Minio;
use crate::support::*;

/// nginx (on the PATH) serving the folder `site` of a sandbox.
struct Nginx<'a> {
    url: String,
    home: &'a Sandbox,
    _daemon: Daemon,
}

impl<'a> Nginx<'a> {
    fn start(home: &'a Sandbox) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let port = address.port().to_string();
        home.write("nginx.conf", include_str!("nginx.conf").replace("PORT", &port));
        let mut command = Command::new("nginx");
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(home.root());
        let daemon = Run::new(command).daemon();
        eventually("nginx to listen", || TcpStream::connect(address).ok());
        Nginx { url: format!("http://{address}"), home, _daemon: daemon }
    }

    /// The requests and bytes that nginx has served since this was last asked.
    fn served(&self) -> (usize, u64) {
        // It logs in order, so this request's line comes after all the others.
        self.home.cullet(format!("show the-end --from {}", self.url)).exits(1);
        let log = eventually("the access log", || {
            let log = String::from_utf8(self.home.read("access.log")).unwrap();
            log.contains("the-end").then_some(log)
        });
        self.home.write("access.log", "");
        let lines = log.lines().filter(|line| !line.contains("the-end"));
        let sizes: Vec<u64> =
            lines.map(|it| it.split(' ').next().unwrap().parse().unwrap()).collect();
        (sizes.len(), sizes.iter().sum())
    }
}

#[test]
fn nginx_serves_a_pushed_folder() {
    let (owner, reader) = (Sandbox::new(), Sandbox::new());
    owner.create("données --key id", table(0..300_000));
    owner.report("push données site");
    let nginx = Nginx::start(&owner);
    let url = &nginx.url;
    for (which, most) in [("--row 250000", 8), ("--key 250000", 12)] {
        let row = reader.output(format!("get données {which} --from {url}"));
        assert_eq!(row, table(250_000..250_001));
        let (requests, bytes) = nginx.served();
        assert!(requests <= most && bytes < 500_000, "{which}: {requests} requests, {bytes} bytes");
    }
    assert!(reader.output(format!("export données --from {url}")) == table(0..300_000));
    reader.report(format!("pull {url} données"));

    let head = owner.path("site/v1/published/données/head");
    let old_head = read(&head);
    owner.feed("append données -", table(300_000..300_010));
    owner.report("push données site");
    nginx.served();
    assert_has(&reader.report(format!("pull {url} données")), json!({"rows": 300_010}));
    let (requests, bytes) = nginx.served();
    assert!(requests <= 4 && bytes < 100_000, "{requests} requests, {bytes} bytes");

    let before = reader.report("verify données");
    let new_head = read(&head);
    fs::write(&head, old_head).unwrap();
    reader.cullet(format!("pull {url} données")).exits(3).says("rollback");
    assert_eq!(reader.report("verify données"), before);
    fs::write(&head, new_head).unwrap();

    let files = files_in(&owner.path("site"));
    let pack = files.iter().max_by_key(|path| path.metadata().unwrap().len()).unwrap();
    let (mut bytes, newcomer) = (read(pack), Sandbox::new());
    bytes[1_000_000] ^= 1;
    for (bytes, words) in [(&bytes[..], "does not match its hash"), (&bytes[..999], "cut short")] {
        fs::write(pack, bytes).unwrap();
        newcomer.cullet(format!("pull {url} données")).exits(3).says(words);
        assert_eq!(newcomer.report("list"), json!([]));
    }
}

#[test]
fn two_writers_share_a_bucket() {
    let minio = Minio::start();
    let (url, sides) = (minio.url("open data"), [Sandbox::new(), Sandbox::new()]);
    let with = |mut run: Run| {
        run.command.envs(minio.settings());
        run
    };
    let push = |side: &Sandbox| with(side.cullet("push d").arg(&url));
    let pull = |side: &Sandbox| with(side.cullet("pull --rebase").args([&url, "d"]));
    let [owner, writer] = &sides;
    writer.cullet("init").ok();
    owner.create("d --key id", table(0..50_000));
    owner.cullet("writer add d").arg(writer.cullet("whoami").ok().line()).ok();
    push(owner).ok();
    assert_has(&push(owner).json(), json!({"committed": false, "sent": 0}));
    let row = with(writer.cullet("get d --key 777 --from").arg(&url)).ok();
    assert_eq!(row.text(), table(777..778));
    pull(writer).ok();
    std::thread::scope(|scope| {
        for (side, first) in sides.iter().zip([60_000, 70_000]) {
            scope.spawn(move || {
                for id in first..first + 6 {
                    side.feed("append d -", table(id..id + 1));
                    while let Some(lost) = Some(push(side).run()).filter(|it| it.status != Some(0))
                    {
                        lost.says("pull --rebase");
                        pull(side).ok();
                    }
                }
            });
        }
    });
    for side in &sides {
        pull(side).ok();
        assert_has(&side.report("verify d"), json!({"rows": 50_012}));
    }
    let node = Sandbox::new();
    let on_bucket = |words: &str| {
        let homes = ["CULLET_NODE", "CULLET_CACHE"].map(|name| (name, node.path(name)));
        let mut run = with(node.cullet(words).args(["--store", &minio.url("store")]));
        run.command.envs(homes);
        run
    };
    on_bucket("pull --no-history").args([&url, "d"]).ok();
    on_bucket("push d mirror").ok();
    assert!(node.output("export d --from mirror") == owner.output("export d"));
    assert_eq!(owner.report("show d"), writer.report("show d"));
    assert!(minio.bucket("open data").list("", "").unwrap().len() <= 20);
}
