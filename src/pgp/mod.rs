//! OpenPGP: checking upstream's signatures, and signing the mirror's own indexes.

mod key;
mod keyring;
#[cfg(test)]
mod tests;

pub(crate) use key::{FIXED_DATE, SigningKey, key_changed};
pub(crate) use keyring::{Keyring, Signed, key_blocks};
