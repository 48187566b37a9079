//! The HTTP server and the compaction job.
