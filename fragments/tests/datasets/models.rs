//! The model on each kind of store. The outside tests run it on MinIO.

use cullet_store::objects::{Bucket, Memory};

use crate::model::run;
use crate::support::{TestStore, seeds};

#[test]
fn a_keyed_dataset_behaves_as_a_list_of_rows() {
    seeds(5).for_each(|seed| run(TestStore::new(), seed, true));
}

#[test]
fn a_keyless_dataset_behaves_as_a_list_of_rows() {
    seeds(5).for_each(|seed| run(TestStore::new(), seed, false));
}

#[test]
fn a_dataset_on_a_bucket_behaves_as_a_list_of_rows() {
    seeds(3).for_each(|seed| run(TestStore::on(Bucket::new(Memory::new())), seed, seed % 2 == 0));
}
