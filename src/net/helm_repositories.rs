//! The logins and certificates that `helm repo add` has saved.

use std::{path::PathBuf, sync::LazyLock};

use serde_json::Value;
use url::Url;

use crate::{
    base::{Error, Result},
    text::yaml::yaml_to_json,
};

static SAVED: LazyLock<Result<Vec<Repository>>> = LazyLock::new(read);

pub(super) struct Repository {
    pub url: Url,
    pub user: String,
    pub password: String,
    pub ca: Option<PathBuf>,
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
}

/// The repositories at the origin of `url`.
pub(super) fn at(url: &Url) -> Result<Vec<&'static Repository>> {
    let all = SAVED.as_ref().map_err(Error::clone)?;
    Ok(all.iter().filter(|repository| repository.url.origin() == url.origin()).collect())
}

/// One of Helm's files: the one that `variable` names, or else `name` in its folder.
pub(super) fn helm_file(variable: &str, name: &str) -> Option<PathBuf> {
    let named = |variable: &str| std::env::var_os(variable).map(PathBuf::from);
    let folder = named("HELM_CONFIG_HOME").or_else(|| Some(dirs::config_dir()?.join("helm")));
    named(variable).or_else(|| Some(folder?.join(name)))
}

fn read() -> Result<Vec<Repository>> {
    let path = helm_file("HELM_REPOSITORY_CONFIG", "repositories.yaml");
    let Some(path) = path.filter(|path| path.is_file()) else { return Ok(Vec::new()) };
    // Most runs need nothing from it. The parser's own message may quote a password.
    let Ok(file) = yaml_to_json(&fs_err::read(&path)?) else {
        tracing::warn!("{} is not YAML, so its logins are not used", path.display());
        return Ok(Vec::new());
    };
    Ok(file["repositories"].as_array().into_iter().flatten().filter_map(repository).collect())
}

fn repository(entry: &Value) -> Option<Repository> {
    let text = |key: &str| entry[key].as_str().unwrap_or_default().to_owned();
    let path = |key: &str| Some(PathBuf::from(text(key))).filter(|path| path.is_file());
    Some(Repository {
        url: text("url").parse().ok()?,
        user: text("username"),
        password: text("password"),
        ca: path("caFile"),
        client_cert: path("certFile"),
        client_key: path("keyFile"),
    })
}
