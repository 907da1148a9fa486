//! What a push changes on a server that may have commits of its own, and the pack that it takes.

use std::{
    collections::{BTreeMap, VecDeque, hash_map::Entry},
    io::Write,
};

use super::{
    history::History,
    object::{Commit, Id, IdSet, Kind, QuickMap},
    pack::{self, Bases, Objects},
    repository::{PINNED, Repository},
};
use crate::base::{Blob, Class, Result, Store};

/// A server's refs, by full name.
pub(crate) type ServerRefs = BTreeMap<String, Id>;

/// One ref to set. The server refuses it if the ref is no longer at `old`.
#[derive(Clone)]
pub(crate) struct Update {
    pub name: String,
    pub(super) old: Option<Id>,
    pub(super) new: Id,
}

#[derive(Default)]
pub(crate) struct Changes {
    pub updates: Vec<Update>,
    /// The refs that are left as the server has them, each with the reason.
    pub left: BTreeMap<String, String>,
}

impl Update {
    pub(crate) fn apply(&self, refs: &mut ServerRefs) {
        refs.insert(self.name.clone(), self.new);
    }
}

enum Descent {
    Yes,
    No,
    /// The history ran into a delta's base.
    Unknown,
}

impl Repository {
    /// New refs and fast-forwards. Nothing is deleted or forced. It blocks.
    pub(crate) fn changes(&self, server: &ServerRefs, store: &dyn Store) -> Result<Changes> {
        let (mut changes, mut objects) = (Changes::default(), self.objects(store));
        let (mut parents, mut wanted) = (QuickMap::default(), BTreeMap::new());
        for (name, &new) in self.refs() {
            let why = match server.get(name) {
                Some(&old) if old == new => continue,
                Some(_) if name.starts_with("refs/tags/") => Some("the server has another tag of that name"),
                Some(&old) => match descends(&mut objects, &mut parents, new, old)? {
                    Descent::Yes => None,
                    Descent::No => Some("the server has commits on it that the release lacks"),
                    Descent::Unknown => {
                        Some("the server has commits on it that this delta does not show; try --base")
                    }
                },
                None => None,
            };
            let Some(why) = why else {
                wanted.insert(name.clone(), new);
                continue;
            };
            // Its commit still arrives, for someone to merge and for the next delta to build on.
            let commit = self.peeled(name).unwrap_or(new);
            let aside = format!("{PINNED}{commit}");
            let is_other = objects.read_any(commit).is_ok_and(|(kind, _)| kind != Kind::Commit);
            if is_other || aside == *name {
                changes.left.insert(name.clone(), why.to_owned());
            } else {
                changes.left.insert(name.clone(), format!("{why} (the release's commit is {aside})"));
                wanted.extend((!server.contains_key(&aside)).then_some((aside, commit)));
            }
        }
        let update = |(name, new): (String, Id)| Update { old: server.get(&name).copied(), name, new };
        changes.updates = wanted.into_iter().map(update).collect();
        // A server may take the first branch that it gets for its default.
        changes.updates.sort_by_key(|update| Some(update.name.as_str()) != self.default_branch());
        Ok(changes)
    }

    /// The stored pack, if it is what an empty server needs.
    pub(crate) fn stored_pack_for(&self, server: &ServerRefs, updates: &[Update]) -> Option<Blob> {
        let mut packs = self.filled_packs();
        let only = packs.next().filter(|_| packs.next().is_none())?;
        (server.is_empty() && updates.len() == self.refs().len()).then_some(only.pack)
    }

    /// Writes what the server lacks for these updates. It blocks.
    pub(crate) fn write_pack_for(
        &self,
        server: &ServerRefs,
        updates: &[Update],
        store: &dyn Store,
        out: impl Write,
    ) -> Result<()> {
        if !self.has_whole_history(store)? {
            // A delta holds only what is new, and no walk can be made without its base.
            return pack::concatenate(&Vec::from_iter(self.filled_packs().map(|it| it.pack)), store, out);
        }
        let mut objects = self.objects(store);
        let same = self.refs().iter().filter(|(name, id)| server.get(*name) == Some(id));
        let mut held: Vec<_> =
            server.values().copied().chain(same.filter_map(|(name, _)| self.peeled(name))).collect();
        held.retain(|&id| objects.read_any(id).is_ok());
        let tips: Vec<_> = updates.iter().map(|update| update.new).chain(held.iter().copied()).collect();
        let plan = History::of(&mut objects, &tips)?.plan(&mut objects, &held, &[])?;
        pack::write(&mut objects, &plan, Bases::ByOffset, out).map(drop)
    }

    pub(crate) fn has_whole_history(&self, store: &dyn Store) -> Result<bool> {
        match self.check(store) {
            Err(error) if error.class == Class::Missing => Ok(false),
            checked => checked.map(|()| true),
        }
    }
}

/// Whether `old` is in the history of `new`. `parents` keeps what has been read, since branches share most of it.
fn descends(objects: &mut Objects, parents: &mut QuickMap<Id, Vec<Id>>, new: Id, old: Id) -> Result<Descent> {
    let (mut queue, mut seen) = (VecDeque::from([new]), IdSet::default());
    let mut answer = Descent::No;
    while let Some(id) = queue.pop_front() {
        if id == old {
            return Ok(Descent::Yes);
        }
        let own = match parents.entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => match objects.read_any(id) {
                Err(error) if error.class == Class::Missing => {
                    answer = Descent::Unknown;
                    continue;
                }
                read => {
                    place.insert(Commit::parse(&read?.1).map(|commit| commit.parents).unwrap_or_default())
                }
            },
        };
        queue.extend(own.iter().filter(|&&parent| seen.insert(parent)));
    }
    Ok(answer)
}
