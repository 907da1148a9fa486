//! All the Packages indexes of a run. One pass notes where each stanza lies and which names it answers to.
//! The text stays on disk, and only the stanzas that a resolution touches are parsed.

use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    io::{BufRead, BufReader, Read, SeekFrom},
    ops::Range,
    sync::Arc,
};

use indexmap::IndexMap;

use super::{
    control::truth,
    package::{PRIORITIES, Package, pin_of},
    pins::PackagePin,
};
use crate::base::{Content, Error, Result};

const STANZA_LIMIT: usize = 4 << 20;

/// The fields that the pass reads. Those from `Package` on mention names, and stand in the order that apt reads them.
const FIELDS: [&str; 12] = [
    "Essential",
    "Priority",
    "Package",
    "Pre-Depends",
    "Depends",
    "Conflicts",
    "Breaks",
    "Recommends",
    "Suggests",
    "Replaces",
    "Enhances",
    "Provides",
];

/// Where an index comes from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Listing {
    pub repository: String,
    pub suite: String,
    pub component: String,
    /// `all` for an index that serves every architecture.
    pub architecture: String,
    pub priority: u16,
    /// What `package/name` can call the suite.
    pub suite_names: Vec<String>,
}

/// A stanza's place among all that were added.
pub(crate) type Id = usize;

pub(crate) struct Entry {
    index: usize,
    offset: u64,
    length: usize,
    /// Its name's place in the order of first mention, by which apt settles ties: the later one wins.
    pub seniority: usize,
    pub essential: bool,
    /// A place in [`PRIORITIES`].
    pub importance: u8,
    package: OnceCell<Box<Package>>,
}

struct Index {
    listing: Arc<Listing>,
    text: RefCell<Box<dyn Content>>,
}

#[derive(Default)]
pub(crate) struct Universe {
    indexes: Vec<Index>,
    entries: Vec<Entry>,
    /// Every name mentioned, with the stanzas that have it or provide it.
    names: IndexMap<Box<[u8]>, Vec<Id>>,
    /// By a name's place in `names`, the stanzas that depend on it with an upper bound.
    bounding: HashMap<usize, Vec<Id>>,
}

impl Universe {
    /// Adds an uncompressed index. Among equals, earlier indexes win.
    pub(crate) fn add(&mut self, listing: Listing, mut text: Box<dyn Content>) -> Result<()> {
        let mut reader = BufReader::with_capacity(256 << 10, &mut text);
        let (mut stanza, mut offset) = (Vec::new(), 0);
        let (mut values, mut field) = (<[Range<usize>; FIELDS.len()]>::default(), None);
        loop {
            let start = stanza.len();
            let count = (&mut reader).take(STANZA_LIMIT as u64).read_until(b'\n', &mut stanza)?;
            if stanza.len() >= STANZA_LIMIT {
                return Err(Error::failed("a stanza is over the limit of 4 MiB"));
            }
            match &stanza[start..] {
                b"" | b"\n" | b"\r\n" => {
                    self.note(
                        std::mem::take(&mut values).map(|range| stanza[range].trim_ascii()),
                        offset,
                        start,
                    );
                    if count == 0 {
                        break;
                    }
                    offset += stanza.len() as u64;
                    stanza.clear();
                    field = None;
                }
                [b' ' | b'\t', ..] => field.into_iter().for_each(|at: usize| values[at].end = stanza.len()),
                line => {
                    let name = &line[..memchr::memchr(b':', line).unwrap_or(0)];
                    field = FIELDS
                        .iter()
                        .position(|known| known.as_bytes().eq_ignore_ascii_case(name.trim_ascii_end()));
                    if let Some(at) = field {
                        values[at] = start + name.len() + 1..stanza.len();
                    }
                }
            }
        }
        self.indexes.push(Index { listing: Arc::new(listing), text: RefCell::new(text) });
        Ok(())
    }

    fn note(&mut self, values: [&[u8]; FIELDS.len()], offset: u64, length: usize) {
        let [essential, priority, name, relations @ .., provides] = values;
        if name.is_empty() {
            return;
        }
        let (id, seniority) = (self.entries.len(), self.mention(&name.to_ascii_lowercase()));
        self.names[seniority].push(id);
        for name in relations.into_iter().flat_map(names_in) {
            self.mention(name);
        }
        for name in relations[..2].iter().flat_map(|depends| bounded_names_in(depends)) {
            let at = self.mention(name);
            self.bounding.entry(at).or_default().push(id);
        }
        for provided in names_in(provides) {
            let at = self.mention(provided.split(|&byte| byte == b':').next().unwrap_or(provided));
            if self.names[at].last() != Some(&id) {
                self.names[at].push(id);
            }
        }
        let importance = PRIORITIES.iter().position(|known| known.as_bytes() == priority);
        self.entries.push(Entry {
            index: self.indexes.len(),
            offset,
            length,
            seniority,
            // apt counts itself as essential.
            essential: name == b"apt" || truth(&String::from_utf8_lossy(essential)) == Some(true),
            importance: importance.unwrap_or(PRIORITIES.len() - 1) as u8,
            package: OnceCell::new(),
        });
    }

    fn mention(&mut self, name: &[u8]) -> usize {
        self.names.get_index_of(name).unwrap_or_else(|| self.names.insert_full(name.into(), Vec::new()).0)
    }

    /// The stanzas that have this name or provide it.
    pub(super) fn answering_to(&self, name: &str) -> &[Id] {
        self.names.get(name.as_bytes()).map_or(&[], Vec::as_slice)
    }

    /// The stanzas that depend on this name with an upper bound, such as an exact version.
    pub(super) fn bounding(&self, name: &str) -> &[Id] {
        let stanzas = self.names.get_index_of(name.as_bytes()).and_then(|at| self.bounding.get(&at));
        stanzas.map_or(&[], Vec::as_slice)
    }

    /// The stanzas that have this name.
    pub(super) fn named(&self, name: &str) -> impl Iterator<Item = Id> {
        let seniority = self.names.get_index_of(name.as_bytes());
        self.answering_to(name)
            .iter()
            .copied()
            .filter(move |&id| Some(self.entries[id].seniority) == seniority)
    }

    pub(super) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub(super) fn listing(&self, id: Id) -> &Arc<Listing> {
        &self.indexes[self.entries[id].index].listing
    }

    pub(super) fn package(&self, id: Id) -> Result<&Package> {
        let cell = &self.entries[id].package;
        if let Some(package) = cell.get() {
            return Ok(package);
        }
        let package = self.read(id, Package::parse)?;
        Ok(cell.get_or_init(|| Box::new(package)))
    }

    pub(super) fn pin(&self, id: Id) -> Result<PackagePin> {
        self.read(id, |stanza| pin_of(stanza, &self.listing(id).component))
    }

    fn read<T>(&self, id: Id, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let entry = &self.entries[id];
        let Index { listing, text } = &self.indexes[entry.index];
        let mut bytes = vec![0; entry.length];
        let mut text = text.borrow_mut();
        text.seek(SeekFrom::Start(entry.offset))?;
        text.read_exact(&mut bytes)?;
        let stanza =
            String::from_utf8_lossy(&bytes).lines().flat_map(|line| [line, "\n"]).collect::<String>();
        parse(&stanza).map_err(|error| {
            let name = self.names.get_index(entry.seniority).map_or(&[][..], |(name, _)| name);
            let (name, Listing { repository, suite, .. }) = (name.escape_ascii(), &**listing);
            error.about(format!("the entry for {name} in {repository} {suite}"))
        })
    }
}

/// The names in a field of relations, without a full parse.
fn names_in(field: &[u8]) -> impl Iterator<Item = &[u8]> {
    field
        .split(|byte| matches!(byte, b',' | b'|'))
        .filter_map(|item| {
            item.trim_ascii_start().split(|byte| byte.is_ascii_whitespace() || *byte == b'(').next()
        })
        .filter(|name| !name.is_empty())
}

/// The names that a field of relations gives with `=`, `<<` or `<=`.
fn bounded_names_in(field: &[u8]) -> impl Iterator<Item = &[u8]> {
    let bounds = memchr::memchr_iter(b'(', field).filter(|at| matches!(field.get(at + 1), Some(b'=' | b'<')));
    bounds.filter_map(|at| {
        let item = field[..at].rsplit(|byte| matches!(byte, b',' | b'|')).next()?;
        item.trim_ascii().split(|&byte| byte == b':').next()
    })
}
