//! Compose files.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;

use super::{
    family::{Claim, Family, Scope},
    reading::{Inputs, Reader, images},
    writing::Whole,
};
use crate::{
    base::Cause,
    text::{
        source::Source,
        yaml::{Cursor, Node},
    },
};

pub(crate) struct Compose;

impl Family for Compose {
    fn name(&self) -> &'static str {
        "Compose"
    }

    fn claims(&self, _: &Source, root: &Node, inputs: Inputs) -> Claim {
        if is_compose(root) {
            return Claim::Sure;
        }
        // An override of another Compose file need name no image.
        Claim::Maybe.when(has_its_keys(root) && inputs.roots().any(is_compose))
    }

    fn scope(&self) -> Scope {
        Scope::Single
    }

    fn read(&self, reader: &mut Reader, documents: &[Cursor]) {
        for root in documents {
            if is_compose(root) {
                reader.expect_findings(root, |reader| services(reader, root));
            } else {
                images::in_values(reader, root);
            }
        }
    }

    fn is_secret(&self, _: &Node) -> bool {
        false
    }

    fn has_dotenv(&self, root: &Node) -> bool {
        is_compose(root)
    }
}

fn is_compose(root: &Node) -> bool {
    let is_service = |service: &Node| service.text_at("image").is_some() || service.get("build").is_some();
    root.get("services").is_some_and(|services| services.children().any(is_service)) && has_its_keys(root)
}

/// Helm values can have `services` too, but then they have other keys beside it.
fn has_its_keys(root: &Node) -> bool {
    let known =
        ["version", "name", "services", "networks", "volumes", "configs", "secrets", "include", "models"];
    root.get("services").is_some()
        && root.entries().all(|(key, _)| known.contains(&key) || key.starts_with("x-"))
}

fn services(reader: &mut Reader, root: &Cursor) {
    let mut used = HashSet::new();
    for service in root.each_at("services") {
        if service.get("build").is_some() {
            let message = "this service is built from source, so its image is not carried";
            reader.doubt(
                &service,
                Cause::NotCarried,
                message,
                "build and push it, then name it with `image` alone",
            );
        } else if let Some(at) = service.at("image") {
            used.extend(at.text().map(str::to_owned));
            image(reader, &at);
        } else if let Some(extends) = service.at("extends").filter(|extends| extends.get("file").is_some()) {
            reader.doubt(
                &extends,
                Cause::Unread,
                "the file that this service extends is not followed",
                "give that file as well",
            );
        }
    }
    if let Some(include) = root.at("include") {
        reader.doubt(&include, Cause::Unread, "included files are not followed", "give them as well");
    }
    // Anchors live in extensions. Rewriting them too lets the aliases stay.
    for extension in root.each().into_iter().filter(|child| child.key().starts_with("x-")) {
        for at in extension.each().into_iter().filter(|child| child.key() == "image").chain([extension]) {
            if at.text().is_some_and(|text| used.contains(text)) {
                image(reader, &at);
            }
        }
    }
}

fn image(reader: &mut Reader, at: &Cursor) -> Option<()> {
    // Matches the innermost of nested variables.
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\$(?:\{(\w+)(?:(:?)([-?+])([^${}]*))?\}|(\w+))").expect("a valid pattern")
    });
    let mut text = reader.text(at)?;
    // Bounded, because a variable's value may hold a `$` of its own.
    for _ in 0..64 {
        let Some(found) = VARIABLE.captures(&text) else { break };
        let part = |index| found.get(index).map_or("", |part| part.as_str());
        let name = [part(1), part(5)].concat();
        let value = reader.dotenv_variable(at, &name).filter(|value| part(2).is_empty() || !value.is_empty());
        let value = match (part(3), value) {
            ("+", value) => value.map_or("", |_| part(4)).to_owned(),
            (_, Some(value)) => value,
            ("-", None) => part(4).to_owned(),
            _ => {
                return reader.error(
                    at,
                    format!("no value is given for {name}"),
                    format!("pass --var {name}=VALUE"),
                );
            }
        };
        text.replace_range(found.get_match().range(), &value);
    }
    let image = reader.parse_image(at, &text)?;
    reader.add_image(at, image, Whole(at.node.clone()));
    Some(())
}
