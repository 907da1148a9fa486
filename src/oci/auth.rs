//! Answering a registry's challenges. A token is fetched once for everyone who needs its scopes.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use reqwest::{Method, StatusCode, header::*};
use serde_json::Value;
use url::{Origin, Url, form_urlencoded};

use super::{
    Registry,
    challenge::{Challenge, TokenService},
};
use crate::{
    base::{Class, Error, Result, blocking},
    net::{
        Authority, Fetched, Lane, Login, Password, Reply, Request, Secret, registry_account, registry_login,
        shown,
    },
};

const GRANT_LIMIT: u64 = 1 << 20;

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
    /// Anonymous tokens for the registries that this one redirects to, by their origin and the repository here.
    guest_tokens: Mutex<HashMap<(Origin, String), HeaderValue>>,
}

impl Auth {
    pub(crate) fn new(host: &str, anonymous: bool) -> Self {
        Self {
            host: host.to_owned(),
            anonymous,
            challenge: Mutex::default(),
            accounts: Mutex::default(),
            tokens: Mutex::default(),
            guest_tokens: Mutex::default(),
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
            let login = blocking(move || registry_login(&name, &url, renew)).await?;
            let verdict = account.verdict.take().filter(|_| login == account.login);
            *account = Account { login, looked_up: Some(Instant::now()), verdict };
        }
        Ok(account)
    }

    /// Sends the request that `with` makes from the login and the scopes. A login's first use goes alone. If it is
    /// refused even with no scope, that holds for the whole registry, so that a wrong password is not tried until
    /// the account locks.
    async fn send_login(
        &self,
        renew: bool,
        with: impl Fn(Option<Login>, &[String]) -> Request,
    ) -> Result<Reply> {
        let (net, mut account) = (&self.registry.net, self.account(renew).await?);
        account.verdict.clone().unwrap_or(Ok(()))?;
        let request = with(account.login.clone(), &self.scopes).lane(Lane::Nested);
        if account.verdict.is_some() || account.login.is_none() {
            drop(account);
            return net.retry(|| net.send(&request)).await;
        }
        let reply = net.retry(|| net.send(&request)).await?;
        if reply.status() == StatusCode::UNAUTHORIZED {
            let refusal = reply.into_error().await;
            let bare = with(account.login.clone(), &[]).lane(Lane::Nested);
            let is_same = bare.method == Method::GET && bare.url == request.url;
            let is_wrong =
                is_same || net.retry(|| net.send(&bare)).await?.status() == StatusCode::UNAUTHORIZED;
            account.verdict = Some(if is_wrong { Err(refusal.clone()) } else { Ok(()) });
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
            self.send_login(false, |login, _| {
                Request::get(root.clone()).authority(Password::new(origin, login))
            })
            .await?;
        }
        Password::new(origin, login).header().await
    }

    fn slot(&self) -> TokenSlot {
        self.registry.auth.tokens.lock().unwrap().entry(self.scopes.clone()).or_default().clone()
    }

    async fn fetch_token(&self, service: &TokenService) -> Result<(HeaderValue, Duration)> {
        self.registry.net.expect_registry(&service.realm)?;
        let with = |login, scopes: &[String]| token_request(service, scopes, login);
        let answer = self.registry.net.retry(|| async {
            let mut reply = self.send_login(false, with).await?;
            if matches!(reply.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
                reply = self.send_login(true, with).await?;
            }
            reply.successful().await?.collect(GRANT_LIMIT).await
        });
        read_grant(answer.await)
    }
}

fn token_request(service: &TokenService, scopes: &[String], login: Option<Login>) -> Request {
    let mut realm = service.realm.clone();
    let service = service.service.iter().map(|service| ("service", &service[..]));
    match login {
        Some(Login::IdentityToken(secret)) => {
            let form = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(service)
                .extend_pairs([("grant_type", "refresh_token"), ("refresh_token", secret.expose())])
                .extend_pairs([("client_id", "stowage"), ("scope", &scopes.join(" "))])
                .finish();
            Request { secret_body: true, ..Request::new(Method::POST, realm.clone()) }
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                .body(form)
                .authority(Password::new(&realm, None))
        }
        login => {
            let scopes = scopes.iter().map(|scope| ("scope", &scope[..]));
            realm.query_pairs_mut().extend_pairs(service).extend_pairs(scopes);
            Request::get(realm.clone()).authority(Password::new(&realm, login))
        }
    }
}

/// The token as a header, and how long it can be used.
fn read_grant(answer: Result<Fetched>) -> Result<(HeaderValue, Duration)> {
    // A token service's 404 says nothing about whether an image exists.
    let answer = answer.map_err(|error| match error.class {
        Class::Missing => Error { class: Class::Failed, ..error },
        _ => error,
    })?;
    let grant: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
    let mut tokens = ["token", "access_token"].into_iter().filter_map(|key| grant[key].as_str());
    let Some(token) = tokens.find(|token| !token.is_empty()) else {
        return Err(Error::failed(format!("{} gave no token", shown(&answer.url))));
    };
    // Some services write 0 or -1 for no limit, and some count in milliseconds.
    let seconds = grant["expires_in"].as_u64().filter(|seconds| *seconds > 0).unwrap_or(60).min(24 * 3600);
    Ok((Secret::from(token.to_owned()).header("Bearer")?, Duration::from_secs(seconds).mul_f64(0.8)))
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
            Some(Challenge::Bearer(service)) => {
                let mut slot = self.slot().lock_owned().await;
                if let Some(token) = slot.as_ref().filter(|token| token.renew_at > Instant::now()) {
                    return token.header.clone().map(Some);
                }
                let fetched = self.fetch_token(&service).await;
                let life = fetched.as_ref().map_or(Duration::from_secs(60), |(_, life)| *life);
                let token =
                    Token { header: fetched.map(|(header, _)| header), renew_at: Instant::now() + life };
                slot.insert(token).header.clone().map(Some)
            }
        }
    }

    async fn challenged(&self, sent: Option<&HeaderValue>, headers: &HeaderMap) -> Result<bool> {
        if let Some(challenge) = Challenge::read(headers, &self.registry.origin)? {
            *self.registry.auth.challenge.lock().unwrap() = Some(challenge);
        }
        let challenge = self.registry.auth.challenge.lock().unwrap().clone();
        match challenge {
            None => return Ok(false),
            Some(Challenge::Basic) => return Ok(self.basic(sent.is_some()).await?.as_ref() != sent),
            Some(Challenge::Bearer(_)) => {}
        }
        // Of all the workers who were refused this token, only the first finds it still in the slot.
        self.slot().lock().await.take_if(|token| sent.is_some() && token.header.as_ref().ok() == sent);
        Ok(true)
    }

    async fn as_guest(&self, url: &Url, challenge: Option<&HeaderMap>) -> Result<Option<HeaderValue>> {
        let (tokens, key) = (&self.registry.auth.guest_tokens, (url.origin(), self.repository.clone()));
        let Some(headers) = challenge else { return Ok(tokens.lock().unwrap().get(&key).cloned()) };
        let Some(Challenge::Bearer(service)) = Challenge::read(headers, url)? else { return Ok(None) };
        // The repository may have another name there.
        let scopes = service.scope.clone().map_or_else(|| self.scopes.clone(), |scope| vec![scope]);
        let request = token_request(&service, &scopes, None).lane(Lane::Nested);
        let (header, _) = read_grant(self.registry.net.fetch(&request, GRANT_LIMIT).await)?;
        tokens.lock().unwrap().insert(key, header.clone());
        Ok(Some(header))
    }
}
