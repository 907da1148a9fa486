//! Packages that their archive lists with SHA-512 alone. A lock names content by SHA-256, so pinning one fetches it.

use futures_util::future::try_join_all;

use crate::{
    base::{Error, Result},
    kinds::{
        apt::{
            control::Paragraph,
            package::UNKNOWN_DIGEST,
            path::file_url,
            pins::{ArchivePin, PackagePin},
        },
        file,
        upstream::Upstream,
    },
};

pub(super) async fn add_digests(
    upstream: &Upstream,
    archives: impl Iterator<Item = &mut ArchivePin>,
) -> Result<()> {
    let mut work = Vec::new();
    for ArchivePin { url, suites, .. } in archives {
        let packages = suites.values_mut().flat_map(|suite| &mut suite.packages);
        for package in packages.filter(|package| package.blob.digest == UNKNOWN_DIGEST) {
            work.push(add_digest(upstream, file_url(url, &package.filename)?, package));
        }
    }
    try_join_all(work).await.map(drop)
}

async fn add_digest(upstream: &Upstream, url: String, package: &mut PackagePin) -> Result<()> {
    let hash = Paragraph::published(&package.stanza)?.required("SHA512")?;
    let checksum = format!("sha512:{hash}").parse().map_err(Error::failed)?;
    let blob = file::fetch(upstream, &url, &[checksum].into(), None).await?.blob;
    if blob.size != package.blob.size {
        return Err(Error::failed(format!("{url} has {} bytes, not {}", blob.size, package.blob.size)));
    }
    package.blob = blob;
    package.stanza += &format!("SHA256: {}\n", blob.digest.hex());
    Ok(())
}
