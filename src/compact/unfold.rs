//! Takes apart the files that hold others: into a shell, their members' text, and the records that rebuild those.
//!
//! In an update only the members that changed are opened, on both sides. The others stay in the shell, whose patch
//! copies them from the old file as they are.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use super::{
    Policy,
    base::{Base, is_fit_base},
    deflate,
    graph::{Class, Fresh, Graph, Origin, Slice},
    likeness::Sketch,
    members::{Member, Packing, members},
    split::{Name, without_digits},
    spool::Spool,
    step::{Operation, STEP_LIMIT},
    xz,
};
use crate::base::{Blob, Digest, Result};

/// How many files deep the search goes, below a blob's own gzip and tar.
const DEPTH: usize = 4;
/// All that comes out of a file, at every depth, is at most this many times its size, plus `GRACE`.
const EXPANSION: usize = 40;
const GRACE: usize = 1 << 20;
/// A member with this much text is a piece of its own, which can be shared. Smaller ones go in groups.
const ALONE: usize = 256 << 10;
/// Streams have no names, so a file can hold very many that are all namesakes. Only so many are compared.
const NAMESAKES: usize = 4096;
const GROUP: usize = 32 << 20;
/// With no earlier version, zstd gains too little on a smaller gzip stream to pay for the time.
const SMALLEST_NEW_GZIP: usize = 1 << 20;

pub(crate) struct Unfolding<'a> {
    pub base: &'a Base,
    pub spool: &'a Spool,
    pub policy: Policy,
}

/// One file, taken apart.
#[derive(Default)]
struct Unfolded {
    /// The slices that make the file.
    slices: Vec<Slice>,
    origins: Vec<(Blob, Origin)>,
    shell: Option<Fresh>,
    texts: Vec<Fresh>,
}

/// An earlier version of a file.
struct Old {
    content: Blob,
    bytes: Vec<u8>,
    /// Those that the new file does not have as they are.
    members: Vec<Member>,
    by_name: HashMap<Vec<u8>, Vec<usize>>,
}

impl Unfolding<'_> {
    /// Gives the files that remain once all are unfolded.
    pub(crate) fn run(&self, files: Vec<Fresh>, graph: &mut Graph) -> Result<Vec<Fresh>> {
        let mut leaves = Vec::new();
        let mut round: Vec<_> = files.into_iter().map(|file| (allowance(file.content), file)).collect();
        for _ in 0..DEPTH {
            let unfolded =
                round.par_iter().with_max_len(1).map(|(allowance, file)| self.unfold(file, *allowance));
            let unfolded = unfolded.collect::<Result<Vec<_>>>()?;
            for ((allowance, file), unfolded) in std::mem::take(&mut round).into_iter().zip(unfolded) {
                let Some(Unfolded { slices, origins, shell, texts }) = unfolded else {
                    leaves.push(file);
                    continue;
                };
                graph.replace(file.content, Origin::Made(Operation::Join, vec![slices]));
                for (piece, origin) in origins {
                    // An xz file is its own only member.
                    if piece == file.content && shell.as_ref().is_some_and(|shell| shell.content.size == 0) {
                        graph.replace(piece, origin);
                    } else {
                        graph.add(piece, origin);
                    }
                }
                leaves.extend(shell.filter(|shell| self.is_new(shell, graph)));
                let used: usize = texts.iter().map(|text| text.content.size as usize).sum();
                for text in texts.into_iter().filter(|text| self.is_new(text, graph)) {
                    let share = allowance.saturating_sub(used) / used.max(1) * text.content.size as usize;
                    round.push((share, text));
                }
            }
        }
        leaves.extend(round.into_iter().map(|(_, file)| file));
        Ok(leaves)
    }

    fn is_new(&self, file: &Fresh, graph: &mut Graph) -> bool {
        let held = self.base.holding(&file.content.digest);
        let origin = held.map_or_else(|| Origin::Carried(Class::File(file.name.clone())), Origin::Held);
        graph.add(file.content, origin) && held.is_none()
    }

    fn unfold(&self, file: &Fresh, allowance: usize) -> Result<Option<Unfolded>> {
        let bytes = self.spool.read(&[file.content])?;
        let mut found = members(&bytes, self.policy.piece, allowance);
        if found.is_empty() {
            return Ok(None);
        }
        let old = file.old.map(|old| self.compare(old, &bytes, &mut found)).transpose()?;
        let old = old.filter(|old| !old.members.is_empty());
        if old.is_none() && self.policy.must_gain {
            found.retain(|member| member.packing != Packing::Gzip || member.range.len() >= SMALLEST_NEW_GZIP);
        }
        let (mut unfolded, mut opened) = (Unfolded::default(), Vec::new());
        for group in groups(&found, GROUP.min(self.policy.piece)) {
            let Some(packed) = self.open(file, &bytes, &group, old.as_ref(), &mut unfolded)? else {
                continue;
            };
            let mut start = 0;
            for member in group {
                opened.push((member, Slice::new(packed, start, member.range.len())));
                start += member.range.len();
            }
        }
        if opened.is_empty() {
            return Ok(None);
        }
        opened.sort_by_key(|(member, _)| member.range.start);
        self.make_shell(file, bytes, &opened, &mut unfolded)?;
        Ok(Some(unfolded))
    }

    /// Opens the old file, and drops from both lists the members that are the same in both.
    fn compare(&self, content: Blob, new: &[u8], found: &mut Vec<Member>) -> Result<Old> {
        let bytes = self.spool.read(&[content])?;
        let mut members = members(&bytes, self.policy.piece, allowance(content));
        let digests = |file: &[u8], members: &[Member]| -> Vec<Digest> {
            members.iter().map(|member| Digest::of(&file[member.range.clone()])).collect()
        };
        let (ours, theirs) = (digests(new, found), digests(&bytes, &members));
        for (members, own, other) in [(found, &ours, &theirs), (&mut members, &theirs, &ours)] {
            let (other, mut own) = (HashSet::<&Digest>::from_iter(other), own.iter());
            members.retain(|_| own.next().is_some_and(|digest| !other.contains(digest)));
        }
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (number, member) in members.iter().enumerate() {
            by_name.entry(without_digits(&member.name)).or_default().push(number);
        }
        Ok(Old { content, bytes, members, by_name })
    }

    /// Opens some members, if that is proven and pays. Gives their packed bytes, end to end, as a piece.
    fn open(
        &self,
        file: &Fresh,
        bytes: &[u8],
        group: &[&Member],
        old: Option<&Old>,
        unfolded: &mut Unfolded,
    ) -> Result<Option<Blob>> {
        let earlier = old.map(|old| (old, old.earlier(group, self.policy.piece)));
        let earlier = earlier.and_then(|(old, members)| old.open(&members));
        let packed = gather(bytes, group);
        let (piece, content) = if group[0].packing == Packing::Stored {
            let piece = self.spool.add(&packed)?;
            (piece, piece)
        } else {
            let old_text = earlier.as_ref().map(|(text, _)| &text[..]);
            let Some((operation, [text, records])) = self.unpack(&packed, group, old_text) else {
                return Ok(None);
            };
            let (piece, text, records) =
                (self.spool.add(&packed)?, self.spool.add(&text)?, self.spool.add(&records)?);
            unfolded.origins.push((records, Origin::Carried(Class::Records)));
            unfolded.origins.push((piece, Origin::made(operation, &[&[text], &[records]])));
            (piece, text)
        };
        let mut old = None;
        if let Some((text, origin)) = earlier {
            unfolded.origins.push((*old.insert(self.spool.add(&text)?), origin));
        }
        let name = Name { path: [&file.name.path[..], b"/", &group[0].name].concat().into(), piece: 0 };
        unfolded.texts.push(Fresh { content, name, old });
        Ok(Some(piece))
    }

    /// The operation that packs the members again, and its inputs: their text and their records.
    fn unpack(
        &self,
        packed: &[u8],
        group: &[&Member],
        old_text: Option<&[u8]>,
    ) -> Option<(Operation, [Vec<u8>; 2])> {
        let (packing, len) = (group[0].packing, group.iter().map(|member| member.len).sum());
        if packing == Packing::Xz {
            // Only a patch beats xz, and both sides pay for it with the time that xz takes.
            let old = Sketch::of(old_text?);
            let text = xz::decode(packed, len).ok()?;
            let own = Sketch::of(&text);
            if own.without(&old).len() > own.len() - own.len() / 8 {
                return None;
            }
            let record = xz::proven_record(packed, &text)?;
            return Some((Operation::Xz, [text, record]));
        }
        let [text, records] = deflate::open_all(packed, len, self.policy.segment, packing.likely_finder())?;
        // zstd gains about a fifth on the text alone, and a patch much more.
        let gain = packed.len() / if old_text.is_some() { 2 } else { 6 };
        let pays = !self.policy.must_gain || zstd::bulk::compress(&records, 1).ok()?.len() <= gain;
        (pays && records.len() as u64 <= STEP_LIMIT).then_some((Operation::Deflate, [text, records]))
    }

    /// Takes the opened members out of the file, and says how to put it together again.
    fn make_shell(
        &self,
        file: &Fresh,
        mut bytes: Vec<u8>,
        opened: &[(&Member, Slice)],
        unfolded: &mut Unfolded,
    ) -> Result<()> {
        // A program keeps its offsets, so that a patch can still find its code.
        let keeps_offsets = opened[0].0.packing == Packing::Section;
        let (mut gaps, mut kept, mut end) = (Vec::new(), 0, 0);
        let last = bytes.len()..bytes.len();
        for range in opened.iter().map(|(member, _)| &member.range).chain([&last]) {
            bytes.copy_within(end..range.start, kept);
            gaps.push((kept, range.start - end));
            kept += range.start - end;
            if keeps_offsets {
                bytes[range.clone()].fill(0);
                kept += range.len();
            }
            end = range.end;
        }
        let shell = self.spool.add(&bytes[..kept])?;
        for (number, (start, len)) in gaps.into_iter().enumerate() {
            unfolded.slices.push(Slice::new(shell, start, len));
            unfolded.slices.extend(opened.get(number).map(|(_, slice)| *slice));
        }
        unfolded.shell = Some(Fresh { content: shell, ..file.clone() });
        Ok(())
    }
}

fn allowance(file: Blob) -> usize {
    file.size as usize * EXPANSION + GRACE
}

fn gather(file: &[u8], members: &[&Member]) -> Vec<u8> {
    Vec::from_iter(members.iter().map(|member| &file[member.range.clone()])).concat()
}

fn is_alone(member: &Member) -> bool {
    member.len >= ALONE || member.packing != Packing::Zip
}

/// The members that are opened together. A group has at most `limit` bytes of text.
fn groups(members: &[Member], limit: usize) -> Vec<Vec<&Member>> {
    let (mut groups, mut group, mut len) = (Vec::new(), Vec::new(), 0);
    for member in members {
        if is_alone(member) {
            groups.push(vec![member]);
            continue;
        }
        if len + member.len > limit && !group.is_empty() {
            groups.push(std::mem::take(&mut group));
            len = 0;
        }
        group.push(member);
        len += member.len;
    }
    groups.extend((!group.is_empty()).then_some(group));
    groups
}

impl Old {
    /// The text of some members, and how the far side makes it.
    fn open(&self, members: &[&Member]) -> Option<(Vec<u8>, Origin)> {
        let operation = match members.first()?.packing {
            Packing::Stored => Operation::Join,
            Packing::Xz => Operation::Unxz,
            Packing::Zip | Packing::Gzip | Packing::Section => Operation::Inflate,
        };
        let len = members.iter().map(|member| member.len).sum();
        let text = operation.run(vec![gather(&self.bytes, members)], len).ok()?;
        let slice = |member: &&Member| Slice::new(self.content, member.range.start, member.range.len());
        let origin = match operation {
            Operation::Join => Origin::Within(slice(&members[0])),
            _ => Origin::Made(operation, vec![members.iter().map(slice).collect()]),
        };
        Some((text, origin))
    }

    /// The members that `group` most likely comes from, with at most `limit` bytes of text. They are packed alike.
    fn earlier(&self, group: &[&Member], limit: usize) -> Vec<&Member> {
        if is_alone(group[0]) {
            return Vec::from_iter(self.nearest(group[0]));
        }
        let names: HashSet<_> = group.iter().map(|member| without_digits(&member.name)).collect();
        let mut numbers: Vec<_> = names.iter().filter_map(|name| self.by_name.get(name)).flatten().collect();
        numbers.sort_unstable();
        let namesakes = numbers.into_iter().map(|number| &self.members[*number]);
        let mut len = 0;
        let fits = |old: &&Member| {
            len += old.len;
            len <= limit
        };
        namesakes.filter(|old| old.packing == Packing::Zip).take_while(fits).collect()
    }

    fn nearest(&self, new: &Member) -> Option<&Member> {
        let distance = |old: &&Member| (old.name != new.name, old.len.abs_diff(new.len));
        let namesakes = self.by_name.get(&without_digits(&new.name)).into_iter().flatten().take(NAMESAKES);
        let namesakes = namesakes.map(|number| &self.members[*number]);
        let namesake =
            namesakes.filter(|old| is_fit_base(old.len as u64, new.len as u64)).min_by_key(distance);
        if namesake.is_some() || new.len < ALONE {
            return namesake;
        }
        // A name may hold a hash of the content, so a large member makes do with one of about its size.
        self.members.iter().filter(|old| old.len.abs_diff(new.len) < new.len / 4).min_by_key(distance)
    }
}
