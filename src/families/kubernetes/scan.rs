//! Walks a Kubernetes object, and finds what names an image. A pod is known by its shape, so templates inside custom
//! resources count too.

use std::{collections::HashSet, ops::Range};

use super::{
    embedded,
    products::{self, Rule},
    text::{self, Mention, Surroundings, is_container_image},
    words::{Label, Verdict, judge},
};
use crate::{
    base::Cause,
    families::reading::images::{Defaults, Group, has_host, is_complete, is_image_key, is_picture},
    text::{
        jinja::UNKNOWN,
        yaml::{Cursor, Id, Node},
    },
};

pub(super) enum Found {
    /// `range` of the scalar holds the image, or else the start of its name.
    Text {
        at: Cursor,
        range: Range<usize>,
        written: String,
        is_certain: bool,
    },
    /// Several keys of a map name the image. `written` is absent if they name only a part of one.
    Group {
        map: Cursor,
        group: Box<Group>,
        defaults: Defaults,
        written: Option<String>,
    },
    /// An image's field whose text is no reference. In a workload of Kubernetes' own it can be nothing else.
    Unreadable {
        at: Cursor,
        is_workload: bool,
    },
    /// An image's field that a template has yet to fill.
    Placeholder {
        at: Cursor,
        is_workload: bool,
    },
    Suspicion {
        at: Cursor,
        cause: Cause,
        message: String,
    },
}

/// Keys whose values select, match, describe or report. No pod is started from them.
const PASSIVE_KEYS: &[&str] = &[
    "labels",
    "selector",
    "matchLabels",
    "matchExpressions",
    "nodeSelector",
    "tolerations",
    "managedFields",
    "pattern",
    "anyPattern",
    "match",
    "exclude",
    "preconditions",
    "validate",
    "validations",
    "verifyImages",
    "matchConditions",
    "expression",
    "expr",
    "description",
    "openAPIV3Schema",
    "binaryData",
];

const WORKLOADS: &[&str] = &[
    "Pod",
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "ReplicaSet",
    "ReplicationController",
    "Job",
    "CronJob",
];

/// A definition describes `containers` and may give examples, and a rule only matches names.
pub(super) fn runs_nothing(kind: &str) -> bool {
    let definitions = ["CustomResourceDefinition", "CompositeResourceDefinition", "ConstraintTemplate"];
    let rules = ["Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding", "PrometheusRule"];
    kind == "Secret" || definitions.contains(&kind) || rules.contains(&kind)
}

/// The kind of an object that installs more than it names.
pub(super) fn installer(object: &Node) -> Option<&str> {
    let (version, kind) = (object.text_at("apiVersion")?, object.text_at("kind")?);
    // A reference to such an object has a name of its own.
    if object.get("name").is_some() {
        return None;
    }
    let is_argo = version.starts_with("argoproj.io/") && matches!(kind, "Application" | "ApplicationSet");
    let is_operator =
        version.starts_with("fluxcd.controlplane.io/") && matches!(kind, "FluxInstance" | "ResourceSet");
    (is_argo || is_operator || matches!(kind, "HelmRelease" | "HelmChart" | "Kustomization")).then_some(kind)
}

pub(super) fn object(root: &Cursor) -> Vec<Found> {
    let mut scan = Scan::default();
    scan.walk(root, &Context { kind: root.text_at("kind").unwrap_or_default(), ..Context::default() });
    scan.found
}

#[derive(Clone, Default)]
struct Context<'a> {
    /// Of the nearest object.
    kind: &'a str,
    /// The keys that led here say that this is an image, or a list of them.
    is_named: bool,
    /// The map above says `enabled: false`.
    is_off: bool,
    defaults: Defaults,
}

#[derive(Default)]
struct Scan {
    found: Vec<Found>,
    /// The scalars that have been read as a part of a group.
    taken: HashSet<Id>,
}

impl Scan {
    fn walk(&mut self, at: &Cursor, outer: &Context) {
        let mut context = outer.clone();
        let kind = at.text_at("kind").filter(|_| at.get("apiVersion").is_some());
        context.kind = kind.unwrap_or(outer.kind);
        if runs_nothing(context.kind)
            || matches!(products::rule(context.kind, || at.path()), Some(Rule::Output))
        {
            return;
        }
        if at.get("global").is_some() && context.defaults.registry().is_none() {
            context.defaults.global = at.at("global");
        }
        if at.map().is_some() && !WORKLOADS.contains(&context.kind) && context.kind != "ConfigMap" {
            self.groups(at, &context);
        }
        let is_list =
            at.key() == "images" || at.list().is_some() && (context.is_named || at.key().ends_with("Images"));
        let mut previous = "";
        for (child, node) in at.inside().zip(at.children()) {
            let key = child.key();
            // A key in brackets is a policy's condition.
            if PASSIVE_KEYS.contains(&key) || key.ends_with(')') || kind.is_some() && key == "status" {
                continue;
            }
            if let Some(text) = node.text() {
                self.scalar(at, &child, previous, is_list, &context);
                previous = text;
            } else if key == "annotations" {
                self.annotations(&child);
            } else if context.kind == "ConfigMap" && kind.is_some() {
                if key == "data" {
                    child.each().iter().for_each(|entry| self.config(entry));
                } else if key == "metadata" {
                    child.at("annotations").iter().for_each(|annotations| self.annotations(annotations));
                }
            } else {
                let is_named = is_list || is_image_key(key);
                let is_off = is_named && at.text_at("enabled") == Some("false");
                self.walk(&child, &Context { is_named, is_off, ..context.clone() });
            }
        }
    }

    fn groups(&mut self, at: &Cursor, context: &Context) {
        if is_container(at) {
            return;
        }
        let is_off = context.is_off || at.text_at("enabled") == Some("false");
        let mut groups: Vec<_> = Group::of(at, context.is_named, &context.defaults).into_iter().collect();
        for child in at.inside().filter(|child| child.is_string()) {
            let key = child.key();
            let is_image = is_image_key(key) || key.strip_suffix("Name").is_some_and(is_image_key);
            if groups.iter().all(|group| group.name.id() != child.id()) {
                groups.extend(Group::by_stem(at, &child, is_image));
            }
        }
        for group in groups {
            let name = group.name.text().unwrap_or_default();
            // A whole reference needs none of the keys beside it.
            if is_complete(name) && group.start().id() == group.name.id() && !group.is_renamed() {
                continue;
            }
            self.taken.extend(group.scalars().map(|scalar| scalar.id()));
            if is_off || group.scalars().any(|scalar| scalar.text().is_some_and(is_parameter)) {
                continue;
            }
            let written = group.written(at, &context.defaults);
            if let Some(Rule::TagGains(addition)) = products::rule(context.kind, || at.path())
                && let Some(name) = written.as_ref().filter(|name| !name.contains('@'))
            {
                let message = format!("the operator adds {addition} to the tag of {name}");
                self.found.push(Found::Suspicion { at: at.clone(), cause: Cause::Unclear, message });
                continue;
            }
            let defaults = context.defaults.clone();
            self.found.push(Found::Group { map: at.clone(), group: Box::new(group), defaults, written });
        }
    }

    /// `previous` is the scalar before it in `parent`, and `is_listed` whether `parent` is a list of images.
    fn scalar(&mut self, parent: &Cursor, at: &Cursor, previous: &str, is_listed: bool, context: &Context) {
        let (key, text) = (at.key(), at.text().unwrap_or_default());
        if !at.is_string() || text.trim().is_empty() || self.taken.contains(&at.id()) {
            return;
        }
        let is_volume = key == "reference" && parent.key() == "image";
        if key == "image" && is_container(parent) || is_volume {
            return self.container(at, WORKLOADS.contains(&context.kind));
        }
        let is_command =
            matches!(parent.key(), "command" | "args") || matches!(key, "command" | "script" | "source");
        let label = match key {
            "" if previous.starts_with('-') && !previous.contains(['=', ' ']) => Label::of(previous),
            "" => Label::of(parent.key()),
            "value" | "default" => Label::of(parent.text_at("name").unwrap_or_default()),
            "name" if parent.text_at("kind") == Some("DockerImage") => Label::Image,
            // It names the thing that holds it, or the image that Kustomize is to replace.
            "name" if !context.is_named || parent.get("newName").is_some() => return,
            "override" if context.is_named => Label::Image,
            _ if is_listed => Label::of(key).max(Label::MentionsImage),
            _ => Label::of(key),
        };
        let is_field = label >= Label::NamesImage && !matches!(key, "" | "value" | "default");
        if is_field && parent.text_at("enabled") == Some("false") && !is_complete(text) {
            return;
        }
        if is_field && !WORKLOADS.contains(&context.kind) && self.field(at, label) {
            return;
        }
        let option =
            text.split_once('=').filter(|(option, _)| option.starts_with('-') && !option.contains(' '));
        if option.map_or(label, |(option, _)| Label::of(option)) >= Label::NamesImage && has_placeholder(text)
        {
            return self.found.push(Found::Placeholder { at: at.clone(), is_workload: false });
        }
        self.text(at, Surroundings { label, is_free_text: false, is_command });
    }

    fn container(&mut self, at: &Cursor, is_workload: bool) {
        let text = at.text().unwrap_or_default();
        if is_container_image(text.trim()) {
            self.whole(at);
        } else if has_placeholder(text) {
            self.found.push(Found::Placeholder { at: at.clone(), is_workload });
        } else if is_workload && text.contains('$') && at.path().starts_with("spec.") {
            // Nothing in the cluster fills it, so something does before the manifest is applied.
            let message = "a variable stands for this container's image".to_owned();
            self.found.push(Found::Suspicion { at: at.clone(), cause: Cause::Unclear, message });
        } else if is_parameter(text) {
            self.text(at, Surroundings { label: Label::None, is_free_text: false, is_command: false });
        } else if text.trim() != "auto" {
            self.found.push(Found::Unreadable { at: at.clone(), is_workload });
        }
    }

    /// A custom resource's field for an image. Gives whether it has been dealt with.
    fn field(&mut self, at: &Cursor, label: Label) -> bool {
        let text = at.text().unwrap_or_default().trim();
        if is_picture(text) || is_parameter(text) || has_placeholder(text) || text.starts_with('/') {
            return false;
        }
        let is_url = text.starts_with("http://") || text.starts_with("https://");
        match judge(text, label) {
            // With no tag beside it, the operator passes it on as it is.
            Verdict::Untagged if label == Label::Image || has_host(text) => self.whole(at),
            // It may be a cloud's disk, or a name that the operator completes.
            Verdict::Other | Verdict::Bare
                if is_url || label == Label::Image && text != "auto" && !text.contains("://") =>
            {
                self.found.push(Found::Unreadable { at: at.clone(), is_workload: false });
            }
            _ => return false,
        }
        true
    }

    fn whole(&mut self, at: &Cursor) {
        let text = at.text().unwrap_or_default();
        let start = text.len() - text.trim_start().len();
        let (range, written) = (start..text.trim_end().len(), text.trim().to_owned());
        self.found.push(Found::Text { at: at.clone(), range, written, is_certain: true });
    }

    /// Most annotations are notes, or copies of the object.
    fn annotations(&mut self, annotations: &Cursor) {
        for annotation in annotations.each() {
            let label = Label::of(annotation.key().rsplit('/').next().unwrap_or_default());
            if label > Label::None && !annotation.key().starts_with("org.opencontainers.") {
                self.text(&annotation, Surroundings { label, is_free_text: false, is_command: false });
            }
        }
    }

    fn config(&mut self, entry: &Cursor) {
        let text = entry.text().unwrap_or_default();
        let is_free_text = text.trim().contains(char::is_whitespace) || text.starts_with(['{', '[']);
        let spreads = match is_free_text {
            true => embedded::images(text, products::rule("ConfigMap", || entry.path())),
            false => Vec::new(),
        };
        // The first part of a name must not be read again as a word of its own.
        let mut words = text.to_owned();
        for spread in &spreads {
            words.replace_range(spread.range.clone(), &"*".repeat(spread.range.len()));
        }
        self.mentions(
            entry,
            &words,
            Surroundings { label: Label::of(entry.key()), is_free_text, is_command: false },
        );
        for embedded::Spread { range, written, is_certain } in spreads {
            self.found.push(Found::Text { at: entry.clone(), range, written, is_certain });
        }
    }

    fn text(&mut self, at: &Cursor, surroundings: Surroundings) {
        self.mentions(at, at.text().unwrap_or_default(), surroundings);
    }

    fn mentions(&mut self, at: &Cursor, text: &str, surroundings: Surroundings) {
        for mention in text::mentions(text, surroundings) {
            let at = at.clone();
            self.found.push(match mention {
                Mention::Image(range) => {
                    let written = text[range.clone()].to_owned();
                    Found::Text { at, range, written, is_certain: !surroundings.is_free_text }
                }
                Mention::Likely(range) => {
                    Found::Text { at, written: text[range.clone()].to_owned(), range, is_certain: false }
                }
                Mention::Suspicion(cause, message) => Found::Suspicion { at, cause, message },
            });
        }
    }
}

fn is_container(at: &Cursor) -> bool {
    let lists = ["containers", "initContainers", "ephemeralContainers", "sidecars", "steps"];
    let is_placed = matches!(at.key(), "container" | "script" | "stepTemplate")
        || at.list_key().is_some_and(|key| lists.contains(&key) || key.ends_with("Containers"));
    // Values for a chart may give a container's image in parts.
    is_placed && at.get("image").is_some_and(|image| image.scalar().is_some()) && at.get("tag").is_none()
}

fn has_placeholder(text: &str) -> bool {
    text.contains("{{") || text.contains("{%") || text.contains(UNKNOWN)
}

/// A policy's pattern, or a parameter that a controller fills.
fn is_parameter(text: &str) -> bool {
    text.contains(['$', '*', '?', '|']) || text.starts_with('!')
}
