//! A repository's lists, which come in pages: its tags, and a manifest's referrers.

use std::collections::HashSet;

use bytes::Bytes;
use reqwest::{Method, header::LINK};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::{Manifest, Remote, referrers_tag};
use crate::{
    base::{Digest, Error, Result},
    net::{Fetched, Request, shown},
};

const MOST_PAGES: usize = 10_000;
const TAGS_ASKED: usize = 1000;
const PAGE_LIMIT: u64 = 64 << 20;
/// For all the pages of one list together.
const LIST_LIMIT: usize = 256 << 20;

/// What the referrers API says of a manifest.
pub enum Referrers {
    Listed(Vec<Digest>),
    /// The registry has no such API.
    Unsupported,
    /// It wants other rights for that, or says so of any path that it does not know.
    Refused,
}

#[derive(Deserialize)]
struct TagPage {
    /// Go writes an empty list as null.
    tags: Option<Vec<String>>,
}

impl Remote {
    pub async fn tags(&self) -> Result<Vec<String>> {
        let tags = self.tags_within(MOST_PAGES).await?;
        tags.ok_or_else(|| Error::failed(format!("the tags of {} never end", self.name())))
    }

    /// `None` if they take more than so many pages.
    pub async fn tags_within(&self, most_pages: usize) -> Result<Option<Vec<String>>> {
        let mut tags = indexmap::IndexSet::<String>::new();
        let (mut url, mut seen, mut size) = (self.tags_url(None), HashSet::new(), 0);
        while seen.len() < most_pages && size <= LIST_LIMIT && seen.insert(url.clone()) {
            let page = self.net().fetch(&self.request(Method::GET, url), PAGE_LIMIT).await?;
            let invalid = |cause| Error::failed(format!("{} gave no list of tags: {cause}", self.name()));
            let listed =
                serde_json::from_slice::<TagPage>(&page.body).map_err(invalid)?.tags.unwrap_or_default();
            let (known, is_full) = (tags.len(), listed.len() == TAGS_ASKED);
            tags.extend(listed);
            size += page.body.len();
            url = match next_page(&page) {
                Some(next) => next,
                // `Link` is optional, so a full page without one may not be the last.
                None if is_full && tags.len() > known => self.tags_url(tags.last()),
                None => return Ok(Some(tags.into_iter().collect())),
            };
        }
        Ok(None)
    }

    fn tags_url(&self, after: Option<&String>) -> Url {
        let mut url = self.url("tags/list");
        url.query_pairs_mut()
            .append_pair("n", &TAGS_ASKED.to_string())
            .extend_pairs(after.map(|tag| ("last", tag)));
        url
    }

    /// A registry that turns out to have no such API is not asked again.
    pub async fn referrers(&self, subject: Digest) -> Result<Referrers> {
        let known = self.registry.lists_referrers.lock().await;
        if *known == Some(false) {
            return Ok(Referrers::Unsupported);
        }
        let first_to_ask = known.is_none().then_some(known);
        let referrers = self.ask_for_referrers(subject).await?;
        if let Some(mut known) = first_to_ask {
            *known = Some(!matches!(referrers, Referrers::Unsupported));
        }
        Ok(referrers)
    }

    async fn ask_for_referrers(&self, subject: Digest) -> Result<Referrers> {
        // GHCR redirects to its web site.
        let request = self.request(Method::GET, self.url(&format!("referrers/{subject}")));
        let request = Request { redirects_keep: "/referrers/", ..request };
        let page = self.net().retry(|| async {
            let reply = self.net().send(&request).await?;
            match reply.status().as_u16() {
                200..=406 | 501 => reply.collect(PAGE_LIMIT).await,
                _ => Err(reply.into_error().await),
            }
        });
        let page = page.await?;
        let body: Value = serde_json::from_slice(&page.body).unwrap_or_default();
        let code = body["errors"][0]["code"].as_str();
        match page.status.as_u16() {
            401 | 403 => Ok(Referrers::Refused),
            // It speaks of this manifest or repository, and the next may be served otherwise.
            400 | 404 if code.is_some_and(|code| code != "UNSUPPORTED") => Ok(Referrers::Listed(Vec::new())),
            200 if body.get("manifests").is_some() || body.get("schemaVersion").is_some() => {
                self.referrers_from(page).await.map(Referrers::Listed)
            }
            200 if body.is_null() && page.body.starts_with(b"{") => {
                Err(Error::failed(format!("{} gave a damaged list", shown(&page.url))))
            }
            _ => Ok(Referrers::Unsupported),
        }
    }

    async fn referrers_from(&self, mut page: Fetched) -> Result<Vec<Digest>> {
        let (mut found, mut seen, mut size) = (Vec::new(), HashSet::new(), 0);
        loop {
            let next = next_page(&page);
            size += page.body.len();
            found.extend(listed_in(page.body)?);
            let Some(next) = next else { return Ok(found) };
            if seen.len() == MOST_PAGES || size > LIST_LIMIT || !seen.insert(next.clone()) {
                return Err(Error::failed(format!("the pages of {} never end", shown(&next))));
            }
            page = self.net().fetch(&self.request(Method::GET, next), PAGE_LIMIT).await?;
        }
    }

    /// The index that clients keep under a tag, where the registry has no API for referrers.
    pub async fn referrers_index(&self, subject: Digest) -> Result<Option<Manifest>> {
        match self.manifest(&referrers_tag(subject)).await {
            Err(error) if self.means_absent(&error) => Ok(None),
            // GitLab reads that tag as a digest, and gives the subject itself.
            Ok(bytes) if Digest::of(&bytes) == subject => Ok(None),
            bytes => Manifest::parse(bytes?).map(Some),
        }
    }
}

fn listed_in(page: Bytes) -> Result<Vec<Digest>> {
    let index: Value = serde_json::from_slice(&page).map_err(Error::failed)?;
    let entries = index["manifests"].as_array().into_iter().flatten();
    entries.map(|entry| entry["digest"].as_str().unwrap_or_default().parse().map_err(Error::failed)).collect()
}

fn next_page(page: &Fetched) -> Option<Url> {
    let links = page.headers.get_all(LINK).iter().filter_map(|value| value.to_str().ok());
    let mut links = links.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
    page.url.join(links.find(|(_, parameters)| parameters.contains("next"))?.0).ok()
}
