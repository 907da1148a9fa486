//! The work on one upstream repository.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{chart::Chart, fetch, outside::Outside, replica::Replica, sets::Search, spares::restore};
use crate::{
    base::{Blob, Cause, Class, Problem, Result, blocking},
    cache::Cache,
    kinds::{
        git::{
            history::History,
            object::{Id, incomplete},
            pack::{self, Objects, on_worker},
            pins::{GitPack, GitPin, ReferencePin, Want},
            ref_set::RefSet,
        },
        label::Label,
        listings::Listing,
        need::{Failure, Need, Outcome},
        spares::Spares,
        upstream::Upstream,
    },
    net::Net,
};

/// Each fetch adds a pack, and each pack is an open file. Past this many, the repository is fetched afresh.
const MOST_PACKS: usize = 100;

type OpenObjects<'a> = &'a (dyn Fn() -> Objects<'static> + Sync);

/// Pins `needs`, which are all the git wants of one location, and fetches their history into the cache.
///
/// A reference that is `pinned` takes exactly that commit. Beside the pins, it gives what the charts at each
/// reference need from outside the repository.
pub(crate) async fn resolve(
    upstream: &Upstream,
    location: &str,
    needs: &[Need<Want>],
    pinned: Option<&GitPin>,
) -> (Outcome<GitPin>, BTreeMap<String, Outside>) {
    let mut of_charts = BTreeMap::new();
    let mut outcome = Outcome::<GitPin>::default();
    let mut wanted = Vec::new();
    let mut sets = Vec::new();
    for need in needs {
        let locked = pinned.and_then(|pin| pin.references.get(&need.want.reference));
        if let Some(set) = RefSet::of(&need.want.reference) {
            sets.push((need, set));
        } else {
            wanted.push(Wanted { need: need.clone(), locked: locked.cloned() });
        }
    }

    let is_kept = |need: &Need<Want>| pinned.is_some_and(|pin| pin.holds(&need.want.reference));
    let (kept, new): (Vec<_>, Vec<_>) = sets.into_iter().partition(|(need, _)| is_kept(need));
    for (sets, pinned) in [(new, None), (kept, pinned)] {
        if !sets.is_empty() {
            resolve_sets(Origin::new(upstream, location), &sets, pinned, &mut outcome).await;
        }
    }
    if wanted.is_empty() {
        return (outcome, of_charts);
    }

    let (origin, list) = (Origin::new(upstream, location), wanted.clone());
    let results = blocking(move || origin.resolve(&list)).await;
    let results = results.unwrap_or_else(|error| vec![Err(error); wanted.len()]);
    for (Wanted { need, .. }, result) in wanted.into_iter().zip(results) {
        match result {
            Ok(resolved) => {
                outcome.trouble.warnings.extend(resolved.warnings);
                of_charts.insert(need.want.reference.clone(), resolved.outside);
                outcome.pins.references.insert(need.want.reference, resolved.pin);
            }
            Err(error) => outcome.trouble.failures.push(Failure::of(Label::Git, &need, error)),
        }
    }
    (outcome, of_charts)
}

async fn resolve_sets(
    origin: Origin,
    sets: &[(&Need<Want>, RefSet)],
    pinned: Option<&GitPin>,
    outcome: &mut Outcome<GitPin>,
) {
    let list: Vec<_> = sets.iter().map(|(_, set)| set.clone()).collect();
    let pinned = pinned.cloned();
    let results = blocking(move || origin.resolve_sets(&list, pinned.as_ref())).await;
    let results = results.unwrap_or_else(|error| vec![Err(error); sets.len()]);
    for ((need, _), result) in sets.iter().zip(results) {
        match result {
            Ok(pin) => outcome.pins.add_sets(pin),
            Err(error) => outcome.trouble.failures.push(Failure::of(Label::Git, need, error)),
        }
    }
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
        (Origin::new(upstream, location), pin.tips()?, base.map(GitPin::tips).transpose()?);
    blocking(move || origin.pack(&tips, &held.unwrap_or_default()))
        .await
        .map_err(|error| error.about(location))
}

/// The submodules and LFS files in the whole trees of the commits whose history travels.
pub(crate) async fn outside(upstream: &Upstream, location: &str, pin: &GitPin) -> Result<Outside> {
    let commits = pin.all().filter(|pin| pin.archives.is_empty()).map(|pin| pin.commit.parse());
    let (origin, tips) =
        (Origin::new(upstream, location), Vec::from_iter(commits.collect::<Result<BTreeSet<Id>>>()?));
    blocking(move || {
        let key = note_key(&format!("outside {tips:?}"));
        if let Some(outside) = origin.cache.note(&key) {
            return Ok(outside);
        }
        let outside = origin.with_objects(&tips, |objects| Outside::of(&mut objects(), &tips))?;
        origin.cache.set_note(&key, &outside).map(|()| outside)
    })
    .await
    .map_err(|error| error.about(location))
}

/// A reproducible `.tgz` in the cache that holds `subpath` at that same path, with whatever its links and `file://`
/// dependencies need. Its submodules are empty folders and its LFS files are pointers; both are listed beside it.
pub(crate) async fn folder_archive(
    upstream: &Upstream,
    location: &str,
    commit: &str,
    subpath: &str,
) -> Result<(Blob, Outside)> {
    let (origin, commit, subpath) =
        (Origin::new(upstream, location), commit.parse::<Id>()?, subpath.to_owned());
    blocking(move || {
        let key = note_key(&format!("folder {commit} {subpath}"));
        if let Some(made) = origin.cache.note::<(Blob, Outside)>(&key).filter(|(blob, _)| origin.holds(*blob))
        {
            return Ok(made);
        }
        let made = origin.with_commits(&[commit], |replica| {
            let chart = Chart::gather(&replica.repository, &commit.to_string(), &subpath)?;
            Ok((origin.archive(&chart)?, chart.outside))
        })?;
        origin.cache.set_note(&key, &made).map(|()| made)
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
    outside: Outside,
    warnings: Vec<Problem>,
}

/// One location, and all that a blocking thread needs to work on it.
struct Origin {
    net: Net,
    cache: Cache,
    spares: Arc<Spares>,
    listing: Listing,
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
            listing: upstream.git_listings.of(location),
            location: location.to_owned(),
            address: upstream.remapped(location),
        }
    }

    fn open(&self) -> Result<Replica> {
        Replica::open(&self.cache.git_folder(&self.location), self.listing.clone())
    }

    fn holds(&self, blob: Blob) -> bool {
        self.cache.find(blob.digest).is_ok_and(|found| found == Some(blob))
    }

    /// A replica that is sound. `is_locked` is whether old commits are wanted, which upstream may have dropped.
    fn open_for_fetching(&self, is_locked: bool) -> Result<Replica> {
        let mut replica = self.open()?;
        replica.heal()?;
        if !self.net.settings().offline && !is_locked && replica.indexes()?.len() > MOST_PACKS {
            replica.empty()?;
        }
        Ok(replica)
    }

    fn resolve_sets(&self, sets: &[RefSet], pinned: Option<&GitPin>) -> Result<Vec<Result<GitPin>>> {
        let replica = self.open_for_fetching(pinned.is_some())?;
        let search = Search { net: &self.net, cache: &self.cache, address: &self.address, replica: &replica };
        Ok(match pinned {
            Some(pinned) => sets
                .iter()
                .map(|set| pinned.only(set).and_then(|pin| search.take(&pin).map(|()| pin)))
                .collect(),
            None => search.find(sets)?,
        })
    }

    fn resolve(&self, wanted: &[Wanted]) -> Result<Vec<Result<Resolved>>> {
        let replica = self.open_for_fetching(wanted.iter().any(|one| one.locked.is_some()))?;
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
            self.examine(&replica, &one.need, ReferencePin { name, ..pin })
        };
        Ok(wanted.iter().zip(pins).map(examine).collect())
    }

    /// Looks at each of the need's subpaths in the pinned commit.
    fn examine(&self, replica: &Replica, need: &Need<Want>, pin: ReferencePin) -> Result<Resolved> {
        let (mut outside, mut unmet) = (Outside::default(), BTreeSet::new());
        for subpath in &need.subpaths {
            let chart = Chart::gather(&replica.repository, &pin.commit, subpath)?;
            unmet.extend(chart.unmet);
            outside.add(chart.outside);
        }
        let warnings = unmet.into_iter().map(|dependency| {
            Problem::doubt(
                Cause::NotCarried,
                format!("{}: the dependency {dependency} is not in the repository", need.want),
            )
            .at(need.place())
        });
        Ok(Resolved { pin, outside, warnings: warnings.collect() })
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
        let pack = self.with_objects(tips, |objects| self.write_pack(objects, tips, held))?;
        self.cache.set_note(&key, &pack).map(|()| pack)
    }

    /// Runs `work` on the objects of a replica that holds `tips`.
    fn with_objects<T: Send>(
        &self,
        tips: &[Id],
        work: impl Fn(OpenObjects) -> Result<T> + Sync,
    ) -> Result<T> {
        self.with_commits(tips, |replica| {
            let objects = replica.objects()?;
            match on_worker(|| work(&objects)) {
                // Left as it is, the replica would go on claiming history that it does not have.
                Err(error) if error.class == Class::Missing => replica.empty().and(Err(incomplete(error))),
                result => result,
            }
        })
    }

    fn write_pack(&self, open: OpenObjects, tips: &[Id], held: &[Id]) -> Result<GitPack> {
        let mut objects = open();
        let history = History::of(&mut objects, tips)?;
        let needs = held.iter().filter(|&&id| history.contains(id)).map(Id::to_string).collect();
        let plan = history.plan(&mut objects, held, &[])?;
        drop((history, objects));
        let (mut pack, mut index) = (self.cache.writer()?, self.cache.writer()?);
        let listing = pack::write_on_all_workers(open, &plan, &self.cache.scratch(), &mut pack)?;
        let name = listing.name.to_string();
        listing.write_index(&mut index)?;
        Ok(GitPack { pack: pack.finish()?, index: index.finish()?, name, needs })
    }

    /// Runs `work` on a replica that holds `commits`, and once more if the replica turns out to be damaged.
    fn with_commits<T>(&self, commits: &[Id], work: impl Fn(&mut Replica) -> Result<T>) -> Result<T> {
        let attempt = |replica: &mut Replica| {
            fetch::hold(&self.net, &self.cache, &self.address, replica, commits)?;
            work(replica)
        };
        let mut replica = self.open()?;
        attempt(&mut replica)
            .or_else(|error| if replica.heal()? { attempt(&mut replica) } else { Err(error) })
    }
}

/// Another version may write other bytes, and what a run writes must not depend on the cache.
fn note_key(subject: &str) -> String {
    format!("git {} {subject}", env!("CARGO_PKG_VERSION"))
}
