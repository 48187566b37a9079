//! The time that a commit claims.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

/// Microseconds since 1970 in UTC. Blocks hold the number; reports print RFC 3339.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Time(i64);

impl Time {
    /// The system clock's reading.
    pub fn now() -> Self {
        Timestamp::now().into()
    }

    /// The time that lies `duration` before this one.
    pub(crate) fn minus(self, duration: Duration) -> Self {
        Time(self.0.saturating_sub(duration.as_micros().try_into().unwrap_or(i64::MAX)))
    }

    /// The time that lies `duration` after this one.
    pub fn plus(self, duration: Duration) -> Self {
        let later = self.0.saturating_add(duration.as_micros().try_into().unwrap_or(i64::MAX));
        Time(later).min(Timestamp::MAX.into())
    }

    /// How long after `earlier` this is; zero if it is not later.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    pub(crate) fn seconds(self) -> u64 {
        (self.0 / 1_000_000).try_into().unwrap_or(0)
    }

    /// Reads an RFC 3339 time, or a date, which stands for the last moment of that day in UTC.
    pub fn parse(text: &str) -> Option<Self> {
        let is_date = text.len() == "2000-01-01".len() && text.as_bytes()[4] == b'-';
        let text = if is_date { &format!("{text}T23:59:59.999999Z") } else { text };
        text.parse::<Timestamp>().ok().map(Time::from)
    }

    /// For `serialize_with` in reports.
    pub(crate) fn as_text<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Time(timestamp.as_microsecond())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Timestamp::from_microsecond(self.0) {
            Ok(timestamp) => write!(f, "{timestamp:.6}"),
            Err(_) => write!(f, "{} microseconds from 1970", self.0),
        }
    }
}
