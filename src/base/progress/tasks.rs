//! The tasks of each phase: how many there are, and which are running. Nothing is kept until someone watches.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::{Arc, LazyLock, Mutex, OnceLock},
};

use crate::base::digest::Digest;

/// In the order in which they are shown. Several can go on at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Reading,
    Resolving,
    Downloading,
    Copying,
    Rendering,
    Verifying,
    Rebuilding,
    Compacting,
    Writing,
    Loading,
    Checking,
    Pushing,
    Tagging,
}

impl Phase {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Reading => "reading",
            Self::Resolving => "resolving",
            Self::Downloading => "downloading",
            Self::Copying => "copying",
            Self::Rendering => "rendering",
            Self::Verifying => "verifying",
            Self::Rebuilding => "rebuilding",
            Self::Compacting => "compacting",
            Self::Writing => "writing",
            Self::Loading => "loading",
            Self::Checking => "checking",
            Self::Pushing => "pushing",
            Self::Tagging => "tagging",
        }
    }
}

/// A phase that is going on.
pub(crate) struct Activity {
    pub phase: Phase,
    pub done: usize,
    /// It grows as more becomes known.
    pub total: usize,
    /// The oldest first.
    pub running: Vec<String>,
}

type BlobNames = HashMap<Digest, String>;
type LazyNames = LazyLock<BlobNames, Box<dyn FnOnce() -> BlobNames + Send>>;

#[derive(Default)]
pub(crate) struct Tasks {
    phases: OnceLock<Arc<Phases>>,
    blob_names: OnceLock<LazyNames>,
}

type Phases = Mutex<BTreeMap<Phase, Tally>>;

#[derive(Default)]
struct Tally {
    waiting: usize,
    started: usize,
    done: usize,
    /// By whether it is a step, and then by age.
    running: BTreeMap<Key, Subject>,
    next_number: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    is_step: bool,
    number: u64,
}

#[derive(Clone)]
enum Subject {
    Name(String),
    Blob(Digest),
}

/// It runs until it is dropped.
#[must_use]
pub(crate) struct Task(Option<(Arc<Phases>, Phase, Key)>);

impl Tasks {
    /// From now on, tasks are kept track of.
    pub(crate) fn watch(&self) {
        self.phases.get_or_init(Arc::default);
    }

    pub(crate) fn is_watched(&self) -> bool {
        self.phases.get().is_some()
    }

    /// Counts tasks that have not started yet.
    pub(crate) fn expect(&self, phase: Phase, count: usize) {
        if let Some(phases) = self.phases.get() {
            phases.lock().unwrap().entry(phase).or_default().waiting += count;
        }
    }

    /// Starts one of the expected tasks, or else one more.
    pub(crate) fn start(&self, phase: Phase, name: impl fmt::Display) -> Task {
        self.add(phase, false, || Subject::Name(name.to_string()))
    }

    /// The same for work on a blob, which is shown by the name of its artifact.
    pub(crate) fn start_blob(&self, phase: Phase, digest: Digest) -> Task {
        self.add(phase, false, || Subject::Blob(digest))
    }

    /// Starts a step, which is not counted, and is shown while no task of its phase runs.
    pub(crate) fn step(&self, phase: Phase, name: impl fmt::Display) -> Task {
        self.add(phase, true, || Subject::Name(name.to_string()))
    }

    /// Counts one of the expected tasks as done, for work that reports only its end.
    pub(crate) fn finish_one(&self, phase: Phase) {
        drop(self.start(phase, ""));
    }

    /// Runs `work` as a task.
    pub(crate) async fn run<T>(
        &self,
        phase: Phase,
        name: impl fmt::Display,
        work: impl Future<Output = T>,
    ) -> T {
        let _task = self.start(phase, name);
        work.await
    }

    /// Says how to find the artifact of each blob. Only the watcher calls it, and only if it comes to show a blob.
    pub(crate) fn name_blobs(&self, names: impl FnOnce() -> BlobNames + Send + 'static) {
        if self.is_watched() {
            self.blob_names.get_or_init(|| LazyLock::new(Box::new(names)));
        }
    }

    fn add(&self, phase: Phase, is_step: bool, subject: impl FnOnce() -> Subject) -> Task {
        let Some(phases) = self.phases.get() else { return Task(None) };
        let subject = subject();
        let mut all = phases.lock().unwrap();
        let tally = all.entry(phase).or_default();
        if !is_step {
            tally.waiting = tally.waiting.saturating_sub(1);
            tally.started += 1;
        }
        let key = Key { is_step, number: tally.next_number };
        tally.next_number += 1;
        tally.running.insert(key, subject);
        Task(Some((phases.clone(), phase, key)))
    }

    /// The phases in which something is running, each with up to `most` different names.
    pub(crate) fn activities(&self, most: usize) -> Vec<Activity> {
        let Some(phases) = self.phases.get() else { return Vec::new() };
        let mut found = Vec::new();
        for (&phase, tally) in phases.lock().unwrap().iter() {
            let Some((first, _)) = tally.running.first_key_value() else { continue };
            let alike = tally.running.iter().take_while(|(key, _)| key.is_step == first.is_step);
            let subjects: Vec<_> = alike.take(most).map(|(_, subject)| subject.clone()).collect();
            let total = tally.started + tally.waiting;
            found.push((Activity { phase, done: tally.done, total, running: Vec::new() }, subjects));
        }
        // The names of blobs take time to find, which the work must not wait for.
        for (activity, subjects) in &mut found {
            for name in subjects.iter().map(|subject| self.name(subject)) {
                if !activity.running.contains(&name) {
                    activity.running.push(name);
                }
            }
        }
        found.into_iter().map(|(activity, _)| activity).collect()
    }

    fn name(&self, subject: &Subject) -> String {
        match subject {
            Subject::Name(name) => name.clone(),
            Subject::Blob(digest) => match self.blob_names.get().and_then(|names| names.get(digest)) {
                Some(name) => name.clone(),
                None => format!("blob {}", digest.short()),
            },
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if let Some((phases, phase, key)) = &self.0
            && let Some(tally) = phases.lock().unwrap().get_mut(phase)
        {
            tally.running.remove(key);
            tally.done += usize::from(!key.is_step);
        }
    }
}

impl fmt::Debug for Tasks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tasks").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(tasks: &Tasks) -> Vec<String> {
        let line =
            |it: Activity| format!("{} {}/{} {}", it.phase.as_str(), it.done, it.total, it.running.join(","));
        tasks.activities(2).into_iter().map(line).collect()
    }

    #[test]
    fn a_phase_shows_its_oldest_tasks_or_else_its_step_and_goes_when_nothing_runs() {
        let tasks = Tasks::default();
        tasks.watch();
        let step = tasks.step(Phase::Writing, "the index");
        tasks.expect(Phase::Writing, 4);
        let [a, b, c] = ["a", "b", "c"].map(|name| tasks.start(Phase::Writing, name));
        assert_eq!(shown(&tasks), ["writing 0/4 a,b"]);
        drop((a, b));
        assert_eq!(shown(&tasks), ["writing 2/4 c"]);
        drop(c);
        assert_eq!(shown(&tasks), ["writing 3/4 the index"]);
        drop(step);
        assert!(shown(&tasks).is_empty());
    }

    #[test]
    fn with_nobody_watching_no_name_is_made() {
        let tasks = Tasks::default();
        tasks.name_blobs(|| panic!("the blobs were named"));
        let _task = tasks.start(Phase::Pushing, fmt::from_fn(|_| panic!("the name was made")));
        assert!(shown(&tasks).is_empty());
    }
}
