//! Images as Helm values write them: `images.tags.*`, `image:` strings, and groups of `registry`,
//! `repository` and `tag`.

use super::{
    reader::Reader,
    usage::{Form, ImageParts},
    yaml::{Cursor, Node},
};
use crate::artifact::Want;

/// What a group falls back on, or yields to.
#[derive(Default)]
struct Context<'a> {
    tag: Option<&'a str>,
    /// `global.imageRegistry`, which by convention overrides every `registry`.
    registry: Option<Cursor>,
}

/// The keys of one map that together name an image.
struct Group {
    registry: Option<&'static str>,
    repository: String,
    tag: String,
}

/// Looks for images anywhere under `root`. `default_tag` stands in for an empty tag.
pub fn read(reader: &mut Reader, root: &Cursor, default_tag: Option<&str>) {
    let registry = root.at("global").and_then(|global| global.at("imageRegistry"));
    let registry = registry.filter(|registry| registry.text().is_some_and(|text| !text.is_empty()));
    search(reader, root, is_image_key(root.key()), &Context { tag: default_tag, registry });
}

/// `named` is whether the keys that led to `at` say that it is an image.
fn search(reader: &mut Reader, at: &Cursor, named: bool, context: &Context) {
    let group = Group::of(at).filter(|_| named || at.get("tag").is_some() && !holds_url(at));
    if let Some(group) = &group {
        group.read(reader, at, context);
    } else if named && at.text_at("tag").is_some_and(|tag| !tag.is_empty()) {
        let message = "this tag has no repository beside it, so its image is not carried";
        reader.warn(at, message, "copy `repository` from the chart's own values");
    }
    let listed = at.key() == "images";
    for child in at.each().iter().filter(|child| group.as_ref().is_none_or(|it| it.repository != child.key()))
    {
        let key = child.key();
        let Some(text) = child.text() else {
            if listed && key == "tags" {
                everything(reader, child);
            } else {
                search(reader, child, listed || is_image_key(key), context);
            }
            continue;
        };
        if !(listed || is_image_key(key)) || !child.is_string() || text.starts_with('/') {
            continue;
        }
        if let Some(tag) =
            ["Tag", "_tag"].iter().map(|end| format!("{key}{end}")).find(|tag| at.get(tag).is_some())
        {
            Group { registry: None, repository: key.to_owned(), tag }.read(reader, at, context);
        } else if key == "image"
            || text.contains(':') && !text.contains(": ")
            || !listed && text.contains('/')
        {
            reader.image(child);
        }
    }
}

/// Reads a subtree in which every string is an image.
pub fn everything(reader: &mut Reader, at: &Cursor) {
    if at.is_string() {
        reader.image(at);
    } else if let Some(group) = Group::of(at).filter(|_| at.get("tag").is_some()) {
        group.read(reader, at, &Context::default());
    } else {
        at.each().iter().for_each(|child| everything(reader, child));
    }
}

fn is_image_key(key: &str) -> bool {
    key == "image" || ["Image", "_image", "-image"].iter().any(|suffix| key.ends_with(suffix))
}

/// A git or chart repository has a `tag` too.
fn holds_url(node: &Node) -> bool {
    let mut texts = ["repository", "repo"].iter().filter_map(|key| node.text_at(key));
    texts.any(|text| text.contains("://") || text.starts_with("git@"))
}

impl Group {
    fn of(node: &Node) -> Option<Self> {
        let has = |key: &&str| node.text_at(key).is_some_and(|text| !text.is_empty());
        let tagged = node.get("tag").is_some();
        let registry = Some("registry").filter(has);
        // A bare host cannot be a repository, so a `name` beside it completes it.
        let is_host =
            |key| node.text_at(key).is_some_and(|text| !text.contains('/') && text.contains(['.', ':']));
        let (registry, repository) =
            match (["repository", "repo"].into_iter().find(has), ["image", "name"].into_iter().find(has)) {
                (Some(prefix), Some(name))
                    if tagged && registry.is_none() && (name == "image" || is_host(prefix)) =>
                {
                    (Some(prefix), name)
                }
                (Some(repository), _) if repository == "repository" || tagged => (registry, repository),
                (None, Some(name))
                    if tagged
                        && (name == "image" || registry.is_some() || node.text_at(name)?.contains('/')) =>
                {
                    (registry, name)
                }
                _ => return None,
            };
        Some(Self { registry, repository: repository.to_owned(), tag: "tag".to_owned() })
    }

    fn read(&self, reader: &mut Reader, at: &Cursor, context: &Context) -> Option<()> {
        let repository = at.at(&self.repository)?;
        let mut text = reader.text(&repository).filter(|text| !text.is_empty())?;
        let global = context.registry.clone().filter(|_| at.get("registry").is_some());
        let registry = global.or_else(|| at.at(self.registry?));
        if let Some(registry) = &registry {
            text = format!("{}/{text}", reader.text(registry)?.trim_end_matches('/'));
        }
        let (tag, digest) = (reader.optional(at, &self.tag)?, reader.optional(at, "digest")?);
        let complete = text.rsplit('/').next().is_some_and(|name| name.contains(':'));
        match tag.as_deref().or(context.tag.filter(|_| digest.is_none())) {
            Some(tag) if !complete => text = format!("{text}:{tag}"),
            None if !complete && digest.is_none() => {
                let hint = "set the tag to the version that the chart would choose";
                reader.parse_image(&repository, &text)?;
                reader.warn(at, format!("{text} has no tag here, so it is not carried"), hint);
                return None;
            }
            _ => {}
        }
        if let Some(digest) = digest.as_ref().filter(|_| !text.contains('@')) {
            text = format!("{text}@{digest}");
        }
        let image = reader.parse_image(&repository, &text)?;
        let parts = ImageParts {
            registry: registry.map(|registry| registry.node),
            repository: repository.node.clone(),
            tag: at.get(&self.tag).filter(|_| tag.is_some() && !complete).cloned(),
            digest: at.get("digest").filter(|digest| digest.scalar().is_some()).cloned(),
        };
        reader.add(&repository, Want::Image(image), Form::Parts(Box::new(parts)));
        Some(())
    }
}
