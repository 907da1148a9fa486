//! A served repository: the refs and packs that one location has in one or more releases.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    object::Id,
    pack::{EMPTY_SIZE, Index, Objects, Pack},
    packet,
    pins::{GitPack, GitPin, ReferencePin},
};
use crate::{
    base::{Error, Result, Store},
    kinds::tree::Served,
};

const CAPABILITIES: &str = "multi_ack_detailed side-band-64k ofs-delta shallow no-progress \
    deepen-since deepen-not deepen-relative filter include-tag \
    allow-tip-sha1-in-want allow-reachable-sha1-in-want object-format=sha1 agent=stowage";
/// Every pinned commit is a branch, because a clone takes all branches and some clients take nothing else.
const PINNED: &str = "refs/heads/pinned-";

#[derive(Clone, Debug)]
pub struct Repository {
    refs: BTreeMap<String, Id>,
    /// A key of `refs`.
    head: Option<String>,
    /// Each once, the active release's first.
    packs: Vec<GitPack>,
    /// What the releases pin, as their locks spell it.
    commits: BTreeSet<String>,
}

/// What one release gives to a repository.
pub struct Part<'a> {
    pub pin: &'a GitPin,
    pub pack: &'a GitPack,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It decides HEAD, and the refs that it names.
    Active,
    /// Its commits stay reachable, and it gives the names that no newer release does.
    Earlier,
    /// It holds history that the packs of deltas leave out, and adds no refs.
    Support,
}

impl Repository {
    pub fn new(mut parts: Vec<Part>) -> Self {
        parts.sort_by_key(|part| part.role);
        let (mut refs, mut head, mut commits) = (BTreeMap::new(), None, BTreeSet::new());
        for Part { pin, role, .. } in parts.iter().filter(|part| part.role != Role::Support) {
            for reference in pin.references.values() {
                commits.insert(reference.commit.clone());
                // A lock comes from outside, and these names become paths and protocol lines.
                let Ok(id) = reference.commit.parse::<Id>() else { continue };
                refs.insert(format!("{PINNED}{id}"), id);
                if let Some(name) = &reference.name
                    && (*role == Role::Active || is_free(&refs, name))
                    && is_ref_name(name)
                {
                    refs.insert(name.clone(), id);
                }
            }
            let branches = refs.keys().filter(|name| name.starts_with("refs/heads/"));
            let usual = |name: &str| matches!(name, "refs/heads/main" | "refs/heads/master");
            head = head
                .or_else(|| branches.min_by_key(|name| (!usual(name), name.starts_with(PINNED))).cloned());
        }
        let mut seen = BTreeSet::new();
        let packs = parts.iter().map(|part| part.pack);
        let packs = packs.filter(|pack| seen.insert((pack.pack, &pack.needs))).cloned().collect();
        Self { refs, head, packs, commits }
    }

    /// Whether a client gets the pinned commit, both by its id and by its name.
    pub fn offers(&self, pin: &ReferencePin) -> bool {
        let by_id = format!("{PINNED}{}", pin.commit);
        let mut names = pin.name.iter().filter(|name| is_ref_name(name)).chain([&by_id]);
        names.all(|name| self.refs.get(name).is_some_and(|id| id.to_string() == pin.commit))
    }

    /// A bare repository that git clones through a static web server, by paths relative to its folder.
    pub fn static_files(&self) -> BTreeMap<String, Served> {
        let (mut files, mut listed) = (BTreeMap::new(), String::new());
        for pack in self.filled_packs() {
            let Ok(name) = pack.name.parse::<Id>() else { continue };
            files.insert(format!("objects/pack/pack-{name}.idx"), Served::blob(pack.index));
            if files.insert(format!("objects/pack/pack-{name}.pack"), Served::blob(pack.pack)).is_none() {
                listed += &format!("P pack-{name}.pack\n");
            }
        }
        let mut add = |path: &str, text: String| {
            files.insert(path.to_owned(), Served::generated(text, "application/octet-stream"))
        };
        let refs = |between| self.refs.iter().map(|(name, id)| format!("{id}{between}{name}\n")).collect();
        add("HEAD", format!("ref: {}\n", self.head.as_deref().unwrap_or("refs/heads/master")));
        add("config", "[core]\n\trepositoryformatversion = 0\n\tbare = true\n".to_owned());
        add("info/refs", refs('\t'));
        add("packed-refs", refs(' '));
        add("objects/info/packs", listed + "\n");
        // Git takes a folder for a repository only if it has `refs/`.
        if let Some(id) = self.refs.values().next() {
            add(&format!("{PINNED}{id}"), format!("{id}\n"));
        }
        files
    }

    /// The body of `GET info/refs?service=git-upload-pack`.
    pub fn advertisement(&self) -> Vec<u8> {
        let first = match &self.head {
            Some(head) => format!("{} HEAD\0{CAPABILITIES} symref=HEAD:{head}\n", self.refs[head]),
            None => format!("{} capabilities^{{}}\0{CAPABILITIES}\n", Id::default()),
        };
        let mut out =
            [&packet::text("# service=git-upload-pack\n"), packet::FLUSH, &packet::text(&first)].concat();
        out.extend(self.refs.iter().flat_map(|(name, id)| packet::text(&format!("{id} {name}\n"))));
        out.extend(packet::FLUSH);
        out
    }

    pub(super) fn listed(&self) -> impl Iterator<Item = (String, Id)> {
        self.refs.iter().map(|(name, id)| (name.clone(), *id))
    }

    /// The branch that a clone checks out.
    pub(super) fn head(&self) -> Option<(&str, Id)> {
        self.head.as_deref().map(|name| (name, self.refs[name]))
    }

    /// Whether some release pins that commit.
    pub fn pins(&self, commit: &str) -> bool {
        self.commits.contains(commit)
    }

    /// Proves from the indexes that each pinned commit, and each commit that a pack needs, is present.
    pub fn check(&self, store: &dyn Store) -> Result<()> {
        let required = self.commits.iter().chain(self.packs.iter().flat_map(|pack| &pack.needs));
        let mut absent = required.map(|commit| commit.parse()).collect::<Result<BTreeSet<Id>>>()?;
        for pack in &self.packs {
            let index = read_index(store, pack)?;
            if index.pack_name() != pack.name.parse()? {
                return Err(Error::failed(format!(
                    "the index of the git pack {} is another pack's",
                    pack.name
                )));
            }
            absent.retain(|&id| !index.contains(id));
        }
        absent.first().map_or(Ok(()), |id| Err(Error::missing(format!("no git pack holds the commit {id}"))))
    }

    pub(super) fn objects<'a>(&'a self, store: &'a dyn Store) -> Objects<'a> {
        Objects::new(
            self.filled_packs().map(|pack| Ok(Pack::new(read_index(store, pack)?, store.open(pack.pack)?))),
        )
    }

    /// A delta in which a repository did not move has an empty pack for it.
    pub(super) fn filled_packs(&self) -> impl Iterator<Item = &GitPack> {
        self.packs.iter().filter(|pack| pack.pack.size > EMPTY_SIZE)
    }
}

/// Whether the name is not taken, and is neither the folder of a ref nor inside one. Git refuses such a pair.
fn is_free(refs: &BTreeMap<String, Id>, name: &str) -> bool {
    let (folder, above) = (format!("{name}/"), name.match_indices('/').map(|(end, _)| &name[..end]));
    !above.chain([name]).any(|name| refs.contains_key(name))
        && !refs.range(folder.clone()..).next().is_some_and(|(next, _)| next.starts_with(&folder))
}

pub(super) fn read_index(store: &dyn Store, pack: &GitPack) -> Result<Index> {
    Index::parse(store.read(pack.index)?)
}

fn is_ref_name(name: &str) -> bool {
    let plain = name.starts_with("refs/") && !name.starts_with(PINNED) && name.len() < 4096;
    plain && !name.contains('\0') && git2::Reference::is_valid_name(name)
}
