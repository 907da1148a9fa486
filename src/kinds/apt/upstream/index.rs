//! Brings one Packages index into the cache, uncompressed, in whichever form the archive serves it.

use std::{
    fmt,
    io::{self, BufReader, Read},
};

use crate::{
    base::{Blob, Class, Error, Result, Store, blocking},
    cache::Cache,
    kinds::{
        apt::{
            path::{file_url, suite_folder},
            release::Release,
        },
        file,
        upstream::Upstream,
    },
    net::Request,
};

const INDEX_LIMIT: u64 = 1 << 30;

/// In order of preference. gzip is larger than xz, but unpacks so much faster that it wins on all but slow links.
const SUFFIXES: [&str; 5] = [".zst", ".gz", ".xz", ".bz2", ""];

/// A suite's folder in an upstream archive.
#[derive(Clone, Copy)]
pub(crate) struct Folder<'a> {
    pub upstream: &'a Upstream,
    pub archive: &'a str,
    pub suite: &'a str,
}

impl Folder<'_> {
    pub(crate) fn get(&self, path: &str) -> Result<Request> {
        self.upstream.get(&self.url(path)?)
    }

    fn url(&self, path: &str) -> Result<String> {
        file_url(self.archive, &format!("{}{path}", suite_folder(self.suite)?))
    }
}

impl fmt::Display for Folder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.archive, self.suite)
    }
}

/// S3 answers 403 for a file that does not exist.
pub(crate) fn is_absence(error: &Error) -> bool {
    matches!(error.class, Class::Missing | Class::Denied)
}

/// The forms in which the Release lists an index. An archive need not serve them all.
fn forms(release: &Release, path: &str) -> impl Iterator<Item = (&'static str, Blob)> {
    SUFFIXES
        .into_iter()
        .filter_map(move |suffix| Some((suffix, *release.files.get(&format!("{path}{suffix}"))?)))
}

pub(crate) fn is_listed(release: &Release, path: &str) -> bool {
    forms(release, path).next().is_some()
        || SUFFIXES.iter().any(|suffix| release.sha512_files.contains_key(&format!("{path}{suffix}")))
}

pub(crate) async fn fetch(suite: Folder<'_>, release: &Release, path: &str) -> Result<Blob> {
    let cache = &suite.upstream.cache;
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

async fn download(suite: Folder<'_>, release: &Release, path: &str) -> Result<(&'static str, Blob)> {
    let upstream = suite.upstream;
    let mut first_error = None;
    for (suffix, blob) in forms(release, path) {
        if upstream.cache.holds(blob.digest).await? == Some(blob) {
            return Ok((suffix, blob));
        }
    }
    for suffix in SUFFIXES {
        let name = format!("{path}{suffix}");
        let Some(checksum) = release.sha512_files.get(&name) else { continue };
        match file::fetch(upstream, &suite.url(&name)?, &[checksum.clone()].into(), None).await {
            Ok(file) if file.blob.size > INDEX_LIMIT => return Err(too_large().about(name)),
            Ok(file) => return Ok((suffix, file.blob)),
            Err(error) if is_absence(&error) => _ = first_error.get_or_insert(error),
            Err(error) => return Err(error),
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
