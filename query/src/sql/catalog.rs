//! Finds the tables that a query names.

use std::sync::Arc;

use cullet_fragments::rows::RowFormat;
use cullet_fragments::schema::quoted;
use cullet_fragments::{Error, Repository, Result, State};
use datafusion::catalog::TableProvider;

use super::cancel::Cancel;
use super::ceramic::{self, Latest, Virtual};
use super::information::Listing;
use super::names::Spellings;
use super::statistics::Origin;
use super::table::Table;
use super::{Bindings, Options};
use crate::indexes::view;

/// The states and tables of one query.
pub(crate) struct Catalog {
    repository: Repository,
    options: Options,
    /// Else no column is read, so none needs a type.
    needs_types: bool,
    cancel: Cancel,
    pub inputs: Bindings,
    /// Whether one of the tables is a feed, which never ends.
    pub has_feed: bool,
}

impl Catalog {
    pub fn new(
        repository: Repository,
        options: Options,
        needs_types: bool,
        cancel: Cancel,
    ) -> Self {
        Catalog {
            repository,
            options,
            needs_types,
            cancel,
            inputs: Bindings::new(),
            has_feed: false,
        }
    }

    /// The table that a query calls `name`. It blocks, and may make the statistics.
    pub fn open(&mut self, name: &str) -> Result<Arc<dyn TableProvider>> {
        let state = match self.state(name) {
            Err(missing @ (Error::NotFound(_) | Error::Refused(_))) => {
                return match (Virtual::named(name), Listing::named(name)) {
                    (Some(table), _) => self.of_ceramic(name, table),
                    (_, Some(listing)) if !self.options.deterministic => self.listed(listing),
                    _ => self.view(name)?.ok_or(missing),
                };
            }
            state => state?,
        };
        if ceramic::shows_latest(name) && state.cbor_columns()?.is_some() {
            return Ok(Arc::new(Latest::new(self.table(name, state, true)?)?));
        }
        Ok(Arc::new(self.table(name, state, self.needs_types)?))
    }

    fn listed(&self, listing: Listing) -> Result<Arc<dyn TableProvider>> {
        // The tables that it describes are not the query's inputs.
        let (repository, cancel) = (self.repository.clone(), self.cancel.clone());
        let mut others = Catalog::new(repository, Options::default(), true, cancel);
        listing.read(&self.repository, |name| Ok(others.open(name)?.schema()))
    }

    fn of_ceramic(&mut self, name: &str, table: Virtual) -> Result<Arc<dyn TableProvider>> {
        self.has_feed |= matches!(table, Virtual::Feed { .. });
        if self.has_feed && self.options.deterministic {
            let name = quoted(name);
            return Err(Error::Refused(format!("{name} never ends; leave out its \"_feed\"")));
        }
        table.open(self.repository.clone(), |name| {
            let state = self.state(name)?;
            self.table(name, state, true)
        })
    }

    /// The view that `name` is, as `REF.VIEW`. Both may have dots of their own.
    fn view(&mut self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        for (dot, _) in name.rmatch_indices('.') {
            let Ok(state) = self.state(&name[..dot]) else { continue };
            let Some(view) = view::named(&state, &name[dot + 1..])? else { continue };
            if self.options.deterministic || self.options.only_bound {
                return Err(Error::Refused(format!(
                    "{} is a view, which could be dropped or redefined; spell out its condition",
                    quoted(name)
                )));
            }
            return view::as_table(self.table(name, state, true)?, &view).map(Some);
        }
        Ok(None)
    }

    fn table(&self, name: &str, state: State, needs_types: bool) -> Result<Table> {
        if state.layout().format == RowFormat::Bytes {
            let name = quoted(name);
            return Err(Error::Refused(format!("{name} holds opaque bytes, so it has no rows")));
        }
        let Options { only_bound, deterministic, without_indexes, .. } = self.options;
        let origin = if only_bound || without_indexes { Origin::Rows } else { Origin::Index };
        let mut table = Table::new(state, needs_types.then_some(origin), &self.cancel)?;
        table.uses_indexes = !(only_bound || without_indexes || deterministic);
        table.has_even_batches = deterministic;
        Ok(table)
    }

    /// The state that `reference` names, in its own case or else in the only one that exists.
    pub fn state(&mut self, reference: &str) -> Result<State> {
        let found = match self.exact(reference) {
            Err(missing @ Error::NotFound(_)) => {
                let (name, selector) =
                    reference.split_at(reference.find('@').unwrap_or(reference.len()));
                let mut names = Spellings::default();
                let mut known =
                    if self.options.only_bound { vec![] } else { self.repository.names()? };
                known.extend(self.options.bindings.keys().cloned());
                known.iter().for_each(|it| names.add(it.split('@').next().unwrap_or(it)));
                match names.only(name).filter(|other| *other != name) {
                    Some(other) => self.exact(&format!("{other}{selector}")),
                    None => Err(missing),
                }
            }
            found => found,
        };
        found.map(|(reference, state)| self.inputs.entry(reference).or_insert(state).clone())
    }

    fn exact(&self, reference: &str) -> Result<(String, State)> {
        let state = match self.options.bindings.get(reference) {
            Some(state) => state.clone(),
            None if self.options.only_bound => {
                let name = quoted(reference);
                return Err(Error::NotFound(format!("{name} is not one of the query's inputs")));
            }
            None => self.repository.state(reference)?,
        };
        Ok((reference.to_owned(), state))
    }
}
