//! A progress bar on standard error, shown only on a terminal and only for work that lasts.

use std::io::{self, IsTerminal, Write};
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
        let Some(shown) = self.0.as_ref().filter(|shown| shown.started.elapsed() > QUIET_FOR)
        else {
            return;
        };
        let bar = shown.bar.get_or_init(|| {
            let (bar, template) = match shown.total {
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
        bar.set_position(bytes);
    }

    pub fn watch<W>(self, out: W) -> Watched<W> {
        Watched { out, written: 0, progress: self }
    }
}

/// A writer that moves a bar.
pub struct Watched<W> {
    out: W,
    written: u64,
    progress: Progress,
}

impl<W: Write> Write for Watched<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.written += written as u64;
        self.progress.reach(self.written);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
