//! Whether the mirror serves the files that a document asks of a model.

use super::pins::{Declared, ModelPin, Want};

/// `pins` are those of every release, and begin with the active one's, which decide what a branch means.
pub(crate) fn is_served(want: &Want, declared: &Declared, pins: &[&ModelPin]) -> bool {
    let own = pins.iter().filter(|pin| pin.want.name == want.name);
    let Some(named) = own.clone().find(|pin| pin.want == *want || pin.commit == want.revision) else {
        return false;
    };
    let same: Vec<_> = own.filter(|pin| pin.commit == named.commit).collect();
    // The files that did not travel are not known, so only the globs that chose the others can be compared.
    let is_covered = |globs: &Vec<String>| {
        let chosen = || same.iter().flat_map(|pin| &pin.include);
        if globs.is_empty() {
            chosen().any(Vec::is_empty)
        } else {
            globs.iter().all(|glob| chosen().flatten().any(|known| known == glob))
        }
    };
    let is_whole = same.iter().any(|pin| pin.others == 0);
    (is_whole || declared.get(want).into_iter().flatten().all(is_covered))
        && named.needs.keys().all(|name| pins.iter().any(|pin| pin.want.name == *name))
}
