//! A server on a temporary store, and a client for it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use cullet_api::{Config, Server};
use cullet_fragments::rows::Input;
use cullet_fragments::{CreateOptions, Repository};
use serde_json::Value;
use tempfile::TempDir;
use ureq::http;

pub const TOKEN: &str = "a-token-for-the-tests";
pub const RIVERS: &str = "name,km\nNile,6650\nRhine,1233\nPo,652\n";

pub struct Site {
    pub server: Server,
    /// A handle of its own, with its own locks and caches, as another process would have.
    pub repository: Repository,
    agent: ureq::Agent,
    pub folder: TempDir,
}

pub struct Request<'a> {
    site: &'a Site,
    request: http::request::Builder,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: http::HeaderMap,
    pub body: Vec<u8>,
    /// False if the body broke off.
    pub is_whole: bool,
}

impl Site {
    pub fn new() -> Site {
        Site::with(|_| {})
    }

    pub fn with(configure: impl FnOnce(&mut Config)) -> Site {
        Site::in_folder(TempDir::new().unwrap(), configure)
    }

    pub fn in_folder(folder: TempDir, configure: impl FnOnce(&mut Config)) -> Site {
        let path = folder.path().join("store");
        Site::on(folder, || Repository::open_or_init(&path).unwrap(), configure)
    }

    pub fn on(
        folder: TempDir,
        open: impl Fn() -> Repository,
        configure: impl FnOnce(&mut Config),
    ) -> Site {
        let mut config = Config::new(TOKEN.parse().unwrap());
        config.listen.set_port(0);
        config.limits.poll = Duration::from_millis(20);
        configure(&mut config);
        let agent = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .max_idle_connections(64)
            .max_idle_connections_per_host(64)
            .timeout_global(Some(Duration::from_secs(60)));
        Site {
            server: Server::start(open(), config).unwrap(),
            repository: open().without_compaction_on_write(),
            agent: agent.build().into(),
            folder,
        }
    }

    pub fn create(&self, name: &str, csv: &str) {
        let input = Input::bytes("rows.csv", csv.as_bytes());
        self.repository.create(name, input, &CreateOptions::default()).unwrap();
    }

    /// A request such as `GET /healthz`, with no token.
    pub fn stranger(&self, line: impl AsRef<str>) -> Request<'_> {
        let (method, path) = line.as_ref().split_once(' ').unwrap();
        let request = http::Request::builder().method(method).uri(self.server.url() + path);
        Request { site: self, request }
    }

    pub fn owner(&self, line: impl AsRef<str>) -> Request<'_> {
        self.stranger(line).header("authorization", &format!("Bearer {TOKEN}"))
    }

    #[track_caller]
    pub fn get(&self, path: impl AsRef<str>) -> Reply {
        self.stranger(format!("GET {}", path.as_ref())).call().is(200)
    }

    /// Sends a request's head and nothing more.
    pub fn open(&self, line: &str, headers: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.server.address()).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let head =
            format!("{line}\r\nhost: localhost\r\nauthorization: Bearer {TOKEN}\r\n{headers}\r\n");
        stream.write_all(head.as_bytes()).unwrap();
        stream
    }

    pub fn metric(&self, name: &str) -> f64 {
        let metrics = self.owner("GET /metrics").call().is(200);
        let prefix = format!("cullet_{name} ");
        metrics.text().lines().find_map(|line| line.strip_prefix(&prefix)).unwrap().parse().unwrap()
    }

    pub fn files(&self) -> Vec<PathBuf> {
        let mut found = vec![self.folder.path().to_owned()];
        let mut files = Vec::new();
        while let Some(path) = found.pop() {
            match std::fs::read_dir(&path) {
                Ok(entries) => found.extend(entries.map(|entry| entry.unwrap().path())),
                Err(_) => files.push(path),
            }
        }
        files.sort();
        files
    }

    /// Flips a bit in the stored copy of these bytes, which must not compress.
    pub fn damage(&self, bytes: &[u8]) {
        let flip = |path: &PathBuf| {
            let stored = std::fs::read(path).ok()?;
            let at = stored.windows(bytes.len()).position(|window| window == bytes)?;
            let file = std::fs::File::options().write(true).open(path).unwrap();
            std::os::unix::fs::FileExt::write_at(&file, &[stored[at] ^ 1], at as u64).ok()
        };
        self.files().iter().find_map(flip).expect("the bytes are stored");
    }
}

impl Request<'_> {
    pub fn header(self, name: &str, value: &str) -> Self {
        Request { request: self.request.header(name, value), ..self }
    }

    pub fn call(self) -> Reply {
        match self.request.method_ref().unwrap().as_str() {
            "POST" | "PUT" => self.send(""),
            _ => Reply::of(self.site.agent.run(self.request.body(()).unwrap())),
        }
    }

    pub fn send(self, body: impl AsRef<[u8]>) -> Reply {
        Reply::of(self.site.agent.run(self.request.body(body.as_ref()).unwrap()))
    }
}

impl Reply {
    fn of(response: Result<http::Response<ureq::Body>, ureq::Error>) -> Reply {
        let (head, reader) = response.unwrap().into_parts();
        let mut body = Vec::new();
        let is_whole = reader.into_reader().read_to_end(&mut body).is_ok();
        Reply { status: head.status.as_u16(), headers: head.headers, body, is_whole }
    }

    #[track_caller]
    pub fn is(self, status: u16) -> Reply {
        let body = String::from_utf8_lossy(&self.body);
        assert_eq!((self.status, self.is_whole), (status, true), "{body:.500}");
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Reply {
        assert!(self.text().contains(words), "{words:?} is not in {:?}", self.text());
        self
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    pub fn field(&self, name: &str) -> String {
        self.json()[name].as_str().unwrap().to_owned()
    }
}

/// Reads from a socket until `words` have come.
pub fn read_until(stream: &mut TcpStream, words: &str) -> String {
    let (mut text, mut byte) = (Vec::new(), [0]);
    while !text.ends_with(words.as_bytes()) {
        stream.read_exact(&mut byte).unwrap();
        text.push(byte[0]);
    }
    String::from_utf8(text).unwrap()
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
