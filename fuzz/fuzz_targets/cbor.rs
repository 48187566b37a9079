//! Any bytes as CBOR rows. The first byte chooses the flags.

#![no_main]

mod rows;

use cullet_fragments::rows::{Format, ReadOptions};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((flags, bytes)) = data.split_first() else { return };
    let options =
        ReadOptions { exact: flags & 1 != 0, format: Some(Format::Cbor), ..ReadOptions::default() };
    rows::check(bytes, &options);
});
