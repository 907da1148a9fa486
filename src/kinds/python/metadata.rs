//! What a wheel or a source package says that it needs. Nothing in it is run.

use std::{
    io::{BufReader, Read},
    sync::LazyLock,
};

use pep508_rs::MarkerTree;
use regex::Regex;

use super::{
    choose::{is_wheel, version_in},
    project::{Requirement, normalise, parse_requirement},
};
use crate::base::{Content, Error, Result};

const FILE_LIMIT: u64 = 16 << 20;
/// How much of a source package is unpacked in search of its files.
const SEARCH_LIMIT: u64 = 8 << 30;
/// What installers build with when a package names no back end.
pub(crate) const USUAL_BACK_END: &str = "setuptools>=40.8.0";
/// A longer `License` is the licence's whole text, and not its name.
const LONGEST_LICENCE: usize = 80;

#[derive(Default)]
pub(super) struct Metadata {
    pub version: String,
    pub licence: Option<String>,
    pub requires_python: Option<String>,
    pub requires: Vec<Requirement>,
    /// Only a source package has any.
    pub build_requires: Vec<Requirement>,
    /// Only building it would tell what it needs.
    pub is_dynamic: bool,
}

impl Metadata {
    /// It blocks.
    pub(super) fn read(file_name: &str, content: Box<dyn Content>) -> Result<Self> {
        if is_wheel(file_name) {
            let [metadata] = from_zip(content, |path| position(path, &[".dist-info/METADATA"]))?;
            return Self::parse(&metadata.ok_or_else(|| Error::failed("it holds no METADATA"))?);
        }
        let wanted = |path: &str| {
            position(path, &["/PKG-INFO", "/pyproject.toml"]).or(is_egg_list(path, file_name).then_some(2))
        };
        let [metadata, project, egg_list] = match file_name.rsplit('.').next() {
            Some("zip") => from_zip(content, wanted)?,
            Some("bz2") => from_tar(bzip2::read::MultiBzDecoder::new(content), wanted)?,
            Some("xz") => from_tar(liblzma::read::XzDecoder::new(content), wanted)?,
            _ => from_tar(flate2::read::MultiGzDecoder::new(content), wanted)?,
        };
        let project: toml::Table = project.unwrap_or_default().parse().map_err(Error::failed)?;
        let named = project.get("build-system").and_then(|table| table.get("requires"));
        let build_requires = match named {
            Some(_) => texts(named).map(lenient).collect::<Result<_>>()?,
            None => vec![lenient(USUAL_BACK_END)?],
        };
        // An archive of a repository has no PKG-INFO.
        let stated = metadata.map_or_else(|| Self::of_project(&project), |text| Self::parse(&text))?;
        let mut metadata = Self { build_requires, ..stated };
        if metadata.requires.is_empty() {
            metadata.requires = parse_egg_list(&egg_list.unwrap_or_default())?;
        }
        Ok(metadata)
    }

    /// From the `[project]` table of `pyproject.toml`.
    fn of_project(file: &toml::Table) -> Result<Self> {
        let Some(project) = file.get("project") else {
            return Ok(Self { is_dynamic: true, ..Self::default() });
        };
        let mut requires: Vec<_> = texts(project.get("dependencies")).map(lenient).collect::<Result<_>>()?;
        for (extra, list) in
            project.get("optional-dependencies").and_then(toml::Value::as_table).into_iter().flatten()
        {
            let Ok(condition) = format!("extra == '{extra}'").parse::<MarkerTree>() else { continue };
            for text in texts(Some(list)) {
                let mut requirement = lenient(text)?;
                requirement.marker.and(condition.clone());
                requires.push(requirement);
            }
        }
        let text = |key| project.get(key).and_then(toml::Value::as_str).map(str::to_owned);
        Ok(Self {
            version: text("version").unwrap_or_default(),
            requires_python: text("requires-python"),
            requires,
            is_dynamic: texts(project.get("dynamic")).any(|field| field.ends_with("dependencies")),
            ..Self::default()
        })
    }

    fn parse(text: &str) -> Result<Self> {
        let unfolded = text.replace("\r\n", "\n").replace("\n ", " ").replace("\n\t", " ");
        let mut metadata = Self::default();
        for line in unfolded.lines().take_while(|line| !line.is_empty()) {
            let Some((name, value)) = line.split_once(':') else { continue };
            let value = value.trim();
            match &name.to_ascii_lowercase()[..] {
                "version" => metadata.version = value.to_owned(),
                "requires-python" => metadata.requires_python = Some(value.to_owned()),
                "requires-dist" => metadata.requires.push(lenient(value)?),
                "license-expression" => metadata.licence = Some(value.to_owned()),
                "license" if (1..=LONGEST_LICENCE).contains(&value.len()) && value != "UNKNOWN" => {
                    metadata.licence.get_or_insert_with(|| value.to_owned());
                }
                "classifier" if value.starts_with("License ::") && metadata.licence.is_none() => {
                    metadata.licence = value.rsplit(":: ").next().map(str::to_owned);
                }
                _ => {}
            }
        }
        Ok(metadata)
    }
}

fn texts(list: Option<&toml::Value>) -> impl Iterator<Item = &str> {
    list.and_then(toml::Value::as_array).into_iter().flatten().filter_map(toml::Value::as_str)
}

/// Old packages have versions such as `>=3.6.*`, which the standard forbids. Then any version will do.
fn lenient(text: &str) -> Result<Requirement> {
    static VERSIONS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^([^;(<>=!~]+)[^;]*").expect("a valid pattern"));
    let parsed = parse_requirement(text).or_else(|_| parse_requirement(&VERSIONS.replace(text, "$1")));
    parsed.map_err(|error| Error::failed(error.about(text)))
}

/// Before version 68.2, setuptools wrote a source package's dependencies only here. A package may also hold the
/// lists of others, for its tests.
fn is_egg_list(path: &str, file_name: &str) -> bool {
    let name = path.strip_suffix(".egg-info/requires.txt").and_then(|folder| folder.rsplit('/').next());
    name.and_then(|name| version_in(&normalise(name).ok()?, file_name)).is_some()
}

/// A heading `[EXTRA:MARKER]`, in which either part may be absent, holds for the lines below it.
fn parse_egg_list(text: &str) -> Result<Vec<Requirement>> {
    let (mut requires, mut condition) = (Vec::new(), String::new());
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(heading) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            condition = match heading.split_once(':') {
                Some(("", marker)) => format!(" ; {marker}"),
                Some((extra, marker)) => format!(" ; extra == '{extra}' and ({marker})"),
                None => format!(" ; extra == '{heading}'"),
            };
        } else {
            requires.push(lenient(&format!("{line}{condition}"))?);
        }
    }
    Ok(requires)
}

/// Which of the `endings` a path has that lies in one of the archive's top folders.
fn position(path: &str, endings: &[&str]) -> Option<usize> {
    let path = path.trim_start_matches("./");
    endings.iter().position(|ending| path.ends_with(ending) && path.matches('/').count() == 1)
}

fn text_of(file: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    file.take(FILE_LIMIT).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// `place_of` says where in the result a path's text goes.
fn from_zip<const N: usize>(
    content: Box<dyn Content>,
    place_of: impl Fn(&str) -> Option<usize>,
) -> Result<[Option<String>; N]> {
    let mut archive = zip::ZipArchive::new(BufReader::new(content)).map_err(Error::failed)?;
    let mut found = [const { None }; N];
    for index in 0..archive.len() {
        let name = archive.name_for_index(index).and_then(Result::ok).unwrap_or_default();
        if let Some(place) = place_of(&name) {
            found[place] = Some(text_of(archive.by_index(index).map_err(Error::failed)?)?);
        }
    }
    Ok(found)
}

fn from_tar<const N: usize>(
    content: impl Read,
    place_of: impl Fn(&str) -> Option<usize>,
) -> Result<[Option<String>; N]> {
    let mut found = [const { None }; N];
    for entry in tar::Archive::new(content.take(SEARCH_LIMIT)).entries()? {
        let entry = entry?;
        if let Some(place) = place_of(&String::from_utf8_lossy(&entry.path_bytes())) {
            found[place] = Some(text_of(entry)?);
        }
        if found.iter().all(Option::is_some) {
            break;
        }
    }
    Ok(found)
}
