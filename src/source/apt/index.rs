//! Brings one Packages index into the cache, uncompressed, in whichever form the archive serves it.

use std::io::{self, BufReader, Read};

use super::suite::{Suite, is_absence};
use crate::{
    apt::Release,
    artifact::Blob,
    cache::Cache,
    catalog::Store,
    error::{Error, Result, blocking},
};

const INDEX_LIMIT: u64 = 1 << 30;

/// In order of preference. gzip is larger than xz, but unpacks so much faster that it wins on all but slow links.
const SUFFIXES: [&str; 5] = [".zst", ".gz", ".xz", ".bz2", ""];

/// The forms in which the Release lists an index. An archive need not serve them all.
pub fn forms(release: &Release, path: &str) -> impl Iterator<Item = (&'static str, Blob)> {
    SUFFIXES
        .into_iter()
        .filter_map(move |suffix| Some((suffix, *release.files.get(&format!("{path}{suffix}"))?)))
}

pub async fn fetch(suite: &Suite<'_>, release: &Release, path: &str) -> Result<Blob> {
    let cache = &suite.scope.upstream.cache;
    let subject = format!("{path} of {suite}");
    if forms(release, path).any(|(_, blob)| blob.size > INDEX_LIMIT) {
        return Err(too_large().about(subject));
    }
    let plain = release.files.get(path).copied();
    if let Some(plain) = plain
        && cache.holds(plain.digest).await? == Some(plain)
    {
        return Ok(plain);
    }
    let (suffix, packed) = download(suite, release, path).await?;
    let cache = cache.clone();
    let unpacked =
        blocking(move || unpack(&cache, suffix, packed)).await.map_err(|error| error.about(&subject))?;
    if plain.is_some_and(|plain| plain != unpacked) {
        return Err(Error::failed(format!("{subject} does not unpack to what its Release lists")));
    }
    Ok(unpacked)
}

async fn download(suite: &Suite<'_>, release: &Release, path: &str) -> Result<(&'static str, Blob)> {
    let upstream = suite.scope.upstream;
    let mut first_error = None;
    for (suffix, blob) in forms(release, path) {
        if upstream.cache.holds(blob.digest).await? == Some(blob) {
            return Ok((suffix, blob));
        }
    }
    for (suffix, blob) in forms(release, path) {
        let by_hash = format!("{}by-hash/SHA256/{}", path.trim_end_matches("Packages"), blob.digest.hex());
        for location in release.by_hash.then_some(by_hash).into_iter().chain([format!("{path}{suffix}")]) {
            match upstream.cache.download(&upstream.net, suite.get(&location)?, blob).await {
                Ok(()) => return Ok((suffix, blob)),
                Err(error) if is_absence(&error) => _ = first_error.get_or_insert(error),
                Err(error) => return Err(error),
            }
        }
    }
    Err(first_error.unwrap_or_else(|| Error::missing(format!("the Release of {suite} does not list {path}"))))
}

fn unpack(cache: &Cache, suffix: &str, packed: Blob) -> Result<Blob> {
    let file = BufReader::with_capacity(128 << 10, cache.open(packed)?);
    let reader: Box<dyn Read> = match suffix {
        ".zst" => Box::new(zstd::Decoder::with_buffer(file)?),
        ".gz" => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        ".xz" => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(file)),
        ".bz2" => Box::new(bzip2::bufread::MultiBzDecoder::new(file)),
        _ => return Ok(packed),
    };
    let mut writer = cache.writer()?;
    if io::copy(&mut BufReader::with_capacity(256 << 10, reader.take(INDEX_LIMIT + 1)), &mut writer)?
        > INDEX_LIMIT
    {
        return Err(too_large());
    }
    writer.finish()
}

fn too_large() -> Error {
    Error::failed("it is over the limit of 1 GiB")
}
