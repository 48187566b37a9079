//! What is fixed when a store is made, and the lines of text that record it.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use xxhash_rust::xxh3::xxh3_64;

use crate::{Error, Hash, Result};

const VERSION: u64 = 1;

/// Whether blocks are compressed at rest. CIDs always cover the plain bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    /// With zstd, where that pays.
    #[default]
    Zstd,
    /// Never.
    None,
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Compression::Zstd => "zstd",
            Compression::None => "none",
        })
    }
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(name: &str) -> Result<Compression> {
        match name {
            "zstd" => Ok(Compression::Zstd),
            "none" => Ok(Compression::None),
            _ => Err(Error::InvalidName { given: name.into(), expected: "zstd or none" }),
        }
    }
}

/// The choices made when a store is created.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// The hash for new data, unless the caller names another.
    pub hash: Hash,
    /// How blocks are kept on disk.
    pub compression: Compression,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Format {
    pub options: Options,
    pub salt: u64,
}

impl Format {
    pub fn lines(self) -> String {
        let Format { options: Options { hash, compression }, salt } = self;
        format!(
            "cullet store {VERSION}\nhash {hash}\ncompression {compression}\nsalt {salt:016x}\n"
        )
    }

    /// The whole `format` file.
    pub fn text(self) -> String {
        with_check(self.lines())
    }

    /// Finds the fields in the text of the store at `path`. The caller tests the checksum.
    pub fn parse(text: &str, path: &Path) -> Result<Option<Format>> {
        let field = |name: &str| text.lines().find_map(|line| line.strip_prefix(name));
        if let Some(Ok(found)) = field("cullet store ").map(str::parse)
            && found > VERSION
        {
            return Err(Error::NewerFormat { path: path.to_owned(), found });
        }
        let parse = || {
            let hash = field("hash ")?.parse().ok()?;
            let options = Options { hash, compression: field("compression ")?.parse().ok()? };
            Some(Format { options, salt: u64::from_str_radix(field("salt ")?, 16).ok()? })
        };
        Ok(parse())
    }
}

pub(crate) fn with_check(lines: String) -> String {
    format!("{lines}check {:016x}\n", xxh3_64(lines.as_bytes()))
}
