//! Following a site from state to state.
//!
//! A pull, a clone or an update takes several requests, and a switch may come between them. So a state that has been
//! left still answers for what the new one lacks, for as long as clients go on using it.

use std::{
    fs::File,
    path::PathBuf,
    sync::{Arc, RwLock},
    time::{Duration, Instant},
};

use super::view::View;
use crate::{
    base::{Error, Result, blocking, count},
    bundle::Signers,
    release::Catalog,
    site::{LONGEST_HOLD, Site, Stamp, stamp},
};

/// The longest pause that a client may make between two requests for something that a switch has taken away.
const GRACE: Duration = Duration::from_secs(10);
/// A refused change is tried again this often, since mending a permission does not show in the site's state.
const RETRY: Duration = Duration::from_secs(5);
/// Bounds the memory when switches come faster than clients finish.
const MOST_EARLIER: usize = 16;

/// What a catalog must meet to be served.
#[derive(Clone)]
pub(crate) struct Terms {
    pub trusted: Option<Signers>,
    /// Clients must log in, are on this machine, or may have everything.
    pub allows_private: bool,
}

impl Terms {
    fn check(&self, catalog: &Catalog) -> Result<()> {
        let private = catalog.private();
        let Some(first) = private.first().filter(|_| !self.allows_private) else { return Ok(()) };
        let others = if private.len() > 1 {
            format!(" and {}", count(private.len() - 1, "other"))
        } else {
            String::new()
        };
        Err(Error::input(format!("{first}{others} needed a login upstream, and would be given to anyone"))
            .hint("ask for logins with --htpasswd FILE, or pass --anonymous"))
    }
}

pub(super) struct Follower {
    /// Absent for a bundle.
    folder: Option<PathBuf>,
    terms: Terms,
    states: RwLock<States>,
    reloading: tokio::sync::Mutex<()>,
}

struct States {
    current: Held,
    stamp: Stamp,
    /// The newest first, each with the time at which it was left.
    earlier: Vec<(Held, Instant)>,
    refused: Option<Refusal>,
}

struct Held {
    view: Arc<View>,
    /// Keeps `prune` waiting.
    _hold: Option<File>,
}

struct Refusal {
    stamp: Stamp,
    at: Instant,
    message: String,
}

impl Follower {
    pub(super) fn new(catalog: Catalog, site: Option<&Site>, terms: Terms) -> Result<Self> {
        terms.check(&catalog)?;
        let current = Held { _hold: site.and_then(Site::hold), view: Arc::new(View::new(catalog)?) };
        let states =
            States { current, stamp: site.and_then(Site::stamp), earlier: Vec::new(), refused: None };
        Ok(Self {
            folder: site.map(|site| site.folder().to_owned()),
            terms,
            states: RwLock::new(states),
            reloading: tokio::sync::Mutex::default(),
        })
    }

    /// The current view, then the earlier ones. It looks for a change first, so that a client never sees the old
    /// state once `load` has returned.
    pub(super) async fn views(&self) -> Vec<Arc<View>> {
        if self.unseen_change().is_some() {
            let _one_at_a_time = self.reloading.lock().await;
            if let Some(folder) = self.unseen_change() {
                self.reload(folder.clone()).await;
            }
        }
        let states = self.states.read().unwrap();
        let earlier = states.earlier.iter().map(|(held, _)| held);
        std::iter::once(&states.current).chain(earlier).map(|held| held.view.clone()).collect()
    }

    /// Whether the site is in a state that is not being served.
    pub(super) fn is_behind(&self) -> bool {
        let states = self.states.read().unwrap();
        let now = self.folder.as_deref().map(stamp);
        now.is_some_and(|now| {
            now != states.stamp && states.refused.as_ref().is_some_and(|it| it.stamp == now)
        })
    }

    fn unseen_change(&self) -> Option<&PathBuf> {
        let folder = self.folder.as_ref()?;
        let (now, states) = (stamp(folder), self.states.read().unwrap());
        (now != states.stamp && states.refused.as_ref().is_none_or(|refusal| refusal.stamp != now))
            .then_some(folder)
    }

    async fn reload(&self, folder: PathBuf) {
        let terms = self.terms.clone();
        let read = blocking(move || {
            loop {
                let seen = stamp(&folder);
                match read_site(&folder, &terms) {
                    // A writer has moved on, and may have taken away what was being read.
                    _ if stamp(&folder) != seen => {}
                    read => return Ok((seen, read)),
                }
            }
        });
        let Ok((stamp, read)) = read.await else { return };
        let mut states = self.states.write().unwrap();
        match read {
            Ok(held) => {
                tracing::info!("now serving release {}", held.view.catalog.active().contents.id());
                let left = std::mem::replace(&mut states.current, held);
                states.earlier.insert(0, (left, Instant::now()));
                states.earlier.retain(is_in_use);
                states.earlier.truncate(MOST_EARLIER);
                (states.stamp, states.refused) = (stamp, None);
            }
            Err(Error { message, .. }) => {
                if states.refused.as_ref().is_none_or(|refusal| refusal.message != message) {
                    tracing::warn!("the site has changed, and the change is not being served: {message}");
                }
                states.refused = Some(Refusal { stamp, at: Instant::now(), message });
            }
        }
    }

    /// Lets go of the states that nobody uses, and tries a refused change again, out of the clients' way.
    pub(super) async fn tend(&self) {
        let is_due = self.states.read().unwrap().refused.as_ref().is_some_and(|it| it.at.elapsed() > RETRY);
        if let Some(folder) = self.folder.as_ref().filter(|_| is_due && self.is_behind()) {
            let _one_at_a_time = self.reloading.lock().await;
            self.reload(folder.clone()).await;
        }
        drop(self.views().await);
        self.states.write().unwrap().earlier.retain(is_in_use);
    }
}

fn is_in_use((held, left): &(Held, Instant)) -> bool {
    left.elapsed() < LONGEST_HOLD && held.view.last_used().is_some_and(|used| used.elapsed() < GRACE)
}

fn read_site(folder: &std::path::Path, terms: &Terms) -> Result<Held> {
    let site = Site::open(folder)?;
    let hold = site.hold();
    site.provenance(terms.trusted.as_ref())?;
    let catalog = site.catalog()?;
    terms.check(&catalog)?;
    Ok(Held { view: Arc::new(View::new(catalog)?), _hold: hold })
}
