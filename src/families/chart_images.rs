//! The images that a fetched chart names in its own values.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::reading::{Inputs, Reader, images};
use crate::{
    base::Result,
    kinds::Want,
    oci::ImageRef,
    text::{
        jinja::Variables,
        source::{Role, Source},
        yaml::{self, Cursor},
    },
};

/// What a chart's own files name.
pub(crate) struct ChartImages {
    pub images: BTreeSet<ImageRef>,
    /// The paths of values that may name an image, and cannot be read as one.
    pub unclear: BTreeSet<String>,
}

/// The images that a chart's `values.yaml` names whole. Its author is not the user, so nothing in it is an error.
pub(crate) fn images_in_values(bytes: &[u8]) -> Result<ChartImages> {
    let source = Source::new(String::new(), String::new(), Role::Attachment, Vec::new());
    let inputs = Inputs {
        sources: &[Arc::new(source)],
        variables: &Variables::new([], &[]),
        environments: &BTreeMap::new(),
        refused: &BTreeMap::new(),
        listings: &Default::default(),
        ignored: &HashMap::new(),
        site: None,
        image_url: None,
        renders: false,
    };
    let mut reader = Reader::new(inputs);
    for root in yaml::parse_bytes(bytes)? {
        images::in_values(&mut reader, &Cursor::root(&root));
    }
    let mut images = BTreeSet::new();
    for want in reader.findings.needs.into_keys() {
        if let Want::Image(image) = want {
            images.insert(image);
        }
    }
    let places = reader.findings.problems.into_iter().filter_map(|problem| problem.place);
    Ok(ChartImages { images, unclear: places.map(|place| place.path).collect() })
}
