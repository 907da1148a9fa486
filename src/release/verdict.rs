//! Whether a release is complete, and how far the proof goes. Every command tells this same story.

use std::fmt;

use serde::Serialize;

use super::{
    lock::{Lock, repositories},
    pinned::Release,
    web::Web,
};
use crate::{
    base::{Cause, Doubt, LeftOut, Result, Store, count},
    kinds::Mirrored,
};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Verdict {
    /// The site will need these, and cannot get them from the mirror.
    pub gaps: Vec<LeftOut>,
    /// How many references and documents the user left out.
    pub excused: usize,
    pub doubts: Vec<Doubt>,
    pub charts: ChartProof,
}

/// How far the proof goes into charts.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ChartProof {
    pub rendered: usize,
    /// The images in those renderings.
    pub images: usize,
    /// Those of them that keep their upstream names.
    pub upstream: usize,
    /// A lock from 0.1.0 does not say.
    pub without_values: Option<usize>,
}

impl ChartProof {
    fn of(lock: &Lock) -> Self {
        let Some(renderings) = &lock.renderings else {
            let has_charts =
                !lock.pins.charts.is_empty() || crate::kinds::git::may_hold_charts(&lock.pins.git);
            return Self { without_values: (!has_charts).then_some(0), ..Self::default() };
        };
        Self {
            rendered: renderings.installations.len(),
            images: renderings.rendered_images().len(),
            upstream: renderings.upstream_images().len(),
            without_values: Some(renderings.without_values),
        }
    }
}

impl Verdict {
    /// What the lock says of itself.
    pub fn of_lock(lock: &Lock) -> Self {
        let mut verdict = Self {
            doubts: lock.doubts.iter().cloned().collect(),
            charts: ChartProof::of(lock),
            ..Self::default()
        };
        for left in &lock.left_out {
            if left.failed {
                verdict.gaps.push(left.clone());
            } else if left.excuse().is_some() {
                verdict.excused += 1;
            } else if lock.doubts.is_empty() {
                // A lock from 0.1.0 has no doubts of its own.
                let message = format!("{} is not carried: {}", left.name, left.reason);
                verdict.doubts.push(Doubt { cause: Cause::ChartImage, place: None, message });
            }
        }
        verdict
    }

    /// Also asks for each pinned name as a client would.
    pub fn of(release: &Release, store: &dyn Store) -> Result<Self> {
        let mut verdict = Self::of_lock(&release.lock);
        verdict.gaps.extend(unreachable(release, store)?);
        Ok(verdict)
    }

    pub fn is_complete(&self) -> bool {
        self.gaps.is_empty()
    }
}

/// Asks the release's registry and web tree for each pinned name, as the client of a rewritten document would.
/// Gives a gap for each that does not lead to what is pinned.
pub(crate) fn unreachable(release: &Release, store: &dyn Store) -> Result<Vec<LeftOut>> {
    let tree = Web::of([release])?.tree;
    let registry = repositories([(&release.lock, release.contents.naming)]);
    let mut gaps = release.sections().unreachable(&Mirrored { tree: &tree, registry: &registry, store });
    gaps.extend(tree.clashes().iter().map(|(path, reason)| LeftOut::gap("path", path.clone(), reason)));
    Ok(gaps)
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.is_complete() {
            write!(f, "incomplete, with {}", count(self.gaps.len(), "gap"))?;
        } else if self.excused > 0 {
            f.write_str("complete for what was selected")?;
        } else if self.charts.without_values != Some(0) || !self.doubts.is_empty() {
            f.write_str("complete for what the documents name")?;
        } else {
            f.write_str("complete")?;
        }
        let ChartProof { rendered, images, upstream, without_values } = self.charts;
        if rendered > 0 && self.is_complete() {
            write!(f, ": {} rendered, {}", count(rendered, "chart"), count(images, "image"))?;
            if upstream > 0 {
                write!(f, ", of which {upstream} still named upstream")?;
            } else if self.excused == 0 {
                f.write_str(", all at the mirror")?;
            }
        }
        match without_values {
            None => f.write_str("; its charts were not rendered")?,
            Some(0) => {}
            Some(1) => f.write_str("; 1 chart was not rendered, as no document gives its values")?,
            Some(many) => write!(f, "; {many} charts were not rendered, as no document gives their values")?,
        }
        if self.excused > 0 {
            write!(f, "; {} left out on purpose", self.excused)?;
        }
        if !self.doubts.is_empty() {
            write!(f, "; {}", count(self.doubts.len(), "doubt"))?;
        }
        Ok(())
    }
}
