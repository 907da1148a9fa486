//! The decompressed frames that readers hold. Their number is bounded, and a reader that has paused gives its frame
//! up, so that thousands of stalled downloads do not hold 4 MiB each.

use std::{
    sync::{Arc, Mutex, MutexGuard, Weak},
    time::{Duration, Instant},
};

use super::frames::FRAME;

/// A frame that is unused for this long is dropped. So is one of this age when there is no room for another, so
/// that a slow reader cannot keep others waiting.
const TURN: Duration = Duration::from_millis(100);
/// Machines with many cores get two for each.
const MOST_FRAMES: usize = 12;

pub(super) struct Decoded {
    pub index: usize,
    pub bytes: Buffer,
    pub made: Instant,
    pub used: Instant,
}

pub(super) type Slot = Mutex<Option<Decoded>>;

/// Room for a frame, which is used again once it is dropped. The allocator would keep a freed block of this size
/// for each of the many threads that read.
pub(super) struct Buffer(pub Vec<u8>);

static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

impl Buffer {
    /// Its bytes are left over from an earlier use.
    pub(super) fn of_length(length: usize) -> Self {
        let spare = SPARE.lock().unwrap().pop();
        let mut bytes = spare.unwrap_or_else(|| Vec::with_capacity(FRAME as usize));
        bytes.resize(length, 0);
        Self(bytes)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        SPARE.lock().unwrap().push(std::mem::take(&mut self.0));
    }
}

/// The oldest first.
static FILLED: Mutex<Vec<Weak<Slot>>> = Mutex::new(Vec::new());

/// Waits until there is room for one more frame, and gives `slot`, which must be empty, locked for filling.
pub(super) fn make_room_for(slot: &Arc<Slot>) -> MutexGuard<'_, Option<Decoded>> {
    let most = MOST_FRAMES.max(2 * rayon::current_num_threads());
    // The list stays locked during the wait, so that only the first reader in the queue keeps looking.
    let mut filled = FILLED.lock().unwrap();
    loop {
        let mut count = filled.len();
        filled.retain(|other| {
            let stays = other.upgrade().is_some_and(|other| keeps_frame(&other, count >= most));
            count -= usize::from(!stays);
            stays
        });
        if filled.len() < most {
            filled.push(Arc::downgrade(slot));
            return slot.lock().unwrap();
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Empties the slot if its turn is over. One that is locked is being filled or read.
fn keeps_frame(slot: &Slot, is_crowded: bool) -> bool {
    let Ok(mut held) = slot.try_lock() else { return true };
    held.take_if(|frame| if is_crowded { frame.made } else { frame.used }.elapsed() > TURN);
    held.is_some()
}
