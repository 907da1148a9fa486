//! Uploads the images and OCI charts of a bundle or a site to a registry, and its repositories to a git server.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use clap::ValueEnum;

use super::{
    addresses::{Addresses, no_registry},
    input::{BundleOrSite, Input, Opened, needs_restoring},
    push_git::{Filled, GitPush},
    reporter::Event,
    session::Session,
    status::stop_after,
};
use crate::{
    base::{Blob, Class, Error, Problem, Result, Store, blocking},
    bundle::Bundle,
    cache::Cache,
    fetch::Selection,
    kinds::{Group, Need, Want, git},
    oci::{Access, RegistryAddress, Repositories, TagChange},
    publish::{Origin, Publisher, RegistryStore, StoreOrigin, git_sources, push},
    release::{Catalog, Verdict, Web},
    setting::settings,
};

settings! {
    pub struct Request {
        #[command(flatten)]
        pub input: Input => group,
        /// Say what would be sent, and check the right to send it
        #[arg(long)]
        pub dry_run: bool => flag_only,
        /// Print the repositories that it would write to, for a server that needs them made first. It uses no network
        #[arg(long, conflicts_with = "dry_run")]
        pub list_repositories: bool => flag_only,
        /// Send only these kinds: images or charts
        #[arg(long, value_delimiter = ',', value_name = "KINDS", hide_possible_values = true)]
        pub only: Vec<Group> => flag_only,
        /// Leave out what matches, by its original name. It takes images, charts and git repositories
        #[arg(long, value_name = "GLOB")]
        pub skip: Vec<String> => flag_only,
        /// Leave out signatures, attestations and SBOMs
        #[arg(long)]
        pub no_attachments: bool => flag_only,
        /// Leave out what a server refuses, and exit with 3
        #[arg(long)]
        pub keep_going: bool => flag_only,
        /// Push a git repository that needed a login upstream even where anyone can clone it
        #[arg(long)]
        pub anonymous: bool => flag_only,
        /// It has no effect: an index's children are always tagged
        #[arg(long, hide = true)]
        pub tag_children: bool => file,
        /// A delta's base: its bundles, or a site that holds it [default: what the registry holds]
        #[arg(long, value_name = "BUNDLE|SITE")]
        pub base: Vec<PathBuf> => flag_only,
        #[command(flatten)]
        pub addresses: Addresses => group,
    }
}

pub enum Outcome {
    /// The repositories' paths at the registry, and then their addresses on the git server.
    Listed(Vec<String>),
    Pushed(Box<Pushed>),
}

/// What was sent, or in a dry run what would be.
pub struct Pushed {
    pub dry_run: bool,
    pub images: Option<PushedImages>,
    pub git: Option<Filled>,
    /// The images and charts that stayed behind, because no registry was named.
    pub unsent: usize,
    /// The top folders of what neither can hold.
    pub still_to_serve: BTreeSet<String>,
    pub verdict: Verdict,
}

pub struct PushedImages {
    pub registry: Publisher,
    pub new_blobs: BTreeSet<Blob>,
    pub new_manifests: usize,
    pub tags: Vec<TagChange>,
    /// With `--keep-going`: the names that the registry did not take.
    pub refused: Vec<String>,
}

pub async fn run(session: &Session, request: Request) -> Result<Outcome> {
    let request = session.with_file(request)?;
    let destination = request.addresses.destination()?;
    let server = request.addresses.git_server(destination.as_ref())?;
    let mut address = destination.map(|named| named.push);
    if address.is_none() && server.is_none() {
        return Err(no_registry());
    }
    let Opened { content, trusted, .. } = if request.list_repositories {
        request.input.open_quietly()?
    } else {
        request.input.open(session)?
    };
    let catalog = content.catalog()?;
    if catalog.active().contents.images_elsewhere {
        if server.is_none() {
            return Err(Error::input("`mirror` made this site, and sent its images straight to a registry")
                .hint("run `stowage mirror` again"));
        }
        address = None;
    }
    let selection = request.selection()?;
    let (repositories, mut excused) = request.select(&catalog, &selection);
    let takes = |location: &str| !selection.skips_name(location) && selection.takes(Group::Charts);
    let unsent_repositories = catalog.active().contents.sealed.git.keys().filter(|it| !takes(it)).count();
    let mut sources = Vec::new();
    if let Some(server) = &server {
        sources = git_sources(server, &Vec::from_iter(catalog.all()), takes)?;
        excused += unsent_repositories;
    }
    // A mistyped pattern would send the very thing that it was meant to hold back.
    if let Some(pattern) = selection.unmatched().next() {
        return Err(Error::input(format!("--skip {pattern} matches nothing here; nothing was sent"))
            .hint("`stowage inspect` lists the names; a git repository is matched by its URL alone"));
    }
    if repositories.is_empty() && sources.is_empty() && (excused > 0 || !request.only.is_empty()) {
        return Err(Error::input("--only and --skip leave nothing to send"));
    }
    session.report(request.absent_kinds(&catalog));
    if request.list_repositories {
        let paths = address.iter().flat_map(|address| repositories.keys().map(|name| address.path(name)));
        return Ok(Outcome::Listed(paths.chain(sources.into_iter().map(|source| source.address)).collect()));
    }
    if trusted.is_some() {
        content.verify(&catalog, &session.progress)?;
    } else if let Some(bundle) = content.bundle() {
        bundle.check_complete(catalog.active()).map_err(|error| bundle.explain(error))?;
    }

    // Images go first, since a deployer acts on a new commit at once.
    let unsent = if address.is_none() { repositories.values().map(|it| it.tops.len()).sum() } else { 0 };
    let images = match address {
        Some(address) => {
            Some(push_images(session, &request, &content, &catalog, address, repositories).await?)
        }
        None => None,
    };
    let mut git = None;
    if let Some(server) = &server {
        let Request { dry_run, anonymous, keep_going, .. } = request;
        let push = GitPush { session, server, dry_run, anonymous, keep_going };
        git = Some(push.send_content(sources, &content, &request.input.open_bases(&request.base)?).await?);
    }
    let mut verdict = Verdict::of(catalog.active(), &*catalog.store)?;
    verdict.excused += excused + unsent;
    let mut still_to_serve = web_folders(&catalog)?;
    still_to_serve.retain(|folder| git.is_none() || !git::is_git_folder(folder));
    Ok(Outcome::Pushed(Box::new(Pushed {
        dry_run: request.dry_run,
        images,
        git,
        unsent,
        still_to_serve,
        verdict,
    })))
}

async fn push_images(
    session: &Session,
    request: &Request,
    content: &BundleOrSite,
    catalog: &Catalog,
    address: RegistryAddress,
    repositories: Repositories,
) -> Result<PushedImages> {
    let registry = Publisher::new(&session.target_net(), address, Access::Push);
    // It must outlive the push: it keeps other runs from clearing what was rebuilt.
    let cache = match content.bundle() {
        Some(bundle) if needs_restoring(bundle) && !request.dry_run => Some(session.cache()?),
        _ => None,
    };
    let prepare = async |blobs: &BTreeSet<Blob>| {
        let store = match (content.bundle(), &cache) {
            (Some(bundle), Some(cache)) => {
                let bases = request.input.open_bases(&request.base)?;
                restore(session, content, bundle, &bases, &registry, blobs, cache).await?
            }
            _ => catalog.store.clone(),
        };
        Ok(Arc::new(StoreOrigin(store)) as Arc<dyn Origin>)
    };
    let explain = |failure| match content.bundle() {
        Some(bundle) => bundle.explain(failure),
        None => failure,
    };
    let sent = push(&registry, repositories, request.keep_going, (!request.dry_run).then_some(prepare));
    let sent = sent.await?;
    let named = sent.named;
    let errors = session.report(named.refused.iter().map(|(name, error)| error.clone().about(name).into()));
    if errors > 0 && !request.keep_going {
        session.tell(Event::TagsSet(&named.tags));
        let consequence = format!("the push is not complete, and {}", named.consequence());
        return Err(explain(
            stop_after(errors, Class::Failed, &consequence).hint("--keep-going sends the rest"),
        ));
    }
    Ok(PushedImages {
        registry,
        new_blobs: sent.new_blobs,
        new_manifests: sent.new_manifests,
        tags: named.tags,
        refused: named.refused.into_iter().map(|(name, _)| name).collect(),
    })
}

impl Request {
    fn selection(&self) -> Result<Selection> {
        if self.only.iter().any(|group| !matches!(group, Group::Images | Group::Charts)) {
            return Err(Error::input("`push` sends images and charts, and --only names something else")
                .hint("`stowage serve` or a loaded site serves the other kinds"));
        }
        Selection::new(&self.only, &self.skip, None)
    }

    /// A warning for each kind that `--only` names, and of which there is none.
    fn absent_kinds(&self, catalog: &Catalog) -> Vec<Problem> {
        let has = |group: Group| {
            catalog.all().map(|release| &release.lock.pins).any(|pins| match group {
                Group::Images => !pins.images.is_empty(),
                _ => !pins.charts.is_empty() || !pins.git.is_empty(),
            })
        };
        let absent = self.only.iter().filter(|group| !has(**group)).filter_map(ValueEnum::to_possible_value);
        absent
            .map(|kind| Problem::warning(format!("--only {} matches nothing here", kind.get_name())))
            .collect()
    }

    /// The repositories with what the flags select, and how many of the active release's artifacts they leave out.
    fn select(&self, catalog: &Catalog, selection: &Selection) -> (Repositories, usize) {
        let takes = |want: Want| selection.excludes_by_name(&Need::new(want)).is_none();
        let (mut all, mut excused) = (Repositories::new(), 0);
        for (index, release) in catalog.all().enumerate().filter(|(_, it)| !it.contents.images_elsewhere) {
            let mut pins = release.lock.pins.clone();
            let before = pins.tops().count();
            pins.images.retain(|image, _| takes(Want::Image(image.clone())));
            pins.charts.retain(|name, chart| takes(Want::Helm(chart.want(name))));
            if self.no_attachments {
                pins.images.values_mut().for_each(|pin| pin.endorsements.attachments.clear());
                pins.charts.values_mut().for_each(|pin| pin.endorsements.attachments.clear());
            }
            if index == catalog.chosen {
                excused = before - pins.tops().count();
            }
            pins.add_to_registry(release.contents.naming, &mut all);
        }
        (all, excused)
    }
}

/// Makes the blobs readable, from the bundle and its bases, or with none from the registry's own copy of the base.
async fn restore(
    session: &Session,
    content: &BundleOrSite,
    bundle: &Bundle,
    bases: &[BundleOrSite],
    registry: &Publisher,
    blobs: &BTreeSet<Blob>,
    cache: &Cache,
) -> Result<Arc<dyn Store>> {
    let repositories = bundle.root.base.iter().flat_map(|base| &base.repositories);
    let homes =
        repositories.map(|(digest, name)| Ok((*digest, registry.remote(name)?))).collect::<Result<_>>()?;
    let in_registry =
        RegistryStore { homes, cache: cache.clone(), runtime: tokio::runtime::Handle::current() };
    let fallback = bases.is_empty().then(|| Arc::new(in_registry) as Arc<dyn Store>);
    let supply = content.supply(bases, fallback, cache);
    let blobs = blobs.clone();
    let progress = session.progress.clone();
    let (lacking, supply) = blocking(move || Ok((supply.prepare(&blobs, &progress)?, supply)))
        .await
        .map_err(|error| bundle.explain(error))?;
    if !lacking.is_empty() {
        return Err(bundle.base_missing(lacking.len()));
    }
    Ok(Arc::new(supply))
}

fn web_folders(catalog: &Catalog) -> Result<BTreeSet<String>> {
    let web = Web::of([catalog.active()])?;
    Ok(web.tree.files().keys().filter_map(|path| path.split('/').next()).map(str::to_owned).collect())
}
