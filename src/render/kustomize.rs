//! The `kustomize build` command, and the proof that a rewrite changes only the images in what it builds.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::{compare::Comparison, program::Program, rendering::Rendering};
use crate::{
    base::{Digest, Error, Result, check_relative},
    cache::Cache,
    families::{
        is_deployer, is_k3s_chart,
        reading::{Build, Content},
    },
    kinds::Target,
    oci::ImageRef,
    text::{
        envsubst::Substitution,
        secrets, values,
        yaml::{self, Node},
    },
};

pub(crate) struct Kustomize {
    program: Program,
    command: &'static str,
}

/// What kustomize showed. It holds references, and nothing else of a build.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Findings {
    /// The images of the input's build, and whether each will surely be pulled.
    pub images: BTreeMap<ImageRef, bool>,
    /// Those that the output's build has too.
    pub upstream: BTreeSet<ImageRef>,
    pub fault: Option<String>,
    /// A Flux or Argo CD object that kustomize builds otherwise than Stowage has read it.
    pub misread: Option<String>,
}

impl Kustomize {
    pub(crate) fn find() -> Result<Self> {
        let found = |name, command| Some(Self { program: Program::find(name)?, command });
        found("kustomize", "build").or_else(|| found("kubectl", "kustomize")).ok_or_else(|| {
            Error::input("kustomizations must be built to prove them, and neither kustomize nor kubectl is on PATH")
                .hint("install kustomize 5 (https://kubectl.docs.kubernetes.io/installation/kustomize/), or go on without that proof with --no-render")
        })
    }

    /// Builds the `input`, and compares it with the `output` if there is one.
    pub(crate) fn prove(
        &self,
        cache: &Cache,
        input: &Build,
        output: Option<&Build>,
        target: &Target,
    ) -> Result<Findings> {
        let inputs = (identity(input), output.map(identity), &target.registry, target.naming);
        let key = json!([env!("CARGO_PKG_VERSION"), self.program.identity, inputs]).to_string();
        let key = format!("built {}", Digest::of(key.as_bytes()));
        if let Some(known) = cache.note(&key) {
            return Ok(known);
        }
        let (before, misread) = self.build(input)?;
        let mut findings = Findings { misread, ..Findings::default() };
        for seen in before.images.values() {
            *findings.images.entry(seen.image.clone()).or_default() |= seen.is_certain;
        }
        match output {
            None => {}
            Some(output) if identity(output) == identity(input) => {
                findings.upstream = findings.images.keys().cloned().collect()
            }
            Some(output) => {
                let (after, misread) =
                    self.build(output).map_err(|error| error.about("after the rewrite"))?;
                let comparison = compare(&before, &after, target);
                findings.misread = findings.misread.or(misread);
                findings.fault = comparison.fault();
                findings.upstream = comparison.upstream;
            }
        }
        cache.set_note(&key, &findings)?;
        Ok(findings)
    }

    fn build(&self, build: &Build) -> Result<(Rendering, Option<String>)> {
        static NAME_HASH: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?m)-[245-9bcdfghkmt]{10}$").expect("a valid pattern"));
        let output = self.run(build)?;
        let expected: BTreeSet<_> = build.deployers.iter().map(decisive).collect();
        let (mut text, mut misread) = (String::new(), None);
        let output = NAME_HASH.replace_all(&output, "");
        for (root, span) in yaml::parse(&output, 0)? {
            let name = root.get("metadata").and_then(|metadata| metadata.text_at("name")).unwrap_or_default();
            let kind = root.text_at("kind").unwrap_or_default();
            if is_deployer(&root) {
                if !expected.contains(&decisive(&root)) {
                    misread = Some(format!("the {kind} {name}"));
                }
            } else if is_k3s_chart(&root) {
                // The chart's rendering proves it.
                continue;
            } else if kind != "Secret" && (kind != "ConfigMap" || !build.values_maps.contains(name)) {
                let object = output[span].trim_start_matches("---\n");
                let substitution = build.substitution.as_ref().filter(|_| Substitution::applies_to(&root));
                let object = substitution.map_or(object.to_owned(), |it| it.apply(object));
                text += &format!("---\n# Source: the {kind} {name}\n{object}\n");
            }
        }
        Ok((Rendering::parse(&text), misread))
    }

    fn run(&self, build: &Build) -> Result<String> {
        let scratch = tempfile::tempdir()?;
        for (path, content) in &build.files {
            check_relative(path)?;
            let path = scratch.path().join(path);
            fs_err::create_dir_all(path.parent().unwrap_or(scratch.path()))?;
            fs_err::write(path, bytes(content))?;
        }
        // Flux builds with no restriction, and every path has been checked to stay in the scratch copy.
        let arguments =
            [self.command, "--load-restrictor=LoadRestrictionsNone", &build.folder].map(str::to_owned);
        let finished = self.program.run(&arguments, scratch.path())?;
        if finished.succeeded {
            return Ok(finished.output);
        }
        let complaint =
            finished.messages.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join(" ");
        // Each level of bases repeats the way to the fault, which comes last.
        let cause = complaint.rsplit("recursed accumulation of path").next().unwrap_or_default();
        let cause = cause.replace(&format!("{}/", scratch.path().display()), "").replace("checkout/", "");
        let cause = secrets::without(&cause, secrets::in_text(&cause));
        Err(Error::failed(format!("kustomize: {}", cause.trim().chars().take(400).collect::<String>())))
    }
}

fn bytes(content: &Content) -> Vec<u8> {
    match content {
        Content::File(source) => source.text().as_bytes().to_vec(),
        Content::Text(scalar) => scalar.text().unwrap_or_default().into(),
        Content::Made(json) => json.to_string().into(),
    }
}

fn identity(build: &Build) -> Json {
    let files: Vec<_> =
        build.files.iter().map(|(path, content)| (path, Digest::of(&bytes(content)))).collect();
    let variables = build.substitution.as_ref().map(|it| (&it.values, it.is_partial));
    json!([files, build.folder, variables, build.values_maps])
}

/// The values of a Flux or Argo CD object that decide what it installs, in a form that survives kustomize's printing.
fn decisive(root: &Node) -> BTreeSet<String> {
    const FIELDS: [&str; 9] =
        ["values", "chart", "url", "ref", "path", "source", "sources", "images", "postRenderers"];
    let mut lines = BTreeSet::from([root.text_at("kind").unwrap_or_default().to_owned()]);
    for (key, node) in
        root.get("spec").into_iter().flat_map(Node::entries).filter(|(key, _)| FIELDS.contains(key))
    {
        values::each_scalar(&values::of_node(node), &mut |path, value| {
            let is_reference = path.iter().any(|step| step.key() == "sourceRef");
            let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_lowercase());
            let text = match &text[..] {
                "y" | "yes" | "on" => "true".to_owned(),
                "n" | "no" | "off" => "false".to_owned(),
                other => other.parse::<f64>().map_or(text.clone(), |number| number.to_string()),
            };
            if !value.is_null() && !is_reference {
                lines.insert(format!("{key}.{} {text}", values::dotted(path)));
            }
        });
    }
    lines
}

fn compare(before: &Rendering, after: &Rendering, target: &Target) -> Comparison {
    let mut comparison = Comparison::of(before, after, |old, new| {
        new.name() == target.registry.name(&target.naming.repository(old))
            && new.tag == old.tag
            && (old.digest.is_none() || new.digest.is_some())
    });
    // A custom resource can spread an image's name over several fields.
    let moved: Vec<_> = after.images.values().map(|seen| seen.image.to_string()).collect();
    let is_part = |word: &String| moved.iter().any(|image| image.contains(word));
    comparison.fields.retain(|_, gained| gained.is_empty() || !gained.iter().all(is_part));
    comparison
}
