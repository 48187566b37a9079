//! A progress bar on standard error, shown only on a terminal and only for work that lasts.

use std::io::{self, IsTerminal, Read, Write};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const QUIET_FOR: Duration = Duration::from_millis(150);

/// The bar clears itself when the last clone is dropped.
#[derive(Clone)]
pub struct Progress(Option<Arc<Shown>>);

struct Shown {
    started: Instant,
    total: Option<u64>,
    bar: OnceLock<ProgressBar>,
}

impl Progress {
    /// For work on `total` bytes, if that is known.
    pub fn new(total: Option<u64>) -> Self {
        let shown = || Arc::new(Shown { started: Instant::now(), total, bar: OnceLock::new() });
        Progress(io::stderr().is_terminal().then(shown))
    }

    pub fn reach(&self, bytes: u64) {
        self.reach_of(bytes, self.0.as_ref().and_then(|shown| shown.total));
    }

    /// For work whose `total` is learnt on the way. One that proves too small grows.
    pub fn reach_of(&self, bytes: u64, total: Option<u64>) {
        let Some(shown) = self.0.as_ref().filter(|shown| shown.started.elapsed() > QUIET_FOR)
        else {
            return;
        };
        let bar = shown.bar.get_or_init(|| {
            let (bar, template) = match total {
                Some(total) => (
                    ProgressBar::new(total),
                    "{wide_bar} {decimal_bytes}/{decimal_total_bytes} {eta} left",
                ),
                None => (ProgressBar::new_spinner(), "{spinner} {decimal_bytes}"),
            };
            let style = ProgressStyle::with_template(template)
                .unwrap_or_else(|_| ProgressStyle::default_bar());
            bar.with_style(style).with_finish(ProgressFinish::AndClear)
        });
        total.iter().for_each(|total| bar.set_length(bytes.max(*total)));
        bar.set_position(bytes);
    }

    pub fn watch<W>(self, inner: W) -> Watched<W> {
        Watched { inner, passed: 0, progress: self }
    }
}

/// A writer or reader that moves a bar.
pub struct Watched<W> {
    inner: W,
    passed: u64,
    progress: Progress,
}

impl<W: Write> Write for Watched<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.passed += written as u64;
        self.progress.reach(self.passed);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.passed += count as u64;
        self.progress.reach(self.passed);
        Ok(count)
    }
}
