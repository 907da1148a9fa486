//! `${NAME}` and `${NAME:=DEFAULT}`, as Flux fills them in after a build.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::{Captures, Regex};

use super::yaml::Node;

#[derive(Clone, Debug, Default)]
pub(crate) struct Substitution {
    pub values: BTreeMap<String, String>,
    /// Whether the cluster has further values. If not, an unset variable is empty.
    pub is_partial: bool,
}

impl Substitution {
    /// An object can opt out, by a label or an annotation.
    pub(crate) fn applies_to(object: &Node) -> bool {
        let maps = object.get("metadata").into_iter().flat_map(Node::children);
        !maps
            .filter_map(|map| map.text_at("kustomize.toolkit.fluxcd.io/substitute"))
            .any(|it| it == "disabled")
    }

    /// What cannot be known stays as it is written.
    pub(crate) fn apply(&self, text: &str) -> String {
        static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\$(\$)?\{([A-Za-z_][A-Za-z0-9_]*)(?::?[=-]([^{}]*))?\}").expect("a valid pattern")
        });
        let filled = VARIABLE.replace_all(text, |found: &Captures| {
            let value = self.values.get(&found[2]).filter(|value| !value.is_empty());
            match (value, found.get(3)) {
                _ if found.get(1).is_some() => found[0][1..].to_owned(),
                (Some(value), _) => value.clone(),
                (None, Some(default)) => default.as_str().to_owned(),
                (None, None) if self.is_partial && !self.values.contains_key(&found[2]) => {
                    found[0].to_owned()
                }
                (None, None) => String::new(),
            }
        });
        filled.into_owned()
    }
}
