//! What a checkout on this machine keeps outside its own commits: submodules and LFS files.

use std::path::{Path, PathBuf};

use git2::{AttrCheckFlags, FileMode, Repository};

use super::{config::Config, submodule::Submodule};
use crate::base::Result;

pub(crate) struct WorkTree {
    /// A real path.
    pub top: PathBuf,
    /// At the commits that the index names, since those are what the user's next commit will have.
    pub submodules: Vec<Submodule>,
    /// The paths of those that only `.gitmodules` tells of, in a copy that git cannot read.
    pub unknown_submodules: Vec<String>,
    pub lfs_files: Vec<String>,
}

impl WorkTree {
    /// The checkout that holds `file`.
    pub(crate) fn around(file: &Path) -> Result<Option<Self>> {
        let file = fs_err::canonicalize(file)?;
        let Some(top) =
            file.ancestors().find(|it| it.join(".git").exists() || it.join(".gitmodules").is_file())
        else {
            return Ok(None);
        };
        let list = top.join(".gitmodules");
        let modules = if list.is_file() { Config::parse(&fs_err::read(list)?) } else { Config::default() };
        let mut tree = Self {
            top: top.to_owned(),
            submodules: Vec::new(),
            unknown_submodules: Vec::new(),
            lfs_files: Vec::new(),
        };
        if let Err(error) = tree.read_index(&modules) {
            tracing::debug!("{}: {error}", top.display());
            tree.unknown_submodules.extend(modules.all("submodule", "path").map(|(_, path)| path.to_owned()));
        }
        Ok(Some(tree))
    }

    fn read_index(&mut self, modules: &Config) -> Result<()> {
        let repository = Repository::open(&self.top)?;
        let index = repository.index()?;
        let has_attributes = index.iter().any(|entry| entry.path.ends_with(b".gitattributes"));
        for entry in index.iter() {
            let path = String::from_utf8_lossy(&entry.path).into_owned();
            if entry.mode == u32::from(FileMode::Commit) {
                self.submodules.push(Submodule::at(&path, entry.id.to_string().parse()?, modules));
            } else if has_attributes
                && repository.get_attr(Path::new(&path), "filter", AttrCheckFlags::NO_SYSTEM)? == Some("lfs")
            {
                self.lfs_files.push(path);
            }
        }
        self.submodules.retain(|submodule| submodule.is_cloned);
        Ok(())
    }
}
