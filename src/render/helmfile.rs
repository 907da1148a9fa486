//! Asking the real helmfile what a helmfile means. It can run commands, so only `--allow-exec` leads here.

use std::path::Path;

use super::program::Program;
use crate::base::{Error, Result};

/// The states that `file` stands for, with their values in them. The only variables that helmfile and its commands
/// see are `PATH` and `variables`.
pub(crate) fn build_helmfile(
    file: &Path,
    environment: Option<&str>,
    variables: &[(String, String)],
) -> Result<String> {
    let program = Program::find("helmfile").ok_or_else(|| {
        Error::input("helmfile is not on PATH")
            .hint("install it from the Helmfile project's releases, with helm beside it")
    })?;
    let mut arguments = vec![format!("--file={}", file.display())];
    arguments.extend(environment.map(|name| format!("--environment={name}")));
    arguments.extend(["build", "--embed-values"].map(str::to_owned));
    let path = std::env::var("PATH").map(|path| ("PATH".to_owned(), path));
    let variables: Vec<_> = path.into_iter().chain(variables.iter().cloned()).collect();
    let finished = program.run_with(&arguments, tempfile::tempdir()?.path(), &variables)?;
    if finished.succeeded {
        return Ok(finished.output);
    }
    // The lines after the first quote the rendered file, which can hold secrets.
    let mut lines = finished.messages.lines();
    let cause =
        lines.clone().find(|line| line.starts_with("in ") || line.starts_with("err")).or(lines.next());
    Err(Error::input(format!("helmfile cannot build it: {}", cause.unwrap_or("it gave no reason")))
        .hint("--site names its environment, and --var gives it environment variables"))
}
