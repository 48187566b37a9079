//! The states that derivations read: finding them again, following them, and keeping them.

use std::collections::HashSet;

use cullet_store::Cid;

use crate::block::{Derivation, Mention, Source, VersionKind, mentioned};
use crate::error::{Error, Result, require};
use crate::head::{Entry, root_name};
use crate::history::{Reference, Selector, Step, at_cid, dag_roots};
use crate::io::Io;
use crate::repository::Repository;
use crate::state::State;
use crate::table::View;

impl Source {
    pub fn of(reference: &str, view: &View) -> Self {
        Source {
            reference: reference.to_owned(),
            dataset: Mention(view.table.dataset),
            authority: Mention(view.authority),
            version: Mention(view.base.cid),
            tip: view.tip.as_ref().map(|tip| Mention(tip.cid)),
        }
    }

    /// The state alone, with no history, which is as much as a derivation keeps.
    fn open(&self, io: Io<'_>) -> Result<View> {
        let view = View::open(io, &self.version.0, mentioned(self.tip), self.authority.0, 1)?;
        let is_as_named = view.table.dataset == self.dataset.0 && view.head() == self.head();
        require(is_as_named, &self.head(), "it is not the state that a derivation takes it for")?;
        Ok(View { floor: view.height(), ..view })
    }

    /// Whether it is in the history that `view` holds.
    pub fn is_within(&self, io: Io<'_>, view: &View) -> Result<bool> {
        let holds = |cid: &Cid| at_cid(io, view, cid).map(|found| found.is_some());
        Ok(view.table.dataset == self.dataset.0 && holds(&self.version.0)? && holds(&self.head())?)
    }

    /// Whether nothing but compaction lies between it and `view`.
    pub fn is_current(&self, io: Io<'_>, view: &View) -> Result<bool> {
        let mut step = Step::of(view);
        while step.cid != self.version.0 {
            match step.parent(io, view.floor)? {
                Some(parent) if step.version.kind == VersionKind::Compaction => step = parent,
                _ => return Ok(false),
            }
        }
        Ok(view.chain_end() == mentioned(self.tip.or(step.version.compacts)))
    }

    /// Calls `visit` with the root of each DAG of the state, as far as it is held. A copy of a
    /// derived dataset comes without its inputs, and a stranger's may name anything as one.
    pub fn dags(&self, io: Io<'_>, mut visit: impl FnMut(&Cid) -> Result<()>) -> Result<()> {
        visit(&self.version.0)?;
        let walk = |view: View| dag_roots(io, &view, view.floor, |_| true, visit);
        if_held(self.open(io).and_then(walk)).map(drop)
    }
}

/// `None` where blocks are absent or are not what they were said to be. Damage is still an error.
fn if_held<T>(found: Result<T>) -> Result<Option<T>> {
    use cullet_store::Error::{Missing, UnsupportedCodec, UnsupportedHash};
    match found {
        Err(
            Error::Store(Missing { .. } | UnsupportedCodec { .. } | UnsupportedHash { .. })
            | Error::Invalid { .. }
            | Error::UnknownType { .. },
        ) => Ok(None),
        found => found.map(Some),
    }
}

/// The inputs of every version and tag that `entry` keeps, and their inputs in turn. Derivations
/// that are in `seen` are passed over, and the others join it.
pub(crate) fn kept_inputs(
    io: Io<'_>,
    entry: &Entry,
    seen: &mut HashSet<Cid>,
) -> Result<Vec<Source>> {
    let mut derivations = Vec::new();
    let mut step = entry.view.table.derivation.map(|_| Step::of(&entry.view));
    while let Some(present) = step {
        derivations.extend(present.version.derivation);
        step = present.parent(io, entry.view.floor)?;
    }
    if !derivations.is_empty() {
        for (version, _) in entry.head.tags(io)?.states.into_values() {
            derivations.extend(entry.view.at(io, &version.0, None)?.table.derivation);
        }
    }
    let mut sources = Vec::new();
    while let Some(cid) = derivations.pop() {
        if seen.insert(cid)
            && let Some(derivation) = if_held(io.load::<Derivation>(&cid))?
        {
            for source in &derivation.inputs {
                derivations.extend(if_held(source.open(io))?.and_then(|it| it.table.derivation));
                sources.push(source.clone());
            }
        }
    }
    Ok(sources)
}

/// Refuses an input that was given up and collected while the query ran.
pub(crate) fn require_held(
    io: Io<'_>,
    transaction: &cullet_store::Transaction<'_>,
    input: &State,
) -> Result<()> {
    if let Some(name) = &input.name
        && let Some(root) = transaction.root(&root_name(name))?
        && Source::of(name, &input.view)
            .is_within(io, &Entry::named(io, name, Some(&root))?.view)?
    {
        return Ok(());
    }
    crate::upkeep::require_state_whole(io, &input.view).map_err(|error| match error {
        Error::Invalid { .. } | Error::Store(cullet_store::Error::Missing { .. }) => {
            Error::Conflict(format!(
                "the input {} is no longer whole here, as after `prune` or `remove` and `gc`; \
                 name a state that is held",
                input.view.head()
            ))
        }
        error => error,
    })
}

impl Repository {
    /// The datasets that can be opened, with their names.
    fn entries(&self) -> Result<impl Iterator<Item = (String, Entry)>> {
        Ok(self
            .names()?
            .into_iter()
            .filter_map(|name| Some((name.clone(), self.entry(&name).ok()?))))
    }

    /// The state that `source` records, with as much of its history as a dataset here holds.
    pub(crate) fn recorded_input(&self, source: &Source) -> Result<State> {
        let io = self.io();
        if !self.holds(&source.version.0)? || !self.holds(&source.head())? {
            return Err(Error::NotFound(format!(
                "the input {:?} is state {}, which is not in this store; `import` an archive that \
                 holds it",
                source.reference,
                source.head()
            )));
        }
        let alone = source.open(io)?;
        for (_, Entry { view, .. }) in self.entries()? {
            if source.is_within(io, &view)? {
                return Ok(self.unnamed(view.at(io, &source.version.0, mentioned(source.tip))?));
            }
        }
        self.with_latest_authority(self.unnamed(alone))
    }

    /// The state `head`, if a derived dataset keeps it as an input.
    pub(crate) fn kept_input(&self, head: &Cid) -> Result<Option<State>> {
        let mut seen = HashSet::new();
        for (_, entry) in self.entries()? {
            for source in kept_inputs(self.io(), &entry, &mut seen)? {
                if source.head() == *head {
                    return if_held(source.open(self.io()).map(|view| self.unnamed(view)));
                }
            }
        }
        Ok(None)
    }

    /// The derived datasets that keep some state of the dataset `name` from being freed.
    pub fn derived_from(&self, name: &str) -> Result<Vec<String>> {
        let (dataset, mut readers) = (self.entry(name)?.view.table.dataset, Vec::new());
        for (reader, entry) in self.entries()? {
            let sources = kept_inputs(self.io(), &entry, &mut HashSet::new())?;
            readers.extend(sources.iter().any(|it| it.dataset.0 == dataset).then_some(reader));
        }
        Ok(readers)
    }

    /// What `source`'s reference names today. A dataset is followed by its identity: through a
    /// rename, and never to another that has taken its name.
    pub(crate) fn followed_input(&self, source: &Source) -> Result<State> {
        let (name, selector) = match source.reference.parse()? {
            Reference::Bare(_)
            | Reference::Named(_, Some(Selector::Height(_) | Selector::Cid(_))) => {
                return self.recorded_input(source);
            }
            Reference::Named(name, selector) => (name, selector),
        };
        let is_it = |entry: &Entry| entry.view.table.dataset == source.dataset.0;
        let names = match self.entry(&name) {
            Ok(entry) if is_it(&entry) => vec![name.clone()],
            Ok(_) | Err(Error::NotFound(_)) => {
                self.entries()?.filter_map(|(name, entry)| is_it(&entry).then_some(name)).collect()
            }
            Err(error) => return Err(error),
        };
        let [name] = <[String; 1]>::try_from(names).map_err(|names| {
            let cause = match names.is_empty() {
                true => {
                    "is no longer in this store; `remove --undo` or `import` brings it back".into()
                }
                false => format!("could be any of {names:?}; `rename` one to {name:?}"),
            };
            Error::NotFound(format!(
                "the dataset that the query read as {name:?} {cause}, and `derive --replace` \
                 reads another"
            ))
        })?;
        match self.named_state(name, selector.as_ref()) {
            // The state at that time has been pruned since.
            Err(Error::NotFound(_)) if matches!(selector, Some(Selector::Time(_))) => {
                self.recorded_input(source)
            }
            state => state,
        }
    }
}
