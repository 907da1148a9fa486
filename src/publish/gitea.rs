//! Making a repository on Gitea or Forgejo, which by default take no push to one that does not exist.

use reqwest::{Method, header::CONTENT_TYPE};
use serde_json::{Value, json};

use crate::{
    base::{Class, Error, Result},
    kinds::git::Receiver,
    net::{Net, Request},
};

const ANSWER_LIMIT: u64 = 1 << 20;

pub(super) struct Gitea<'a> {
    net: &'a Net,
    repository: &'a Receiver,
    /// The account that the login is for.
    user: String,
}

impl<'a> Gitea<'a> {
    /// `None` if the repository's server is of another make.
    pub(super) async fn of(net: &'a Net, repository: &'a Receiver) -> Result<Option<Self>> {
        let mut gitea = Self { net, repository, user: String::new() };
        if !gitea.call(Method::GET, "version", None).await.is_ok_and(|answer| answer["version"].is_string()) {
            return Ok(None);
        }
        let account = gitea.call(Method::GET, "user", None).await?;
        gitea.user = account["login"].as_str().unwrap_or_default().to_owned();
        Ok(Some(gitea))
    }

    /// An owner that does not exist is made too, as an organisation.
    pub(super) async fn make(&self, is_private: bool, branch: Option<&str>) -> Result<()> {
        let mut parts = self.repository.address.path().rsplit('/');
        let name = parts.next().unwrap_or_default().trim_end_matches(".git");
        let owner = parts.next().unwrap_or_default();
        let place = if owner.eq_ignore_ascii_case(&self.user) {
            "user/repos".to_owned()
        } else {
            match self.call(Method::GET, &format!("orgs/{owner}"), None).await {
                Err(error) if error.class == Class::Missing => {
                    self.call(Method::POST, "orgs", Some(json!({ "username": owner }))).await?
                }
                found => found?,
            };
            format!("orgs/{owner}/repos")
        };
        let branch = branch.and_then(|name| name.strip_prefix("refs/heads/")).unwrap_or_default();
        let repository = json!({ "name": name, "private": is_private, "default_branch": branch });
        self.call(Method::POST, &place, Some(repository)).await.map(drop)
    }

    async fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<Value> {
        let url = self.repository.address.join(&format!("../api/v1/{path}")).map_err(Error::failed)?;
        let mut request = Request::new(method, url).authority(self.repository.login.clone());
        if let Some(body) = body {
            request = request.header(CONTENT_TYPE, "application/json").body(body.to_string());
        }
        Ok(serde_json::from_slice(&self.net.fetch(&request, ANSWER_LIMIT).await?.body).unwrap_or_default())
    }
}
