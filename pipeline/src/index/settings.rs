//! What a node remembers for its clients: their interests, and how far each feed has been read.

use std::collections::{BTreeMap, BTreeSet};

use cullet_fragments::group::Shelf;
use cullet_fragments::{Error, Result};
use cullet_store::Cid;
use serde::{Deserialize, Serialize};

use super::digest;
use crate::tables::Stream;
use crate::{Pipeline, StreamId};

/// The most interests, and the most feeds.
const MAX_ENTRIES: usize = 1000;
/// The longest part of an interest, and the longest resume token.
const MAX_BYTES: usize = 256;

/// The streams of one model, or some of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interest {
    /// `None` is the metamodel, whose streams are the models.
    pub model: Option<StreamId>,
    /// Only the streams of this controller.
    pub controller: Option<String>,
    /// Only this stream.
    pub stream: Option<StreamId>,
}

impl Interest {
    pub(crate) fn covers(&self, stream: &Stream) -> bool {
        self.stream.is_none_or(|only| only.cid == stream.cid)
            && self.controller.as_ref().is_none_or(|only| *only == stream.header.controller)
            && self.model == stream.header.model
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    interests: BTreeSet<[Option<String>; 3]>,
    /// By a hash of the URL, which may hold a password.
    pub cursors: BTreeMap<String, String>,
}

impl Settings {
    pub fn load(shelf: Shelf<'_>, cid: Option<Cid>) -> Result<Self> {
        cid.map_or_else(|| Ok(Settings::default()), |cid| Ok(Settings::clone(&*shelf.load(&cid)?)))
    }
}

fn cursor_name(url: &str) -> String {
    hex::encode(digest(url.as_bytes()))
}

fn require_room(what: &str, entries: usize, longest: usize) -> Result<()> {
    if entries <= MAX_ENTRIES && longest <= MAX_BYTES {
        return Ok(());
    }
    Err(Error::Refused(format!(
        "a store keeps at most {MAX_ENTRIES} {what}, whose parts are at most {MAX_BYTES} bytes long"
    )))
}

impl Pipeline {
    fn settings(&self) -> Result<Settings> {
        self.read(|desk, index| Settings::load(desk.shelf(), index.settings))
    }

    /// Remembers an interest. It only informs clients: every event is taken, with or without one.
    pub fn add_interest(&self, interest: &Interest) -> crate::Result<()> {
        let Interest { model, controller, stream } = interest;
        let longest = controller.as_ref().map_or(0, String::len);
        let text = |id: &Option<StreamId>| id.map(|id| id.to_string());
        let entry = [text(model), controller.clone(), text(stream)];
        Ok(self.write(|work| {
            work.change_settings(|settings| {
                let is_new = settings.interests.insert(entry.clone());
                require_room("interests", settings.interests.len(), longest).map(|()| is_new)
            })
        })?)
    }

    /// The interests that have been added.
    pub fn interests(&self) -> crate::Result<Vec<Interest>> {
        let id = |text: Option<String>| text.map(|text| text.parse()).transpose();
        let interest = |[model, controller, stream]: [Option<String>; 3]| {
            Ok(Interest { model: id(model)?, controller, stream: id(stream)? })
        };
        self.settings()?.interests.into_iter().map(interest).collect()
    }

    /// The resume token that was last saved for the feed at `url`.
    pub fn cursor(&self, url: &str) -> crate::Result<Option<String>> {
        Ok(self.settings()?.cursors.remove(&cursor_name(url)))
    }

    /// Saves a feed's resume token. Import the events before it first: reading some twice is harmless.
    pub fn save_cursor(&self, url: &str, token: &str) -> crate::Result<()> {
        Ok(self.write(|work| {
            work.change_settings(|settings| {
                let before = settings.cursors.insert(cursor_name(url), token.to_owned());
                require_room("resume tokens", settings.cursors.len(), token.len())?;
                Ok(before.as_deref() != Some(token))
            })
        })?)
    }
}
