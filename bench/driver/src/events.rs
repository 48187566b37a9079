//! Seeded Ceramic events, the pipeline's speed on them, and that of their signatures alone.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{hint, iter, thread};

use cullet_fragments::Repository;
use cullet_pipeline::build::{Built, Signer, list_model};
use cullet_pipeline::{Incoming, Pipeline};
use cullet_store::Bytes;
use cullet_store::multibase::{self, Base};
use ed25519_dalek::{Signer as _, SigningKey};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::Result;

const KEYS: usize = 1000;
const CHECKS_PER_CORE: usize = 30_000;
/// The length of what an event's JWS signs.
const SIGNED_BYTES: usize = 220;

/// The timings print their figures as JSON.
#[derive(clap::Subcommand)]
pub enum Task {
    /// Writes a model and then its documents' events to standard output, each after its length.
    Events {
        /// How many events in all.
        #[arg(long)]
        count: usize,
        /// How many streams they are drawn from.
        #[arg(long)]
        streams: usize,
        /// Writes JSON Lines for `events import` instead.
        #[arg(long)]
        json: bool,
    },
    /// Imports what `events` wrote into an empty store.
    ImportEvents { store: PathBuf, events: PathBuf },
    /// Checks Ed25519 signatures on all cores.
    Signatures,
}

impl Task {
    /// Does it.
    pub fn run(self, mut out: impl Write) -> Result<()> {
        match self {
            Self::Events { count, streams, json } => {
                for car in events(streams).take(count) {
                    if json {
                        writeln!(out, "{}", json!({"data": multibase::encode(Base::Base64, car)}))?;
                    } else {
                        out.write_all(&[&(car.len() as u32).to_le_bytes()[..], &car].concat())?;
                    }
                }
            }
            Self::ImportEvents { store, events } => writeln!(out, "{}", import(&store, &events)?)?,
            Self::Signatures => writeln!(out, "{}", signatures()?)?,
        }
        Ok(out.flush()?)
    }
}

fn events(streams: usize) -> impl Iterator<Item = Bytes> {
    let mut rng = Rng::with_seed(1);
    let signers = Vec::from_iter((0..KEYS).map(|_| Signer::ed25519([(); 32].map(|()| rng.u8(..)))));
    let schema = json!({
        "type": "object",
        "properties": {
            "title": {"type": "string", "maxLength": 100},
            "body": {"type": "string", "maxLength": 1000},
            "tags": {"type": "array", "items": {"type": "string"}, "maxItems": 8},
            "likes": {"type": "integer", "minimum": 0},
            "public": {"type": "boolean"},
        },
        "required": ["title", "likes"],
        "additionalProperties": false,
    });
    let model = signers[0].model(&list_model("post", schema));
    let mut tips: Vec<Option<Built>> = vec![None; streams];
    iter::once(model.car).chain(iter::repeat_with(move || {
        let (stream, likes) = (rng.usize(..streams), rng.u32(..10_000));
        let mut text = |length| String::from_iter((0..length).map(|_| rng.lowercase()));
        let (signer, title) = (&signers[stream % KEYS], text(24));
        let mut event = match &tips[stream] {
            Some(tip) => {
                let set = |path, value: Value| json!({"op": "replace", "path": path, "value": value});
                signer.data(tip, &json!([set("/title", title.into()), set("/likes", likes.into())]))
            }
            None => {
                let (body, tags) = (text(80), [text(6), text(6)]);
                let post = json!({"title": title, "body": body, "tags": tags, "likes": likes, "public": true});
                signer.init(model.stream, text(12).as_bytes(), &post)
            }
        };
        let car = std::mem::take(&mut event.car);
        tips[stream] = Some(event);
        car
    }))
}

fn read_event(file: &mut impl BufRead) -> std::io::Result<Option<Incoming>> {
    if file.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut length = [0; 4];
    file.read_exact(&mut length)?;
    let mut car = Vec::with_capacity(u32::from_le_bytes(length) as usize);
    file.take(u32::from_le_bytes(length).into()).read_to_end(&mut car)?;
    Ok(Some(Incoming { source: String::new(), car: car.into() }))
}

fn import(store: &Path, events: &Path) -> Result<Value> {
    let (pipeline, mut file) =
        (Pipeline::new(Repository::open(store)?), BufReader::new(File::open(events)?));
    let unreadable =
        |cause: std::io::Error| cullet_fragments::Error::Refused(cause.to_string()).into();
    let start = Instant::now();
    let events = iter::from_fn(|| read_event(&mut file).map_err(unreadable).transpose());
    let read = pipeline.import(events, |_| ())?.read;
    let seconds = start.elapsed().as_secs_f64();
    match pipeline.status()?.tables["stream_states"] {
        states if states == read => Ok(json!({"per_second": read as f64 / seconds})),
        states => Err(format!("{read} events gave {states} states").into()),
    }
}

fn signatures() -> Result<Value> {
    let (key, cores) = (SigningKey::from_bytes(&[1; 32]), thread::available_parallelism()?.get());
    let signed = (0..=u8::MAX).map(|byte| [byte; SIGNED_BYTES]).map(|text| (text, key.sign(&text)));
    let (signed, key) = (Vec::from_iter(signed), key.verifying_key());
    let check = || {
        let mut signed = signed.iter().cycle().take(CHECKS_PER_CORE);
        signed.all(|(text, signature)| key.verify_strict(hint::black_box(text), signature).is_ok())
    };
    let start = Instant::now();
    let all_pass = thread::scope(|scope| {
        let threads = Vec::from_iter((0..cores).map(|_| scope.spawn(check)));
        threads.into_iter().all(|thread| thread.join().unwrap_or(false))
    });
    let per_second = (cores * CHECKS_PER_CORE) as f64 / start.elapsed().as_secs_f64();
    all_pass.then(|| json!({"per_second": per_second})).ok_or_else(|| "a signature failed".into())
}
