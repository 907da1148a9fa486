//! How much disk a download may take when nothing says where it will end.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;

use super::Net;
use crate::base::{Error, Result, durable::check_space};

/// The disk is looked at once for this many bytes.
const STEP: u64 = 1 << 20;
/// A download leaves as much free as it has taken, up to this. A fixed reserve would rule out small disks.
const RESERVE: u64 = 1 << 30;

pub(crate) struct Allowance {
    folder: PathBuf,
    limit: u64,
    stated: u64,
    taken: u64,
}

impl Allowance {
    /// For a download into `folder`. The limits apply past `stated` bytes, which the disk must have room for.
    pub(crate) fn new(net: &Net, folder: &Path, stated: u64) -> Result<Self> {
        check_space(folder, stated)?;
        Ok(Self { folder: folder.to_owned(), limit: net.settings().max_unknown_size, stated, taken: 0 })
    }

    pub(crate) fn take(&mut self, bytes: usize) -> Result<()> {
        let before = self.taken;
        self.taken += bytes as u64;
        if self.taken <= self.stated {
            return Ok(());
        }
        if self.taken > self.limit {
            let limit = ByteSize(self.limit);
            return Err(Error::failed(format!(
                "it is over the limit of {limit} for a download of unknown size"
            ))
            .hint("if it is really that large, raise max-unknown-size in stowage.toml"));
        }
        if before / STEP == self.taken / STEP {
            return Ok(());
        }
        check_space(&self.folder, self.taken.min(RESERVE))
            .map_err(|error| error.about(format!("it has not ended after {}", ByteSize(self.taken))))
    }
}
