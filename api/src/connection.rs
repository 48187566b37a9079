//! One connection, from its handshake to its close.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tower_service::Service;

use crate::app::App;
use crate::drain::Drained;

/// The most that is buffered each way, which also bounds a request's head.
const BUFFER_BYTES: usize = 256 << 10;
const STREAMS_PER_CONNECTION: u32 = 64;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// What one listener offers.
#[derive(Clone)]
pub(crate) struct Offer {
    pub router: Router,
    pub tls: Option<TlsAcceptor>,
    /// Whether clients speak HTTP/2 even without TLS, as gRPC's do.
    pub is_grpc: bool,
}

pub(crate) async fn serve(app: App, offer: Offer, stream: TcpStream) {
    app.metrics.connections.inc();
    if let Err(error) = converse(&app, offer, stream).await {
        tracing::debug!("a connection ended early: {error}");
    }
    app.metrics.connections.dec();
}

async fn converse(
    app: &App,
    Offer { router, tls, is_grpc }: Offer,
    stream: TcpStream,
) -> Result<(), Failure> {
    stream.set_nodelay(true)?;
    let patience = app.config.limits.patience;
    let socket = Socket { stream, patience, stalled: None, finished: false };
    let tls = match tls {
        Some(tls) => tls,
        None if is_grpc => return Box::pin(speak_http2(app, router, socket)).await,
        None => return speak_http1(app, router, socket).await,
    };
    let secured = timeout(patience, tls.accept(socket)).await??;
    match secured.get_ref().1.alpn_protocol() {
        Some(b"h2") => Box::pin(speak_http2(app, router, secured)).await,
        _ => Box::pin(speak_http1(app, router, secured)).await,
    }
}

trait Transport: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Transport for T {}

async fn speak_http1(app: &App, router: Router, io: impl Transport) -> Result<(), Failure> {
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(app.config.limits.patience)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(
                TokioIo::new(io),
                service_fn(|request| router.clone().call(Drained::wrap(request)))
            )
    );
    tokio::select! {
        biased;
        ended = &mut connection => return Ok(ended?),
        () = app.stopped() => connection.as_mut().graceful_shutdown(),
    }
    Ok(connection.await?)
}

async fn speak_http2(app: &App, router: Router, io: impl Transport) -> Result<(), Failure> {
    let (patience, was_used) = (app.config.limits.patience, AtomicBool::new(true));
    let has_asked = AtomicBool::new(false);
    let service = service_fn(|request| {
        was_used.store(true, Relaxed);
        has_asked.store(true, Relaxed);
        router.clone().call(Drained::wrap(request))
    });
    let mut connection = pin!(
        http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(patience)
            .max_concurrent_streams(STREAMS_PER_CONNECTION)
            .max_send_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(io), service)
    );
    let idle = async {
        while was_used.swap(false, Relaxed) {
            sleep(patience).await;
        }
    };
    tokio::select! {
        biased;
        ended = &mut connection => return Ok(ended?),
        () = app.stopped() => {}
        () = idle => {}
    }
    // A graceful shutdown would wait for the greeting of a client that has sent none.
    if !has_asked.load(Relaxed) {
        return Ok(());
    }
    // Streams that are open carry on to their end.
    connection.as_mut().graceful_shutdown();
    Ok(connection.await?)
}

/// A TCP stream that gives up on a peer that takes no bytes, and is reset unless it was finished.
struct Socket {
    stream: TcpStream,
    patience: Duration,
    stalled: Option<Pin<Box<Sleep>>>,
    finished: bool,
}

impl Drop for Socket {
    /// For an HTTP/1.0 client or proxy, an orderly close would say that a cut body is whole.
    fn drop(&mut self) {
        if !self.finished {
            let _ = self.stream.set_zero_linger();
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        if written.is_ready() {
            self.stalled = None;
            return written;
        }
        let patience = self.patience;
        ready!(
            self.stalled.get_or_insert_with(|| Box::pin(sleep(patience))).as_mut().poll(context)
        );
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.finished = true;
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
