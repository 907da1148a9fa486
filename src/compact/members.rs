//! Finds what a file holds inside: the members of zips and tars, gzip and xz streams, and compressed ELF sections.
//!
//! Members are found by their own headers, so a wrapper such as a jmod, a Debian package or an rpm needs no parser,
//! and neither does a part of a file. A wrong find costs only size.

use std::ops::Range;

use memchr::memmem;

use super::{
    deflate::{self, Inflater},
    elf::{Elf, field},
    finder::Finder,
    split::{Cut, Splitter},
    xz,
};

pub(crate) const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

/// A smaller member that is not compressed is better left where it is.
const SMALLEST_STORED: usize = 32 << 10;
/// A shorter stream costs more to describe than it can gain.
const SHORTEST_STREAM: usize = 48;
/// Bounds the memory for one file's list. Later members stay closed.
const MEMBER_LIMIT: usize = 200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Packing {
    Stored,
    Zip,
    Gzip,
    Section,
    /// The member is the whole stream.
    Xz,
}

impl Packing {
    /// The finder for the usual writer: the JDK and Python, `gzip -9`, and Go's linker.
    pub(crate) fn likely_finder(self) -> Finder {
        match self {
            Self::Gzip => Finder::Zlib9,
            Self::Section => Finder::Go1,
            _ => Finder::Zlib6,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Member {
    pub name: Vec<u8>,
    pub packing: Packing,
    /// Without any header or trailer.
    pub range: Range<usize>,
    /// Of its text.
    pub len: usize,
}

/// The members of `file`, ascending and apart. None has more than `largest` bytes of text, and the search decodes no
/// more than `allowance` in all.
pub(crate) fn members(file: &[u8], largest: usize, allowance: usize) -> Vec<Member> {
    let mut search = Search { file, largest, allowance, inflater: None, found: Vec::new() };
    if file.starts_with(b"\x7fELF") {
        search.sections();
    } else if file.get(257..262) == Some(b"ustar") {
        search.tar();
    } else {
        search.headers();
    }
    search.found
}

struct Search<'a> {
    file: &'a [u8],
    largest: usize,
    allowance: usize,
    /// Most files have no use for one.
    inflater: Option<Inflater>,
    found: Vec<Member>,
}

impl Search<'_> {
    fn end(&self) -> usize {
        self.found.last().map_or(0, |member| member.range.end)
    }

    fn sections(&mut self) {
        for section in Elf::parse(self.file).map(|elf| elf.sections).unwrap_or_default() {
            let bytes = &self.file[section.range.clone()];
            // Each is followed by zlib's own two bytes.
            let header = match bytes {
                [1, 0, 0, 0, ..] if section.is_compressed() => 24,
                [b'Z', b'L', b'I', b'B', ..] if section.name.starts_with(b".zdebug") => 12,
                _ => continue,
            };
            self.stream(section.name, Packing::Section, section.range.start + header + 2);
        }
    }

    fn tar(&mut self) {
        let (mut splitter, mut at) = (Splitter::new(self.file.len(), b""), 0);
        let mut note = |cut: Cut| {
            let (Cut::Glue(bytes) | Cut::Piece(_, bytes)) = cut;
            let is_packed = bytes.starts_with(deflate::MAGIC) || bytes.starts_with(ZIP_MAGIC);
            if let Cut::Piece(name, _) = cut
                && !name.path.is_empty()
                && (bytes.len() >= SMALLEST_STORED || is_packed)
            {
                let (name, len) = (name.path.to_vec(), bytes.len());
                self.found.push(Member { name, packing: Packing::Stored, range: at..at + len, len });
            }
            at += bytes.len();
            Ok(())
        };
        splitter.push(self.file, &mut note).expect("noting cannot fail");
    }

    fn headers(&mut self) {
        let file = self.file;
        let magics = [ZIP_MAGIC, deflate::MAGIC, xz::MAGIC];
        let mut next = magics.map(|magic| memmem::find(file, magic));
        while let Some(at) = next.iter().flatten().copied().min()
            && self.allowance > 0
            && self.found.len() < MEMBER_LIMIT
        {
            // Even a header that leads nowhere has a price, or a file of them would take for ever.
            self.allowance = self.allowance.saturating_sub(256);
            if file[at..].starts_with(ZIP_MAGIC) {
                self.zip_member(at);
            } else if file[at..].starts_with(xz::MAGIC) {
                self.xz(at);
            } else if let Some(header) = deflate::header_length(&file[at..file.len().min(at + 1024)]) {
                self.stream(b"", Packing::Gzip, at + header);
            }
            let from = self.end().max(at + 1);
            for (next, magic) in next.iter_mut().zip(magics) {
                if next.is_some_and(|next| next < from) {
                    *next = memmem::find(&file[from..], magic).map(|found| from + found);
                }
            }
        }
    }

    fn zip_member(&mut self, at: usize) -> Option<()> {
        let short = |offset| field::<2>(self.file, at + offset).map(|number| number as usize);
        let name = self.file.get(at + 30..at + 30 + short(26)?)?;
        let start = at + 30 + name.len() + short(28)?;
        let name = &name[..name.len().min(256)];
        let len = field::<4>(self.file, at + 18)? as usize;
        match short(8)? {
            0 if len >= SMALLEST_STORED && start + len <= self.file.len() => {
                let range = start..start + len;
                self.found.push(Member { name: name.to_vec(), packing: Packing::Stored, range, len });
            }
            8 => self.stream(name, Packing::Zip, start),
            _ => {}
        }
        Some(())
    }

    fn xz(&mut self, at: usize) {
        let stream = xz::Stream::parse(&self.file[at..]);
        let Some(stream) = stream.filter(|stream| stream.window() <= (self.largest / 6).max(1 << 20)) else {
            self.allowance = self.allowance.saturating_sub(64 << 10);
            return;
        };
        let len = stream.text_len();
        if len <= self.largest.min(self.allowance) {
            self.found.push(Member {
                name: Vec::new(),
                packing: Packing::Xz,
                range: at..at + stream.len,
                len,
            });
        }
        self.allowance = self.allowance.saturating_sub(len);
    }

    /// Takes the DEFLATE stream at `start`, if there is one.
    fn stream(&mut self, name: &[u8], packing: Packing, start: usize) {
        let Some(input) = self.file.get(start..).filter(|_| start >= self.end()) else { return };
        let (mut len, most) = (0, self.largest.min(self.allowance));
        let inflater = self.inflater.get_or_insert_default();
        let packed = inflater.run(input, |text| {
            len += text.len();
            len <= most
        });
        self.allowance = self.allowance.saturating_sub(len.max(inflater.consumed()));
        if let Some(packed) = packed.filter(|packed| *packed >= SHORTEST_STREAM) {
            self.found.push(Member { name: name.to_vec(), packing, range: start..start + packed, len });
        }
    }
}
