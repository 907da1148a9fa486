//! Telling a server that trickles from a link that is slow.
//!
//! Many transfers can share one thin link, so a transfer is credited with all that the run moves. It trickles only
//! when nothing else explains its speed.

use std::time::{Duration, Instant};

use bytesize::ByteSize;

use super::Net;
use crate::base::Error;

/// How many idle timeouts a server may spend in all on saying that it is still at work.
const WORKING_TIMEOUTS: u32 = 15;

/// How far one answer has fallen behind the lowest speed. Only the time spent waiting for the server counts.
pub struct Pace {
    net: Net,
    behind: Duration,
    excused: Duration,
    moved: u64,
}

impl Pace {
    pub fn new(net: &Net) -> Self {
        Self { net: net.clone(), behind: Duration::ZERO, excused: Duration::ZERO, moved: net.moved() }
    }

    /// Notes that bytes, which the run has counted, ended a wait that began at `asked`.
    pub fn arrived(&mut self, asked: Instant) {
        let moved = self.net.moved();
        let earned = self.net.settings().time_for(moved - self.moved);
        self.moved = moved;
        self.behind = (self.behind + asked.elapsed()).saturating_sub(earned);
    }

    /// Forgives the delay so far, because the server says that it is preparing its answer.
    pub fn excuse(&mut self) {
        if self.excused < self.net.settings().idle_timeout * WORKING_TIMEOUTS {
            self.excused += std::mem::take(&mut self.behind);
        }
    }

    pub fn trickles(&self) -> bool {
        self.behind > self.net.settings().idle_timeout
    }

    pub fn error(&self, server: &str) -> Error {
        let speed = ByteSize(self.net.settings().min_speed.get()).display().si();
        Error::failed(format!("{server} trickles, at less than {speed} a second"))
            .hint("if the link is really that slow, lower min-speed in stowage.toml")
    }
}
