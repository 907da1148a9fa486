//! Logins from an htpasswd file. bcrypt is slow on purpose, so each password is checked once and then remembered.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, RwLock},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use tokio::sync::Mutex;

use super::reloaded::Reloaded;
use crate::base::{Digest, Error, Result, blocking};

/// Wrong passwords are remembered too, so that a node with an old one costs no more than the others.
const MOST_REMEMBERED: usize = 4096;

pub(crate) type Logins = Reloaded<Users>;

pub(crate) struct Users {
    accounts: HashMap<String, Account>,
    /// Stands in for a name that has no account, so that the time taken does not tell.
    decoy: Option<Account>,
    /// By the digest of what a client sent.
    right: RwLock<HashMap<Digest, Arc<str>>>,
    wrong: RwLock<HashMap<Digest, ()>>,
}

struct Account {
    hash: String,
    /// Guesses at one account wait for each other, and hold up no other account.
    turn: Mutex<()>,
}

impl Logins {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        Self::new(vec![path.to_owned()], Users::parse)
    }
}

impl Users {
    fn parse(paths: &[PathBuf], contents: &[Vec<u8>]) -> Result<Self> {
        let text = String::from_utf8_lossy(&contents[0]);
        let account = |hash: &str| Account { hash: hash.to_owned(), turn: Mutex::default() };
        let mut accounts = HashMap::new();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim)) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let mut fields = line.split(':');
            match (fields.next(), fields.next()) {
                (Some(name), Some(hash)) if hash.parse::<bcrypt::HashParts>().is_ok() => {
                    accounts.entry(name.to_owned()).or_insert_with(|| account(hash));
                }
                _ => {
                    let message =
                        format!("{}:{number}: it is not a name and a bcrypt hash", paths[0].display());
                    return Err(Error::input(message).hint("set the password with `htpasswd -B FILE NAME`"));
                }
            }
        }
        let decoy = accounts.values().next().map(|any| account(&any.hash));
        Ok(Self { accounts, decoy, right: RwLock::default(), wrong: RwLock::default() })
    }

    /// The user whom an `Authorization` header proves.
    pub(super) async fn identify(&self, header: &str) -> Option<Arc<str>> {
        let key = Digest::of(header.as_bytes());
        if let Some(known) = self.recall(key) {
            return known;
        }
        let (_, encoded) =
            header.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
        let mut name = BASE64_STANDARD.decode(encoded.trim()).ok()?;
        let password = name.split_off(name.iter().position(|&byte| byte == b':')?).split_off(1);
        let name = String::from_utf8_lossy(&name);
        let account = self.accounts.get(&*name).or(self.decoy.as_ref())?;

        let _turn = account.turn.lock().await;
        if let Some(known) = self.recall(key) {
            return known;
        }
        let hash = account.hash.clone();
        let matches = blocking(move || bcrypt::verify(password, &hash).map_err(Error::failed)).await;
        if matches.unwrap_or(false) && self.accounts.contains_key(&*name) {
            let user = Arc::<str>::from(name);
            remember(&self.right, key, user.clone());
            return Some(user);
        }
        remember(&self.wrong, key, ());
        None
    }

    fn recall(&self, key: Digest) -> Option<Option<Arc<str>>> {
        let user = self.right.read().unwrap().get(&key).cloned();
        (user.is_some() || self.wrong.read().unwrap().contains_key(&key)).then_some(user)
    }
}

fn remember<T>(all: &RwLock<HashMap<Digest, T>>, key: Digest, value: T) {
    let mut all = all.write().unwrap();
    if all.len() >= MOST_REMEMBERED {
        all.clear();
    }
    all.insert(key, value);
}
