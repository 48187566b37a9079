//! Where the parts of a Parquet export go: a folder, or a prefix on a bucket.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use cullet_fragments::{Error, Result};
use cullet_store::Bytes;
use cullet_store::objects::{Bucket, is_url, require_local};

/// By this, Spark and its kin know that a folder is whole.
const MARKER: &str = "_SUCCESS";

enum Place {
    Folder(PathBuf),
    Prefix(Bucket),
}

/// Removes the parts again if it is dropped before [`Destination::finish`].
pub(super) struct Destination {
    place: Place,
    names: Vec<String>,
    ended: usize,
}

/// Readers pass over such a name, so a folder shows no part until all are written.
fn hidden(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!(".{name}.partial"))
}

impl Destination {
    /// Refuses a place that holds anything, since readers would take that for rows too.
    pub fn new(path: &Path) -> Result<Destination> {
        let (is_empty, place) = match path.to_str().filter(|text| is_url(text)) {
            Some(url) => {
                let bucket = Bucket::connect(url)?;
                (bucket.list("", "")?.is_empty(), Place::Prefix(bucket))
            }
            None => {
                require_local(path, "a folder or s3://BUCKET/PREFIX")?;
                let entries = fs::create_dir_all(path).and_then(|()| fs::read_dir(path));
                let mut entries = entries.map_err(|cause| cullet_store::Error::Io {
                    action: "write to",
                    path: path.to_owned(),
                    cause,
                })?;
                (entries.next().is_none(), Place::Folder(path.to_owned()))
            }
        };
        let used = || Error::Refused(format!("{} is not empty; name a new place", path.display()));
        is_empty.then(|| Destination { place, names: Vec::new(), ended: 0 }).ok_or_else(used)
    }

    pub fn start_part(&mut self) -> Result<File> {
        let name = format!("part-{:05}.parquet", self.names.len());
        let file = match &self.place {
            Place::Folder(folder) => File::create_new(hidden(folder, &name)).map_err(Error::Output),
            Place::Prefix(_) => tempfile::tempfile().map_err(Error::Temporary),
        }?;
        self.names.push(name);
        Ok(file)
    }

    /// Takes back the files in the order in which they were started.
    pub fn end_part(&mut self, mut file: File) -> Result<()> {
        if let (Place::Prefix(bucket), Some(name)) = (&self.place, self.names.get(self.ended)) {
            file.rewind().map_err(Error::Temporary)?;
            bucket.put_from(name, &mut file)?;
        }
        self.ended += 1;
        Ok(())
    }

    /// Returns the number of parts.
    pub fn finish(mut self, last: File) -> Result<usize> {
        self.end_part(last)?;
        let show = |folder: &Path| -> io::Result<()> {
            self.names.iter().try_for_each(|it| fs::rename(hidden(folder, it), folder.join(it)))?;
            fs::write(folder.join(MARKER), "")
        };
        match &self.place {
            Place::Folder(folder) => show(folder).map_err(Error::Output)?,
            Place::Prefix(bucket) => bucket.put(MARKER, Bytes::new())?,
        }
        Ok(std::mem::take(&mut self.names).len())
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        match &self.place {
            Place::Folder(folder) => {
                let paths = self.names.iter().flat_map(|it| [hidden(folder, it), folder.join(it)]);
                paths.for_each(|path| drop(fs::remove_file(path)));
            }
            Place::Prefix(bucket) => drop(bucket.delete(&self.names)),
        }
    }
}
