//! The one object that changes: it names the checkpoints, and the first commit that still counts.

use std::fmt::Write;

use parking_lot::Mutex;

use crate::format::{Format, with_check};
use crate::index::Span;
use crate::log::Position;
use crate::objects::{Bucket, Tag};
use crate::{Error, Result};

pub(super) const NAME: &str = "floor";
const TRIES: u32 = 32;

/// A node's request that the others hold their commits back.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Claim {
    pub node: u64,
    pub seconds: u64,
}

#[derive(Clone, PartialEq)]
pub(super) struct Floor {
    pub format: Format,
    /// Rises with each change, so that no version comes twice.
    generation: u64,
    /// An object that is named for an earlier segment is gone, or is not the commit that counted.
    pub segment: u32,
    /// Oldest first.
    pub checkpoints: Vec<Span>,
    pub claim: Option<Claim>,
}

impl Floor {
    pub fn first(format: Format) -> Floor {
        let segment = Position::FIRST.segment;
        Floor { format, generation: 0, segment, checkpoints: Vec::new(), claim: None }
    }

    fn text(&self) -> String {
        let Floor { format, generation, segment, checkpoints, claim } = self;
        let mut text = format!("{}generation {generation}\nfloor {segment:08x}\n", format.lines());
        for span in checkpoints {
            let _ = writeln!(text, "checkpoint {}", span.name());
        }
        if let Some(Claim { node, seconds }) = claim {
            let _ = writeln!(text, "claim {node:016x} {seconds}");
        }
        with_check(text)
    }

    fn parse(format: Format, text: &str) -> Option<Floor> {
        let values = |name| text.lines().filter_map(move |line| line.strip_prefix(name));
        let claim = |value: &str| {
            let (node, seconds) = value.split_once(' ')?;
            Some(Claim {
                node: u64::from_str_radix(node, 16).ok()?,
                seconds: seconds.parse().ok()?,
            })
        };
        Some(Floor {
            format,
            generation: values("generation ").next()?.parse().ok()?,
            segment: u32::from_str_radix(values("floor ").next()?, 16).ok()?,
            checkpoints: values("checkpoint ").filter_map(Span::parse).collect(),
            claim: values("claim ").next().and_then(claim),
        })
    }

    pub fn read(bucket: &Bucket) -> Result<Option<(Floor, Tag)>> {
        let Some(object) = bucket.get(NAME)? else { return Ok(None) };
        let (text, path) = (String::from_utf8_lossy(&object.bytes), bucket.path_of(NAME));
        let floor = (Format::parse(&text, bucket.url().as_ref())?)
            .and_then(|format| Floor::parse(format, &text))
            .filter(|floor| floor.text() == text)
            .ok_or(Error::DamagedFile { path, offset: 0, reason: "it fails its checksum" })?;
        Ok(Some((floor, object.tag)))
    }

    pub fn create(&self, bucket: &Bucket) -> Result<bool> {
        bucket.create(NAME, self.text().into())
    }
}

/// Reads and changes the floor, and remembers the newest that it has seen.
pub(super) struct Floors {
    bucket: Bucket,
    seen: Mutex<Floor>,
}

impl Floors {
    pub fn new(bucket: Bucket, floor: Floor) -> Floors {
        Floors { bucket, seen: Mutex::new(floor) }
    }

    pub fn seen(&self) -> Floor {
        self.seen.lock().clone()
    }

    fn note(&self, floor: &Floor) {
        let mut seen = self.seen.lock();
        if floor.generation > seen.generation {
            seen.clone_from(floor);
        }
    }

    fn read_tagged(&self) -> Result<(Floor, Tag)> {
        let (known, path) = (self.seen(), self.bucket.path_of(NAME));
        let Some((floor, tag)) = Floor::read(&self.bucket)? else {
            return Err(Error::MissingFile { path });
        };
        if floor.format != known.format || floor.generation < known.generation {
            let reason = "it is older than one that was read before, or of another store";
            return Err(Error::DamagedFile { path, offset: 0, reason });
        }
        self.note(&floor);
        Ok((floor, tag))
    }

    pub fn read(&self) -> Result<Floor> {
        Ok(self.read_tagged()?.0)
    }

    /// Applies `change` to the present floor, and returns the result. `change` may be shown a floor
    /// that already has its effect.
    pub fn update(&self, change: impl Fn(&mut Floor)) -> Result<Floor> {
        for _ in 0..TRIES {
            let (present, tag) = self.read_tagged()?;
            let mut floor = present.clone();
            change(&mut floor);
            if floor == present {
                return Ok(floor);
            }
            floor.generation += 1;
            // Doubt about the floor is no doubt about anyone's commit.
            if self.bucket.swap(NAME, &tag, floor.text().into()).map_err(Error::without_doubt)? {
                self.note(&floor);
                return Ok(floor);
            }
        }
        Err(Error::Raced)
    }
}
