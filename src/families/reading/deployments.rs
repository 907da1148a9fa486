//! What a GitOps repository deploys besides its charts: the builds that kustomize must confirm, and the folders of
//! other repositories that they take.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use serde_json::Value as Json;

use crate::{
    base::Place,
    families::writing::Finish,
    kinds::{Want, git},
    oci::ImageRef,
    text::{envsubst::Substitution, source::Source, yaml::Node},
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
