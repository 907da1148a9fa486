//! The `helm template` command.

use serde_json::Value as Json;

use super::{
    chart::{Folder, Schemas},
    program::Program,
};
use crate::{
    base::{Error, Result},
    kinds::version::Range,
    text::secrets,
};

/// How many lines of helm's complaint are shown.
const MOST_LINES: usize = 12;

/// What charts are told of the cluster.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cluster {
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
}

pub(crate) struct Helm {
    pub(super) program: Program,
    pub cluster: Cluster,
}

/// One run's arguments.
pub(super) struct Template<'a> {
    pub release: &'a str,
    pub namespace: &'a str,
    pub values: &'a Json,
    pub kube_version: Option<&'a str>,
    pub schemas: Schemas,
    pub is_upgrade: bool,
    /// Helm 2 took output that later versions refuse as YAML.
    pub is_lenient: bool,
}

impl Helm {
    pub(crate) fn find(cluster: &Cluster) -> Result<Self> {
        let program = Program::find("helm").ok_or_else(|| {
            Error::input("charts must be rendered to find their images, and helm is not on PATH")
                .hint("install helm 3 or 4 (https://helm.sh/docs/intro/install/), or go on without that proof with --no-render")
        })?;
        Ok(Self { program, cluster: cluster.clone() })
    }

    pub(super) fn template(&self, folder: &Folder, template: &Template) -> Result<String> {
        folder.set_schemas(template.schemas)?;
        fs_err::write(folder.path().join("values.json"), template.values.to_string())?;
        let mut arguments = vec![
            "template".to_owned(),
            "--values=values.json".to_owned(),
            format!("--namespace={}", template.namespace),
        ];
        arguments.extend(template.kube_version.map(|version| format!("--kube-version={version}")));
        arguments.extend(self.cluster.api_versions.iter().map(|version| format!("--api-versions={version}")));
        if template.is_upgrade {
            arguments.push("--is-upgrade".to_owned());
        }
        if template.is_lenient {
            // With this, helm prints what it then refuses.
            arguments.push("--debug".to_owned());
        }
        arguments.extend(["--", template.release, Folder::CHART].map(str::to_owned));

        let finished = self.program.run(&arguments, folder.path())?;
        let is_whole = template.is_lenient
            && finished.messages.contains("YAML parse error")
            && finished.output.contains("# Source:");
        if finished.succeeded || is_whole {
            return Ok(finished.output);
        }
        let complaint =
            finished.messages.split_once("Error: ").map_or(&finished.messages[..], |(_, rest)| rest);
        let lines = complaint
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with("Use --debug"));
        let complaint = lines.collect::<Vec<_>>().join("\n");
        Err(Error::failed(secrets::without(&complaint, secrets::in_text(&complaint))))
    }
}

/// For a message. A chart's own complaint can fill a screen.
pub(super) fn shortened(error: Error) -> Error {
    let lines: Vec<_> = error.message.lines().take(MOST_LINES).collect();
    Error { message: format!("helm: {}", lines.join("\n    ")), ..error }
}

/// The newest Kubernetes that a chart accepts, if helm has refused it for helm's own default.
pub(super) fn accepted_kubernetes(error: &Error) -> Option<String> {
    let (_, rest) = error.message.split_once("chart requires kubeVersion: ")?;
    let (range, rest) = rest.split_once(" which is incompatible with Kubernetes v1.")?;
    let range: Range = range.parse().ok()?;
    let default: u32 = rest.split('.').next()?.parse().ok()?;
    let minors = (0..default).rev().chain(default..default + 50);
    minors
        .flat_map(|minor| [format!("1.{minor}.0"), format!("1.{minor}.99")])
        .find(|version| range.admits(version))
}
