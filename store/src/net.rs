//! The one set-up of the HTTP client.

use std::sync::Arc;
use std::time::Duration;

use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

/// How long a peer may stay silent, unless the caller knows better.
pub const STALL: Duration = Duration::from_secs(30);
const CONNECT: Duration = Duration::from_secs(10);

/// A client that trusts the platform's roots, and gives up once one read or write has made no
/// progress for `stall`. A transfer may take any time, and every status is an answer, not an error.
/// Redirects are followed without the `Authorization` header.
pub fn agent(stall: Duration) -> Agent {
    #[allow(deprecated, reason = "the post-quantum provider is a large C build")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .build();
    Agent::config_builder()
        .tls_config(tls)
        .http_status_as_error(false)
        .user_agent(concat!("cullet/", env!("CARGO_PKG_VERSION")))
        .timeout_resolve(Some(CONNECT))
        .timeout_connect(Some(CONNECT))
        .timeout_per_read(Some(stall))
        .timeout_per_write(Some(stall))
        .build()
        .new_agent()
}
