//! Where each artifact is found at the target. Rewriting sees the lock and the target's addresses only here.

use std::collections::{BTreeMap, HashSet};

use crate::{
    base::{Blob, Error, Problem, Result},
    kinds::{Label, Meaning, Need, Sealed, Sections, Target, Want, apt, git, python, rpm},
    oci::ImageRef,
    release::{InstallationPin, Lock, RENDERING, Renderings, overrides},
    text::{
        editor::{Changes, Intended},
        values::Setting,
        yaml::Node,
    },
};

/// One release, as it is served at one target.
pub(crate) struct Mirror<'a> {
    sections: Sections<'a>,
    target: &'a Target,
    pub renderings: Option<&'a Renderings>,
    /// By kind and name.
    left_out: HashSet<(&'a str, &'a str)>,
}

/// What the names in a plan stand for that the release does not hold as they are. An earlier rewrite may have
/// pointed them at a mirror, with another address or an older release.
pub(crate) struct EarlierNames(BTreeMap<Want, Meaning<Want>>);

/// An artifact that the mirror has.
pub(crate) struct Mirrored<'a> {
    sections: Sections<'a>,
    target: &'a Target,
    /// As the document names it.
    named: &'a Want,
    /// As the lock does.
    pinned: Want,
}

/// A folder of a commit, at the mirror.
pub(crate) struct GitSource<'a> {
    pub url: String,
    pub commit: &'a str,
    /// Whether `url` is an archive of the folder, and not the repository.
    pub is_archive: bool,
}

/// The mirror's copy of a repository of packages.
pub(crate) struct SignedRepository<'a> {
    pub url: String,
    /// The armoured key that signs it.
    pub public_key: &'a str,
}

impl EarlierNames {
    pub(crate) fn has_any(&self) -> bool {
        self.0.values().any(|meaning| matches!(meaning, Meaning::Pinned(_)))
    }
}

impl<'a> Mirror<'a> {
    pub(crate) fn new(lock: &'a Lock, sealed: &'a Sealed, target: &'a Target) -> Self {
        let left_out = lock.left_out.iter().map(|left| (left.kind.as_str(), left.name.as_str())).collect();
        Self {
            sections: Sections { pins: &lock.pins, sealed, naming: target.naming },
            target,
            renderings: lock.renderings.as_ref(),
            left_out,
        }
    }

    /// Whether the release leaves the want out, so that its references stay upstream.
    pub(crate) fn is_left_out(&self, want: &Want) -> bool {
        self.left_out.contains(&(want.label().as_str(), want.to_string().as_str()))
    }

    /// Whether the installation could not be rendered.
    pub(crate) fn has_rendering_gap(&self, key: &str) -> bool {
        self.left_out.contains(&(RENDERING, key))
    }

    /// The settings that point an installation's images here.
    pub(crate) fn settings(&self, pin: &InstallationPin, values: &serde_json::Value) -> Vec<Setting> {
        let at_mirror =
            |image: &ImageRef| Some(self.sections.pins.images.get(image)?.at_target(image, self.target));
        overrides::settings(&pin.overrides, values, pin.naming, at_mirror)
    }

    /// The images that an installation's post-renderer is to move, by the name that the chart gives each.
    pub(crate) fn post_rendered(&self, pin: &InstallationPin) -> Vec<(String, ImageRef)> {
        let at_mirror = |(name, image): (&String, &ImageRef)| {
            Some((name.clone(), self.sections.pins.images.get(image)?.at_target(image, self.target)))
        };
        pin.post_rendered.iter().filter_map(at_mirror).collect()
    }

    /// The site's address for a git repository that the release does not hold.
    pub(crate) fn git_address(&self, location: &str) -> Result<String> {
        let is_there = match &self.target.git {
            Some(server) => server.serves(location),
            None => self.target.serves(location, "git/"),
        };
        if is_there {
            return Ok(location.to_owned());
        }
        // An earlier rewrite may have pointed it at another address, under which the origin's host follows `git/`.
        let earlier = location.split_once("/git/").map(|(_, origin)| origin);
        match earlier.filter(|origin| origin.split_once('/').is_some_and(|(host, _)| host.contains('.'))) {
            Some(origin) => git::repository_url(&format!("https://{origin}"), self.target),
            None => git::repository_url(location, self.target),
        }
    }

    pub(crate) fn earlier_names(&self, needs: &[Need]) -> EarlierNames {
        let unknown: Vec<_> = needs.iter().filter(|need| !self.sections.pins.holds(&need.want)).collect();
        let wants: Vec<_> = unknown.iter().map(|need| &need.want).collect();
        let mut meanings = BTreeMap::from_iter(self.sections.meanings(&wants, self.target));
        for need in unknown {
            if let Some(Meaning::Pinned(pinned)) = meanings.get(&need.want)
                && !self.has_the_checksums(need, pinned)
            {
                meanings.insert(need.want.clone(), Meaning::Lacking);
            }
        }
        EarlierNames(meanings)
    }

    /// What `named` stands for, whether it is an upstream name or one that an earlier rewrite gave.
    pub(crate) fn find<'b>(&'b self, named: &'b Want, earlier: &EarlierNames) -> Result<Mirrored<'b>> {
        let pinned = match earlier.0.get(named) {
            _ if self.sections.pins.holds(named) => named,
            Some(Meaning::Pinned(pinned)) => pinned,
            Some(Meaning::Lacking) => return Err(lacking(named)),
            Some(Meaning::Upstream) | None => return Err(absent(named)),
        };
        Ok(Mirrored { sections: self.sections, target: self.target, named, pinned: pinned.clone() })
    }

    /// A file whose content has changed cannot stand in where the document gives the old one's checksum.
    fn has_the_checksums(&self, need: &Need, pinned: &Want) -> bool {
        let (Want::File(old), Want::File(file)) = (&need.want, pinned) else { return true };
        let pin = &self.sections.pins.files[&file.url];
        let hex = pin.blob.digest.hex();
        old.url.contains(&hex) || need.checksums.iter().all(|it| it.hex == hex || pin.checksums.contains(it))
    }

    /// The URL in this release of an archive that `--charts tar` made, if `named` is its URL in any release.
    pub(crate) fn chart_archive(&self, named: &Want) -> Result<Option<String>> {
        let Want::File(file) = named else { return Ok(None) };
        if self.sections.pins.holds(named) {
            return Ok(None);
        }
        let moved = git::moved_archive(&self.sections.pins.git, &file.url, &self.target.history);
        moved.map(|path| self.target.url(&path)).transpose()
    }

    /// The Python packages and where they are served, unless the release has none.
    pub(crate) fn python(&self) -> Option<(&python::Pins, &Target)> {
        let pins = &self.sections.pins.python;
        (!pins.wants.is_empty()).then_some((pins, self.target))
    }

    /// The text that names the mirror's copies of a `.repo` file's repositories, unless they stay upstream.
    pub(crate) fn repo_file(&self, file: &rpm::RepoFile) -> Result<Option<String>> {
        rpm::repo_file(file, &self.sections.pins.rpm, &self.sections.sealed.rpm, self.target)
    }

    /// The copy of the archive that the plan calls `name` and a document has at `url`. `None` if the archive stays
    /// upstream, as it does when the release has no packages.
    pub(crate) fn apt_archive(&self, name: &str, url: &str) -> Result<Option<SignedRepository<'a>>> {
        let mut originals = self.sections.pins.apt.iter().flat_map(|apt| apt.archives.values());
        let is_original = originals.any(|archive| archive.url == url.trim_end_matches('/'));
        let earlier = if is_original { None } else { apt::served_archive(url) };
        let name = earlier.map_or(name, |(name, _)| name);

        if let Some(mirror) = &self.sections.sealed.apt
            && let Some(archive) = mirror.archives.get(name)
        {
            let follows_current = earlier.is_some_and(|(_, id)| id == "current");
            let id = if follows_current { "current" } else { &archive.id };
            let url = self.target.url(&apt::archive_path(name, id))?;
            return Ok(Some(SignedRepository { url, public_key: &mirror.public_key }));
        }
        let packages_left_out = self.left_out.iter().any(|(kind, _)| *kind == Label::Package.as_str());
        match (earlier, &self.sections.sealed.apt) {
            (Some(_), _) if !packages_left_out => Err(lacking(url)),
            (None, Some(_)) => Err(absent(format!("the apt archive {name}"))),
            _ => Ok(None),
        }
    }
}

impl Mirrored<'_> {
    /// Its name or URL at the target. For a chart, that is its repository's.
    pub(crate) fn address(&self) -> Result<String> {
        match &self.pinned {
            Want::Image(_) => Ok(self.image()?.to_string()),
            other => self.sections.address(other, self.target),
        }
    }

    /// An image's name at the target. What was written with a digest keeps one.
    pub(crate) fn image(&self) -> Result<ImageRef> {
        let Want::Image(image) = &self.pinned else { return Err(self.is_not("an image")) };
        let pin = &self.sections.pins.images[image];
        let mut new = pin.at_target(image, self.target);
        if matches!(self.named, Want::Image(written) if written.digest.is_some()) {
            new.digest = Some(pin.digest);
        }
        Ok(new)
    }

    /// The URL of another path in the web tree.
    pub(crate) fn url_of(&self, path: &str) -> Result<String> {
        self.target.url(path)
    }

    /// The version that a chart is pinned at, if the document says anything else, such as a range.
    pub(crate) fn other_chart_version(&self) -> Result<Option<&str>> {
        let Want::Helm(named) = self.named else { return Err(self.is_not("a chart")) };
        let pinned = self.sections.pins.charts[&self.pinned.to_string()].listed_version();
        Ok((pinned != named.version).then_some(pinned))
    }

    /// Lets a Flux source, by its `spec`, reach the mirror's registry, which no cloud's login opens.
    pub(crate) fn open_flux_source(&self, spec: &Node, changes: &mut Changes) -> Result<()> {
        if spec.get("provider").is_some() {
            changes.put_text(spec, "provider", "generic")?;
        }
        if self.is_plain_http() {
            changes.put(spec, "insecure", Intended::Typed("true".to_owned()))?;
        }
        Ok(())
    }

    pub(crate) fn is_plain_http(&self) -> bool {
        self.target.registry.plain_http
    }

    /// Whether it is a chart that helm must be told to pull without TLS.
    pub(crate) fn is_in_plain_registry(&self) -> bool {
        matches!(&self.pinned, Want::Helm(chart) if chart.is_oci()) && self.is_plain_http()
    }

    /// A model's revision. What was written as a commit stays one.
    pub(crate) fn model_revision(&self) -> Result<String> {
        let Want::Model(model) = &self.pinned else { return Err(self.is_not("a model")) };
        if *self.named == self.pinned {
            return self.address();
        }
        Ok(self.sections.pins.models[&model.to_string()].commit.clone())
    }

    /// A file's digest and size.
    pub(crate) fn file(&self) -> Result<Blob> {
        let Want::File(file) = &self.pinned else { return Err(self.is_not("a file")) };
        Ok(self.sections.pins.files[&file.url].blob)
    }

    /// A warning for each relative submodule URL that leads elsewhere at the site than it did upstream.
    pub(crate) fn stray_submodules(&self) -> Result<Vec<Problem>> {
        let Want::Git(want) = &self.pinned else { return Ok(Vec::new()) };
        let warning = |(asked, meant)| {
            Problem::warning(format!("the submodule {meant} will be asked for at {asked}")).hint(
                "keep whole paths with --git 'URL/{host}/{path}', or give the deployer's git node/gitconfig",
            )
        };
        Ok(git::stray_submodules(&self.sections.pins.git, &want.location, self.target)?
            .into_iter()
            .map(warning)
            .collect())
    }

    /// Where a commit's folder `subpath` is.
    pub(crate) fn git_source(&self, subpath: &str) -> Result<GitSource<'_>> {
        let Want::Git(git::Want { location, reference }) = &self.pinned else {
            return Err(self.is_not("a commit"));
        };
        let pin = self.sections.pins.git[location].get(reference).ok_or_else(|| self.is_not("a commit"))?;
        let archive = pin.archives.get(subpath);
        let url = match archive {
            Some(blob) => self.target.url(&git::archive_path(subpath, blob.digest))?,
            None => git::repository_url(location, self.target)?,
        };
        Ok(GitSource { url, commit: &pin.commit, is_archive: archive.is_some() })
    }

    /// A family has given a want a form that is meant for another kind.
    fn is_not(&self, kind: &str) -> Error {
        Error::failed(format!("{} cannot be written as {kind}", self.named))
    }
}

fn absent(name: impl std::fmt::Display) -> Error {
    Error::input(format!("{name} is not in the bundle")).hint("make a new bundle from these documents")
}

fn lacking(name: impl std::fmt::Display) -> Error {
    Error::input(format!("{name} points at the mirror, and this release has nothing for it"))
        .hint("rewrite the original documents, or bundle what it stands for; --ignore passes over your own")
}
