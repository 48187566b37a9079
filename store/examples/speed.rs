//! Times the store by itself: `speed FOLDER commits N | pins N | bulk FILE LEAF zstd|none | open`.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Instant;

use cullet_store::codec::RAW;
use cullet_store::{Blocks, Cid, Error, Hash, Options, Store, parallel};
use parking_lot::Mutex;

type Outcome = Result<(), Box<dyn std::error::Error>>;

const SAMPLED: usize = 60_000;

fn main() -> Outcome {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [path, "commits", count] => commits(&open_or_init(path, "zstd")?, count.parse()?),
        [path, "pins", count] => pins(&open_or_init(path, "zstd")?, count.parse()?),
        [path, "bulk", file, leaf, compression] => {
            bulk(&open_or_init(path, compression)?, file, leaf.parse()?)
        }
        [path, "open"] => open(Path::new(path)),
        _ => Err("usage: speed FOLDER commits N | pins N | bulk FILE LEAF zstd|none | open".into()),
    }
}

fn open_or_init(path: &str, compression: &str) -> Result<Store, Error> {
    let options = Options { compression: compression.parse()?, ..Options::default() };
    Store::open(Path::new(path)).or_else(|_| Store::init(Path::new(path), options))
}

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::fill(&mut bytes);
    bytes
}

fn timed(what: &str, count: usize, work: impl FnOnce() -> Result<(), Error>) -> Outcome {
    let start = Instant::now();
    work()?;
    println!("{what}: {:?}, {:?} each", start.elapsed(), start.elapsed() / count.try_into()?);
    Ok(())
}

fn commit_one(store: &Store) -> Result<(), Error> {
    let stage = store.stage();
    store.commit(&stage, |transaction| {
        transaction.root("head")?;
        stage.put(Hash::Blake3, RAW, &noise(500))?;
        transaction.set_root("head", Some(&noise(100)));
        Ok(())
    })
}

fn commits(store: &Store, count: usize) -> Outcome {
    timed("commits", count, || (0..count).try_for_each(|_| commit_one(store)))
}

fn pins(store: &Store, count: usize) -> Outcome {
    let client = || {
        (0..count / 32)
            .try_for_each(|_| store.put_pinned(Hash::Blake3, RAW, &noise(4096)).map(drop))
    };
    timed("pins from 32 threads", count, || {
        std::thread::scope(|scope| {
            let clients: Vec<_> = (0..32).map(|_| scope.spawn(client)).collect();
            clients
                .into_iter()
                .try_for_each(|client| client.join().unwrap_or(Err(parallel::Stopped.into())))
        })
    })
}

fn bulk(store: &Store, file: &str, leaf: usize) -> Outcome {
    let (mut file, stage, cids) = (File::open(file)?, store.stage(), Mutex::new(Vec::new()));
    timed("stage", 1, || {
        parallel::run(
            |buffer: &mut Vec<u8>| {
                buffer.clear();
                let read = (&mut file).take(1 << 20).read_to_end(buffer).map_err(Error::Input)?;
                Ok((read > 0).then_some(()))
            },
            |buffer, (), _| {
                let new =
                    stage.put_many(Hash::Blake3, RAW, &buffer.chunks(leaf).collect::<Vec<_>>())?;
                let mut cids = cids.lock();
                if cids.len() < SAMPLED {
                    cids.extend(new);
                }
                Ok(())
            },
        )
    })?;
    let cids = cids.into_inner();
    let sample: Vec<u8> =
        cids.iter().step_by(cids.len().div_ceil(10)).flat_map(Cid::to_bytes).collect();
    timed("commit", 1, || {
        store.commit(&stage, |transaction| {
            transaction.set_root("sample", Some(&sample));
            Ok(())
        })
    })?;
    let mut block = Vec::new();
    timed("random reads", cids.len(), || {
        (0..cids.len()).try_for_each(|_| {
            block.clear();
            store.read_into(&cids[fastrand::usize(..cids.len())], &mut block)
        })
    })?;
    timed("random stats", cids.len(), || {
        (0..cids.len()).try_for_each(|_| store.stat(&cids[fastrand::usize(..cids.len())]).map(drop))
    })
}

fn open(path: &Path) -> Outcome {
    let start = Instant::now();
    let store = Store::open(path)?;
    println!("open: {:?}", start.elapsed());
    timed("root and ten leaves", 1, || {
        let sample = store.root("sample")?.unwrap_or_default();
        let mut rest = &sample[..];
        while let Ok(cid) = Cid::read_bytes(&mut rest) {
            store.get(&cid)?;
        }
        Ok(())
    })?;
    timed("one commit", 1, || commit_one(&store))
}
