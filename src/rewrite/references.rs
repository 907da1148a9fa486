//! What each kind of reference becomes at the target.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, HashSet},
};

use serde_json::json;

use super::{
    changes::{Changes, Intended},
    earlier::{Meaning, MirrorNames, served_archive},
};
use crate::{
    artifact::{Digest, ImageRef, Want},
    catalog::AptMirror,
    document::{
        Plan,
        usage::{AptForm, AptUsage, Form, ImageParts, Usage},
        yaml::Node,
    },
    error::{Error, Result},
    layout::{self, Target},
    lock::{Lock, ReferencePin},
};

pub struct Rewriter<'a> {
    plan: &'a Plan,
    lock: &'a Lock,
    target: &'a Target,
    /// The files that hold a reference.
    referring: HashSet<&'a str>,
    left_out: HashSet<(&'a str, &'a str)>,
    earlier: OnceCell<MirrorNames<'a>>,
    pub changes: Changes,
    /// The disk images of each fleet file.
    pub fleets: BTreeMap<usize, Vec<serde_json::Value>>,
    /// The remote imports that are replaced by rewritten copies.
    pub copies: HashSet<usize>,
}

fn absent(name: impl std::fmt::Display) -> Error {
    Error::input(format!("{name} is not in the bundle")).hint("make a new bundle from these documents")
}

fn lacking(name: impl std::fmt::Display) -> Error {
    Error::input(format!("{name} points at the mirror, and this release has nothing for it")).hint(
        "rewrite the original documents, or bundle what it stands for; --ignore passes over the site's own",
    )
}

impl<'a> Rewriter<'a> {
    pub fn new(plan: &'a Plan, lock: &'a Lock, target: &'a Target) -> Self {
        let left_out = lock.left_out.iter().map(|left| (&left.kind[..], &left.name[..])).collect();
        let referring = plan.usages.iter().map(|usage| &usage.place.file[..]).collect();
        Self {
            plan,
            lock,
            target,
            referring,
            left_out,
            earlier: OnceCell::new(),
            changes: Changes::default(),
            fleets: BTreeMap::new(),
            copies: HashSet::new(),
        }
    }

    pub fn usage(&mut self, usage: &Usage) -> Result<()> {
        let (lock, target, named) = (self.lock, self.target, &usage.want);
        if self.left_out.contains(&(named.label(), &named.to_string()[..])) {
            return self.keep(&usage.form);
        }
        if lock.holds(named) {
            return self.point(usage, named);
        }

        let names = self.earlier.get_or_init(|| MirrorNames::new(lock, target));
        if let (Want::File { url }, Form::Whole(node)) = (named, &usage.form)
            && let Some(path) = names.chart_archive(url)
        {
            return self.changes.set(node, &target.url(&path)?);
        }
        match names.meaning(named) {
            Meaning::Pinned(want) if self.has_the_checksums(named, &want) => self.point(usage, &want),
            Meaning::Upstream => Err(absent(named)),
            Meaning::Pinned(_) | Meaning::Lacking => Err(lacking(named)),
        }
    }

    /// A file whose content has changed cannot stand in where the document gives the old one's checksum.
    fn has_the_checksums(&self, named: &Want, pinned: &Want) -> bool {
        let (Want::File { url: old }, Want::File { url }) = (named, pinned) else { return true };
        let pin = &self.lock.files[url];
        let need = self.plan.needs.iter().find(|need| need.want == *named);
        old.contains(&pin.blob.digest.hex())
            || need.is_none_or(|need| need.checksums.is_subset(&pin.checksums))
    }

    /// Makes the usage name `want`, which the lock holds, at the target.
    fn point(&mut self, usage: &Usage, want: &Want) -> Result<()> {
        let lock = self.lock;
        match (want, &usage.form) {
            (Want::Image(image), Form::Parts(parts)) => self.parts(parts, &self.image(usage, image)),
            (Want::Git { location, reference }, Form::Git { leaf, subpath }) => {
                self.git(leaf, location, subpath, &lock.git[location].references[reference])
            }
            (Want::File { url }, Form::Listed { file, alias, name }) => {
                let (url, blob) = (self.address(usage, want)?, lock.files[url].blob);
                let entry = json!({"alias": alias, "name": name, "url": url, "sha256": blob.digest.hex(), "size": blob.size});
                self.fleets.entry(*file).or_default().push(entry);
                Ok(())
            }
            (_, Form::Whole(node)) => self.changes.set(node, &self.address(usage, want)?),
            (_, Form::After(node, before)) => {
                self.changes.set(node, &format!("{before}{}", self.address(usage, want)?))
            }
            (_, Form::Tosca { holder, key, definition, import }) => {
                let address = import
                    .and_then(|import| self.copy(holder, import))
                    .map_or_else(|| self.address(usage, want), Ok)?;
                self.changes.remove(definition, "repository");
                match key {
                    Some(key) => self.changes.put_text(holder, key, &address),
                    None => self.changes.set(holder, &address),
                }
            }
            _ => Ok(()),
        }
    }

    /// A reference that stays must not be moved by a part that it shares with another.
    fn keep(&mut self, form: &Form) -> Result<()> {
        let Form::Parts(parts) = form else { return Ok(()) };
        let mut shared = parts.registry.iter().chain(&parts.folder).chain(&parts.tag);
        shared.try_for_each(|node| self.changes.set(node, node.text().unwrap_or_default()))
    }

    /// Where a want that the lock holds is found at the target. For a chart, that is its repository.
    fn address(&self, usage: &Usage, want: &Want) -> Result<String> {
        let (lock, target) = (self.lock, self.target);
        match want {
            Want::Image(image) => Ok(self.image(usage, image).to_string()),
            Want::File { url } => target.url(&layout::file_path(url, lock.files[url].blob.digest)),
            Want::Git { location, .. } => target.url(&layout::git_path(location)),
            Want::Helm { repository, .. } if repository.starts_with("oci://") => {
                let name =
                    target.registry.name(&target.naming.chart_repository(&lock.charts[&want.to_string()]));
                Ok(format!("oci://{}", name.rsplit_once('/').map_or(&name[..], |(repository, _)| repository)))
            }
            Want::Helm { repository, .. } => target.url(&layout::helm_path(repository)),
            Want::Package(argument) => Ok(argument.clone()),
        }
    }

    /// The mirror serves an import byte for byte. One that has references of its own would then lead out of
    /// the site, so it is imported from a rewritten copy, by the path that this gives.
    fn copy(&mut self, importer: &Node, import: usize) -> Option<String> {
        let (from, to) = (&self.plan.sources[importer.id().file as usize], &self.plan.sources[import]);
        self.referring.contains(&to.name[..]).then(|| {
            self.copies.insert(import);
            "../".repeat(from.path.matches('/').count()) + &to.path
        })
    }

    /// What was written with a digest keeps one.
    fn image(&self, usage: &Usage, image: &ImageRef) -> ImageRef {
        let pin = &self.lock.images[image];
        let mut new = self.target.image(image, pin);
        if matches!(&usage.want, Want::Image(written) if written.digest.is_some()) {
            new.digest = Some(pin.digest);
        }
        new
    }

    fn parts(&mut self, parts: &ImageParts, new: &ImageRef) -> Result<()> {
        let mut repository = new.name();
        if let Some(registry) = &parts.registry {
            let before = parts.kept.as_ref().and_then(|kept| repository.strip_suffix(&format!("/{kept}")));
            let before = before.unwrap_or(&new.registry);
            self.changes.set(registry, before)?;
            repository = repository[before.len() + 1..].to_owned();
        }
        if let Some(folder) = &parts.folder {
            let (before, name) = repository.rsplit_once('/').ok_or_else(|| {
                Error::input(format!("{new} has too few parts for the keys that name it"))
                    .hint("give the target registry a path")
            })?;
            self.changes.set(folder, before)?;
            repository = name.to_owned();
        }
        // A `sha` holds the hex alone.
        let spelled = |node: &Node, digest: Digest| match node.text() {
            Some(old) if !old.is_empty() && old.bytes().all(|c| c.is_ascii_hexdigit()) => digest.hex(),
            _ => digest.to_string(),
        };
        let pin = new.digest.map(|digest| format!("@{digest}")).unwrap_or_default();
        let tag = new.tag.as_deref().unwrap_or_default();
        match (&parts.tag, &parts.digest, new.digest) {
            (Some(tag), Some(digest), Some(new)) if !tag.text().is_some_and(|text| text.contains('@')) => {
                self.changes.set(digest, &spelled(digest, new))?;
            }
            (Some(node), _, Some(_)) => self.changes.set(node, &format!("{tag}{pin}"))?,
            (Some(_), _, None) => {}
            (None, digest, new) => {
                repository += &if tag.is_empty() { String::new() } else { format!(":{tag}") };
                match digest.as_ref().filter(|node| node.text().is_some_and(|text| !text.is_empty())).zip(new)
                {
                    Some((node, new)) => self.changes.set(node, &spelled(node, new))?,
                    None => repository += &pin,
                }
            }
        }
        match &parts.renamed {
            Some(map) => self.changes.put_text(map, "newName", &repository),
            None => self.changes.set(&parts.repository, &repository),
        }
    }

    fn git(&mut self, leaf: &Node, location: &str, subpath: &str, pin: &ReferencePin) -> Result<()> {
        let archive = pin.archives.get(subpath);
        let path = archive.map_or_else(
            || layout::git_path(location),
            |blob| layout::chart_archive_path(subpath, blob.digest),
        );
        self.changes.put_text(leaf, "location", &self.target.url(&path)?)?;
        self.changes.remove(leaf, "proxy_server");
        self.changes.remove(leaf, "auth_method");
        if archive.is_some() {
            self.changes.put_text(leaf, "type", "tar")?;
        }
        // An archive needs no reference, but one that is there should say which commit it holds.
        if archive.is_none() || leaf.get("reference").is_some() {
            self.changes.put_text(leaf, "reference", &pin.commit)?;
        }
        Ok(())
    }

    pub fn apt(&mut self, usage: &AptUsage, mirror: Option<&AptMirror>) -> Result<()> {
        let is_original = self
            .lock
            .apt
            .iter()
            .flat_map(|apt| apt.archives.values())
            .any(|archive| archive.url == usage.url.trim_end_matches('/'));
        let earlier = served_archive(&usage.url).filter(|_| !is_original);
        let name = earlier.map_or(&usage.name[..], |(name, _)| name);
        let found = mirror.and_then(|mirror| Some((mirror, mirror.archives.get(name)?)));
        let Some((mirror, archive)) = found else {
            let packages_left_out = self.left_out.iter().any(|(kind, _)| *kind == "package");
            return match (earlier, mirror) {
                (Some(_), _) if !packages_left_out => Err(lacking(&usage.url)),
                (None, Some(_)) => Err(absent(format!("the apt archive {name}"))),
                _ => Ok(()),
            };
        };
        let follows = earlier.is_some_and(|(_, id)| id == "current");
        let url = self.target.url(&layout::apt_path(name, if follows { "current" } else { &archive.id }))?;
        match &usage.form {
            AptForm::Entry(entry) => {
                self.changes.put_text(entry, "url", &url)?;
                self.changes.put_text(entry, "gpgkey", &mirror.public_key)
            }
            AptForm::Line { line, text, section } => {
                self.changes.set(line, &without_trust(&text.replacen(&usage.url, &url, 1)))?;
                match section.get("keys").and_then(Node::list) {
                    Some(keys @ [_, ..]) => {
                        keys.iter().try_for_each(|key| self.changes.set(key, &mirror.public_key))
                    }
                    _ => self.changes.put(
                        section,
                        "keys",
                        Intended::List(vec![Intended::text(&mirror.public_key)]),
                    ),
                }
            }
        }
    }
}

/// A `deb` line without the options that name upstream's key or turn checking off.
fn without_trust(line: &str) -> String {
    let Some((options, rest)) =
        line["deb".len()..].trim_start().strip_prefix('[').and_then(|it| it.split_once(']'))
    else {
        return line.to_owned();
    };
    let kept =
        options.split_whitespace().filter(|it| !it.starts_with("signed-by") && !it.starts_with("trusted"));
    match kept.collect::<Vec<_>>().join(" ") {
        kept if kept.is_empty() => format!("deb {}", rest.trim_start()),
        kept => format!("deb [{kept}]{rest}"),
    }
}
