//! Credentials, found where users already keep them, and bound to the one origin that may see them.

use std::{fmt, process::Stdio, sync::Arc};

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::header::{HeaderMap, HeaderValue};
use tokio::{io::AsyncWriteExt, sync::OnceCell};
use url::{Origin, Url};

use super::{helm_repositories, netrc};
use crate::base::{Error, Result};

/// Text that cannot be printed by accident.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Secret(String);

impl Secret {
    pub(crate) fn expose(&self) -> &str {
        &self.0
    }

    /// An `Authorization` value.
    pub(crate) fn header(&self, scheme: &str) -> Result<HeaderValue> {
        let mut value = HeaderValue::try_from(format!("{scheme} {}", self.0))
            .map_err(|_| Error::failed("a token holds characters that no header can carry"))?;
        value.set_sensitive(true);
        Ok(value)
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Login {
    Password {
        user: String,
        password: Secret,
    },
    /// An OAuth2 refresh token, as `docker login` keeps for some registries.
    IdentityToken(Secret),
}

impl Login {
    pub(super) fn password(user: String, password: String) -> Self {
        Self::Password { user, password: password.into() }
    }

    fn basic(&self) -> Option<Result<HeaderValue>> {
        let Self::Password { user, password } = self else { return None };
        Some(Secret(BASE64_STANDARD.encode(format!("{user}:{}", password.0))).header("Basic"))
    }
}

/// A way to authorise requests. `net` asks it only about requests to its own origin.
#[async_trait]
pub trait Authority: Send + Sync {
    fn origin(&self) -> Origin;

    async fn header(&self) -> Result<Option<HeaderValue>>;

    /// `sent` drew a 401 with these headers. True if `header` now has something else to offer.
    async fn challenged(&self, sent: Option<&HeaderValue>, headers: &HeaderMap) -> Result<bool>;

    /// A header that holds nothing of the user's, for another origin that a redirect has led to. `challenge` is the
    /// headers of that origin's 401, if it has just sent one.
    async fn as_guest(&self, _url: &Url, _challenge: Option<&HeaderMap>) -> Result<Option<HeaderValue>> {
        Ok(None)
    }
}

/// Basic authentication, or none.
pub(crate) struct Password {
    url: Url,
    known: Option<Login>,
    /// Present when git's credential helpers may be asked, and filled once they have been.
    from_git: Option<OnceCell<Option<Login>>>,
}

impl Password {
    pub(crate) fn new(url: &Url, login: Option<Login>) -> Arc<Self> {
        Arc::new(Self { url: url.clone(), known: login, from_git: None })
    }

    pub(super) fn saved(url: &Url) -> Result<Arc<Self>> {
        Ok(Self::new(url, saved_login(url)?))
    }

    /// `.netrc` first, and git's credential helpers once the server has refused that.
    pub(crate) fn for_git(url: &Url) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { url: url.clone(), known: saved_login(url)?, from_git: Some(OnceCell::new()) }))
    }
}

#[async_trait]
impl Authority for Password {
    fn origin(&self) -> Origin {
        self.url.origin()
    }

    async fn header(&self) -> Result<Option<HeaderValue>> {
        let from_git = self.from_git.as_ref().and_then(OnceCell::get).and_then(Option::as_ref);
        from_git.or(self.known.as_ref()).and_then(Login::basic).transpose()
    }

    async fn challenged(&self, sent: Option<&HeaderValue>, _: &HeaderMap) -> Result<bool> {
        if let Some(cell) = &self.from_git {
            cell.get_or_init(|| git_login(&self.url)).await;
        }
        Ok(self.header().await?.as_ref() != sent)
    }
}

/// From `.netrc` or apt's `auth.conf`, or else from Helm's repositories.
pub(super) fn saved_login(url: &Url) -> Result<Option<Login>> {
    if let Some(machine) = netrc::find(url)? {
        return Ok(Some(Login::password(machine.login.clone(), machine.password.clone())));
    }
    // An index may place its charts anywhere on its host, and helm sends the login there too.
    let is_chart = url.path().ends_with(".tgz") || url.path().ends_with(".tgz.prov");
    let mut repositories = helm_repositories::at(url)?;
    repositories
        .retain(|saved| !saved.password.is_empty() && (is_chart || netrc::is_under(url, saved.url.path())));
    let closest = repositories
        .into_iter()
        .max_by_key(|saved| (netrc::is_under(url, saved.url.path()), saved.url.path().len()));
    Ok(closest.map(|saved| Login::password(saved.user.clone(), saved.password.clone())))
}

async fn git_login(url: &Url) -> Option<Login> {
    let mut git = tokio::process::Command::new("git")
        .args(["credential", "fill"])
        .env("GIT_TERMINAL_PROMPT", "0")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .ok()?;
    git.stdin.take()?.write_all(format!("url={url}\n\n").as_bytes()).await.ok()?;
    let answer = String::from_utf8(git.wait_with_output().await.ok()?.stdout).ok()?;
    let field = |name: &str| answer.lines().find_map(|line| line.strip_prefix(name)).map(str::to_owned);
    Some(Login::password(field("username=")?, field("password=")?))
}
