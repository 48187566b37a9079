//! The names of formats, and the extensions and media types that stand for them.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// How a body is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RowFormat {
    /// A table: a header, then one record a row.
    Csv,
    /// One JSON value a line.
    Ndjson,
    /// A CBOR sequence: one item a row.
    Cbor,
    /// Any other file, kept exactly. It has no rows.
    Bytes,
}

impl fmt::Display for RowFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Format::from(*self).fmt(f)
    }
}

/// The format of a file that is read or written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Format {
    /// A table in delimited text.
    Csv,
    /// A table with tabs between its cells, quoted as CSV is.
    Tsv,
    /// One JSON value a line.
    Ndjson,
    /// A JSON array of rows.
    Json,
    /// A CBOR sequence; when it is read, also one array of rows.
    Cbor,
    /// One sheet of an Excel workbook.
    Xlsx,
    /// A Parquet file, which `cullet-query` reads and writes.
    Parquet,
    /// Opaque bytes.
    Bytes,
}

impl Format {
    const ALL: [Format; 8] = [
        Self::Csv,
        Self::Tsv,
        Self::Ndjson,
        Self::Json,
        Self::Cbor,
        Self::Xlsx,
        Self::Parquet,
        Self::Bytes,
    ];

    /// The format's name, then its other extensions.
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::Csv => &["csv", "psv"],
            Self::Tsv => &["tsv", "tab"],
            Self::Ndjson => &["ndjson", "jsonl"],
            Self::Json => &["json", "geojson"],
            Self::Cbor => &["cbor", "cbors"],
            Self::Xlsx => &["xlsx", "xlsm"],
            Self::Parquet => &["parquet", "pq", "parq"],
            Self::Bytes => &["bytes"],
        }
    }

    fn media_types(self) -> &'static [&'static str] {
        match self {
            Self::Csv => &["text/csv", "application/csv"],
            Self::Tsv => &["text/tab-separated-values"],
            Self::Ndjson => &["application/x-ndjson", "application/ndjson", "application/jsonl"],
            Self::Json => &["application/json", "application/geo+json"],
            Self::Cbor => &["application/cbor-seq", "application/cbor"],
            Self::Xlsx => &["application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"],
            Self::Parquet => &["application/vnd.apache.parquet", "application/x-parquet"],
            Self::Bytes => &["application/octet-stream"],
        }
    }

    fn find(spellings: fn(Self) -> &'static [&'static str], text: &str) -> Option<Self> {
        let matches = |spelling: &&str| spelling.eq_ignore_ascii_case(text);
        Self::ALL.into_iter().find(|format| spellings(*format).iter().any(matches))
    }

    /// The format that a file's extension stands for.
    pub fn from_path(path: &Path) -> Option<Self> {
        Self::find(Self::names, path.extension()?.to_str()?)
    }

    /// The format that a `Content-Type` stands for. Parameters are ignored.
    pub fn from_media_type(media_type: &str) -> Option<Self> {
        Self::find(Self::media_types, media_type.split(';').next()?.trim())
    }

    /// The `Content-Type` of this format, without parameters.
    pub fn media_type(self) -> &'static str {
        self.media_types()[0]
    }

    /// How the rows of such a file are stored.
    pub fn stored_as(self) -> RowFormat {
        match self {
            Self::Csv | Self::Tsv | Self::Xlsx | Self::Parquet => RowFormat::Csv,
            Self::Cbor => RowFormat::Cbor,
            Self::Ndjson | Self::Json => RowFormat::Ndjson,
            Self::Bytes => RowFormat::Bytes,
        }
    }
}

impl From<RowFormat> for Format {
    fn from(format: RowFormat) -> Self {
        match format {
            RowFormat::Csv => Self::Csv,
            RowFormat::Ndjson => Self::Ndjson,
            RowFormat::Cbor => Self::Cbor,
            RowFormat::Bytes => Self::Bytes,
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.names()[0])
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::find(Self::names, name).ok_or_else(|| {
            let known = Self::ALL.map(|format| format.names()[0]).join(", ");
            format!("{name:?} is not a format of rows; use one of {known}")
        })
    }
}
