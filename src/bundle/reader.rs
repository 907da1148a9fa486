//! Reading a bundle in place.

use std::{
    collections::HashMap,
    io::Read,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Encoding, Entry, Root, bundle_name,
    entry_reader::EntryReader,
    footer::Footer,
    frames,
    locate::find_volumes,
    switch::Switch,
    volumes::{Volumes, volume_path},
};
use crate::{
    base::{Blob, Content, Digest, Error, METADATA_LIMIT, Result, Store, durable::Mode},
    release::Release,
};

pub struct Bundle {
    /// Without a volume's number.
    pub path: PathBuf,
    pub root: Root,
    /// What a signature covers.
    pub root_bytes: Vec<u8>,
    pub(super) volumes: Arc<Volumes>,
    pub(super) footer: Footer,
    /// Set if a run was stopped while it moved these files into place.
    pub(super) switch: Option<Switch>,
    /// Of each entry, and then of the trailer.
    pub(super) offsets: Vec<u64>,
    by_digest: HashMap<Digest, usize>,
    /// The other copies that mend this one.
    pub(super) copies: Vec<PathBuf>,
}

impl Bundle {
    /// `path` is the bundle or any of its volumes. More volumes may lie in `folders`.
    pub fn open(path: &Path, folders: &[PathBuf]) -> Result<Self> {
        let switch = Switch::pending(&bundle_name(path)).filter(|switch| switch.concerns(path));
        let volumes = Arc::new(match &switch {
            Some(switch) => Volumes::of(switch.volumes())?,
            None => find_volumes(path, folders)?.without_padding(),
        });
        Self::read(bundle_name(path), volumes, switch)
    }

    pub(super) fn read(path: PathBuf, volumes: Arc<Volumes>, switch: Option<Switch>) -> Result<Self> {
        let footer = Footer::read(&volumes).ok_or_else(|| no_footer(&volumes, &path))?;
        check_sizes(&volumes, &footer)?;
        if footer.root.size > METADATA_LIMIT {
            return Err(Error::failed(format!("{}: its root is over the limit of 512 MiB", path.display())));
        }
        let section =
            footer.offset.saturating_sub(frames::root_section_length(footer.root.size))..footer.offset;
        let Some(root_bytes) = read_root(&volumes, &footer) else {
            let culprits = damaged_volumes(&volumes, &footer, section);
            return Err(Error::failed(format!(
                "{}: its root is damaged, so no artifact can be used",
                path.display()
            ))
            .hint(send_again(&culprits, &path)));
        };
        let root = Root::parse(&root_bytes).map_err(|error| error.about(path.display()))?;
        let mut offsets = vec![0_u64];
        offsets.extend(root.entries.iter().scan(0_u64, |end, entry| {
            *end = end.saturating_add(entry.length());
            Some(*end)
        }));
        let by_digest: HashMap<_, _> = root.entries.iter().map(|entry| entry.blob.digest).zip(0..).collect();
        let filled = offsets[root.entries.len()].saturating_add(root.trailer.size);
        if filled != section.start || by_digest.len() != root.entries.len() {
            return Err(Error::failed(format!("{}: its root does not describe this file", path.display())));
        }
        Ok(Self { path, root, root_bytes, volumes, footer, switch, offsets, by_digest, copies: Vec::new() })
    }

    pub fn release(&self) -> Result<Release> {
        Release::open(self.root.contents.clone(), self).map_err(|error| {
            let culprits = damaged_volumes(&self.volumes, &self.footer, 0..u64::MAX);
            error.about(self.path.display()).hint(send_again(&culprits, &self.path))
        })
    }

    pub fn size(&self) -> u64 {
        self.volumes.length()
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.volumes.list.iter().map(|volume| volume.path.as_path())
    }

    /// The mode for a copy of something in it: no more open than any of its files.
    pub fn mode(&self) -> Result<Mode> {
        self.volumes.mode()
    }

    pub fn entry(&self, blob: Blob) -> Option<&Entry> {
        self.by_digest
            .get(&blob.digest)
            .map(|&index| &self.root.entries[index])
            .filter(|entry| entry.blob == blob)
    }
}

impl Store for Bundle {
    fn open(&self, blob: Blob) -> Result<Box<dyn Content>> {
        let absent = || Error::missing(format!("{} is not in {}", blob.digest, self.path.display()));
        let entry = self.entry(blob).filter(|entry| entry.is_present()).ok_or_else(absent)?;
        Ok(Box::new(EntryReader::new(
            self.volumes.clone(),
            entry,
            self.offsets[self.by_digest[&blob.digest]],
        )))
    }
}

/// The root's bytes, if they are intact.
pub(super) fn read_root(volumes: &Arc<Volumes>, footer: &Footer) -> Option<Vec<u8>> {
    let start = footer.offset.saturating_sub(frames::root_section_length(footer.root.size));
    let (entry, mut bytes) = (Entry { blob: footer.root, encoding: Encoding::Stored }, Vec::new());
    EntryReader::new(volumes.clone(), &entry, start).take(METADATA_LIMIT).read_to_end(&mut bytes).ok()?;
    (Blob::of(&bytes) == footer.root).then_some(bytes)
}

pub(super) fn no_footer(volumes: &Volumes, bundle: &Path) -> Error {
    let (first, last) = (&volumes.list[0], &volumes.list[volumes.list.len() - 1]);
    let name = last.path.display();
    if last.path == bundle {
        return Error::failed(format!(
            "{name} is cut short, is damaged at its end, or is not a Stowage bundle"
        ));
    }
    if last.range.end - last.range.start == first.range.end {
        let next = volume_path(bundle, volumes.list.len() as u64 + 1);
        return Error::failed(format!("missing volume: {}, and any after it", next.display())).hint(format!(
            "bring it, or name its folder with --volumes DIR; if there is none, {name} is damaged"
        ));
    }
    Error::failed(format!("volume {name} is damaged or cut short"))
        .hint(send_again(std::slice::from_ref(&last.path), bundle))
}

fn check_sizes(volumes: &Volumes, footer: &Footer) -> Result<()> {
    let total = footer.bundle_length();
    // Volumes that were joined with `cat` are one file again.
    let size = if footer.volume_size == 0 || volumes.list.len() == 1 { total } else { footer.volume_size };
    for (index, volume) in (0_u64..).zip(&volumes.list) {
        let expected = total.saturating_sub(index.saturating_mul(size)).min(size);
        let found = volume.range.end - volume.range.start;
        if found != expected {
            let name = volume.path.display();
            return Err(Error::failed(format!(
                "{name} has {found} bytes, not {expected}: it is damaged, or from another bundle"
            ))
            .hint(format!("send {name} again")));
        }
    }
    if volumes.length() != total {
        return Err(Error::failed(format!(
            "{} is from another bundle",
            volumes.list[volumes.list.len() - 1].path.display()
        )));
    }
    Ok(())
}

/// The volumes that overlap `range` and fail their checksums.
pub(super) fn damaged_volumes(volumes: &Volumes, footer: &Footer, range: Range<u64>) -> Vec<PathBuf> {
    use rayon::prelude::*;
    let damaged = footer.volumes.par_iter().enumerate().filter_map(|(index, digest)| {
        let start = index as u64 * footer.volume_size;
        let own = start..start.saturating_add(footer.volume_size).min(footer.offset);
        let bad = own.start < range.end
            && range.start < own.end
            && !volumes.digest(own).is_ok_and(|it| it == *digest);
        bad.then(|| volumes.list[index.min(volumes.list.len() - 1)].path.clone())
    });
    let mut damaged: Vec<_> = damaged.collect();
    damaged.dedup();
    damaged
}

pub(super) fn send_again(volumes: &[PathBuf], bundle: &Path) -> String {
    let names: Vec<_> = volumes.iter().map(|path| path.display().to_string()).collect();
    format!("send {} again", if names.is_empty() { bundle.display().to_string() } else { names.join(", ") })
}

impl Bundle {
    /// The signature, from beside any of the volumes.
    pub fn signature(&self) -> Result<Option<String>> {
        let name = super::signature::path_for(Path::new(self.path.file_name().unwrap_or_default()));
        let found = match &self.switch {
            Some(switch) => switch.signature(),
            None => self.files().map(|volume| volume.with_file_name(&name)).find(|path| path.exists()),
        };
        let bytes = found.or_else(|| self.signature_of_copy()).map(fs_err::read).transpose()?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }
}
