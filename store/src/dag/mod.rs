//! IPLD above single blocks: values, paths, parts of a DAG, and UnixFS files.

mod add;
mod file;
mod path;
mod scope;
pub mod unixfs;
mod value;

pub use add::{AddOptions, add};
pub use file::File;
pub use ipld_core::ipld::Ipld;
pub use path::{Resolved, resolve};
pub use scope::{ByteRange, Scope, export};
pub use value::{decode, encode};
