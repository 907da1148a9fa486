//! The ways in which a document can spell a reference. A family with a spelling of its own implements [`Form`].

use std::{fmt::Debug, ops::Range};

use super::{
    mirror::{Mirror, Mirrored},
    output::Output,
};
use crate::{
    base::{Error, Result},
    kinds::Cloner,
    text::{editor::Changes, yaml::Node},
};

/// Where and how one reference is written.
pub(crate) trait Form: Debug + Send + Sync {
    /// Makes the reference name `artifact` at the mirror.
    fn write(&self, artifact: &Mirrored, output: &mut Output) -> Result<()>;

    /// For a reference that stays upstream: holds in place what it may share with one that moves.
    fn keep(&self, _changes: &mut Changes) -> Result<()> {
        Ok(())
    }

    /// For a git repository that is checked out whole.
    fn cloner(&self) -> Cloner {
        Cloner::Git
    }

    /// Whether a release may know nothing of the reference, as one by a Stowage that did not read it.
    fn may_be_unknown(&self) -> bool {
        false
    }

    /// The scalar, if the reference is exactly one and nothing depends on what it names.
    fn only_scalar(&self) -> Option<&Node> {
        None
    }
}

/// Where and how a repository of packages is written.
pub(crate) trait RepositoryForm: Debug + Send + Sync {
    /// Makes the document name the mirror's copy of the repository.
    fn write(&self, mirror: &Mirror, output: &mut Output) -> Result<()>;
}

/// One scalar holds the whole image reference or URL.
#[derive(Debug)]
pub(crate) struct Whole(pub Node);

impl Form for Whole {
    fn write(&self, artifact: &Mirrored, output: &mut Output) -> Result<()> {
        output.changes.set(&self.0, &artifact.address()?)
    }

    fn only_scalar(&self) -> Option<&Node> {
        Some(&self.0)
    }
}

/// An image stands among other text, which may hold more of them.
#[derive(Debug)]
pub(crate) struct Spliced {
    pub scalar: Node,
    pub range: Range<usize>,
    /// If `range` holds only the start of the name: the end of it, which stands elsewhere with the tag, and stays.
    pub rest: Option<String>,
}

impl Form for Spliced {
    fn write(&self, artifact: &Mirrored, output: &mut Output) -> Result<()> {
        let image = artifact.image()?;
        let text = match &self.rest {
            None => image.to_string(),
            Some(rest) => image.name().strip_suffix(rest).map(str::to_owned).ok_or_else(|| {
                Error::input(format!("{image} has too few parts for the keys that name it"))
                    .hint("use --naming full or strip")
            })?,
        };
        output.splices.add(&self.scalar, self.range.clone(), text)
    }
}

/// One scalar holds a Helm chart's repository, and another its version. A range does not stay, since a site's index
/// lists the charts of all its releases.
#[derive(Debug)]
pub(crate) struct RepositoryAndVersion {
    pub repository: Node,
    pub version: Node,
}

impl Form for RepositoryAndVersion {
    fn write(&self, artifact: &Mirrored, output: &mut Output) -> Result<()> {
        if let Some(version) = artifact.other_chart_version()? {
            output.changes.set(&self.version, version)?;
        }
        output.changes.set(&self.repository, &artifact.address()?)
    }
}

/// A map has a chart's `version`, or gains it, and a scalar anywhere holds its repository.
#[derive(Debug)]
pub(crate) struct ChartEntry {
    pub entry: Node,
    pub address: Node,
    /// What follows the repository, if the address is the chart's own.
    pub name: Option<String>,
}

impl Form for ChartEntry {
    fn write(&self, artifact: &Mirrored, output: &mut Output) -> Result<()> {
        if let Some(version) = artifact.other_chart_version()? {
            output.changes.put_text(&self.entry, "version", version)?;
        }
        let repository = artifact.address()?;
        match &self.name {
            Some(name) => output.changes.set(&self.address, &format!("{repository}/{name}")),
            None => output.changes.set(&self.address, &repository),
        }
    }
}

/// Nothing in the document changes.
#[derive(Debug)]
pub(crate) struct Unchanged;

impl Form for Unchanged {
    fn write(&self, _: &Mirrored, _: &mut Output) -> Result<()> {
        Ok(())
    }
}

/// The same, for a package that Stowage 0.1.0 passed over, so that its bundles still rewrite their own documents.
#[derive(Debug)]
pub(crate) struct Unlisted;

impl Form for Unlisted {
    fn write(&self, _: &Mirrored, _: &mut Output) -> Result<()> {
        Ok(())
    }

    fn may_be_unknown(&self) -> bool {
        true
    }
}
