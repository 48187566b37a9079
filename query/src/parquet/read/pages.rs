//! Keeps a row group's pages within bounds of memory, whatever they claim.

use std::io::{self, Read};
use std::sync::Arc;

use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::reader::ChunkReader;
use parquet::file::serialized_reader::SerializedPageReader;

use super::fault::{Fault, require};
use super::thrift::{self, Item, skip, varint};

/// The most memory that one page may take when it is unpacked.
const MAX_PAGE_BYTES: u64 = 256 << 20;
/// The most for the pages that are open together: a dictionary and one other of each column.
const MAX_OPEN_BYTES: u64 = 1 << 30;
/// About how much is decoded at a time.
const BATCH_BYTES: u64 = 4 << 20;
const MAX_BATCH_ROWS: u64 = 4096;
/// What a decoded string takes beside its text, and no other value takes more.
const VALUE_BYTES: u64 = 32;

const DICTIONARY_PAGE: u64 = 2;
const DELTA_LENGTH_BYTE_ARRAY: u64 = 6;
const DELTA_BYTE_ARRAY: u64 = 7;
const MAX_GZIP_RATIO: u64 = 1032;
const LZ4_FRAME: [u8; 4] = [0x04, 0x22, 0x4d, 0x18];

#[derive(Default)]
struct Header {
    kind: u64,
    unpacked: u64,
    packed: u64,
    values: u64,
    encoding: u64,
    /// The bytes of levels before the compressed part.
    levels: u64,
    is_stored: bool,
}

impl Header {
    fn read(input: &mut impl Read) -> Result<Header, Fault> {
        let mut header = Header::default();
        thrift::skim(input, &mut |path, item| {
            let field = match path {
                [1] => &mut header.kind,
                [2] => &mut header.unpacked,
                [3] => &mut header.packed,
                [5 | 7 | 8, 1] => &mut header.values,
                [5, 2] | [8, 4] => &mut header.encoding,
                [8, 5] => &mut header.levels,
                [8, 7] => {
                    header.is_stored = matches!(item, Item::False);
                    return Ok(());
                }
                [5..=8] => return require(matches!(item, Item::Struct), "a page has no header"),
                _ => return Ok(()),
            };
            let Item::Integer(value @ 0..=0x7fff_ffff) = item else {
                return Err(Fault::damaged("a page's size is out of range"));
            };
            require(std::mem::replace(field, value as u64) == 0, "a page has two headers")
        })?;
        Ok(header)
    }

    fn memory(&self) -> u64 {
        let for_each_value = match (self.kind, self.encoding) {
            (DICTIONARY_PAGE, _) => VALUE_BYTES,
            (_, DELTA_LENGTH_BYTE_ARRAY | DELTA_BYTE_ARRAY) => 8,
            _ => 0,
        };
        self.unpacked.max(self.packed) + self.values * for_each_value
    }

    /// The most that a row adds to a batch. With shared prefixes, each may be as long as the page.
    fn row_bytes(&self) -> u64 {
        // That is rare, so such a batch may come to this many times the usual size.
        const SLACK: u64 = MAX_PAGE_BYTES / BATCH_BYTES;
        let sharers = if self.encoding == DELTA_BYTE_ARRAY { SLACK } else { u64::MAX };
        self.memory() / self.values.clamp(1, sharers)
    }
}

/// Judges every page's header, and says how many rows may be decoded at a time.
pub(crate) fn survey(file: &impl ChunkReader, group: &RowGroupMetaData) -> Result<usize, Fault> {
    let (size, mut open, mut row_bytes) = (file.len(), 0, 1);
    for chunk in group.columns() {
        let refuse = |cause: &str| Fault::refused(Some(chunk.column_descr().name()), cause);
        if matches!(chunk.compression(), Compression::BROTLI(_) | Compression::LZO) {
            return Err(refuse("its compression is not read; write it with zstd, snappy or gzip"));
        }
        if chunk.file_path().is_some() {
            return Err(refuse("its values are in another file; give that one"));
        }
        let (mut at, len) = chunk.byte_range();
        let end = at.saturating_add(len);
        require(end <= size, "a column lies outside the file")?;
        let (mut dictionaries, mut largest, mut widest, mut rows) = (0, 0, 0, 0);
        while at < end {
            let mut input = file.get_read(at)?.take(end - at);
            let header = Header::read(&mut input)?;
            require(header.packed <= input.limit(), "a page lies outside its column")?;
            at = end - input.limit() + header.packed;
            if header.kind == DICTIONARY_PAGE {
                dictionaries += header.memory();
            } else {
                largest = header.memory().max(largest);
                widest = header.row_bytes().max(widest);
                rows += header.values;
            }
            if header.memory() > MAX_PAGE_BYTES || open + dictionaries + largest > MAX_OPEN_BYTES {
                return Err(refuse(&format!(
                    "its pages unpack to over the limit of {} MiB for one, or {} MiB for a row's; \
                     write smaller pages or row groups",
                    MAX_PAGE_BYTES >> 20,
                    MAX_OPEN_BYTES >> 20
                )));
            }
            require_bounded(chunk.compression(), &header, input.take(header.packed))?;
        }
        require(i64::try_from(rows) == Ok(group.num_rows()), "its counts of rows disagree")?;
        open += dictionaries + largest;
        row_bytes += widest + VALUE_BYTES + chunk.column_descr().type_length().max(0) as u64;
    }
    require(row_bytes <= 2 * MAX_OPEN_BYTES, "its values are too wide")?;
    Ok((BATCH_BYTES / row_bytes).clamp(1, MAX_BATCH_ROWS) as usize)
}

/// The `parquet` crate unpacks gzip and LZ4 frames to their end, whatever size the header gives.
fn require_bounded(codec: Compression, header: &Header, mut page: impl Read) -> Result<(), Fault> {
    match codec {
        _ if header.is_stored => Ok(()),
        Compression::GZIP(_) if header.packed * MAX_GZIP_RATIO > MAX_PAGE_BYTES / 4 => {
            skip(&mut page, header.levels)?;
            let mut unpacked = flate2::read::MultiGzDecoder::new(page).take(header.unpacked + 1);
            let size = io::copy(&mut unpacked, &mut io::sink())?;
            require(size <= header.unpacked, "a page is larger than it says")
        }
        Compression::LZ4 if header.packed >= header.levels + 4 => {
            let mut magic = [0; 4];
            skip(&mut page, header.levels)?;
            page.read_exact(&mut magic)?;
            require(magic != LZ4_FRAME, "a page is an LZ4 frame, which Parquet forbids")
        }
        _ => Ok(()),
    }
}

pub(crate) fn open(
    file: &Arc<impl ChunkReader + 'static>,
    chunk: &ColumnChunkMetaData,
    rows: usize,
) -> Result<Box<dyn PageReader>, Fault> {
    let pages = SerializedPageReader::new(file.clone(), chunk, rows, None)?;
    Ok(Box::new(Vetted { pages, has_levels: chunk.column_descr().max_def_level() > 0 }))
}

/// Pages whose delta-encoded strings claim no more values than the page's header does.
struct Vetted<R: ChunkReader> {
    pages: SerializedPageReader<R>,
    has_levels: bool,
}

impl<R: ChunkReader> Vetted<R> {
    fn vet(&self, page: &Page) -> Result<(), Fault> {
        let runs = match page.encoding() {
            Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
            Encoding::DELTA_BYTE_ARRAY => 2,
            _ => return Ok(()),
        };
        let mut rest = &page.buffer()[..];
        match page {
            Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } => {
                skip(&mut rest, u64::from(*def_levels_byte_len) + u64::from(*rep_levels_byte_len))?;
            }
            Page::DataPage { def_level_encoding, .. } if self.has_levels => {
                require(*def_level_encoding == Encoding::RLE, "its nulls are in an old encoding")?;
                let mut len = [0; 4];
                rest.read_exact(&mut len)?;
                skip(&mut rest, u32::from_le_bytes(len).into())?;
            }
            _ => {}
        }
        for run in 1..=runs {
            let [block, parts, count, _first] = [(); 4].map(|()| varint(&mut rest));
            let (block, parts, count) = (block?, parts?, count?);
            let is_sane = count <= page.num_values().into() && block < 1 << 24;
            require(is_sane && (1..=block).contains(&parts), "a page miscounts its values")?;
            if run < runs {
                skip_blocks(&mut rest, block / parts, parts as usize, count.saturating_sub(1))?;
            }
        }
        Ok(())
    }
}

/// Passes `left` bit-packed deltas, in blocks of `parts` parts of `each` values.
fn skip_blocks(rest: &mut &[u8], each: u64, parts: usize, mut left: u64) -> Result<(), Fault> {
    while left > 0 {
        varint(rest)?;
        for width in rest.split_off(..parts).ok_or_else(|| Fault::damaged("a page ends early"))? {
            if left > 0 {
                skip(rest, u64::from(*width) * each / 8)?;
                left = left.saturating_sub(each);
            }
        }
    }
    Ok(())
}

impl<R: ChunkReader> Iterator for Vetted<R> {
    type Item = Result<Page, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl<R: ChunkReader> PageReader for Vetted<R> {
    fn get_next_page(&mut self) -> Result<Option<Page>, ParquetError> {
        match self.pages.get_next_page()? {
            Some(page) if self.vet(&page).is_err() => {
                Err(ParquetError::General("a page miscounts its values".to_owned()))
            }
            page => Ok(page),
        }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>, ParquetError> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<(), ParquetError> {
        self.pages.skip_next_page()
    }
}
