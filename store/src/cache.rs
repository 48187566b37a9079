//! Bounded caches.

use std::hash::Hash;

use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};

/// A cache for about `items` entries. The number of shards is given because counting the cores,
/// as the default does, takes a tenth of the time of a small command.
pub(crate) fn bounded<K: Eq + Hash, V: Clone, W: Weighter<K, V> + Clone>(
    items: usize,
    weight: u64,
    weighter: W,
) -> Cache<K, V, W> {
    match OptionsBuilder::new()
        .shards(8)
        .estimated_items_capacity(items)
        .weight_capacity(weight)
        .build()
    {
        Ok(options) => Cache::with_options(
            options,
            weighter,
            DefaultHashBuilder::default(),
            DefaultLifecycle::default(),
        ),
        Err(_) => Cache::with_weighter(items, weight, weighter),
    }
}
