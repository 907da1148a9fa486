//! Git's smart HTTP.

use std::{io::Read, sync::Arc};

use axum::{
    body::{Body, to_bytes},
    extract::Request,
    http::{Method, StatusCode, header::*},
    response::{IntoResponse, Response},
};
use futures_util::TryStreamExt;
use tokio::sync::Semaphore;

use super::{
    content::Client,
    exchange::{Asked, Missed},
};
use crate::{
    base::{Digest, Result, blocking},
    kinds::git::{Answer, Version, refusal},
    net::header,
};

/// Room for some hundred thousand wants and haves.
const REQUEST_LIMIT: usize = 16 << 20;

/// Reading a request takes a pack's index into memory. It is held only once the whole request is here.
static READING: Semaphore = Semaphore::const_new(4);

/// The repository that a smart request names.
pub(super) fn target<'a>(path: &'a str, request: &Request) -> Option<&'a str> {
    match *request.method() {
        Method::GET if request.uri().query() == Some("service=git-upload-pack") => {
            path.strip_suffix("/info/refs")
        }
        Method::POST => path.strip_suffix("/git-upload-pack"),
        _ => None,
    }
}

pub(super) async fn answer(asked: &Asked, name: &str, request: Request) -> Result<Response> {
    let version = Version::asked_for(header(request.headers(), HeaderName::from_static("git-protocol")));
    let unknown = || Missed(name.to_owned()).attach((StatusCode::NOT_FOUND, "not found\n").into_response());
    if request.method() == Method::GET {
        let view = asked.current();
        let Some(folder) = view.git_folder(name) else { return Ok(unknown()) };
        return Ok(respond("advertisement", view.web.git[&folder].greeting(version).into()));
    }
    let holders: Vec<_> =
        asked.views.iter().filter_map(|view| Some((view, view.git_folder(name)?))).collect();
    if holders.is_empty() {
        return Ok(unknown());
    }
    let gzipped =
        header(request.headers(), CONTENT_ENCODING).is_some_and(|encoding| encoding.ends_with("gzip"));
    let Ok(body) = to_bytes(request.into_body(), REQUEST_LIMIT).await else {
        return Ok(StatusCode::PAYLOAD_TOO_LARGE.into_response());
    };

    let mut lacking = String::new();
    for (view, folder) in holders {
        let (turn, shared, body, place) =
            (READING.acquire().await, view.clone(), body.clone(), folder.clone());
        let (key, answer) = blocking(move || {
            let (_turn, mut plain) = (turn, Vec::new());
            if gzipped {
                flate2::read::GzDecoder::new(&body[..]).take(REQUEST_LIMIT as u64).read_to_end(&mut plain)?;
            }
            let key = Digest::of(format!("{place} {version:?} {}", Digest::of(&body)).as_bytes());
            let body = if gzipped { &plain[..] } else { &body };
            Ok((key, shared.web.git[&place].answer(version, body, &*shared.content.store)?))
        })
        .await?;
        let body = match answer {
            Answer::Lacking(id) => {
                lacking = id;
                continue;
            }
            Answer::Text(text) => text.into(),
            Answer::Stored(stored) => {
                let pack = stored.pack;
                let bytes = view.content.stream(pack, 0..pack.size, Client::Verifying, asked.chunk_size);
                Body::from_stream(stored.frame(bytes))
            }
            Answer::Built(request) => {
                let (shared, name) = (Arc::clone(view), name.to_owned());
                let make = move |out: &mut dyn std::io::Write| {
                    shared.web.git[&folder].build(&request, &*shared.content.store, out)
                };
                let bytes = view.spools.stream(key, asked.chunk_size, make)?;
                Body::from_stream(bytes.inspect_err(move |error| tracing::warn!("{name}: {error}")))
            }
        };
        view.mark_used();
        return Ok(respond("result", body));
    }
    let response = respond("result", refusal(&format!("the git object {lacking} is missing")).into());
    Ok(Missed(format!("{name}@{lacking}")).attach(response))
}

fn respond(kind: &str, body: Body) -> Response {
    let media_type = format!("application/x-git-upload-pack-{kind}");
    ([(CONTENT_TYPE, media_type), (CACHE_CONTROL, "no-cache".to_owned())], body).into_response()
}
