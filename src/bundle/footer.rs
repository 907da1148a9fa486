//! The skippable frame at the very end, from which a reader finds the root.

use std::ops::Range;

use bytes::{Buf, BufMut};

use super::volumes::{MOST_VOLUMES, Volume, Volumes};
use crate::base::{Blob, Digest};

const SKIPPABLE: u32 = 0x184d_2a53;
const MAGIC: &[u8; 8] = b"STOWAGE1";
/// From the root's digest to the end.
const FIXED: usize = 96;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Footer {
    /// Of each volume's bytes before the footer. Empty unless the bundle is split.
    pub volumes: Vec<Digest>,
    pub root: Blob,
    pub offset: u64,
    /// 0 unless the bundle is split.
    pub volume_size: u64,
}

impl Footer {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        bytes.put_u32_le(SKIPPABLE);
        bytes.put_u32_le((32 * self.volumes.len() + FIXED) as u32);
        bytes.extend(self.volumes.iter().chain([&self.root.digest]).flat_map(|digest| digest.0));
        bytes.extend([self.root.size, self.offset, self.volume_size].into_iter().flat_map(u64::to_le_bytes));
        bytes.extend(Digest::of(&bytes).0);
        bytes.extend(MAGIC);
        bytes
    }

    /// Of the whole bundle.
    pub(crate) fn bundle_length(&self) -> u64 {
        self.offset.saturating_add((8 + 32 * self.volumes.len() + FIXED) as u64)
    }

    /// What a volume of a split bundle should measure. It is 0 for a number that the bundle does not have.
    pub(crate) fn volume_length(&self, number: u64) -> u64 {
        self.bundle_length()
            .saturating_sub((number - 1).saturating_mul(self.volume_size))
            .min(self.volume_size)
    }

    /// `None` unless the volumes end with an intact footer.
    pub(crate) fn read(volumes: &Volumes) -> Option<Self> {
        Self::ending_at(volumes, volumes.length())
    }

    pub(crate) fn ending_at(volumes: &Volumes, end: u64) -> Option<Self> {
        let from_end = |length: usize| volumes.read_vec(end.checked_sub(length as u64)?, length).ok();
        let fixed = from_end(FIXED).filter(|fixed| fixed.ends_with(MAGIC))?;
        let (digest, mut numbers) = fixed.split_first_chunk()?;
        let root = Blob { digest: Digest(*digest), size: numbers.get_u64_le() };
        let (offset, volume_size) = (numbers.get_u64_le(), numbers.get_u64_le());
        let count = if volume_size == 0 { 0 } else { offset.div_ceil(volume_size) };
        let whole = from_end(8 + 32 * count.min(MOST_VOLUMES) as usize + FIXED)?;
        let digests = whole[8..whole.len() - FIXED].as_chunks().0.iter().map(|bytes| Digest(*bytes));
        let footer = Self { volumes: digests.collect(), root, offset, volume_size };
        (count <= MOST_VOLUMES && footer.to_bytes() == whole).then_some(footer)
    }
}

impl Volumes {
    /// Leaves out the blank bytes with which tape, `dd` or a disc has filled the last block of each file.
    pub(super) fn without_padding(mut self) -> Self {
        let Some(last) = self.list.last() else { return self };
        let end = self.end_of_data(last.range.clone());
        let fixed = end.checked_sub(FIXED as u64).and_then(|start| self.read_vec(start, FIXED).ok());
        let Some(fixed) = fixed.filter(|fixed| fixed.ends_with(MAGIC)) else { return self };
        let volume_size = (&fixed[48..]).get_u64_le();
        let mut lengths = Vec::new();
        for Volume { range, .. } in &self.list[..self.list.len() - 1] {
            let stated_end = range.start.saturating_add(volume_size).min(range.end);
            let is_padded = volume_size > 0 && self.end_of_data(stated_end..range.end) == stated_end;
            lengths.push(if is_padded { stated_end } else { range.end } - range.start);
        }
        lengths.push(end - last.range.start);
        self.set_lengths(&lengths);
        self
    }

    /// Where the blank bytes at the end of `range` begin. Flash memory is blank when all its bits are set.
    fn end_of_data(&self, Range { start, mut end }: Range<u64>) -> u64 {
        while end > start {
            let from = end.saturating_sub(64 << 10).max(start);
            let Ok(bytes) = self.read_vec(from, (end - from) as usize) else { break };
            match bytes.iter().rposition(|byte| !matches!(byte, 0 | 0xff)) {
                Some(last) => return from + last as u64 + 1,
                None => end = from,
            }
        }
        end
    }
}
