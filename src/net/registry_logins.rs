//! The logins that Docker, Podman and Helm keep for registries.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use url::Url;

use super::{
    credentials::{Login, saved_login},
    helm_repositories::helm_file,
};
use crate::base::{Error, Result, without_scheme};

/// Docker keeps the Hub's login under this name.
const HUB: &str = "https://index.docker.io/v1/";

static FILES: LazyLock<Result<Vec<LoginFile>>> = LazyLock::new(read_files);

struct LoginFile {
    path: PathBuf,
    content: Value,
}

/// The name under which a repository's login is kept. Podman allows one for each namespace.
pub(crate) fn registry_account(host: &str, repository: &str) -> Result<String> {
    let (files, name) = (FILES.as_ref().map_err(Error::clone)?, format!("{host}/{repository}"));
    let mut prefixes = std::iter::successors(Some(&name[..]), |name| Some(name.rsplit_once('/')?.0));
    let kept = prefixes.find(|prefix| files.iter().any(|file| file.content["auths"].get(prefix).is_some()));
    Ok(kept.unwrap_or(host).to_owned())
}

/// The login for an account: from those files and their helpers, or else `.netrc`. It blocks.
///
/// `afresh` reads the files again, since something may have renewed a login that the registry has just refused.
pub(crate) fn registry_login(account: &str, url: &Url, afresh: bool) -> Result<Option<Login>> {
    let files = if afresh { &read_files() } else { &*FILES };
    for file in files.as_ref().map_err(Error::clone)? {
        if let Some(login) = file.login(account)? {
            return Ok(Some(login));
        }
    }
    saved_login(url)
}

/// In the order in which they are asked.
fn read_files() -> Result<Vec<LoginFile>> {
    let variable = |name: &str| std::env::var_os(name).map(PathBuf::from);
    let docker = variable("DOCKER_CONFIG").or_else(|| Some(dirs::home_dir()?.join(".docker")));
    let paths = [
        variable("REGISTRY_AUTH_FILE"),
        variable("XDG_RUNTIME_DIR").map(|folder| folder.join("containers/auth.json")),
        dirs::config_dir().map(|folder| folder.join("containers/auth.json")),
        docker.map(|folder| folder.join("config.json")),
        helm_file("HELM_REGISTRY_CONFIG", "registry/config.json"),
    ];
    let mut files = Vec::new();
    for path in paths.into_iter().flatten().filter(|path| path.is_file()) {
        let text = fs_err::read_to_string(&path)?;
        let mut values = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter();
        match values.next() {
            Some(Ok(content)) => files.push(LoginFile { path, content }),
            Some(Err(cause)) => {
                return Err(Error::input(format!("{}:{}: it is not JSON", path.display(), cause.line())));
            }
            None => {}
        }
    }
    Ok(files)
}

impl LoginFile {
    /// A helper comes first, as for Docker, since an entry beside one is left over from before it.
    fn login(&self, account: &str) -> Result<Option<Login>> {
        let helper = self.entry("credHelpers", account).unwrap_or(&self.content["credsStore"]).as_str();
        if let Some(helper) = helper.filter(|name| !name.is_empty() && !account.contains('/'))
            && let Some(login) = ask_helper(helper, account, &self.path)
        {
            return Ok(Some(login));
        }
        let Some(entry) = self.entry("auths", account) else { return Ok(None) };
        let field = |name: &str| entry[name].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        if let Some(token) = field("identitytoken") {
            return Ok(Some(Login::IdentityToken(token.into())));
        }
        let Some(encoded) = field("auth") else {
            return Ok(field("username")
                .zip(field("password"))
                .map(|(user, secret)| Login::password(user, secret)));
        };
        let unreadable =
            || Error::input(format!("{}: the login for {account} cannot be read", self.path.display()));
        Ok(Some(decode(&encoded).ok_or_else(unreadable)?))
    }

    /// A key may also be a URL at the host.
    fn entry(&self, table: &str, account: &str) -> Option<&Value> {
        let entries = self.content[table].as_object()?;
        let is_the_host = |key: &str| {
            let host = if key.contains("://") { without_scheme(key).split('/').next() } else { Some(key) };
            match host.unwrap_or_default() {
                "index.docker.io" | "registry-1.docker.io" => account == "docker.io",
                host => host == account,
            }
        };
        entries.get(account).or_else(|| Some(entries.iter().find(|(key, _)| is_the_host(key))?.1))
    }
}

/// `base64` wraps long lines.
fn decode(encoded: &str) -> Option<Login> {
    let bytes = BASE64_STANDARD.decode(encoded.split_whitespace().collect::<String>()).ok()?;
    let (user, password) = str::from_utf8(&bytes).ok()?.split_once(':')?;
    Some(Login::password(user.to_owned(), password.to_owned()))
}

/// A locked keychain should not stop a public pull. A private one fails next, under the warning.
fn ask_helper(helper: &str, host: &str, named_in: &Path) -> Option<Login> {
    let program = format!("docker-credential-{helper}");
    let warn = |fault: &str| {
        tracing::warn!("{}: the login for {host} is with {program}, which {fault}", named_in.display());
        None
    };
    let Ok(output) = run_helper(&program, if host == "docker.io" { HUB } else { host }) else {
        return warn("cannot be run");
    };
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    match (answer["Username"].as_str(), answer["Secret"].as_str()) {
        (_, Some("")) => None,
        (Some("<token>"), Some(token)) => Some(Login::IdentityToken(token.to_owned().into())),
        (Some(user), Some(secret)) => Some(Login::password(user.to_owned(), secret.to_owned())),
        _ if String::from_utf8_lossy(&output.stdout).contains("credentials not found") => None,
        _ => warn("failed"),
    }
}

fn run_helper(program: &str, server: &str) -> std::io::Result<std::process::Output> {
    let mut command = Command::new(program);
    let mut child =
        command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    if let Some(mut input) = child.stdin.take() {
        // A helper with one answer may end before it is asked.
        let _ = input.write_all(server.as_bytes());
    }
    child.wait_with_output()
}
