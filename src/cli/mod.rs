//! The command line. A command reads its flags, makes one call to [`crate::ops`], and prints the result.

mod check;
mod command;
mod console;
mod diff;
mod doctor;
mod events;
mod generate;
mod inspect;
mod metrics;
mod progress;
mod push;
mod results;
mod short_help;
mod summary;

use std::{process::ExitCode, sync::Arc};

use clap::{CommandFactory, Parser};
use command::Command;
use console::{Console, OutputFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::{
    base::Result,
    ops::{GeneralSettings, Session, Status, find_settings_file},
};

/// Offline artifact mirror and airgap bundler
#[derive(Parser)]
#[command(
    name = "stowage",
    version,
    max_term_width = 110,
    after_help = "\
Example:
  stowage bundle stowage.yaml -o shop.tar.zst    # on the connected side
  stowage serve shop.tar.zst                     # inside the gap

Exit codes: 0 done; 1 something could not be fetched, verified or published; 2 bad usage or a bad document; \
3 finished but incomplete."
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "General")]
    general: GeneralSettings,
    #[command(flatten, next_help_heading = "General")]
    output: OutputFlags,
}

pub fn main() -> ExitCode {
    let Cli { command, general, output } = parse();
    let console = Console::start(&output, general.force);
    raise_open_file_limit();
    let runtime = tokio::runtime::Runtime::new().expect("the system can start threads");
    let stops_cleanly = matches!(command, Command::Serve(_));
    let interrupted =
        runtime.block_on(async { [SignalKind::interrupt(), SignalKind::terminate()].map(signal) });
    runtime.spawn(stop_on(interrupted.map(Result::ok), console.clone(), stops_cleanly));
    // Commands run on this thread and may block it. Their tasks run on the runtime's.
    let outcome = runtime.block_on(run(command, general, &console));
    let status = console.finish(outcome);
    runtime.shutdown_background();
    ExitCode::from(status as u8)
}

fn parse() -> Cli {
    Cli::try_parse().unwrap_or_else(|stop| {
        if short_help::is_wanted(&stop) {
            // It stops at the same word, and prints the short form.
            short_help::shortened(Cli::command()).get_matches();
        }
        stop.exit()
    })
}

async fn run(command: Command, general: GeneralSettings, console: &Arc<Console>) -> Result<Status> {
    let file = find_settings_file(general.config.as_deref(), command.first_document())?;
    let session = Session::new(general, file, console.clone())?;
    command.run(&session, console, Cli::command).await
}

/// Hundreds of connections need more files than the usual soft limit allows.
fn raise_open_file_limit() {
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
}

/// Everything on disk survives being killed, so stopping needs no more than removing a large draft. A server
/// drains at the first signal, and stops at the second.
async fn stop_on(signals: [Option<Signal>; 2], console: Arc<Console>, cleanly: bool) {
    let [Some(mut interrupt), Some(mut terminate)] = signals else { return };
    loop {
        let code = tokio::select! {
            _ = interrupt.recv() => 130,
            _ = terminate.recv() => 143,
        };
        if !console.start_draining() {
            console.interrupt(if cleanly { Status::Done as i32 } else { code });
        }
    }
}
