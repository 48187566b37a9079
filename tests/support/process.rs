//! Child processes: those that run to their end, and those that stay.

use std::ffi::OsStr;
use std::io::Write;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use serde_json::Value;
use tempfile::NamedTempFile;

/// Only a hang takes this long, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `look` finds something.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "waited in vain for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// A command that has not run yet.
#[must_use]
pub struct Run {
    pub command: Command,
    input: Vec<u8>,
}

impl Run {
    pub fn new(command: Command) -> Self {
        Run { command, input: Vec::new() }
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn stdin(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.input = bytes.as_ref().to_vec();
        self
    }

    /// Starts it with all three streams piped.
    pub fn spawn(&mut self) -> Child {
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        self.start()
    }

    fn start(&mut self) -> Child {
        let started = self.command.spawn();
        started.unwrap_or_else(|error| panic!("cannot start {:?}: {error}", self.command))
    }

    /// Runs it to its end, whatever that is.
    pub fn run(mut self) -> Ran {
        let mut child = self.spawn();
        let (mut stdin, input) = (child.stdin.take().unwrap(), &self.input);
        let output = thread::scope(|scope| {
            // A refusal may come before all of the input is read.
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        Ran::new(&self.command, output)
    }

    #[track_caller]
    pub fn ok(self) -> Ran {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Ran {
        let ran = self.run();
        assert_eq!(ran.status, Some(status), "{ran:?}");
        ran
    }

    /// Adds `--json`, expects success and gives the report.
    #[track_caller]
    pub fn json(self) -> Value {
        self.arg("--json").ok().json()
    }

    /// Starts it in the background, with both outputs going to one log.
    pub fn daemon(mut self) -> Daemon {
        let log = NamedTempFile::new().unwrap();
        let [stdout, stderr] = [(); 2].map(|()| log.as_file().try_clone().unwrap());
        self.command.stdin(Stdio::null()).stdout(stdout).stderr(stderr);
        Daemon { child: self.start(), log }
    }
}

/// A command that has ended.
pub struct Ran {
    command: String,
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Ran {
    pub fn new(command: &Command, output: Output) -> Self {
        Ran {
            command: format!("{:?}", command.get_args().collect::<Vec<_>>()),
            status: output.status.code(),
            stdout: output.stdout,
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    #[track_caller]
    pub fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }

    /// The output without its line end.
    #[track_caller]
    pub fn line(&self) -> String {
        self.text().trim_end().to_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        let value = serde_json::from_slice(&self.stdout);
        assert!(value.is_ok(), "not one JSON value: {self:?}");
        value.unwrap()
    }

    /// Expects `words` on standard error.
    #[track_caller]
    pub fn says(&self, words: impl AsRef<str>) -> &Self {
        assert!(self.stderr.contains(words.as_ref()), "{:?} is not in {self:?}", words.as_ref());
        self
    }

    /// Expects `words` on standard output.
    #[track_caller]
    pub fn prints(&self, words: impl AsRef<str>) -> &Self {
        assert!(self.text().contains(words.as_ref()), "{:?} is not in {self:?}", words.as_ref());
        self
    }
}

impl fmt::Debug for Ran {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ran { command, status, stdout, stderr } = self;
        let stdout = String::from_utf8_lossy(stdout);
        writeln!(out, "{command:.600} ended with {status:?}")?;
        write!(out, "stdout: {stdout:.2000}\nstderr: {stderr:.2000}")
    }
}

/// A child in the background, which is killed when this is dropped.
pub struct Daemon {
    pub child: Child,
    log: NamedTempFile,
}

impl Daemon {
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&super::read(&self.log)).into_owned()
    }

    /// Waits for a line that holds `words`, and gives the rest of that line.
    #[track_caller]
    pub fn wait_for(&self, words: &str) -> String {
        eventually(words, || {
            let log = self.log();
            let rest = log.split_once(words).and_then(|(_, rest)| rest.split_once('\n'));
            let failed = log.lines().any(|line| line.to_lowercase().starts_with("error:"));
            assert!(rest.is_some() || !failed, "it did not start: {log}");
            rest.map(|(rest, _)| rest.to_owned())
        })
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("log of process {}:\n{}", self.child.id(), self.log());
        }
    }
}
