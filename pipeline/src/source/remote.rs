//! Reads another node's feed of events, from where the last reading stopped.
//!
//! The node is trusted with nothing: each event is checked as any other is.

use std::io::Read;
use std::ops::ControlFlow;
use std::thread::sleep;
use std::time::{Duration, Instant};

use cullet_fragments::schema::quoted;
use cullet_store::net;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use ureq::http::{StatusCode, Uri};

use super::failure;
use crate::{Imported, Pipeline, Refused, Result, WireEvent, WirePage};

const PAGE_EVENTS: usize = 4096;
const MAX_PAGE_BYTES: u64 = 64 << 20;
const MAX_TOKEN_BYTES: usize = 256;
/// Between two looks at a feed that has nothing new. After a failure the wait doubles.
const POLL: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const CHAIN_RETRY: Duration = Duration::from_secs(30);

/// The feed of a Ceramic or Cullet node.
pub struct RemoteFeed {
    /// Up to `/ceramic`.
    node: String,
    token: Option<String>,
    agent: ureq::Agent,
    page_events: usize,
    /// Where the next page starts, once that has been looked up. Empty at the feed's start.
    resume_at: Option<String>,
}

/// What a follower hears.
pub enum Followed {
    /// A page has been imported, or the waiting events have been tried again.
    Imported(Imported),
    /// The node has nothing new.
    CaughtUp,
    /// The node could not be read, and will be tried again after this long.
    Interrupted(String, Duration),
}

enum Trouble {
    /// Time may mend it.
    Passing(String),
    Lasting(crate::Error),
    TooLarge,
}

impl From<crate::Error> for Trouble {
    fn from(error: crate::Error) -> Trouble {
        Trouble::Lasting(error)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct End {
    resume_token: String,
}

impl RemoteFeed {
    /// Whether `text` is meant as a URL and not as a path.
    pub fn is_url(text: &str) -> bool {
        text.starts_with("http://") || text.starts_with("https://")
    }

    /// `url` is the node's, with or without `/ceramic` or `/ceramic/feed/events`. It is sent `token`.
    pub fn new(url: &str, token: Option<String>) -> Result<RemoteFeed> {
        let is_plain = |uri: Uri| {
            uri.query().is_none() && uri.authority().is_some_and(|it| !it.as_str().contains('@'))
        };
        if !RemoteFeed::is_url(url) || url.contains('#') || !url.parse().is_ok_and(is_plain) {
            let reason =
                "a node's URL is like http://localhost:5101, with no password and no query";
            return Err(failure(reason.to_owned()));
        }
        let url = url.trim_end_matches('/');
        let url = url.strip_suffix("/feed/events").unwrap_or(url);
        let node = format!("{}/ceramic", url.strip_suffix("/ceramic").unwrap_or(url));
        let agent = net::agent(net::STALL);
        Ok(RemoteFeed { node, token, agent, page_events: PAGE_EVENTS, resume_at: None })
    }

    /// Reads from the first event, wherever the last reading stopped.
    pub fn from_the_start(self) -> RemoteFeed {
        RemoteFeed { resume_at: Some(String::new()), ..self }
    }

    fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T, Trouble> {
        let url = format!("{}{path}", self.node);
        let mut request = self.agent.get(&url).query_pairs(query.iter().copied());
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let said = |cause: &dyn std::fmt::Display| format!("cannot read {url}: {cause}");
        let response = request.call().map_err(|error| Trouble::Passing(said(&error)))?;
        let (status, mut body) = (response.status(), Vec::new());
        let mut reader = response.into_body().into_reader().take(MAX_PAGE_BYTES + 1);
        reader.read_to_end(&mut body).map_err(|error| Trouble::Passing(said(&error)))?;
        let lasting = |cause: &str| Trouble::Lasting(failure(said(&cause)));
        match status {
            StatusCode::OK if body.len() as u64 > MAX_PAGE_BYTES => Err(Trouble::TooLarge),
            StatusCode::OK => serde_json::from_slice(&body)
                .map_err(|_| lasting("the answer is not that of a Ceramic node; check the URL")),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                Err(lasting("the node wants its token; set CULLET_REMOTE_TOKEN to it"))
            }
            _ if status.is_server_error() || matches!(status.as_u16(), 408 | 409 | 429) => {
                Err(Trouble::Passing(said(&status)))
            }
            _ => Err(lasting(&format!("{status}, {}", quoted(&String::from_utf8_lossy(&body))))),
        }
    }

    /// The place that was saved, unless the node now ends before it, having been emptied or restored.
    fn start(&self, pipeline: &Pipeline) -> Result<String, Trouble> {
        let saved = pipeline.cursor(&self.node)?.unwrap_or_default();
        let Ok(count) = saved.parse::<u64>() else { return Ok(saved) };
        let end: End = self.get("/feed/resumeToken", &[])?;
        if end.resume_token.parse().is_ok_and(|end: u64| end < count) {
            pipeline.save_cursor(&self.node, "")?;
            return Ok(String::new());
        }
        Ok(saved)
    }

    fn page(&mut self, resume_at: &str) -> Result<WirePage, Trouble> {
        loop {
            let limit = self.page_events.to_string();
            let query = [("includeData", "full"), ("limit", &limit), ("resumeAt", resume_at)];
            match self.get("/feed/events", &query[..if resume_at.is_empty() { 2 } else { 3 }]) {
                Err(Trouble::TooLarge) if self.page_events > 1 => self.page_events /= 4,
                page => return page,
            }
        }
    }

    fn error(&self, trouble: Trouble) -> crate::Error {
        match trouble {
            Trouble::Passing(cause) => failure(format!("{cause}; a new import goes on from here")),
            Trouble::Lasting(error) => error,
            Trouble::TooLarge => {
                failure(format!("{} answers with over {} MiB", self.node, MAX_PAGE_BYTES >> 20))
            }
        }
    }
}

impl Pipeline {
    /// Imports the events of `feed` that this store has not read yet.
    pub fn import_feed(
        &self,
        feed: &mut RemoteFeed,
        mut refused: impl FnMut(Refused) + Send,
    ) -> Result<Imported> {
        let mut total = Imported::default();
        while let Some(page) = self.import_page(feed, &mut refused).map_err(|it| feed.error(it))? {
            total += page;
        }
        total += self.retry_waiting(refused)?;
        Ok(total)
    }

    /// Keeps up with `feed`, through its outages, until `hear` says to stop.
    pub fn follow_feed(
        &self,
        feed: &mut RemoteFeed,
        mut refused: impl FnMut(Refused) + Send,
        mut hear: impl FnMut(Followed) -> ControlFlow<()>,
    ) -> Result<()> {
        let (mut wait, mut retried) = (Duration::ZERO, None::<Instant>);
        loop {
            let news = match self.import_page(feed, &mut refused) {
                Ok(Some(imported)) => {
                    wait = Duration::ZERO;
                    Followed::Imported(imported)
                }
                Ok(None) if retried.is_some_and(|last| last.elapsed() < CHAIN_RETRY) => {
                    wait = POLL;
                    Followed::CaughtUp
                }
                Ok(None) => {
                    (wait, retried) = (POLL, Some(Instant::now()));
                    Followed::Imported(self.retry_waiting(&mut refused)?)
                }
                Err(Trouble::Passing(cause)) => {
                    wait = (wait * 2).clamp(POLL, LONGEST_WAIT);
                    Followed::Interrupted(cause, wait)
                }
                Err(trouble) => return Err(feed.error(trouble)),
            };
            if hear(news).is_break() {
                return Ok(());
            }
            sleep(wait);
        }
    }

    /// `None` at the feed's end. The place is saved after the events are, so that a crash can only
    /// have a page read twice, which changes nothing.
    fn import_page(
        &self,
        feed: &mut RemoteFeed,
        refused: impl FnMut(Refused) + Send,
    ) -> Result<Option<Imported>, Trouble> {
        // It is looked up again after a failure or an empty page: the node may have been emptied.
        let place = feed.resume_at.take();
        let place = place.map_or_else(|| feed.start(self), Ok)?;
        if place.is_empty() {
            // A restart outlasts a failure.
            feed.resume_at = Some(String::new());
        }
        let WirePage { events, resume_token } = feed.page(&place)?;
        if events.is_empty() {
            return Ok(None);
        }
        let is_sound = resume_token != place && (1..=MAX_TOKEN_BYTES).contains(&resume_token.len());
        if !is_sound || events.iter().any(|event| event.data.is_none()) {
            let node = &feed.node;
            Err(failure(format!("{node} gives events without their data or a new resume token")))?;
        }
        let found = |event: WireEvent| Ok((format!("event {:.80}", event.id), event.car()));
        let imported = self.import_found(events.into_iter().map(found), refused)?;
        self.save_cursor(&feed.node, &resume_token)?;
        feed.resume_at = Some(resume_token);
        Ok(Some(imported))
    }
}
