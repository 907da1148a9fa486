//! Where the history that a shallow client gets will end.

use super::request::Request;
use crate::{
    base::{Error, Result},
    kinds::git::{
        Repository,
        history::History,
        object::{Commit, Id, IdSet, Kind, tag_target},
        pack::Objects,
        pins::full_names,
    },
};

impl Repository {
    pub(super) fn history_for(&self, request: &Request, objects: &mut Objects) -> Result<History> {
        let (wants, shallow) = (&request.wants, IdSet::from_iter(request.shallow.iter().copied()));
        let boundary = match request.depth {
            Some(limit) if !request.can("deepen-relative") => {
                return History::until(objects, wants, |_, depth| depth >= limit);
            }
            Some(more) => {
                let held = History::until(objects, wants, |id, _| shallow.contains(&id))?;
                let ends = Vec::from_iter(held.boundary);
                History::until(objects, &ends, |_, depth| depth > more)?.boundary
            }
            None if request.deepens() => self.boundary_by_exclusion(request, objects)?,
            None => shallow,
        };
        History::until(objects, wants, |id, _| boundary.contains(&id))
    }

    /// The commits that have a parent which is too old, or is in the history of an excluded ref.
    fn boundary_by_exclusion(&self, request: &Request, objects: &mut Objects) -> Result<IdSet> {
        let not = request.not.iter().map(|name| self.id_of(name)).collect::<Result<Vec<_>>>()?;
        let excluded = History::of(objects, &not)?;
        let is_taken = |id, commit: &Commit| {
            !excluded.contains(id) && request.since.is_none_or(|since| commit.time >= since)
        };
        let (mut boundary, mut seen, mut stack) = (IdSet::default(), IdSet::default(), Vec::new());
        let mut any_taken = false;
        for &want in &request.wants {
            let Some((id, commit)) = commit_behind(objects, want)? else { continue };
            if is_taken(id, &commit) {
                any_taken = true;
                stack.push((id, commit));
            } else {
                boundary.insert(id);
            }
        }
        if !any_taken {
            return Err(Error::input("no commits selected for shallow requests"));
        }
        while let Some((id, commit)) = stack.pop() {
            if !seen.insert(id) {
                continue;
            }
            let mut parents = Vec::new();
            for &parent in &commit.parents {
                parents.extend(commit_behind(objects, parent)?);
            }
            if parents.iter().all(|(id, commit)| is_taken(*id, commit)) {
                stack.extend(parents);
            } else {
                boundary.insert(id);
            }
        }
        Ok(boundary)
    }

    fn id_of(&self, name: &str) -> Result<Id> {
        let found = full_names(name).find_map(|name| self.refs().get(&name).copied());
        found.ok_or_else(|| Error::input(format!("there is no ref {name:?}")))
    }
}

/// The commit that is, or that a tag leads to.
fn commit_behind(objects: &mut Objects, mut id: Id) -> Result<Option<(Id, Commit)>> {
    let mut seen = IdSet::default();
    while seen.insert(id) {
        match objects.read_any(id)? {
            (Kind::Commit, data) => return Ok(Commit::parse(&data).map(|commit| (id, commit))),
            (Kind::Tag, data) => id = tag_target(&data).unwrap_or(id),
            _ => break,
        }
    }
    Ok(None)
}
