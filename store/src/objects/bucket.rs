//! Requests that are tried again until their outcome is known.

use std::io::{self, ErrorKind, Read};
use std::ops::{Range, Sub};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;

use super::{Condition, Entry, Object, Objects, Tag};
use crate::directory::random;
use crate::{Error, Result};

const TRIES: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
/// No try starts later than this after the second.
const PATIENCE: Duration = Duration::from_secs(60);
const PART_BYTES: u64 = 16 << 20;
/// The most names that S3 lists or deletes in one request.
const PAGE: usize = 1000;
const PROBE: &str = "probe";

/// Requests made and bytes moved. Every try counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Counts {
    pub gets: u64,
    pub puts: u64,
    pub lists: u64,
    pub deletes: u64,
    pub bytes_read: u64,
    pub bytes_written: u64,
}

impl Counts {
    /// Requests of every kind.
    pub fn requests(&self) -> u64 {
        self.gets + self.puts + self.lists + self.deletes
    }
}

impl Sub for Counts {
    type Output = Counts;

    fn sub(self, earlier: Counts) -> Counts {
        Counts {
            gets: self.gets - earlier.gets,
            puts: self.puts - earlier.puts,
            lists: self.lists - earlier.lists,
            deletes: self.deletes - earlier.deletes,
            bytes_read: self.bytes_read - earlier.bytes_read,
            bytes_written: self.bytes_written - earlier.bytes_written,
        }
    }
}

/// The objects below one prefix. Clones share their connections and their counts.
#[derive(Clone)]
pub struct Bucket {
    objects: Arc<dyn Objects>,
    counts: Arc<Mutex<Counts>>,
}

fn is_refusal(error: &io::Error) -> bool {
    use ErrorKind::{InvalidInput, NotFound, PermissionDenied};
    matches!(error.kind(), PermissionDenied | InvalidInput | NotFound)
}

impl Bucket {
    /// Uses any service.
    pub fn new(objects: Arc<dyn Objects>) -> Bucket {
        Bucket { objects, counts: Arc::default() }
    }

    /// Uses `s3://bucket/prefix`, with the endpoint and keys that the environment gives.
    pub fn connect(url: &str) -> Result<Bucket> {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        Bucket::connect_with(url, std::env::vars_os().filter_map(text))
    }

    /// The same, with `settings` in place of the environment.
    pub fn connect_with(
        url: &str,
        settings: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Bucket> {
        #[cfg(feature = "s3")]
        let service = super::s3::S3::new(url, settings.into_iter().collect())
            .map(|service| Bucket::new(Arc::new(service)));
        #[cfg(not(feature = "s3"))]
        let service = {
            drop(settings);
            Err("this Cullet was built without the feature `s3`".to_owned())
        };
        service.map_err(|reason| Error::UnusableBucket { url: url.into(), reason })
    }

    /// The prefix, as users write it.
    pub fn url(&self) -> &str {
        self.objects.url()
    }

    /// What this bucket and its clones have asked of the service so far.
    pub fn counts(&self) -> Counts {
        *self.counts.lock()
    }

    /// How an object is named in errors.
    pub(crate) fn path_of(&self, name: &str) -> PathBuf {
        format!("{}/{name}", self.url()).into()
    }

    fn persist<T>(
        &self,
        action: &'static str,
        name: &str,
        mut request: impl FnMut() -> io::Result<T>,
    ) -> Result<T> {
        let (mut tries, mut first_failure) = (0, None);
        loop {
            let cause = match request() {
                Ok(answer) => return Ok(answer),
                Err(cause) => cause,
            };
            tries += 1;
            let failing_for = first_failure.get_or_insert_with(Instant::now).elapsed();
            if is_refusal(&cause) || tries == TRIES || failing_for > PATIENCE {
                return Err(Error::Io { action, path: self.path_of(name), cause });
            }
            let spread = 0.5 + (random()? % 512) as f64 / 1024.0;
            std::thread::sleep((FIRST_PAUSE * (1 << (tries - 1))).mul_f64(spread));
        }
    }

    fn get_once(&self, name: &str, range: Option<Range<u64>>) -> io::Result<Option<Object>> {
        self.counts.lock().gets += 1;
        let object = self.objects.get(name, range)?;
        self.counts.lock().bytes_read += object.as_ref().map_or(0, |it| it.bytes.len() as u64);
        Ok(object)
    }

    fn count_put(&self, bytes: usize) {
        let mut counts = self.counts.lock();
        counts.puts += 1;
        counts.bytes_written += bytes as u64;
    }

    fn put_once(&self, name: &str, bytes: &Bytes, condition: Condition<'_>) -> io::Result<bool> {
        self.count_put(bytes.len());
        self.objects.put(name, bytes.clone(), condition)
    }

    /// The whole object, if there is one.
    pub fn get(&self, name: &str) -> Result<Option<Object>> {
        self.persist("read", name, || self.get_once(name, None))
    }

    /// As much of `range` as the object has, if there is one.
    pub fn range(&self, name: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        Ok(self.part(name, range)?.map(|object| object.bytes))
    }

    /// The same, with the object's size.
    pub fn part(&self, name: &str, range: Range<u64>) -> Result<Option<Object>> {
        self.persist("read", name, || self.get_once(name, Some(range.clone())))
    }

    /// Writes an object, over any other of that name.
    pub fn put(&self, name: &str, bytes: Bytes) -> Result<()> {
        self.persist("write", name, || self.put_once(name, &bytes, Condition::Always)).map(drop)
    }

    /// The same in bounded memory, for up to 160 GB. Returns the object's size.
    pub fn put_from(&self, name: &str, source: &mut dyn Read) -> Result<u64> {
        let mut next_part = || {
            let mut part = Vec::new();
            (&mut *source).take(PART_BYTES).read_to_end(&mut part).map_err(Error::Input)?;
            Ok(Bytes::from(part))
        };
        let first: Bytes = next_part()?;
        let size = first.len() as u64;
        if size < PART_BYTES {
            return self.put(name, first).map(|()| size);
        }
        let id = self.persist("write", name, || {
            self.count_put(0);
            self.objects.begin_parts(name)
        })?;
        self.put_parts(name, &id, first, next_part).inspect_err(|_| {
            // The service keeps the parts, unseen, if this fails too.
            let _ = self.objects.end_parts(name, &id, &[]);
        })
    }

    fn put_parts(
        &self,
        name: &str,
        id: &str,
        mut part: Bytes,
        mut next_part: impl FnMut() -> Result<Bytes>,
    ) -> Result<u64> {
        let (mut receipts, mut size) = (Vec::new(), 0);
        while !part.is_empty() {
            receipts.push(self.persist("write", name, || {
                self.count_put(part.len());
                self.objects.put_part(name, id, receipts.len(), part.clone())
            })?);
            size += part.len() as u64;
            part = next_part()?;
        }
        let mut is_repeat = false;
        self.persist("write", name, || {
            self.count_put(0);
            let was_tried = std::mem::replace(&mut is_repeat, true);
            match self.objects.end_parts(name, id, &receipts) {
                // An upload is forgotten once it has ended, as an earlier try may have made it.
                Err(error) if was_tried && error.kind() == ErrorKind::NotFound => {
                    let found = self.get_once(name, Some(0..1))?;
                    found.filter(|object| object.size == size).map(|_| size).ok_or(error)
                }
                ended => ended.map(|()| size),
            }
        })
    }

    /// Writes an object unless there is one, and returns whether it did. A lost reply is settled by
    /// comparing bytes, so they must differ from any rival's if it matters who won.
    pub fn create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        self.put_if(name, &bytes, Condition::Absent)
    }

    /// Replaces the version `expected`, and returns whether it did. It also returns false if the
    /// reply was lost and another writer has replaced these bytes since.
    pub fn swap(&self, name: &str, expected: &Tag, bytes: Bytes) -> Result<bool> {
        self.put_if(name, &bytes, Condition::Is(expected))
    }

    /// Fails with [`Error::InDoubt`] if the write may have happened.
    fn put_if(&self, name: &str, bytes: &Bytes, condition: Condition<'_>) -> Result<bool> {
        // Gives nothing while the condition still holds.
        let read_back = || {
            Ok::<_, io::Error>(match (self.get_once(name, None)?, condition) {
                (Some(found), _) if found.bytes == bytes => Some(true),
                (Some(found), Condition::Is(tag)) if found.tag == *tag => None,
                (None, Condition::Absent) => None,
                _ => Some(false),
            })
        };
        let mut in_doubt = false;
        let outcome = self.persist("write", name, || {
            if in_doubt && let Some(won) = read_back()? {
                return Ok(won);
            }
            match self.put_once(name, bytes, condition) {
                // An earlier try may have arrived just ahead of this one.
                Ok(false) if in_doubt => Ok(read_back()? == Some(true)),
                answer => answer.inspect_err(|error| in_doubt |= !is_refusal(error)),
            }
        });
        outcome.map_err(|cause| if in_doubt { Error::InDoubt(cause.into()) } else { cause })
    }

    /// The objects at any depth below `folder` whose names sort after `after`, in order.
    pub fn list(&self, folder: &str, after: &str) -> Result<Vec<Entry>> {
        let mut entries = self.persist("list", folder, || {
            self.counts.lock().lists += 1;
            self.objects.list(folder, after)
        })?;
        self.counts.lock().lists += (entries.len() / PAGE) as u64;
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    /// Removes objects, which need not exist.
    pub fn delete(&self, names: &[String]) -> Result<()> {
        names.chunks(PAGE).try_for_each(|page| {
            self.persist("remove", &page[0], || {
                self.counts.lock().deletes += 1;
                self.objects.delete(page)
            })
        })
    }

    /// Refuses a service that writes although a condition fails. It leaves a small object, `probe`,
    /// and takes two requests once that is there.
    pub fn probe(&self) -> Result<()> {
        let bytes = Bytes::from_static(b"Cullet tests conditional writes on this object.\n");
        let writes =
            |condition| self.persist("write", PROBE, || self.put_once(PROBE, &bytes, condition));
        let wrong = Tag(format!("\"{:032x}\"", 0));
        if writes(Condition::Absent)? && writes(Condition::Absent)?
            || writes(Condition::Is(&wrong))?
        {
            let reason = "the service ignores conditional writes (If-None-Match, If-Match), so \
                          writers would overwrite one another; use one that honours them";
            return Err(Error::UnusableBucket { url: self.url().into(), reason: reason.into() });
        }
        Ok(())
    }
}
