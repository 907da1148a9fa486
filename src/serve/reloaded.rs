//! Settings that are read from files, and follow those files while the server runs.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, RwLock},
};

use crate::base::{Error, Result};

/// Is given each file's path and content.
type Parse<T> = fn(&[PathBuf], &[Vec<u8>]) -> Result<T>;
type Contents = Result<Vec<Vec<u8>>, String>;

pub(crate) struct Reloaded<T> {
    paths: Vec<PathBuf>,
    parse: Parse<T>,
    value: RwLock<Arc<T>>,
    looks: Mutex<Looks>,
}

struct Looks {
    last: Contents,
    /// What was last taken or refused.
    settled: Contents,
}

fn read(paths: &[PathBuf]) -> Contents {
    paths.iter().map(|path| fs_err::read(path).map_err(|error| error.to_string())).collect()
}

impl<T> Reloaded<T> {
    pub(super) fn new(paths: Vec<PathBuf>, parse: Parse<T>) -> Result<Self> {
        let contents = read(&paths);
        let value = RwLock::new(Arc::new(parse(&paths, contents.as_ref().map_err(Error::input)?)?));
        Ok(Self {
            paths,
            parse,
            value,
            looks: Mutex::new(Looks { last: contents.clone(), settled: contents }),
        })
    }

    pub(super) fn get(&self) -> Arc<T> {
        self.value.read().unwrap().clone()
    }

    /// Takes a change once two looks agree, so that it never takes a file that is half written. It blocks.
    pub(super) fn refresh(&self) {
        let (contents, mut looks) = (read(&self.paths), self.looks.lock().unwrap());
        if contents == looks.last && contents != looks.settled {
            match contents.as_ref().map_err(Error::input).and_then(|bytes| (self.parse)(&self.paths, bytes)) {
                Ok(value) => *self.value.write().unwrap() = Arc::new(value),
                Err(error) => tracing::warn!("what was read before stays in use: {error}"),
            }
            looks.settled = contents.clone();
        }
        looks.last = contents;
    }
}
