//! Which objects lie behind some commits, and the fixed order in which a pack holds them.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, VecDeque},
};

use indexmap::IndexSet;

use super::{
    object::{Commit, Id, IdSet, Kind, QuickMap, TreeEntry, malformed, tag_target},
    pack::{Objects, Planned},
};
use crate::base::Result;

/// The commits behind some tips.
#[derive(Default)]
pub(crate) struct History {
    commits: QuickMap<Id, Commit>,
    /// Breadth first, from the tips in the order of their ids.
    order: Vec<Id>,
    /// The annotated tags among the tips, and whatever a ref or a tag leads to that is no commit.
    others: BTreeMap<Id, Kind>,
    /// The commits whose parents were not followed.
    pub(super) boundary: IdSet,
}

impl History {
    pub(crate) fn of(objects: &mut Objects, tips: &[Id]) -> Result<Self> {
        Self::until(objects, tips, |_, _| false)
    }

    /// `stop` is given each commit and its depth, which is 1 for a tip.
    pub(super) fn until(objects: &mut Objects, tips: &[Id], stop: impl Fn(Id, u32) -> bool) -> Result<Self> {
        let mut history = Self::default();
        let mut queue = VecDeque::new();
        for &tip in tips {
            queue.extend(history.peel(objects, tip)?.map(|commit| (commit, 1)));
        }
        queue.make_contiguous().sort();
        while let Some((id, depth)) = queue.pop_front() {
            if history.contains(id) {
                continue;
            }
            let commit = Commit::parse(&objects.read(id, Kind::Commit)?).ok_or_else(|| malformed(id))?;
            if !commit.parents.is_empty() && stop(id, depth) {
                history.boundary.insert(id);
            } else {
                queue.extend(commit.parents.iter().map(|&parent| (parent, depth + 1)));
            }
            history.commits.insert(id, commit);
            history.order.push(id);
        }
        Ok(history)
    }

    /// The commit that a tip leads to. What lies on the way is noted.
    fn peel(&mut self, objects: &mut Objects, mut id: Id) -> Result<Option<Id>> {
        while !self.others.contains_key(&id) {
            let (kind, data) = objects.read_any(id)?;
            if kind == Kind::Commit {
                return Ok(Some(id));
            }
            self.others.insert(id, kind);
            if kind == Kind::Tag {
                id = tag_target(&data).ok_or_else(|| malformed(id))?;
            }
        }
        Ok(None)
    }

    pub(crate) fn contains(&self, id: Id) -> bool {
        self.commits.contains_key(&id) || self.others.contains_key(&id)
    }

    /// What someone lacks who has the commits in `held`, and their ancestors as far back as `shallow`.
    /// Commits come first, then trees, then blobs, then tags; versions of one path are together, the newest first.
    pub(crate) fn plan(&self, objects: &mut Objects, held: &[Id], shallow: &[Id]) -> Result<Vec<Planned>> {
        let mut known: IdSet = shallow.iter().copied().filter(|&id| self.contains(id)).collect();
        let mut stack = held.to_vec();
        while let Some(id) = stack.pop() {
            if let Some(commit) = self.commits.get(&id).filter(|_| known.insert(id)) {
                stack.extend(&commit.parents);
            }
        }
        let mut lacking: Vec<_> = self.order.iter().filter(|id| !known.contains(id)).collect();
        lacking.sort_by_cached_key(|id| Reverse(self.commits[id].time));

        let mut walk = Walk::default();
        let parents = lacking.iter().flat_map(|id| &self.commits[id].parents);
        for edge in parents.filter(|parent| known.contains(parent)) {
            walk.tree(objects, self.commits[edge].tree)?;
        }
        walk.plan.clear();
        for &id in lacking {
            walk.plan.push(Planned { id, kind: Kind::Commit, name: 0, folder: 0 });
            walk.tree(objects, self.commits[&id].tree)?;
        }
        let held: IdSet = held.iter().copied().collect();
        for (&id, &kind) in self.others.iter().filter(|(id, _)| !held.contains(id)) {
            if kind == Kind::Tree {
                walk.tree(objects, id)?;
            } else {
                walk.meet(TreeEntry { kind, name: b"", id }, 0);
            }
        }
        walk.plan.sort_by_key(|object| (object.kind, object.name, object.folder));
        Ok(walk.plan)
    }
}

/// Names and paths are numbered as they are first met.
#[derive(Default)]
struct Walk {
    seen: IdSet,
    names: IndexSet<Box<[u8]>>,
    folders: QuickMap<(u32, u32), u32>,
    plan: Vec<Planned>,
}

impl Walk {
    fn tree(&mut self, objects: &mut Objects, root: Id) -> Result<()> {
        let mut stack = Vec::from_iter(self.meet(TreeEntry { kind: Kind::Tree, name: b"", id: root }, 0));
        while let Some(tree) = stack.pop() {
            let next = self.folders.len() as u32 + 1;
            let folder = *self.folders.entry((tree.folder, tree.name)).or_insert(next);
            let data = objects.read(tree.id, Kind::Tree)?;
            for entry in TreeEntry::all(tree.id, &data) {
                stack.extend(self.meet(entry?, folder).filter(|object| object.kind == Kind::Tree));
            }
        }
        Ok(())
    }

    /// Plans an object that has not been met before. A submodule's commit is another repository's.
    fn meet(&mut self, TreeEntry { kind, name, id }: TreeEntry, folder: u32) -> Option<Planned> {
        if kind == Kind::Commit || !self.seen.insert(id) {
            return None;
        }
        let name = self.names.get_index_of(name).unwrap_or_else(|| self.names.insert_full(name.into()).0);
        self.plan.push(Planned { id, kind, name: name as u32, folder });
        self.plan.last().copied()
    }
}
