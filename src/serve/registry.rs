//! The pull half of the OCI distribution API.

use std::collections::{BTreeSet, HashMap};

use axum::{
    http::{HeaderName, HeaderValue, Method, StatusCode, header::*, request::Parts},
    response::{IntoResponse, Response},
};
use oci_client::manifest::OCI_IMAGE_INDEX_MEDIA_TYPE;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::{View, content::Client};
use crate::{
    base::{Blob, Digest, Error, Result, blocking},
    oci::{Manifest, Repository, index_of},
};

const CONTENT_DIGEST: HeaderName = HeaderName::from_static("docker-content-digest");

pub(crate) struct Served {
    repository: Repository,
    blobs: HashMap<Digest, Blob>,
}

impl From<Repository> for Served {
    fn from(repository: Repository) -> Self {
        Self { blobs: repository.blobs().into_iter().map(|blob| (blob.digest, blob)).collect(), repository }
    }
}

fn json_response(status: StatusCode, body: &Value) -> Response {
    (status, [(CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}

fn refusal(status: StatusCode, code: &str, message: &str) -> Response {
    json_response(status, &json!({ "errors": [{ "code": code, "message": message }] }))
}

fn unknown(code: &str) -> Response {
    refusal(StatusCode::NOT_FOUND, code, "this mirror does not hold it")
}

fn parameter(request: &Parts, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(request.uri.query()?.as_bytes());
    pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

fn with(mut response: Response, name: HeaderName, value: impl ToString) -> Result<Response> {
    response.headers_mut().insert(name, HeaderValue::try_from(value.to_string()).map_err(Error::failed)?);
    Ok(response)
}

/// `path` is what follows `/v2/`.
pub(crate) async fn answer(view: &View, prefix: &str, path: &str, request: &Parts) -> Result<Response> {
    let mut parts = path.rsplitn(3, '/');
    let response = match (parts.next(), parts.next(), parts.next()) {
        _ if !matches!(request.method, Method::GET | Method::HEAD) => {
            refusal(StatusCode::METHOD_NOT_ALLOWED, "UNSUPPORTED", "this mirror is read-only")
        }
        (Some(""), None, _) => json_response(StatusCode::OK, &json!({})),
        (Some("_catalog"), None, _) => page(
            view.repositories.keys().map(|name| format!("{prefix}{name}")),
            json!({}),
            "repositories",
            request,
        )?,
        (Some(reference), Some(kind), Some(name)) => {
            let named = name.strip_prefix(prefix).and_then(|name| view.repositories.get(name));
            // dockerd asks its mirror for Docker Hub's images by their bare path.
            match named.or_else(|| view.repositories.get(&format!("docker.io/{name}"))) {
                Some(served) => in_repository(view, served, (name, kind, reference), request).await?,
                None => unknown("NAME_UNKNOWN"),
            }
        }
        _ => unknown("NAME_UNKNOWN"),
    };
    with(response, HeaderName::from_static("docker-distribution-api-version"), "registry/2.0")
}

async fn in_repository(
    view: &View,
    served: &Served,
    target: (&str, &str, &str),
    request: &Parts,
) -> Result<Response> {
    let ((name, kind, reference), repository) = (target, &served.repository);
    let digest = reference.parse::<Digest>().ok();
    let read = |digest: Digest| {
        let (store, blob) =
            (view.content.store.clone(), Blob { digest, size: repository.manifests[&digest].size });
        blocking(move || store.read(blob))
    };
    match (kind, digest) {
        ("manifests", _) => {
            let digest = digest.or_else(|| repository.tags.get(reference).copied());
            let Some((&digest, pin)) = digest.and_then(|digest| repository.manifests.get_key_value(&digest))
            else {
                return Ok(unknown("MANIFEST_UNKNOWN"));
            };
            with(
                with(read(digest).await?.into_response(), CONTENT_TYPE, &pin.media_type)?,
                CONTENT_DIGEST,
                digest,
            )
        }
        ("blobs", _) => match digest.and_then(|digest| served.blobs.get(&digest)) {
            Some(blob) => {
                with(view.content.respond(*blob, request, Client::Verifying)?, CONTENT_DIGEST, blob.digest)
            }
            None => Ok(unknown("BLOB_UNKNOWN")),
        },
        ("tags", _) if reference == "list" => {
            page(repository.tags.keys().cloned(), json!({ "name": name }), "tags", request)
        }
        ("referrers", None) => {
            Ok(refusal(StatusCode::BAD_REQUEST, "DIGEST_INVALID", "the subject is not a digest"))
        }
        ("referrers", Some(subject)) => {
            let (mut entries, wanted) = (Vec::new(), parameter(request, "artifactType"));
            for digest in repository.referrers.get(&subject).unwrap_or(&BTreeSet::new()) {
                entries.push(Manifest::parse(read(*digest).await?.into())?.as_referrer());
            }
            entries.retain(|entry| wanted.is_none() || entry.artifact_type == wanted);
            let response = with(index_of(entries).into_response(), CONTENT_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE)?;
            match wanted {
                Some(_) => with(response, HeaderName::from_static("oci-filters-applied"), "artifactType"),
                None => Ok(response),
            }
        }
        _ => Ok(unknown("UNSUPPORTED")),
    }
}

/// The part of the sorted `names` that `n` and `last` ask for, as the field `key` of `body`.
fn page(
    names: impl Iterator<Item = String>,
    mut body: Value,
    key: &str,
    request: &Parts,
) -> Result<Response> {
    let (last, most) = (parameter(request, "last"), parameter(request, "n").and_then(|n| n.parse().ok()));
    let mut rest = names.filter(|name| Some(name) > last.as_ref());
    let names: Vec<_> = rest.by_ref().take(most.unwrap_or(usize::MAX)).collect();
    body[key] = json!(names);
    let response = json_response(StatusCode::OK, &body);
    let Some(last) = names.last().filter(|_| rest.next().is_some()) else { return Ok(response) };
    let last: String = form_urlencoded::byte_serialize(last.as_bytes()).collect();
    with(response, LINK, format!("<{}?n={}&last={last}>; rel=\"next\"", request.uri.path(), names.len()))
}
