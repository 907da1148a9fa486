//! Asks each host, and the target, a few small questions, and says what would stop a run. It writes nothing.

mod disk;
mod hosts;

use std::path::PathBuf;

use serde::Serialize;

use super::{
    addresses::Addresses, fetch_settings::FetchSettings, read_settings::ReadSettings, session::Session,
};
use crate::{
    base::{Class, Error, Phase, Result},
    cache::Cache,
    families::reading::RemoteFolder,
    kinds::{Need, Orders, Upstream, Want, file},
    net::{Net, NetSettings},
    plan::Documents,
    render::{Helm, Kustomize},
    setting::settings,
};

settings! {
    pub struct Request {
        /// Files, folders of documents, or - for standard input
        #[arg(value_name = "DOC")]
        pub documents: Vec<PathBuf> => flag_only,
        #[command(flatten)]
        pub addresses: Addresses => group,
        #[command(flatten)]
        pub reading: ReadSettings => group,
        #[command(flatten)]
        pub fetching: FetchSettings => group,
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Ok,
    /// A run may fail, or do less than it could.
    Warning,
    Fails,
}

/// One question, and its answer.
#[derive(Serialize)]
pub struct Check {
    pub subject: String,
    pub result: Health,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Check {
    fn of(subject: impl ToString, outcome: Result<String>) -> Self {
        let subject = subject.to_string();
        match outcome {
            Ok(detail) => Self { subject, result: Health::Ok, detail, hint: None },
            Err(Error { message, hint, .. }) => {
                Self { subject, result: Health::Fails, detail: message, hint }
            }
        }
    }

    fn warning(subject: impl ToString, error: Error) -> Self {
        Self { result: Health::Warning, ..Self::of(subject, Err(error)) }
    }
}

pub async fn run(session: &Session, request: Request) -> Result<Vec<Check>> {
    let request = session.with_file(request)?;
    let options = request.fetching.options(None)?;
    let mut plan = Documents::load(&request.documents, &request.reading.for_documents(false)?)?.plan();
    session.stop_on_errors(std::mem::take(&mut plan.problems), Class::Input, "no host was asked")?;
    let imports = plan.imports.iter().filter(|name| RemoteFolder::parse(name).is_none());
    let imports = imports.map(|url| Need::new(Want::File(file::Want { url: url.clone() })));
    let mut needs: Vec<_> = plan.needs.iter().cloned().chain(imports).collect();
    needs.retain(|need| options.selection.excludes(need).is_none());
    let followed: Vec<_> = options.follow.iter().map(|rule| rule.repository.clone()).collect();

    // A host that fails twice is news enough.
    let settings = NetSettings { attempts: 2, ..session.target_net().settings().clone() };
    let net = Net::new(settings, session.progress.clone());
    // The real cache would be written to, and might answer in a host's place.
    let scratch = tempfile::tempdir()?;
    let upstream = Upstream::new(net, Cache::open(scratch.path())?, request.fetching.remaps()?);
    upstream.add_tokens(&plan.tokens);
    let orders = Orders {
        upstream: &upstream,
        options: &options.kinds,
        declared: &plan.declared,
        needs: &needs,
        pinned: None,
        update: None,
    };
    let _step = session.progress.tasks.step(Phase::Checking, "the hosts and the target");
    let asker = hosts::Asker::new(&upstream);
    let at_upstream = async {
        let is_offline = session.upstream_net().settings().offline;
        if is_offline { Vec::new() } else { asker.upstream(&orders, &followed).await }
    };
    let targets = request.addresses.destinations()?;
    let (mut checks, at_targets) =
        tokio::join!(at_upstream, asker.targets(&targets, &needs, &followed, options.naming));
    checks.extend(at_targets);

    let renders = options.fixed_lock().is_none() && !options.no_render;
    if options.render || renders && !plan.installations.is_empty() {
        checks.push(Check::of("helm", Helm::find(&options.cluster).map(|_| "is on PATH".to_owned())));
    }
    if renders && !plan.deployments.builds.is_empty() {
        checks.push(Check::of("kustomize", Kustomize::find().map(|_| "is on PATH".to_owned())));
    }
    checks.push(disk::check("the cache", &session.cache_folder()?, asker.stated_bytes()));
    checks.push(disk::check("this folder", &std::env::current_dir()?, asker.stated_bytes()));
    Ok(checks)
}
