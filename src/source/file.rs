//! Files by URL, checked against whatever checksums are known.

use std::collections::BTreeSet;

use super::Upstream;
use crate::{
    artifact::{Blob, Checksum, ChecksumKind, Digest},
    cache::MOST_DOWNLOADS,
    error::{Class, Result},
    lock::FilePin,
};

/// Brings the file into the cache. With a pin it must be that very file.
pub async fn fetch(
    upstream: &Upstream,
    url: &str,
    checksums: &BTreeSet<Checksum>,
    pinned: Option<Blob>,
) -> Result<FilePin> {
    let (cache, request) = (&upstream.cache, upstream.get(url)?);
    let known = checksums.iter().find(|checksum| checksum.kind == ChecksumKind::Sha256);
    let mut held = match (pinned, known) {
        (Some(blob), _) => {
            cache.download(&upstream.net, request.clone(), blob).await?;
            Some(blob)
        }
        (None, Some(checksum)) => cache.holds(Digest::from_hex(&checksum.hex)?).await?,
        (None, None) => None,
    };
    let mut wrong = Vec::new();
    loop {
        let blob = match held.take() {
            Some(blob) => blob,
            None => cache.download_file(&upstream.net, &request, checksums).await?,
        };
        match cache.check(blob, checksums).await {
            Ok(()) => return Ok(FilePin { blob, checksums: checksums.clone() }),
            Err(error) => {
                cache.forget_latest(&request);
                let hopeless = pinned.is_some() || wrong.contains(&blob) || wrong.len() + 1 == MOST_DOWNLOADS;
                if hopeless || error.class != Class::Changed {
                    return Err(error);
                }
                wrong.push(blob);
            }
        }
    }
}
