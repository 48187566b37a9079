//! What a store must do wherever it is kept. The outside tests run this on MinIO.

pub mod alone;
pub mod together;
pub mod trees;

use cullet_store::disk::Sizes;
use cullet_store::objects::Bucket;
use cullet_store::{Node, Options, Store};
use tempfile::TempDir;

/// Somewhere that holds one store, with sizes so small that it is soon folded.
pub trait Site: Sync {
    /// A handle that shares no memory with any other.
    fn open(&self) -> Store;
    /// The same, after every machine has lost power.
    fn restart(&self) -> Store {
        self.open()
    }
    fn assert_clean(&self);
    fn assert_few_files(&self);
}

/// A store on a bucket. Each handle is a node with a folder of its own.
pub struct OnBucket<F>(F, TempDir);

impl<F: Fn() -> Bucket> OnBucket<F> {
    pub fn new(connect: F) -> Self {
        let site = OnBucket(connect, TempDir::new().unwrap());
        Store::init_in(site.node(), Options::default()).unwrap();
        site
    }

    pub fn node(&self) -> Node {
        self.node_on(self.0())
    }

    pub fn node_on(&self, bucket: Bucket) -> Node {
        let folder = TempDir::new_in(&self.1).unwrap().keep();
        let mut node = Node::new(bucket, &folder, &folder.join("cache"));
        let (tail, stage_memory, pack) = (64, 2048, 128 << 10);
        node.sizes =
            Sizes { tail, fold_segments: 8, stage_memory, pack, small_packs: 3, ..node.sizes };
        node
    }
}

impl<F: Fn() -> Bucket + Sync> Site for OnBucket<F> {
    fn open(&self) -> Store {
        Store::open_in(self.node()).unwrap()
    }

    fn assert_clean(&self) {
        let report = Store::fsck_in(self.node(), &|_, _| ()).unwrap();
        assert!(report.is_clean() && report.index_rebuilt, "{report:?}");
    }

    fn assert_few_files(&self) {
        let list = |folder| self.0().list(folder, "").unwrap();
        assert!(list("log").len() <= 13 && list("index").len() <= 6, "{:?}", list(""));
        assert!(list("packs").iter().filter(|pack| pack.size < 8192).count() <= 6);
    }
}

/// Makes a test of each part of the contract, on the site that an expression gives.
macro_rules! tests_on {
    ($site:expr) => {
        $crate::contract::tests_on!($site;
            alone::blocks_are_found_by_multihash
            alone::a_cid_that_shares_only_a_prefix_is_missing_and_not_damaged
            alone::a_failed_change_writes_nothing_and_its_stage_can_be_used_again
            alone::input_past_a_limit_is_refused
            alone::roots_match_a_map_through_checkpoints_and_folds_and_files_stay_few
            alone::a_recursive_pin_needs_the_whole_dag
            together::each_kind_of_pin_keeps_what_it_promises
            together::an_import_in_flight_keeps_its_packs_and_the_blocks_that_it_skipped
            together::garbage_that_gains_a_root_during_marking_stays
            together::a_process_that_slept_through_many_folds_carries_on
            together::writers_a_reader_and_collection_run_together
            together::roots_set_during_a_checkpoint_are_kept
            together::readers_do_not_wait_for_a_writer
        );
    };
    ($site:expr; $($module:ident::$name:ident)*) => {
        $(#[test]
        fn $name() {
            $crate::contract::$module::$name(&$site);
        })*
    };
}
pub(crate) use tests_on;
