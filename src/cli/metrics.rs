//! A run's outcome in Prometheus's text format, for node_exporter's textfile collector.

use std::path::Path;

use serde_json::{Value, json};

use crate::{
    base::{
        Result,
        durable::{self, Author, Guard, Inputs},
    },
    ops::Status,
};

const HEADING: &str = "# HELP stowage_";
const LAST_SUCCESS: &str = "last_success_timestamp_seconds";
/// Far more than Stowage writes.
const LARGEST: u64 = 1 << 20;

fn author(path: &Path) -> Author {
    if !path.metadata().is_ok_and(|file| file.len() <= LARGEST) {
        return Author::Other;
    }
    let text = std::fs::read_to_string(path).unwrap_or_default();
    let is_ours =
        |line: &str| [HEADING, "# TYPE stowage_", "stowage_"].iter().any(|start| line.starts_with(start));
    if !text.starts_with(HEADING) {
        Author::Other
    } else if text.lines().all(is_ours) {
        Author::Stowage
    } else {
        Author::Editor
    }
}

/// Refuses a file that holds something else, such as one of the run's inputs.
pub(crate) fn check_place(path: &Path, force: bool) -> Result<()> {
    Guard { inputs: &Inputs::default(), force }.claim(path, "a metrics file", || author(path))
}

pub(crate) fn write(path: &Path, force: bool, status: Status, report: &Value) -> Result<()> {
    // The run itself may have written another output there.
    check_place(path, force)?;
    let now = chrono::Utc::now().timestamp();
    // An alert on staleness needs the last success to outlive the failures after it.
    let earlier = || {
        let text = std::fs::read_to_string(path).ok()?;
        text.lines().find_map(|line| line.strip_prefix(&format!("stowage_{LAST_SUCCESS} "))?.parse().ok())
    };
    let length = |key: &str| json!(report[key].as_array().map_or(0, Vec::len));
    let gauges = [
        ("exit_code", "The last run's exit code.", json!(status as u8)),
        ("last_run_timestamp_seconds", "When the last run ended.", json!(now)),
        (
            LAST_SUCCESS,
            "When a run last ended complete.",
            json!(if status == Status::Done { Some(now) } else { earlier() }),
        ),
        ("duration_seconds", "How long the last run took.", report["seconds"].clone()),
        ("artifacts", "Artifacts that it pinned.", length("artifacts")),
        ("failed_artifacts", "Artifacts that it could not get.", length("failed")),
        ("changed_tags", "Tags that it set or moved.", length("tags")),
        ("downloaded_bytes", "Bytes that it downloaded.", report["traffic"]["downloaded"].clone()),
        ("uploaded_bytes", "Bytes that it uploaded.", report["traffic"]["uploaded"].clone()),
        ("requests", "HTTP requests that it made.", report["traffic"]["requests"].clone()),
        ("retries", "Faults that it tried again after.", report["traffic"]["retries"].clone()),
    ];
    let lines = gauges.iter().filter(|(.., value)| !value.is_null()).map(|(name, help, value)| {
        format!("{HEADING}{name} {help}\n# TYPE stowage_{name} gauge\nstowage_{name} {value}\n")
    });
    durable::write(path, lines.collect::<String>().as_bytes())
}
