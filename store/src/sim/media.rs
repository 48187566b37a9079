//! What the simulated disk holds, what of it is durable, and what a power cut makes of the rest.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use fastrand::Rng;

/// Far smaller than a real sector, so that small frames tear too.
const SECTOR: usize = 64;

#[derive(Clone)]
enum Unsynced {
    Write(usize, Arc<[u8]>),
    Resize(usize),
}

#[derive(Clone, Default)]
pub(super) struct Inode {
    pub bytes: Arc<Vec<u8>>,
    durable: Arc<Vec<u8>>,
    unsynced: Vec<Unsynced>,
    /// Whether a failed sync has left cached bytes that no later sync will write.
    diverged: bool,
}

fn write(bytes: &mut Arc<Vec<u8>>, offset: usize, data: &[u8]) {
    let bytes = Arc::make_mut(bytes);
    grow(bytes, offset + data.len());
    bytes[offset..offset + data.len()].copy_from_slice(data);
}

fn grow(bytes: &mut Vec<u8>, size: usize) {
    bytes.extend_from_slice(&vec![0; size.saturating_sub(bytes.len())]);
}

fn resize(bytes: &mut Arc<Vec<u8>>, size: usize) {
    let bytes = Arc::make_mut(bytes);
    bytes.truncate(size);
    grow(bytes, size);
}

impl Inode {
    pub fn write(&mut self, offset: usize, data: &[u8]) {
        write(&mut self.bytes, offset, data);
        self.unsynced.push(Unsynced::Write(offset, data.into()));
    }

    pub fn resize(&mut self, size: usize) {
        resize(&mut self.bytes, size);
        self.unsynced.push(Unsynced::Resize(size));
    }

    pub fn sync(&mut self) {
        let unsynced = std::mem::take(&mut self.unsynced);
        if !self.diverged {
            self.durable = self.bytes.clone();
            return;
        }
        unsynced.iter().for_each(|change| self.persist(change));
        resize(&mut self.durable, self.bytes.len());
    }

    /// As on Linux: some of the writes arrive, and all of them count as done from then on.
    pub fn fail_sync(&mut self, rng: &mut Rng) {
        self.scramble(rng);
        self.diverged = true;
    }

    fn persist(&mut self, change: &Unsynced) {
        match change {
            Unsynced::Write(offset, data) => write(&mut self.durable, *offset, data),
            Unsynced::Resize(size) => resize(&mut self.durable, *size),
        }
    }

    /// Keeps, drops, reorders, tears or garbles each unsynced change.
    fn scramble(&mut self, rng: &mut Rng) {
        let mut unsynced = std::mem::take(&mut self.unsynced);
        match rng.u8(..5) {
            0 => return,
            1 => return unsynced.iter().for_each(|change| self.persist(change)),
            2 => rng.shuffle(&mut unsynced),
            _ => {}
        }
        for change in &unsynced {
            match (change, rng.u8(..4)) {
                (_, 0) => {}
                (Unsynced::Write(offset, data), 1) => self.tear(*offset, data, rng),
                _ => self.persist(change),
            }
        }
    }

    fn tear(&mut self, offset: usize, data: &[u8], rng: &mut Rng) {
        let durable = Arc::make_mut(&mut self.durable);
        grow(durable, offset + data.len());
        for (old, new) in durable[offset..].chunks_mut(SECTOR).zip(data.chunks(SECTOR)) {
            match rng.u8(..4) {
                0 => {}
                // A byte that is written with the value that it has keeps that value.
                1 => old
                    .iter_mut()
                    .zip(new)
                    .filter(|(old, new)| **old != **new)
                    .for_each(|(old, _)| *old = rng.u8(..)),
                _ => old[..new.len()].copy_from_slice(new),
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Node {
    Folder,
    File(usize),
}

/// Changes to names that happen together or not at all.
type Renaming = Vec<(PathBuf, Option<Node>)>;

#[derive(Clone, Default)]
pub(super) struct Media {
    pub inodes: Vec<Inode>,
    pub names: BTreeMap<PathBuf, Node>,
    durable_names: BTreeMap<PathBuf, Node>,
    unsynced: Vec<Renaming>,
}

fn apply(names: &mut BTreeMap<PathBuf, Node>, renaming: &Renaming) {
    for (path, node) in renaming {
        match node {
            Some(node) => names.insert(path.clone(), *node),
            None => names.remove(path),
        };
    }
}

impl Media {
    pub fn name(&mut self, renaming: Renaming) {
        apply(&mut self.names, &renaming);
        self.unsynced.push(renaming);
    }

    pub fn sync_folder(&mut self, folder: &std::path::Path) {
        let inside = |renaming: &mut Renaming| {
            renaming.iter().all(|(path, _)| path.parent() == Some(folder))
        };
        for renaming in self.unsynced.extract_if(.., inside) {
            apply(&mut self.durable_names, &renaming);
        }
    }

    pub fn cut_power(&mut self, rng: &mut Rng) {
        let chance = [0.0, 0.5, 0.8, 1.0][rng.usize(..4)];
        for renaming in self.unsynced.drain(..).filter(|_| rng.f32() < chance) {
            apply(&mut self.durable_names, &renaming);
        }
        self.names.clear();
        for (path, node) in std::mem::take(&mut self.durable_names) {
            if path.parent().is_none_or(|up| up.parent().is_none() || self.names.contains_key(up)) {
                self.names.insert(path, node);
            }
        }
        self.durable_names = self.names.clone();
        self.forget_removed();
        for inode in &mut self.inodes {
            inode.scramble(rng);
            (inode.bytes, inode.diverged) = (inode.durable.clone(), false);
        }
    }

    fn forget_removed(&mut self) {
        let old = std::mem::take(&mut self.inodes);
        self.inodes = vec![Inode::default(); old.len()];
        for node in self.names.values() {
            if let Node::File(number) = node {
                self.inodes[*number] = old[*number].clone();
            }
        }
    }
}
