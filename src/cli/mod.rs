//! The command line: arguments to checked settings, progress, and printing.

mod commands;
mod config;
mod console;
mod fetching;
mod flags;
mod holding;
mod metrics;
mod output_folder;
mod outputs;
mod partial;
mod session;
mod summary;

use std::{process::ExitCode, sync::Arc};

use clap::Parser;
use commands::Command;
use console::{Console, Status};
use session::Session;
use tokio::signal::unix::{SignalKind, signal};

use crate::error::{Error, Result};

/// Offline artifact mirror and airgap bundler
#[derive(Parser)]
#[command(
    name = "stowage",
    version,
    max_term_width = 110,
    after_help = "\
Example:
  stowage bundle versions.yaml              # on the connected side
  stowage serve bundles/versions.tar.zst    # inside the gap

Exit codes: 0 done; 1 something could not be fetched, verified or published; 2 bad usage or a bad document; \
3 finished but incomplete."
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: flags::Global,
}

pub fn main() -> ExitCode {
    let Cli { command, global } = Cli::parse();
    let console = Console::start(&global);
    // Hundreds of connections need more files than the usual soft limit allows.
    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    let _ = rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: files.maximum, ..files },
    );
    let runtime = tokio::runtime::Runtime::new().expect("the system can start threads");
    let stops_cleanly = matches!(command, Command::Serve(_));
    let interrupted =
        runtime.block_on(async { [SignalKind::interrupt(), SignalKind::terminate()].map(signal) });
    runtime.spawn(stop_on(interrupted.map(Result::ok), console.clone(), stops_cleanly));
    // Commands run on this thread and may block it. Their tasks run on the runtime's.
    let outcome = runtime.block_on(async {
        command.run(Session::new(global, command.first_document(), console.clone())?).await
    });
    let status = console.finish(outcome);
    runtime.shutdown_background();
    ExitCode::from(status as u8)
}

/// Everything on disk survives being killed, so stopping needs no more than removing a large draft.
async fn stop_on(signals: [Option<tokio::signal::unix::Signal>; 2], console: Arc<Console>, cleanly: bool) {
    let [Some(mut interrupt), Some(mut terminate)] = signals else { return };
    let code = tokio::select! {
        _ = interrupt.recv() => 130,
        _ = terminate.recv() => 143,
    };
    console.interrupt(if cleanly { Status::Done as i32 } else { code });
}

/// The error that ends a run whose problems have been printed one by one.
fn stop_after(errors: usize, class: crate::error::Class, consequence: &str) -> Error {
    Error::new(class, format!("{}; {consequence}", console::count(errors, "error")))
}
