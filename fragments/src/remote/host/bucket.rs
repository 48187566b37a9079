//! A prefix of an S3 bucket as a remote.

use std::ops::Range;

use bytes::Bytes;
use cullet_store::objects::Bucket;

use super::{Host, Listed};
use crate::error::Result;

impl Host for Bucket {
    fn location(&self) -> String {
        self.url().to_owned()
    }

    fn read(&self, path: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        Ok(self.range(path, range)?)
    }

    fn write(&self, path: &str, bytes: Bytes) -> Result<()> {
        Ok(self.put(path, bytes)?)
    }

    fn swap(&self, path: &str, expected: Option<&[u8]>, bytes: Bytes) -> Result<bool> {
        let Some(expected) = expected else {
            self.probe()?;
            return Ok(self.create(path, bytes)?);
        };
        match self.part(path, 0..expected.len() as u64 + 1)? {
            Some(found) if found.bytes == expected => {
                Ok(Bucket::swap(self, path, &found.tag, bytes)?)
            }
            _ => Ok(false),
        }
    }

    fn list(&self, folder: &str) -> Result<Vec<Listed>> {
        let inside = Bucket::list(self, folder, "")?.into_iter().filter_map(|entry| {
            let name = entry.name.strip_prefix(folder)?.strip_prefix('/')?.to_owned();
            Some(Listed { name, size: entry.size })
        });
        Ok(inside.collect())
    }

    fn remove(&self, paths: &[String]) -> Result<bool> {
        Ok(self.delete(paths).map(|()| true)?)
    }
}
