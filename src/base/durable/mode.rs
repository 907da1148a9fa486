//! Who may read a new file.

use std::{
    fs::{File, Metadata, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// These bits, less the umask.
    AtMost(u32),
    /// The bits of another file, which are meant for that file's group.
    Exactly { bits: u32, group: u32 },
}

/// The bits that are safe whichever group a file has.
fn for_any_group(bits: u32) -> u32 {
    let shared = (bits >> 3) & bits & 0o7;
    bits & 0o700 | shared << 3 | shared
}

pub(crate) fn set_mode(file: &File, bits: u32) -> io::Result<()> {
    match file.set_permissions(Permissions::from_mode(bits)) {
        // FAT has one mode for all its files, and refuses any other.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        result => result,
    }
}

impl Mode {
    pub const USUAL: Self = Self::AtMost(0o666);
    pub const PRIVATE: Self = Self::AtMost(0o600);

    pub fn of(file: &Metadata) -> Self {
        Self::Exactly { bits: file.mode() & 0o777, group: file.gid() }
    }

    /// Closed to everyone, but for the owner, to whom `other` is closed.
    #[must_use]
    pub fn within(self, other: Self) -> Self {
        let limit = 0o711 | other.at_creation();
        match self {
            Self::AtMost(bits) => Self::AtMost(bits & limit),
            Self::Exactly { bits, group } => Self::Exactly { bits: bits & limit, group },
        }
    }

    pub fn is_closed_to_others(self) -> bool {
        self.at_creation() & 0o004 == 0
    }

    /// What a file starts with, so that it is never more open than it will be.
    pub(super) fn at_creation(self) -> u32 {
        match self {
            Self::AtMost(bits) => bits,
            Self::Exactly { bits, .. } => for_any_group(bits),
        }
    }

    pub(super) fn settle(self, file: &File) -> io::Result<()> {
        let Self::Exactly { bits, group } = self else { return Ok(()) };
        let group_is_right = bits == for_any_group(bits) || fchown(file, None, Some(group)).is_ok();
        let bits = if group_is_right { bits } else { for_any_group(bits) };
        set_mode(file, bits)
    }

    pub(super) fn is_met_by(self, file: &Metadata) -> bool {
        let present = file.mode() & 0o777;
        match self {
            Self::AtMost(bits) => present & 0o066 & !bits == 0,
            Self::Exactly { bits, group } => {
                present == bits && (bits == for_any_group(bits) || file.gid() == group)
            }
        }
    }
}
