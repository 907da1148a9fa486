//! Python's lock files: `uv.lock`, `pylock.toml`, `poetry.lock` and requirements files.
//!
//! They are read when they are named, and not found in a folder: most checkouts have some for their own tools.

mod addresses;
mod direct;
mod lock;
mod poetry;
mod poetry_rewrite;
mod pylock;
mod requirements;
mod uv;

use super::{
    family::{Claim, Family, Scope},
    reading::{Inputs, Reader},
};
use crate::text::{
    source::{Format, Role, Source},
    toml,
    yaml::{Cursor, Node},
};

const TOML: Format = Format { name: "TOML", parse: toml::parse };

pub(super) struct PythonLocks;

impl Family for PythonLocks {
    fn name(&self) -> &'static str {
        "a Python lock file"
    }

    fn claims(&self, source: &Source, _: &Node, _: Inputs) -> Claim {
        Claim::Sure.when(source.format == TOML || source.format == requirements::FORMAT)
    }

    fn scope(&self) -> Scope {
        Scope::Including
    }

    fn read(&self, reader: &mut Reader, documents: &[Cursor]) {
        for root in documents {
            if root.list().is_some() {
                requirements::read(reader, root);
            } else if root.get("lock-version").is_some() {
                pylock::read(reader, root);
            } else if root.get("metadata").is_some_and(|table| table.get("content-hash").is_some()) {
                poetry::read(reader, root);
            } else if root.get("version").is_some() {
                uv::read(reader, root);
            } else if !has_lock_beside(reader, root) {
                let hint = "give uv.lock, poetry.lock, pylock.toml or a requirements file";
                reader.error::<()>(root, "this is no Python lock file", hint);
            }
        }
    }

    fn is_secret(&self, _: &Node) -> bool {
        false
    }

    fn format(&self, source: &Source, text: &str) -> Option<(Claim, Format)> {
        let name = source.path.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
        let is_toml = name == lock::PROJECT_FILE
            || name.ends_with("uv.lock")
            || name.ends_with("poetry.lock")
            || name.starts_with("pylock.") && name.ends_with(".toml")
            || name.ends_with(".py.lock");
        match source.role {
            Role::Document | Role::Import if is_toml => Some((Claim::Sure, TOML)),
            Role::Document | Role::Import if requirements::is_one(source, text) => {
                Some((Claim::Sure, requirements::FORMAT))
            }
            _ => None,
        }
    }

    /// A package may well be called `asttokens` or `secretstorage`.
    fn holds_names(&self, map: &Node, key: &str) -> bool {
        let is_lock = map
            .get("package")
            .and_then(Node::list)
            .is_some_and(|all| all.iter().all(|it| it.get("name").is_some()));
        key == "package" && is_lock || key == "poetry" && map.get(key).is_some_and(|it| it.map().is_some())
    }
}

/// Whether `root` is a `pyproject.toml` that was given along with its lock.
fn has_lock_beside(reader: &Reader, root: &Cursor) -> bool {
    let path = &reader.inputs.source_of(root).path;
    let folder = path.strip_suffix(lock::PROJECT_FILE);
    folder.is_some_and(|folder| {
        ["uv.lock", "poetry.lock"].iter().any(|lock| reader.is_loaded(&format!("{folder}{lock}")))
    })
}
