//! What `/metrics` reports.

use std::time::Duration;

use axum::http::StatusCode;
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Route {
    route: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Outcome {
    route: String,
    status: &'static str,
}

/// From 100 microseconds to 26 seconds.
fn durations() -> Histogram {
    Histogram::new(exponential_buckets(0.0001, 4.0, 10))
}

pub(crate) struct Metrics {
    registry: Registry,
    requests: Family<Outcome, Counter>,
    request_seconds: Family<Route, Histogram>,
    in_flight: Gauge,
    pub connections: Gauge,
    pub aborted: Counter,
    pub compactions: Counter,
    pub compaction_failures: Counter,
    pub compaction_seconds: Histogram,
    pub failing_datasets: Gauge,
    pub pending_fragments: Gauge,
}

/// One route's series, found once so that a request looks nothing up.
pub(crate) struct RouteMetrics {
    by_status: [Counter; 4],
    seconds: Histogram,
}

/// Counts a request until it is dropped.
pub(crate) struct InFlight<'a> {
    gauge: &'a Gauge,
    /// How many were in flight before it.
    pub others: usize,
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.gauge.dec();
    }
}

impl Metrics {
    pub fn new() -> Metrics {
        let mut registry = Registry::with_prefix("cullet");
        macro_rules! register {
            ($name:literal, $help:literal, $metric:expr) => {{
                let metric = $metric;
                registry.register($name, $help, metric.clone());
                metric
            }};
        }
        Metrics {
            requests: register!("http_requests", "Requests answered", Family::<_, _>::default()),
            request_seconds: register!(
                "http_request_seconds",
                "Time until an answer starts",
                Family::<_, _>::new_with_constructor(durations)
            ),
            in_flight: register!("http_in_flight", "Unanswered requests", <Gauge>::default()),
            connections: register!("http_connections", "Open connections", <Gauge>::default()),
            aborted: register!("http_aborted", "Streams that broke off", <Counter>::default()),
            compactions: register!("compactions", "Compactions by the job", <Counter>::default()),
            compaction_failures: register!(
                "compaction_failures",
                "Failed attempts of the job",
                <Counter>::default()
            ),
            compaction_seconds: register!("compaction_seconds", "Time to compact", durations()),
            failing_datasets: register!(
                "compaction_failing_datasets",
                "Datasets whose last compaction failed",
                <Gauge>::default()
            ),
            pending_fragments: register!(
                "pending_fragments",
                "Fragments not yet compacted, at the job's last look",
                <Gauge>::default()
            ),
            registry,
        }
    }

    pub fn route(&self, route: &str) -> RouteMetrics {
        let counter =
            |status| self.requests.get_or_create_owned(&Outcome { route: route.into(), status });
        RouteMetrics {
            by_status: ["2xx", "3xx", "4xx", "5xx"].map(counter),
            seconds: self.request_seconds.get_or_create_owned(&Route { route: route.into() }),
        }
    }

    pub fn begin_request(&self) -> InFlight<'_> {
        InFlight { gauge: &self.in_flight, others: self.in_flight.inc() as usize }
    }

    pub fn to_text(&self) -> Result<String, std::fmt::Error> {
        let mut out = String::new();
        text::encode(&mut out, &self.registry).map(|()| out)
    }
}

impl RouteMetrics {
    pub fn record(&self, status: StatusCode, took: Duration) {
        self.by_status[usize::from(status.as_u16() / 100).clamp(2, 5) - 2].inc();
        self.seconds.observe(took.as_secs_f64());
    }
}
