//! What a run takes, and how.

use super::selection::Selection;
use crate::{
    base::{Error, Excuse, Result},
    kinds::{
        self, Need, Pins, Update, Upstream,
        file::{self, FilePin},
        image::{Follow, ImagePin, SignatureRule},
    },
    oci::{ImageRef, Naming, Platform},
    release::Lock,
    render::Cluster,
};

pub(crate) struct Options {
    pub selection: Selection,
    /// From `--lock`.
    pub pinned: Option<Lock>,
    /// From `--update`. A need that `pinned` lacks is then resolved afresh.
    pub update: Option<Update>,
    /// The locks of a delta's bases.
    pub bases: std::sync::OnceLock<Vec<Lock>>,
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
    pub carry_secrets: bool,
    pub follow: Vec<Follow>,
    pub signature_rules: Vec<SignatureRule>,
    pub kinds: kinds::Options,
}

impl Options {
    /// Takes out of the lock the charts, commits and files that `--update` refreshes. Images stay, so that a pin can
    /// stand in for a tag that is gone, and the downloaded kinds see to their own.
    pub(crate) fn drop_refreshed_pins(&mut self) -> Result<()> {
        let (Some(update), Some(Lock { pins, left_out, .. })) = (&self.update, &mut self.pinned) else {
            return Ok(());
        };
        let mut names = [pins.held(), pins.download_names()].concat();
        names.extend(left_out.iter().map(|left| left.name.clone()));
        for (location, pin) in &pins.git {
            names.extend(pin.sets.iter().map(|set| format!("{location}@{set}")));
        }
        update.check_against(&names)?;
        pins.charts.retain(|name, _| !update.refreshes(name));
        pins.files.retain(|url, _| !update.refreshes(url));
        for (location, pin) in &mut pins.git {
            pin.sets.retain(|set| !update.refreshes(&format!("{location}@{set}")));
            pin.references.retain(|reference, _| !update.refreshes(&format!("{location}@{reference}")));
        }
        Ok(())
    }

    /// The lock, if the run may add nothing to it. Under `--update`, charts are rendered and tags listed again.
    pub(crate) fn fixed_lock(&self) -> Option<&Lock> {
        self.pinned.as_ref().filter(|_| self.update.is_none())
    }

    /// The images that a `[[follow]]` rule must choose among, if it may not ask upstream.
    pub(super) fn followed_in_lock(&self) -> Option<Vec<ImageRef>> {
        self.fixed_lock().map(Lock::images_seen)
    }

    /// The pin that the image must have, with the lock that gives it.
    pub(super) fn image_pin(&self, image: &ImageRef) -> Option<(&Lock, &ImagePin)> {
        if self.update.as_ref().is_some_and(|update| update.refreshes(&image.to_string())) {
            return None;
        }
        let lock = self.pinned.as_ref()?;
        Some((lock, lock.pins.images.get(image)?))
    }

    /// What the image's name last meant, to the lock or else to the newest base.
    pub(super) fn last_image_pin(&self, image: &ImageRef) -> Option<(&Lock, &ImagePin)> {
        let mut locks = self.pinned.iter().chain(self.bases.get().into_iter().flatten().rev());
        locks.find_map(|lock| Some((lock, lock.pins.images.get(image)?)))
    }

    pub(super) fn pins(&self) -> Option<&Pins> {
        self.pinned.as_ref().map(|lock| &lock.pins)
    }

    /// Whether installations are rendered, now or when the lock was made.
    pub(crate) fn renders(&self) -> bool {
        match self.fixed_lock() {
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
        let Some(lock) =
            self.pinned.as_ref().filter(|lock| self.update.is_none() && !lock.pins.holds(&need.want))
        else {
            return Ok(None);
        };
        let (kind, name) = (need.want.label().as_str(), need.want.to_string());
        let renew = "--update keeps the other pins and adds it; `stowage lock` makes the lock again";
        match lock.left_out.iter().find(|left| left.kind == kind && left.name == name) {
            Some(left) if left.failed => {
                Err(Error::failed("it could not be fetched when the lock was made").hint(renew))
            }
            Some(left) if left.is_by_flag() => Ok(left.excuse()),
            _ => Err(Error::input("it is not in the lock").hint(renew)),
        }
    }
}
