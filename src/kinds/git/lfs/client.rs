//! The client's side of the batch API, through `net`.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use reqwest::{
    Method,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, TRANSFER_ENCODING},
};
use serde::Deserialize;
use serde_json::json;
use url::{Origin, Url};

use super::MEDIA_TYPE;
use crate::{
    base::{Blob, Class, Error, Result, Store, stream},
    net::{Authority, Body, Lane, Net, Password, Request, parse_url, shown},
};

const ANSWER_LIMIT: u64 = 16 << 20;

/// One repository's LFS server.
pub(crate) struct Server {
    net: Net,
    batch: Request,
}

/// An address that a server hands out, with the headers to send there. Either may hold a secret.
#[derive(Clone, Deserialize)]
pub(super) struct Link {
    pub href: String,
    #[serde(default)]
    pub header: Option<BTreeMap<String, String>>,
}

/// What is to be done about one object. An upload that the server does not need has none.
#[derive(Clone, Default, Deserialize)]
pub(crate) struct Actions {
    download: Option<Link>,
    upload: Option<Link>,
    verify: Option<Link>,
}

#[derive(Deserialize)]
struct Answer {
    objects: Vec<Object>,
}

#[derive(Deserialize)]
struct Object {
    oid: String,
    actions: Option<Actions>,
    error: Option<Refusal>,
}

#[derive(Deserialize)]
struct Refusal {
    code: u16,
    #[serde(default)]
    message: String,
}

impl Actions {
    pub(crate) fn asks_for_upload(&self) -> bool {
        self.upload.is_some()
    }
}

impl Server {
    /// The most objects that every server takes in one request.
    pub(crate) const BATCH: usize = 100;

    pub(crate) fn at(net: &Net, endpoint: &str, login: Arc<dyn Authority>) -> Result<Self> {
        let batch = Request::new(Method::POST, parse_url(&format!("{endpoint}/objects/batch"))?);
        Ok(Self { net: net.clone(), batch: as_json(batch).authority(login) })
    }

    /// Whether the server withholds the object from someone with no login.
    pub(crate) async fn refuses_strangers(net: &Net, endpoint: &str, blob: Blob) -> Result<bool> {
        let stranger = Password::new(&parse_url(endpoint)?, None);
        match Self::at(net, endpoint, stranger)?.ask("download", &[blob]).await {
            Err(error) if matches!(error.class, Class::Denied | Class::Missing) => Ok(true),
            answers => Ok(answers?.iter().any(Result::is_err)),
        }
    }

    /// The server that `git-lfs-authenticate` names.
    pub(super) fn linked(net: &Net, link: &Link) -> Result<Self> {
        let url = link.url()?;
        let mut server = Self::at(net, link.href.trim_end_matches('/'), Password::for_git(&url)?)?;
        server.batch = link.authorise(server.batch)?;
        Ok(server)
    }

    /// One result for each object. `operation` is `download` or `upload`.
    pub(crate) async fn ask(&self, operation: &str, blobs: &[Blob]) -> Result<Vec<Result<Actions>>> {
        let objects: Vec<_> = blobs.iter().map(|blob| described(*blob)).collect();
        let body = json!({ "operation": operation, "transfers": ["basic"], "objects": objects });
        let fetched = self.net.fetch(&self.batch.clone().body(body.to_string()), ANSWER_LIMIT).await?;
        let answer: Answer = serde_json::from_slice(&fetched.body).map_err(|_| {
            Error::failed(format!("{} does not answer as an LFS server", shown(&self.batch.url)))
        })?;
        let outcome = |blob: &Blob| {
            let oid = blob.digest.hex();
            match answer.objects.iter().find(|object| object.oid == oid) {
                Some(Object { error: Some(Refusal { code, message }), .. }) => Err(Error::missing(format!(
                    "the LFS server refuses {} ({code} {message:.200?})",
                    blob.digest
                ))),
                Some(object) => Ok(object.actions.clone().unwrap_or_default()),
                // Some servers leave out what they already have.
                None => Ok(Actions::default()),
            }
        };
        Ok(blobs.iter().map(outcome).collect())
    }

    pub(super) fn download_request(&self, actions: &Actions) -> Result<Request> {
        let link = actions.download.as_ref();
        self.follow(
            Method::GET,
            link.ok_or_else(|| Error::missing("the LFS server offers no download of it"))?,
        )
    }

    pub(crate) async fn upload(&self, actions: &Actions, blob: Blob, store: Arc<dyn Store>) -> Result<()> {
        let Some(link) = &actions.upload else { return Ok(()) };
        let open = move || {
            let store = store.clone();
            stream(blob.size, move || store.open_verified(blob))
        };
        let mut put = self.follow(Method::PUT, link)?.lane(Lane::for_size(blob.size));
        put.headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/octet-stream"));
        put.body = Body::Stream { size: blob.size, open: Arc::new(open) };
        self.net.fetch(&put, ANSWER_LIMIT).await?;
        if let Some(link) = &actions.verify {
            let verify = as_json(self.follow(Method::POST, link)?).body(described(blob).to_string());
            self.net.fetch(&verify, ANSWER_LIMIT).await?;
        }
        Ok(())
    }

    /// The user's login goes only to the server's own origin.
    fn follow(&self, method: Method, link: &Link) -> Result<Request> {
        let url = link.url()?;
        if self.batch.url.scheme() == "https" && url.scheme() != "https" {
            return Err(Error::failed(format!("the LFS server names {}, which is not HTTPS", shown(&url))));
        }
        link.authorise(Request { authority: self.batch.authority.clone(), ..Request::new(method, url) })
    }
}

impl Link {
    fn url(&self) -> Result<Url> {
        parse_url(&self.href)
            .map_err(|_| Error::failed("the LFS server names something that is no plain HTTP URL"))
    }

    fn authorise(&self, mut request: Request) -> Result<Request> {
        let malformed = || Error::failed("the LFS server asks for a header that cannot be sent");
        for (name, value) in self.header.iter().flatten() {
            let name = HeaderName::try_from(name).map_err(|_| malformed())?;
            let mut value = HeaderValue::try_from(value).map_err(|_| malformed())?;
            value.set_sensitive(true);
            if name == AUTHORIZATION {
                request.authority = Some(Arc::new(Granted { origin: request.url.origin(), value }));
            } else if name != TRANSFER_ENCODING {
                request.headers.insert(name, value);
            }
        }
        Ok(request)
    }
}

/// The authorisation that came with a link. As a plain header it would follow a redirect to another host.
struct Granted {
    origin: Origin,
    value: HeaderValue,
}

#[async_trait]
impl Authority for Granted {
    fn origin(&self) -> Origin {
        self.origin.clone()
    }

    async fn header(&self) -> Result<Option<HeaderValue>> {
        Ok(Some(self.value.clone()))
    }

    async fn challenged(&self, _: Option<&HeaderValue>, _: &HeaderMap) -> Result<bool> {
        Ok(false)
    }
}

fn described(blob: Blob) -> serde_json::Value {
    json!({ "oid": blob.digest.hex(), "size": blob.size })
}

fn as_json(request: Request) -> Request {
    request.header(ACCEPT, MEDIA_TYPE).header(CONTENT_TYPE, MEDIA_TYPE)
}
