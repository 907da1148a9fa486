//! Picks one site from a repository that holds several, laid out as `global/`, `type/NAME/` and `site/NAME/`.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::schema::{is_deckhand, kind};
use crate::{
    base::Problem,
    families::reading::{Inputs, Reader},
    text::{
        source::Role,
        yaml::{Cursor, Node},
    },
};

/// The folder that follows the one called `parent`.
fn folder_under<'a>(path: &'a str, parent: &str) -> Option<&'a str> {
    let folders = path.rsplit_once('/')?.0.split('/');
    folders.skip_while(|folder| *folder != parent).nth(1)
}

/// With `--site`, the files of a repository that lie outside the three folders that pegleg reads.
fn outside_the_layers(inputs: Inputs) -> HashSet<usize> {
    const LAYERS: [&str; 3] = ["global/", "type/", "site/"];
    // A stowage.yaml may include anything.
    if inputs.site.is_none() || inputs.roots().any(|root| root.text_at("stowage").is_some()) {
        return HashSet::new();
    }
    let mut repositories = BTreeSet::new();
    for source in inputs.sources.iter().filter(|source| source.roots().any(is_deckhand)) {
        let mut starts = [0].into_iter().chain(source.path.match_indices('/').map(|(slash, _)| slash + 1));
        let layer = starts.find(|&start| LAYERS.iter().any(|layer| source.path[start..].starts_with(layer)));
        repositories.extend(layer.map(|start| &source.path[..start]));
    }
    let is_outside = |index: &usize| {
        let source = &inputs.sources[*index];
        let inside = repositories.iter().find_map(|repository| source.path.strip_prefix(repository));
        let is_elsewhere = inside.is_some_and(|path| !LAYERS.iter().any(|layer| path.starts_with(layer)));
        is_elsewhere && source.is_found && source.role == Role::Document
    };
    (0..inputs.sources.len()).filter(is_outside).collect()
}

/// Says so if a document that `matters` lies where `--site` does not look.
pub(crate) fn mention_strays(reader: &mut Reader, matters: fn(&Node) -> bool) {
    let sources = reader.inputs.sources;
    let outside =
        BTreeSet::from_iter(outside_the_layers(reader.inputs)).into_iter().map(|index| &sources[index]);
    // Every such repository keeps documents for its gate there.
    let strays = outside.filter(|source| !source.path.split('/').any(|part| part == "tools"));
    let mut roots = strays.flat_map(|source| source.roots());
    if let Some(root) = roots.find(|root| is_deckhand(root) && matters(root)) {
        let message =
            "documents outside global/, type/ and site/, such as this one, are no part of the Airship site";
        reader.warn(&Cursor::root(root), message, "to read one, give it by name");
    }
}

/// The files that belong to other sites, to other types of site, or to none.
pub(crate) fn other_sites(inputs: Inputs) -> Result<HashSet<usize>, Box<Problem>> {
    let Inputs { sources, site: chosen, .. } = inputs;
    // By name: the site's folder, and its type.
    let mut defined = BTreeMap::new();
    let outside = outside_the_layers(inputs);
    for source in (0..sources.len()).filter(|index| !outside.contains(index)).map(|index| &sources[index]) {
        for root in source.roots().filter(|root| kind(root) == "SiteDefinition") {
            let named = root.get("metadata").and_then(|metadata| metadata.text_at("name"));
            let folder = source.path.rfind('/').map(|end| &source.path[..=end]);
            let site_type = root.get("data").and_then(|data| data.text_at("site_type"));
            defined
                .extend(folder_under(&source.path, "site").or(named).map(|name| (name, (folder, site_type))));
        }
    }
    let usual = chosen.is_some()
        || defined.values().any(|(folder, _)| folder.is_some_and(|it| folder_under(it, "site").is_some()));
    let by_folder: BTreeMap<_, _> =
        defined.iter().filter_map(|(name, (folder, _))| Some(((*folder)?, *name))).collect();
    let site_of = |path| {
        let own = || str::match_indices(path, '/').find_map(|(end, _)| by_folder.get(&path[..=end]).copied());
        folder_under(path, "site").filter(|_| usual).or_else(own)
    };
    let owners: Vec<_> = sources.iter().map(|source| site_of(&source.path[..])).collect();
    let sites: BTreeSet<_> = owners.iter().flatten().chain(defined.keys()).copied().collect();
    let site = match chosen.or(sites.first().copied().filter(|_| sites.len() == 1)) {
        _ if sites.is_empty() => return Ok(HashSet::new()),
        Some(site) if sites.contains(site) => site,
        _ => {
            let cause = chosen.map_or("the documents hold several Airship sites".to_owned(), |it| {
                format!("there is no site {it:?}")
            });
            let hint = format!("pass --site with one of: {}", Vec::from_iter(sites).join(", "));
            return Err(Box::new(Problem::error(cause).hint(hint)));
        }
    };
    let site_type = defined.get(site).and_then(|(_, site_type)| *site_type);
    let is_other =
        |index: &usize| match (owners[*index], folder_under(&sources[*index].path, "type").zip(site_type)) {
            (Some(owner), _) => owner != site,
            (None, types) => types.is_some_and(|(found, wanted)| found != wanted),
        };
    Ok((0..sources.len()).filter(is_other).chain(outside).collect())
}
