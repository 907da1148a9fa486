//! Writes an image back into the several scalars that name it.

use crate::{
    base::{Digest, Error, Result},
    families::writing::{Form, Mirrored, Output},
    oci::ImageRef,
    text::{editor::Changes, yaml::Node},
};

/// `REGISTRY/FOLDER/REPOSITORY:TAG@DIGEST`.
#[derive(Debug)]
pub(crate) struct ImageParts {
    pub registry: Option<Node>,
    /// The end of the name, if `registry` should take all that comes before it and not just the host.
    pub kept: Option<String>,
    pub folder: Option<Node>,
    pub repository: Node,
    /// The map whose `newName` takes the place of `repository`.
    pub renamed: Option<Node>,
    pub tag: Option<Node>,
    pub digest: Option<Node>,
}

impl Form for ImageParts {
    fn write(&self, artifact: &Mirrored, output: &mut Output) -> Result<()> {
        let new = artifact.image()?;
        let changes = &mut output.changes;
        let mut repository = self.write_prefixes(&new, changes)?;
        repository += &self.write_version(&new, changes)?;
        match &self.renamed {
            Some(map) => changes.put_text(map, "newName", &repository),
            None => changes.set(&self.repository, &repository),
        }
    }

    fn keep(&self, changes: &mut Changes) -> Result<()> {
        for shared in [&self.registry, &self.folder, &self.tag].into_iter().flatten() {
            if let Some(text) = shared.text() {
                changes.set(shared, text)?;
            }
        }
        Ok(())
    }
}

impl ImageParts {
    /// Sets the registry and the folder, and gives what is left of the name.
    fn write_prefixes(&self, new: &ImageRef, changes: &mut Changes) -> Result<String> {
        let name = new.name();
        let mut rest = name.as_str();
        if let Some(registry) = &self.registry {
            let before_kept = self.kept.as_ref().and_then(|kept| name.strip_suffix(&format!("/{kept}")));
            let prefix = before_kept.unwrap_or(&new.registry);
            changes.set(registry, prefix)?;
            rest = &rest[prefix.len() + 1..];
        }
        if let Some(folder) = &self.folder {
            let Some((folders, last)) = rest.rsplit_once('/') else {
                let error = Error::input(format!("{new} has too few parts for the keys that name it"));
                return Err(error.hint("give the target registry a path"));
            };
            changes.set(folder, folders)?;
            rest = last;
        }
        Ok(rest.to_owned())
    }

    /// Sets the tag and the digest where they have scalars. Gives what has none, to follow the name.
    fn write_version(&self, new: &ImageRef, changes: &mut Changes) -> Result<String> {
        let tag = new.tag.as_deref().unwrap_or_default();
        if let Some(tag_at) = &self.tag {
            let Some(digest) = new.digest else { return Ok(String::new()) };
            let tag_holds_digest = tag_at.text().is_some_and(|text| text.contains('@'));
            match &self.digest {
                Some(digest_at) if !tag_holds_digest => set_digest(changes, digest_at, digest)?,
                _ => changes.set(tag_at, &format!("{tag}@{digest}"))?,
            }
            return Ok(String::new());
        }
        let mut suffix = if tag.is_empty() { String::new() } else { format!(":{tag}") };
        if let Some(digest) = new.digest {
            match &self.digest {
                Some(at) if at.text().is_some_and(|text| !text.is_empty()) => {
                    set_digest(changes, at, digest)?
                }
                _ => suffix += &format!("@{digest}"),
            }
        }
        Ok(suffix)
    }
}

/// A `sha` holds the hex alone.
fn set_digest(changes: &mut Changes, at: &Node, digest: Digest) -> Result<()> {
    let is_hex = at.text().is_some_and(|old| !old.is_empty() && old.bytes().all(|c| c.is_ascii_hexdigit()));
    changes.set(at, &if is_hex { digest.hex() } else { digest.to_string() })
}
