//! Rewrites the carried documents, or the site's own copies, for any address.

use std::path::PathBuf;

use super::{
    addresses::Addresses,
    input::{BundleOrSite, Input, carried_documents},
    manifests::{Rewriter, WrittenManifests},
    output_folder::{OutputFolder, history_beside},
    read_settings::{ReadSettings, load_schema},
    session::Session,
    status::{Status, in_order},
};
use crate::{
    base::{Class, Error, Problem, Result, durable::Inputs},
    families::ADDRESS_STAYS,
    kinds::History,
    oci::RegistryAddress,
    plan::Documents,
    release::{Release, Verdict},
    setting::settings,
};

settings! {
    pub struct Request {
        #[command(flatten)]
        pub input: Input => group,
        /// Documents to rewrite instead of those that were carried
        #[arg(value_name = "DOC")]
        pub documents: Vec<PathBuf> => flag_only,
        /// Where to write them
        #[arg(short, long, value_name = "DIR")]
        pub output: PathBuf => flag_only,
        /// Add digests to tags
        #[arg(long)]
        pub pin: bool => file,
        /// The registry that the documents were last rewritten for, unless their names are full ones
        #[arg(long, value_name = "HOST[/PREFIX]")]
        pub from: Option<RegistryAddress> => flag_only,
        /// A site's release [default: the active one]
        #[arg(long, value_name = "ID")]
        pub release: Option<String> => flag_only,
        #[command(flatten)]
        pub addresses: Addresses => group,
        #[command(flatten)]
        pub reading: ReadSettings => group,
    }
}

pub struct Rewritten {
    pub status: Status,
    pub manifests: WrittenManifests,
    /// A warning for each document that could not be written whole.
    pub set_aside: Vec<Problem>,
    /// The files that were given to `bundle` and did not travel.
    pub left_behind: Vec<String>,
    /// Whether the folder lacks something that the site needs, whatever the verdict on the release.
    pub lacks_documents: bool,
    pub verdict: Verdict,
}

pub fn run(session: &Session, request: Request) -> Result<Rewritten> {
    let request = session.with_file(request)?;
    let content = request.input.open(session)?.content;
    let release = choose_release(&content, request.release.as_deref())?;
    let store = content.store();
    let mut carried = carried_documents(&release, &*store)?;
    carried.restore_imports(|url| store.read(release.lock.pins.files.get(url)?.blob).ok())?;
    let uses_carried = request.documents.is_empty();
    let destination = request.addresses.destination()?;
    let documents = if uses_carried {
        Documents::from_carried(&carried)?
    } else {
        // Nothing is bundled here, so there is nothing to withhold.
        Documents::load_like(&request.documents, &request.reading.for_documents(true)?, &carried)?
            .with_git_server(request.addresses.git_server(destination.as_ref())?.as_ref())
    };
    let mut plan = documents.plan();
    let mut problems = plan.problems.clone();
    if uses_carried {
        // Their doubts are the release's own, which the verdict tells.
        problems.retain(|problem| problem.doubt.is_none());
    }
    session.stop_on_errors(problems, Class::Input, "nothing was written")?;

    let mut target =
        request.addresses.target(session, destination.as_ref(), release.contents.naming, request.pin)?;
    target.earlier = request.from;
    if !uses_carried {
        target.history = history_of(&content)?;
        target.history.append(history_beside(&plan.inputs));
    }
    let rewriter = Rewriter::new(&documents, load_schema(&request.reading.schema)?);
    let inputs = Inputs::new(plan.inputs.iter().chain([&request.input.path]));
    let set_aside = in_order(plan.rename_incomplete(|want| release.lock.pins.holds(want)));
    let left_behind = if uses_carried { carried.left_behind()? } else { Vec::new() };
    let lacks_values = !set_aside.is_empty() || (uses_carried && carried.has_lost_files()?);
    let mut manifests = rewriter.rewrite(session, &plan, &release, &target)?;
    if lacks_values {
        manifests.mark_incomplete();
    }
    let guard = session.guard(&inputs);
    let folder =
        OutputFolder::for_result_without(&request.output, manifests.is_incomplete(), &left_behind, guard)?;
    let lacks_documents = lacks_values || folder.path() != folder.asked();
    let doubts = std::mem::take(&mut manifests.doubts);
    let manifests = manifests.write(&folder, manifests.carried_mode(&request.input.path))?;

    let mut verdict = Verdict::of(&release, &*store)?;
    verdict.doubts.retain(|doubt| !doubts.contains(doubt) && !doubt.message.ends_with(ADDRESS_STAYS));
    verdict.doubts.extend(doubts);
    let status = if lacks_documents { Status::Incomplete } else { Status::of_verdict(&verdict) };
    Ok(Rewritten { status, manifests, set_aside, left_behind, lacks_documents, verdict })
}

/// What a site's releases pin, or what a delta says that its base did.
fn history_of(content: &BundleOrSite) -> Result<History> {
    let mut history = History::default();
    for release in content.catalog()?.releases {
        history.append(release.lock.pins.history());
    }
    let base = content.bundle().and_then(|bundle| bundle.root.base.as_ref());
    for change in base.iter().flat_map(|base| &base.changes) {
        if let Some(pin) = &change.from {
            history.add(pin, &change.name);
        }
    }
    Ok(history)
}

fn choose_release(content: &BundleOrSite, id: Option<&str>) -> Result<Release> {
    match (content, id) {
        (_, None) => content.active(),
        (BundleOrSite::Site(site), Some(id)) => site.release(&site.state.loaded(id)?.id),
        (BundleOrSite::Bundle(_), Some(_)) => Err(Error::input("--release goes with a site")),
    }
}
