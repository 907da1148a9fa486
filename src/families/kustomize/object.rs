//! A Kubernetes object in the course of a build, and the selectors that pick it.

use regex::Regex;

use super::nodes::{self, text_at_path};
use crate::text::yaml::Node;

#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub root: Node,
    /// From the first to the present one. A patch may use any.
    pub names: Vec<String>,
    namespaces: Vec<String>,
    /// Whether it has values from a fetched source, and no local document has taken on changing those.
    pub is_fetched: bool,
}

impl Object {
    /// The objects in some documents. A `List` stands for its items.
    pub(crate) fn all_in(roots: &[Node], is_fetched: bool) -> Vec<Self> {
        let mut objects = Vec::new();
        for root in roots {
            match (root.text_at("kind"), root.get("items").and_then(Node::list)) {
                (Some(kind), Some(items)) if kind.ends_with("List") => {
                    objects.extend(Self::all_in(items, is_fetched));
                }
                (Some(_), _) => {
                    let field = |path| vec![text_at_path(root, path).unwrap_or_default().to_owned()];
                    let (names, namespaces) = (field("metadata.name"), field("metadata.namespace"));
                    objects.push(Self { root: root.clone(), names, namespaces, is_fetched });
                }
                (None, _) => {}
            }
        }
        objects
    }

    pub(crate) fn kind(&self) -> &str {
        self.root.text_at("kind").unwrap_or_default()
    }

    pub(crate) fn group(&self) -> &str {
        self.group_and_version().0
    }

    fn group_and_version(&self) -> (&str, &str) {
        let both = self.root.text_at("apiVersion").unwrap_or_default();
        both.split_once('/').unwrap_or(("", both))
    }

    pub(crate) fn name(&self) -> &str {
        text_at_path(&self.root, "metadata.name").unwrap_or_default()
    }

    /// Empty if it has none.
    pub(crate) fn namespace(&self) -> &str {
        text_at_path(&self.root, "metadata.namespace").unwrap_or_default()
    }

    pub(super) fn first_and_present_name(&self) -> [&str; 2] {
        [&self.names[0], self.name()]
    }

    pub(super) fn first_and_present_namespace(&self) -> [&str; 2] {
        [&self.namespaces[0], self.namespace()].map(or_default)
    }

    pub(super) fn rename(&mut self, name: String) {
        self.set_metadata(&["name"], &name);
        self.names.push(name);
    }

    pub(crate) fn move_to(&mut self, namespace: &str) {
        self.set_metadata(&["namespace"], namespace);
        self.namespaces.push(namespace.to_owned());
    }

    pub(super) fn set_metadata(&mut self, keys: &[&str], text: &str) {
        let value = nodes::text(&self.root, text);
        nodes::put_at(&mut self.root, &[&["metadata"], keys].concat(), value);
    }

    pub(super) fn has_name(&self, name: &str) -> bool {
        self.name() == name || self.names.iter().any(|earlier| earlier == name)
    }

    pub(super) fn has_namespace(&self, namespace: &str) -> bool {
        self.namespaces.iter().any(|earlier| or_default(earlier) == or_default(namespace))
    }
}

fn or_default(namespace: &str) -> &str {
    if namespace.is_empty() { "default" } else { namespace }
}

/// A patch's `target`, or a replacement's `select`.
pub(super) struct Selector<'a> {
    map: &'a Node,
    /// For the group, the version, the kind, the name and the namespace.
    patterns: [Option<Pattern<'a>>; 5],
}

enum Pattern<'a> {
    Plain(&'a str),
    Regular(Regex),
}

impl<'a> Pattern<'a> {
    fn new(text: &'a str) -> Self {
        let regular = text.contains(['*', '+', '?', '|', '(', '[', '^', '$', '\\']);
        let compiled = regular.then(|| Regex::new(&format!("^(?:{text})$")).ok()).flatten();
        compiled.map_or(Self::Plain(text), Self::Regular)
    }

    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Plain(plain) => *plain == text,
            Self::Regular(pattern) => pattern.is_match(text),
        }
    }
}

impl<'a> Selector<'a> {
    pub(super) fn new(map: &'a Node) -> Self {
        let keys = ["group", "version", "kind", "name", "namespace"];
        Self { map, patterns: keys.map(|key| text_at_path(map, key).map(Pattern::new)) }
    }

    pub(super) fn picks(&self, object: &Object) -> bool {
        let (group, version) = object.group_and_version();
        let names = object.names.iter().map(String::as_str).chain([object.name()]).collect();
        let namespaces = object.namespaces.iter().map(|it| or_default(it)).collect();
        let fields: [Vec<&str>; 5] = [vec![group], vec![version], vec![object.kind()], names, namespaces];
        let has = |selector, key| {
            let map = object.root.get("metadata").and_then(|metadata| metadata.get(key));
            self.map.text_at(selector).is_none_or(|requirements| meets(map, requirements))
        };
        self.patterns.iter().zip(fields).all(|(pattern, texts)| {
            pattern.as_ref().is_none_or(|pattern| texts.iter().any(|text| pattern.matches(text)))
        }) && has("labelSelector", "labels")
            && has("annotationSelector", "annotations")
    }
}

/// Whether labels meet a selector such as `app=shop,tier notin (db, cache),!canary`.
fn meets(labels: Option<&Node>, selector: &str) -> bool {
    let value = |key: &str| labels.and_then(|labels| labels.text_at(key.trim()));
    let mut in_brackets = false;
    let requirements = selector.split(|c| {
        in_brackets = c == '(' || in_brackets && c != ')';
        c == ',' && !in_brackets
    });
    requirements.map(str::trim).filter(|text| !text.is_empty()).all(|text| {
        let is_among = |key, set: &str| {
            set.trim().trim_matches(['(', ')']).split(',').any(|member| Some(member.trim()) == value(key))
        };
        if let Some((key, set)) = text.split_once(" notin").or_else(|| text.split_once("!=")) {
            !is_among(key, set)
        } else if let Some((key, set)) = [" in", "==", "="].iter().find_map(|sign| text.split_once(sign)) {
            is_among(key, set)
        } else {
            text.strip_prefix('!').map_or(value(text).is_some(), |key| value(key).is_none())
        }
    })
}
