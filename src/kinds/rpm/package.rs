//! One package, read from its record in a primary index.

use std::fmt;

use super::{
    dependency::{Capability, Dependency, EQUAL, Version},
    xml::Element,
};
use crate::base::{Checksum, Error, Result};

/// Name, epoch, version, release and architecture.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Nevra {
    pub name: String,
    pub version: Version,
    pub architecture: String,
}

impl Nevra {
    pub(super) fn of(record: &Element) -> Result<Self> {
        Ok(Self {
            name: record.child("name")?.text().into_owned(),
            version: Version::of(record.child("version")?),
            architecture: record.child("arch")?.text().into_owned(),
        })
    }

    /// `NAME-[EPOCH:]VERSION-RELEASE.ARCHITECTURE`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (rest, architecture) = text.rsplit_once('.')?;
        let [release, version, name] = rest.rsplitn(3, '-').collect::<Vec<_>>()[..] else { return None };
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let is_sound = architecture.starts_with(|c: char| c.is_ascii_alphabetic())
            && architecture.chars().all(is_word)
            && [name, version, release]
                .iter()
                .all(|part| !part.is_empty() && !part.contains(char::is_whitespace));
        let version = Version::parse(&format!("{version}-{release}"));
        is_sound.then(|| Self { name: name.to_owned(), version, architecture: architecture.to_owned() })
    }

    pub(super) fn capability(&self) -> Capability {
        Capability { name: self.name.clone(), sense: EQUAL, version: self.version.clone() }
    }

    /// As `rpm -qa` prints it.
    pub(super) fn without_epoch(&self) -> String {
        format!("{}-{}-{}.{}", self.name, self.version.version, self.version.release, self.architecture)
    }
}

impl fmt::Display for Nevra {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}.{}", self.name, self.version, self.architecture)
    }
}

/// How a package bears on others.
pub(super) struct Relations {
    /// With the files that the primary index lists.
    pub provides: Vec<Capability>,
    pub requires: Vec<Dependency>,
    pub recommends: Vec<Dependency>,
    pub suggests: Vec<Dependency>,
    pub supplements: Vec<Dependency>,
    pub conflicts: Vec<Dependency>,
    pub obsoletes: Vec<Capability>,
}

impl Relations {
    pub(super) fn parse(record: &str) -> Result<Self> {
        let record = Element::parse(record)?;
        let format = record.child("format")?;
        let dependencies = |list| {
            // rpm itself provides these.
            let entries = format.items(list).filter(|entry| !entry.attribute("name").starts_with("rpmlib("));
            entries.map(Dependency::of).collect::<Result<Vec<_>>>()
        };
        let files = format.all("file").map(|file| Capability::named(&file.text()));
        Ok(Self {
            provides: format.items("provides").map(Capability::of).chain(files).collect(),
            requires: dependencies("requires")?,
            recommends: dependencies("recommends")?,
            suggests: dependencies("suggests")?,
            supplements: dependencies("supplements")?,
            conflicts: dependencies("conflicts")?,
            obsoletes: format.items("obsoletes").map(Capability::of).collect(),
        })
    }
}

/// The file that a record describes.
pub(super) struct Location {
    pub href: String,
    pub checksum: Checksum,
    pub size: u64,
}

impl Location {
    pub(super) fn of(record: &Element) -> Result<Self> {
        let size = record.child("size")?.attribute("package");
        Ok(Self {
            href: record.child("location")?.attribute("href").into_owned(),
            checksum: record.child("checksum")?.text().parse().map_err(Error::failed)?,
            size: size.parse().map_err(|_| Error::failed(format!("{size:?} is not a size")))?,
        })
    }
}

/// The ways in which dnf lets one name a package, beside its bare name.
pub(super) fn spellings(nevra: &Nevra) -> Vec<String> {
    let Nevra { name, version: full, architecture } = nevra;
    let mut all = vec![format!("{name}.{architecture}")];
    for version in [full.version.clone(), format!("{}:{}", full.epoch, full.version)] {
        let release = format!("{name}-{version}-{}", full.release);
        all.extend([format!("{name}-{version}"), format!("{release}.{architecture}"), release]);
    }
    all
}
