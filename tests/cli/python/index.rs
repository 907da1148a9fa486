//! A simple index on loopback, with wheels and source packages that are made on the spot.

use std::{
    fs,
    io::{Cursor, Write},
};

use serde_json::json;

use crate::support::*;

pub struct Index {
    pub web: Web,
    /// Ends with `/simple`. The same pages are in JSON under `/json`.
    pub url: String,
    root: Home,
}

/// `file` is the wheel's name, and `fields` are more lines of its METADATA.
pub fn wheel(file: &str, fields: &[&str], payload: &[u8]) -> Vec<u8> {
    let parts: Vec<_> = file.trim_end_matches(".whl").split('-').collect();
    let (name, version, tag) = (parts[0], parts[1], parts[parts.len() - 3..].join("-"));
    let about = format!("{name}-{version}.dist-info");
    let fields: String = fields.iter().map(|line| format!("{line}\n")).collect();
    let mut files = vec![
        (format!("{name}/__init__.py"), format!("FILE = {file:?}\n").into_bytes()),
        (format!("{name}/payload"), payload.to_vec()),
        (
            format!("{about}/METADATA"),
            format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{fields}").into(),
        ),
        (format!("{about}/WHEEL"), format!("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n").into()),
    ];
    let record: String = files.iter().map(|(path, _)| format!("{path},,\n")).collect();
    files.push((format!("{about}/RECORD"), format!("{record}{about}/RECORD,,\n").into()));
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, content) in files {
        zip.start_file(path, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(&content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

impl Index {
    pub fn start() -> Self {
        let root = Home::new();
        let folder = root.path("");
        let web = Web::start(move |asked| {
            let path = percent_encoding::percent_decode_str(&asked.path).decode_utf8_lossy();
            let Some((form, name)) = path.trim_matches('/').split_once('/') else {
                return Answer::new(404, "");
            };
            if form == "files" {
                return fs::read(folder.join(name))
                    .map_or(Answer::new(404, ""), |it| Answer::file(asked, &it));
            }
            let names =
                fs::read_dir(&folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
            let prefix = format!("{}-", name.replace('-', "_"));
            let files = names.filter(|file| name == "all" || file.starts_with(&prefix));
            let files: Vec<_> = files
                .map(|file| (sha256(&fs::read(folder.join(&file)).unwrap())[7..].to_owned(), file))
                .collect();
            if files.is_empty() {
                Answer::new(404, "")
            } else if form == "json" {
                let file = |(hex, file): &(String, String)| json!({ "filename": file, "url": format!("/files/{file}"), "hashes": { "sha256": hex }, "yanked": file.contains("0.9") });
                Answer::new(200, json!({ "files": Vec::from_iter(files.iter().map(file)) }).to_string())
                    .with("content-type", "application/vnd.pypi.simple.v1+json")
            } else {
                let link = |(hex, file): &(String, String)| {
                    format!("<a href=\"../../files/{file}#sha256={hex}\">{file}</a>\n")
                };
                Answer::new(200, files.iter().map(link).collect::<String>()).with("content-type", "text/html")
            }
        });
        Self { url: format!("{}/simple", web.url), web, root }
    }

    /// Gives the file's hash.
    pub fn put(&self, file: &str, content: &[u8]) -> String {
        self.root.write(file, content);
        sha256(content)
    }

    /// `name` is `NAME-VERSION` for a wheel that suits any host, or a wheel's whole name.
    pub fn add(&self, name: &str, fields: &[&str]) -> String {
        let file = if name.ends_with(".whl") { name.to_owned() } else { format!("{name}-py3-none-any.whl") };
        self.put(&file, &wheel(&file, fields, b""))
    }
}

/// The names of the Python files that a lock or a bundle's result lists.
pub fn files_in(result: &serde_json::Value) -> Vec<String> {
    let packages = result["artifacts"].as_array().unwrap().iter().filter(|it| it["kind"] == "python");
    let mut names: Vec<_> =
        packages.map(|it| it["origin"].as_str().unwrap().rsplit('/').next().unwrap().to_owned()).collect();
    names.sort();
    names
}
