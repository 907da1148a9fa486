//! What a run saw and did not carry: the references that are excused, the gaps and the doubts.

use serde::{Deserialize, Serialize};

use super::problem::{Cause, Place, Problem};

/// How the user left something out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excuse {
    Only,
    Skip,
    Shard,
    Ignore,
}

impl Excuse {
    const ALL: [Self; 4] = [Self::Only, Self::Skip, Self::Shard, Self::Ignore];

    /// The `reason` that a lock gives.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Only => "--only",
            Self::Skip => "--skip",
            Self::Shard => "--shard",
            Self::Ignore => "--ignore",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LeftOut {
    pub kind: String,
    pub name: String,
    pub reason: String,
    /// It is a gap: the site will need it, and it is absent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
}

impl LeftOut {
    pub fn excused(kind: &str, name: String, excuse: Excuse) -> Self {
        Self { kind: kind.to_owned(), name, reason: excuse.flag().to_owned(), failed: false }
    }

    /// `name` is a file, or `FILE#PATH`.
    pub fn ignored(name: String) -> Self {
        Self::excused("document", name, Excuse::Ignore)
    }

    /// Something that only a chart names. The user did not leave it out, and the site may not need it.
    pub fn unselected(kind: &str, name: String, reason: String) -> Self {
        Self { kind: kind.to_owned(), name, reason, failed: false }
    }

    pub fn gap(kind: &str, name: String, reason: &str) -> Self {
        Self { kind: kind.to_owned(), name, reason: reason.to_owned(), failed: true }
    }

    pub fn excuse(&self) -> Option<Excuse> {
        Excuse::ALL.into_iter().find(|excuse| excuse.flag() == self.reason)
    }

    /// Whether `--only`, `--skip` or `--shard` left it out, so that the run took a part of what is named.
    pub fn is_by_flag(&self) -> bool {
        self.excuse().is_some_and(|excuse| excuse != Excuse::Ignore)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Doubt {
    pub cause: Cause,
    /// Its file is named by the relative path, which is the same on every machine.
    #[serde(flatten)]
    pub place: Option<Place>,
    pub message: String,
}

impl Doubt {
    /// What `--strict` makes of it.
    pub fn into_gap(self) -> LeftOut {
        let name = match &self.place {
            Some(place) => format!("{place}: {}", self.message),
            None => self.message,
        };
        LeftOut::gap("doubt", name, "the run was strict")
    }
}

impl From<Doubt> for Problem {
    fn from(doubt: Doubt) -> Self {
        Self::doubt(doubt.cause, doubt.message).at(doubt.place)
    }
}
