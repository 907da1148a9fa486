//! Answering a registry's challenges. A token is fetched once for everyone who needs its scopes.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use reqwest::{Method, StatusCode, header::*};
use serde::Deserialize;
use url::{Origin, Url, form_urlencoded};

use super::Registry;
use crate::{
    base::{Class, Error, Result, blocking},
    net::{
        Authority, Lane, Login, Password, Reply, Request, Secret, parse_url, registry_account,
        registry_login, shown,
    },
};

#[derive(Clone, PartialEq)]
enum Challenge {
    Basic,
    Bearer { realm: Url, service: Option<String> },
}

struct Token {
    /// A refusal is kept too, so that it is not asked for again by every worker.
    header: Result<HeaderValue>,
    renew_at: Instant,
}

#[derive(Default)]
struct Account {
    login: Option<Login>,
    looked_up: Option<Instant>,
    /// What the registry made of the login when it was first tried.
    verdict: Option<Result<()>>,
}

type TokenSlot = Arc<tokio::sync::Mutex<Option<Token>>>;

pub(super) struct Auth {
    /// The name under which logins are kept.
    host: String,
    /// It asks as a stranger would, with no login.
    anonymous: bool,
    challenge: Mutex<Option<Challenge>>,
    accounts: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Account>>>>,
    tokens: Mutex<HashMap<Vec<String>, TokenSlot>>,
}

impl Auth {
    pub(crate) fn new(host: &str, anonymous: bool) -> Self {
        Self {
            host: host.to_owned(),
            anonymous,
            challenge: Mutex::default(),
            accounts: Mutex::default(),
            tokens: Mutex::default(),
        }
    }
}

/// Authorises requests that need these scopes, and no others.
pub(super) struct Scoped {
    registry: Arc<Registry>,
    repository: String,
    scopes: Vec<String>,
}

impl Scoped {
    pub(crate) async fn has_login(&self) -> Result<bool> {
        Ok(self.account(false).await?.login.is_some())
    }

    pub(crate) fn new(registry: &Arc<Registry>, repository: &str, scopes: Vec<String>) -> Arc<Self> {
        Arc::new(Self { registry: registry.clone(), repository: repository.to_owned(), scopes })
    }

    /// With `renew`, the login is looked up again, since what a credential helper gives does not last.
    async fn account(&self, renew: bool) -> Result<tokio::sync::OwnedMutexGuard<Account>> {
        let (name, url) =
            (registry_account(&self.registry.auth.host, &self.repository)?, self.registry.origin.clone());
        let account = self.registry.auth.accounts.lock().unwrap().entry(name.clone()).or_default().clone();
        let mut account = account.lock_owned().await;
        if !self.registry.auth.anonymous
            && account.looked_up.is_none_or(|at| renew && at.elapsed() > Duration::from_secs(1))
        {
            let login = blocking(move || registry_login(&name, &url)).await?;
            let verdict = account.verdict.take().filter(|_| login == account.login);
            *account = Account { login, looked_up: Some(Instant::now()), verdict };
        }
        Ok(account)
    }

    /// Sends the request that `with` makes from the login. A login's first use goes alone, and a 401 then holds for
    /// the whole registry, so that a wrong password is not tried until the account locks.
    async fn send_login(&self, renew: bool, with: impl Fn(Option<Login>) -> Request) -> Result<Reply> {
        let (net, mut account) = (&self.registry.net, self.account(renew).await?);
        account.verdict.clone().unwrap_or(Ok(()))?;
        let request = with(account.login.clone()).lane(Lane::Nested);
        if account.verdict.is_some() || account.login.is_none() {
            drop(account);
            return net.retry(|| net.send(&request)).await;
        }
        let reply = net.retry(|| net.send(&request)).await?;
        if reply.status() == StatusCode::UNAUTHORIZED {
            let refusal = reply.into_error().await;
            account.verdict = Some(Err(refusal.clone()));
            return Err(refusal);
        }
        account.verdict = Some(Ok(()));
        Ok(reply)
    }

    async fn basic(&self, renew: bool) -> Result<Option<HeaderValue>> {
        let (origin, account) = (&self.registry.origin, self.account(renew).await?);
        let (login, verdict) = (account.login.clone(), account.verdict.clone());
        drop(account);
        if login.is_some() && verdict.transpose()?.is_none() {
            let root = origin.join("/v2/").map_err(Error::failed)?;
            self.send_login(false, |login| {
                Request::get(root.clone()).authority(Password::new(origin, login))
            })
            .await?;
        }
        Password::new(origin, login).header().await
    }

    fn slot(&self) -> TokenSlot {
        self.registry.auth.tokens.lock().unwrap().entry(self.scopes.clone()).or_default().clone()
    }

    fn token_request(&self, mut realm: Url, service: Option<&String>, login: Option<Login>) -> Request {
        let service = service.iter().map(|service| ("service", &service[..]));
        match login {
            Some(Login::IdentityToken(secret)) => {
                let form = form_urlencoded::Serializer::new(String::new())
                    .extend_pairs(service)
                    .extend_pairs([("grant_type", "refresh_token"), ("refresh_token", secret.expose())])
                    .extend_pairs([("client_id", "stowage"), ("scope", &self.scopes.join(" "))])
                    .finish();
                Request { secret_body: true, ..Request::new(Method::POST, realm.clone()) }
                    .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                    .body(form)
                    .authority(Password::new(&realm, None))
            }
            login => {
                let scopes = self.scopes.iter().map(|scope| ("scope", &scope[..]));
                realm.query_pairs_mut().extend_pairs(service).extend_pairs(scopes);
                Request::get(realm.clone()).authority(Password::new(&realm, login))
            }
        }
    }

    async fn fetch_token(&self, realm: Url, service: Option<String>) -> Result<(HeaderValue, Duration)> {
        #[derive(Deserialize)]
        struct Grant {
            token: Option<String>,
            access_token: Option<String>,
            expires_in: Option<u32>,
        }
        let no_token = Error::failed(format!("{} gave no token", shown(&realm)));
        let with = |login| self.token_request(realm.clone(), service.as_ref(), login);
        let answer = self.registry.net.retry(|| async {
            let mut reply = self.send_login(false, with).await?;
            if matches!(reply.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
                reply = self.send_login(true, with).await?;
            }
            reply.successful().await?.collect(1 << 20).await
        });
        let answer = answer.await;
        // A token service's 404 says nothing about whether an image exists.
        let answer = answer.map_err(|error| match error.class {
            Class::Missing => Error { class: Class::Failed, ..error },
            _ => error,
        })?;
        let grant: Grant = serde_json::from_slice(&answer.body).map_err(|_| no_token.clone())?;
        let token = [grant.token, grant.access_token].into_iter().flatten().find(|token| !token.is_empty());
        let life = Duration::from_secs(grant.expires_in.unwrap_or(60).into());
        Ok((Secret::from(token.ok_or(no_token)?).header("Bearer")?, life.mul_f64(0.8)))
    }

    fn read_challenge(&self, headers: &HeaderMap) -> Result<Option<Challenge>> {
        let values = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let mut found = None;
        for challenge in values.filter_map(|value| http_auth::parse_challenges(value).ok()).flatten() {
            let parameter = |name: &str| {
                let pair = challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
                pair.map(|(_, value)| value.to_unescaped())
            };
            if let (true, Some(realm)) = (challenge.scheme.eq_ignore_ascii_case("bearer"), parameter("realm"))
            {
                let realm = parse_url(&realm).map_err(Error::failed)?;
                if realm.scheme() == "http" && self.registry.origin.scheme() == "https" {
                    return Err(Error::failed(format!(
                        "the registry asks for a login at {}, with no TLS",
                        shown(&realm)
                    )));
                }
                return Ok(Some(Challenge::Bearer { realm, service: parameter("service") }));
            } else if challenge.scheme.eq_ignore_ascii_case("basic") {
                found = Some(Challenge::Basic);
            }
        }
        Ok(found)
    }
}

#[async_trait]
impl Authority for Scoped {
    fn origin(&self) -> Origin {
        self.registry.origin.origin()
    }

    async fn header(&self) -> Result<Option<HeaderValue>> {
        let challenge = self.registry.auth.challenge.lock().unwrap().clone();
        match challenge {
            None => Ok(None),
            Some(Challenge::Basic) => self.basic(false).await,
            Some(Challenge::Bearer { realm, service }) => {
                let mut slot = self.slot().lock_owned().await;
                if let Some(token) = slot.as_ref().filter(|token| token.renew_at > Instant::now()) {
                    return token.header.clone().map(Some);
                }
                let fetched = self.fetch_token(realm, service).await;
                let life = fetched.as_ref().map_or(Duration::from_secs(60), |(_, life)| *life);
                let token =
                    Token { header: fetched.map(|(header, _)| header), renew_at: Instant::now() + life };
                slot.insert(token).header.clone().map(Some)
            }
        }
    }

    async fn challenged(&self, sent: Option<&HeaderValue>, headers: &HeaderMap) -> Result<bool> {
        if let Some(challenge) = self.read_challenge(headers)? {
            *self.registry.auth.challenge.lock().unwrap() = Some(challenge);
        }
        let challenge = self.registry.auth.challenge.lock().unwrap().clone();
        match challenge {
            None => return Ok(false),
            Some(Challenge::Basic) => return Ok(self.basic(sent.is_some()).await?.as_ref() != sent),
            Some(Challenge::Bearer { .. }) => {}
        }
        // Of all the workers who were refused this token, only the first finds it still in the slot.
        self.slot().lock().await.take_if(|token| sent.is_some() && token.header.as_ref().ok() == sent);
        Ok(true)
    }
}
