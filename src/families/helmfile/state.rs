//! Turns what `helmfile build` prints into plain helmfiles, with one map of values for each release.

use std::path::Path;

use serde_json::{Value as Json, json};

use crate::{
    base::{Error, Result},
    text::{
        editor,
        source::{Role, Source},
        values,
        yaml::{self, Node},
    },
};

/// The first line of a built helmfile goes on with the name of the user's.
const HEADING: &str = "# Built by Stowage from ";

/// What a state needs once its templates and environments are spent.
const KEPT: [&str; 8] = [
    "repositories",
    "helmDefaults",
    "commonLabels",
    "namespace",
    "kubeContext",
    "kubeVersion",
    "apiVersions",
    "hooks",
];

pub(super) fn is_built(source: &Source) -> bool {
    source.written().trim_start_matches('\u{feff}').starts_with(HEADING)
}

pub(super) fn is_built_from(built: &Source, helmfile: &Source) -> bool {
    let first_line = built.written().lines().next().unwrap_or_default();
    let name = first_line.strip_prefix(HEADING);
    name.is_some_and(|name| (built.folder_and_name().0, name) == helmfile.folder_and_name())
}

/// Gives a file beside `helmfile` for each state in `printed`, and the places on disk of all the files that those
/// were built from. `folder` is the real path of the folder that holds `helmfile`.
pub(crate) fn built_states(
    helmfile: &Source,
    folder: &Path,
    printed: &str,
) -> Result<(Vec<Source>, Vec<String>)> {
    let (mut files, mut origins) = (Vec::new(), Vec::new());
    let (_, name) = helmfile.folder_and_name();
    for text in printed.split("---\n#  Source: ").skip(1) {
        let (origin, text) = text.split_once('\n').unwrap_or((text, ""));
        let parsed =
            yaml::parse(text, 0).map_err(|error| Error::from(error).about("what helmfile printed"))?;
        let Some((root, _)) = parsed.first() else { continue };
        let own_folder = Path::new(origin).parent().unwrap_or(folder);
        let state = plain_state(root, &relative(folder, own_folder));
        let number = if files.is_empty() { String::new() } else { format!("-{}", files.len() + 1) };
        let stem = name.trim_end_matches(".gotmpl").trim_end_matches(".yaml").trim_end_matches(".yml");
        let beside =
            |path: &str| format!("{}{stem}.built{number}.yaml", path.strip_suffix(name).unwrap_or_default());
        let text = format!("{HEADING}{name}\n{}", editor::new_file(&state));
        files.push(Source::new(
            beside(&helmfile.name),
            beside(&helmfile.path),
            Role::Document,
            text.into_bytes(),
        ));
        origins.push(origin.to_owned());
    }
    if files.is_empty() {
        return Err(Error::input("helmfile built nothing from it").hint("name its environment with --site"));
    }
    Ok((files, origins))
}

/// The way from one folder to another, with a final slash.
fn relative(from: &Path, to: &Path) -> String {
    let shared = from.components().zip(to.components()).take_while(|(one, other)| one == other).count();
    let down = to.iter().skip(shared).map(|part| format!("{}/", part.to_string_lossy()));
    format!("./{}{}", "../".repeat(from.components().count() - shared), down.collect::<String>())
}

/// `way` leads from where the state will lie to where it was written.
fn plain_state(root: &Node, way: &str) -> Json {
    let built = values::of_node(root);
    let mut state: Json = KEPT.iter().filter_map(|key| Some((*key, built.get(key)?.clone()))).collect();
    let is_enabled = |release: &&Json| match release["condition"].as_str() {
        Some(condition) => {
            values::get(&built["renderedvalues"], &values::keys(condition)) == Some(&json!(true))
        }
        None => true,
    };
    let releases = built["releases"].as_array().into_iter().flatten().filter(is_enabled);
    let releases: Vec<_> =
        releases.map(|release| plain_release(release.clone(), &built["repositories"], way)).collect();
    // helmfile adds every repository that is listed, and only those of the releases move to the mirror.
    if let Some(repositories) = state.get_mut("repositories").and_then(Json::as_array_mut) {
        repositories.retain(|repository| releases.iter().any(|release| is_from(release, repository)));
    }
    state["releases"] = releases.into();
    state
}

fn is_from(release: &Json, repository: &Json) -> bool {
    let start = release["chart"].as_str().and_then(|chart| chart.split_once('/'));
    start.is_some_and(|(name, _)| repository["name"] == name)
}

fn plain_release(mut release: Json, repositories: &Json, way: &str) -> Json {
    let mut merged = json!({});
    for layer in release["values"].as_array().into_iter().flatten().filter(|layer| layer.is_object()) {
        values::merge(&mut merged, layer);
    }
    if let Some(entries) = release.get_mut("set").and_then(Json::as_array_mut) {
        entries.retain(|entry| {
            let name = entry["name"].as_str().filter(|name| !name.contains(['[', '\\']));
            let Some((name, text)) = name.zip(entry["value"].as_str()) else { return true };
            values::set(&mut merged, &values::keys(name), values::set_value(text));
            false
        });
    }
    release["values"] = json!([merged]);

    let chart = release["chart"].as_str().unwrap_or_default().to_owned();
    match repositories.as_array().into_iter().flatten().find(|repository| is_from(&release, repository)) {
        Some(repository) if repository["oci"] == true => {
            let host = repository["url"]
                .as_str()
                .unwrap_or_default()
                .trim_start_matches("oci://")
                .trim_end_matches('/');
            release["chart"] = format!("oci://{host}/{}", chart.split_once('/').unwrap_or_default().1).into();
        }
        None if !chart.contains(':') && !chart.starts_with('/') => {
            release["chart"] = format!("{way}{chart}").into()
        }
        _ => {}
    }
    if let Some(fields) = release.as_object_mut() {
        fields.retain(|key, value| key != "condition" && *value != json!([]));
    }
    release
}
