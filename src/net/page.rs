//! Recognising a web page that was served in place of a file.

use serde::{Deserialize, Serialize};
use url::Url;

use super::shown;
use crate::base::Error;

/// The extensions of pages, and of the templates that pages are made from.
const PAGES: [&str; 14] = [
    "html", "htm", "xhtml", "shtml", "gohtml", "j2", "jinja", "jinja2", "tmpl", "tpl", "template", "erb",
    "hbs", "mustache",
];
/// Other formats can start with these tags too, so they count only when the server says that it sends HTML.
const TAGS: [&str; 30] = [
    "head", "body", "meta", "title", "script", "noscript", "style", "link", "form", "iframe", "frameset",
    "div", "span", "center", "table", "main", "header", "section", "h1", "h2", "h3", "h4", "p", "pre", "a",
    "b", "br", "hr", "font", "img",
];
const SIGN_IN: [&str; 10] =
    ["sign in", "sign-in", "sign_in", "signin", "log in", "login", "logon", "password", "saml", "oauth"];

/// Where a request ended up.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Landing {
    /// At the name that was asked for, on whatever host.
    #[default]
    SameName,
    OtherName,
    SignIn,
}

impl Landing {
    pub(crate) fn of(asked: &Url, answered: &Url) -> Self {
        if file_name(asked) == file_name(answered) {
            Self::SameName
        } else if mentions_sign_in(&shown(answered)) && !mentions_sign_in(&shown(asked)) {
            Self::SignIn
        } else {
            Self::OtherName
        }
    }
}

/// The last part of the path, in lower case.
pub(crate) fn file_name(url: &Url) -> String {
    url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_ascii_lowercase()
}

/// Whether content that begins with `start` is HTML. `labelled` says that the server called it so.
pub(crate) fn is_page(start: &[u8], labelled: bool) -> bool {
    let mut rest = start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(start).trim_ascii_start();
    while rest.starts_with(b"<!--") || rest.starts_with(b"<?xml") {
        let close: &[u8] = if rest[1] == b'!' { b"-->" } else { b"?>" };
        let Some(end) = memchr::memmem::find(rest, close) else { return false };
        rest = rest[end + close.len()..].trim_ascii_start();
    }
    let Some(tag) = rest.strip_prefix(b"<") else { return false };
    let tag = String::from_utf8_lossy(&tag[..tag.len().min(64)]).to_ascii_lowercase();
    let mut words = tag.split([' ', '\t', '\r', '\n', '>', '/']).filter(|word| !word.is_empty());
    match words.next() {
        Some("!doctype") => words.next() == Some("html"),
        Some(name) => name == "html" || labelled && TAGS.contains(&name),
        None => false,
    }
}

/// Whether a page that begins with `start` can be what `url` names.
pub(crate) fn may_be_meant(url: &Url, landing: Landing, start: &[u8]) -> bool {
    let name = file_name(url);
    let text = String::from_utf8_lossy(start).to_ascii_lowercase();
    match name.rsplit_once('.') {
        Some((_, extension)) if PAGES.contains(&extension) => match landing {
            Landing::SameName => true,
            Landing::OtherName => !text.replace(['"', '\''], "").contains("type=password"),
            Landing::SignIn => false,
        },
        _ => false,
    }
}

fn mentions_sign_in(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    SIGN_IN.iter().any(|word| text.contains(word))
}

/// The error for a page that stands in for what `url` names.
pub(crate) fn instead_of(url: &Url) -> Error {
    Error::failed(format!("{} gave a web page instead, such as a sign-in form", shown(url)))
        .hint("check the address, the login and the proxy")
}
