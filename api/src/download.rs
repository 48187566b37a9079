//! Streams what a blocking writer produces, at the pace of the client.

use std::io::{self, Write};
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use cullet_store::parallel;
use futures_util::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::app::{App, Shared};
use crate::problem::{Problem, Result};
use crate::work::Lane;

const CHUNK_BYTES: usize = 128 << 10;
const CHUNKS_IN_FLIGHT: usize = 2;
/// An abort discards what the connection has not sent yet.
const TIME_TO_FLUSH: Duration = Duration::from_millis(20);

enum Piece {
    More(Bytes),
    /// Only this ends a body well, so a writer that fails or panics cannot pass for complete.
    Last(Bytes),
    Failed(Problem),
}

/// Where a streamed answer is written. A write fails once the client has gone or stalled.
pub(crate) struct Sink {
    buffer: Vec<u8>,
    pieces: mpsc::Sender<Piece>,
    runtime: Handle,
    patience: Duration,
}

impl Sink {
    /// Sends what has been written, so that the client gets it even if a failure follows.
    pub fn send_now(&mut self) {
        let written = std::mem::take(&mut self.buffer);
        // If the client has gone, the next write finds that out too.
        let _ = self.send(Piece::More(written.into()));
    }

    /// What lets a writer wait for other work, for as long as the client does.
    #[cfg(feature = "sql")]
    pub fn client(&self) -> Client {
        Client { pieces: self.pieces.clone(), runtime: self.runtime.clone() }
    }

    fn send(&self, piece: Piece) -> io::Result<()> {
        let sending = self.pieces.send_timeout(piece, self.patience);
        // The writer may itself be a future that this thread is blocking on.
        let sent = tokio::task::block_in_place(|| self.runtime.block_on(sending));
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

/// Whoever a [`Sink`] writes to.
#[cfg(feature = "sql")]
pub(crate) struct Client {
    pieces: mpsc::Sender<Piece>,
    runtime: Handle,
}

#[cfg(feature = "sql")]
impl Client {
    /// Blocks until `work` is done, or drops it as soon as the client has gone.
    pub fn awaits<T, E: Into<Problem>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        self.runtime.block_on(async {
            tokio::select! {
                done = work => done.map_err(Into::into),
                () = self.pieces.closed() => Err(Problem::bad_request("the client has gone")),
            }
        })
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == CHUNK_BYTES {
            let full = std::mem::replace(&mut self.buffer, Vec::with_capacity(CHUNK_BYTES));
            self.send(Piece::More(full.into()))?;
        }
        let count = bytes.len().min(CHUNK_BYTES - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    /// Does nothing, so that an answer that fits one chunk is sent whole, with its length.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The body that `produce` writes. A failure within the first chunk is the request's failure, and
/// a later one aborts the connection.
pub(crate) async fn download<E: Into<Problem>>(
    app: &App,
    produce: impl FnOnce(&Shared, &mut Sink) -> Result<(), E> + Send + 'static,
) -> Result<Body> {
    let (place, shared) = (app.lanes.enter(Lane::Download).await?, app.clone());
    let (pieces, mut received) = mpsc::channel(CHUNKS_IN_FLIGHT);
    let patience = app.config.limits.patience;
    let mut sink = Sink { buffer: Vec::new(), pieces, runtime: Handle::current(), patience };
    tokio::task::spawn_blocking(move || {
        let _place = place;
        let end = match parallel::alone(|| produce(&shared, &mut sink)) {
            Ok(()) => Piece::Last(std::mem::take(&mut sink.buffer).into()),
            Err(error) => Piece::Failed(error.into()),
        };
        // If this cannot be sent, the channel closes, which is a failure too.
        let _ = sink.send(end);
    });

    let first = match received.recv().await {
        Some(Piece::More(first)) => first,
        Some(Piece::Last(whole)) => return Ok(whole.into()),
        Some(Piece::Failed(problem)) => return Err(problem),
        None => return Err(Problem::internal("a writer stopped without a word", None)),
    };
    let aborted = app.metrics.aborted.clone();
    let rest = stream::try_unfold(Some((received, aborted)), async |state| {
        let Some((mut received, aborted)) = state else { return Ok(None) };
        let cause = match received.recv().await {
            Some(Piece::More(bytes)) => return Ok(Some((bytes, Some((received, aborted))))),
            Some(Piece::Last(bytes)) => return Ok(Some((bytes, None))),
            Some(Piece::Failed(problem)) => problem.detail,
            None => "the client stalled".to_owned(),
        };
        aborted.inc();
        tracing::warn!("aborted an answer: {cause}");
        tokio::time::sleep(TIME_TO_FLUSH).await;
        Err(io::Error::other(cause))
    });
    Ok(Body::from_stream(stream::iter([Ok(first)]).chain(rest)))
}
