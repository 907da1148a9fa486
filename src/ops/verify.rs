//! Checks every byte of a bundle or a site, or that a live registry and web server hold it all, and gives the verdict.

use std::{collections::HashSet, path::PathBuf};

use super::{
    addresses::Addresses,
    input::{BundleOrSite, Input, carried_documents, releases_with_whole_history},
    reporter::Event,
    session::Session,
};
use crate::{
    base::{Cause, Class, Doubt, Error, Phase, Problem, Result, Store},
    bundle::{Bundle, Encoding, check_release},
    oci::Access,
    plan::Documents,
    publish::{Publisher, missing_live},
    release::{Catalog, Release, Verdict},
    setting::settings,
    site::git_support,
};

settings! {
    pub struct Request {
        #[command(flatten)]
        pub input: Input => group,
        /// Check that the live servers hold everything. The bytes here are not read
        #[arg(long)]
        pub live: bool => flag_only,
        /// Count every doubt as a gap
        #[arg(long)]
        pub strict: bool => file,
        /// A delta's base: its bundles, or a site that holds it
        #[arg(long, value_name = "BUNDLE|SITE")]
        pub base: Vec<PathBuf> => flag_only,
        #[command(flatten)]
        pub addresses: Addresses => group,
    }
}

pub struct Verified {
    pub release: Release,
    pub checked: Checked,
    pub verdict: Verdict,
}

/// How far the check went.
pub enum Checked {
    /// The registry and the web server have everything.
    Live,
    EveryByte,
    /// A delta's own bytes. Its base, which has this name, was not given.
    DeltaAlone {
        base: String,
    },
}

pub async fn run(session: &Session, request: Request) -> Result<Verified> {
    let request = session.with_file(request)?;
    if !request.live && request.addresses.has_flags() {
        return Err(Error::input("--registry, --web, --git and --target go with --live"));
    }
    let content = request.input.open(session)?.content;
    let catalog = content.catalog()?;
    let release = catalog.active();
    let checked = if request.live {
        check_live(session, &request.addresses, &catalog).await?;
        Checked::Live
    } else {
        content.verify(&catalog, &session.progress)?;
        match content.bundle() {
            Some(bundle) => check_restored(session, &request, &content, bundle, release)?,
            None => Checked::EveryByte,
        }
    };

    let mut verdict = Verdict::of(release, &*catalog.store)?;
    verdict.doubts.extend(unaccounted(release, &*catalog.store)?);
    if request.strict {
        verdict.gaps.extend(verdict.doubts.drain(..).map(Doubt::into_gap));
    }
    Ok(Verified { release: release.clone(), checked, verdict })
}

/// Checks what the bundle does not hold as it is: it rebuilds compacted blobs, and reads those of a base.
fn check_restored(
    session: &Session,
    request: &Request,
    content: &BundleOrSite,
    bundle: &Bundle,
    release: &Release,
) -> Result<Checked> {
    let root = &bundle.root;
    let checked = match &root.base {
        Some(base) if request.base.is_empty() => Checked::DeltaAlone { base: base.name() },
        _ => Checked::EveryByte,
    };
    let lacks_base = matches!(checked, Checked::DeltaAlone { .. });
    let rebuilds_from_base = root.compact.as_ref().is_some_and(|recipe| !recipe.needs.is_empty());
    let mut wanted = root.blobs_in(&Encoding::Rebuilt);
    if !lacks_base {
        wanted.extend(root.blobs_in(&Encoding::Base));
    } else if rebuilds_from_base {
        wanted.clear();
    }
    if wanted.is_empty() && request.base.is_empty() {
        return Ok(checked);
    }

    let bases = request.input.open_bases(&request.base)?;
    let cache = session.cache()?;
    let supply = content.supply(&bases, None, &cache);
    let earlier = releases_with_whole_history(&bases)?;
    let mut release = release.clone();
    let absent_commits = if lacks_base { 0 } else { git_support(&mut release, &earlier) };
    let absent = absent_commits + supply.prepare(&wanted, &session.progress)?.len();
    if absent > 0 {
        return Err(bundle.base_missing(absent));
    }
    let _step = session.progress.tasks.step(Phase::Verifying, "what the base holds");
    supply.check(&wanted)?;
    check_release(&release, &supply, false)?;
    Ok(checked)
}

async fn check_live(session: &Session, addresses: &Addresses, catalog: &Catalog) -> Result<()> {
    let contents = &catalog.active().contents;
    let destination = addresses.destination()?;
    let target = addresses.target(session, destination.as_ref(), contents.naming, false)?;
    let publisher = Publisher::new(&session.target_net(), target.registry.clone(), Access::Pull);
    let gone = missing_live(catalog, &publisher, &target).await?;
    session.tell(Event::CheckedLive(&gone));
    let repair = if contents.images_elsewhere {
        "run `stowage mirror` again"
    } else {
        "`stowage push` repairs the registry, and `stowage load` a site folder"
    };
    session
        .stop_on_errors(gone.into_iter().map(Problem::error), Class::Failed, "the site is not whole")
        .map_err(|error| error.hint(repair))
}

/// A doubt for each reference in the carried documents that the lock does not mention. The Stowage that made the
/// release did not see it.
fn unaccounted(release: &Release, store: &dyn Store) -> Result<Vec<Doubt>> {
    let carried = carried_documents(release, store)?;
    if carried.documents.is_empty() {
        return Ok(Vec::new());
    }
    let left_out: HashSet<_> = release.lock.left_out.iter().map(|left| &left.name).collect();
    let mut doubts = Vec::new();
    for need in Documents::from_carried(&carried)?.read().needs {
        if !release.lock.pins.holds(&need.want) && !left_out.contains(&need.want.to_string()) {
            let message = format!("{} is named, and is not carried", need.want);
            doubts.push(Doubt { cause: Cause::NotCarried, place: need.place(), message });
        }
    }
    Ok(doubts)
}
