//! Finds the shape of a program, and pairs the functions of two Go programs by name.
//!
//! Only making a patch uses this, so it may change freely.

use std::{collections::HashMap, ops::Range};

use memchr::memmem;

use super::{
    matcher::Span,
    shape::{Content, REGION_LIMIT, Region, Shape, TABLES},
};
use crate::compact::elf::{AARCH64, Elf, X86_64, field};

/// The sections that other programs' offsets count from.
const SECTIONS: [&[u8]; TABLES] =
    [b".debug_str", b".debug_loclists", b".debug_rnglists", b".debug_line", b".strtab", b".dynstr"];

pub(super) fn shape(file: &[u8]) -> Shape {
    let mut shape = Shape { len: file.len(), ..Shape::default() };
    let Some(elf) = Elf::parse(file) else { return shape };
    for section in elf.sections.iter().filter(|section| section.is_loaded()) {
        let content = match elf.machine {
            X86_64 if section.is_code() => Content::X86,
            AARCH64 if section.is_code() => Content::Arm64,
            _ => Content::Data,
        };
        let next = Region { range: section.range.clone(), address: section.address as u32, content };
        let bias = |region: &Region| region.address.wrapping_sub(region.range.start as u32);
        match shape.regions.last_mut() {
            Some(last) if last.content == content && bias(last) == bias(&next) => {
                last.range.end = next.range.end
            }
            _ => shape.regions.push(next),
        }
    }
    shape.regions.truncate(REGION_LIMIT);
    shape.tables = match GoTables::find(file, &shape) {
        Some(go) => go.starts(file, &shape),
        None => SECTIONS.map(|name| {
            let section = elf.sections.iter().find(|section| section.name == name);
            section.map_or(0, |section| section.range.start as u32)
        }),
    };
    shape
}

/// The offsets of the tables that Go 1.18 and later keep about their functions.
struct GoTables {
    header: usize,
    count: usize,
    names: usize,
    counters: usize,
    functions: usize,
}

impl GoTables {
    fn find(file: &[u8], shape: &Shape) -> Option<Self> {
        let data = shape.regions.iter().filter(|region| region.content == Content::Data);
        let mut marks = data.flat_map(|region| {
            let found = memmem::find_iter(&file[region.range.clone()], b"\xff\xff\xff\0\0");
            found.filter_map(|at| (region.range.start + at).checked_sub(1))
        });
        marks.find_map(|header| {
            let [0xf0 | 0xf1, .., 1 | 4, 8] = file.get(header..header + 8)? else { return None };
            let number = |word: usize| field::<8>(file, header + 8 * word).map(|number| number as usize);
            let offset = |word| header.checked_add(number(word)?).filter(|offset| *offset < file.len());
            let (count, names, counters, functions) = (number(1)?, offset(4)?, offset(7)?, offset(8)?);
            let is_sound = header < names && names < counters && counters < functions;
            (is_sound && count < (file.len() - functions) / 8).then_some(Self {
                header,
                count,
                names,
                counters,
                functions,
            })
        })
    }

    fn starts(&self, file: &[u8], shape: &Shape) -> [u32; TABLES] {
        // The runtime's description of the module starts with pointers to the header and the names.
        let pointer = |offset| u64::from(shape.address_of(offset).unwrap_or(0)).to_le_bytes();
        let module = memmem::rfind(file, &[pointer(self.header), pointer(self.names)].concat());
        let from_module = |word: usize| shape.offset_of(field::<4>(file, module? + 8 * word)? as u32);
        let [text, types, function_data] = [22, 37, 40].map(|word| from_module(word).unwrap_or(0));
        [self.counters, function_data, types, self.names, text, self.functions].map(|offset| offset as u32)
    }

    fn function<'a>(&self, file: &'a [u8], number: usize) -> Option<Function<'a>> {
        let entry = self.functions + 8 * number;
        let record = self.functions + field::<4>(file, entry + 4)? as usize;
        let name = file.get(self.names + field::<4>(file, record + 4)? as usize..)?;
        let name = &name[..memchr::memchr(0, &name[..name.len().min(4096)])?];
        let offsets = field::<4>(file, record + 28)? + field::<1>(file, record + 43)?;
        let record = record..record + (44 + 4 * offsets as usize).next_multiple_of(8);
        (record.end <= file.len()).then_some(Function { name, entry: entry..entry + 8, record })
    }
}

struct Function<'a> {
    name: &'a [u8],
    /// Its place in the sorted list, and what that points to.
    entry: Range<usize>,
    record: Range<usize>,
}

/// Spans that copy each Go function's entries from the function of the same name in `old`, whose files lie end to end.
/// Nearly every word of these changes, so no search by content finds them. They are ascending and apart.
pub(super) fn function_spans(old: &[u8], shapes: &[Shape], new: &[u8], shape: &Shape) -> Vec<Span> {
    let Some(tables) = GoTables::find(new, shape) else { return Vec::new() };
    let (mut by_name, mut start) = (HashMap::new(), 0);
    for shape in shapes {
        let file = &old[start..start + shape.len];
        if let Some(tables) = GoTables::find(file, shape) {
            let functions = (0..tables.count).filter_map(|number| tables.function(file, number));
            by_name.extend(functions.map(|function| (function.name, (start, function))));
        }
        start += shape.len;
    }
    let mut spans = Vec::new();
    for function in (0..tables.count).filter_map(|number| tables.function(new, number)) {
        let Some((start, earlier)) = by_name.get(function.name) else { continue };
        for (to, from) in [(&function.entry, &earlier.entry), (&function.record, &earlier.record)] {
            spans.push(Span { to: to.start, from: start + from.start, len: to.len().min(from.len()) });
        }
    }
    spans.sort_by_key(|span| span.to);
    spans.dedup_by(|next, last| {
        if next.to == last.end() && next.from == last.from + last.len {
            last.len += next.len;
        }
        next.to < last.end()
    });
    spans
}
