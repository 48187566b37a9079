//! Signed Ceramic events in, seven tables out.
