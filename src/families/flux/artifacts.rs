//! `ArtifactGenerator`, which copies parts of several sources into one.

use std::rc::Rc;

use globset::{Glob, GlobBuilder};

use super::{
    cluster::{Applied, Cluster},
    sources::Sources,
};
use crate::{
    base::{Cause, join_relative},
    families::{
        deployer::Checkout,
        kustomize::{Tree, folder_of, inside},
        reading::Reader,
    },
    text::yaml::Cursor,
};

/// The artifact `name` of a generator. `None` unless all of its parts are at hand.
pub(super) fn tree(
    reader: &mut Reader,
    (cluster, sources, checkout): (&Cluster, &mut Sources, &mut Checkout),
    generator: &Applied,
    name: &str,
) -> Option<Rc<Tree>> {
    let spec = generator.spec()?;
    let artifact =
        spec.each_at("artifacts").into_iter().find(|artifact| artifact.text_at("name") == Some(name))?;
    let serial = reader.new_serial();
    let mut tree = Tree { name: format!("artifact-{serial}"), ..Tree::default() };
    let mut is_whole = true;
    for copy in artifact.each_at("copy") {
        let from = copy.text_at("from").and_then(|from| from.strip_prefix('@')?.split_once('/'));
        let reference = from.and_then(|(alias, _)| {
            spec.each_at("sources").into_iter().find(|it| it.text_at("alias") == Some(alias))
        });
        let (Some((_, pattern)), Some(reference)) = (from, reference) else {
            return reader.error(&copy, "`from` names none of the generator's sources", "write @ALIAS/PATH");
        };
        let fixed = pattern.find(['*', '?', '[', '{']).map_or(pattern, |glob| folder_of(&pattern[..glob]));
        let start = join_relative("", fixed)?;
        let source = (&reference, cluster.find(generator, &reference));
        match sources.tree(reader, checkout, source, &start, &start) {
            Some((origin, path)) => {
                let glob = pattern[fixed.len()..].trim_start_matches('/');
                add_copy(reader, &mut tree, &copy, (&origin, &path), glob);
            }
            None => is_whole = false,
        }
    }
    is_whole.then(|| Rc::new(tree))
}

/// With no `glob`, `path` is a file or a folder, which is copied under its own name as `cp` would.
fn add_copy(
    reader: &mut Reader,
    tree: &mut Tree,
    copy: &Cursor,
    (origin, path): (&Tree, &str),
    glob: &str,
) -> Option<()> {
    let to = copy.text_at("to")?.strip_prefix("@artifact")?;
    let is_file = origin.files.contains_key(path);
    let keeps_name = glob.is_empty() && (!is_file || to.ends_with('/'));
    let to = join_relative(to, if keeps_name { path.rsplit('/').next()? } else { "" })?;
    if let Some(strategy) = copy.text_at("strategy").filter(|strategy| *strategy != "Overwrite") {
        let message =
            format!("the strategy {strategy} is not followed, so the artifact may hold more than is read");
        reader.doubt(copy, Cause::Unread, message, "give the resulting manifests as well");
    }
    if is_file {
        tree.files.insert(to, origin.files[path].clone());
        return Some(());
    }
    let wanted = GlobBuilder::new(if glob.is_empty() { "**" } else { glob }).literal_separator(true).build();
    let Ok(wanted) = wanted.map(|glob| glob.compile_matcher()) else {
        return reader.error(copy, "`from` is no valid glob", "correct it");
    };
    let excluded: Vec<_> = copy
        .each_at("exclude")
        .iter()
        .filter_map(|it| Some(Glob::new(it.text()?).ok()?.compile_matcher()))
        .collect();
    for (whole, file) in origin.under(path) {
        let rest = inside(whole, path)?;
        let names = [whole, rest, rest.rsplit('/').next()?];
        if wanted.is_match(rest) && !excluded.iter().any(|glob| names.iter().any(|name| glob.is_match(name)))
        {
            tree.files.insert(join_relative(&to, rest)?, file.clone());
        }
    }
    tree.local_folders.extend(origin.local_paths(path).map(|local| (to.clone(), local)));
    Some(())
}
