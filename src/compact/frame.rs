//! Compressing content into parts, one zstd frame each, and holding those parts until they are stored.

use std::{io::Write, path::Path};

use tempfile::TempDir;
use zstd::{
    bulk::Compressor,
    zstd_safe::{self, CParameter, DCtx},
};

use super::{planes, wire::malformed};
use crate::base::{Blob, Content, Error, Result, Store};

const WINDOW_LOG: u32 = 27;
/// The most that a frame and its prefix hold together.
pub(crate) const FRAME_LIMIT: u64 = 1 << WINDOW_LOG;

pub(crate) fn compress(content: &[u8], zstd_level: i32) -> Result<Vec<u8>> {
    let mut compressor = Compressor::new(zstd_level)?;
    compressor.set_parameter(CParameter::WindowLog(WINDOW_LOG))?;
    compressor.set_parameter(CParameter::EnableLongDistanceMatching(true))?;
    Ok(compressor.compress(content)?)
}

/// For byte planes, where nearly all the gain is from Huffman codes, and a short match costs more than its literals.
pub(crate) fn compress_planes(content: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new(Vec::with_capacity(content.len()), 1)?;
    encoder.set_parameter(CParameter::MinMatch(7))?;
    encoder.set_parameter(CParameter::HashLog(6))?;
    for plane in planes::each(content) {
        encoder.write_all(plane)?;
        encoder.flush()?;
    }
    Ok(encoder.finish()?)
}

/// The `len` bytes that a part holds. The caller has bounded `len`.
pub(crate) fn expand(parts: &dyn Store, part: Blob, prefix: &[u8], len: u64) -> Result<Vec<u8>> {
    if part.size > zstd_safe::compress_bound(len as usize) as u64 {
        return Err(malformed("a part is larger than its content"));
    }
    let failed = |code| malformed(zstd_safe::get_error_name(code));
    let mut context = DCtx::create();
    context.ref_prefix(prefix).map_err(failed)?;
    let mut out = Vec::with_capacity(len as usize);
    context.decompress(&mut out, &parts.read(part)?).map_err(failed)?;
    (out.len() as u64 == len).then_some(out).ok_or_else(|| malformed("a part is shorter than it claims"))
}

/// The parts of a [`Recipe`](super::Recipe), in a scratch folder that goes when this is dropped.
#[derive(Debug)]
pub(crate) struct Parts(TempDir);

impl Parts {
    pub(super) fn new(scratch: &Path) -> Result<Self> {
        Ok(Self(TempDir::with_prefix_in("parts-", scratch)?))
    }

    pub(super) fn add(&self, bytes: &[u8]) -> Result<Blob> {
        let part = Blob::of(bytes);
        fs_err::write(self.0.path().join(part.digest.hex()), bytes)?;
        Ok(part)
    }
}

impl Store for Parts {
    fn open(&self, blob: Blob) -> Result<Box<dyn Content>> {
        let path = self.0.path().join(blob.digest.hex());
        if !path.exists() {
            return Err(Error::missing(format!("{} is not a compacted part", blob.digest)));
        }
        Ok(Box::new(fs_err::File::open(path)?))
    }
}
