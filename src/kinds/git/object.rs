//! Object ids, and the little of commits and trees that walking a history needs.

use std::{
    cmp::Ordering,
    collections::{HashMap, HashSet},
    fmt,
    hash::{BuildHasherDefault, Hash, Hasher},
    str::FromStr,
};

use sha1::{Digest as _, Sha1};

use crate::base::{Error, Result};

/// A SHA-1 hash: the name of an object, or the checksum of a pack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Id(pub [u8; 20]);

impl Id {
    pub(super) fn from_hex(hex: &[u8]) -> Option<Self> {
        let mut id = Self::default();
        hex::decode_to_slice(hex, &mut id.0).ok().map(|()| id)
    }

    pub(super) fn from_hasher(hasher: Sha1) -> Self {
        Self(hasher.finalize().into())
    }
}

/// By their bytes. The first eight nearly always decide, and comparing them as a number takes no call.
impl Ord for Id {
    fn cmp(&self, other: &Self) -> Ordering {
        let start = |id: &Self| u64::from_be_bytes(id.0.as_chunks().0[0]);
        start(self).cmp(&start(other)).then_with(|| self.0.cmp(&other.0))
    }
}

impl PartialOrd for Id {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl FromStr for Id {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_hex(text.as_bytes())
            .ok_or_else(|| Error::input(format!("{text:?} is not a git id, which has 40 hex digits")))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl Hash for Id {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(&self.0[..8]);
    }
}

/// For ids and offsets, which are looked up once for every entry of every tree and need little mixing.
#[derive(Default)]
pub(super) struct QuickHasher(u64);

impl Hasher for QuickHasher {
    fn write(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(8) {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            self.0 = (self.0 ^ u64::from_le_bytes(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26);
        }
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

pub(super) type QuickMap<K, V> = HashMap<K, V, BuildHasherDefault<QuickHasher>>;
pub(super) type IdSet = HashSet<Id, BuildHasherDefault<QuickHasher>>;

/// The values are those that a pack uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Commit = 1,
    Tree = 2,
    Blob = 3,
    Tag = 4,
}

impl Kind {
    /// Gives the object's id once it has been fed the content.
    pub(crate) fn hasher(self, size: u64) -> Sha1 {
        let name = ["commit", "tree", "blob", "tag"][self as usize - 1];
        Sha1::new_with_prefix(format!("{name} {size}\0"))
    }
}

pub(super) struct Commit {
    pub tree: Id,
    pub parents: Vec<Id>,
    /// Zero where old tools wrote no usable date. It only orders a pack.
    pub time: i64,
}

impl Commit {
    pub(crate) fn parse(data: &[u8]) -> Option<Self> {
        let mut lines = data.split(|&byte| byte == b'\n').take_while(|line| !line.is_empty()).peekable();
        let tree = Id::from_hex(lines.next()?.strip_prefix(b"tree ")?)?;
        let mut parents = Vec::new();
        while let Some(line) = lines.next_if(|line| line.starts_with(b"parent ")) {
            parents.push(Id::from_hex(&line[7..])?);
        }
        // A line that is repeated costs a pack next to nothing, and a history keeps every parent in memory.
        if parents.len() > 2 {
            let mut seen = IdSet::default();
            parents.retain(|&parent| seen.insert(parent));
            parents.shrink_to_fit();
        }
        let time = lines
            .find(|line| line.starts_with(b"committer "))
            .and_then(|line| str::from_utf8(line.rsplit(|&byte| byte == b' ').nth(1)?).ok()?.parse().ok());
        Some(Self { tree, parents, time: time.unwrap_or(0) })
    }
}

/// The object that an annotated tag points to.
pub(super) fn tag_target(data: &[u8]) -> Option<Id> {
    Id::from_hex(data.strip_prefix(b"object ")?.get(..40)?)
}

pub(super) struct TreeEntry<'a> {
    /// `Commit` for a submodule.
    pub kind: Kind,
    pub name: &'a [u8],
    pub id: Id,
}

impl<'a> TreeEntry<'a> {
    /// The entries in the `data` of the tree `tree`.
    pub(super) fn all(tree: Id, mut data: &'a [u8]) -> impl Iterator<Item = Result<Self>> {
        std::iter::from_fn(move || {
            (!data.is_empty()).then(|| Self::take(&mut data).ok_or_else(|| malformed(tree)))
        })
    }

    /// Takes the first entry off what is left of a tree.
    fn take(rest: &mut &'a [u8]) -> Option<Self> {
        let digits = rest.iter().position(|&byte| byte == b' ')?;
        let mode = rest[..digits].iter().fold(0u32, |mode, digit| mode << 3 | u32::from(digit & 7));
        let named = &rest[digits + 1..];
        let (name, tail) = named.split_at(memchr::memchr(0, named)?);
        let (id, tail) = tail[1..].split_first_chunk()?;
        *rest = tail;
        let kind = match mode & 0o170_000 {
            0o040_000 => Kind::Tree,
            0o100_000 | 0o120_000 => Kind::Blob,
            _ => Kind::Commit,
        };
        Some(Self { kind, name, id: Id(*id) })
    }
}

pub(super) fn malformed(id: Id) -> Error {
    Error::failed(format!("the git object {id} is malformed"))
}

/// For an upstream repository that lacks part of its own history.
pub(crate) fn incomplete(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("its history is incomplete: {cause}"))
        .hint("name a full clone, or run `git fetch --unshallow` in this one")
}

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        Self::failed(error.message())
    }
}
