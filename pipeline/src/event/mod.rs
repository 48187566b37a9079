//! Events, as read from their CARs.

pub(crate) mod archive;
pub(crate) mod content;
mod header;
mod time;
pub(crate) mod wire;

use std::sync::Arc;

use bytes::Bytes;
use cid::Cid;
use ipld_core::ipld::Ipld;

pub use self::archive::DAG_JOSE;
use self::archive::{Archive, Block, require_event_cid};
use self::content::Content;
pub use self::header::Header;
use self::wire::{Envelope, Fields, Payload, strictly};
use crate::auth::{Capability, Jws, Signed};
use crate::{Anchor, Fault, Life, Refusal, StreamId, id};

/// The most bytes in the CAR of one event.
pub const MAX_EVENT: usize = 1 << 20;

/// One init, data or time event. [`Verifier::read`](crate::Verifier::read) makes one.
#[derive(Clone, Debug)]
pub struct Event {
    cid: Cid,
    car: Bytes,
    blocks: Vec<Block>,
    pub(crate) body: Body,
    pub(crate) signed: Option<Signed>,
}

#[derive(Clone, Debug)]
pub(crate) enum Body {
    /// `has_unique` holds also for an empty `unique`, which [`Header`] does not keep.
    Init {
        header: Header,
        has_unique: bool,
        document: Content,
    },
    Data {
        stream: Cid,
        prev: Cid,
        patch: Content,
    },
    Time {
        stream: Cid,
        prev: Cid,
        anchor: Anchor,
    },
}

/// Gives a capability that has been decoded before.
type Known<'a> = &'a dyn Fn(&Cid) -> Option<Arc<Capability>>;

impl Event {
    /// Reads a CAR that has been verified before. Hashes and the Merkle path are checked, but
    /// **no signature** is.
    pub fn decode(car: Bytes) -> Result<Event, Refusal> {
        Event::decode_with(&car, &|_| None)
    }

    pub(crate) fn decode_with(car: &[u8], known: Known<'_>) -> Result<Event, Refusal> {
        let archive = Archive::read(car)?;
        let cid = archive.root;
        let (block, signed) = match cid.codec() {
            DAG_JOSE => {
                let signed = open_envelope(&archive, known)?;
                (archive.block(&signed.jws.payload, "payload")?, Some(signed))
            }
            _ => (archive.root_block()?, None),
        };
        let body = body(&archive, strictly(block, "payload")?, signed.is_some())?;
        let (blocks, car) = archive.into_used()?;
        Ok(Event { cid, car, blocks, body, signed })
    }

    /// The event's CID: for a signed event, that of its envelope.
    pub fn cid(&self) -> Cid {
        self.cid
    }

    /// The CID of its stream's init event.
    pub fn stream(&self) -> Cid {
        match self.body {
            Body::Init { .. } => self.cid,
            Body::Data { stream, .. } | Body::Time { stream, .. } => stream,
        }
    }

    /// Its parent, unless it is an init.
    pub fn prev(&self) -> Option<Cid> {
        match self.body {
            Body::Init { .. } => None,
            Body::Data { prev, .. } | Body::Time { prev, .. } => Some(prev),
        }
    }

    /// The tables' `event_type`: 1 for a time event, and otherwise 0.
    pub fn event_type(&self) -> u8 {
        self.anchor().is_some().into()
    }

    /// A CARv1 of the event's blocks, in the order given and with no others.
    pub fn car(&self) -> &Bytes {
        &self.car
    }

    /// The event's blocks. They link to blocks that are not among them.
    pub fn blocks(&self) -> impl Iterator<Item = (Cid, &[u8])> {
        self.blocks.iter().map(|(cid, block)| (*cid, &block[..]))
    }

    /// The header, if this is an init.
    pub fn header(&self) -> Option<&Header> {
        match &self.body {
            Body::Init { header, .. } => Some(header),
            _ => None,
        }
    }

    /// What a chain must confirm, if this is a time event.
    pub fn anchor(&self) -> Option<&Anchor> {
        match &self.body {
            Body::Time { anchor, .. } => Some(anchor),
            _ => None,
        }
    }

    /// The `data` column of `conclusion_events`.
    pub fn conclusion_data(&self) -> Option<Vec<u8>> {
        match &self.body {
            Body::Init { document: content, .. } | Body::Data { patch: content, .. } => {
                Some(content.metadata.with_content(&content.json))
            }
            Body::Time { .. } => None,
        }
    }

    /// Checks that the signer may write this event to the stream with this header. Times are left
    /// to [`Event::life`].
    pub fn authorize(&self, stream: &Header) -> Result<(), Refusal> {
        let id = StreamId { kind: stream.stream_type(), cid: self.stream() };
        self.signed.as_ref().map_or(Ok(()), |signed| signed.authorize(&id, stream))
    }

    /// When the event's capability is valid, if it needs one.
    pub fn life(&self) -> Option<Life> {
        Some(self.signed.as_ref()?.capability.as_ref()?.life)
    }
}

fn open_envelope(archive: &Archive, known: Known<'_>) -> Result<Signed, Refusal> {
    let envelope: Envelope<'_> = strictly(archive.root_block()?, "envelope")?;
    let mut rest = &envelope.payload[..];
    let payload = (id::take_cid(&mut rest).filter(|_| rest.is_empty()))
        .ok_or_else(|| Fault::Encoding.because("the envelope's payload is not a CID"))?;
    let first = (envelope.signatures.first())
        .ok_or_else(|| Fault::Signature.because("the envelope holds no signature"))?;
    let (jws, cap) = Jws::new(payload, first.protected, first.signature)?;
    let capability = cap.map(|cid| {
        // Looked up even if it is known, so that the verdict does not depend on a cache.
        let block = archive.block(&cid, "capability")?;
        known(&cid).map_or_else(|| Capability::decode(cid, block).map(Arc::new), Ok)
    });
    Ok(Signed { jws, capability: capability.transpose()? })
}

fn body(archive: &Archive, payload: Payload<'_>, is_signed: bool) -> Result<Body, Refusal> {
    let Payload { data, header, id, prev, proof, path } = payload;
    let stream = id.map(|cid| require_event_cid(cid, "the event's id")).transpose()?;
    let prev = prev.map(|cid| require_event_cid(cid, "the event's prev")).transpose()?;
    match (data, header, (stream, prev), (proof, path)) {
        (Some(data), Some(fields), (None, None), (None, None)) => init(&data, &fields, is_signed),
        (Some(_), _, (Some(_), Some(_)), (None, None)) if !is_signed => {
            Err(Fault::Signature.because("a data event must be signed"))
        }
        (Some(data), fields, (Some(stream), Some(prev)), (None, None)) => {
            let fields = fields.unwrap_or_default();
            let Fields { should_index, model_version, .. } = fields;
            if fields != (Fields { should_index, model_version, ..Fields::default() }) {
                return Err(Fault::Encoding
                    .because("a data event's header may hold only shouldIndex and modelVersion"));
            }
            Ok(Body::Data { stream, prev, patch: Content::new(&data, &fields)? })
        }
        (None, None, (Some(stream), Some(prev)), (Some(proof), Some(path))) if !is_signed => {
            Ok(Body::Time { stream, prev, anchor: time::anchor(archive, &proof, path, &prev)? })
        }
        _ => Err(Fault::Encoding.because(
            "the event is no init (data, header), no data event (id, prev, data) \
             and no unsigned time event (id, prev, proof, path)",
        )),
    }
}

fn init(data: &Ipld, fields: &Fields<'_>, is_signed: bool) -> Result<Body, Refusal> {
    let header = Header::of(fields)?;
    // Anyone can make an unsigned init in another's name, so it may say nothing.
    if !is_signed && header.model.is_none() {
        return Err(Fault::Signature.because("a model must be signed"));
    }
    if !is_signed && *data != Ipld::Null {
        return Err(Fault::Signature.because("an init that has content must be signed"));
    }
    let mut document = Content::new(data, fields)?;
    document.metadata.should_index.get_or_insert(true);
    Ok(Body::Init { header, has_unique: fields.unique.is_some(), document })
}
