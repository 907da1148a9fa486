//! Telling container images from the other things that registries hold, such as Flux's artifacts.

use oci_client::manifest::{IMAGE_CONFIG_MEDIA_TYPE, IMAGE_DOCKER_CONFIG_MEDIA_TYPE, OciManifest};

use crate::{
    base::{Blob, Error, Result, Store},
    kinds::Artifact,
    oci::Manifest,
    release::Release,
};

/// Leaves out what no runtime can load, since one such entry would fail the import of a whole archive.
pub(crate) fn keep_runnable(images: &mut Vec<Artifact>, release: &Release, store: &dyn Store) -> Result<()> {
    let mut runnable = Vec::new();
    for image in images.drain(..) {
        if is_runnable(&image, release, store)? {
            runnable.push(image);
        } else {
            tracing::warn!("{} is no container image, so only a folder can hold it", image.name);
        }
    }
    if runnable.is_empty() {
        return Err(Error::input("there are no container images to export"));
    }
    *images = runnable;
    Ok(())
}

fn is_runnable(image: &Artifact, release: &Release, store: &dyn Store) -> Result<bool> {
    for (digest, pin) in release.lock.pins.manifests.under([image.pin.parse()?]) {
        let manifest = Manifest::parse(store.read(Blob { digest, size: pin.size })?.into())?;
        if let OciManifest::Image(image) = &manifest.parsed
            && [IMAGE_CONFIG_MEDIA_TYPE, IMAGE_DOCKER_CONFIG_MEDIA_TYPE]
                .contains(&&image.config.media_type[..])
        {
            return Ok(true);
        }
    }
    Ok(false)
}
