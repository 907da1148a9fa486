//! An image that is spread over several keys of one map.

use super::{
    reader::Reader,
    usage::{Form, ImageParts},
    values::is_image_key,
    yaml::{Cursor, Node},
};
use crate::artifact::{Cause, Want};

/// What a group falls back on, or yields to.
#[derive(Clone, Default)]
pub struct Defaults<'a> {
    /// Stands in for an empty tag.
    pub tag: Option<&'a str>,
    /// The chart's `global`.
    pub global: Option<Cursor>,
}

impl Defaults<'_> {
    /// By convention it overrides every `registry`.
    pub fn registry(&self) -> Option<Cursor> {
        let global = self.global.as_ref()?;
        filled(global, "imageRegistry").or_else(|| filled(&global.at("image")?, "registry"))
    }
}

/// `REGISTRY/FOLDER/NAME:TAG@DIGEST`.
pub struct Group {
    registry: Option<Cursor>,
    folder: Option<Cursor>,
    pub name: Cursor,
    tag: Option<Cursor>,
    digest: Option<Node>,
    /// Kustomize matches by `name`, so the new one goes beside it.
    renames: bool,
}

pub fn filled(at: &Cursor, key: &str) -> Option<Cursor> {
    at.at(key).filter(|value| value.text().is_some_and(|text| !text.is_empty()))
}

fn first(at: &Cursor, keys: &[&str]) -> Option<Cursor> {
    keys.iter().find_map(|key| filled(at, key))
}

fn text(node: &Node) -> &str {
    node.text().unwrap_or_default()
}

pub fn has_host(name: &str) -> bool {
    name.split_once('/').is_some_and(|(host, _)| host == "localhost" || host.contains(['.', ':']))
}

/// Whether a reference has its tag or its digest.
pub fn is_complete(name: &str) -> bool {
    name.rsplit('/').next().is_some_and(|last| last.contains(':'))
}

/// A git or chart repository has a `tag` too, and a disk image a `version`.
fn is_elsewhere(name: &str) -> bool {
    name.contains("://") || name.starts_with("git@") || name.starts_with('/')
}

impl Group {
    fn new(name: Cursor, tag: Option<Cursor>) -> Self {
        Self { registry: None, folder: None, name, tag, digest: None, renames: false }
    }

    /// `named` is whether the keys that led to `at` say that it is an image.
    pub fn of(at: &Cursor, named: bool, defaults: &Defaults) -> Option<Self> {
        at.map()?;
        let digest = filled(at, "sha").filter(|_| filled(at, "digest").is_none()).map(|sha| sha.node);
        let digest = digest.or_else(|| at.get("digest").filter(|it| it.scalar().is_some()).cloned());
        let digest = digest.filter(|_| at.text_at("useDigest") != Some("false"));
        if named && first(at, &["newName", "newTag"]).is_some() {
            let group = Self::new(first(at, &["newName", "name"])?, filled(at, "newTag"));
            return Some(Self { digest, renames: group.name.key() == "name", ..group });
        }
        let (tagged, tag) = (at.get("tag").is_some(), first(at, &["tag", "version"]));
        let registry = filled(at, "registry").filter(|it| it.is_string());
        let repository = first(at, &["repository", "repo"]);
        let image = filled(at, "image").filter(|it| it.is_string() && !is_elsewhere(text(it)));
        if repository.as_ref().is_some_and(|it| is_elsewhere(text(it))) && !named {
            return None;
        }
        let global = |key| defaults.global.as_ref().and_then(|global| filled(global, key));
        if let (Some(image), Some(hub)) = (&image, filled(at, "hub").or_else(|| global("hub"))) {
            // Istio takes a name with a slash for a whole reference.
            if registry.is_none() && repository.is_none() && !text(image).contains(['/', ':']) {
                return Some(Self {
                    folder: Some(hub),
                    ..Self::new(image.clone(), tag.or_else(|| global("tag")))
                });
            }
        }
        let versioned = tagged || at.get("version").is_some();
        let label = filled(at, "name").filter(|_| tagged || named);
        let (registry, folder, name) = match (repository, image, label) {
            (Some(prefix), Some(image), _)
                if registry.is_none() && (tagged || versioned && !has_host(text(&image))) =>
            {
                (Some(prefix), None, image)
            }
            // A bare host cannot be a repository, so a `name` beside it completes it.
            (Some(host), _, Some(name))
                if tagged
                    && registry.is_none()
                    && !text(&host).contains('/')
                    && text(&host).contains(['.', ':']) =>
            {
                (Some(host), None, name)
            }
            (Some(folder), _, Some(name))
                if is_image_key(at.key())
                    && !is_complete(text(&folder))
                    && !has_host(text(&name))
                    && (registry.is_some() || text(&folder).rsplit('/').next() != name.text()) =>
            {
                (registry, Some(folder), name)
            }
            (Some(name), ..) if tagged || named && (versioned || name.key() == "repository") => {
                (registry, None, name)
            }
            (_, Some(image), _) if tagged => (registry, None, image),
            (_, Some(image), _) if has_host(text(&image)) && versioned => (None, None, image),
            (_, Some(image), _) if !has_host(text(&image)) && (versioned || registry.is_some()) => {
                (registry, None, image)
            }
            (None, None, Some(name)) if registry.is_some() || text(&name).contains('/') => {
                (registry, None, name)
            }
            _ => return None,
        };
        Some(Self { registry, folder, digest, ..Self::new(name, tag) })
    }

    /// A string whose other parts have keys that start as its own does, such as `imageTag` beside `image`.
    pub fn by_stem(at: &Cursor, name: &Cursor, is_image: bool) -> Option<Self> {
        let (key, lower) = (name.key(), name.key().to_ascii_lowercase());
        let repository = ["Repository", "_repository"].iter().find_map(|end| key.strip_suffix(end));
        let stem = repository.or_else(|| key.strip_suffix("Name").filter(|_| is_image)).unwrap_or(key);
        let keys = |part: &str| [format!("{stem}{part}"), format!("{stem}_{}", part.to_ascii_lowercase())];
        let beside = |part| keys(part).iter().find_map(|key| filled(at, key));
        let is_other = ["git", "chart", "helm"].iter().any(|word| lower.contains(word));
        let is_repository = repository.is_some()
            && if is_image_key(stem) {
                beside("Name").is_none_or(|it| has_host(text(&it)))
            } else {
                !is_other && text(name).contains('/')
            };
        let tagged =
            || ["Tag", "Version"].iter().flat_map(|part| keys(part)).any(|key| at.get(&key).is_some());
        if !(is_image || is_repository) || is_elsewhere(text(name)) || !tagged() {
            return None;
        }
        let tag = beside("Tag").or_else(|| beside("Version").filter(|_| is_image || is_image_key(stem)));
        let joins = |_: &Cursor| !has_host(text(name));
        Some(Self {
            registry: beside("Registry").filter(joins),
            folder: beside("Repository").filter(|_| repository.is_none()).filter(joins),
            digest: beside("Digest").map(|digest| digest.node),
            ..Self::new(name.clone(), tag)
        })
        .filter(|group| {
            group.tag.is_some() || is_image || is_image_key(stem) || at.get(&keys("Tag")[0]).is_some()
        })
    }

    /// `at` is the map.
    pub fn read(self, reader: &mut Reader, at: &Cursor, defaults: &Defaults) -> Option<()> {
        let mut name = reader.text(&self.name).filter(|text| !text.is_empty())?;
        if let Some(folder) = &self.folder {
            name = format!("{}/{name}", reader.text(folder)?.trim_end_matches('/'));
        }
        let is_prefix = self.registry.as_ref().is_some_and(|it| matches!(it.key(), "repository" | "repo"));
        let hosted = has_host(&name) || is_prefix;
        let global = defaults.registry().filter(|_| !self.renames);
        if global.is_some() && hosted && at.get("registry").is_none() {
            let message = "this image has a host of its own, so it is read without the global registry";
            reader.doubt(
                &self.name,
                Cause::Unclear,
                message,
                "if the chart joins the two, take the host out",
            );
        }
        let global = global.filter(|_| !hosted || at.get("registry").is_some());
        // What a global or a plain `image` is joined to stays as it is, since charts differ on a host there.
        let keeps_name = global.is_some() || at.get("tag").is_none() && self.name.key() != "repository";
        let registry = global.or(self.registry);
        let prefix = registry.as_ref().map_or(Some(None), |it| reader.text(it).map(Some))?;
        if let Some(prefix) = &prefix {
            name = format!("{}/{name}", prefix.trim_end_matches('/'));
        }
        let (mut tag_at, mut digest_at) = (self.tag, self.digest);
        if let Some(pin) = tag_at.take_if(|tag| text(tag).starts_with("sha256:")) {
            digest_at = Some(pin.node);
        }
        let mut part = |at: Option<Cursor>| {
            let at = at.filter(|it| !it.is_null());
            at.map_or(Some(None), |at| Some(Some(reader.text(&at)?).filter(|text| !text.is_empty())))
        };
        let (tag, digest) =
            (part(tag_at.clone())?, part(digest_at.as_ref().map(|it| at.beside("digest", it)))?);
        let complete = is_complete(&name);
        match tag.as_deref().or(defaults.tag.filter(|_| digest.is_none())) {
            Some(tag) if !complete => name = format!("{name}:{tag}"),
            None if !complete && digest.is_none() => {
                let hint = "set the tag to the version that the chart would choose";
                reader.parse_image(&self.name, &name)?;
                reader.doubt(
                    at,
                    Cause::Unclear,
                    format!("{name} has no tag here, so it is not carried"),
                    hint,
                );
                return None;
            }
            _ => {}
        }
        if let Some(more) =
            first(at, &["tagSuffix", "suffix", "variant"]).filter(|_| !complete && digest.is_none())
        {
            let message = format!("the chart may add this to {name}, so the image is not carried");
            reader.doubt(
                &more,
                Cause::Unclear,
                message,
                "write the whole name and tag, and leave this empty",
            );
            return None;
        }
        if let Some(digest) = digest.filter(|_| !name.contains('@')) {
            name = format!("{name}@{}{digest}", if digest.contains(':') { "" } else { "sha256:" });
        }
        let image = reader.parse_image(&self.name, &name)?;
        let kept = prefix.filter(|_| keeps_name).and_then(|prefix| {
            let folders = prefix.trim_end_matches('/').matches('/').count();
            let prefix_is_host = has_host(&format!("{prefix}/"));
            Some(image.repository.splitn(folders + 1, '/').last().filter(|_| prefix_is_host)?.to_owned())
        });
        let parts = ImageParts {
            registry: registry.map(|registry| registry.node),
            kept,
            folder: self.folder.map(|folder| folder.node),
            repository: self.name.node.clone(),
            renamed: self.renames.then(|| at.node.clone()),
            tag: tag_at.filter(|_| tag.is_some() && !complete).map(|tag| tag.node),
            digest: digest_at,
        };
        reader.add(&self.name, Want::Image(image), Form::Parts(Box::new(parts)));
        Some(())
    }
}
