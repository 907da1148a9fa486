//! What each level spends time on. Restoring does not need to know the level.

use std::ops::RangeInclusive;

use crate::base::{Error, Result};

pub(crate) const LEVELS: RangeInclusive<u8> = 1..=9;
pub(crate) const DEFAULT_LEVEL: u8 = 3;

#[derive(Clone, Copy)]
pub(crate) struct Effort {
    pub zstd_level: i32,
    /// A file with no earlier version is patched from a sibling that has more than this percentage of its samples. The
    /// less alike two files are, the longer their patch takes and the less it saves.
    pub sibling_percent: usize,
}

impl Effort {
    pub(crate) fn of(level: u8) -> Result<Self> {
        let (zstd_level, sibling_percent) = match level {
            1 => (3, 100),
            2 => (6, 45),
            3 => (9, 45),
            4 => (11, 33),
            5 => (13, 33),
            6..=9 => (i32::from(level) + 10, 33),
            _ => {
                let (least, most) = LEVELS.into_inner();
                return Err(Error::input(format!("compaction level {level} is not from {least} to {most}")));
            }
        };
        Ok(Self { zstd_level, sibling_percent })
    }
}
