//! The ways in which a document can take the values that point a chart's images at the mirror.

use std::fmt::Debug;

use serde_json::Value as Json;

use super::{mirror::Mirrored, output::Output};
use crate::{
    base::{Error, Result},
    oci::ImageRef,
    text::{
        editor::{Changes, Intended},
        values::{self, Setting, Step},
        yaml::Node,
    },
};

/// What is to be written for one installation.
pub(crate) struct Overrides<'a> {
    /// The installation's name in the lock.
    pub key: &'a str,
    /// The site's own.
    pub values: &'a Json,
    pub settings: &'a [Setting],
    /// The images that only a post-renderer moves: the name that the chart gives each, and its own at the mirror.
    pub post_rendered: &'a [(String, ImageRef)],
    /// Absent for a local chart, and for one that stays upstream.
    pub chart: Option<&'a Mirrored<'a>>,
}

pub(crate) trait ValuesForm: Debug + Send + Sync {
    /// Makes the settings, in the layer that wins.
    fn write(&self, overrides: &Overrides, output: &mut Output) -> Result<()>;

    /// The images that the deployer puts in the place of those with some name, once the chart is rendered.
    fn replaced_images(&self) -> &[(String, ImageRef)] {
        &[]
    }

    /// Whether `write` can add to those.
    fn can_post_render(&self) -> bool {
        false
    }

    /// False if the overrides go to a file that the documents do not name.
    fn edits_the_values(&self) -> bool {
        true
    }
}

/// The values are under `key` in a map of the documents. Each is changed in the file that holds it.
#[derive(Debug)]
pub(crate) struct InDocument {
    pub holder: Node,
    pub key: &'static str,
}

impl ValuesForm for InDocument {
    fn write(&self, overrides: &Overrides, output: &mut Output) -> Result<()> {
        let mut outcome = Ok(());
        for (path, new) in overrides.settings {
            let path = [&[Step::Key(self.key.to_owned())], &path[..]].concat();
            outcome = outcome.and(set(&self.holder, &path, new, &mut output.changes));
        }
        outcome
    }
}

/// Sets the value at `path` under `root`, in the file that holds it or the nearest map above it.
pub(crate) fn set(root: &Node, path: &[Step], new: &Json, changes: &mut Changes) -> Result<()> {
    let mut nodes = vec![root];
    for step in path {
        let parent = nodes[nodes.len() - 1];
        let child = match step {
            Step::Key(key) => parent.get(key),
            Step::Index(index) => parent.list().and_then(|items| items.get(*index)),
        };
        let Some(child) = child else { break };
        nodes.push(child);
    }
    // A substitution makes the maps on its way, and no file holds those. What is added above them shows in them.
    let depth = nodes.iter().rposition(|node| node.id().serial > 0).unwrap_or_default();
    let below = |depth: usize| {
        let mut nested = Json::Null;
        values::set(&mut nested, &path[depth..], new.clone());
        Intended::of_json(&nested)
    };
    let node = nodes[depth];
    match (path.get(depth), new.as_str()) {
        (None, Some(text)) => changes.set(node, text),
        _ if node.is_null() || depth == path.len() && node.children().next().is_none() => {
            changes.replace(node, below(depth))
        }
        (Some(Step::Key(key)), _) if node.map().is_some() => changes.add(node, key, below(depth + 1)),
        _ => Err(Error::input(format!("{} cannot be set in these documents", values::dotted(path)))
            .hint("write its image whole in one document")),
    }
}
