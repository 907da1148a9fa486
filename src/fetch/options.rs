//! What a run takes, and how.

use super::selection::Selection;
use crate::render::Cluster;
use crate::{
    base::{Error, Excuse, Result},
    kinds::{
        self, Need, Pins, Upstream,
        file::{self, FilePin},
        image::{Follow, SignatureRule},
    },
    oci::{Naming, Platform},
    release::Lock,
};

pub(crate) struct Options {
    pub selection: Selection,
    /// From `--lock`.
    pub pinned: Option<Lock>,
    pub naming: Naming,
    pub platforms: Vec<Platform>,
    pub attachments: bool,
    pub chart_archives: bool,
    pub discover: bool,
    pub render: bool,
    pub no_render: bool,
    pub cluster: Cluster,
    /// Whether the nodes use the generated mirror configuration.
    pub node_mirrors: bool,
    /// Every doubt is a gap.
    pub strict: bool,
    pub follow: Vec<Follow>,
    pub signature_rules: Vec<SignatureRule>,
    pub kinds: kinds::Options,
}

impl Options {
    pub(super) fn pins(&self) -> Option<&Pins> {
        self.pinned.as_ref().map(|lock| &lock.pins)
    }

    /// Whether installations are rendered, now or when the lock was made.
    pub(crate) fn renders(&self) -> bool {
        match &self.pinned {
            Some(lock) => lock.renderings.as_ref().is_some_and(|all| !all.installations.is_empty()),
            None => !self.no_render,
        }
    }

    /// Fetches a file that is needed before the others, or that holds a chart.
    pub(super) async fn pin_file(&self, upstream: &Upstream, url: &str, need: &Need) -> Result<FilePin> {
        let pinned = self.pins().and_then(|pins| pins.files.get(url));
        self.kinds.files.pin(upstream, &need.with_want(file::Want { url: url.to_owned() }), pinned).await
    }

    /// Why the need is left out, if it is. It is an error if `--lock` cannot supply it.
    pub(super) fn reason_to_leave(&self, need: &Need) -> Result<Option<Excuse>> {
        if let Some(excuse) = self.selection.excludes(need) {
            return Ok(Some(excuse));
        }
        let Some(lock) = self.pinned.as_ref().filter(|lock| !lock.pins.holds(&need.want)) else {
            return Ok(None);
        };
        let (kind, name) = (need.want.label().as_str(), need.want.to_string());
        let renew = "make the lock again with `stowage lock`";
        match lock.left_out.iter().find(|left| left.kind == kind && left.name == name) {
            Some(left) if left.failed => {
                Err(Error::failed("it could not be fetched when the lock was made").hint(renew))
            }
            Some(left) if left.is_by_flag() => Ok(left.excuse()),
            _ => Err(Error::input("it is not in the lock").hint(renew)),
        }
    }
}
