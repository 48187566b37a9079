//! Why an event is not admitted.

use std::fmt::Display;

use cullet_fragments::schema::tamed;

/// The check that an event failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    /// The bytes are not one event of a supported kind, within the limits.
    Encoding,
    /// The event's own signature is wrong or missing.
    Signature,
    /// The signer may not write to the stream.
    Controller,
    /// The capability was not signed by its issuer.
    CapabilitySignature,
    /// The capability does not cover the event.
    CapabilityScope,
    /// The capability had expired, or had not begun.
    CapabilityTime,
    /// A time event's proof does not hold.
    Proof,
    /// It does not follow an event of its stream that is here, or would start a branch too many.
    Parent,
    /// It would have to wait, and there is no room. This alone may pass later.
    Full,
}

/// An event, or an identifier, that can never be admitted as it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct Refusal {
    /// The check that failed.
    pub fault: Fault,
    /// The cause in words: short, and safe to print.
    pub reason: String,
}

impl Fault {
    /// A refusal whose reason may quote any amount of a stranger's text.
    pub fn because(self, reason: impl Display) -> Refusal {
        Refusal { fault: self, reason: tamed(&reason.to_string()) }
    }
}
