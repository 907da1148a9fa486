//! Says whether everything that some documents use is at the mirror. It uses no network.

use std::path::PathBuf;

use serde::Serialize;

use super::{
    addresses::Addresses,
    input::{Input, carried_documents},
    read_settings::ReadSettings,
    session::Session,
    status::{Status, count_doubts, stop_for_doubts},
};
pub use crate::release::Presence;
use crate::{
    base::{Cause, Class, Place, Problem, Result, count},
    plan::Documents,
    release::Lookup,
    setting::settings,
};

settings! {
    pub struct Request {
        #[command(flatten)]
        pub input: Input => group,
        /// Files, folders of documents, or - for standard input
        #[arg(value_name = "DOC", required = true)]
        pub documents: Vec<PathBuf> => flag_only,
        /// The nodes use the generated mirror configuration. So images, git and apt may keep their upstream names
        #[arg(long)]
        pub node_mirrors: bool => file,
        /// Fail on a doubt too
        #[arg(long)]
        pub strict: bool => file,
        #[command(flatten)]
        pub addresses: Addresses => group,
        #[command(flatten)]
        pub reading: ReadSettings => group,
    }
}

/// Something that a document uses, and would not get from the mirror.
#[derive(Serialize)]
pub struct Missing {
    pub state: Presence,
    pub kind: &'static str,
    pub name: String,
    pub used_at: Vec<Place>,
}

pub struct Checked {
    /// How many distinct things the documents use.
    pub used: usize,
    pub missing: Vec<Missing>,
    /// How many of the others are reached only through the nodes' configuration.
    pub through_nodes: usize,
    /// Each has been reported.
    pub doubts: usize,
    /// An error if `--strict` fails the run. The result is worth showing even then.
    pub status: Result<Status>,
}

pub fn run(session: &Session, request: Request) -> Result<Checked> {
    let request = session.with_file(request)?;
    let catalog = request.input.open(session)?.content.catalog()?;
    let carried = carried_documents(catalog.active(), &*catalog.store)?;
    let destination = request.addresses.destination()?;
    let target =
        request.addresses.target(session, destination.as_ref(), catalog.active().contents.naming, false)?;
    let _step = session.reading(&request.documents);
    // Nothing is bundled here, so there is nothing to withhold.
    let mut plan = Documents::load_like(&request.documents, &request.reading.for_documents(true)?, &carried)?
        .with_git_server(target.git.as_ref())
        .read();
    if let Some(first) = plan.installations.first() {
        let message = format!("the images of {} are not checked", count(plan.installations.len(), "chart"));
        let doubt = Problem::doubt(Cause::Unread, message).at(first.place.clone());
        plan.problems
            .push(doubt.hint("give `stowage check` what `helm template` prints, or the cluster's pods"));
    }
    let unchecked = plan.gaps.iter().map(|gap| Problem { doubt: Some(Cause::NotCarried), ..gap.warning() });
    plan.problems.extend(unchecked);
    session.stop_on_errors(plan.problems.clone(), Class::Input, "nothing was checked")?;

    let lookup = Lookup::new(&catalog, &target, destination.is_some())?;
    let mut all = Vec::new();
    let (states, repositories) = lookup.all(&plan.needs, &plan.declared);
    for (need, state) in plan.needs.iter().zip(states) {
        let kind = need.want.label().as_str();
        all.push(Missing { state, kind, name: need.want.to_string(), used_at: need.used_at.clone() });
    }
    for (repository, state) in repositories {
        all.push(Missing { state, kind: "archive", name: repository.url, used_at: vec![repository.place] });
    }

    let used = all.len();
    let is_redirected = |one: &Missing| request.node_mirrors && one.state == Presence::Redirectable;
    let through_nodes = all.iter().filter(|one| is_redirected(one)).count();
    all.retain(|one| one.state != Presence::AtMirror && !is_redirected(one));
    let doubts = count_doubts(&plan.problems);
    let status = if !all.is_empty() {
        Ok(Status::Failed)
    } else if doubts > 0 && request.strict {
        Err(stop_for_doubts(doubts, "the check fails"))
    } else {
        Ok(Status::Done)
    };
    Ok(Checked { used, missing: all, through_nodes, doubts, status })
}
