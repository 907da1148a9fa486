//! `repomd.xml`, which lists a repository's other metadata with their checksums.

use std::collections::BTreeMap;

use super::{
    index::lossy,
    pins::file_url,
    remote::{INDEX_PATH, Remote, keep_worse},
    signature::keyring,
    xml::Element,
};
use crate::base::{Checksum, Class, Error, Result};

/// A file that `repomd.xml` lists.
pub(super) struct Listed {
    pub href: String,
    pub checksum: Checksum,
    pub size: Option<u64>,
}

/// The files by their types.
pub(super) fn parse(text: &str) -> Result<BTreeMap<String, Listed>> {
    let mut files = BTreeMap::new();
    for data in Element::parse(text)?.all("data") {
        let listed = Listed {
            href: data.child("location")?.attribute("href").into_owned(),
            checksum: data.child("checksum")?.text().parse().map_err(Error::failed)?,
            size: data.text_of("size").parse().ok(),
        };
        files.insert(data.attribute("type").into_owned(), listed);
    }
    if !files.contains_key("primary") {
        return Err(Error::failed("it lists no primary index"));
    }
    Ok(files)
}

/// From the first mirror whose copy passes the checks.
pub(super) async fn fetch(
    remote: Remote<'_>,
    signers: Option<&Vec<String>>,
) -> Result<BTreeMap<String, Listed>> {
    let mirrors = remote.mirrors().await?;
    let mut failure = None;
    for base in &mirrors.urls {
        match fetch_from(remote, base, &mirrors.index_checksums, signers).await {
            Ok(files) => return Ok(files),
            Err(error) => keep_worse(&mut failure, error.about(INDEX_PATH)),
        }
    }
    Err(failure.expect("a repository has a mirror"))
}

async fn fetch_from(
    remote: Remote<'_>,
    base: &str,
    checksums: &[Checksum],
    signers: Option<&Vec<String>>,
) -> Result<BTreeMap<String, Listed>> {
    let bytes = remote.latest(&file_url(base, INDEX_PATH)?).await?;
    let matches = |checksum: &Checksum| checksum.kind.hex_of(&bytes[..]).is_ok_and(|hex| hex == checksum.hex);
    if !checksums.is_empty() && !checksums.iter().any(matches) {
        return Err(Error::new(Class::Changed, "it does not have the hash that the metalink gives"));
    }
    if let Some(keys) = signers {
        let signature = remote.latest(&file_url(base, &format!("{INDEX_PATH}.asc"))?).await;
        let signature =
            signature.map_err(|error| error.about("repo_gpgcheck is on, and its signature is not there"))?;
        if keyring(keys)?.verify_detached(&bytes, &signature)?.expired {
            return Err(Error::failed("its signature, or the key that made it, has expired"));
        }
    }
    parse(&lossy(&bytes))
}
