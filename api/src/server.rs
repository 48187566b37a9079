//! Binding, accepting and stopping.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use cullet_fragments::Repository;
use futures_util::future::join_all;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

use crate::app::{App, Shared};
use crate::config::{Config, Tls};
use crate::connection::{self, Offer};
use crate::{chains, compactor, routes};

/// Why a server could not start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The address is taken or not this machine's.
    #[error("cannot listen on {0}: {1}; {2} chooses another address")]
    Listen(SocketAddr, io::Error, &'static str),
    /// Flight was asked of a build that lacks it.
    #[error("this build has no SQL; leave out --flight, or use a build with the `sql` feature")]
    NoFlight,
    /// The certificate or key cannot be used.
    #[error("cannot use {0} for TLS: {1}")]
    Tls(String, String),
    /// The Ceramic tables are wanted, but cannot be made.
    #[error("cannot make the Ceramic tables: {0}")]
    Tables(cullet_pipeline::Error),
    /// The system refused threads or signal handlers.
    #[error("cannot start the server: {0}")]
    Start(#[from] io::Error),
}

/// A server that is answering requests. Dropping it stops it gracefully: it accepts no more, and
/// waits for the requests and the compaction that are under way.
pub struct Server {
    app: App,
    serving: JoinHandle<()>,
    runtime: Runtime,
}

impl Server {
    /// Listens, and serves on threads of its own.
    pub fn start(repository: Repository, mut config: Config) -> Result<Server, Error> {
        let tls = config.tls.as_ref().map(acceptor).transpose()?;
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        let bind = |address: &mut SocketAddr, flag| {
            let bound = runtime.block_on(TcpListener::bind(*address));
            let listener = bound.map_err(|error| Error::Listen(*address, error, flag))?;
            *address = listener.local_addr()?;
            Ok::<_, Error>(listener)
        };
        let http = bind(&mut config.listen, "--listen")?;
        let flight = config.flight.as_mut().map(|it| bind(it, "--flight")).transpose()?;
        let app = Shared::new(repository, config);
        if app.config.open_events || !app.config.chains.is_empty() {
            // A client may then follow a feed from before the first event.
            app.events.create_tables().map_err(Error::Tables)?;
        }
        let offer = |router, is_grpc| Offer { router, tls: tls.clone(), is_grpc };
        let mut listeners = vec![(http, offer(routes::router(&app), false))];
        if let Some(listener) = flight {
            let router = flight_router(&app, listener.local_addr()?)?;
            listeners.push((listener, offer(router, true)));
        }
        let serving = runtime.spawn(serve(app.clone(), listeners));
        Ok(Server { app, serving, runtime })
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.app.config.listen
    }

    /// Its address with the scheme, such as `http://127.0.0.1:7450`.
    pub fn url(&self) -> String {
        let scheme = if self.app.config.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", self.address())
    }

    /// Where it answers Flight SQL, such as `grpc://127.0.0.1:7451`.
    pub fn flight_url(&self) -> Option<String> {
        let scheme = if self.app.config.tls.is_some() { "grpc+tls" } else { "grpc" };
        self.app.config.flight.map(|address| format!("{scheme}://{address}"))
    }

    /// Calls `ready` once SIGINT and SIGTERM are handled, and serves until one of them comes.
    pub fn until_signal<E: From<Error>>(
        self,
        ready: impl FnOnce(&Server) -> Result<(), E>,
    ) -> Result<(), E> {
        self.runtime.block_on(async {
            let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::Start)?;
            let mut terminate = signal(SignalKind::terminate()).map_err(Error::Start)?;
            ready(&self)?;
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            tracing::info!("stopping once the requests under way are answered");
            Ok(())
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.app.stopping.send_replace(true);
        if let Err(error) = self.runtime.block_on(&mut self.serving) {
            tracing::error!("the server failed: {error}");
        }
    }
}

fn acceptor(tls: &Tls) -> Result<TlsAcceptor, Error> {
    fn blame<E: ToString>(path: &Path) -> impl Fn(E) -> Error {
        |error| Error::Tls(path.display().to_string(), error.to_string())
    }
    let chain = CertificateDer::pem_file_iter(&tls.certificate)
        .and_then(Iterator::collect)
        .map_err(blame(&tls.certificate))?;
    let key = PrivateKeyDer::from_pem_file(&tls.key).map_err(blame(&tls.key))?;
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
    let provider = crypto::ring::default_provider();
    let mut config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(blame(&tls.certificate))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

#[cfg(feature = "sql")]
fn flight_router(app: &App, address: SocketAddr) -> Result<Router, Error> {
    Ok(crate::flight::router(app, address))
}

#[cfg(not(feature = "sql"))]
fn flight_router(_: &App, _: SocketAddr) -> Result<Router, Error> {
    Err(Error::NoFlight)
}

/// Accepts connections for as long as it is polled, each once there is a place for it.
async fn accept(app: &App, places: &Arc<Semaphore>, (listener, offer): (TcpListener, Offer)) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                // Taken afterwards, so that a listener at which nobody calls holds none.
                let Ok(place) = places.clone().acquire_owned().await else { return };
                let served = connection::serve(app.clone(), offer.clone(), stream);
                tokio::spawn(async move { (served.await, place).0 });
            }
            Err(error) => {
                // Out of file descriptors, most likely, which only time mends.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn serve(app: App, listeners: Vec<(TcpListener, Offer)>) {
    let limits = app.config.limits;
    let compactor = tokio::spawn(compactor::run(app.clone()));
    let chains = tokio::spawn(chains::run(app.clone()));
    let places = Arc::new(Semaphore::new(limits.connections));
    let accepting = listeners.into_iter().map(|listener| accept(&app, &places, listener));
    tokio::select! {
        _ = join_all(accepting) => {}
        () = app.stopped() => {}
    }
    let all_closed = places.acquire_many(limits.connections as u32);
    if tokio::time::timeout(limits.patience, all_closed).await.is_err() {
        tracing::warn!("closing connections whose requests did not finish in time");
    }
    let _ = tokio::join!(compactor, chains);
}
