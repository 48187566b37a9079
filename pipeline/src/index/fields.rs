//! Spells values as records of a fixed size. Numbers are big-endian, so that keys sort as they do.

use cid::multihash::Multihash;
use cullet_store::Cid;

/// A value with a spelling of one length.
pub(crate) trait Fields: Sized {
    fn pack(&self, out: &mut Packer<'_>);
    fn unpack(fields: &mut Unpacker<'_>) -> Self;
}

/// The part of a record that is yet to be written.
pub(crate) struct Packer<'a>(&'a mut [u8]);

/// The part of a record that is yet to be read.
pub(crate) struct Unpacker<'a>(pub &'a [u8]);

impl Packer<'_> {
    pub fn record<const W: usize>(value: &impl Fields) -> [u8; W] {
        let mut record = [0; W];
        let mut rest = Packer(&mut record);
        value.pack(&mut rest);
        debug_assert!(rest.0.is_empty(), "a record is longer than its fields");
        record
    }
}

impl Unpacker<'_> {
    pub fn take<T: Fields>(&mut self) -> T {
        T::unpack(self)
    }
}

impl<const N: usize> Fields for [u8; N] {
    fn pack(&self, out: &mut Packer<'_>) {
        let (field, rest) = std::mem::take(&mut out.0).split_at_mut(N);
        field.copy_from_slice(self);
        out.0 = rest;
    }

    fn unpack(fields: &mut Unpacker<'_>) -> Self {
        let (field, rest) = fields.0.split_first_chunk().unwrap_or((&[0; N], &[]));
        fields.0 = rest;
        *field
    }
}

/// Spells a type as the one that two functions turn it into and back from.
macro_rules! spelled_as {
    ($type:ty, $there:expr, $back:expr) => {
        impl $crate::index::Fields for $type {
            fn pack(&self, out: &mut $crate::index::Packer<'_>) {
                $crate::index::Fields::pack(&($there)(*self), out);
            }

            fn unpack(fields: &mut $crate::index::Unpacker<'_>) -> Self {
                ($back)(fields.take())
            }
        }
    };
}
pub(crate) use spelled_as;

/// Spells a struct as its fields, in the order given.
macro_rules! fields {
    ($type:ident: $($field:ident),*) => {
        impl $crate::index::Fields for $type {
            fn pack(&self, out: &mut $crate::index::Packer<'_>) {
                $($crate::index::Fields::pack(&self.$field, out);)*
            }

            fn unpack(fields: &mut $crate::index::Unpacker<'_>) -> Self {
                $type { $($field: fields.take()),* }
            }
        }
    };
}
pub(crate) use fields;

spelled_as!((), |()| [0u8; 0], |_: [u8; 0]| ());
spelled_as!(bool, |flag| [u8::from(flag)], |[byte]: [u8; 1]| byte != 0);
spelled_as!(u32, u32::to_be_bytes, u32::from_be_bytes);
spelled_as!(i64, i64::to_be_bytes, i64::from_be_bytes);
// Only rows are numbered in `u64`, and a dataset has fewer than 2^48.
spelled_as!(
    u64,
    |number: u64| {
        let [_, _, bytes @ ..] = number.to_be_bytes();
        bytes
    },
    |[a, b, c, d, e, f]: [u8; 6]| u64::from_be_bytes([0, 0, a, b, c, d, e, f])
);

impl<A: Fields, B: Fields> Fields for (A, B) {
    fn pack(&self, out: &mut Packer<'_>) {
        self.0.pack(out);
        self.1.pack(out);
    }

    fn unpack(fields: &mut Unpacker<'_>) -> Self {
        (fields.take(), fields.take())
    }
}

impl<T: Fields + Copy> Fields for Option<T> {
    fn pack(&self, out: &mut Packer<'_>) {
        (self.is_some(), self.unwrap_or_else(|| T::unpack(&mut Unpacker(&[])))).pack(out);
    }

    fn unpack(fields: &mut Unpacker<'_>) -> Self {
        let (is_some, value): (bool, T) = fields.take();
        is_some.then_some(value)
    }
}

/// A CIDv1 whose codec and hash code are a byte each, as those of events and waiting CARs are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ShortCid {
    codes: [u8; 2],
    digest: [u8; 32],
}
fields!(ShortCid: codes, digest);

impl ShortCid {
    pub fn of(cid: &Cid) -> Self {
        let digest = cid.hash().digest().first_chunk().copied().unwrap_or_default();
        ShortCid { codes: [cid.codec() as u8, cid.hash().code() as u8], digest }
    }

    pub fn cid(&self) -> Cid {
        let [codec, hash] = self.codes.map(u64::from);
        Cid::new_v1(codec, Multihash::wrap(hash, &self.digest).unwrap_or_default())
    }
}
