//! Reading what Stowage needs from a chart's archive: the metadata and values of it and its subcharts.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read},
};

use serde_json::{Map, Value};

use crate::{
    base::{Error, Result},
    kinds::version,
    text::yaml::yaml_to_json,
};

/// Helm's own limit on an unpacked chart is 100 MiB; a `type: tar` archive may hold a whole repository.
const MOST_UNPACKED: u64 = 4 << 30;
const MOST_KEPT: u64 = 100 << 20;
const DEEPEST: usize = 8;
const KEPT: [&str; 5] = ["Chart.yaml", "values.yaml", "Chart.lock", "requirements.yaml", "requirements.lock"];

pub(crate) struct Chart {
    pub metadata: Map<String, Value>,
    pub values: Option<Vec<u8>>,
    /// Those that it declares and does not hold under `charts/`.
    pub absent: Vec<Dependency>,
}

pub(crate) struct Dependency {
    pub name: String,
    pub version: String,
    pub repository: String,
}

/// The tar inside an archive, which `type: tar` sources give in any of the forms that Armada opens.
pub(crate) fn open<'a>(content: impl Read + 'a) -> Result<tar::Archive<Box<dyn Read + 'a>>> {
    let mut content = BufReader::new(content);
    let plain: Box<dyn Read> = match content.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(content)),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(content))
        }
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(content)),
        _ => Box::new(content),
    };
    Ok(tar::Archive::new(Box::new(plain.take(MOST_UNPACKED))))
}

/// The chart at `subpath`, or with `None` the one in the top folder; then its subcharts.
pub(crate) fn read(content: impl Read, subpath: Option<&str>) -> Result<Vec<Chart>> {
    let mut files = BTreeMap::new();
    collect(Box::new(content), "", 0, &mut files, &mut { MOST_KEPT })?;
    let top = match subpath {
        Some(subpath) => Some(folder(subpath)),
        None => files
            .keys()
            .filter_map(|path| path.strip_suffix("Chart.yaml"))
            .min_by_key(|path| path.len())
            .map(folder),
    };
    let mut charts = Vec::new();
    let top = top.filter(|top| files.contains_key(&format!("{top}Chart.yaml")));
    let absent =
        || Error::missing(format!("it holds no {}Chart.yaml", subpath.map(folder).unwrap_or_default()));
    describe(&top.ok_or_else(absent)?, &files, &mut charts)?;
    Ok(charts)
}

/// With a final slash, unless it is the root.
fn folder(path: &str) -> String {
    path.split('/').filter(|part| !matches!(*part, "" | ".")).map(|part| format!("{part}/")).collect()
}

/// Whether the folder is a chart's `charts/`, and not one of that name among the chart's other files.
fn holds_subcharts(folder: &str) -> bool {
    folder.ends_with("charts/")
        && !folder.split('/').skip(1).any(|name| matches!(name, "files" | "templates" | "tests"))
}

/// A packaged subchart is opened as if it were a folder under `charts/`.
fn collect(
    content: Box<dyn Read + '_>,
    under: &str,
    depth: usize,
    files: &mut BTreeMap<String, Vec<u8>>,
    room: &mut u64,
) -> Result<()> {
    // The cause would quote the file's own bytes as a header.
    let invalid = |_| {
        Error::failed("it is not a whole tar archive")
            .hint("see what the address gives; it may be a sign-in page")
    };
    let mut archive = open(content)?;
    for entry in archive.entries().map_err(invalid)? {
        let mut entry = entry.map_err(invalid)?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let (parent, name) = path.rsplit_once('/').unwrap_or(("", &path));
        let parent = format!("{under}{}", folder(parent));
        if name.ends_with(".tgz")
            && holds_subcharts(&parent[under.len()..])
            && depth < DEEPEST
            && entry.header().entry_type().is_file()
        {
            collect(Box::new(entry), &parent, depth + 1, files, room)?;
        } else if KEPT.contains(&name) {
            *room = room
                .checked_sub(entry.size())
                .ok_or_else(|| Error::failed("its values are over the limit of 100 MiB"))?;
            entry
                .read_to_end(files.entry(format!("{parent}{name}")).insert_entry(Vec::new()).into_mut())
                .map_err(invalid)?;
        }
    }
    // The compressor's own check comes after the tar's end.
    std::io::copy(&mut archive.into_inner(), &mut std::io::sink()).map_err(invalid)?;
    Ok(())
}

fn describe(folder: &str, files: &BTreeMap<String, Vec<u8>>, charts: &mut Vec<Chart>) -> Result<()> {
    let file = |name: &str| files.get(&format!("{folder}{name}"));
    let parsed = |name: &str| {
        let value = file(name).map(|bytes| yaml_to_json(bytes)).transpose();
        value
            .map(|value| as_text(value.unwrap_or_default(), false))
            .map_err(|error| Error::failed(error.about(format!("{folder}{name}"))))
    };
    let metadata = parsed("Chart.yaml")?.as_object().cloned().unwrap_or_default();
    let (own, below) = (charts.len(), format!("{folder}charts/"));
    charts.push(Chart { metadata, values: file("values.yaml").cloned(), absent: Vec::new() });
    let inside = files.range(below.clone()..).map_while(|(path, _)| path.strip_prefix(&below));
    let mut held = Vec::new();
    for name in inside.filter_map(|path| path.strip_suffix("/Chart.yaml")).filter(|name| !name.contains('/'))
    {
        let at = charts.len();
        describe(&format!("{below}{name}/"), files, charts)?;
        held.push(charts[at].metadata.get("name").and_then(Value::as_str).unwrap_or(name).to_owned());
    }
    let listed = |names: [&str; 2]| -> Result<Vec<Dependency>> {
        let mut all = Vec::new();
        for name in names {
            for declared in parsed(name)?["dependencies"].as_array().into_iter().flatten() {
                let [name, version, repository] = ["name", "version", "repository"]
                    .map(|key| declared[key].as_str().unwrap_or_default().to_owned());
                all.push(Dependency { name, version, repository });
            }
        }
        Ok(all)
    };
    // A lock file has exact versions, and may still name what is no longer declared.
    let locked = listed(["Chart.lock", "requirements.lock"])?;
    for mut dependency in listed(["Chart.yaml", "requirements.yaml"])? {
        let fits = |exact: &&Dependency| {
            exact.name == dependency.name
                && version::choose(std::slice::from_ref(&exact.version), &dependency.version).is_ok()
        };
        if let Some(exact) = locked.iter().find(fits) {
            dependency.version.clone_from(&exact.version);
            dependency.repository.clone_from(&exact.repository);
        }
        if !held.contains(&dependency.name) {
            charts[own].absent.push(dependency);
        }
    }
    Ok(())
}

/// Helm reads `appVersion: 7` from YAML as text, and would refuse the number in JSON. Its only other type is the flag.
fn as_text(value: Value, is_flag: bool) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(|item| as_text(item, false)).collect(),
        Value::Object(fields) => {
            let field = |(key, value): (String, Value)| {
                (key.clone(), as_text(value, key == "deprecated" || key == "enabled"))
            };
            fields.into_iter().map(field).collect()
        }
        Value::Number(_) | Value::Bool(_) if !is_flag => value.to_string().into(),
        value => value,
    }
}
