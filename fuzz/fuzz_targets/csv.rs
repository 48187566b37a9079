//! Any bytes as a table. The first byte chooses the flags.

#![no_main]

mod rows;

use cullet_fragments::rows::{Format, ReadOptions};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((flags, bytes)) = data.split_first() else { return };
    let options = ReadOptions {
        exact: flags & 1 != 0,
        format: Some(if flags & 2 != 0 { Format::Tsv } else { Format::Csv }),
        empty_is_null: flags & 4 != 0,
        no_header: flags & 8 != 0,
        skip_rows: (flags & 48 == 48).then_some(1),
        ..ReadOptions::default()
    };
    rows::check(bytes, &options);
});
