//! Reading one bundle from several copies that are damaged in different places.

use std::{ops::Range, path::PathBuf, sync::Arc};

use super::{
    Bundle, bundle_name,
    footer::Footer,
    frames,
    locate::find_volumes,
    reader::{no_footer, read_root},
    volumes::{Patch, Volumes},
};
use crate::base::{Error, Progress, Result};

const SECTOR: u64 = 512;
const PIECE: u64 = 1 << 20;
/// Every choice between two copies is tried for up to this many differing stretches of one blob.
const MOST_STRETCHES: usize = 8;

impl Bundle {
    /// Opens the first of `paths`, and takes each damaged part from the others.
    pub fn open_copies(paths: &[PathBuf], folders: &[PathBuf], progress: &Progress) -> Result<Self> {
        let mut copies = Vec::new();
        for path in paths {
            let volumes = Arc::new(find_volumes(path, folders)?.without_padding());
            copies.push((bundle_name(path), Footer::read(&volumes), volumes));
        }
        let footers: Vec<_> = copies.iter().filter_map(|(_, footer, _)| footer.clone()).collect();
        if footers.iter().any(|footer| footer.root != footers[0].root) {
            return Err(Error::input("those are not copies of one bundle"));
        }
        // The others may have been cut short.
        let Some(first) = copies.iter().position(|(_, footer, _)| footer.is_some()) else {
            return Err(no_footer(&copies[0].2, &copies[0].0));
        };
        let (path, _, volumes) = copies.remove(first);
        let (footer, others): (_, Vec<_>) = (&footers[0], copies.iter().map(|copy| copy.2.clone()).collect());

        let root = footer.offset.saturating_sub(frames::root_section_length(footer.root.size));
        let has_root = || read_root(&volumes, footer).is_some();
        mend(&volumes, &others, root..footer.offset, &has_root);
        let mut bundle = Self::read(path, volumes.clone(), None)?;
        bundle.copies = copies.into_iter().map(|(path, ..)| path).collect();
        bundle.mend_rest(&others, root, progress)?;
        Ok(bundle)
    }

    fn mend_rest(&self, others: &[Arc<Volumes>], root: u64, progress: &Progress) -> Result<()> {
        let damage = self.damage(progress)?;
        for (entry, &offset) in self.root.entries.iter().zip(&self.offsets) {
            if damage.blobs.contains(&entry.blob.digest) {
                let is_intact = || self.is_intact(entry, offset).unwrap_or(false);
                mend(&self.volumes, others, offset..offset + entry.length(), &is_intact);
            }
        }
        if damage.container {
            let trailer = root - self.root.trailer.size;
            mend(&self.volumes, others, trailer..self.footer.offset, &|| self.container_is_intact());
        }
        Ok(())
    }

    /// The signature that lies beside one of the other copies.
    pub(super) fn signature_of_copy(&self) -> Option<PathBuf> {
        self.copies.iter().map(|copy| super::signature::path_for(copy)).find(|path| path.exists())
    }
}

/// Patches `range` from the other copies until `is_intact` holds, and leaves it as it was if nothing helps.
fn mend(volumes: &Volumes, others: &[Arc<Volumes>], range: Range<u64>, is_intact: &dyn Fn() -> bool) {
    if is_intact() {
        return;
    }
    for other in others {
        let stretches = differences(volumes, other, range.clone());
        let count = stretches.len();
        let likely = [stretches.iter().map(|(_, is_blank)| *is_blank).collect(), vec![true; count]];
        let subsets = if count <= MOST_STRETCHES { 1..1_u32 << count } else { 0..0 };
        let subsets = subsets.map(|bits| (0..count).map(|at| bits >> at & 1 == 1).collect::<Vec<_>>());
        for choice in likely.into_iter().chain(subsets).filter(|choice| choice.contains(&true)) {
            let taken = stretches.iter().zip(choice).filter(|(_, is_taken)| *is_taken);
            let patches = taken.map(|((range, _), _)| Patch { range: range.clone(), from: other.clone() });
            if volumes.try_patches(patches.collect(), is_intact) {
                return;
            }
        }
    }
}

/// The stretches that `other` can read and has otherwise. Each says whether ours is blank or cannot be read there,
/// which is how failed media look.
fn differences(ours: &Volumes, other: &Volumes, range: Range<u64>) -> Vec<(Range<u64>, bool)> {
    let read = |piece: &Range<u64>| {
        [ours, other].map(|copy| copy.read_vec(piece.start, (piece.end - piece.start) as usize).ok())
    };
    let mut stretches = Vec::<(Range<u64>, bool)>::new();
    for piece in cut(range, PIECE) {
        if matches!(read(&piece), [Some(a), Some(b)] if a == b) {
            continue;
        }
        for sector in cut(piece, SECTOR) {
            let [own, theirs] = read(&sector);
            if theirs.is_none() || own == theirs {
                continue;
            }
            let is_blank = own.is_none_or(|bytes| bytes.iter().all(|byte| *byte == 0));
            match stretches.last_mut() {
                Some((last, was_blank)) if last.end == sector.start && *was_blank == is_blank => {
                    last.end = sector.end;
                }
                _ => stretches.push((sector, is_blank)),
            }
        }
    }
    stretches
}

/// The pieces of a range, cut at the multiples of `size`.
fn cut(range: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    (range.start / size..range.end.div_ceil(size))
        .map(move |number| (number * size).max(range.start)..((number + 1) * size).min(range.end))
}
