//! Choosing the tag of an OCI artifact that a document names by a range of versions.

use regex::Regex;
use serde_json::json;

use super::options::Options;
use crate::{
    base::{Error, Result},
    families::reading::TagRange,
    kinds::{Upstream, Want, image::Sources, version},
    oci::ImageRef,
};

/// The document that answers it. A failure is a part of it, so that the rest of the site can travel.
pub(super) async fn fetch(upstream: &Upstream, options: &Options, wanted: &TagRange) -> Vec<u8> {
    let answer = match newest(upstream, options, wanted).await {
        Ok(tag) => json!({ "tag": tag }),
        Err(error) => {
            // An error's text can name a remap, which a bundle must not hold.
            tracing::warn!("{}: {error}", wanted.repository);
            json!({})
        }
    };
    answer.to_string().into_bytes()
}

async fn newest(upstream: &Upstream, options: &Options, wanted: &TagRange) -> Result<String> {
    let repository: ImageRef = wanted.repository.parse()?;
    let mut tags = match options.fixed_lock() {
        _ if options.selection.skips(&Want::Image(repository.clone())) => Vec::new(),
        Some(lock) => {
            let seen = lock.images_seen().into_iter();
            seen.filter(|image| image.name() == repository.name()).filter_map(|image| image.tag).collect()
        }
        None => Sources::new(upstream).open(&repository.name())?.tags().await?,
    };
    let filter = Regex::new(&wanted.filter).map_err(Error::input)?;
    tags.retain(|tag| filter.is_match(tag));
    let versions: Vec<_> = tags.iter().map(|tag| tag.replace('_', "+")).collect();
    Ok(tags.swap_remove(version::choose(&versions, &wanted.range)?))
}
