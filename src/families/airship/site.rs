//! Picks one site from a repository that holds several, laid out as `global/`, `type/NAME/` and `site/NAME/`.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::schema::kind;
use crate::{base::Problem, families::reading::Inputs};

/// The folder that follows the one called `parent`.
fn folder_under<'a>(path: &'a str, parent: &str) -> Option<&'a str> {
    let folders = path.rsplit_once('/')?.0.split('/');
    folders.skip_while(|folder| *folder != parent).nth(1)
}

/// The files that belong to other sites, or to other types of site.
pub(crate) fn other_sites(inputs: Inputs) -> Result<HashSet<usize>, Box<Problem>> {
    let Inputs { sources, site: chosen, .. } = inputs;
    // By name: the site's folder, and its type.
    let mut defined = BTreeMap::new();
    for source in sources {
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
            let cause = chosen.map_or("the documents hold several sites".to_owned(), |it| {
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
    Ok((0..sources.len()).filter(is_other).collect())
}
