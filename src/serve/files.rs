//! The tree of static files.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, Weak},
};

use axum::{
    http::{HeaderValue, StatusCode, header::CONTENT_TYPE, request::Parts},
    response::{IntoResponse, Response},
};

use super::{
    content::Client,
    exchange::{Asked, Missed},
    view::View,
};
use crate::{
    base::{Error, Result},
    kinds::{Resource, Stability},
};

/// The indexes that one connection has been given. A package manager reads a signed index and then those that it
/// names, and they must agree even if the site switches in between. Asking for one again starts a new round.
#[derive(Default)]
pub(super) struct Round(Mutex<(Weak<View>, HashSet<String>)>);

impl Round {
    fn view_for<'a>(&self, asked: &'a Asked, path: &str) -> Option<&'a Arc<View>> {
        let is_index =
            |view: &View| view.web.tree.get(path).is_some_and(|it| it.stability == Stability::CurrentIndex);
        let (began_in, given) = &mut *self.0.lock().unwrap();
        let same = asked.views.iter().find(|view| Arc::as_ptr(view) == began_in.as_ptr());
        let view = same.filter(|view| is_index(view) && !given.contains(path));
        let view = view.or(Some(asked.current())).filter(|view| is_index(view))?;
        if Arc::as_ptr(view) != began_in.as_ptr() || given.contains(path) {
            *began_in = Arc::downgrade(view);
            given.clear();
        }
        given.insert(path.to_owned());
        view.mark_used();
        Some(view)
    }
}

pub(super) fn answer(asked: &Asked, round: &Round, path: &str, request: &Parts) -> Result<Response> {
    let in_round = round.view_for(asked, path).and_then(|view| Some((view, view.web.tree.get(path)?)));
    let Some((view, file)) = in_round.or_else(|| asked.find(|view| view.web.tree.get(path))) else {
        let headers = axum::response::AppendHeaders(asked.current().web.tree.absence(path).to_vec());
        return Ok(
            Missed(path.to_owned()).attach((StatusCode::NOT_FOUND, headers, "not found\n").into_response())
        );
    };
    let mut response = match &file.resource {
        Resource::Blob(blob) => view.content.respond(*blob, request, Client::Trusting, asked.chunk_size)?,
        Resource::Generated(bytes) => bytes.clone().into_response(),
    };
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(file.media_type));
    for (name, value) in &file.headers {
        headers.insert(*name, value.parse().map_err(Error::failed)?);
    }
    Ok(response)
}
