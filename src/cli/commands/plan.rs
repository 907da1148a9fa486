//! `stowage plan`.

use std::path::PathBuf;

use serde_json::json;

use crate::{
    cli::{
        console::Status,
        fetching::strictly,
        flags::{Fetching, Reading},
        session::{Session, misfits},
        summary::tally,
    },
    document::Documents,
    error::Result,
    lock::{LeftOut, Lock},
};

/// List what the documents name, and what is wrong with them. It uses no network
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stowage plan versions.yaml --json")]
pub struct Plan {
    /// Files, folders of documents, or - for standard input
    #[arg(value_name = "DOC", required = true)]
    pub documents: Vec<PathBuf>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    fetching: Fetching,
}

impl Plan {
    pub fn run(&self, session: &Session) -> Result<Status> {
        let console = &session.console;
        console.record("artifacts", json!([]));
        let documents = Documents::load(&self.documents, &session.reading(&self.reading)?)?;
        let misfits = misfits(session.schema(&self.reading.schema)?.as_ref(), &documents);
        let mut plan = documents.plan();
        let selection = session.selection(&self.fetching, None)?;
        let mut excused = Lock::default();
        excused.left_out.extend(plan.ignored.iter().cloned().map(LeftOut::ignored));
        plan.needs.retain(|need| {
            let excuse = selection.excludes(need);
            excused.left_out.extend(excuse.map(|excuse| LeftOut::excused(&need.want, excuse)));
            excuse.is_none()
        });
        console.record("left_out", &excused.left_out);
        if console.json {
            console.record("withheld", plan.withheld());
            let artifacts = plan.needs.iter().map(|need| {
                let mut artifact = json!({ "kind": need.want.label(), "name": need.want.to_string(), "used_at": need.used_at });
                if !need.checksums.is_empty() {
                    artifact["checksums"] = json!(need.checksums);
                }
                artifact
            });
            console.record("artifacts", artifacts.collect::<Vec<_>>());
            let attached =
                plan.attached.iter().map(|(path, used_at)| json!({ "path": path, "used_at": used_at }));
            console.record("attached", attached.collect::<Vec<_>>());
        } else {
            console.table(
                plan.needs
                    .iter()
                    .map(|need| {
                        let checksums = need.checksums.iter().map(|checksum| format!("  {checksum}"));
                        [
                            need.want.label().to_owned(),
                            format!("{}{}", need.want, checksums.collect::<String>()),
                        ]
                    })
                    .chain(plan.attached.keys().map(|path| ["local".to_owned(), path.clone()])),
            );
            console.print(tally(plan.needs.iter().map(|need| need.want.label())));
            session.tell_left_out(&excused);
        }
        let errors = console.problems(plan.problems.iter().cloned().chain(misfits));
        let doubts = plan.problems.iter().filter(|problem| problem.doubt.is_some()).count();
        if errors == 0 && doubts > 0 && (self.fetching.strict || session.config.strict) {
            return Err(strictly(doubts, "a run would stop here"));
        }
        Ok(if errors == 0 { Status::Done } else { Status::BadInput })
    }
}
