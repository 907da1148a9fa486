//! The mirror's simple indexes, and the settings that point pip and uv at them.

use std::collections::BTreeMap;

use html_escape::encode_double_quoted_attribute as escape;

use super::pins::{FilePin, Pins, index_path, links_path};
use crate::{
    base::{Result, encode_path},
    kinds::{
        kind::ClientFiles,
        target::Target,
        tree::{Served, Tree},
    },
};

/// By path, so that a file is listed once.
type Files<'a> = BTreeMap<String, &'a FilePin>;

/// An index lists the files of every release, since a lock names its version and must go on working.
pub(super) fn publish<'a>(releases: impl Iterator<Item = &'a Pins>, tree: &mut Tree) {
    let mut indexes = BTreeMap::<Option<&str>, BTreeMap<&str, Files>>::new();
    for package in releases.flat_map(|pins| pins.packages.values()) {
        for file in &package.files {
            tree.add(file.path(), Served::blob(file.blob));
            let files = indexes.entry(file.index.as_deref()).or_default().entry(&package.name).or_default();
            files.entry(file.path()).or_insert(file);
        }
    }
    for (folder, projects) in &indexes {
        let index = index_path(*folder);
        let project_link = |name: &&str| format!("<a href=\"{0}/\">{0}</a><br>\n", escape(name));
        tree.add_index(&index, "index.html", page(projects.keys().map(project_link).collect()));
        for (name, files) in projects {
            let project = format!("{index}/{name}");
            tree.add_index(&project, "index.html", page(file_links(&project, files)));
        }
        if let Some(folder) = folder {
            tree.add(
                links_path(folder),
                page(projects.values().map(|files| file_links(&index, files)).collect()),
            );
        }
    }
}

/// The links are relative to the page's `folder`, so they hold at any address.
fn file_links(folder: &str, files: &Files) -> String {
    let top = "../".repeat(folder.split('/').count());
    let mut links = String::new();
    for (path, file) in files {
        links += &format!("<a href=\"{top}{}#sha256={}\"", encode_path(path), file.blob.digest.hex());
        for (name, value) in [("requires-python", &file.requires_python), ("yanked", &file.yanked)] {
            if let Some(value) = value {
                links += &format!(" data-{name}=\"{}\"", escape(value));
            }
        }
        links += &format!(">{}</a><br>\n", escape(&file.name));
    }
    links
}

fn page(links: String) -> Served {
    let head = "<meta name=\"pypi:repository-version\" content=\"1.0\"><title>Python packages</title>";
    let html = format!("<!DOCTYPE html>\n<html><head>{head}</head><body>\n{links}</body></html>\n");
    Served::generated(html, "text/html; charset=utf-8")
}

pub(super) fn client_files(target: &Target) -> Result<ClientFiles> {
    let index = target.url(&index_path(None))?;
    let mut pip =
        format!("# Goes in /etc/pip.conf, or where PIP_CONFIG_FILE points.\n[global]\nindex-url = {index}\n");
    if let Some(rest) = index.strip_prefix("http://") {
        pip += &format!("trusted-host = {}\n", rest.split('/').next().unwrap_or(rest));
    }
    let uv = format!(
        "# Goes in /etc/uv/uv.toml, or where UV_CONFIG_FILE points.\n[[index]]\nurl = {}\ndefault = true\n",
        serde_json::Value::from(index)
    );
    Ok([("node/pip.conf".to_owned(), pip), ("node/uv.toml".to_owned(), uv)].into())
}
