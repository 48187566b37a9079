//! The `cullet` command.

fn main() {}
