//! A service in memory that fails when told to.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use parking_lot::Mutex;

use super::{Condition, Entry, Object, Objects, Tag};

/// A kind of request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Call {
    Get,
    Put,
    List,
    Delete,
}

/// What goes wrong with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It has no effect, and may be tried again.
    Unavailable,
    /// It has its effect, but the caller hears only of a timeout.
    LostReply,
    /// It is not allowed.
    Refused,
    /// It is carried out whatever its condition.
    IgnoreCondition,
}

type Injector = Arc<dyn Fn(Call, &str) -> Option<Fault> + Send + Sync>;

#[derive(Default)]
struct Contents {
    objects: BTreeMap<String, (Object, SystemTime)>,
    uploads: HashMap<String, BTreeMap<usize, Bytes>>,
    serial: u64,
}

impl Contents {
    fn fresh_id(&mut self) -> String {
        self.serial += 1;
        self.serial.to_string()
    }

    fn insert(&mut self, name: &str, bytes: Bytes) {
        let object = Object { size: bytes.len() as u64, bytes, tag: Tag(self.fresh_id()) };
        self.objects.insert(name.to_owned(), (object, SystemTime::now()));
    }
}

/// One client's way to objects in memory.
#[derive(Default)]
pub struct Memory {
    contents: Arc<Mutex<Contents>>,
    injector: Mutex<Option<Injector>>,
}

impl Memory {
    /// An empty service.
    pub fn new() -> Arc<Memory> {
        Arc::default()
    }

    /// Another way to the same objects, with faults of its own.
    pub fn another_client(&self) -> Arc<Memory> {
        Arc::new(Memory { contents: self.contents.clone(), injector: Mutex::default() })
    }

    /// Has `injector` asked before each request. It may take its time, and make requests itself.
    pub fn inject(&self, injector: impl Fn(Call, &str) -> Option<Fault> + Send + Sync + 'static) {
        *self.injector.lock() = Some(Arc::new(injector));
    }

    /// Every object.
    pub fn objects(&self) -> BTreeMap<String, Bytes> {
        let contents = self.contents.lock();
        contents.objects.iter().map(|(name, (it, _))| (name.clone(), it.bytes.clone())).collect()
    }

    fn serve<T>(
        &self,
        call: Call,
        name: &str,
        effect: impl FnOnce(&mut Contents, Option<Fault>) -> io::Result<T>,
    ) -> io::Result<T> {
        let injector = self.injector.lock().clone();
        match injector.and_then(|injector| injector(call, name)) {
            Some(Fault::Unavailable) => Err(ErrorKind::ResourceBusy.into()),
            Some(Fault::Refused) => Err(ErrorKind::PermissionDenied.into()),
            Some(Fault::LostReply) => {
                effect(&mut self.contents.lock(), None).and(Err(ErrorKind::TimedOut.into()))
            }
            fault => effect(&mut self.contents.lock(), fault),
        }
    }
}

impl Objects for Memory {
    fn url(&self) -> &str {
        "s3://memory"
    }

    fn get(&self, name: &str, range: Option<Range<u64>>) -> io::Result<Option<Object>> {
        self.serve(Call::Get, name, |contents, _| {
            Ok(contents.objects.get(name).map(|(object, _)| {
                let Range { start, end } = range.unwrap_or(0..object.size);
                let end = end.min(object.size);
                let bytes = object.bytes.slice(start.min(end) as usize..end as usize);
                Object { bytes, ..object.clone() }
            }))
        })
    }

    fn put(&self, name: &str, bytes: Bytes, condition: Condition<'_>) -> io::Result<bool> {
        self.serve(Call::Put, name, |contents, fault| {
            let present = contents.objects.get(name).map(|(object, _)| &object.tag);
            let holds = match condition {
                Condition::Always => true,
                Condition::Absent => present.is_none(),
                Condition::Is(tag) => present == Some(tag),
            };
            let writes = holds || fault == Some(Fault::IgnoreCondition);
            if writes {
                contents.insert(name, bytes);
            }
            Ok(writes)
        })
    }

    fn begin_parts(&self, name: &str) -> io::Result<String> {
        self.serve(Call::Put, name, |contents, _| {
            let id = contents.fresh_id();
            contents.uploads.insert(id.clone(), BTreeMap::new());
            Ok(id)
        })
    }

    fn put_part(&self, name: &str, id: &str, number: usize, bytes: Bytes) -> io::Result<String> {
        self.serve(Call::Put, name, |contents, _| {
            contents.uploads.get_mut(id).ok_or(ErrorKind::NotFound)?.insert(number, bytes);
            Ok(number.to_string())
        })
    }

    fn end_parts(&self, name: &str, id: &str, receipts: &[String]) -> io::Result<()> {
        self.serve(Call::Put, name, |contents, _| {
            let parts = contents.uploads.remove(id).ok_or(ErrorKind::NotFound)?;
            if !receipts.is_empty() {
                contents.insert(name, Vec::from_iter(parts.into_values()).concat().into());
            }
            Ok(())
        })
    }

    fn list(&self, folder: &str, after: &str) -> io::Result<Vec<Entry>> {
        let folder = folder.trim_end_matches('/');
        let start = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        self.serve(Call::List, folder, |contents, _| {
            let wanted = |name: &str| name.starts_with(&start) && name > after;
            Ok((contents.objects.iter().filter(|(name, _)| wanted(name)))
                .map(|(name, (it, at))| Entry { name: name.clone(), size: it.size, written: *at })
                .collect())
        })
    }

    fn delete(&self, names: &[String]) -> io::Result<()> {
        self.serve(Call::Delete, names.first().map_or("", String::as_str), |contents, _| {
            names.iter().for_each(|name| drop(contents.objects.remove(name)));
            Ok(())
        })
    }
}
