//! Credentials, found where users already keep them, and bound to the one origin that may see them.

use std::{fmt, path::PathBuf, process::Stdio, sync::Arc};

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use docker_credential::{CredentialRetrievalError as Lookup, DockerCredential};
use reqwest::header::{HeaderMap, HeaderValue};
use serde_json::Value;
use tokio::{io::AsyncWriteExt, sync::OnceCell};
use url::{Origin, Url};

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
    fn password(user: String, password: String) -> Self {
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

    pub(crate) fn from_netrc(url: &Url) -> Result<Arc<Self>> {
        Ok(Self::new(url, netrc_login(url)?))
    }

    /// `.netrc` first, and git's credential helpers once the server has refused that.
    pub(crate) fn for_git(url: &Url) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { url: url.clone(), known: netrc_login(url)?, from_git: Some(OnceCell::new()) }))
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

/// A `default` entry is passed over: it would hand a password to any host that a document names.
fn netrc_login(url: &Url) -> Result<Option<Login>> {
    let path =
        std::env::var_os("NETRC").map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(".netrc")));
    let Some(path) = path.filter(|path| path.exists()) else { return Ok(None) };
    // The parser's own message quotes the word that it stopped at, which may be a password.
    let invalid = |_| Error::input(format!("{} is not a valid .netrc file", path.display()));
    let netrc: netrc::Netrc = fs_err::read_to_string(&path)?.parse().map_err(invalid)?;
    let entry = netrc.hosts.get(url.authority()).or_else(|| netrc.hosts.get(url.host_str()?));
    Ok(entry.map(|entry| Login::password(entry.login.clone(), entry.password.clone())))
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

/// Podman's and Docker's files, in the order in which they are asked. Empty ones, and empty logins, are left out.
fn auth_files() -> Result<Vec<(PathBuf, Value)>> {
    let variable = |name: &str| std::env::var_os(name).map(PathBuf::from);
    let docker = variable("DOCKER_CONFIG").or_else(|| Some(dirs::home_dir()?.join(".docker")));
    let paths = [
        variable("REGISTRY_AUTH_FILE"),
        variable("XDG_RUNTIME_DIR").map(|folder| folder.join("containers/auth.json")),
        dirs::config_dir().map(|folder| folder.join("containers/auth.json")),
        docker.map(|folder| folder.join("config.json")),
    ];
    let mut files = Vec::new();
    for path in paths.into_iter().flatten().filter(|path| path.is_file()) {
        let text = fs_err::read_to_string(&path)?;
        let first = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'))
            .into_iter::<Value>()
            .next();
        let invalid = |cause: serde_json::Error| {
            Error::input(format!("{}:{}: it is not JSON", path.display(), cause.line()))
        };
        let Some(mut file) = first.transpose().map_err(invalid)? else { continue };
        let entries =
            file.get_mut("auths").and_then(Value::as_object_mut).into_iter().flat_map(|all| all.values_mut());
        entries.filter_map(Value::as_object_mut).for_each(|entry| entry.retain(|_, value| value != ""));
        files.push((path, file));
    }
    Ok(files)
}

/// The name under which a repository's login is kept. Podman allows one for each namespace.
pub(crate) fn registry_account(host: &str, repository: &str) -> Result<String> {
    let (files, name) = (auth_files()?, format!("{host}/{repository}"));
    let mut prefixes = std::iter::successors(Some(&name[..]), |name| Some(name.rsplit_once('/')?.0));
    Ok(prefixes
        .find(|prefix| files.iter().any(|(_, file)| file["auths"].get(prefix).is_some()))
        .unwrap_or(host)
        .to_owned())
}

/// The login for an account: from those files and their helpers, or else `.netrc`. It blocks.
pub(crate) fn registry_login(host: &str, url: &Url) -> Result<Option<Login>> {
    // Docker keeps the Hub's login under a URL, and Podman under the plain name.
    let keys = if host == "docker.io" { &["https://index.docker.io/v1/", host][..] } else { &[host] };
    for (path, file) in auth_files()? {
        let bytes = file.to_string().into_bytes();
        for key in keys {
            let unusable =
                |cause: &str| Error::input(format!("{}: the login for {host} {cause}", path.display()));
            match docker_credential::get_credential_from_reader(&bytes[..], key) {
                Ok(DockerCredential::UsernamePassword(user, password)) => {
                    return Ok(Some(Login::password(user, password)));
                }
                Ok(DockerCredential::IdentityToken(token)) => {
                    return Ok(Some(Login::IdentityToken(token.into())));
                }
                Err(Lookup::NoCredentialConfigured) => {}
                Err(Lookup::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => {}
                // A locked keychain should not stop a public pull; a private one fails next, under this warning.
                Err(Lookup::HelperFailure { helper, .. }) => {
                    tracing::warn!("{}", unusable(&format!("is with {helper}, which failed")));
                }
                Err(Lookup::HelperCommunicationError | Lookup::MalformedHelperResponse) => {
                    tracing::warn!("{}", unusable("is with a credential helper that cannot be run"));
                }
                Err(_) => return Err(unusable("cannot be read")),
            }
        }
    }
    netrc_login(url)
}
