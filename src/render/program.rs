//! Running a program on input that is not trusted: in a scratch folder, with an empty environment and with limits.

use std::{
    fs::File,
    io::{Read, Seek},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use crate::base::{Error, Result, size};

const LONGEST_RUN: Duration = Duration::from_secs(300);
const MOST_OUTPUT: u64 = 256 << 20;
const POLL: Duration = Duration::from_millis(5);

pub(crate) struct Program {
    name: &'static str,
    path: PathBuf,
    /// It changes when the program is replaced, and takes no run to learn.
    pub identity: String,
}

pub(crate) struct Finished {
    pub succeeded: bool,
    pub output: String,
    pub messages: String,
}

impl Program {
    /// Looks on `PATH`.
    pub(crate) fn find(name: &'static str) -> Option<Self> {
        std::env::split_paths(&std::env::var_os("PATH")?).find_map(|folder| {
            let path = std::path::absolute(folder.join(name)).ok()?;
            let file = path
                .metadata()
                .ok()
                .filter(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)?;
            let identity = format!("{} {} {}", path.display(), file.len(), file.mtime());
            Some(Self { name, path, identity })
        })
    }

    /// `folder` is its home too, so it finds no plug-in, login or cluster.
    pub(crate) fn run(&self, arguments: &[String], folder: &Path) -> Result<Finished> {
        self.run_with(arguments, folder, &[])
    }

    /// The same, with some variables in its environment.
    pub(crate) fn run_with(
        &self,
        arguments: &[String],
        folder: &Path,
        variables: &[(String, String)],
    ) -> Result<Finished> {
        let (output, messages) = (tempfile::tempfile_in(folder)?, tempfile::tempfile_in(folder)?);
        let mut child = Command::new(&self.path)
            .args(arguments)
            .current_dir(folder)
            .env_clear()
            .env("HOME", folder)
            .env("TMPDIR", folder)
            // A Go program that runs for a moment spends much of it collecting garbage.
            .env("GOGC", "400")
            .envs(variables.iter().cloned())
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(messages.try_clone()?)
            .spawn()
            .map_err(|cause| Error::failed(format!("{} cannot be run: {cause}", self.path.display())))?;
        tracing::debug!("running {}", self.name);
        let started = Instant::now();
        loop {
            let status = child.try_wait()?;
            let limit = if output.metadata()?.len() + messages.metadata()?.len() > MOST_OUTPUT {
                format!("{} of output", size(MOST_OUTPUT))
            } else if let Some(status) = status {
                return Ok(Finished {
                    succeeded: status.success(),
                    output: text_of(output)?,
                    messages: text_of(messages)?,
                });
            } else if started.elapsed() > LONGEST_RUN {
                format!("{} seconds", LONGEST_RUN.as_secs())
            } else {
                std::thread::sleep(POLL);
                continue;
            };
            child.kill()?;
            child.wait()?;
            return Err(Error::failed(format!("{} went over the limit of {limit}", self.name)));
        }
    }
}

fn text_of(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
