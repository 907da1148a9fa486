//! Lists what the documents name, and what is wrong with them, with no network.

use std::{collections::BTreeSet, path::PathBuf};

use super::{
    fetch_settings::FetchSettings,
    read_settings::{ReadSettings, load_schema, schema_errors},
    session::Session,
    status::{Status, count_doubts, count_errors, in_order, stop_for_doubts},
};
use crate::{
    base::{LeftOut, Problem, Result},
    families::reading::Uncarriable,
    fetch::{build_local, render_local},
    kinds::Upstream,
    plan::{Documents, Plan, Settings},
    setting::settings,
};

settings! {
    pub struct Request {
        /// Files, folders of documents, or - for standard input
        #[arg(value_name = "DOC", required = true)]
        pub documents: Vec<PathBuf> => flag_only,
        #[command(flatten)]
        pub reading: ReadSettings => group,
        #[command(flatten)]
        pub fetching: FetchSettings => group,
    }
}

pub struct Planned {
    /// With only the needs that the selection takes.
    pub plan: Plan,
    pub left_out: BTreeSet<LeftOut>,
    /// The plan's and the schema's, in order.
    pub problems: Vec<Problem>,
    /// An error if `--strict` would stop a run. The plan is worth showing even then.
    pub status: Result<Status>,
}

pub async fn run(session: &Session, request: Request) -> Result<Planned> {
    let request = session.with_file(request)?;
    let settings =
        Settings { renders: request.fetching.runs_helm(), ..request.reading.for_documents(false)? };
    let reading = session.reading(&request.documents);
    let documents = Documents::load(&request.documents, &settings)?;
    let schema = load_schema(&request.reading.schema)?;
    let mut plan = documents.plan();
    drop(reading);
    if count_errors(&plan.problems) == 0 && plan.installations.iter().any(|one| one.chart.want().is_none()) {
        let upstream = Upstream::new(session.upstream_net(), session.cache()?, Vec::new());
        render_local(&upstream, request.fetching.options(None)?, &mut plan).await;
    }
    if count_errors(&plan.problems) == 0 && !plan.deployments.is_empty() {
        let upstream = Upstream::new(session.upstream_net(), session.cache()?, Vec::new());
        build_local(&upstream, request.fetching.options(None)?, &mut plan).await;
    }
    let selection = request.fetching.selection(None)?;
    let mut left_out: BTreeSet<_> = plan.ignored.iter().cloned().map(LeftOut::ignored).collect();
    for need in std::mem::take(&mut plan.needs) {
        if let Some(excuse) = selection.excludes(&need) {
            left_out.insert(need.want.excused(excuse));
        } else {
            plan.needs.push(need);
        }
    }
    let mut has_gaps = false;
    for gap in &plan.gaps {
        if let Some(excuse) = selection.excuses(gap) {
            left_out.insert(LeftOut::excused(Uncarriable::KIND, gap.name.clone(), excuse));
        } else {
            has_gaps = true;
            plan.problems.push(gap.warning());
        }
    }

    let problems = in_order(plan.problems.iter().cloned().chain(schema_errors(schema.as_ref(), &documents)));
    let doubts = count_doubts(&plan.problems);
    let status = if count_errors(&problems) > 0 {
        Ok(Status::BadInput)
    } else if doubts > 0 && request.fetching.strict {
        Err(stop_for_doubts(doubts, "a run would stop here"))
    } else if has_gaps {
        Ok(Status::Incomplete)
    } else {
        Ok(Status::Done)
    };
    Ok(Planned { plan, left_out, problems, status })
}
