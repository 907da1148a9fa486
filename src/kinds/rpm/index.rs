//! One repository's primary index and file lists. A single pass notes where each record lies and which names it
//! bears on. The text stays on disk, and only the records that a resolution touches are parsed in full.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::fs::FileExt,
    sync::OnceLock,
};

use super::{
    dependency::Dependency,
    package::{Location, Nevra, Relations},
    xml::{Element, records, unescaped},
};
use crate::{
    base::{Blob, Error, Result, Store},
    cache::Cache,
};

const UNPACKED_LIMIT: u64 = 16 << 30;

/// A metadata file in the cache, as upstream serves it.
#[derive(Clone)]
pub(super) struct Metadata {
    pub href: String,
    pub blob: Blob,
}

impl Metadata {
    pub(super) fn open(&self, cache: &Cache) -> Result<impl Read + use<>> {
        let mut file = BufReader::with_capacity(128 << 10, cache.open(self.blob)?);
        let reader: Box<dyn Read> = match file.fill_buf()? {
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(file)?),
            [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
            [0xfd, b'7', b'z', ..] => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(file)),
            [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(file)),
            _ => Box::new(file),
        };
        Ok(Limited { reader, left: UNPACKED_LIMIT })
    }

    pub(super) fn records(
        &self,
        cache: &Cache,
        name: &str,
        each: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        records(self.open(cache)?, name, each).map_err(|error| error.about(&self.href))
    }
}

struct Limited {
    reader: Box<dyn Read>,
    left: u64,
}

impl Read for Limited {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        let over = || Error::failed("it unpacks to more than the limit of 16 GiB");
        self.left = self.left.checked_sub(count as u64).ok_or_else(over)?;
        Ok(count)
    }
}

/// How a package bears on a name.
#[derive(Clone, Copy, Hash)]
pub(super) enum Link {
    Is,
    Provides,
    Obsoletes,
    RequiresExactly,
}

/// Two names may share a key, so whoever looks one up checks the package itself.
fn key(link: Link, name: &str) -> u32 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((link, name)) as u32
}

pub(super) struct Entry {
    pub nevra: Nevra,
    pub size: u64,
    pub has_supplements: bool,
    offset: u64,
    length: usize,
    relations: OnceLock<Box<Result<Relations>>>,
}

pub(super) struct Index {
    pub entries: Vec<Entry>,
    /// The paths that its packages depend on.
    pub required_paths: HashSet<String>,
    /// Keys with places in `entries`, sorted.
    links: Vec<(u32, u32)>,
    text: File,
}

impl Index {
    pub(super) fn read(primary: &Metadata, cache: &Cache) -> Result<Self> {
        let text = tempfile::tempfile_in(cache.scratch())?;
        let mut copy = io::BufWriter::with_capacity(256 << 10, text.try_clone()?);
        let mut index = Self { entries: Vec::new(), required_paths: HashSet::new(), links: Vec::new(), text };
        let mut offset = 0;
        primary.records(cache, "package", |record| {
            index
                .note(record, offset)
                .map_err(|error| error.about(format!("record {}", index.entries.len() + 1)))?;
            offset += record.len() as u64;
            Ok(copy.write_all(record)?)
        })?;
        copy.flush()?;
        index.links.sort_unstable();
        index.links.dedup();
        index.links.shrink_to_fit();
        Ok(index)
    }

    fn note(&mut self, bytes: &[u8], offset: u64) -> Result<()> {
        let text = lossy(bytes);
        let record = Element::parse(&text)?;
        let nevra = Nevra::of(&record)?;
        let place = self.entries.len() as u32;
        let mut link = |link, name: &str| self.links.push((key(link, name), place));
        link(Link::Is, &nevra.name);
        let format = record.child("format")?;
        format.items("provides").for_each(|entry| link(Link::Provides, &entry.attribute("name")));
        format.all("file").for_each(|file| link(Link::Provides, &file.text()));
        format.items("obsoletes").for_each(|entry| link(Link::Obsoletes, &entry.attribute("name")));
        for entry in format.items("requires").chain(format.items("recommends")) {
            let name = entry.attribute("name");
            if name.starts_with('/') {
                self.required_paths.insert(name.into_owned());
            } else if name.starts_with('(') && name.contains('/') {
                // One that cannot be read fails only a run that needs its package.
                let Ok(dependency) = Dependency::parse(&name) else { continue };
                dependency.each(&mut |it| {
                    self.required_paths.extend(it.name.starts_with('/').then(|| it.name.clone()))
                });
            } else if entry.attribute("flags") == "EQ" {
                link(Link::RequiresExactly, &name);
            }
        }
        self.entries.push(Entry {
            nevra,
            size: record.child("size")?.attribute("package").parse().unwrap_or(0),
            has_supplements: format.items("supplements").next().is_some(),
            offset,
            length: bytes.len(),
            relations: OnceLock::new(),
        });
        Ok(())
    }

    /// The places of the packages that may be so linked to `name`.
    pub(super) fn linked(&self, link: Link, name: &str) -> impl Iterator<Item = usize> + use<'_> {
        let key = key(link, name);
        let from = self.links.partition_point(|(other, _)| *other < key);
        self.links[from..]
            .iter()
            .take_while(move |(other, _)| *other == key)
            .map(|(_, place)| *place as usize)
    }

    pub(super) fn record(&self, place: usize) -> Result<String> {
        let entry = &self.entries[place];
        let mut bytes = vec![0; entry.length];
        self.text.read_exact_at(&mut bytes, entry.offset)?;
        Ok(lossy(&bytes).into_owned())
    }

    pub(super) fn location(&self, place: usize) -> Result<Location> {
        Location::of(&Element::parse(&self.record(place)?)?)
    }

    pub(super) fn relations(&self, place: usize) -> Result<&Relations, &Error> {
        let parse = || Box::new(self.record(place).and_then(|record| Relations::parse(&record)));
        self.entries[place].relations.get_or_init(parse).as_ref().as_ref()
    }

    /// Calls `each` with every record of the file lists, and the places of the packages that it describes.
    pub(super) fn file_lists(
        &self,
        lists: &Metadata,
        cache: &Cache,
        mut each: impl FnMut(&[usize], &[u8]) -> Result<()>,
    ) -> Result<()> {
        lists.records(cache, "package", |record| {
            // A record can list a hundred thousand files, and its start says whose they are.
            let head = match memchr::memmem::find(record, b"<file") {
                Some(end) => format!("{}</package>", lossy(&record[..end])),
                None => lossy(record).into_owned(),
            };
            let head = Element::parse(&head)?;
            let nevra = Nevra {
                name: head.attribute("name").into_owned(),
                version: super::dependency::Version::of(head.child("version")?),
                architecture: head.attribute("arch").into_owned(),
            };
            let places =
                self.linked(Link::Is, &nevra.name).filter(|&place| self.entries[place].nevra == nevra);
            each(&places.collect::<Vec<_>>(), record)
        })
    }

    /// The places of the packages that hold each of `paths`.
    pub(super) fn owners(
        &self,
        lists: &Metadata,
        cache: &Cache,
        paths: &HashSet<String>,
    ) -> Result<HashMap<String, Vec<usize>>> {
        let mut owners = HashMap::<_, Vec<_>>::new();
        self.file_lists(lists, cache, |places, record| {
            for path in paths_in(&lossy(record)).filter(|path| paths.contains(&**path)) {
                owners.entry(path.into_owned()).or_default().extend(places);
            }
            Ok(())
        })?;
        Ok(owners)
    }
}

/// Checking for UTF-8 is several times as fast as mending it, and old records seldom need that.
pub(super) fn lossy(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
}

/// The paths in a record of the file lists.
pub(super) fn paths_in(record: &str) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
    memchr::memmem::find_iter(record.as_bytes(), b"</file>").filter_map(|end| {
        let start = memchr::memrchr(b'>', &record.as_bytes()[..end])? + 1;
        Some(unescaped(&record[start..end]))
    })
}
