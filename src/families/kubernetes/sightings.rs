//! The images and suspicions in a rendering, as plain data that holds nothing else of it.

use super::{
    scan::{self, Found},
    text::{self, Surroundings},
    words::Label,
};
use crate::{
    base::Cause,
    oci::ImageRef,
    text::yaml::{Cursor, Node},
};

/// An image that a workload or an operator will use.
#[derive(Clone, Debug)]
pub(crate) struct Sighting {
    pub image: ImageRef,
    /// The reference as it is spelled. Parts are joined as their reader would join them.
    pub written: String,
    /// The field that holds it. Several sightings can share one.
    pub path: String,
    /// False in a test hook, and in a template or other text inside a ConfigMap.
    pub is_certain: bool,
}

/// Something that the site may need, and that cannot be taken.
#[derive(Clone, Debug)]
pub(crate) struct Suspicion {
    pub cause: Cause,
    pub path: String,
    /// It quotes no value but a word like an image's name, or a download's host and file name.
    pub message: String,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Sightings {
    pub images: Vec<Sighting>,
    pub suspicions: Vec<Suspicion>,
}

impl Sightings {
    fn add(&mut self, path: String, written: String, is_certain: bool) {
        if let Ok(image) = written.parse() {
            self.images.push(Sighting { image, written, path, is_certain });
        }
    }
}

/// What one object names, in document order.
pub(crate) fn sightings(object: &Node) -> Sightings {
    let annotations = object.get("metadata").and_then(|metadata| metadata.get("annotations"));
    let is_test = annotations.and_then(|it| it.text_at("helm.sh/hook")).is_some_and(runs_only_in_tests);
    let mut all = Sightings::default();
    if let Some(kind) = scan::installer(object) {
        let message = format!("what this {kind} installs is not read, and is not carried");
        all.suspicions.push(Suspicion { cause: Cause::Unread, path: "spec".to_owned(), message });
    }
    for found in scan::object(&Cursor::root(object)) {
        match found {
            Found::Text { at, written, is_certain, .. } => {
                all.add(at.path(), written, is_certain && !is_test)
            }
            Found::Group { map, written: Some(written), .. } => all.add(map.path(), written, !is_test),
            _ if is_test => {}
            Found::Group { map, .. } => {
                let message = "these keys name a part of an image, and not the whole".to_owned();
                all.suspicions.push(Suspicion { cause: Cause::Unclear, path: map.path(), message });
            }
            Found::Unreadable { at, .. } => {
                let message = "this stands where an image does, and is no image reference".to_owned();
                all.suspicions.push(Suspicion { cause: Cause::Unclear, path: at.path(), message });
            }
            Found::Suspicion { at, cause, message } => {
                all.suspicions.push(Suspicion { cause, path: at.path(), message });
            }
            Found::Placeholder { .. } => {}
        }
    }
    all
}

/// What a rendered document names, if it is not valid YAML. Every path is empty.
pub(crate) fn sightings_in_text(document: &str) -> Sightings {
    let mut all = Sightings::default();
    let value =
        |line: &str, key: &str| Some(line.strip_prefix(key)?.trim().trim_matches(['"', '\'']).to_owned());
    let kind = document.lines().find_map(|line| value(line, "kind:")).unwrap_or_default();
    if scan::runs_nothing(&kind) {
        return all;
    }
    let mut hooks = document.lines().filter_map(|line| {
        let line = line.trim_start();
        value(line, "helm.sh/hook:").or_else(|| value(line, "\"helm.sh/hook\":"))
    });
    let is_test = hooks.any(|hook| runs_only_in_tests(&hook));
    let surroundings = Surroundings { label: Label::None, is_free_text: true, is_command: false };
    for mention in text::mentions(document, surroundings) {
        match mention {
            text::Mention::Image(range) | text::Mention::Likely(range) => {
                all.add(String::new(), document[range].to_owned(), !is_test && kind != "ConfigMap");
            }
            text::Mention::Suspicion(cause, message) if !is_test => {
                all.suspicions.push(Suspicion { cause, path: String::new(), message });
            }
            text::Mention::Suspicion(..) => {}
        }
    }
    all
}

fn runs_only_in_tests(hooks: &str) -> bool {
    hooks.split(',').all(|hook| hook.contains("test"))
}
