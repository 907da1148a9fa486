//! Reads a project's page in a simple index, in HTML or in JSON.

use std::{collections::BTreeMap, io::Read};

use flate2::read::GzDecoder;
use pep440_rs::VersionSpecifiers;
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE};
use serde::Deserialize;
use url::Url;

use super::{
    choose::version_in,
    pins::Want,
    project::{Index, Link},
};
use crate::{
    base::{Class, Error, Result},
    kinds::upstream::Upstream,
    net::{Fetched, header, shown},
};

const PAGE_LIMIT: u64 = 128 << 20;
const FORMATS: &str =
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1";

/// The files of the wanted version. An index that lacks the project has none.
pub(super) async fn links(upstream: &Upstream, index: &Index, want: &Want) -> Result<Vec<Link>> {
    let page = index.page_of(want);
    let versions: VersionSpecifiers = want.versions.parse().map_err(Error::input)?;
    let fetch = async {
        let mut links = match all_links(upstream, &page).await {
            Err(error) if error.class == Class::Missing => Vec::new(),
            links => links?,
        };
        links.retain(|link| version_in(&want.name, &link.name).is_some_and(|it| versions.contains(&it)));
        Ok(links)
    };
    upstream.cache.remembering(&upstream.net, &format!("python {want} at {page}"), fetch).await
}

async fn all_links(upstream: &Upstream, page: &str) -> Result<Vec<Link>> {
    let request = upstream.get(page)?.header(ACCEPT, FORMATS).header(ACCEPT_ENCODING, "gzip");
    let net = &upstream.net;
    let Fetched { headers, url, body, .. } =
        net.retry(|| async { net.send(&request).await?.whole().await?.collect(PAGE_LIMIT).await }).await?;
    let mut text = String::new();
    let read = match header(&headers, CONTENT_ENCODING) {
        Some("gzip") => GzDecoder::new(&body[..]).take(PAGE_LIMIT).read_to_string(&mut text),
        _ => (&body[..]).read_to_string(&mut text),
    };
    // A lock holds no remap, so links are relative to the page as it was named, unless the server moved it.
    let base = if url == request.url { Url::parse(page).map_err(Error::input)? } else { url };
    let is_json = header(&headers, CONTENT_TYPE).is_some_and(|kind| kind.contains("json"));
    let parse = if is_json { from_json } else { from_html };
    let links = read.map_err(Error::failed).and_then(|_| parse(&text, &base));
    links.map_err(|error| error.about(format!("{} is not a page of a Python index", shown(&request.url))))
}

fn link_to(href: &str, base: &Url) -> Option<Link> {
    let mut url = base.join(href).ok()?;
    let hash = url.fragment().and_then(|fragment| fragment.replacen('=', ":", 1).parse().ok());
    url.set_fragment(None);
    Some(Link { hashes: hash.into_iter().collect(), ..Link::new(url.into()) })
}

fn from_html(text: &str, page: &Url) -> Result<Vec<Link>> {
    let document = tl::parse(text, tl::ParserOptions::default()).map_err(Error::failed)?;
    let (mut base, mut links) = (page.clone(), Vec::new());
    for tag in document.nodes().iter().filter_map(tl::Node::as_tag) {
        let attribute = |name: &'static str| {
            let value = tag.attributes().get(name)?.map(tl::Bytes::as_utf8_str).unwrap_or_default();
            Some(html_escape::decode_html_entities(&value).into_owned())
        };
        let Some(href) = attribute("href") else { continue };
        match &tag.name().as_utf8_str().to_ascii_lowercase()[..] {
            "base" => base = page.join(&href).unwrap_or(base),
            "a" => links
                .extend(link_to(&href, &base).map(|link| Link { yanked: attribute("data-yanked"), ..link })),
            _ => {}
        }
    }
    Ok(links)
}

fn from_json(text: &str, base: &Url) -> Result<Vec<Link>> {
    #[derive(Deserialize)]
    struct Page {
        files: Vec<File>,
    }
    #[derive(Deserialize)]
    struct File {
        filename: String,
        url: String,
        #[serde(default)]
        hashes: BTreeMap<String, String>,
        size: Option<u64>,
        #[serde(default)]
        yanked: serde_json::Value,
    }

    let page: Page = serde_json::from_str(text).map_err(Error::failed)?;
    let mut links = Vec::new();
    for file in page.files {
        let Some(mut link) = link_to(&file.url, base) else { continue };
        link.hashes.extend(file.hashes.iter().filter_map(|(kind, hex)| format!("{kind}:{hex}").parse().ok()));
        let yanked = file.yanked.as_str().or((file.yanked == true).then_some("")).map(str::to_owned);
        links.push(Link { name: file.filename, size: file.size, yanked, ..link });
    }
    Ok(links)
}
