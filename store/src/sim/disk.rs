//! The simulated disk's calls, and how they fail.

use std::collections::HashMap;
use std::io::{self, ErrorKind, IoSlice};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::media::{Inode, Media, Node};
use crate::disk::{Disk, File, Mode, Sizes};

/// What goes wrong. Each kind counts only the calls at which it can make a difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The machine stops at a call that changes the disk: that call and all later ones fail.
    PowerCut,
    /// A write or sync fails with ENOSPC, and from then on nothing can grow.
    NoSpace,
    /// One call of any kind fails with EIO.
    Io,
}

/// A kind of call to the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// Opening, listing or reading.
    Read,
    /// Making a file or folder.
    Create,
    /// Writing to a file, or changing its length.
    Write,
    /// Renaming or removing a file.
    Rename,
    /// Syncing a file.
    Sync,
    /// Syncing a folder.
    SyncFolder,
}

type SyncFilter = Arc<dyn Fn(u64, Call, &Path) -> bool + Send + Sync>;

struct State {
    media: Media,
    rng: Rng,
    sizes: Sizes,
    calls: Vec<(Call, PathBuf)>,
    /// The fault to come, and how many calls it lets pass first.
    armed: Option<(u64, Fault)>,
    fired: Option<Fault>,
    ignored: Option<SyncFilter>,
    syncs: u64,
    read_only: bool,
    /// The handle that holds each inode's lock.
    locks: HashMap<usize, u64>,
    handles: u64,
}

struct Machine {
    state: Mutex<State>,
    unlocked: Condvar,
}

/// A disk in memory. Stores that are opened on the same one behave like separate processes.
pub struct SimulatedDisk(Arc<Machine>);

impl SimulatedDisk {
    /// An empty disk, with sizes so small that a few commits bring every kind of upkeep.
    pub fn new(seed: u64) -> Arc<SimulatedDisk> {
        let sizes = Sizes {
            segment: 4096,
            prewritten: 1024,
            tail: 16,
            fold_segments: 2,
            stage_memory: 2048,
            pack: 128 << 10,
            small_packs: 3,
        };
        SimulatedDisk::with_sizes(seed, sizes)
    }

    /// An empty disk that asks stores for these sizes.
    pub fn with_sizes(seed: u64, sizes: Sizes) -> Arc<SimulatedDisk> {
        SimulatedDisk::boot(Media::default(), Rng::with_seed(seed), sizes, None)
    }

    fn boot(
        media: Media,
        rng: Rng,
        sizes: Sizes,
        ignored: Option<SyncFilter>,
    ) -> Arc<SimulatedDisk> {
        let (calls, locks) = Default::default();
        let (armed, fired) = (None, None);
        let state = State {
            media,
            rng,
            sizes,
            calls,
            armed,
            fired,
            ignored,
            syncs: 0,
            read_only: false,
            locks,
            handles: 0,
        };
        Arc::new(SimulatedDisk(Arc::new(Machine {
            state: Mutex::new(state),
            unlocked: Condvar::new(),
        })))
    }

    /// A healthy copy as a new process would find it: unsynced changes are there, and still unsynced.
    pub fn after_restart(&self) -> Arc<SimulatedDisk> {
        let mut state = self.0.state.lock();
        SimulatedDisk::boot(
            state.media.clone(),
            state.rng.fork(),
            state.sizes,
            state.ignored.clone(),
        )
    }

    /// A healthy copy as it might be after a power cut now. Each call draws another outcome.
    pub fn after_power_cut(&self) -> Arc<SimulatedDisk> {
        let copy = self.after_restart();
        let mut guard = copy.0.state.lock();
        let state = &mut *guard;
        state.media.cut_power(&mut state.rng);
        drop(guard);
        copy
    }

    /// Lets `calls` more calls pass, and then has `fault` happen.
    pub fn fail_at(&self, calls: u64, fault: Fault) {
        self.0.state.lock().armed = Some((calls, fault));
    }

    /// Whether the fault has happened.
    pub fn has_failed(&self) -> bool {
        self.0.state.lock().fired.is_some()
    }

    /// Ends the fault, as when someone frees space.
    pub fn repair(&self) {
        let mut state = self.0.state.lock();
        (state.armed, state.fired) = (None, None);
    }

    /// Makes this disk and its copies only pretend to do the syncs that `ignore` picks, by their
    /// number from 0, their kind and their path. A sound test fails when one that matters is picked.
    pub fn ignore_syncs(&self, ignore: impl Fn(u64, Call, &Path) -> bool + Send + Sync + 'static) {
        self.0.state.lock().ignored = Some(Arc::new(ignore));
    }

    /// Refuses all changes from now on, like a file system that is mounted read-only.
    pub fn make_read_only(&self) {
        self.0.state.lock().read_only = true;
    }

    /// The calls so far, up to a power cut.
    pub fn calls(&self) -> Vec<(Call, PathBuf)> {
        self.0.state.lock().calls.clone()
    }

    /// The files at or below `path`, with their bytes.
    pub fn files(&self, path: &Path) -> Vec<(PathBuf, Arc<Vec<u8>>)> {
        let media = &self.0.state.lock().media;
        let below = media.names.iter().filter(|(name, _)| name.starts_with(path));
        let files = below.filter_map(|(name, node)| match node {
            Node::File(number) => Some((name.clone(), media.inodes[*number].bytes.clone())),
            Node::Folder => None,
        });
        files.collect()
    }
}

impl State {
    /// Counts a call, and fails it if its time has come.
    fn enter(&mut self, call: Call, path: &Path, grows: bool) -> io::Result<()> {
        let error = |fault| match fault {
            Fault::PowerCut => io::Error::other("the power is off"),
            Fault::NoSpace => ErrorKind::StorageFull.into(),
            Fault::Io => io::Error::from_raw_os_error(5),
        };
        if let Some(fault) =
            self.fired.filter(|f| *f == Fault::PowerCut || *f == Fault::NoSpace && grows)
        {
            return Err(error(fault));
        }
        if self.read_only && call != Call::Read {
            return Err(ErrorKind::ReadOnlyFilesystem.into());
        }
        self.calls.push((call, path.to_owned()));
        match &mut self.armed {
            Some((_, fault)) if call == Call::Read && *fault != Fault::Io => {}
            Some((0, fault)) => {
                let fault = *fault;
                (self.armed, self.fired) = (None, Some(fault));
                return Err(error(fault));
            }
            Some((calls, _)) => *calls -= 1,
            None => {}
        }
        Ok(())
    }

    fn is_honest(&mut self, call: Call, path: &Path) -> bool {
        self.syncs += 1;
        !self.ignored.as_ref().is_some_and(|ignore| ignore(self.syncs - 1, call, path))
    }

    fn folder(&self, path: &Path) -> io::Result<()> {
        let exists = path.parent().is_none() || self.media.names.get(path) == Some(&Node::Folder);
        if exists { Ok(()) } else { Err(ErrorKind::NotFound.into()) }
    }

    fn node(&self, path: &Path) -> io::Result<Node> {
        self.media.names.get(path).copied().ok_or(ErrorKind::NotFound.into())
    }
}

impl Disk for SimulatedDisk {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn File>> {
        let mut state = self.0.state.lock();
        if state.read_only && mode != Mode::Read {
            return Err(ErrorKind::ReadOnlyFilesystem.into());
        }
        let creates =
            state.node(path).is_err() && matches!(mode, Mode::Create | Mode::CreatePrivate);
        state.enter(if creates { Call::Create } else { Call::Read }, path, creates)?;
        if creates {
            state.folder(path.parent().unwrap_or(path))?;
            let node = Node::File(state.media.inodes.len());
            state.media.inodes.push(Inode::default());
            state.media.name(vec![(path.to_owned(), Some(node))]);
        }
        let Node::File(inode) = state.node(path)? else {
            return Err(ErrorKind::IsADirectory.into());
        };
        state.handles += 1;
        Ok(Box::new(Open {
            machine: self.0.clone(),
            path: path.to_owned(),
            inode,
            number: state.handles,
            mode,
        }))
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        let mut state = self.0.state.lock();
        for folder in path.ancestors().collect::<Vec<_>>().into_iter().rev() {
            if state.folder(folder).is_err() {
                state.enter(Call::Create, folder, true)?;
                state.media.name(vec![(folder.to_owned(), Some(Node::Folder))]);
            }
        }
        Ok(())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let mut state = self.0.state.lock();
        state.enter(Call::Read, folder, false)?;
        state.folder(folder)?;
        let inside = state.media.names.keys().filter(|path| path.parent() == Some(folder));
        Ok(inside
            .filter_map(|path| Some(path.file_name()?.to_string_lossy().into_owned()))
            .collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.0.state.lock();
        state.enter(Call::Rename, to, false)?;
        let node = state.node(from)?;
        state.media.name(vec![(from.to_owned(), None), (to.to_owned(), Some(node))]);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.0.state.lock();
        state.node(path)?;
        state.enter(Call::Rename, path, false)?;
        state.media.name(vec![(path.to_owned(), None)]);
        Ok(())
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        let mut state = self.0.state.lock();
        state.enter(Call::SyncFolder, folder, false)?;
        state.folder(folder)?;
        if state.is_honest(Call::SyncFolder, folder) {
            state.media.sync_folder(folder);
        }
        Ok(())
    }

    fn sizes(&self) -> Sizes {
        self.0.state.lock().sizes
    }
}

struct Open {
    machine: Arc<Machine>,
    path: PathBuf,
    inode: usize,
    number: u64,
    mode: Mode,
}

impl Open {
    fn enter(&self, call: Call) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.machine.state.lock();
        if call == Call::Write && self.mode == Mode::Read {
            return Err(ErrorKind::PermissionDenied.into());
        }
        state.enter(call, &self.path, false)?;
        Ok(state)
    }

    fn take_lock(&self, state: &mut State) -> bool {
        *state.locks.entry(self.inode).or_insert(self.number) == self.number
    }
}

impl File for Open {
    fn size(&self) -> io::Result<u64> {
        Ok(self.enter(Call::Read)?.media.inodes[self.inode].bytes.len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let state = self.enter(Call::Read)?;
        io::Read::read(
            &mut state.media.inodes[self.inode].bytes.get(offset as usize..).unwrap_or_default(),
            buffer,
        )
    }

    fn write_at(&self, parts: &mut [IoSlice<'_>], offset: u64) -> io::Result<()> {
        if self.mode == Mode::Read {
            return Err(ErrorKind::PermissionDenied.into());
        }
        let (data, offset) =
            (parts.iter().map(|part| &**part).collect::<Vec<_>>().concat(), offset as usize);
        let mut state = self.machine.state.lock();
        let grows = offset + data.len() > state.media.inodes[self.inode].bytes.len();
        let healthy = state.fired.is_none();
        let result = state.enter(Call::Write, &self.path, grows);
        let written = match result {
            Ok(()) => data.len(),
            // The write at which the fault strikes may have got anywhere, even to its end.
            Err(_) if healthy && !state.read_only => {
                state.rng.usize(..=data.len() * 5 / 4).min(data.len())
            }
            Err(_) => 0,
        };
        if written > 0 {
            state.media.inodes[self.inode].write(offset, &data[..written]);
        }
        result
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.enter(Call::Write)?.media.inodes[self.inode].resize(size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let state = &mut *self.machine.state.lock();
        let result = state.enter(Call::Sync, &self.path, false);
        if result.is_ok() && state.is_honest(Call::Sync, &self.path) {
            state.media.inodes[self.inode].sync();
        } else if result.is_err() && state.fired.is_some_and(|fault| fault != Fault::PowerCut) {
            state.media.inodes[self.inode].fail_sync(&mut state.rng);
        }
        result
    }

    fn lock(&self) -> io::Result<()> {
        let mut state = self.machine.state.lock();
        self.machine.unlocked.wait_while(&mut state, |state| !self.take_lock(state));
        Ok(())
    }

    fn try_lock(&self) -> io::Result<bool> {
        Ok(self.take_lock(&mut self.machine.state.lock()))
    }

    fn unlock(&self) -> io::Result<()> {
        self.machine.state.lock().locks.retain(|_, holder| *holder != self.number);
        self.machine.unlocked.notify_all();
        Ok(())
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        let _ = self.unlock();
    }
}
