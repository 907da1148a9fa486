//! The one list of kinds, and what is asked of all of them together.

use super::{
    apt, dispatch::kinds, file, git, helm, history::History, image, label::Group, model, need::Failure,
    python, rpm,
};
use crate::{
    base::{Digest, Error, Excuse},
    oci::{Manifests, Repositories},
};

// Each line is `LABEL(TYPE) in KEY`, where KEY names the kind's section in a lock and in a release. The order is
// that of the sections, which a release's id depends on, so a new kind goes last.
kinds! {
    hooked {
        Image(image::Images) in images + manifests: Manifests,
        Git(git::Git) in git,
        Helm(helm::Helm) in charts,
    }
    downloaded {
        File(file::Files) in files,
        Package(apt::Apt) in apt,
        Rpm(rpm::Rpm) in rpm,
        Python(python::Python) in python,
        Model(model::Models) in models,
    }
}

pub(crate) type Need = super::need::Need<Want>;

impl Need {
    /// A file that holds a chart counts as a chart.
    pub fn group(&self) -> Group {
        if self.subpaths.is_empty() { self.want.label().group() } else { Group::Charts }
    }

    pub fn failure(&self, error: Error) -> Failure {
        Failure::of(self.want.label(), self, error)
    }
}

impl Want {
    pub fn excused(&self, excuse: Excuse) -> LeftOut {
        LeftOut::excused(self.label().as_str(), self.to_string(), excuse)
    }

    /// The repository that an image or a Helm chart goes to, and the source that it stands for.
    pub fn repository(&self, naming: Naming) -> Option<(String, String)> {
        match self {
            Self::Image(image) => Some((naming.repository(image), image.name())),
            Self::Helm(chart) => Some((chart.at_mirror(naming), chart.source())),
            _ => None,
        }
    }
}

impl Pins {
    /// Adds the images and charts to a registry's view. A tag that is set already stays.
    pub fn add_to_registry(&self, naming: Naming, registry: &mut Repositories) {
        image::add_to_registry(&self.images, &self.manifests, naming, registry);
        helm::add_to_registry(&self.charts, &self.manifests, naming, registry);
    }

    /// What each name that a rewrite gives stands for.
    pub fn history(&self) -> History {
        let mut history = History::default();
        self.images.iter().for_each(|(image, pin)| history.add(pin.digest, image));
        self.files.iter().for_each(|(url, pin)| history.add(pin.blob.digest, url));
        self.charts.iter().for_each(|(name, pin)| history.add(pin.listed_version(), name));
        self.models.iter().for_each(|(name, pin)| history.add(&pin.commit, name));
        git::add_to_history(&self.git, &mut history);
        history
    }

    /// The manifests that images and charts name themselves.
    pub fn tops(&self) -> impl Iterator<Item = Digest> + '_ {
        let images = self.images.values().flat_map(image::ImagePin::tops);
        images.chain(self.charts.values().flat_map(helm::ChartPin::tops))
    }
}
