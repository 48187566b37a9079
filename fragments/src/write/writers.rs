//! Changes who owns a dataset and who may write to it, and rotates the store's own key.

use cullet_store::Cid;
use serde::Serialize;

use super::{Draft, Effort};
use crate::block::{Authority, Did};
use crate::error::{Error, Result};
use crate::report::as_text;
use crate::repository::Repository;

/// What a key may do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Writes, prunes, and says who else may.
    Owner,
    /// Writes.
    Writer,
}

/// One change of who may do what.
#[derive(Clone, Debug)]
pub enum WriterChange {
    /// Gives a key a role. An owner stays an owner.
    Add(Did, Role),
    /// Takes a key's role away. What it has signed stays valid.
    Remove(Did, Role),
    /// Gives the first key's role to the second in its place.
    Replace(Did, Did),
}

/// Who may do what, by a dataset's latest authority entry.
#[derive(Clone, Debug, Serialize)]
pub struct Writers {
    /// The dataset's identity.
    #[serde(serialize_with = "as_text")]
    pub dataset: Cid,
    /// That entry.
    #[serde(serialize_with = "as_text")]
    pub authority: Cid,
    /// The owners.
    pub owners: Vec<Did>,
    /// Who else may write.
    pub writers: Vec<Did>,
    /// The keys that once could.
    pub former: Vec<Did>,
}

/// The outcome of rotating a store's key.
#[derive(Clone, Debug, Serialize)]
pub struct Rotated {
    /// The new key.
    pub did: Did,
    /// The datasets that now accept it, and none of the store's earlier keys.
    pub moved: Vec<String>,
    /// The datasets that an earlier key still signs for.
    pub left: Vec<Left>,
}

/// A dataset that a rotation could not move.
#[derive(Clone, Debug, Serialize)]
pub struct Left {
    /// Its name.
    pub name: String,
    /// Why.
    pub reason: String,
}

impl Authority {
    fn role(&self, did: &Did) -> Option<Role> {
        let role = if self.owners.contains(did) { Role::Owner } else { Role::Writer };
        self.may_write(did).then_some(role)
    }

    fn revoke(&mut self, did: &Did) {
        self.owners.retain(|owner| owner != did);
        self.writers.retain(|writer| writer != did);
    }

    fn grant(&mut self, did: &Did, role: Role) {
        match (self.role(did), role) {
            (Some(Role::Owner), _) | (Some(Role::Writer), Role::Writer) => {}
            (None, Role::Writer) => self.writers.push(did.clone()),
            (_, Role::Owner) => {
                self.revoke(did);
                self.owners.push(did.clone());
            }
        }
    }

    fn apply(&mut self, change: &WriterChange) -> Result<()> {
        let role_of = |did| {
            let unknown = || Error::NotFound(format!("{did} is neither an owner nor a writer"));
            self.role(did).ok_or_else(unknown)
        };
        match change {
            WriterChange::Add(did, role) => self.grant(did, *role),
            WriterChange::Remove(did, role) => match (role_of(did)?, role) {
                (Role::Owner, Role::Writer) => {
                    return Err(Error::Refused(format!("{did} is an owner; --owner removes one")));
                }
                (Role::Writer, Role::Owner) => {
                    return Err(Error::Refused(format!("{did} is no owner; leave --owner out")));
                }
                _ => self.revoke(did),
            },
            WriterChange::Replace(old, new) => {
                let role = role_of(old)?;
                self.revoke(old);
                self.grant(new, role);
            }
        }
        Ok(())
    }
}

impl Repository {
    /// Who may write to the dataset `name`.
    pub fn writers(&self, name: &str) -> Result<Writers> {
        self.writers_by(self.entry(name)?.view.authority)
    }

    fn writers_by(&self, authority: Cid) -> Result<Writers> {
        let last = self.io().load::<Authority>(&authority)?;
        let (mut former, mut earlier) = (std::collections::BTreeSet::new(), last.prev);
        while let Some(cid) = earlier {
            let entry = self.io().load::<Authority>(&cid)?;
            let dids = entry.owners.iter().chain(&entry.writers);
            former.extend(dids.filter(|did| !last.may_write(did)).cloned());
            earlier = entry.prev;
        }
        Ok(Writers {
            dataset: last.dataset(&authority),
            authority,
            owners: last.owners.clone(),
            writers: last.writers.clone(),
            former: former.into_iter().collect(),
        })
    }

    /// Signs one entry of the authority chain, as an owner. It is refused if it would leave no
    /// owner or, unless `may_leave`, none whose key is in this store.
    pub fn change_writers(
        &self,
        name: &str,
        change: &WriterChange,
        may_leave: bool,
    ) -> Result<Writers> {
        let own = self.dids()?;
        let authority = self.amend(name, |entry| {
            entry.apply(change)?;
            if entry.owners.is_empty() {
                let reason =
                    "the last owner cannot be removed; add another with `writer add --owner` first";
                return Err(Error::Refused(reason.to_owned()));
            }
            if !may_leave && !own.iter().any(|did| entry.owners.contains(did)) {
                return Err(Error::Refused(format!(
                    "this store would no longer own {name:?}, and could not undo that; let the \
                     new owner remove it, use `whoami --rotate` for a new key, or add --force"
                )));
            }
            Ok(())
        })?;
        self.writers_by(authority)
    }

    /// Commits an entry with the roles that `change` leaves, and gives the latest entry.
    fn amend(&self, name: &str, change: impl Fn(&mut Authority) -> Result<()>) -> Result<Cid> {
        let sign = |draft: &mut Draft<'_>| {
            let present = draft.io().load::<Authority>(&draft.view.authority)?;
            let mut next = Authority::clone(&present);
            if present.owners.contains(&draft.signer.did) {
                change(&mut next)?;
            }
            // An entry that changes nothing is still how a new owner first signs the chain.
            let is_same = (&next.owners, &next.writers) == (&present.owners, &present.writers);
            if is_same
                && present.author == draft.signer.did
                && next.owners.contains(&present.author)
            {
                return Ok(());
            }
            draft.change_authority(|entry| {
                (entry.owners, entry.writers) = (next.owners, next.writers)
            })
        };
        let entry = self.update(name, &self.store().stage(), Effort::Light, sign)?.entry;
        // What a removed key signed is built again or, if the key is this store's, signed again.
        self.bring_indexes_forward(name, &entry);
        Ok(entry.view.authority)
    }

    /// Makes a new key, and hands it every dataset that this store owns: the old key signs the new
    /// one in, and the new one signs the old one out. Old keys stay in the store, so an
    /// interruption locks nothing, and rotating again finishes the work.
    pub fn rotate_key(&self) -> Result<Rotated> {
        let old = self.dids()?;
        let mut rotated = Rotated { did: self.add_key()?, moved: Vec::new(), left: Vec::new() };
        for name in self.names()? {
            match self.hand_over(&name, &old, &rotated.did) {
                Ok(true) => rotated.moved.push(name),
                Ok(false) => {}
                Err(error) => rotated.left.push(Left { name, reason: error.to_string() }),
            }
        }
        let reason = "it is removed; if you bring it back, rotate again";
        let removed = self.removed()?.into_iter();
        rotated.left.extend(removed.map(|it| Left { name: it.name, reason: reason.to_owned() }));
        Ok(rotated)
    }

    /// False if the dataset accepts none of the `old` keys.
    fn hand_over(&self, name: &str, old: &[Did], new: &Did) -> Result<bool> {
        let present = self.io().load::<Authority>(&self.entry(name)?.view.authority)?;
        let Some(mine) = old.iter().find(|did| present.may_write(did)) else { return Ok(false) };
        if !old.iter().any(|did| present.owners.contains(did)) {
            return Err(Error::NotAllowed(format!(
                "this store only writes to it; ask an owner to run `writer replace {name} {mine} {new}`"
            )));
        }
        self.amend(name, |entry| entry.apply(&WriterChange::Add(new.clone(), Role::Owner)))?;
        self.amend(name, |entry| {
            // Another owner may have taken the new key out again.
            entry.grant(new, Role::Owner);
            old.iter().for_each(|did| entry.revoke(did));
            Ok(())
        })?;
        Ok(true)
    }
}
