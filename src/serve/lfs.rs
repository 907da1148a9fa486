//! Git LFS's batch API. The objects themselves are files of the served tree.

use axum::{
    body::to_bytes,
    extract::Request,
    http::{Method, StatusCode, header::*},
    response::{IntoResponse, Response},
};

use super::exchange::Asked;
use crate::{kinds::git::lfs, net::header};

/// Room for some thousand objects. git-lfs asks for a hundred at a time.
const REQUEST_LIMIT: usize = 1 << 20;

/// The repository that a batch request names.
pub(super) fn target<'a>(path: &'a str, request: &Request) -> Option<&'a str> {
    path.strip_suffix("/info/lfs/objects/batch").filter(|_| request.method() == Method::POST)
}

pub(super) async fn answer(asked: &Asked, name: &str, request: Request, is_tls: bool) -> Response {
    let Some((view, _)) = asked.find(|view| view.git_folder(name)) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let web = own_address(request.headers(), is_tls);
    let Ok(body) = to_bytes(request.into_body(), REQUEST_LIMIT).await else {
        return StatusCode::PAYLOAD_TOO_LARGE.into_response();
    };
    let (status, answer) = lfs::answer(&body, &view.web.tree, &web);
    (status, [(CONTENT_TYPE, lfs::MEDIA_TYPE), (CACHE_CONTROL, "no-store")], answer.to_string())
        .into_response()
}

/// The address that the client used, since git-lfs takes no relative link. Only that client sees it.
fn own_address(headers: &HeaderMap, is_tls: bool) -> String {
    let forwarded =
        |name: &str| Some(header(headers, format!("x-forwarded-{name}"))?.split(',').next()?.trim());
    let scheme = forwarded("proto").unwrap_or(if is_tls { "https" } else { "http" });
    let host = forwarded("host").or(header(headers, HOST)).unwrap_or_default();
    format!("{scheme}://{host}{}", forwarded("prefix").unwrap_or_default().trim_end_matches('/'))
}
