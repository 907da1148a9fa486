//! Asks a hub what a revision holds, and fetches the files that git itself keeps.

use std::{collections::BTreeSet, io::Read, sync::Arc};

use reqwest::header::LINK;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    pins::{Want, file_url, is_git_id},
    settings::Options,
};
use crate::{
    base::{Blob, ChecksumKind, Class, Error, Result, Store, blocking, check_relative, encode_path},
    kinds::{token::Token, upstream::Upstream},
    net::{Request, header, shown},
};

const PAGE_LIMIT: u64 = 64 << 20;
const MOST_PAGES: usize = 1000;

/// One commit of a model's repository.
#[derive(Serialize, Deserialize)]
pub(super) struct Snapshot {
    pub commit: String,
    pub licence: Option<String>,
    pub restricted: bool,
    pub files: Vec<Listed>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Listed {
    #[serde(rename = "type")]
    kind: String,
    pub path: String,
    #[serde(default)]
    pub size: u64,
    pub oid: String,
    pub lfs: Option<Lfs>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Lfs {
    pub oid: String,
    pub size: u64,
    pub pointer_size: u64,
}

/// Has every later request to the endpoint carry the token. A remap leads to a host that the token is not for.
pub(super) fn log_in(upstream: &Upstream, options: &Options) {
    if let (Some(endpoint), Some(secret)) = (&options.endpoint, &options.token)
        && let Ok(url) = url::Url::parse(endpoint)
    {
        let token = Token { origin: url.origin(), header: secret.header("Bearer") };
        upstream.add_authority(format!("{endpoint}/"), Arc::new(token));
    }
}

pub(super) struct Hub<'a> {
    pub upstream: &'a Upstream,
    pub endpoint: &'a str,
}

impl Hub<'_> {
    pub(super) async fn snapshot(&self, want: &Want) -> Result<Snapshot> {
        let key = format!("model {want} at {}", self.endpoint);
        let snapshot = self.upstream.cache.remembering(&self.upstream.net, &key, self.ask(want)).await;
        snapshot.map_err(|error| match error.class {
            Class::Denied => {
                error.hint("check the name; a private or gated model needs HF_ENDPOINT and HF_TOKEN")
            }
            _ => error,
        })
    }

    async fn ask(&self, want: &Want) -> Result<Snapshot> {
        let api = format!("{}/api/models/{}", self.endpoint, want.name);
        let revision = encode_path(&want.revision).replace('/', "%2F");
        let request = self.upstream.get(&format!("{api}/revision/{revision}"))?;
        let (about, _): (Value, _) = self.json(&request).await?;
        let commit = about["sha"].as_str().filter(|commit| is_git_id(commit));
        let commit = commit.ok_or_else(|| Error::failed("the hub names no commit for it"))?.to_owned();
        if is_git_id(&want.revision) && !commit.eq_ignore_ascii_case(&want.revision) {
            return Err(Error::failed(format!("the hub answers with another commit, {commit}")));
        }
        let files = self.files(self.upstream.get(&format!("{api}/tree/{commit}?recursive=true"))?).await?;
        let is_flagged = about["private"] == true || about["gated"] == true || about["gated"].is_string();
        let restricted = is_flagged || self.upstream.net.took_login(&request.url).await?;
        Ok(Snapshot { commit, licence: licence(&about), restricted, files })
    }

    async fn files(&self, mut request: Request) -> Result<Vec<Listed>> {
        let mut files = Vec::new();
        for _ in 0..MOST_PAGES {
            let (page, next): (Vec<Listed>, _) = self.json(&request).await?;
            for file in page.into_iter().filter(|entry| entry.kind == "file") {
                check_relative(&file.path)?;
                if !is_git_id(&file.oid) {
                    return Err(Error::failed(format!("the hub gives no id for {}", file.path)));
                }
                files.push(file);
            }
            // Behind a proxy the link names the hub itself, so only its cursor is taken.
            match next.and_then(|link| request.url.join(&link).ok()) {
                Some(next) => request.url.set_query(next.query()),
                None => return Ok(files),
            }
        }
        Err(Error::failed(format!("its list of files is over the limit of {MOST_PAGES} pages")))
    }

    /// The answer, and the link to the next page.
    async fn json<T: DeserializeOwned>(&self, request: &Request) -> Result<(T, Option<String>)> {
        let fetched = self.upstream.net.fetch(request, PAGE_LIMIT).await?;
        let value = serde_json::from_slice(&fetched.body).map_err(|cause| {
            Error::failed(format!("{} is not a hub's answer: {cause}", shown(&request.url)))
        })?;
        let next = header(&fetched.headers, LINK).and_then(|links| {
            let link = links.split('<').find(|link| link.contains("rel=\"next\""))?;
            Some(link.split_once('>')?.0.to_owned())
        });
        Ok((value, next))
    }

    /// Fetches a file that is not in LFS. The hub gives no SHA-256 for it, so it is checked by git's id.
    pub(super) async fn git_file(&self, name: &str, commit: &str, file: &Listed) -> Result<Blob> {
        let Upstream { cache, net, .. } = self.upstream;
        let key = format!("git blob {}", file.oid);
        let held = match cache.note::<Blob>(&key) {
            Some(noted) => cache.holds(noted.digest).await?,
            None => None,
        };
        let request = self.upstream.get(&file_url(self.endpoint, name, commit, &file.path))?;
        let blob = match held {
            Some(blob) => blob,
            None => cache.download_small(net, &request, file.size).await?,
        };
        let (store, prefix) = (cache.clone(), format!("blob {}\0", blob.size));
        let id = blocking(move || Ok(ChecksumKind::Sha1.hex_of(prefix.as_bytes().chain(store.open(blob)?))?))
            .await?;
        if id != file.oid {
            let message =
                format!("{} has the git id {id}, where {} was expected", shown(&request.url), file.oid);
            return Err(Error::new(Class::Changed, message));
        }
        cache.set_note(&key, &blob)?;
        Ok(blob)
    }
}

/// From the model card. With `other`, the card gives the name apart.
fn licence(about: &Value) -> Option<String> {
    let card = &about["cardData"];
    let stated = if card["license_name"].is_string() { &card["license_name"] } else { &card["license"] };
    let mut names: BTreeSet<_> =
        stated.as_array().into_iter().flatten().chain([stated]).filter_map(Value::as_str).collect();
    if names.is_empty() {
        let tags = about["tags"].as_array().into_iter().flatten();
        names.extend(tags.filter_map(|tag| tag.as_str()?.strip_prefix("license:")));
    }
    (!names.is_empty()).then(|| Vec::from_iter(names).join(", "))
}
