//! The skippable frame at the very end, from which a reader finds the root.

use bytes::{Buf, BufMut};

use super::volumes::{MOST_VOLUMES, Volumes};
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
