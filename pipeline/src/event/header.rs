//! What an init event fixes for its whole stream.

use cullet_fragments::schema::quoted;

use super::wire::Fields;
use crate::{Fault, METAMODEL, Refusal, StreamId, StreamType, id};

/// These are repeated in every row of a stream.
const MAX_CONTROLLER: usize = 256;
const MAX_UNIQUE: usize = 4096;

/// The fields of an init's header that never change. An empty one counts as absent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// The DID that may write.
    pub controller: String,
    /// The model of an instance, or `None` if the stream is itself a model.
    pub model: Option<StreamId>,
    /// What sets the stream apart from others of this controller and model.
    pub unique: Option<Vec<u8>>,
    /// The bytes of a StreamID, which mean something only to the application.
    pub context: Option<Vec<u8>>,
}

fn bad(cause: impl std::fmt::Display) -> Refusal {
    Fault::Encoding.because(format!("the init's header {cause}"))
}

fn model_of(bytes: &[u8]) -> Result<Option<StreamId>, Refusal> {
    if bytes == METAMODEL {
        return Ok(None);
    }
    match StreamId::from_bytes(bytes) {
        Ok(model) if model.kind == StreamType::Model => Ok(Some(model)),
        Ok(other) => Err(bad(format!("has a document, {other}, as its model"))),
        Err(cause) => Err(bad(format!("has a model that cannot be used: {cause}"))),
    }
}

impl Header {
    pub(super) fn of(fields: &Fields<'_>) -> Result<Header, Refusal> {
        let Some([controller]) = fields.controllers.as_deref() else {
            return Err(bad("must name exactly one controller"));
        };
        let Some(model) = fields.model else {
            return Err(bad("names no model; Tile documents and CAIP-10 links are not supported"));
        };
        if let Some(sep) = fields.sep.filter(|sep| *sep != "model") {
            return Err(bad(format!("has the sep {}, which must be \"model\"", quoted(sep))));
        }
        let [context, unique] =
            [fields.context, fields.unique].map(|field| field.map_or(&[][..], |bytes| bytes));
        Header::from_dimensions(model, controller.as_bytes(), context, unique)
    }

    /// The header that gave these [`dimensions`](Header::dimensions).
    pub fn from_dimensions(
        model: &[u8],
        controller: &[u8],
        context: &[u8],
        unique: &[u8],
    ) -> Result<Header, Refusal> {
        let is_did = controller.starts_with(b"did:")
            && controller.len() <= MAX_CONTROLLER
            && controller.iter().all(u8::is_ascii_graphic);
        let controller = String::from_utf8_lossy(controller).into_owned();
        if !is_did {
            return Err(bad(format!(
                "has the controller {}, which is not a DID of at most {MAX_CONTROLLER} letters",
                quoted(&controller)
            )));
        }
        if unique.len() > MAX_UNIQUE {
            return Err(bad(format!("has a unique of more than {MAX_UNIQUE} bytes")));
        }
        if !context.is_empty() && !id::split(context).is_ok_and(|(.., rest)| rest.is_empty()) {
            return Err(bad("has a context that is not a StreamID"));
        }
        let [context, unique] =
            [context, unique].map(|bytes| (!bytes.is_empty()).then(|| bytes.to_vec()));
        Ok(Header { controller, model: model_of(model)?, unique, context })
    }

    /// What the stream holds.
    pub fn stream_type(&self) -> StreamType {
        if self.model.is_some() { StreamType::Instance } else { StreamType::Model }
    }

    /// The StreamID of the model, or of the metamodel.
    pub fn model_bytes(&self) -> Vec<u8> {
        self.model.map_or_else(|| METAMODEL.to_vec(), |model| model.to_bytes())
    }

    /// The entries of the tables' `dimensions` column, in order.
    pub fn dimensions(&self) -> [(&'static str, Vec<u8>); 4] {
        [
            ("model", self.model_bytes()),
            ("controller", self.controller.clone().into_bytes()),
            ("context", self.context.clone().unwrap_or_default()),
            ("unique", self.unique.clone().unwrap_or_default()),
        ]
    }
}
