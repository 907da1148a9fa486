//! Which addresses a run has sent credentials to, and asking them again as a stranger would.

use std::{collections::BTreeSet, sync::Mutex};

use reqwest::{Method, StatusCode, header::RANGE};
use url::Url;

use super::{Authority, Net, Password, Request, tls::Certificates};
use crate::base::{Result, without_tokens};

#[derive(Default)]
pub(super) struct Logins(Mutex<BTreeSet<String>>);

impl Logins {
    pub(super) fn note(&self, request: &Request) {
        if matches!(request.method, Method::GET | Method::HEAD) {
            self.0.lock().unwrap().insert(without_tokens(request.url.as_str()));
        }
    }
}

impl Net {
    /// The addresses at or under `url` that this run has asked for with credentials.
    pub fn asked_with_login(&self, url: &Url) -> Vec<Url> {
        let asked = self.0.logins.0.lock().unwrap();
        let folder = format!("{}/", url.as_str().trim_end_matches('/'));
        let under = asked.range(folder.clone()..).take_while(|next| next.starts_with(&folder));
        asked.get(url.as_str()).into_iter().chain(under).filter_map(|asked| asked.parse().ok()).collect()
    }

    /// Whether this run has asked for it with a login, and would not have got it without.
    pub async fn took_login(&self, url: &Url) -> Result<bool> {
        Ok(!self.asked_with_login(url).is_empty() && !self.is_open(url).await?)
    }

    /// Whether a login is saved for the URL.
    pub async fn has_password(&self, url: &Url) -> Result<bool> {
        Ok(Password::saved(url)?.header().await?.is_some())
    }

    /// Whether the URL's host is shown a client certificate.
    pub fn has_client_certificate(&self, url: &Url) -> bool {
        let policy = self.settings().policy(url);
        let speaks_tls = url.scheme() == "https" || policy.plain_http == Some(false);
        policy.client_cert.is_some()
            || speaks_tls && Certificates::of(url, &policy).is_ok_and(|found| found.has_client())
    }

    /// Whether the server gives it to someone with no login. Sending strangers to a page that asks for one is a no.
    pub async fn is_open(&self, url: &Url) -> Result<bool> {
        let request =
            Request::get(url.clone()).header(RANGE, "bytes=0-0").authority(Password::new(url, None));
        let reply = self.retry(|| self.send(&request)).await?;
        let is_page = super::header(reply.headers(), reqwest::header::CONTENT_TYPE)
            .is_some_and(|it| it.contains("html"));
        Ok(reply.status().is_success() && !is_page || reply.status() == StatusCode::RANGE_NOT_SATISFIABLE)
    }
}
