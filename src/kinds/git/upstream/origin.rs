//! The work on one upstream repository.

use std::{collections::BTreeSet, sync::Arc};

use super::{chart::Chart, fetch, replica::Replica, spares::restore};
use crate::{
    base::{Blob, Cause, Class, Error, Problem, Result, blocking},
    cache::Cache,
    kinds::{
        git::{
            history::History,
            object::{Id, incomplete},
            pack::{self, Bases, Objects, on_worker},
            pins::{GitPack, GitPin, ReferencePin, Want},
        },
        label::Label,
        need::{Failure, Need, Outcome, Trouble},
        spares::Spares,
        upstream::Upstream,
    },
    net::Net,
};

/// Each fetch adds a pack, and each pack is an open file. Past this many, the repository is fetched afresh.
const MOST_PACKS: usize = 100;

/// Pins `needs`, which are all the git wants of one location, and fetches their history into the cache.
///
/// A reference that is `pinned` takes exactly that commit. With `archives`, it also makes an archive of each subpath.
pub(crate) async fn resolve(
    upstream: &Upstream,
    location: &str,
    needs: &[Need<Want>],
    pinned: Option<&GitPin>,
    archives: bool,
) -> Outcome<GitPin> {
    let mut outcome = Outcome::<GitPin>::default();
    let mut wanted = Vec::new();
    for need in needs {
        let locked = pinned.and_then(|pin| pin.references.get(&need.want.reference));
        wanted.push(Wanted { need: need.clone(), locked: locked.cloned() });
    }

    let (origin, list) = (Origin::new(upstream, location), wanted.clone());
    let results = blocking(move || origin.resolve(&list, archives)).await;
    let results = results.unwrap_or_else(|error| vec![Err(error); wanted.len()]);
    for (Wanted { need, .. }, result) in wanted.into_iter().zip(results) {
        match result {
            Ok(resolved) => {
                outcome.trouble.append(resolved.trouble);
                outcome.pins.references.insert(need.want.reference, resolved.pin);
            }
            Err(error) => outcome.trouble.failures.push(Failure::of(Label::Git, &need, error)),
        }
    }
    outcome
}

/// Writes a pack and its index into the cache. Their bytes follow from the commits of `pin` and `base` alone.
///
/// The history behind those commits of `base` that lead to a pinned one is left out.
pub(crate) async fn pack(
    upstream: &Upstream,
    location: &str,
    pin: &GitPin,
    base: Option<&GitPin>,
) -> Result<GitPack> {
    let (origin, tips, held) =
        (Origin::new(upstream, location), commits(pin)?, base.map(commits).transpose()?);
    blocking(move || origin.pack(&tips, &held.unwrap_or_default()))
        .await
        .map_err(|error| error.about(location))
}

/// A reproducible `.tgz` in the cache that holds the chart at `subpath` at that same path, with whatever its
/// links and `file://` dependencies need.
pub(crate) async fn chart_archive(
    upstream: &Upstream,
    location: &str,
    commit: &str,
    subpath: &str,
) -> Result<Blob> {
    let (origin, commit, subpath) =
        (Origin::new(upstream, location), commit.parse::<Id>()?, subpath.to_owned());
    blocking(move || {
        let key = note_key(&format!("chart {commit} {subpath}"));
        if let Some(blob) = origin.cache.note(&key).filter(|&blob| origin.holds(blob)) {
            return Ok(blob);
        }
        let blob = origin.with_commits(&[commit], |replica| {
            origin.archive(&Chart::gather(&replica.repository, &commit.to_string(), &subpath)?)
        })?;
        origin.cache.set_note(&key, &blob).map(|()| blob)
    })
    .await
}

#[derive(Clone)]
struct Wanted {
    need: Need<Want>,
    locked: Option<ReferencePin>,
}

/// A pin, and what its charts lack.
#[derive(Clone)]
struct Resolved {
    pin: ReferencePin,
    trouble: Trouble,
}

/// One location, and all that a blocking thread needs to work on it.
struct Origin {
    net: Net,
    cache: Cache,
    spares: Arc<Spares>,
    location: String,
    /// The location, remapped.
    address: String,
}

impl Origin {
    fn new(upstream: &Upstream, location: &str) -> Self {
        let (net, cache) = (upstream.net.clone(), upstream.cache.clone());
        Self {
            net,
            cache,
            spares: upstream.spares.clone(),
            location: location.to_owned(),
            address: upstream.remapped(location),
        }
    }

    fn open(&self) -> Result<Replica> {
        Replica::open(&self.cache.git_folder(&self.location))
    }

    fn holds(&self, blob: Blob) -> bool {
        self.cache.find(blob.digest).is_ok_and(|found| found == Some(blob))
    }

    fn resolve(&self, wanted: &[Wanted], archives: bool) -> Result<Vec<Result<Resolved>>> {
        let mut replica = self.open()?;
        replica.heal()?;
        let afresh = !self.net.settings().offline && wanted.iter().all(|one| one.locked.is_none());
        if afresh && replica.indexes()?.len() > MOST_PACKS {
            replica.empty()?;
        }
        let text = |one: &Wanted| match &one.locked {
            Some(locked) => Ok(locked.commit.parse::<Id>()?.to_string()),
            None => Ok(one.need.want.reference.clone()),
        };
        let references = wanted.iter().map(text).collect::<Result<Vec<_>>>()?;
        let find =
            |replica: &Replica| fetch::find(&self.net, &self.cache, &self.address, replica, &references);
        let mut pins = find(&replica)?;
        let is_lost = wanted.iter().zip(&pins).any(|(one, pin)| one.locked.is_some() && pin.is_err());
        if is_lost && restore(&self.spares, &self.location, &replica)? {
            pins = find(&replica)?;
        }
        let examine = |(one, pin): (&Wanted, Result<ReferencePin>)| {
            let pin = pin?;
            let name = one.locked.as_ref().map_or(pin.name, |locked| locked.name.clone());
            self.examine(&replica, &one.need, ReferencePin { name, ..pin }, archives)
        };
        Ok(wanted.iter().zip(pins).map(examine).collect())
    }

    /// Looks at each of the need's subpaths in the pinned commit.
    fn examine(
        &self,
        replica: &Replica,
        need: &Need<Want>,
        mut pin: ReferencePin,
        archives: bool,
    ) -> Result<Resolved> {
        let (mut elsewhere, mut unmet) = (BTreeSet::new(), BTreeSet::new());
        for subpath in &need.subpaths {
            let chart = Chart::gather(&replica.repository, &pin.commit, subpath)?;
            if archives {
                pin.archives.insert(subpath.clone(), self.archive(&chart)?);
            }
            unmet.extend(chart.unmet);
            elsewhere.extend(chart.elsewhere);
        }
        let failures = elsewhere.into_iter().map(|(path, kind)| Failure {
            kind,
            name: format!("{}:{}", need.want, path.display()),
            place: need.place(),
            error: Error::missing("a chart needs it, and its content is kept outside the repository")
                .hint("commit the files themselves, or name the chart as a `type: tar` source; --keep-going carries the rest"),
        });
        let warnings = unmet.into_iter().map(|dependency| {
            Problem::doubt(
                Cause::NotCarried,
                format!("{}: the dependency {dependency} is not in the repository", need.want),
            )
            .at(need.place())
        });
        Ok(Resolved { pin, trouble: Trouble { failures: failures.collect(), warnings: warnings.collect() } })
    }

    fn archive(&self, chart: &Chart) -> Result<Blob> {
        let mut writer = self.cache.writer()?;
        chart.write(&mut writer)?;
        writer.finish()
    }

    fn pack(&self, tips: &[Id], held: &[Id]) -> Result<GitPack> {
        let key = note_key(&format!("pack {tips:?} {held:?}"));
        if let Some(pack) =
            self.cache.note::<GitPack>(&key).filter(|pack| self.holds(pack.pack) && self.holds(pack.index))
        {
            return Ok(pack);
        }
        let pack = self.with_commits(tips, |replica| {
            let packs = replica.packs()?;
            match on_worker(|| self.write_pack(Objects::new(packs), tips, held)) {
                // Left as it is, the replica would go on claiming history that it does not have.
                Err(error) if error.class == Class::Missing => replica.empty().and(Err(incomplete(error))),
                result => result,
            }
        })?;
        self.cache.set_note(&key, &pack).map(|()| pack)
    }

    fn write_pack(&self, mut objects: Objects, tips: &[Id], held: &[Id]) -> Result<GitPack> {
        let history = History::of(&mut objects, tips)?;
        let needs = held.iter().filter(|&&id| history.contains(id)).map(Id::to_string).collect();
        let plan = history.plan(&mut objects, held, &[])?;
        drop(history);
        let (mut pack, mut index) = (self.cache.writer()?, self.cache.writer()?);
        let listing = pack::write(&mut objects, &plan, Bases::ByOffset, &mut pack)?;
        let name = listing.name.to_string();
        listing.write_index(&mut index)?;
        Ok(GitPack { pack: pack.finish()?, index: index.finish()?, name, needs })
    }

    /// Runs `work` on a replica that holds `commits`, and once more if the replica turns out to be damaged.
    fn with_commits<T>(&self, commits: &[Id], work: impl Fn(&mut Replica) -> Result<T>) -> Result<T> {
        let commits: Vec<_> = commits.iter().map(Id::to_string).collect();
        let attempt = |replica: &mut Replica| {
            fetch::find(&self.net, &self.cache, &self.address, replica, &commits)?
                .into_iter()
                .try_for_each(|pin| pin.map(drop))?;
            work(replica)
        };
        let mut replica = self.open()?;
        attempt(&mut replica)
            .or_else(|error| if replica.heal()? { attempt(&mut replica) } else { Err(error) })
    }
}

fn commits(pin: &GitPin) -> Result<Vec<Id>> {
    let ids = pin.references.values().map(|reference| reference.commit.parse());
    Ok(Vec::from_iter(ids.collect::<Result<BTreeSet<Id>>>()?))
}

/// Another version may write other bytes, and what a run writes must not depend on the cache.
fn note_key(subject: &str) -> String {
    format!("git {} {subject}", env!("CARGO_PKG_VERSION"))
}
