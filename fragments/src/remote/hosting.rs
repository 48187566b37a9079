//! A store as a remote. It keeps each dataset's files in a folder of its own, in step with the
//! dataset: a pushed head counts once its state has been verified and taken in.

use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use bytes::Bytes;

use super::layout::{File, HEAD, Manifest, PUBLISHED};
use super::offer::Offer;
use super::pull::Pull;
use super::push::Push;
use super::site::Site;
use super::windows::{Either, Windows};
use super::work::Work;
use super::{Folder, Listed, PullOptions, Pulled, PushOptions, Remote, change_tag};
use crate::block::Authority;
use crate::error::{Error, ErrorKind, Result};
use crate::head::root_name;
use crate::io::{Decoded, Io};
use crate::repository::Repository;
use crate::state::State;

const FOLDER: &str = "hosted";
/// A first push that has sent nothing for this long has been given up.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// The files that a server offers for one dataset.
pub struct Hosted {
    repository: Repository,
    site: Arc<Site>,
}

impl Repository {
    /// The dataset `name` as others push to it and pull from it. It need not exist yet.
    pub fn hosted(&self, name: &str) -> Result<Hosted> {
        let remote = Remote::on(Arc::new(Folder::new(&self.store().path().join(FOLDER))));
        Ok(Hosted { repository: self.clone(), site: Arc::new(Site::new(&remote, name)?.hosted()) })
    }

    /// Deletes the files that were offered or sent for datasets that are not here.
    pub(crate) fn clear_hosted(&self) -> Result<()> {
        let folders = self.store().path().join(FOLDER).join(PUBLISHED).read_dir();
        for folder in folders.into_iter().flatten().flatten() {
            let Ok(hosted) = self.hosted(&folder.file_name().to_string_lossy()) else { continue };
            let age = folder.metadata().and_then(|it| it.modified()).map(|it| it.elapsed());
            let is_abandoned = matches!(age, Ok(Ok(age)) if age > ABANDONED_AFTER);
            if is_abandoned || hosted.site.head()?.is_some() {
                hosted.clear_unless_held(&Work::lock(self.store(), &hosted.site)?)?;
            }
        }
        Ok(())
    }
}

impl Hosted {
    fn clear_unless_held(&self, work: &Work) -> Result<()> {
        let Hosted { repository, site } = self;
        if repository.store().root(&root_name(&site.name))?.is_some() {
            return Ok(());
        }
        work.keep_only(&[]);
        site.remove(site.list()?.into_iter().map(|file| file.name))
    }

    fn no_file(&self, file: &str) -> Error {
        Error::NotFound(format!("the dataset {:?} has no file {file:?}", self.site.name))
    }

    /// Whether the files of `head` hold history that the dataset has given up since.
    fn is_pruned(&self, state: &State, head: &[u8]) -> Result<bool> {
        let afar = Windows::new(&self.site, self.site.manifest(head)?);
        let io = Io { blocks: &Either(state.io().blocks, &afar), decoded: &Decoded::default() };
        let offer = Offer::open(io, &afar.manifest.head, &afar.manifest.author)?;
        Ok(offer.signed.floor < io.load::<Authority>(&state.view.authority)?.floor)
    }

    /// The head of the dataset's present state. The files are first brought up to that state.
    pub fn head(&self) -> Result<Bytes> {
        let Hosted { repository, site } = self;
        let before = site.head()?;
        if let Err(error @ Error::NotFound(_)) = repository.entry(&site.name).map(drop)
            && before.is_none()
        {
            return Err(error);
        }
        let work = &Work::lock(repository.store(), site)?;
        let before = site.head()?;
        self.clear_unless_held(work)?;
        let state = &repository.state_to_push(&site.name)?;
        let (before, usual) = (before.as_deref(), PushOptions::default());
        let push =
            |options, overrules| Push { state, site, work, options, before, overrules }.run();
        let rewrite = PushOptions { rewrite: true, ..usual };
        let is_pruned = before.is_some_and(|head| self.is_pruned(state, head).unwrap_or(true));
        match push(if is_pruned { rewrite } else { usual }, is_pruned) {
            // The dataset has been replaced or rebased, or its files are damaged.
            Err(error) if error.kind() != ErrorKind::Io => push(rewrite, true),
            pushed => pushed,
        }?;
        site.head()?.ok_or_else(|| self.no_file(HEAD))
    }

    /// One of the immutable files, and its length.
    pub fn open(&self, file: &str) -> Result<(fs::File, u64)> {
        self.repository.entry(&self.site.name)?;
        File::generation_in(file).ok_or_else(|| self.no_file(file))?;
        let path = self.repository.store().path().join(FOLDER).join(self.site.path(file));
        let opened = fs::File::open(&path).and_then(|it| Ok((it.metadata()?.len(), it)));
        opened.map(|(size, opened)| (opened, size)).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => self.no_file(file),
            _ => cullet_store::Error::Io { action: "read", path, cause }.into(),
        })
    }

    /// The files that are here, with those of a push that was cut.
    pub fn list(&self) -> Result<Vec<Listed>> {
        self.site.list()
    }

    /// Stores an immutable file, which must be the one that its name says.
    pub fn write(&self, file: &str, bytes: Bytes) -> Result<()> {
        match File::generation_in(file).map(|generation| File::of(generation, &bytes).name()) {
            Some(name) if name == file => self.site.write(file, bytes),
            _ => {
                Err(Error::Refused(format!("{file:?} is not the name of a file with those bytes")))
            }
        }
    }

    /// Verifies the state that `head` names, makes it the dataset's, and offers that head from then
    /// on. `None` if the present head does not have the [`change_tag`] `expected`.
    pub fn accept(&self, expected: Option<&str>, head: Bytes) -> Result<Option<Pulled>> {
        let Hosted { repository, site } = self;
        let work = &Work::lock(repository.store(), site)?;
        let before = site.head()?;
        if before.as_deref().map(change_tag).as_deref() != expected {
            return Ok(None);
        }
        let (manifest, listing) = (site.manifest(&head)?, site.list()?);
        let earlier = before.as_deref().and_then(|bytes| Manifest::open(bytes).ok());
        if earlier.as_ref().is_some_and(|it| it.generation >= manifest.generation) {
            return Err(Error::Refused("the head is not of a later generation".to_owned()));
        }
        if let Some(file) = manifest.lost_file(&listing) {
            return Err(Error::Refused(format!("the head names {file}, which has not been sent")));
        }
        // The pusher has judged the state of the earlier head, and any write since then is noticed.
        let options = &PullOptions { allow_gap: true, ..PullOptions::default() };
        let pulled = Pull { repository, site, work, options, is_hosting: true }.run(&manifest)?;
        if pulled.is_some() && site.swap_head(before.as_deref(), head)? {
            site.clear(&listing, &manifest, earlier.as_ref());
        }
        Ok(pulled)
    }
}
