use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use arrow_array::*;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterVersion};

use crate::support::*;

/// Notes the largest request of each thread.
struct Watched;

thread_local! {
    static LARGEST: Cell<usize> = const { Cell::new(0) };
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watched = Watched;

/// One table in each codec, page version and encoding of strings.
fn samples() -> Vec<Vec<u8>> {
    let decimals = (0..200).collect::<Decimal128Array>().with_precision_and_scale(30, 2).unwrap();
    let columns = [
        ("n", array((0..200).map(|n| (n % 7 > 0).then_some(n * n)).collect::<Int64Array>())),
        (
            "s",
            array(
                (0..200)
                    .map(|n| (n % 9 > 0).then(|| format!("s{}", n % 23)))
                    .collect::<StringArray>(),
            ),
        ),
        ("b", array((0..200).map(|n| Some(n % 3 == 0)).collect::<BooleanArray>())),
        ("d", array(decimals)),
    ];
    use Compression::{GZIP, LZ4, LZ4_RAW, SNAPPY, UNCOMPRESSED, ZSTD};
    use Encoding::{DELTA_BYTE_ARRAY, DELTA_LENGTH_BYTE_ARRAY, PLAIN};
    use WriterVersion::{PARQUET_1_0, PARQUET_2_0};
    let ways = [
        (UNCOMPRESSED, PARQUET_1_0, None),
        (UNCOMPRESSED, PARQUET_1_0, Some(DELTA_BYTE_ARRAY)),
        (UNCOMPRESSED, PARQUET_2_0, Some(DELTA_LENGTH_BYTE_ARRAY)),
        (SNAPPY, PARQUET_2_0, Some(DELTA_BYTE_ARRAY)),
        (GZIP(Default::default()), PARQUET_2_0, Some(PLAIN)),
        (ZSTD(Default::default()), PARQUET_1_0, None),
        (LZ4, PARQUET_1_0, None),
        (LZ4_RAW, PARQUET_2_0, None),
    ];
    let write = |(codec, version, strings): (_, _, Option<_>)| {
        let properties = WriterProperties::builder()
            .set_compression(codec)
            .set_writer_version(version)
            .set_max_row_group_row_count(Some(170))
            .set_dictionary_enabled(strings.is_none())
            .set_column_encoding("s".into(), strings.unwrap_or(PLAIN));
        file_with(&columns, properties.build())
    };
    ways.map(write).into()
}

#[test]
fn every_codec_and_encoding_gives_the_same_rows() {
    let all: Vec<_> = samples().iter().map(|sample| rows(sample).unwrap()).collect();
    assert!(all[0].starts_with(",,true,0.00\n1,s1,false,0.01\n") && all[0].lines().count() == 200);
    assert!(all.iter().all(|rows| *rows == all[0]));
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let sample = samples().swap_remove(0);
    for len in (4..sample.len()).step_by(97).chain([sample.len() - 1]) {
        assert_says(rows(&sample[..len]).unwrap_err(), "damaged or cut short");
    }
}

/// Parquet's checksums are optional, so damage may also give other rows.
#[test]
fn a_garbled_file_never_panics_or_takes_much_memory() {
    let (samples, mut refused) = (samples(), 0);
    let seeds = if std::env::var_os("CULLET_LONG_TESTS").is_some() { 100_000 } else { 2000 };
    for seed in 0..seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = random.choice(&samples).unwrap().clone();
        for _ in 0..random.u32(1..4) {
            let at = random.usize(4..bytes.len() - 10);
            match random.u8(..4) {
                0 => bytes[at] ^= 1 << random.u8(..8),
                1 => bytes[at] = random.u8(..),
                2 => bytes[at..at + 5].copy_from_slice(&[0xfe, 0xff, 0xff, 0xff, 0x07]),
                _ => bytes[at..at + 6].copy_from_slice(&[0xfc, 0xff, 0xff, 0xff, 0xff, 0x07]),
            }
        }
        LARGEST.set(0);
        refused += u64::from(rows(&bytes).is_err());
        assert!(LARGEST.get() <= 256 << 20, "seed {seed} asked for {} bytes", LARGEST.get());
    }
    assert!(refused > seeds / 4, "only {refused} were refused");
}

#[test]
fn a_page_that_claims_a_gigabyte_is_refused_unread() {
    let mut bytes = samples().swap_remove(5);
    // The first page is a dictionary: its type, then its size unpacked and packed.
    assert_eq!(bytes[4..7], [0x15, 4, 0x15]);
    let end = 8 + bytes[7..].iter().position(|byte| *byte < 0x80).unwrap();
    let grown = 5 - (end - 7);
    bytes.splice(7..end, [0x80, 0x80, 0x80, 0x80, 0x08]);
    bytes.drain(40..40 + grown);
    LARGEST.set(0);
    assert_says(rows(&bytes).unwrap_err(), "column \"n\": its pages unpack to over the limit");
    assert!(LARGEST.get() < 1 << 20);
}

#[test]
fn a_long_dictionary_entry_is_not_copied_for_each_row_at_once() {
    let entry = array(StringArray::from(vec!["x".repeat(100_000)]));
    let column = array(DictionaryArray::new(Int8Array::from(vec![0; 300]), entry));
    let parquet = file(&[("x", column)]);
    let input =
        cullet_query::readable(cullet_fragments::rows::Input::bytes("in.parquet", &parquet));
    LARGEST.set(0);
    let mut reader =
        cullet_fragments::rows::RowReader::open(input, &Default::default(), None).unwrap();
    let mut count = 0;
    while let Some(batch) = reader.next_ready().unwrap() {
        count += batch.ends().len();
    }
    assert!(count == 300 && LARGEST.get() < 8 << 20, "{count} rows, {} bytes", LARGEST.get());
}
