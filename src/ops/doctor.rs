//! Asks each host, and the target, a few small questions, and says what would stop a run. It writes nothing.

mod hosts;
mod machine;

use std::path::PathBuf;

use serde::Serialize;

use super::{
    addresses::Addresses, fetch_settings::FetchSettings, read_settings::ReadSettings, session::Session,
};
use crate::{
    base::{Class, Error, Result},
    kinds::{Need, Want},
    net::{Net, NetSettings},
    plan::Documents,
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
    let (mut needs, mut indexes, mut tokens) = (Vec::new(), Vec::new(), Default::default());
    let mut must_render = options.render;
    if !request.documents.is_empty() {
        let plan = Documents::load(&request.documents, &request.reading.for_documents(false)?)?.plan();
        session.stop_on_errors(plan.problems, Class::Input, "no host was asked")?;
        must_render |= !plan.installations.is_empty() && options.fixed_lock().is_none() && !options.no_render;
        needs = plan.needs;
        needs.extend(
            plan.imports.into_iter().map(|url| Need::new(Want::File(crate::kinds::file::Want { url }))),
        );
        needs.retain(|need| options.selection.excludes(need).is_none());
        if needs
            .iter()
            .any(|need| !matches!(need.want, Want::Image(_) | Want::Git(_) | Want::Helm(_) | Want::File(_)))
        {
            indexes = plan.declared.index_urls(&options.kinds);
        }
        tokens = plan.tokens;
    }
    let followed: Vec<_> = options.follow.iter().map(|rule| rule.repository.clone()).collect();

    // A host that fails twice is news enough.
    let settings = NetSettings { attempts: 2, ..session.target_net().settings().clone() };
    let net = Net::new(settings, session.progress.clone());
    let asker = hosts::Asker::new(&net, request.fetching.remaps()?, tokens);
    let targets = request.addresses.destinations()?;
    let upstream = async {
        if session.upstream_net().settings().offline {
            Vec::new()
        } else {
            asker.upstream(&needs, &followed, &indexes).await
        }
    };
    let (mut checks, at_targets) =
        tokio::join!(upstream, asker.targets(&targets, &needs, &followed, options.naming),);
    checks.extend(at_targets);
    checks.extend(must_render.then(machine::helm));
    checks.push(machine::disk("the cache", &session.cache_folder()?, asker.stated_bytes()));
    checks.push(machine::disk("this folder", &std::env::current_dir()?, asker.stated_bytes()));
    Ok(checks)
}
