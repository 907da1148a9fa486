//! Has `uv pip compile` pin requirements that leave versions or dependencies open.

use std::{collections::BTreeSet, io::ErrorKind, process::Stdio, time::Duration};

use pep508_rs::{ExtraName, MarkerTree, VersionOrUrl};

use super::{
    Python,
    closure::Member,
    host::Host,
    pins::{Pins, Want},
    project::{Entry, Index, Marker, Project, Source, parse_requirement},
};
use crate::{
    base::{Error, Result},
    kinds::{
        downloaded::{Earlier, Order},
        upstream::Upstream,
    },
};

const TIME_LIMIT: Duration = Duration::from_secs(600);
/// All that uv sees of the environment: what it takes to reach an index.
const PASSED_ON: [&str; 9] = [
    "PATH",
    "HOME",
    "NETRC",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
];

/// The texts of uv's files.
#[derive(Debug)]
struct Input {
    requirements: String,
    constraints: String,
    overrides: String,
    /// Versions that stay unless a requirement rules them out.
    preferred: String,
}

/// The project with every package pinned for one host. `indexes` end with the main one. uv cannot look into the
/// `settled` packages, so it is given what they need in their place.
pub(super) async fn pinned(
    order: &Order<'_, Python>,
    project: &Project,
    indexes: &[Index],
    host: &Host,
    settled: &[&Member],
) -> Result<Project> {
    let mut requirements = project.requirements.clone().unwrap_or_default();
    requirements.extend(settled.iter().flat_map(|member| needs_of(member, host)));
    let input = Input {
        requirements: requirements.join("\n"),
        constraints: project.constraints.join("\n"),
        overrides: settled.iter().map(|it| format!("{} ; sys_platform == 'never'\n", it.name)).collect(),
        preferred: order.earlier.as_ref().map(kept_versions).unwrap_or_default(),
    };
    let urls: Vec<_> = indexes.iter().map(|index| &index.url).collect();
    let key = format!("python {input:?} for {host} from {urls:?}");
    let Upstream { cache, net, .. } = order.upstream;
    let output: String = cache.remembering(net, &key, run(order.upstream, &input, indexes, host)).await?;

    let is_settled = |entry: &&Entry| {
        !entry.is_loose() && settled.iter().any(|member| member.key == entry.want.to_string())
    };
    let mut entries: Vec<_> = project.entries.iter().filter(is_settled).cloned().collect();
    for line in output.lines().filter(|line| line.contains("==")) {
        let requirement = parse_requirement(line)?;
        let name = requirement.name.to_string();
        let versions = requirement.version_or_url.map(|it| it.to_string()).unwrap_or_default();
        entries.push(Entry {
            want: Want { name, versions, index: None },
            source: Source::Index { url: None, hashes: BTreeSet::new() },
            marker: Marker::ALWAYS,
            extras: requirement.extras.iter().map(ToString::to_string).collect(),
            dependencies: Vec::new(),
        });
    }
    Ok(Project { entries, ..project.clone() })
}

fn kept_versions(earlier: &Earlier<Pins>) -> String {
    let packages = earlier.pins.packages.values().filter(|package| !package.version.is_empty());
    let pins = packages.map(|package| format!("{}=={}", package.name, package.version));
    pins.filter(|pin| !earlier.update.refreshes(pin)).map(|pin| pin + "\n").collect()
}

/// Without their URLs, which no document has named.
fn needs_of(member: &Member, host: &Host) -> Vec<String> {
    let extras: Vec<ExtraName> = member.extras.iter().filter_map(|extra| extra.parse().ok()).collect();
    let environment = host.latest_environment();
    let mut needs = member.metadata.as_ref().map(|metadata| metadata.requires.clone()).unwrap_or_default();
    needs.retain(|need| need.marker.evaluate(&environment, &extras));
    for need in &mut needs {
        need.marker = MarkerTree::TRUE;
        need.version_or_url.take_if(|it| matches!(it, VersionOrUrl::Url(_)));
    }
    needs.iter().map(ToString::to_string).collect()
}

async fn run(upstream: &Upstream, input: &Input, indexes: &[Index], host: &Host) -> Result<String> {
    let folder = tempfile::tempdir_in(upstream.cache.scratch())?;
    fs_err::write(folder.path().join("requirements.in"), &input.requirements)?;
    fs_err::write(folder.path().join("constraints.txt"), &input.constraints)?;
    fs_err::write(folder.path().join("overrides.txt"), &input.overrides)?;
    // uv prefers the versions that its output file holds already.
    fs_err::write(folder.path().join("pinned.txt"), &input.preferred)?;
    let (version, platform) = host.for_uv();
    let mut uv = tokio::process::Command::new("uv");
    uv.args(["pip", "compile", "requirements.in", "--constraint", "constraints.txt", "--quiet"]);
    uv.args(["--override", "overrides.txt", "--output-file", "pinned.txt"]);
    // Building a package would run its code.
    uv.args(["--no-build", "--no-config", "--no-cache", "--no-python-downloads"]);
    uv.args(["--no-header", "--no-annotate", "--no-strip-extras"]);
    uv.args(["--python-version", &version, "--python-platform", &platform]);
    for index in indexes {
        let flag = match index {
            Index { is_flat: true, .. } => "--find-links",
            Index { folder: Some(_), .. } => "--index",
            Index { folder: None, .. } => "--default-index",
        };
        uv.arg(format!("{flag}={}", upstream.remapped(&index.url)));
    }
    // With no main index, uv would ask its own usual one.
    if indexes.iter().all(|index| index.folder.is_some()) {
        match indexes.iter().rfind(|index| !index.is_flat) {
            Some(index) => uv.arg(format!("--default-index={}", upstream.remapped(&index.url))),
            None => uv.arg("--no-index"),
        };
    }
    let is_passed_on =
        |name: &std::ffi::OsStr| PASSED_ON.iter().any(|known| name.eq_ignore_ascii_case(known));
    uv.env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| is_passed_on(name)))
        .env("UV_SYSTEM_CERTS", "1");
    uv.current_dir(folder.path()).stdin(Stdio::null()).kill_on_drop(true);

    let output = match tokio::time::timeout(TIME_LIMIT, uv.output()).await {
        Ok(Ok(output)) => output,
        Ok(Err(cause)) if cause.kind() == ErrorKind::NotFound => {
            return Err(Error::missing(
                "the requirements leave versions open, and uv is not here to pin them",
            )
            .hint("install it with `pip install uv`, or give a lock file"));
        }
        Ok(Err(cause)) => return Err(Error::failed(cause).about("uv")),
        Err(_) => return Err(Error::failed(format!("uv took over {} seconds", TIME_LIMIT.as_secs()))),
    };
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Error::failed(format!("uv cannot pin the requirements for {host}: {}", said.trim()))
            .hint("only wheels are considered here; name a source package with `==` and its version"));
    }
    Ok(fs_err::read_to_string(folder.path().join("pinned.txt"))?)
}
