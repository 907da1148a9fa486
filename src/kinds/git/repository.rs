//! A served repository: the refs and packs that one location has in one or more releases.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    object::Id,
    pack::{EMPTY_SIZE, Index, Objects, Pack},
    packet,
    pins::{GitPack, GitPin, ReferencePin, full_names},
};
use crate::{
    base::{Blob, Error, Result, Store},
    kinds::tree::Served,
};

const CAPABILITIES: &str = "multi_ack_detailed side-band-64k ofs-delta shallow no-progress \
    deepen-since deepen-not deepen-relative filter include-tag \
    allow-tip-sha1-in-want allow-reachable-sha1-in-want object-format=sha1 agent=stowage";
/// Every commit that is pinned singly is a branch, because a clone takes all branches and some clients take nothing else.
pub(super) const PINNED: &str = "refs/heads/pinned-";

#[derive(Clone, Debug)]
pub struct Repository {
    refs: BTreeMap<String, Id>,
    /// What each annotated tag among `refs` leads to.
    peeled: BTreeMap<String, Id>,
    /// A key of `refs`.
    head: Option<String>,
    /// Each once, the active release's first.
    packs: Vec<GitPack>,
    /// What the releases pin, as their locks spell it.
    commits: BTreeSet<String>,
    /// Whether `head` is upstream's own default branch.
    has_upstream_head: bool,
    /// The LFS objects of those commits.
    pub lfs: BTreeSet<Blob>,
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
    /// Another stream's active release. It gives the names that are still free.
    Beside,
    /// Its commits stay reachable, and it gives the names that no newer release does.
    Earlier,
    /// It holds history that the packs of deltas leave out, and adds no refs.
    Support,
}

impl Repository {
    pub fn new(mut parts: Vec<Part>) -> Self {
        parts.sort_by_key(|part| part.role);
        let (mut refs, mut head, mut commits) = (BTreeMap::new(), None, BTreeSet::new());
        let (mut peeled, mut lfs) = (BTreeMap::new(), BTreeSet::new());
        let has_active = parts.iter().any(|part| part.role <= Role::Beside);
        for Part { pin, role, .. } in parts.iter().filter(|part| part.role != Role::Support) {
            lfs.extend(pin.lfs.values().flatten());
            commits.extend(pin.ids().cloned());
            for reference in pin.references.values() {
                // A lock comes from outside, and these names become paths and protocol lines.
                let Ok(id) = reference.commit.parse::<Id>() else { continue };
                refs.insert(format!("{PINNED}{id}"), id);
                if let Some(name) = &reference.name
                    && (*role == Role::Active || is_free(&refs, name))
                    && is_ref_name(name)
                {
                    refs.insert(name.clone(), id);
                    peeled.remove(name);
                }
            }
            for (name, member) in pin.refs.iter().filter(|(name, _)| is_valid_name(name)) {
                let Ok(id) = member.commit.parse::<Id>() else { continue };
                // Beside an active release, an earlier one's would be branches that upstream no longer has.
                if *role == Role::Active || (*role == Role::Beside || !has_active) && is_free(&refs, name) {
                    let tag = member.tag.as_ref().and_then(|tag| tag.parse().ok());
                    refs.insert(name.clone(), tag.unwrap_or(id));
                    match tag {
                        Some(_) => peeled.insert(name.clone(), id),
                        None => peeled.remove(name),
                    };
                } else if !has_active && name.starts_with("refs/heads/") {
                    refs.insert(format!("{PINNED}{id}"), id);
                }
            }
            if let Some(name) = pin
                .head
                .as_ref()
                .filter(|name| (*role == Role::Active || head.is_none()) && refs.contains_key(*name))
            {
                head = Some(name.clone());
            }
            let branches = refs.keys().filter(|name| name.starts_with("refs/heads/"));
            let usual = |name: &str| matches!(name, "refs/heads/main" | "refs/heads/master");
            head = head
                .or_else(|| branches.min_by_key(|name| (!usual(name), name.starts_with(PINNED))).cloned());
        }
        let mut seen = BTreeSet::new();
        let packs = parts.iter().map(|part| part.pack);
        let packs = packs.filter(|pack| seen.insert((pack.pack, &pack.needs))).cloned().collect();
        let has_upstream_head = head.is_some() && parts.iter().any(|part| part.pin.head == head);
        Self { refs, peeled, head, packs, commits, has_upstream_head, lfs }
    }

    /// Adds packs that hold history which its own leave out.
    pub fn add_packs(&mut self, packs: impl Iterator<Item = GitPack>) {
        self.packs.extend(packs);
    }

    pub(crate) fn refs(&self) -> &BTreeMap<String, Id> {
        &self.refs
    }

    /// What the annotated tag of that name leads to.
    pub(super) fn peeled(&self, name: &str) -> Option<Id> {
        self.peeled.get(name).copied()
    }

    pub fn default_branch(&self) -> Option<&str> {
        self.head.as_deref()
    }

    /// The same, if it is known to be upstream's.
    pub fn upstream_default(&self) -> Option<&str> {
        self.default_branch().filter(|_| self.has_upstream_head)
    }

    /// Whether a client gets the pinned commit, both by its id and by its name.
    pub fn offers(&self, pin: &ReferencePin) -> bool {
        let leads_there = |name: &String| {
            self.peeled.get(name).or(self.refs.get(name)).is_some_and(|id| id.to_string() == pin.commit)
        };
        let by_id = format!("{PINNED}{}", pin.commit);
        match &pin.name {
            Some(name) if is_ref_name(name) => leads_there(name),
            name => name.iter().chain([&by_id]).any(leads_there),
        }
    }

    /// Whether a client finds a commit by this name or id. In a delta alone, only the pinned ids are known.
    pub fn resolves(&self, reference: &str, store: &dyn Store) -> bool {
        let is_named = full_names(reference).any(|name| self.refs.contains_key(&name));
        let id = reference.to_ascii_lowercase();
        let is_pinned = id.len() >= 4 && self.commits.iter().any(|commit| commit.starts_with(&id));
        let is_in_a_pack =
            |id| self.packs.iter().any(|pack| read_index(store, pack).is_ok_and(|it| it.contains(id)));
        is_named
            || reference == "HEAD" && self.head.is_some()
            || is_pinned
            || id.parse().is_ok_and(is_in_a_pack)
    }

    /// Each ref as git lists it: an annotated tag is followed by what it leads to.
    fn listed(&self) -> impl Iterator<Item = (String, Id)> {
        self.refs.iter().flat_map(|(name, id)| {
            let peeled = self.peeled.get(name).map(|id| (format!("{name}^{{}}"), *id));
            std::iter::once((name.clone(), *id)).chain(peeled)
        })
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
        add("HEAD", format!("ref: {}\n", self.head.as_deref().unwrap_or("refs/heads/master")));
        add("config", "[core]\n\trepositoryformatversion = 0\n\tbare = true\n".to_owned());
        add("info/refs", self.listed().map(|(name, id)| format!("{id}\t{name}\n")).collect());
        add("packed-refs", self.refs.iter().map(|(name, id)| format!("{id} {name}\n")).collect());
        add("objects/info/packs", listed + "\n");
        // Git takes a folder for a repository only if it has `refs/`.
        match self.refs.values().next().filter(|id| self.refs.contains_key(&format!("{PINNED}{id}"))) {
            Some(id) => add(&format!("{PINNED}{id}"), format!("{id}\n")),
            None => add("refs/.keep", String::new()),
        };
        files
    }

    /// The body of `GET info/refs?service=git-upload-pack`.
    pub fn advertisement(&self) -> Vec<u8> {
        let mut listed = self.listed();
        let first = match &self.head {
            Some(head) => format!("{} HEAD\0{CAPABILITIES} symref=HEAD:{head}\n", self.refs[head]),
            None => {
                let (name, id) = listed.next().unwrap_or(("capabilities^{}".to_owned(), Id::default()));
                format!("{id} {name}\0{CAPABILITIES}\n")
            }
        };
        let mut out =
            [&packet::text("# service=git-upload-pack\n"), packet::FLUSH, &packet::text(&first)].concat();
        out.extend(listed.flat_map(|(name, id)| packet::text(&format!("{id} {name}\n"))));
        out.extend(packet::FLUSH);
        out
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
    !name.starts_with(PINNED) && is_valid_name(name)
}

fn is_valid_name(name: &str) -> bool {
    let plain = name.starts_with("refs/") && name.len() < 4096;
    plain && !name.contains('\0') && git2::Reference::is_valid_name(name)
}
