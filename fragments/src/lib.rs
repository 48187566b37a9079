//! Versioned, signed datasets on IPFS blocks.
