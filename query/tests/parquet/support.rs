use std::cell::Cell;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch};
use cullet_fragments::rows::{Format, Input, ReadOptions, RowReader};
use cullet_fragments::schema::Schema;
use cullet_fragments::{CreateOptions, Error, Repository, WriteOptions};
use cullet_query::{export, readable};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::properties::WriterProperties;
use tempfile::TempDir;

pub struct Store {
    pub repository: Repository,
    made: Cell<u32>,
    _folder: TempDir,
}

impl Store {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let repository = Repository::open_or_init(&folder.path().join("store")).unwrap();
        Store { repository, made: Cell::new(0), _folder: folder }
    }

    /// Makes a dataset from an exact reading of a file, and gives its name.
    pub fn create(&self, file: &str, bytes: &[u8], schema: Option<&str>) -> Result<String, Error> {
        let name = format!("d{}", self.made.replace(self.made.get() + 1));
        let mut options = CreateOptions::default();
        options.write.read.exact = true;
        options.schema = schema.map(|json| Schema::parse(json).unwrap());
        self.repository.create(&name, readable(Input::bytes(file, bytes)), &options).map(|_| name)
    }

    pub fn import(&self, parquet: &[u8]) -> String {
        self.create("in.parquet", parquet, None).unwrap()
    }

    pub fn append(&self, name: &str, file: &str, bytes: &[u8]) -> Result<(), String> {
        let input = readable(Input::bytes(file, bytes));
        let written = self.repository.append(name, input, &WriteOptions::default());
        written.map(drop).map_err(|error| error.to_string())
    }

    pub fn export(&self, name: &str, format: Format) -> Result<(Vec<u8>, Vec<String>), Error> {
        let mut bytes = Vec::new();
        let notices = export(&self.repository.state(name)?, None, Some(format), &mut bytes)?;
        Ok((bytes, notices))
    }

    pub fn parquet(&self, name: &str) -> (Vec<u8>, Vec<String>) {
        self.export(name, Format::Parquet).unwrap()
    }

    pub fn csv(&self, name: &str) -> String {
        String::from_utf8(self.export(name, Format::Csv).unwrap().0).unwrap()
    }
}

pub fn array(array: impl Array + 'static) -> ArrayRef {
    Arc::new(array)
}

pub fn file_with(columns: &[(&str, ArrayRef)], properties: WriterProperties) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns.iter().cloned()).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

pub fn file(columns: &[(&str, ArrayRef)]) -> Vec<u8> {
    file_with(columns, WriterProperties::default())
}

/// The columns of a small file, as Arrow's own reader gives them.
pub fn arrays(parquet: Vec<u8>) -> Vec<ArrayRef> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(bytes::Bytes::from(parquet)).unwrap();
    let mut batches = builder.with_batch_size(1 << 20).build().unwrap();
    batches.next().unwrap().unwrap().columns().to_vec()
}

/// A file's canonical rows, or its refusal.
pub fn rows(parquet: &[u8]) -> Result<String, String> {
    let read = || {
        let input = readable(Input::bytes("in.parquet", parquet));
        let (mut reader, mut rows) =
            (RowReader::open(input, &ReadOptions::default(), None)?, Vec::new());
        while let Some(batch) = reader.next_ready()? {
            rows.extend(batch.bytes());
        }
        Ok(String::from_utf8(rows).unwrap())
    };
    read().map_err(|error: cullet_fragments::rows::InputError| {
        assert!(!error.is_io(), "{error}");
        error.to_string()
    })
}

#[track_caller]
pub fn assert_says(message: impl ToString, words: &str) {
    let message = message.to_string();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}
