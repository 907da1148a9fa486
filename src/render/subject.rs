//! One chart with one set of values, and the renderings that are made of it.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use serde_json::Value as Json;

use super::{
    chart::{Archive, Folder, Schemas},
    helm::{Helm, Template, accepted_kubernetes, shortened},
    rendering::Rendering,
};
use crate::{
    base::{Digest, Result},
    cache::Cache,
    families::reading::{Deployer, Installation},
    text::secrets::STAND_IN,
};

/// helm refuses a longer name.
const LONGEST_RELEASE: usize = 53;

/// Nothing is unpacked or rendered until it is asked for, and then only once.
pub(crate) struct Subject {
    pub(super) helm: Arc<Helm>,
    pub(super) cache: Cache,
    chart: Archive,
    deployer: Deployer,
    release: String,
    namespace: String,
    pub(super) values: Json,
    folder: OnceLock<Result<Folder>>,
    /// Set if the chart refuses helm's default, and the user gave no other.
    kube_version: OnceLock<String>,
    /// Set if the chart checks the form of a secret, and so refuses a stand-in for it.
    refuses_stand_ins: AtomicBool,
    original: OnceLock<Result<Rendering>>,
    repeated: OnceLock<Result<Rendering>>,
}

impl Subject {
    /// With the chart's own values alone.
    pub(crate) fn new(helm: &Arc<Helm>, cache: &Cache, chart: Archive) -> Self {
        Self {
            helm: helm.clone(),
            cache: cache.clone(),
            chart,
            deployer: Deployer::Helm,
            release: "release".to_owned(),
            namespace: "default".to_owned(),
            values: serde_json::json!({}),
            folder: OnceLock::new(),
            kube_version: OnceLock::new(),
            refuses_stand_ins: AtomicBool::new(false),
            original: OnceLock::new(),
            repeated: OnceLock::new(),
        }
    }

    #[must_use]
    pub(crate) fn installed_as(self, installation: &Installation) -> Self {
        let mut release = installation.release.clone();
        if installation.deployer == Deployer::Armada {
            // Tiller took more names than helm does.
            release = release.to_ascii_lowercase().replace('_', "-").chars().take(LONGEST_RELEASE).collect();
        }
        let (namespace, values) = (installation.namespace.clone(), installation.values.clone());
        Self { deployer: installation.deployer, release, namespace, values, ..self }
    }

    /// For the cache. It covers all that a rendering depends on, and `purpose`.
    pub(super) fn key(&self, purpose: &Json) -> String {
        let cluster = (&self.helm.cluster.kube_version, &self.helm.cluster.api_versions);
        let program = (env!("CARGO_PKG_VERSION"), &self.helm.program.identity, cluster);
        let inputs =
            (&self.chart, self.deployer == Deployer::Armada, &self.release, &self.namespace, &self.values);
        format!(
            "rendered {}",
            Digest::of(serde_json::json!([program, inputs, purpose]).to_string().as_bytes())
        )
    }

    pub(super) fn folder(&self) -> Result<&Folder> {
        self.folder
            .get_or_init(|| Folder::new(&self.cache, &self.chart, self.deployer))
            .as_ref()
            .map_err(Clone::clone)
    }

    /// With the site's values as they are.
    pub(super) fn original(&self) -> Result<&Rendering> {
        let render = || {
            self.folder()?;
            let attempt = || self.render(&self.values, Schemas::Checked);
            let mut outcome = attempt();
            if self.helm.cluster.kube_version.is_none()
                && let Some(version) = outcome.as_ref().err().and_then(accepted_kubernetes)
            {
                self.kube_version.get_or_init(|| version);
                outcome = attempt();
            }
            if outcome.is_err() && without_stand_ins(&self.values) != self.values {
                self.refuses_stand_ins.store(true, Relaxed);
                outcome = attempt().or(outcome);
            }
            outcome.map_err(shortened)
        };
        self.original.get_or_init(render).as_ref().map_err(Clone::clone)
    }

    /// The same once more, to show what is random.
    pub(super) fn repeated(&self) -> Result<&Rendering> {
        self.repeated
            .get_or_init(|| self.render(&self.values, Schemas::Checked))
            .as_ref()
            .map_err(Clone::clone)
    }

    pub(super) fn render(&self, values: &Json, schemas: Schemas) -> Result<Rendering> {
        self.run(&self.template(values, schemas))
    }

    pub(super) fn upgrade(&self, values: &Json) -> Result<Rendering> {
        self.run(&Template { is_upgrade: true, ..self.template(values, Schemas::Checked) })
    }

    fn run(&self, template: &Template) -> Result<Rendering> {
        let fewer = self.refuses_stand_ins.load(Relaxed).then(|| without_stand_ins(template.values));
        let template = Template { values: fewer.as_ref().unwrap_or(template.values), ..*template };
        Ok(Rendering::parse(&self.helm.template(self.folder()?, &template)?))
    }

    fn template<'a>(&'a self, values: &'a Json, schemas: Schemas) -> Template<'a> {
        Template {
            release: &self.release,
            namespace: &self.namespace,
            values,
            kube_version: self
                .helm
                .cluster
                .kube_version
                .as_ref()
                .or(self.kube_version.get())
                .map(String::as_str),
            schemas,
            is_upgrade: false,
            is_lenient: self.deployer == Deployer::Armada,
        }
    }
}

fn without_stand_ins(values: &Json) -> Json {
    match values {
        Json::Object(map) => map
            .iter()
            .filter(|(_, value)| **value != STAND_IN)
            .map(|(key, value)| (key.clone(), without_stand_ins(value)))
            .collect(),
        Json::Array(items) => items.iter().filter(|item| **item != STAND_IN).map(without_stand_ins).collect(),
        scalar => scalar.clone(),
    }
}
