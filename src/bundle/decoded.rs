//! The decompressed frames that readers hold. A reader that has paused gives its frame up, so that thousands of
//! stalled downloads do not hold 4 MiB each.

use std::{
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant},
};

const PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Decoded {
    pub index: usize,
    pub bytes: Vec<u8>,
    pub used: Instant,
}

pub(super) type Slot = Mutex<Option<Decoded>>;

static FILLED: Mutex<Vec<Weak<Slot>>> = Mutex::new(Vec::new());

/// Empties the slots of paused readers, and notes that `slot`, which the caller has locked, is about to be filled.
pub(super) fn make_room_for(slot: &Arc<Slot>) {
    let mut filled = FILLED.lock().unwrap();
    filled.retain(|other| {
        let Some(other) = other.upgrade().filter(|other| !Arc::ptr_eq(other, slot)) else { return false };
        let Ok(mut held) = other.try_lock() else { return true };
        held.take_if(|frame| frame.used.elapsed() > PAUSE);
        held.is_some()
    });
    filled.push(Arc::downgrade(slot));
}
