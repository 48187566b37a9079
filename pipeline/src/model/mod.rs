//! Models: what a kind of document must look like.

mod cost;
pub(crate) mod definition;
mod interface;
mod keywords;
mod outline;
mod schema;

use std::collections::HashSet;
use std::sync::Arc;

use cid::Cid;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use serde_json::Value;
use serde_json::value::RawValue;

use self::definition::Definition;
use self::schema::Schema;
use crate::{Header, State};

const CACHED_BYTES: u64 = 96 << 20;

/// A stream that is used as a model, ready to judge documents.
pub struct Model(Result<Rules, &'static str>);

/// A valid definition, compiled.
pub(crate) struct Rules {
    pub definition: Definition,
    /// The immutable fields and the set fields.
    pub locked: HashSet<String>,
    schema: Schema,
    memory: u64,
}

impl Rules {
    fn new(json: &[u8]) -> Result<Rules, String> {
        let definition = Definition::read(json)?;
        let schema = Schema::new(&definition.schema)
            .map_err(|cause| format!("its schema cannot be used: {cause}"))?;
        let locked = [definition.immutable_fields(), definition.set_fields()].concat();
        let memory = schema.memory + 8 * json.len() as u64;
        Ok(Rules { definition, locked: locked.into_iter().collect(), schema, memory })
    }

    pub fn schema_faults(&self, document: &Value) -> Vec<String> {
        self.schema.faults(document)
    }
}

/// Judges the content of a model's init, given the interfaces that it names, in order.
pub(crate) fn check(json: &[u8], interfaces: &[Arc<Model>]) -> Result<(), String> {
    let Rules { definition, .. } = Rules::new(json)?;
    for (place, id) in definition.implements().iter().enumerate() {
        Model::rules(interfaces.get(place))
            .map_err(|cause| format!("that {cause}"))
            .and_then(|rules| interface::check(&definition, &rules.definition))
            .map_err(|cause| format!("it cannot implement {id}: {cause}"))?;
    }
    Ok(())
}

impl Model {
    /// The model that a stream's init defines. If it defines none, every use of it is invalid.
    pub fn new(stream: &Header, init: &State) -> Model {
        if stream.model.is_some() {
            return Model(Err("is a document, not a model"));
        }
        let content = init.parts::<&RawValue>().filter(|_| init.is_valid());
        let rules = content.and_then(|parts| Rules::new(parts.content.get().as_bytes()).ok());
        Model(rules.ok_or("is not a valid model"))
    }

    /// The error says what the stream is instead.
    pub(crate) fn rules(model: Option<&Arc<Model>>) -> Result<&Rules, &'static str> {
        model.ok_or("is not known")?.0.as_ref().map_err(|cause| *cause)
    }
}

/// Compiled models, within a bound on memory. Models never change, so none is ever stale.
pub struct Models(Cache<Cid, Arc<Model>, BySize>);

#[derive(Clone)]
struct BySize;

impl Weighter<Cid, Arc<Model>> for BySize {
    fn weight(&self, _: &Cid, model: &Arc<Model>) -> u64 {
        // Even the largest must fit in a shard, or it would be compiled again for each event.
        model.0.as_ref().map_or(0, |rules| rules.memory).clamp(4096, CACHED_BYTES / 4)
    }
}

impl Default for Models {
    fn default() -> Models {
        // The estimate of items keeps the shards few, and so each large.
        Models(Cache::with_weighter(64, CACHED_BYTES, BySize))
    }
}

impl Models {
    /// The model whose init is `cid`. Unless it is cached, `load` gives that init's header and
    /// state, or `None` if it has no state yet.
    pub fn get<E>(
        &self,
        cid: &Cid,
        load: impl FnOnce() -> Result<Option<(Header, State)>, E>,
    ) -> Result<Option<Arc<Model>>, E> {
        let compile = || {
            let (header, state) = load().map_err(Some)?.ok_or(None)?;
            Ok(Arc::new(Model::new(&header, &state)))
        };
        match self.0.get_or_insert_with(cid, compile) {
            Ok(model) => Ok(Some(model)),
            Err(error) => Option::map_or(error, Ok(None), Err),
        }
    }
}
