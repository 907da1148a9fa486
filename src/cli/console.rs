//! All output. Results go to stdout, and progress and messages to stderr.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Instant,
};

use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::{Map, Value, json};
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use super::{metrics, progress};
use crate::{
    base::{Cause, Problem, Progress, Result, count, inert, to_json},
    ops::Status,
};

const DOUBTS_IN_FULL: usize = 6;
const DOUBTS_OF_A_GROUP: usize = 3;

#[derive(clap::Args)]
pub(crate) struct OutputFlags {
    /// Print the result as one JSON document
    #[arg(long, global = true)]
    json: bool,
    /// Print only results, warnings and errors
    #[arg(short, long, global = true)]
    quiet: bool,
    /// Log retries; twice, every request
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
}

pub(crate) struct Console {
    pub progress: Arc<Progress>,
    pub json: bool,
    quiet: bool,
    verbose: bool,
    force: bool,
    started: Instant,
    bar: ProgressBar,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    report: Map<String, Value>,
    problems: Vec<Problem>,
    /// The result has been printed already, in a form of its own.
    raw: bool,
    output_error: Option<io::Error>,
    metrics: Option<PathBuf>,
    drafts: Vec<PathBuf>,
    /// Tells a server to finish what it is doing, and stop.
    drain: Option<tokio::sync::oneshot::Sender<()>>,
}

impl Console {
    /// `force` lets the metrics replace a file that is not Stowage's.
    pub(crate) fn start(flags: &OutputFlags, force: bool) -> Arc<Self> {
        let console = Arc::new(Self {
            progress: Arc::default(),
            json: flags.json,
            quiet: flags.quiet,
            verbose: flags.verbose > 0,
            force,
            started: Instant::now(),
            bar: ProgressBar::hidden(),
            state: Mutex::default(),
        });
        // Only Stowage's own events: a library's could show a header.
        let level = match flags.verbose {
            0 => Level::WARN,
            1 => Level::DEBUG,
            _ => Level::TRACE,
        };
        let log = Log(console.clone());
        let format = tracing_subscriber::fmt::layer()
            .without_time()
            .with_target(false)
            .with_writer(move || log.clone());
        tracing_subscriber::registry().with(format).with(Targets::new().with_target("stowage", level)).init();
        if !flags.quiet {
            progress::show(console.progress.clone(), console.bar.clone());
        }
        console
    }

    pub(crate) fn end_progress(&self) {
        self.bar.finish_and_clear();
    }

    fn to_stderr(&self, text: &str) {
        let _ = self.bar.suspend(|| writeln!(io::stderr(), "{}", inert(text)));
    }

    /// A message that `-q` leaves out.
    pub(crate) fn say(&self, text: impl AsRef<str>) {
        if !self.quiet {
            self.to_stderr(text.as_ref());
        }
    }

    pub(crate) fn problem(&self, problem: Problem) {
        let place = problem.place.as_ref().map(|place| format!("\n  --> {place}")).unwrap_or_default();
        let hint = problem.hint.as_ref().map(|hint| format!("\n  hint: {hint}")).unwrap_or_default();
        self.to_stderr(&format!(
            "{}: {}{place}{hint}",
            if problem.is_error() { "error" } else { "warning" },
            problem.message
        ));
        self.state.lock().unwrap().problems.push(problem);
    }

    /// Prints the doubts, and then the rest.
    pub(crate) fn print_problems(&self, mut problems: Vec<Problem>) {
        let doubts: Vec<_> = problems.extract_if(.., |problem| problem.doubt.is_some()).collect();
        self.doubts(doubts);
        problems.into_iter().for_each(|problem| self.problem(problem));
    }

    /// Prints a few in full. Many are grouped by cause, so that they fill a screen at most.
    fn doubts(&self, mut doubts: Vec<Problem>) {
        if doubts.len() <= DOUBTS_IN_FULL || self.verbose {
            return doubts.into_iter().for_each(|doubt| self.problem(doubt));
        }
        doubts.sort_by_key(|doubt| doubt.doubt);
        for group in doubts.chunk_by(|a, b| a.doubt == b.doubt) {
            let heading = group[0].doubt.map(Cause::heading).unwrap_or_default();
            let mut text = format!("warning: {heading} ({})", count(group.len(), "doubt"));
            for doubt in group.iter().take(DOUBTS_OF_A_GROUP) {
                let place = doubt.place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default();
                text += &format!("\n  --> {place}{:.200}", doubt.message);
            }
            if group.len() > DOUBTS_OF_A_GROUP {
                text += &format!("\n  and {} more, which -v lists", group.len() - DOUBTS_OF_A_GROUP);
            }
            if let Some(hint) = &group[0].hint {
                text += &format!("\n  hint: {hint}");
            }
            self.to_stderr(&text);
        }
        self.state.lock().unwrap().problems.extend(doubts);
    }

    fn to_stdout(&self, bytes: &[u8]) {
        if let Err(error) =
            self.bar.suspend(|| io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()))
            && error.kind() != io::ErrorKind::BrokenPipe
        {
            self.state.lock().unwrap().output_error = Some(error);
        }
    }

    /// Lines of the result, which `--json` replaces.
    pub(crate) fn print(&self, text: impl AsRef<str>) {
        if !self.json && !text.as_ref().is_empty() {
            self.to_stdout(format!("{}\n", inert(text.as_ref())).as_bytes());
        }
    }

    /// Rows with their columns lined up. The last column is left as long as it is.
    pub(crate) fn table<const N: usize>(&self, rows: impl IntoIterator<Item = [String; N]>) {
        let rows: Vec<_> = rows.into_iter().collect();
        let widths: [usize; N] =
            std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
        let line = |row: &[String; N]| {
            let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:0$}  ", width.min(120)));
            cells.collect::<String>().trim_end().to_owned()
        };
        self.print(rows.iter().map(line).collect::<Vec<_>>().join("\n"));
    }

    /// A whole result that is a document of its own.
    pub(crate) fn raw(&self, bytes: &[u8]) {
        self.state.lock().unwrap().raw = true;
        self.to_stdout(bytes);
    }

    /// A field of the `--json` report, and of the metrics.
    pub(crate) fn record(&self, key: &str, value: impl Serialize) {
        let mut state = self.state.lock().unwrap();
        if self.json || state.metrics.is_some() {
            state.report.insert(key.to_owned(), serde_json::to_value(value).unwrap_or_default());
        }
    }

    /// Prints the `--json` report so far, for a command that does not end.
    pub(crate) fn report_now(&self) {
        if self.json {
            let report = Value::from(self.state.lock().unwrap().report.clone());
            self.raw(format!("{report}\n").as_bytes());
        }
    }

    pub(crate) fn set_metrics_file(&self, path: &Path) -> Result<()> {
        metrics::check_place(path, self.force)?;
        self.state.lock().unwrap().metrics = Some(path.to_owned());
        Ok(())
    }

    /// Makes the first signal end this future, instead of the program.
    pub(crate) fn drain_on_signal(&self) -> impl Future<Output = ()> + use<> {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        self.state.lock().unwrap().drain = Some(sender);
        async { receiver.await.unwrap_or_default() }
    }

    /// Whether there was a server to tell.
    pub(crate) fn start_draining(&self) -> bool {
        self.state.lock().unwrap().drain.take().is_some_and(|server| server.send(()).is_ok())
    }

    pub(crate) fn remove_if_interrupted(&self, folder: PathBuf) {
        self.state.lock().unwrap().drafts.push(folder);
    }

    pub(crate) fn interrupt(&self, code: i32) -> ! {
        // Held to the end, so that the run cannot report the loss of its draft as a failure.
        let state = self.state.lock().unwrap();
        self.end_progress();
        for draft in &state.drafts {
            let doomed = draft.with_added_extension("interrupted");
            let _ = std::fs::rename(draft, &doomed).and_then(|()| std::fs::remove_dir_all(doomed));
        }
        std::process::exit(code)
    }

    /// Prints what is left to say.
    pub(crate) fn finish(&self, outcome: Result<Status>) -> Status {
        self.end_progress();
        let mut status = outcome.unwrap_or_else(|error| {
            let status = Status::of_error(&error);
            self.problem(error.into());
            status
        });
        let State { mut report, problems, raw, metrics, .. } = {
            let mut state = self.state.lock().unwrap();
            let output_error = state.output_error.take();
            std::mem::replace(&mut *state, State { output_error, ..State::default() })
        };
        let Progress { downloaded, uploaded, requests, retries, .. } = &*self.progress;
        report.insert("problems".to_owned(), json!(problems));
        report.insert("status".to_owned(), json!(status));
        if requests.get() > 0 || metrics.is_some() {
            report.insert("seconds".to_owned(), json!(self.started.elapsed().as_millis() as f64 / 1000.0));
            report.insert("traffic".to_owned(), json!({ "downloaded": downloaded, "uploaded": uploaded, "requests": requests, "retries": retries }));
        }
        let report = Value::from(report);
        if self.json && !raw {
            self.to_stdout(&to_json(&report));
        }
        let stdout_error = self.state.lock().unwrap().output_error.take().map(Into::into);
        let metrics_error = metrics.and_then(|path| metrics::write(&path, self.force, status, &report).err());
        for error in [metrics_error, stdout_error].into_iter().flatten() {
            self.problem(error.about("cannot write the result").into());
            status = Status::Failed;
        }
        status
    }
}

/// Takes log lines past the progress bar.
#[derive(Clone)]
struct Log(Arc<Console>);

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.to_stderr(String::from_utf8_lossy(line).trim());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
