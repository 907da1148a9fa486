//! Images as a kind. They are served through a hook, the registry's view.

use std::collections::{BTreeMap, HashMap};

use super::{
    pins::{Change, ImagePin},
    runtimes,
};
use crate::{
    base::{Blob, LeftOut, Result, Store},
    kinds::{
        artifact::{Artifact, Assurance},
        component::{Bill, Component, last_segment, purl},
        history::{History, successor},
        kind::{ClientFiles, Kind, Meaning, Mirrored, Section},
        label::Label,
        target::Target,
        tree::Tree,
    },
    oci::{ImageRef, Manifests, Naming, Repositories},
};

/// Lists the images that `--discover` took, with their names at the mirror.
pub(crate) const DISCOVERED: &str = "discovered-images.tsv";

pub struct Images;

type Pins = BTreeMap<ImageRef, ImagePin>;

/// A plain tag wins over one that stands beside a digest, since only the plain one is pulled by its tag.
pub(crate) fn add_to_registry(
    pins: &Pins,
    manifests: &Manifests,
    naming: Naming,
    registry: &mut Repositories,
) {
    // References sort with the plain tag first.
    for (image, pin) in pins {
        let repository = registry.entry(naming.repository(image)).or_default();
        repository.add(manifests, pin.digest, image.tag.as_deref());
        repository.attach(manifests, &pin.endorsements);
    }
}

impl Kind for Images {
    const LABEL: Label = Label::Image;
    const FOLDER: Option<&'static str> = None;

    type Want = ImageRef;
    type Pins = Pins;
    type Sealed = ();

    fn bare_name(image: &ImageRef) -> String {
        image.name()
    }

    fn holds(pins: &Pins, image: &ImageRef) -> bool {
        pins.contains_key(image)
    }

    fn held(pins: &Pins) -> Vec<String> {
        pins.keys().map(ImageRef::to_string).collect()
    }

    fn features(_: &Self::Pins) -> Vec<&'static str> {
        Vec::new()
    }

    fn artifacts(section: &Section<Self>) -> Vec<Artifact> {
        let mut all = Vec::new();
        for (image, pin) in section.pins {
            let assurance = Assurance::pinned_if(image.digest.is_some());
            let mut artifact =
                Artifact::new(Self::LABEL, &image.to_string(), pin.digest, &image.name(), assurance);
            artifact.notes.extend(pin.change.map(|change| match change {
                Change::ConvertedFrom(digest) => format!("converted from schema 1 manifest {digest}"),
                Change::FilteredFrom(digest) => {
                    format!("some platforms of index {digest}, without its signature")
                }
            }));
            artifact.notes.extend(pin.discovered_in.iter().map(|chart| format!("discovered in {chart}")));
            all.push(artifact.endorsed(&pin.endorsements).with(section.manifests.content_under(pin.tops())));
        }
        all
    }

    fn metadata(_: &Section<Self>) -> Vec<(String, Blob)> {
        Vec::new()
    }

    fn bill(_: &Section<Self>, artifacts: &[Artifact]) -> Bill {
        let component = |image: &Artifact| {
            let tag = image.name.parse::<ImageRef>().ok().and_then(|name| name.tag).unwrap_or_default();
            let qualifiers = [("repository_url", &image.origin[..]), ("tag", &tag)];
            let purl = purl("oci", last_segment(&image.origin), &image.pin, &qualifiers);
            Component {
                source: format!("oci://{}", image.origin),
                ..Component::new("container", image, purl)
            }
        };
        artifacts.iter().map(component).collect()
    }

    fn publish(_: &[Section<Self>], _: &mut Tree) -> Result<()> {
        Ok(())
    }

    fn check(_: &Section<Self>, _: &dyn Store) -> Result<()> {
        Ok(())
    }

    fn unreachable(section: &Section<Self>, mirror: &Mirrored) -> Vec<LeftOut> {
        let mut gaps = Vec::new();
        for (image, pin) in section.pins {
            let name = section.naming.repository(image);
            let found =
                mirror.registry.get(&name).is_some_and(|repository| match (&image.tag, image.digest) {
                    (Some(tag), None) => repository.tags.get(tag) == Some(&pin.digest),
                    _ => repository.manifests.contains_key(&pin.digest),
                });
            if !found {
                let fault = format!("in {name}, its tag means something else");
                gaps.push(LeftOut::gap(Self::LABEL.as_str(), image.to_string(), &fault));
            }
        }
        gaps
    }

    fn address(section: &Section<Self>, image: &ImageRef, target: &Target) -> Result<String> {
        Ok(section.pins[image].at_target(image, target).to_string())
    }

    fn meanings(section: &Section<Self>, wants: &[&ImageRef], target: &Target) -> Vec<Meaning<ImageRef>> {
        let mut held = HashMap::<_, Vec<_>>::new();
        for (image, pin) in section.pins {
            held.entry(section.naming.repository(image)).or_default().push((image, pin));
        }
        let meaning = |named: &&ImageRef| match target.find_repository(&named.name(), &held) {
            Some(images) => meaning_among(images, named, &target.history),
            None => Meaning::Upstream,
        };
        wants.iter().map(meaning).collect()
    }

    fn client_files(section: &Section<Self>, target: &Target) -> Result<ClientFiles> {
        let mut files = runtimes::files(section.pins.keys(), target);
        let mut discovered = String::new();
        for (image, pin) in section.pins {
            if let Some(chart) = &pin.discovered_in {
                discovered +=
                    &format!("{image}\t{}\t{}\n", pin.at_target(image, target), chart.escape_debug());
            }
        }
        if !discovered.is_empty() {
            files.insert(DISCOVERED.to_owned(), format!("original\tmirror\tchart\n{discovered}"));
        }
        Ok(files)
    }
}

/// `images` are those in the mirror's repository that `named` points at.
fn meaning_among(
    images: &[(&ImageRef, &ImagePin)],
    named: &ImageRef,
    history: &History,
) -> Meaning<ImageRef> {
    let tagged = || images.iter().filter(|(image, _)| image.tag == named.tag);
    let same_digest = tagged().find(|(_, pin)| Some(pin.digest) == named.digest);
    let by_tag = match named.digest {
        // With no digest, the name means what the mirror's tag does.
        None => tagged().next(),
        // `--pin` adds a digest to a plain tag, which a newer release may have moved. One that the user wrote stays.
        Some(digest) => {
            let earlier = history.wants(&digest.to_string()).filter_map(|name| name.parse::<ImageRef>().ok());
            let here = earlier.filter(|old| {
                tagged().any(|(image, _)| (image.name(), &image.tag) == (old.name(), &old.tag))
            });
            successor(here.map(|old| tagged().find(|(image, _)| **image == old)), |(_, pin)| pin.digest)
        }
    };
    same_digest.or(by_tag).map_or(Meaning::Lacking, |(image, _)| Meaning::Pinned((*image).clone()))
}
