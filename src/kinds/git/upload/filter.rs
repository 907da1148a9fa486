//! The filters of partial clones.

use std::collections::VecDeque;

use crate::{
    base::Result,
    kinds::git::{
        object::{Commit, Id, IdSet, Kind, TreeEntry, malformed},
        pack::{Objects, Planned},
    },
};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Filter {
    /// Blobs of this size or more are left out.
    blob_limit: Option<u64>,
    /// So is all that lies this deep or deeper. A commit's own tree has depth 0.
    tree_depth: Option<u64>,
}

impl Filter {
    pub(super) fn parse(text: &str) -> Option<Self> {
        if let Some(parts) = text.strip_prefix("combine:") {
            let least = |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).min();
            return parts.split('+').try_fold(Self::default(), |all, part| {
                let part = Self::parse_one(&percent_encoding::percent_decode_str(part).decode_utf8().ok()?)?;
                Some(Self {
                    blob_limit: least(all.blob_limit, part.blob_limit),
                    tree_depth: least(all.tree_depth, part.tree_depth),
                })
            });
        }
        Self::parse_one(text)
    }

    fn parse_one(text: &str) -> Option<Self> {
        let mut filter = Self::default();
        match text.split_once(':')? {
            ("blob", "none") => filter.blob_limit = Some(0),
            ("blob", limit) => filter.blob_limit = Some(number(limit.strip_prefix("limit=")?)?),
            ("tree", depth) => filter.tree_depth = Some(number(depth)?),
            _ => return None,
        }
        Some(filter)
    }

    /// What a client names is sent whatever the filter says: that is how it fetches what was left out.
    pub(super) fn apply(
        self,
        objects: &mut Objects,
        plan: Vec<Planned>,
        wants: &[Id],
    ) -> Result<Vec<Planned>> {
        if self == Self::default() {
            return Ok(plan);
        }
        let wants: IdSet = wants.iter().copied().collect();
        let near = self.tree_depth.map(|depth| within(objects, &plan, &wants, depth)).transpose()?;
        let mut kept = Vec::new();
        for object in plan {
            let is_kept = match (object.kind, self.blob_limit) {
                _ if wants.contains(&object.id) => true,
                (Kind::Commit | Kind::Tag, _) => true,
                _ if near.as_ref().is_some_and(|near| !near.contains(&object.id)) => false,
                (Kind::Blob, Some(limit)) => limit > 0 && objects.is_smaller(object.id, limit)?,
                _ => true,
            };
            kept.extend(is_kept.then_some(object));
        }
        Ok(kept)
    }
}

/// The trees and blobs that lie less than `limit` deep in the planned commits and in the wanted trees.
fn within(objects: &mut Objects, plan: &[Planned], wants: &IdSet, limit: u64) -> Result<IdSet> {
    let mut queue = VecDeque::new();
    for &Planned { id, kind, .. } in plan.iter().filter(|_| limit > 0) {
        if kind == Kind::Commit {
            let commit = Commit::parse(&objects.read(id, kind)?).ok_or_else(|| malformed(id))?;
            queue.push_back((commit.tree, 0));
        } else if kind == Kind::Tree && wants.contains(&id) {
            queue.push_back((id, 0));
        }
    }
    let mut near: IdSet = queue.iter().map(|(id, _)| *id).collect();
    while let Some((id, depth)) = queue.pop_front().filter(|(_, depth)| depth + 1 < limit) {
        let data = objects.read(id, Kind::Tree)?;
        for entry in TreeEntry::all(id, &data) {
            let entry = entry?;
            if near.insert(entry.id) && entry.kind == Kind::Tree {
                queue.push_back((entry.id, depth + 1));
            }
        }
    }
    Ok(near)
}

/// With git's suffixes for powers of 1024.
fn number(text: &str) -> Option<u64> {
    let text = text.to_ascii_lowercase();
    let mut units = [("k", 10), ("m", 20), ("g", 30), ("", 0)].into_iter();
    let (digits, shift) = units.find_map(|(suffix, shift)| Some((text.strip_suffix(suffix)?, shift)))?;
    digits.parse::<u64>().ok()?.checked_mul(1 << shift)
}
