//! An image that is spread over several keys of one map.

use super::{
    names::{has_host, is_complete, is_elsewhere, is_image_key},
    parts::ImageParts,
};
use crate::{
    base::Cause,
    families::reading::reader::Reader,
    oci::ImageRef,
    text::yaml::{Cursor, Node},
};

/// What a group falls back on, or yields to.
#[derive(Clone, Default)]
pub(crate) struct Defaults {
    /// The chart's `global`.
    pub global: Option<Cursor>,
}

impl Defaults {
    /// By convention it overrides every `registry`.
    pub(crate) fn registry(&self) -> Option<Cursor> {
        let global = self.global.as_ref()?;
        filled(global, "imageRegistry").or_else(|| filled(&global.at("image")?, "registry"))
    }
}

/// `REGISTRY/FOLDER/NAME:TAG@DIGEST`.
pub(crate) struct Group {
    registry: Option<Cursor>,
    /// A `registry` with no value. The chart may have a default for it, which would go before a host in the name.
    empty_registry: Option<Node>,
    folder: Option<Cursor>,
    pub name: Cursor,
    tag: Option<Cursor>,
    digest: Option<Node>,
    /// Kustomize matches by `name`, so the new one goes beside it.
    renames: bool,
}

pub(crate) fn filled(at: &Cursor, key: &str) -> Option<Cursor> {
    at.at(key).filter(|value| value.text().is_some_and(|text| !text.is_empty()))
}

fn first(at: &Cursor, keys: &[&str]) -> Option<Cursor> {
    keys.iter().find_map(|key| filled(at, key))
}

fn text(node: &Node) -> &str {
    node.text().unwrap_or_default()
}

/// A `sha` holds the hex alone.
fn with_digest(name: &str, digest: &str) -> String {
    format!("{name}@{}{digest}", if digest.contains(':') { "" } else { "sha256:" })
}

fn digest_of(at: &Cursor) -> Option<Node> {
    if at.text_at("useDigest") == Some("false") {
        return None;
    }
    match filled(at, "sha") {
        Some(sha) if filled(at, "digest").is_none() => Some(sha.node),
        _ => at.get("digest").filter(|it| it.scalar().is_some()).cloned(),
    }
}

/// The keys of a map that may hold a part of an image's name. Charts combine them in many ways.
struct NameKeys {
    registry: Option<Cursor>,
    repository: Option<Cursor>,
    image: Option<Cursor>,
    name: Option<Cursor>,
    has_tag: bool,
    has_tag_or_version: bool,
}

impl NameKeys {
    fn of(at: &Cursor, named: bool) -> Self {
        let has_tag = at.get("tag").is_some();
        Self {
            registry: filled(at, "registry").filter(|it| it.is_string()),
            repository: first(at, &["repository", "repo"]),
            image: filled(at, "image").filter(|it| it.is_string() && !is_elsewhere(text(it))),
            name: filled(at, "name").filter(|_| has_tag || named),
            has_tag,
            has_tag_or_version: has_tag || at.get("version").is_some(),
        }
    }

    /// `repository` can be the start of the name, its middle or the whole of it.
    fn with_repository(&self, at: &Cursor, named: bool) -> Option<Group> {
        let repository = self.repository.as_ref()?;
        let written = text(repository);

        // `repository: quay.io/shop` and `image: web`.
        if let Some(image) = &self.image
            && self.registry.is_none()
            && (self.has_tag || self.has_tag_or_version && !has_host(text(image)))
        {
            return Some(Group::in_registry(Some(repository), image));
        }
        if let Some(name) = &self.name {
            // `repository: quay.io` and `name: shop/web`. A bare host cannot be a repository.
            let is_host = !written.contains('/') && written.contains(['.', ':']);
            if is_host && self.has_tag && self.registry.is_none() {
                return Some(Group::in_registry(Some(repository), name));
            }
            // `repository: shop` and `name: web`, unless the name only repeats the repository's end.
            let repeats = self.registry.is_none() && written.rsplit('/').next() == name.text();
            if is_image_key(at.key()) && !is_complete(written) && !has_host(text(name)) && !repeats {
                let folder = Some(repository.clone());
                return Some(Group { folder, ..Group::in_registry(self.registry.as_ref(), name) });
            }
        }
        // `repository: shop/web`.
        let is_image = self.has_tag || named && (self.has_tag_or_version || repository.key() == "repository");
        is_image.then(|| Group::in_registry(self.registry.as_ref(), repository))
    }

    /// The name is in `image`, or else in `name`.
    fn without_repository(&self) -> Option<Group> {
        let registry = self.registry.as_ref();
        let Some(image) = &self.image else {
            let name = self.name.as_ref()?;
            let is_image = self.repository.is_none() && (registry.is_some() || text(name).contains('/'));
            return is_image.then(|| Group::in_registry(registry, name));
        };
        if self.has_tag {
            Some(Group::in_registry(registry, image))
        } else if has_host(text(image)) {
            self.has_tag_or_version.then(|| Group::in_registry(None, image))
        } else {
            (self.has_tag_or_version || registry.is_some()).then(|| Group::in_registry(registry, image))
        }
    }
}

impl Group {
    fn in_registry(registry: Option<&Cursor>, name: &Cursor) -> Self {
        Self { registry: registry.cloned(), ..Self::new(name.clone(), None) }
    }

    fn new(name: Cursor, tag: Option<Cursor>) -> Self {
        Self { registry: None, empty_registry: None, folder: None, name, tag, digest: None, renames: false }
    }

    /// `named` is whether the keys that led to `at` say that it is an image.
    pub(crate) fn of(at: &Cursor, named: bool, defaults: &Defaults) -> Option<Self> {
        at.map()?;
        let digest = digest_of(at);
        if named && first(at, &["newName", "newTag"]).is_some() {
            let group = Self::new(first(at, &["newName", "name"])?, filled(at, "newTag"));
            return Some(Self { digest, renames: group.name.key() == "name", ..group });
        }
        let keys = NameKeys::of(at, named);
        if !named && keys.repository.as_ref().is_some_and(|it| is_elsewhere(text(it))) {
            return None;
        }
        let tag = first(at, &["tag", "version"]);
        let global = |key| filled(defaults.global.as_ref()?, key);
        // Istio's `hub`. It takes a name with a slash for a whole reference.
        if let Some(image) = &keys.image
            && let Some(hub) = filled(at, "hub").or_else(|| global("hub"))
            && keys.registry.is_none()
            && keys.repository.is_none()
            && !text(image).contains(['/', ':'])
        {
            let tag = tag.or_else(|| global("tag"));
            return Some(Self { folder: Some(hub), ..Self::new(image.clone(), tag) });
        }
        let group = keys.with_repository(at, named).or_else(|| keys.without_repository())?;
        let is_empty = |node: &&Node| node.is_null() || node.text() == Some("");
        let empty_registry = at.get("registry").filter(is_empty).cloned();
        Some(Self { tag, digest, empty_registry, ..group })
    }

    /// A string whose other parts have keys that start as its own does, such as `imageTag` beside `image`.
    pub(crate) fn by_stem(at: &Cursor, name: &Cursor, is_image: bool) -> Option<Self> {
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
        let has_tag_key = at.get(&keys("Tag")[0]).is_some();
        if !(tag.is_some() || has_tag_key || is_image || is_image_key(stem)) {
            return None;
        }
        let mut group = Self::new(name.clone(), tag);
        group.digest = beside("Digest").map(|digest| digest.node);
        if !has_host(text(name)) {
            group.registry = beside("Registry");
            group.folder = beside("Repository").filter(|_| repository.is_none());
        }
        Some(group)
    }

    pub(crate) fn is_renamed(&self) -> bool {
        self.renames || self.name.key() == "newName"
    }

    /// The scalar that holds the start of the name.
    pub(crate) fn start(&self) -> &Cursor {
        self.registry.as_ref().or(self.folder.as_ref()).unwrap_or(&self.name)
    }

    pub(crate) fn scalars(&self) -> impl Iterator<Item = &Node> {
        let parts = [self.registry.as_ref(), self.folder.as_ref(), Some(&self.name), self.tag.as_ref()];
        parts.into_iter().flatten().map(|part| &part.node).chain(&self.digest)
    }

    /// The parts as they stand, joined, if they make a whole reference. `at` is the map.
    pub(crate) fn written(&self, at: &Cursor, defaults: &Defaults) -> Option<String> {
        let is_hosted = has_host(&format!("{}/", text(self.start()))) && at.get("registry").is_none();
        let global = defaults.registry().filter(|_| !self.renames && !is_hosted);
        let parts = [global.as_ref().or(self.registry.as_ref()), self.folder.as_ref(), Some(&self.name)];
        let parts: Vec<_> =
            parts.into_iter().flatten().map(|part| text(part).trim_end_matches('/')).collect();
        let mut name = parts.join("/");
        match self.tag.as_ref().map(|tag| text(tag)) {
            Some(tag) if tag.starts_with("sha256:") => name = format!("{name}@{tag}"),
            Some(tag) if !is_complete(&name) => name = format!("{name}:{tag}"),
            _ => {}
        }
        if let Some(digest) =
            self.digest.as_ref().map(text).filter(|it| !it.is_empty() && !name.contains('@'))
        {
            name = with_digest(&name, digest);
        }
        (is_complete(&name) && name.parse::<ImageRef>().is_ok()).then_some(name)
    }

    /// `at` is the map.
    pub(crate) fn read(self, reader: &mut Reader, at: &Cursor, defaults: &Defaults) -> Option<()> {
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
        let prefix = match &registry {
            Some(registry) => Some(reader.text(registry)?),
            None => None,
        };
        if let Some(prefix) = &prefix {
            name = format!("{}/{name}", prefix.trim_end_matches('/'));
        }
        let (mut tag_at, mut digest_at) = (self.tag, self.digest);
        if let Some(pin) = tag_at.take_if(|tag| text(tag).starts_with("sha256:")) {
            digest_at = Some(pin.node);
        }
        let tag = reader.optional_text(tag_at.as_ref())?;
        let digest = reader.optional_text(digest_at.as_ref().map(|it| at.beside("digest", it)).as_ref())?;
        let complete = is_complete(&name);
        match tag.as_deref() {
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
            name = with_digest(&name, &digest);
        }
        let image = reader.parse_image(&self.name, &name)?;
        let kept = prefix.filter(|_| keeps_name).and_then(|prefix| {
            let folders = prefix.trim_end_matches('/').matches('/').count();
            let prefix_is_host = has_host(&format!("{prefix}/"));
            Some(image.repository.splitn(folders + 1, '/').last().filter(|_| prefix_is_host)?.to_owned())
        });
        let parts = ImageParts {
            registry: registry.map(|registry| registry.node).or(self.empty_registry),
            kept,
            folder: self.folder.map(|folder| folder.node),
            repository: self.name.node.clone(),
            renamed: self.renames.then(|| at.node.clone()),
            tag: tag_at.filter(|_| tag.is_some() && !complete).map(|tag| tag.node),
            digest: digest_at,
        };
        reader.add_image(&self.name, image, parts);
        Some(())
    }
}
