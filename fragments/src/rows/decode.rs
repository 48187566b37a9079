//! Undoes compression and text encodings, so that every reader sees plain UTF-8.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::error::{Damaged, Fault, quoted};
use super::input::{Source, Stream};
use super::{ReadNotes, ReadOptions};

/// Unpacks `source` if it starts as gzip or zstd does, which no text can.
pub(super) fn decompress(source: &mut Source<'_>) -> io::Result<()> {
    if source.starts_with(&[0x1f, 0x8b])? {
        source.wrap(|packed| Ok(Box::new(Unpacked(flate2::read::MultiGzDecoder::new(packed)))))
    } else if source.starts_with(&[0x28, 0xb5, 0x2f, 0xfd])?
        // Parallel zstd begins with a frame to skip.
        || source.starts_with(&[0x50, 0x2a, 0x4d, 0x18, 4, 0, 0, 0])?
    {
        source.wrap(|packed| Ok(Box::new(Unpacked(zstd::Decoder::new(packed)?))))
    } else {
        Ok(())
    }
}

/// Tells a damaged file, which is refused input, from a failing disk.
struct Unpacked<R>(R);

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.raw_os_error() {
            Some(_) => error,
            None => io::Error::new(error.kind(), Damaged(error)),
        })
    }
}

/// Makes `source` UTF-8 with no byte-order mark.
pub(super) fn to_utf8(
    source: &mut Source<'_>,
    options: &ReadOptions,
    notes: &mut ReadNotes,
) -> Result<(), Fault> {
    let encoding = match &options.encoding {
        None => UTF_8,
        Some(label) => Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            Fault::other(format!(
                "{} is no known encoding; use a label such as windows-1252, utf-16le or shift_jis",
                quoted(label)
            ))
        })?,
    };
    Ok(transcode(source, encoding, notes)?)
}

/// A file that no flag describes, unpacked, and as UTF-8 if it starts with a byte-order mark.
pub fn decoded<'a>(file: impl Read + Send + 'a) -> io::Result<impl Read + Send + 'a> {
    let mut source = Source::new(Box::new(file), None);
    decompress(&mut source)?;
    transcode(&mut source, UTF_8, &mut ReadNotes::default())?;
    Ok(source.take_rest())
}

/// A byte-order mark overrules `encoding`.
fn transcode(
    source: &mut Source<'_>,
    mut encoding: &'static Encoding,
    notes: &mut ReadNotes,
) -> io::Result<()> {
    let marks = [(UTF_8, &b"\xef\xbb\xbf"[..]), (UTF_16LE, b"\xff\xfe"), (UTF_16BE, b"\xfe\xff")];
    for (marked, mark) in marks {
        if source.starts_with(mark)? {
            source.buffer.consume(mark.len());
            notes.encoding = (marked != encoding).then(|| marked.name());
            encoding = marked;
            break;
        }
    }
    if encoding != UTF_8 {
        let decoder = Some(encoding.new_decoder_without_bom_handling());
        source.wrap(|stream| {
            let encoded = BufReader::with_capacity(64 << 10, stream);
            Ok(Box::new(Transcoded { encoded, decoder, text: Cursor::default() }))
        })?;
    }
    Ok(())
}

/// The text of a small file that no flag describes, such as a schema: UTF-8, or what its byte-order
/// mark says.
pub fn document_text(bytes: &[u8]) -> Option<String> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])?;
    (!text.contains('\0')).then(|| text.into_owned())
}

struct Transcoded<'a> {
    encoded: BufReader<Stream<'a>>,
    /// `None` once the text has ended.
    decoder: Option<Decoder>,
    text: Cursor<Vec<u8>>,
}

impl Read for Transcoded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.text.fill_buf()?.is_empty() {
            let Some(decoder) = &mut self.decoder else { break };
            let encoded = self.encoded.fill_buf()?;
            let is_last = encoded.is_empty();
            self.text.set_position(0);
            let text = self.text.get_mut();
            text.resize(encoded.len() * 3 + 16, 0);
            let (result, used, len) =
                decoder.decode_to_utf8_without_replacement(encoded, text, is_last);
            text.truncate(len);
            self.encoded.consume(used);
            if let DecoderResult::Malformed(..) = result {
                // No UTF-8 has this byte, so the reader refuses it, and knows its line and column.
                text.push(0xff);
            }
            if is_last {
                self.decoder = None;
            }
        }
        self.text.read(buffer)
    }
}
