//! What the tasks of one pass over a plan's needs share.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use tokio::sync::Semaphore;

use super::{destination::Destination, layout_wait::LayoutWait, options::Options};
use crate::{
    base::{Phase, Problem, Result, blocking},
    kinds::{Failure, Need, Trouble, Upstream, git::GitPack, helm::ChartSources, image::Sources},
    release::Lock,
};

/// Enough to keep every queue full, and memory flat for a list of thousands.
const IMAGES_AT_ONCE: usize = 128;

pub(crate) struct Run {
    pub upstream: Upstream,
    pub registries: Sources,
    pub chart_sources: ChartSources,
    pub options: Arc<Options>,
    pub destination: Destination,
    pub images_at_once: Semaphore,
    pub large_images_at_once: Semaphore,
    pub layout_wait: LayoutWait,
    renderings_at_once: Semaphore,
    pub lock: Mutex<Lock>,
    pub packs: Mutex<BTreeMap<String, GitPack>>,
    pub trouble: Mutex<Trouble>,
}

impl Run {
    pub(crate) fn new(
        upstream: &Upstream,
        registries: &Sources,
        options: &Arc<Options>,
        destination: Destination,
    ) -> Self {
        Self {
            upstream: upstream.clone(),
            registries: registries.clone(),
            chart_sources: ChartSources::new(upstream, registries).with_policy(
                &options.kinds.files,
                !options.signature_rules.is_empty(),
                options.attachments,
            ),
            options: options.clone(),
            destination,
            images_at_once: Semaphore::new(IMAGES_AT_ONCE),
            large_images_at_once: Semaphore::new(IMAGES_AT_ONCE),
            layout_wait: LayoutWait::default(),
            renderings_at_once: Semaphore::new(rayon::current_num_threads()),
            lock: Mutex::default(),
            packs: Mutex::default(),
            trouble: Mutex::default(),
        }
    }

    pub(crate) fn fail(&self, failure: Failure) {
        self.trouble.lock().unwrap().failures.push(failure);
    }

    pub(crate) fn warn(&self, warning: Problem) {
        self.trouble.lock().unwrap().warnings.push(warning);
    }

    pub(crate) fn note(&self, trouble: Trouble) {
        self.trouble.lock().unwrap().append(trouble);
    }

    /// Runs one rendering at a time on each core.
    pub(crate) async fn rendering<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.upstream.tasks().expect(Phase::Rendering, 1);
        let _turn = self.renderings_at_once.acquire().await;
        self.upstream.tasks().run(Phase::Rendering, name, blocking(work)).await
    }

    /// Applies the selection and the lock to a need that no document names.
    pub(crate) fn admit(&self, need: Need) -> Option<Need> {
        match self.options.reason_to_leave(&need) {
            Ok(None) => return Some(need),
            Ok(Some(excuse)) => {
                self.lock.lock().unwrap().left_out.insert(need.want.excused(excuse));
            }
            Err(error) => self.fail(need.failure(error)),
        }
        None
    }
}
