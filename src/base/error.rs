//! The library's error. It holds the cause; the advice is kept apart, and `cli` does the printing.

use std::{fmt, io, time::Duration};

pub type Result<T, E = Error> = std::result::Result<T, E>;

const DISK_FULL: &str = "the disk is full";

/// What a caller can do about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The command line, the settings or a document must change.
    Input,
    /// Something could not be fetched, verified or published, and asking again will not help.
    Failed,
    /// The thing asked for does not exist.
    Missing,
    /// The bytes were not the ones expected. Only a fresh download, from the start, can help.
    Changed,
    /// The server wants other credentials.
    Denied,
    /// A policy rules it out. Not even `--keep-going` passes over that.
    Forbidden,
    /// Asking again may work, after `wait` if the server named a time.
    Transient { wait: Option<Duration> },
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub class: Class,
    pub message: String,
    pub hint: Option<String>,
}

impl Error {
    pub fn new(class: Class, message: impl fmt::Display) -> Self {
        Self { class, message: message.to_string(), hint: None }
    }

    pub fn input(message: impl fmt::Display) -> Self {
        Self::new(Class::Input, message)
    }

    pub fn failed(message: impl fmt::Display) -> Self {
        Self::new(Class::Failed, message)
    }

    pub fn missing(message: impl fmt::Display) -> Self {
        Self::new(Class::Missing, message)
    }

    pub fn transient(message: impl fmt::Display) -> Self {
        Self::new(Class::Transient { wait: None }, message)
    }

    #[must_use]
    pub fn hint(self, hint: impl fmt::Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    pub fn is_disk_full(&self) -> bool {
        self.message.contains(DISK_FULL)
    }

    /// Says what was being done, or what it was being done to.
    #[must_use]
    pub fn about(self, subject: impl fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.downcast::<Self>() {
            Ok(ours) => ours,
            Err(error)
                if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) =>
            {
                Self::failed(format!("{DISK_FULL}: {error}"))
                    .hint("free some space and run the command again; `stowage prune` shrinks the cache")
            }
            Err(error) => Self::failed(error),
        }
    }
}

/// Lets an error pass through a `Read` or `Write` and come out whole.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}
