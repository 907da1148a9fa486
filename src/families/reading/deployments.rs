//! What a GitOps repository deploys besides its charts: the builds that kustomize must confirm, and the folders of
//! other repositories that they take.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::{Arc, LazyLock},
};

use regex::Regex;
use serde_json::{Value as Json, json};

use super::fingerprint::{Outline, digest_of};
use crate::{
    base::{Digest, Place},
    families::writing::Finish,
    kinds::{Want, git},
    oci::ImageRef,
    text::{
        envsubst::Substitution,
        source::Source,
        values,
        yaml::{self, Node},
    },
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Deployments {
    pub builds: Vec<Build>,
    /// What travels, but is named in a file that cannot be changed.
    pub unmovable: Vec<(Want, Place)>,
    /// The images that the values of installations spell out. `plan` lists them, since it cannot render.
    pub likely_images: Vec<(ImageRef, Place)>,
    pub finishes: Vec<(Place, Arc<dyn Finish>)>,
    pub own_sources: Vec<OwnSource>,
}

/// A document that has a deployer clone the user's own checkout.
#[derive(Clone, Debug)]
pub(crate) struct OwnSource {
    pub location: String,
    pub place: Place,
    /// Whether the deployer fetches submodules.
    pub recurses: bool,
}

impl Deployments {
    pub(crate) fn is_empty(&self) -> bool {
        self.builds.is_empty() && self.unmovable.is_empty() && self.likely_images.is_empty()
    }
}

/// One run of kustomize.
#[derive(Clone, Debug)]
pub(crate) struct Build {
    /// It is the same in the documents' rewritten form.
    pub key: String,
    pub place: Place,
    /// All that kustomize may read. No kustomization among them names anything else.
    pub files: BTreeMap<String, Content>,
    /// The local files that went into it, by their index.
    pub read: BTreeSet<usize>,
    pub folder: String,
    pub substitution: Option<Substitution>,
    /// Whether its charts are left out, so that a patch may find no target.
    pub lacks_charts: bool,
    /// The Flux and Argo CD objects, as Stowage has put them together.
    pub deployers: Vec<Node>,
    /// The ConfigMaps that hold a chart's values, by name. The chart's rendering proves those.
    pub values_maps: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    File(Arc<Source>),
    Text(Node),
    Made(Arc<Json>),
}

impl Build {
    /// Tells whether what kustomize is given has changed. Comments, layout and secrets do not count.
    pub(crate) fn fingerprint(&self) -> Digest {
        // Such a number only tells how much had been read before, of other builds too.
        static NUMBERED: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?-u)\b(fetched|download|artifact)-\d{10}/").expect("a valid pattern")
        });
        let variables = self.substitution.as_ref().map(|it| json!([it.values, it.is_partial]));
        let mut lines = Outline::of(&json!([self.folder, variables])).all;
        for (path, content) in &self.files {
            let own = Outline::of(&content.values()).all;
            lines.extend(own.into_iter().map(|line| format!("{path} {line}")));
        }
        digest_of(lines.iter().map(|line| NUMBERED.replace_all(line, "$1/").into_owned()).collect())
    }
}

impl Content {
    /// Its documents but for Secrets, or else its lines.
    fn values(&self) -> Json {
        let text = match self {
            // A generated Secret has only its keys here.
            Self::Made(json) => return Json::clone(json),
            Self::File(source) if !source.documents.is_empty() => return open_objects(source.roots()),
            Self::File(source) => source.text(),
            Self::Text(scalar) => scalar.text().unwrap_or_default(),
        };
        match yaml::parse_bytes(text.as_bytes()) {
            Ok(roots) if roots.iter().all(|root| root.scalar().is_none()) => open_objects(roots.iter()),
            _ => text.lines().collect(),
        }
    }
}

fn open_objects<'a>(roots: impl Iterator<Item = &'a Node>) -> Json {
    let is_secret = |node: &Node| node.text_at("kind") == Some("Secret");
    let objects =
        roots.flat_map(|root| root.get("items").and_then(Node::list).unwrap_or(std::slice::from_ref(root)));
    objects.filter(|object| !is_secret(object)).map(values::of_node).collect()
}

/// A folder of a git commit or of an OCI artifact. It is imported as one JSON document: a map from each path to its
/// text, or else a string that says why it could not be fetched, or null if the user has left it out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RemoteFolder {
    pub want: Want,
    pub folder: String,
}

impl RemoteFolder {
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let (source, folder) = name.split_once(" // ")?;
        let want = match source.strip_prefix("oci://") {
            Some(image) => Want::Image(image.parse().ok()?),
            None => {
                let (location, reference) = source.strip_prefix("git+")?.split_once("?ref=")?;
                Want::Git(git::Want { location: location.to_owned(), reference: reference.to_owned() })
            }
        };
        Some(Self { want, folder: folder.trim_start_matches("./").to_owned() })
    }
}

impl fmt::Display for RemoteFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.want {
            Want::Git(want) => write!(f, "git+{}?ref={}", want.location, want.reference)?,
            other => write!(f, "oci://{other}")?,
        }
        write!(f, " // ./{}", self.folder)
    }
}

/// The newest tag of an OCI repository in a range of versions. It is imported as a JSON map, whose `tag` is absent if
/// none was found.
#[derive(Clone, Debug)]
pub(crate) struct TagRange {
    pub repository: String,
    pub range: String,
    /// A regular expression that the tag must match.
    pub filter: String,
}

impl TagRange {
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let (repository, query) = name.strip_prefix("oci://")?.split_once("/tags?")?;
        let mut values = url::form_urlencoded::parse(query.as_bytes()).map(|(_, value)| value.into_owned());
        Some(Self { repository: repository.to_owned(), range: values.next()?, filter: values.next()? })
    }
}

impl fmt::Display for TagRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.append_pair("range", &self.range).append_pair("filter", &self.filter);
        write!(f, "oci://{}/tags?{}", self.repository, query.finish())
    }
}
