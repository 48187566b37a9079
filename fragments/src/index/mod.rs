//! Named indexes, and the plan by which a state is scanned with or without them.
//!
//! This crate stores, signs and checks indexes and keeps them up to date. What goes into one is
//! left to an [`Indexer`], so that nothing here needs Arrow. Most kinds hold a [`Part`] for each
//! [`Section`] of the body, and a new version needs only the parts of its new sections. A
//! [`Sorted`] index holds runs of keys, and a new version adds a run of what has changed.

mod amount;
mod chunks;
mod definition;
mod file;
#[cfg(test)]
pub(crate) mod forgeries;
mod forward;
mod indexer;
mod manage;
mod pace;
mod parts;
mod plan;
mod section;
mod sorted;
mod statistics;
mod stored;

pub use chunks::Chunks;
pub use definition::{Definition, Kind};
pub use file::PartFile;
pub use indexer::{Indexer, Indexers, SectionRows, Spec};
pub use manage::{Condition, Listed};
pub use parts::Part;
pub(crate) use parts::check_parts;
pub use plan::Stretch;
pub use section::{Grain, Section, SectionName};
pub(crate) use sorted::check_runs;
pub use sorted::{Sorted, SortedRows};
pub use stored::Index;
pub(crate) use stored::{NamedIndexes, Stored};
