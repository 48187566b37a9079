#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| cullet_store::fuzz::unixfs(bytes));
