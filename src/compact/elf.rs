//! Lists the sections of a 64-bit little-endian ELF file. What does not parse is left out.

use std::ops::Range;

pub(crate) const X86_64: u16 = 62;
pub(crate) const AARCH64: u16 = 183;

const NO_BITS: u32 = 8;
const SECTION_LIMIT: usize = 4096;

pub(crate) struct Elf<'a> {
    pub machine: u16,
    /// Those with bytes in the file, ascending and apart.
    pub sections: Vec<Section<'a>>,
}

pub(crate) struct Section<'a> {
    pub name: &'a [u8],
    pub range: Range<usize>,
    pub address: u64,
    flags: u64,
}

impl Section<'_> {
    pub(crate) fn is_loaded(&self) -> bool {
        self.flags & 2 != 0
    }

    pub(crate) fn is_code(&self) -> bool {
        self.flags & 4 != 0
    }

    pub(crate) fn is_compressed(&self) -> bool {
        self.flags & 0x800 != 0
    }
}

/// The little-endian number in the `N` bytes at `at`.
pub(crate) fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<u64> {
    let mut all = [0; 8];
    all[..N].copy_from_slice(bytes.get(at..)?.get(..N)?);
    Some(u64::from_le_bytes(all))
}

impl<'a> Elf<'a> {
    pub(crate) fn parse(file: &'a [u8]) -> Option<Self> {
        file.strip_prefix(b"\x7fELF\x02\x01")?;
        let count = (field::<2>(file, 60)? as usize).min(SECTION_LIMIT);
        let headers = file.get(field::<8>(file, 40)? as usize..)?.get(..count * 64)?;
        let range = |header: &[u8]| {
            let start = field::<8>(header, 24)? as usize;
            let range = start..start.checked_add(field::<8>(header, 32)? as usize)?;
            let is_held = field::<4>(header, 4)? as u32 != NO_BITS && range.end <= file.len();
            (is_held && !range.is_empty()).then_some(range)
        };
        let names = &file[range(headers.chunks(64).nth(field::<2>(file, 62)? as usize)?)?];
        let section = |header| {
            let name = names.get(field::<4>(header, 0)? as usize..)?;
            Some(Section {
                name: &name[..name.iter().take(256).position(|byte| *byte == 0)?],
                range: range(header)?,
                address: field::<8>(header, 16)?,
                flags: field::<8>(header, 8)?,
            })
        };
        let mut sections: Vec<_> = headers.chunks(64).filter_map(section).collect();
        sections.sort_by_key(|section| section.range.start);
        sections.dedup_by(|next, last| next.range.start < last.range.end);
        Some(Self { machine: field::<2>(file, 18)? as u16, sections })
    }
}
