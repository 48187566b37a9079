//! Any bytes as JSON Lines or a JSON document. The first byte chooses the flags.

#![no_main]

mod rows;

use cullet_fragments::rows::{Format, ReadOptions};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((flags, bytes)) = data.split_first() else { return };
    let options = ReadOptions {
        exact: flags & 1 != 0,
        format: Some(if flags & 2 != 0 { Format::Json } else { Format::Ndjson }),
        pointer: (flags & 6 == 6).then(|| "/a".to_owned()),
        ..ReadOptions::default()
    };
    rows::check(bytes, &options);
});
