//! Makes each version again, and compares the result with what is stored.

use cullet_store::Cid;

use super::{Unreplayed, Verification};
use crate::block::{Derivation, Meta, Tally, Version, VersionKind, mentioned};
use crate::error::{Error, Result, require};
use crate::history::{Step, ancestor, at_cid};
use crate::io::Out;
use crate::scratch::Scratch;
use crate::table::{Base, Link, Table, View, row_place};
use crate::write::{alter, rederive, replace_rows, restore};

/// The roots of all that a version consists of.
fn dags_of(Base { cid, version, .. }: &Base) -> impl Iterator<Item = Cid> {
    [Some(*cid), Some(version.offsets.0), mentioned(version.keys)].into_iter().flatten()
}

impl Verification<'_> {
    /// Checks a version, and the fragments that it folds in. `parent` has passed, unless history
    /// starts here.
    pub(super) fn check_version(&mut self, base: &Base, parent: Option<&Base>) -> Result<()> {
        let Base { cid, version, table } = base;
        self.signatures.check(cid, &**version)?;
        self.authority.check_version(cid, version)?;
        self.signers.insert(version.author.clone());
        self.check_ancestry(cid, version, parent)?;

        let io = self.io;
        let scratch = Scratch::over(io.blocks);
        let out = Out::new(&scratch, io.decoded, table.shape.hash);
        let expected = match parent {
            Some(parent) => {
                let step = |base: &Base| Step { cid: base.cid, version: base.version.clone() };
                let pending =
                    self.check_fragments(&parent.table, step(base).folded(self.io, &step(parent)))?;
                let earliest = parent.version.created.max(self.last_fragment_time);
                require(version.created >= earliest, cid, "it is dated before what it follows")?;
                self.replay(out, base, parent, parent.table.fold(out, &pending)?)?
            }
            None if version.height == 1 => {
                let fresh = Table::fresh(
                    out,
                    table.dataset,
                    table.shape.clone(),
                    table.body.clone(),
                    table.meta,
                )?;
                self.check_table(cid, table)?;
                if table.derivation.is_some() {
                    self.take_on_trust(base);
                }
                Table { keys: table.keys.clone(), derivation: table.derivation, ..fresh }
            }
            None => {
                self.check_alone(base)?;
                Table::clone(table)
            }
        };
        self.compare(out, base, expected)?;
        self.add_base(base);
        version.derivation.map(|cid| self.io.load::<Derivation>(&cid)).transpose()?;
        let meta = Meta::load(self.io, &version.meta)?;
        require(serde_json::to_vec(&meta).is_ok(), &version.meta, "a value in it is not JSON")?;
        dags_of(base).try_for_each(|root| self.seen.read_dag(&root))
    }

    /// Starts from a version that the reader has verified before.
    pub(super) fn assume_version(&mut self, base: &Base) -> Result<()> {
        // The authority chain may have grown since.
        self.authority.check_version(&base.cid, &base.version)?;
        self.add_base(base);
        if let Some(end) = base.table.compacts.filter(|_| base.version.height > self.view.floor) {
            self.last_fragment_time = Link::load(self.io, &end)?.fragment.created;
        }
        if self.heights.len() > 1 {
            dags_of(base).try_for_each(|root| self.seen.assume_dag(&root))?;
        }
        Ok(())
    }

    fn add_base(&mut self, Base { cid, version, .. }: &Base) {
        if version.kind != VersionKind::Compaction {
            self.bases.clear();
            self.unfinished_bases = None;
        } else if version.height == self.first_height {
            self.unfinished_bases = Some(Step { cid: *cid, version: version.clone() });
        }
        self.bases.insert(*cid, version.created);
    }

    fn check_ancestry(&self, cid: &Cid, version: &Version, parent: Option<&Base>) -> Result<()> {
        let is_first = version.height == 1;
        let is_derived = version.derivation.is_some();
        let fits_its_kind = match version.kind {
            VersionKind::Create => is_first && !is_derived,
            VersionKind::Derivation => is_derived,
            VersionKind::Meta | VersionKind::Revert => !is_first,
            _ => !is_first && !is_derived,
        };
        let is_well_formed = fits_its_kind
            && parent.is_none_or(|parent| parent.version.derivation.is_some() == is_derived)
            && version.parents.len() == usize::from(!is_first)
            && version.compacts.is_some() == (version.tally.number > 0)
            && version.columns_from.is_some() == (version.kind == VersionKind::Schema)
            && version.restores.is_some() == (version.kind == VersionKind::Revert);
        require(is_well_formed, cid, "its fields are not those of its kind and height")?;
        let is_idle = version.kind == VersionKind::Compaction
            && parent.is_some_and(|parent| parent.version.compacts == version.compacts);
        require(!is_idle, cid, "it is a compaction of no fragments")?;

        let Some(skip) = version.skip else { return Ok(()) };
        let height = Version::skip_height(version.height);
        let is_right = match height.checked_sub(self.first_height) {
            Some(place) => self.heights.get(place as usize) == Some(&skip.0),
            None if height < self.view.oldest_height() => height > 0,
            None => {
                let settled = self.view.at(self.io, &self.heights[0], None)?;
                ancestor(self.io, &settled, height)? == skip.0
            }
        };
        require(is_right, cid, "its skip pointer is wrong")
    }

    /// Checks a version that cannot be made again as a first version is, and says so in the report.
    fn check_alone(&mut self, base: &Base) -> Result<()> {
        self.take_on_trust(base);
        self.check_table(&base.cid, &base.table)
    }

    fn take_on_trust(&mut self, Base { cid, version, table }: &Base) {
        let (author, derived) = (version.author.clone(), table.derivation.is_some());
        self.unreplayed.push(Unreplayed { height: version.height, version: *cid, author, derived });
    }

    /// What a version of `base`'s kind must hold, given its parent with the fragments `folded` in.
    fn replay(&mut self, out: Out<'_>, base: &Base, parent: &Base, folded: Table) -> Result<Table> {
        let Base { cid, version, table } = base;
        match version.kind {
            VersionKind::Create | VersionKind::Compaction => Ok(folded),
            VersionKind::Meta => Ok(Table { meta: table.meta, ..folded }),
            VersionKind::Schema => alter(
                out,
                &folded,
                table.shape.clone(),
                version.columns_from.as_ref().unwrap_or(&Vec::new()),
                version.height,
            ),
            VersionKind::Snapshot => {
                self.check_new_body(out.io, &folded, &table.body)?;
                let replaced = replace_rows(
                    out,
                    &folded,
                    &table.body,
                    version.height,
                    &row_place,
                    |_, _, _| Ok(()),
                )?;
                Ok(replaced.unwrap_or(folded))
            }
            VersionKind::Derivation => {
                require(
                    table.shape.hash == folded.shape.hash,
                    cid,
                    "it changes the dataset's hash",
                )?;
                self.take_on_trust(base);
                match table.shape == folded.shape {
                    true => self.check_new_body(out.io, &folded, &table.body)?,
                    false => self.check_table(cid, table)?,
                }
                let new = rederive(out, &folded, table.shape.clone(), &table.body, version.height)?;
                Ok(Table { derivation: table.derivation, ..new })
            }
            VersionKind::Revert => match self.restored(base, parent)? {
                Some(earlier) => restore(out, &folded, earlier.fold(out)?, version.height),
                None if self.view.oldest_height() > 1 => {
                    self.check_alone(base)?;
                    let tally = Tally { rows: table.tally.rows, ..folded.tally };
                    Ok(Table { tally, compacts: folded.compacts, ..Table::clone(table) })
                }
                None => {
                    Err(Error::invalid(cid, "the state that it restores is not in its history"))
                }
            },
        }
    }

    /// The state that a revert names, if it is in the history that is held.
    fn restored(&self, base: &Base, parent: &Base) -> Result<Option<View>> {
        let before = self.view.at(self.io, &parent.cid, base.table.compacts)?;
        base.version.restores.map_or(Ok(None), |state| at_cid(self.io, &before, &state.0))
    }

    fn compare(
        &self,
        out: Out<'_>,
        Base { cid, version, table }: &Base,
        mut expected: Table,
    ) -> Result<()> {
        if expected.keys.is_none() && table.keys.is_some() {
            // A content index that was made on demand enters history here.
            self.check_table(cid, table)?;
            expected.keys = table.keys.clone();
        }
        let roots = expected.save(out)?;
        let parts = [
            ("body", roots.body == version.body),
            ("offset index", roots.offsets == version.offsets),
            ("structure", roots.structure == version.structure),
            ("lineage", roots.lineage == version.lineage),
            ("key index", roots.keys == version.keys),
            ("description", expected.meta == version.meta),
            ("derivation", expected.derivation == version.derivation),
            ("tally", expected.tally == version.tally),
            ("last fragment", expected.compacts == table.compacts),
        ];
        match parts.iter().find(|(_, agrees)| !agrees) {
            Some((part, _)) => Err(Error::invalid(
                cid,
                format!("its {part} is not the one that this {} must give", version.kind),
            )),
            None => Ok(()),
        }
    }
}
