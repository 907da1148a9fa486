//! From releases to the site's own git server. It only adds: nothing on the server is deleted, forced or replaced.
//!
//! A repository's LFS files go before its refs, so that no ref names a file that is not there.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::BufWriter,
    path::PathBuf,
    sync::Arc,
};

use futures_util::{
    StreamExt,
    future::{BoxFuture, join_all},
    stream,
};
use serde::Serialize;
use tokio::sync::Mutex;

use super::gitea::Gitea;
use crate::{
    base::{self, Blob, Class, Error, Phase, Result, Store, blocking},
    kinds::{
        GitServer,
        git::{Offer, Outgoing, Receiver, Repository, Update, lfs},
    },
    net::Net,
    release::{Release, git_repositories},
};

const AT_ONCE: usize = 4;
/// A hook refuses a whole push for the sake of one ref, so a refused push is tried in halves, up to this many times.
const MOST_ATTEMPTS: usize = 64;
/// What git says of a ref whose history it does not have whole.
const UNCONNECTED: &str = "missing necessary objects";

/// Makes LFS objects readable from the store.
pub(crate) type Restore = Box<dyn Fn(BTreeSet<Blob>) -> BoxFuture<'static, Result<()>> + Send + Sync>;

/// One repository, with all that the releases have for it.
pub(crate) struct GitSource {
    pub address: String,
    pub locations: BTreeSet<String>,
    pub repository: Repository,
    is_private: bool,
}

/// What one repository was sent, or in a dry run would be.
#[derive(Default, Serialize)]
pub struct GitPushed {
    pub address: String,
    pub made: bool,
    pub refs: Vec<String>,
    pub lfs_files: usize,
    /// A dry run counts only the LFS files.
    pub bytes: u64,
    /// The refs that the server has otherwise, each with the reason why it stays so.
    pub left_alone: BTreeMap<String, String>,
    /// The refs that the server would not take, each with its reason.
    pub refused: BTreeMap<String, String>,
    #[serde(skip)]
    pub errors: Vec<Error>,
    /// Upstream's default branch, if the server has another.
    #[serde(skip)]
    pub other_default: Option<String>,
}

pub(crate) struct GitPublisher {
    pub net: Net,
    pub store: Arc<dyn Store>,
    pub restore: Option<Restore>,
    /// A folder for the packs that must be built.
    pub scratch: PathBuf,
    pub dry_run: bool,
    /// What is private may go where anyone can read it.
    pub anonymous: bool,
}

/// The repositories of those locations that `takes` chooses. The first release of each stream is its active one.
pub(crate) fn git_sources(
    server: &GitServer,
    releases: &[&Release],
    takes: impl Fn(&str) -> bool,
) -> Result<Vec<GitSource>> {
    let carried = releases.iter().flat_map(|release| release.contents.sealed.git.keys());
    let locations: BTreeSet<_> = carried.filter(|location| takes(location)).collect();
    server.check_distinct(locations.iter().copied())?;
    let key = |location: &str| server.address(location).to_lowercase();
    let mut spellings = BTreeMap::<_, BTreeSet<String>>::new();
    for location in locations {
        spellings.entry(key(location)).or_default().insert(location.clone());
    }
    let mut sources = Vec::new();
    for (key, repository) in
        git_repositories(releases, |location| if takes(location) { key(location) } else { String::new() })?
    {
        let Some(locations) = spellings.remove(&key) else { continue };
        let is_private = releases.iter().any(|release| !release.lock.private.is_disjoint(&locations));
        let address = server.address(locations.first().expect("a key has a spelling"));
        sources.push(GitSource { address, locations, repository, is_private });
    }
    Ok(sources)
}

/// `verify --live`: one line for each ref that the server lacks, or has elsewhere than the releases do.
pub(crate) async fn missing_at_git_server(net: &Net, sources: &[GitSource]) -> Result<Vec<String>> {
    let mut gone = Vec::new();
    for GitSource { address, repository, .. } in sources {
        let receiver = Receiver::new(net, address)?;
        let offer = match receiver.offer_to_clones().await {
            Err(error) if error.class == Class::Missing => {
                gone.push(format!("{address} is gone"));
                continue;
            }
            offer => offer?,
        };
        for (name, id) in repository.refs() {
            match offer.refs.get(name) {
                None => gone.push(format!("{address} lacks {name}")),
                Some(other) if other != id => gone.push(format!("{name} of {address} is {other}, not {id}")),
                Some(_) => {}
            }
        }
        let server = lfs::Server::at(net, &lfs::endpoint(address), receiver.login.clone())?;
        for batch in Vec::from_iter(repository.lfs.iter().copied()).chunks(lfs::Server::BATCH) {
            let answers = batch.iter().zip(server.ask("download", batch).await?);
            let lost = answers.filter(|(_, actions)| actions.is_err());
            gone.extend(lost.map(|(blob, _)| format!("{address} lacks the LFS object {}", blob.digest)));
        }
    }
    Ok(gone)
}

impl GitPublisher {
    /// A repository that fails stops no other.
    pub(crate) async fn push(&self, sources: Vec<GitSource>) -> Vec<GitPushed> {
        self.net.progress().tasks.expect(Phase::Pushing, sources.len());
        let turn = Mutex::new(());
        let pushes = sources.into_iter().map(|source| self.push_one(Arc::new(source), &turn));
        stream::iter(pushes.collect::<Vec<_>>()).buffered(AT_ONCE).collect().await
    }

    async fn push_one(&self, source: Arc<GitSource>, turn: &Mutex<()>) -> GitPushed {
        let _task = self.net.progress().tasks.start(Phase::Pushing, &source.address);
        let pushed = GitPushed { address: source.address.clone(), ..GitPushed::default() };
        let receiver = match Receiver::new(&self.net, &source.address) {
            Ok(receiver) => receiver,
            Err(error) => return GitPushed { errors: vec![error], ..pushed },
        };
        let mut push = Push { publisher: self, source, receiver, turn, pushed };
        if let Err(error) = push.run().await {
            push.pushed.errors.push(error);
        }
        push.pushed
    }
}

/// The work on one repository.
struct Push<'a> {
    publisher: &'a GitPublisher,
    source: Arc<GitSource>,
    receiver: Receiver,
    /// Held while making an owner or restoring content, since repositories share both.
    turn: &'a Mutex<()>,
    pushed: GitPushed,
}

impl Push<'_> {
    async fn run(&mut self) -> Result<()> {
        let mut offer = self.open().await?;
        if self.source.is_private && !self.publisher.anonymous && self.receiver.is_open().await? {
            return Err(Error::failed("it needed a login upstream, and anyone can clone it here")
                .hint("make it private on the server, or pass --anonymous"));
        }
        let (source, store, refs) = (self.source.clone(), self.publisher.store.clone(), offer.refs.clone());
        let changes = blocking(move || source.repository.changes(&refs, &*store)).await?;
        self.pushed.left_alone = changes.left;

        let was_empty = offer.refs.is_empty();
        let mut files = self.send_files().await;
        if self.publisher.dry_run {
            self.pushed.refs = changes.updates.into_iter().map(|update| update.name).collect();
            if was_empty && files.is_err() {
                self.count_files(&self.source.repository.lfs.clone());
                return Ok(());
            }
        } else if files.is_ok() || was_empty {
            self.send_refs(&mut offer, &changes.updates).await?;
            if files.is_err() {
                // A server that makes a repository when it is pushed to takes files for it only from then on.
                files = self.send_files().await;
            }
            if was_empty && let Some(branch) = self.source.repository.upstream_default() {
                let is_other = self.receiver.offer_to_clones().await?.head() != Some(branch);
                // Gitea has been told the branch, and may take a moment to show it.
                self.pushed.other_default = (is_other && !self.pushed.made).then(|| branch.to_owned());
            }
        }
        files.map_err(|error| error.about("its LFS files"))
    }

    /// Makes the repository where it is absent and the server's API is known.
    async fn open(&mut self) -> Result<Offer> {
        let absent = match self.receiver.offer().await {
            // Gitea answers 403 where a push may not make a repository.
            Err(error) if matches!(error.class, Class::Missing | Class::Denied) => error,
            offer => return offer,
        };
        if !self.receiver.offer_to_clones().await.is_err_and(|error| error.class == Class::Missing) {
            return Err(absent);
        }
        let Some(gitea) = Gitea::of(&self.publisher.net, &self.receiver).await? else {
            return Err(absent.hint("make the repository first; --list-repositories names them all"));
        };
        if self.publisher.dry_run {
            self.pushed.made = true;
            return Ok(Offer::default());
        }
        let turn = self.turn.lock().await;
        let is_private = self.source.is_private && !self.publisher.anonymous;
        let made = gitea.make(is_private, self.source.repository.default_branch()).await;
        made.map_err(|error| {
            error.about("making it").hint("make it by hand; --list-repositories names them all")
        })?;
        drop(turn);
        self.pushed.made = true;
        self.receiver.offer().await
    }

    async fn send_files(&mut self) -> Result<()> {
        let publisher = self.publisher;
        let endpoint = lfs::endpoint(&self.source.address);
        let server = lfs::Server::at(&publisher.net, &endpoint, self.receiver.login.clone())?;
        for batch in Vec::from_iter(self.source.repository.lfs.iter().copied()).chunks(lfs::Server::BATCH) {
            let answers = server.ask("upload", batch).await?.into_iter().collect::<Result<Vec<_>>>()?;
            let wanted: BTreeMap<_, _> =
                batch.iter().copied().zip(answers).filter(|(_, actions)| actions.asks_for_upload()).collect();
            let blobs = wanted.keys().copied().collect();
            if !publisher.dry_run && !wanted.is_empty() {
                if let Some(restore) = &publisher.restore {
                    let _turn = self.turn.lock().await;
                    restore(BTreeSet::clone(&blobs)).await?;
                }
                let uploads = wanted
                    .iter()
                    .map(|(blob, actions)| server.upload(actions, *blob, publisher.store.clone()));
                join_all(uploads).await.into_iter().collect::<Result<()>>()?;
            }
            self.count_files(&blobs);
        }
        Ok(())
    }

    fn count_files(&mut self, blobs: &BTreeSet<Blob>) {
        self.pushed.lfs_files += blobs.len();
        self.pushed.bytes += blobs.iter().map(|blob| blob.size).sum::<u64>();
    }

    async fn send_refs(&mut self, offer: &mut Offer, updates: &[Update]) -> Result<()> {
        let (mut groups, mut attempts) = (Vec::from_iter((!updates.is_empty()).then_some(updates)), 0);
        while let Some(group) = groups.pop() {
            let pack = self.pack(offer, group).await?;
            let size = pack.size;
            let refused = match self.receiver.send(offer, group, pack).await {
                Ok(refused) if !refused.values().any(|reason| reason.contains(UNCONNECTED)) => refused,
                Ok(_) => {
                    return Err(self.explain(Error::failed("the server lacks part of the history")).await);
                }
                Err(error) => return Err(self.explain(error).await),
            };
            attempts += 1;
            if refused.len() == group.len() && group.len() > 1 && attempts < MOST_ATTEMPTS {
                let (first, second) = group.split_at(group.len() / 2);
                groups.extend([second, first]);
                continue;
            }
            if refused.len() < group.len() {
                self.pushed.bytes += size;
            }
            for update in group.iter().filter(|update| !refused.contains_key(&update.name)) {
                update.apply(&mut offer.refs);
                self.pushed.refs.push(update.name.clone());
            }
            self.pushed.refused.extend(refused);
        }
        Ok(())
    }

    /// A server that lacks a delta's base finds fault with the pack in one of several ways.
    async fn explain(&self, error: Error) -> Error {
        let (source, store) = (self.source.clone(), self.publisher.store.clone());
        match blocking(move || source.repository.has_whole_history(&*store)).await {
            Ok(false) if error.hint.is_none() => {
                error.hint("this is a delta: push its base first, or give its bundles or site with --base")
            }
            _ => error,
        }
    }

    async fn pack(&self, offer: &Offer, updates: &[Update]) -> Result<Outgoing> {
        let (source, store) = (self.source.clone(), self.publisher.store.clone());
        if let Some(blob) = source.repository.stored_pack_for(&offer.refs, updates) {
            let open = move || {
                let store = store.clone();
                base::stream(blob.size, move || store.open_verified(blob))
            };
            return Ok(Outgoing { size: blob.size, open: Box::new(open) });
        }
        let (refs, updates, scratch) = (offer.refs.clone(), updates.to_vec(), self.publisher.scratch.clone());
        blocking(move || {
            let file = Arc::new(tempfile::NamedTempFile::new_in(scratch)?);
            let mut out = BufWriter::new(file.as_file());
            source.repository.write_pack_for(&refs, &updates, &*store, &mut out)?;
            let size = out.into_inner().map_err(|error| error.into_error())?.metadata()?.len();
            let open = move || {
                let file = file.clone();
                base::stream(size, move || Ok(Box::new(fs_err::File::open(file.path())?)))
            };
            Ok(Outgoing { size, open: Box::new(open) })
        })
        .await
    }
}
