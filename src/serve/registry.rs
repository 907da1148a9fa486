//! The pull half of the OCI distribution API.

use std::collections::BTreeSet;

use axum::{
    http::{HeaderName, HeaderValue, Method, StatusCode, header::*, request::Parts},
    response::{IntoResponse, Response},
};
use oci_client::manifest::OCI_IMAGE_INDEX_MEDIA_TYPE;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::{
    content::Client,
    exchange::{Asked, Missed},
    view::{Listed, View},
};
use crate::{
    base::{Blob, Digest, Error, Result, blocking},
    oci::{Manifest, index_of},
};

const API_VERSION: HeaderName = HeaderName::from_static("docker-distribution-api-version");
const CONTENT_DIGEST: HeaderName = HeaderName::from_static("docker-content-digest");

/// What follows `v2/` in a request to the registry.
pub(super) fn target(path: &str) -> Option<&str> {
    if path == "v2" { Some("") } else { path.strip_prefix("v2/") }
}

/// It has the registry's form, which the other clients do not read.
pub(super) fn login_needed() -> Response {
    let challenge = [(WWW_AUTHENTICATE, "Basic realm=\"stowage\""), (API_VERSION, "registry/2.0")];
    (challenge, refusal(StatusCode::UNAUTHORIZED, "UNAUTHORIZED", "this mirror needs a login"))
        .into_response()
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
pub(super) async fn answer(asked: &Asked, prefix: &str, path: &str, request: &Parts) -> Result<Response> {
    let mut parts = path.rsplitn(3, '/');
    let response = match (parts.next(), parts.next(), parts.next()) {
        _ if !matches!(request.method, Method::GET | Method::HEAD) => {
            refusal(StatusCode::METHOD_NOT_ALLOWED, "UNSUPPORTED", "this mirror is read-only")
        }
        (Some(""), None, _) => json_response(StatusCode::OK, &json!({})),
        (Some("_catalog"), None, _) => page(
            asked.current().repositories.keys().map(|name| format!("{prefix}{name}")),
            json!({}),
            "repositories",
            request,
        )?,
        (Some(reference), Some(kind), Some(name)) => {
            let own = name.strip_prefix(prefix);
            // dockerd asks its mirror for Docker Hub's images by their bare path.
            let on_hub = format!("docker.io/{name}");
            let found = own.and_then(|own| holder(asked, own, reference));
            let is_on_hub = found.is_none()
                && (name.starts_with("library/") || holder(asked, &on_hub, reference).is_some());
            let own = if is_on_hub { Some(&on_hub[..]) } else { own };
            let response = match found.or_else(|| holder(asked, &on_hub, reference)) {
                Some((view, served)) => {
                    in_repository(view, served, (name, kind, reference), request, asked.chunk_size).await?
                }
                None => unknown("NAME_UNKNOWN"),
            };
            match own.filter(|_| kind == "manifests" && response.status() == StatusCode::NOT_FOUND) {
                Some(own) => Missed(format!("v2/{own}/manifests/{reference}")).attach(response),
                None => response,
            }
        }
        _ => unknown("NAME_UNKNOWN"),
    };
    with(response, API_VERSION, "registry/2.0")
}

/// A digest is looked for in the states that have just been left too. A tag means only what it means now.
fn holder<'a>(asked: &'a Asked, name: &str, reference: &str) -> Option<(&'a View, &'a Listed)> {
    let by_digest = reference.parse::<Digest>().ok().and_then(|digest| {
        let holds =
            |it: &&Listed| it.blobs.contains_key(&digest) || it.repository.manifests.contains_key(&digest);
        asked.find(|view| view.repositories.get(name).filter(holds))
    });
    let (view, listed) =
        by_digest.or_else(|| Some((asked.current(), asked.current().repositories.get(name)?)))?;
    Some((view, listed))
}

async fn in_repository(
    view: &View,
    served: &Listed,
    target: (&str, &str, &str),
    request: &Parts,
    chunk_size: usize,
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
            Some(blob) => with(
                view.content.respond(*blob, request, Client::Verifying, chunk_size)?,
                CONTENT_DIGEST,
                blob.digest,
            ),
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
