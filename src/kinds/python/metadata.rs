//! What a wheel or a source package says that it needs. Nothing in it is run.

use std::{
    io::{BufReader, Read},
    sync::LazyLock,
};

use regex::Regex;

use super::{
    choose::is_wheel,
    project::{Requirement, parse_requirement},
};
use crate::base::{Content, Error, Result};

const FILE_LIMIT: u64 = 16 << 20;
/// How much of a source package is unpacked in search of its two files.
const SEARCH_LIMIT: u64 = 8 << 30;
/// What installers build with when a package names no back end.
const USUAL_BACK_END: &str = "setuptools>=40.8.0";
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
}

impl Metadata {
    /// It blocks.
    pub(super) fn read(file_name: &str, content: Box<dyn Content>) -> Result<Self> {
        if is_wheel(file_name) {
            let [metadata] = from_zip(content, [".dist-info/METADATA"])?;
            return Self::parse(&metadata.ok_or_else(|| Error::failed("it holds no METADATA"))?);
        }
        let wanted = ["/PKG-INFO", "/pyproject.toml"];
        let [metadata, project] = match file_name.rsplit('.').next() {
            Some("zip") => from_zip(content, wanted)?,
            Some("bz2") => from_tar(bzip2::read::MultiBzDecoder::new(content), wanted)?,
            Some("xz") => from_tar(liblzma::read::XzDecoder::new(content), wanted)?,
            _ => from_tar(flate2::read::MultiGzDecoder::new(content), wanted)?,
        };
        let project: toml::Table = project.unwrap_or_default().parse().map_err(Error::failed)?;
        let named = project.get("build-system").and_then(|table| table.get("requires")?.as_array());
        let build_requires = match named {
            Some(all) => all.iter().filter_map(toml::Value::as_str).map(lenient).collect::<Result<_>>()?,
            None => vec![lenient(USUAL_BACK_END)?],
        };
        Ok(Self { build_requires, ..Self::parse(&metadata.unwrap_or_default())? })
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

/// Old packages have versions such as `>=3.6.*`, which the standard forbids. Then any version will do.
fn lenient(text: &str) -> Result<Requirement> {
    static VERSIONS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^([^;(<>=!~]+)[^;]*").expect("a valid pattern"));
    let parsed = parse_requirement(text).or_else(|_| parse_requirement(&VERSIONS.replace(text, "$1")));
    parsed.map_err(|error| Error::failed(error.about(text)))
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

fn from_zip<const N: usize>(content: Box<dyn Content>, endings: [&str; N]) -> Result<[Option<String>; N]> {
    let mut archive = zip::ZipArchive::new(BufReader::new(content)).map_err(Error::failed)?;
    let mut found = [const { None }; N];
    for index in 0..archive.len() {
        let name = archive.name_for_index(index).and_then(Result::ok).unwrap_or_default();
        if let Some(place) = position(&name, &endings) {
            found[place] = Some(text_of(archive.by_index(index).map_err(Error::failed)?)?);
        }
    }
    Ok(found)
}

fn from_tar<const N: usize>(content: impl Read, endings: [&str; N]) -> Result<[Option<String>; N]> {
    let mut found = [const { None }; N];
    for entry in tar::Archive::new(content.take(SEARCH_LIMIT)).entries()? {
        let entry = entry?;
        if let Some(place) = position(&String::from_utf8_lossy(&entry.path_bytes()), &endings) {
            found[place] = Some(text_of(entry)?);
        }
        if found.iter().all(Option::is_some) {
            break;
        }
    }
    Ok(found)
}
