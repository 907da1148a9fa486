//! Decides which files go as patches, and from what: their earlier version, and a sibling in the same bundle.

use std::{cmp::Reverse, collections::HashSet};

use rayon::prelude::*;

use super::{
    Policy,
    graph::{Class, Fresh, Graph, Origin, Slice},
    level::Effort,
    likeness::{Sketch, Sketches},
    patch::{self, Patch},
    spool::Spool,
    step::Operation,
};
use crate::base::{Blob, Result};

/// Smaller files share a patch, since a model takes a while to learn.
const ALONE: u64 = 32 << 10;
/// zstd finds what smaller files have in common, and faster.
const SMALLEST_SIBLING: u64 = 1 << 20;
/// Old content is indexed for every patch, so it may be only so many times as large as the new.
const RATIO: u64 = 10;
/// The far side applies a chain of siblings one after another.
const CHAIN: usize = 3;

/// One patch to make.
#[derive(Default)]
struct Task<'a> {
    files: Vec<&'a Fresh>,
    old: Vec<Blob>,
}

pub(crate) fn differ(
    mut files: Vec<Fresh>,
    spool: &Spool,
    policy: Policy,
    effort: Effort,
    graph: &mut Graph,
) -> Result<()> {
    files.sort_by_key(|file| (Reverse(file.content.size), file.content.digest));
    let siblings = siblings(&files, spool, policy, effort)?;
    let (large, small) = files.split_at(files.partition_point(|file| file.content.size >= ALONE));
    let mut tasks = Vec::new();
    for (number, file) in large.iter().enumerate() {
        let old = Vec::from_iter(file.old.into_iter().chain(siblings.get(number).copied().flatten()));
        tasks.extend((!old.is_empty()).then(|| Task { files: vec![file], old }));
    }
    tasks.extend(batches(small, policy));
    let made =
        tasks.iter().enumerate().par_bridge().map(|(number, task)| Ok((number, make(task, spool, policy)?)));
    let mut made = made.collect::<Result<Vec<_>>>()?;
    made.sort_by_key(|(number, _)| *number);
    for (task, (_, made)) in tasks.iter().zip(made) {
        let Some([new, script, literals]) = made else { continue };
        graph.add(script, Origin::Carried(Class::Script));
        graph.add(literals, Origin::Carried(Class::File(task.files[0].name.clone())));
        let origin = Origin::made(Operation::Patch, &[&task.old, &[script], &[literals]]);
        if let [_] = task.files[..] {
            graph.replace(new, origin);
            continue;
        }
        graph.add(new, origin);
        let mut start = 0;
        for file in &task.files {
            graph.replace(file.content, Origin::Within(Slice::new(new, start, file.content.size as usize)));
            start += file.content.size as usize;
        }
    }
    Ok(())
}

/// For each of the first `files`, which are in descending size, an earlier one that has much of what its old version lacks.
fn siblings(files: &[Fresh], spool: &Spool, policy: Policy, effort: Effort) -> Result<Vec<Option<Blob>>> {
    let files = &files[..files.partition_point(|file| file.content.size >= SMALLEST_SIBLING)];
    if files.len() < 2 {
        return Ok(Vec::new());
    }
    let sketch = |piece: Blob| spool.read(&[piece]).map(|bytes| Sketch::of(&bytes));
    let sketches = files
        .par_iter()
        .with_max_len(1)
        .map(|file| Ok((sketch(file.content)?, file.old.map(sketch).transpose()?.unwrap_or_default())));
    let sketches = sketches.collect::<Result<Vec<_>>>()?;
    let mut all = Sketches::default();
    all.extend((0..).zip(sketches.iter().map(|(own, _)| own)));
    let (mut chosen, mut depths) = (Vec::new(), Vec::new());
    for (file, (own, old)) in files.iter().zip(&sketches) {
        let room = (policy.old_limit() - file.old.map_or(0, |old| old.size)).min(RATIO * file.content.size);
        // A patch that is made anyway takes one more source at little cost.
        let enough =
            if file.old.is_some() { own.len() / 16 } else { own.len() * effort.sibling_percent / 100 };
        let best = (all.shared(&own.without(old)).into_iter())
            .map(|(number, shared)| (shared, number as usize))
            .filter(|(shared, number)| *shared > enough && files[*number].content.size <= room)
            .filter(|(_, number)| depths.get(*number).is_some_and(|depth| *depth < CHAIN))
            .max();
        depths.push(best.map_or(0, |(_, number)| depths[number] + 1));
        chosen.push(best.map(|(_, number)| files[number].content));
    }
    Ok(chosen)
}

fn batches(files: &[Fresh], policy: Policy) -> Vec<Task<'_>> {
    let mut changed: Vec<_> = files.iter().filter_map(|file| Some((file, file.old?))).collect();
    changed.sort_by_key(|(file, _)| &file.name);
    let (mut tasks, mut task, mut seen, mut load) = (Vec::new(), Task::default(), HashSet::new(), 0);
    for (file, old) in changed {
        let weight = file.content.size + old.size;
        if load > 0 && load + weight > policy.batch {
            tasks.push(std::mem::take(&mut task));
            (seen, load) = Default::default();
        }
        load += weight;
        task.files.push(file);
        task.old.extend(seen.insert(old).then_some(old));
    }
    tasks.extend((load > 0).then_some(task));
    tasks
}

/// The patch's result, script and literals, unless it saves too little.
fn make(task: &Task, spool: &Spool, policy: Policy) -> Result<Option<[Blob; 3]>> {
    let new = spool.read(&Vec::from_iter(task.files.iter().map(|file| file.content)))?;
    let old = spool.read(&task.old)?;
    let (result, lengths) = match task.files[..] {
        [file] => (file.content, task.old.iter().map(|old| old.size as usize).collect()),
        _ => (spool.add(&new)?, vec![old.len()]),
    };
    let Patch { script, literals } = patch::make(old, &lengths, new);
    // zstd would have brought the copied bytes to about a third.
    if 3 * script.len() + literals.len() >= result.size as usize && policy.must_gain {
        return Ok(None);
    }
    Ok(Some([result, spool.add(&script)?, spool.add(&literals)?]))
}
