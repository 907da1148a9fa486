//! Images as Helm values write them: `images.tags.*`, `image:` strings, and groups of `registry`,
//! `repository` and `tag`.

use super::{
    reader::Reader,
    usage::{Form, ImageParts},
    yaml::{Cursor, Node},
};
use crate::artifact::Want;

/// Looks for images anywhere under `at`. `default_tag` stands in for an empty tag.
pub fn read(reader: &mut Reader, at: &Cursor, default_tag: Option<&str>) {
    let key = at.key();
    if at.scalar().is_some() {
        let names_image = at.text().is_some_and(|text| key == "image" || text.contains(['/', ':']));
        if is_image_key(key)
            && at.is_string()
            && names_image
            && !at.text().is_some_and(|text| text.starts_with('/'))
        {
            reader.image(at);
        }
    } else if is_group(at) && (is_image_key(key) || at.get("tag").is_some() && !holds_url(at)) {
        group(reader, at, default_tag);
        at.each()
            .iter()
            .filter(|child| child.scalar().is_none())
            .for_each(|child| read(reader, child, default_tag));
    } else {
        for child in at.each() {
            match (key, child.key()) {
                ("images", "tags") => child.each().iter().for_each(|image| everything(reader, image)),
                ("images", _) if is_group(&child) => drop(group(reader, &child, default_tag)),
                ("images", _)
                    if child.text().is_some_and(|text| text.contains(':') && !text.contains(' ')) =>
                {
                    reader.image(&child);
                }
                _ => read(reader, &child, default_tag),
            }
        }
    }
}

/// Reads a subtree in which every string is an image.
pub fn everything(reader: &mut Reader, at: &Cursor) {
    if at.is_string() {
        reader.image(at);
    } else if is_group(at) && at.get("tag").is_some() {
        group(reader, at, None);
    } else {
        at.each().iter().for_each(|child| everything(reader, child));
    }
}

fn is_image_key(key: &str) -> bool {
    key == "image" || ["Image", "_image", "-image"].iter().any(|suffix| key.ends_with(suffix))
}

/// A git or chart repository has a `tag` too.
fn holds_url(node: &Node) -> bool {
    node.text_at("repository").is_some_and(|text| text.contains("://") || text.starts_with("git@"))
}

/// The keys that hold the registry, if one does, and the repository.
fn group_keys(node: &Node) -> Option<(Option<&'static str>, &'static str)> {
    let has = |key| node.text_at(key).is_some_and(|text| !text.is_empty());
    let tagged = node.get("tag").is_some();
    let registry = has("registry").then_some("registry");
    let in_repository = ["repository", "repo"].into_iter().find(|key| has(key));
    match (in_repository, ["image", "name"].into_iter().find(|key| has(key))) {
        (Some(prefix), Some(name)) if tagged && registry.is_none() && is_prefix(node.text_at(prefix)?) => {
            Some((Some(prefix), name))
        }
        (Some(repository), _) if repository == "repository" || tagged => Some((registry, repository)),
        (None, Some(name)) if tagged && (name == "image" || registry.is_some()) => Some((registry, name)),
        _ => None,
    }
}

/// A bare host cannot be a repository, so a `name` beside it completes it.
fn is_prefix(repository: &str) -> bool {
    !repository.contains('/') && (repository.contains(['.', ':']) || repository == "localhost")
}

pub fn is_group(node: &Node) -> bool {
    group_keys(node).is_some()
}

pub fn group(reader: &mut Reader, at: &Cursor, default_tag: Option<&str>) -> Option<()> {
    let (registry_key, repository_key) = group_keys(at)?;
    let repository = at.at(repository_key)?;
    let mut text = reader.text(&repository)?;
    let registry = registry_key.and_then(|key| at.at(key));
    if let Some(registry) = &registry {
        text = format!("{}/{text}", reader.text(registry)?.trim_end_matches('/'));
    }
    let (tag, digest) = (reader.optional(at, "tag")?, reader.optional(at, "digest")?);
    let complete = text.rsplit('/').next().is_some_and(|name| name.contains(':'));
    match (&tag, default_tag) {
        _ if complete => {}
        (Some(tag), _) => text = format!("{text}:{tag}"),
        (None, Some(tag)) if digest.is_none() => text = format!("{text}:{tag}"),
        (None, _) if digest.is_some() => {}
        (None, _) => {
            let message = format!("{text} has no tag here, so it is not carried");
            reader.warn(at, message, "set `tag` to the version that the chart would choose");
            return None;
        }
    }
    if let Some(digest) = &digest {
        text = format!("{text}@{digest}");
    }
    let image = reader.parse_image(&repository, &text)?;
    let parts = ImageParts {
        registry: registry.map(|registry| registry.node),
        repository: repository.node.clone(),
        tag: at.get("tag").filter(|_| tag.is_some() && !complete).cloned(),
        digest: at.get("digest").filter(|digest| digest.scalar().is_some()).cloned(),
    };
    reader.add(&repository, Want::Image(image), Form::Parts(Box::new(parts)));
    Some(())
}
