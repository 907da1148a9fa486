//! What commits keep outside their repository: submodules and LFS files.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use crate::{
    base::Result,
    kinds::git::{
        config::Config,
        lfs,
        object::{Commit, Id, IdSet, Kind, TreeEntry},
        pack::Objects,
        submodule::Submodule,
    },
};

/// A few nested trees could otherwise stand for gigabytes of paths.
const LONGEST_PATH: usize = 4096;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Outside {
    /// By the commit that has them.
    pub submodules: BTreeMap<String, Vec<Submodule>>,
    pub lfs: lfs::Files,
    /// What `.lfsconfig` names in each commit, or `None` for the repository's own server.
    pub lfs_servers: BTreeSet<Option<String>>,
}

impl Outside {
    /// Looks through the whole tree of each commit among `tips`.
    pub(super) fn of(objects: &mut Objects, tips: &[Id]) -> Result<Self> {
        let mut search =
            Search { objects, found: Self::default(), trees: HashSet::new(), files: IdSet::default() };
        for &tip in tips {
            let (kind, data) = search.objects.read_any(tip)?;
            if let Some(commit) = Commit::parse(&data).filter(|_| kind == Kind::Commit) {
                search.submodules(tip, commit.tree)?;
                search.pointers(commit.tree)?;
            }
        }
        Ok(search.found)
    }

    pub(super) fn add(&mut self, other: Self) {
        for (commit, submodules) in other.submodules {
            self.submodules.entry(commit).or_default().extend(submodules);
        }
        self.lfs.extend(other.lfs);
        self.lfs_servers.extend(other.lfs_servers);
    }

    /// The addresses from `.lfsconfig` that a lock may hold.
    pub(crate) fn named_lfs_servers(&self) -> BTreeSet<String> {
        self.lfs_servers.iter().flatten().filter(|url| lfs::is_plain_address(url)).cloned().collect()
    }
}

struct Search<'a, 'b> {
    objects: &'a mut Objects<'b>,
    found: Outside,
    /// Those that have been searched, each with whether LFS was in force there.
    trees: HashSet<(Id, bool)>,
    files: IdSet,
}

impl Search<'_, '_> {
    fn submodules(&mut self, commit: Id, root: Id) -> Result<()> {
        let modules = self.settings(root, ".gitmodules")?;
        for (_, path) in modules.all("submodule", "path") {
            let path = path.trim_end_matches('/');
            if let Some((Kind::Commit, id)) = self.entry(root, path)? {
                let own = self.found.submodules.entry(commit.to_string()).or_default();
                own.push(Submodule::at(path, id, &modules));
            }
        }
        Ok(())
    }

    /// Files are read only below a `.gitattributes` that turns LFS on. Elsewhere git checks out a pointer as it is.
    fn pointers(&mut self, root: Id) -> Result<()> {
        let server = lfs::named_server(&self.settings(root, ".lfsconfig")?);
        self.found.lfs_servers.insert(server);
        let mut stack = vec![(root, String::new(), false)];
        while let Some((tree, folder, inherited)) = stack.pop() {
            if !self.trees.insert((tree, inherited)) || folder.len() > LONGEST_PATH {
                continue;
            }
            let data = self.objects.read(tree, Kind::Tree)?;
            let entries = entries(tree, &data)?;
            let mut is_on = inherited;
            if let Some(file) =
                entries.iter().find(|it| it.kind == Kind::Blob && it.name == b".gitattributes")
            {
                is_on |=
                    memchr::memmem::find(&self.objects.read(file.id, Kind::Blob)?, b"filter=lfs").is_some();
            }
            for TreeEntry { kind, name, id } in entries {
                let path = || format!("{folder}{}", String::from_utf8_lossy(name));
                if kind == Kind::Tree && !self.trees.contains(&(id, is_on)) {
                    stack.push((id, path() + "/", is_on));
                } else if kind == Kind::Blob
                    && is_on
                    && self.files.insert(id)
                    && self.objects.is_smaller(id, lfs::POINTER_LIMIT)?
                    && let Some(blob) = lfs::pointed_at(&self.objects.read(id, Kind::Blob)?)
                {
                    self.found.lfs.entry(path()).or_default().insert(blob);
                }
            }
        }
        Ok(())
    }

    fn settings(&mut self, root: Id, name: &str) -> Result<Config> {
        Ok(match self.entry(root, name)? {
            Some((Kind::Blob, id)) => Config::parse(&self.objects.read(id, Kind::Blob)?),
            _ => Config::default(),
        })
    }

    fn entry(&mut self, root: Id, path: &str) -> Result<Option<(Kind, Id)>> {
        let mut at = Some((Kind::Tree, root));
        for name in path.split('/') {
            let Some((Kind::Tree, tree)) = at else { return Ok(None) };
            let data = self.objects.read(tree, Kind::Tree)?;
            at =
                entries(tree, &data)?.iter().find(|it| it.name == name.as_bytes()).map(|it| (it.kind, it.id));
        }
        Ok(at)
    }
}

fn entries(tree: Id, data: &[u8]) -> Result<Vec<TreeEntry<'_>>> {
    TreeEntry::all(tree, data).collect()
}
