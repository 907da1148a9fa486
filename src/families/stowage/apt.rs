//! `apt`: Debian packages, and apt's own sources files for their archives.

use super::{
    installed::lists,
    shape::{Field, Shape},
};
use crate::{
    base::{Error, Result},
    families::{
        reading::Reader,
        writing::{Mirror, Output, RepositoryForm},
    },
    kinds::{
        Want,
        apt::{self, AptRepository},
    },
    text::{source::Role, yaml::Cursor},
};

pub(super) const SHAPE: Shape = Shape::Map(
    "Debian packages, with all that they depend on",
    &[
        Field::optional(
            "sources",
            Shape::List("The archives", &Shape::Text("apt's .list or .sources file, relative to this file")),
        ),
        Field::optional(
            "packages",
            Shape::List(
                "What the hosts install",
                &Shape::Text("NAME, NAME=VERSION, NAME/SUITE or NAME:ARCH"),
            ),
        ),
        Field::optional(
            "installed",
            Shape::List(
                "What the hosts have",
                &Shape::Text("One host's dpkg status file, or its output of `dpkg-query -W`"),
            ),
        ),
    ],
);

pub(super) fn read(reader: &mut Reader, section: &Cursor) {
    for at in section.each_at("sources") {
        sources_file(reader, &at);
    }
    for at in section.each_at("packages") {
        match reader.text(&at).map(|text| text.parse::<apt::Want>()) {
            Some(Ok(want)) => reader.add_unchanged(&at, Want::Package(want)),
            Some(Err(error)) => reader.report(&at, error.into()),
            None => {}
        }
    }
    let installed = lists(reader, section, apt::Installed::parse, Want::Package);
    reader.findings.declared.apt.installed.extend(installed);
}

fn sources_file(reader: &mut Reader, at: &Cursor) -> Option<()> {
    let path = reader.local_path(at)?;
    let file = reader.include(at, &[path], Role::Attachment)?;
    let source = &reader.inputs.sources[file];
    let mut sources = match apt::parse_sources(&source.bytes, &source.name) {
        Ok(sources) => sources,
        Err(error) => {
            reader.report(at, Error::into(error));
            return None;
        }
    };
    for repository in &mut sources.repositories {
        reader.check_url(at, repository.url.clone(), &["http", "https"])?;
        // A key with an absolute path is this machine's, and is read when the archive is.
        for key in repository.key_files.extract_if(.., |key| !key.starts_with('/')) {
            let path = reader.path_beside(at, source, &key)?;
            let key = reader.include(at, &[path], Role::Attachment)?;
            repository.keys.push(reader.inputs.sources[key].bytes.to_vec());
        }
        apt::declare(&mut reader.findings.declared.apt.archives, repository);
    }
    let form = SourcesFile { file, is_deb822: sources.is_deb822, repositories: sources.repositories };
    reader.add_repository(reader.place(at), form);
    Some(())
}

/// A sources file, which is written anew in the form that it had.
#[derive(Debug)]
struct SourcesFile {
    file: usize,
    is_deb822: bool,
    repositories: Vec<AptRepository>,
}

impl RepositoryForm for SourcesFile {
    fn write(&self, mirror: &Mirror, output: &mut Output) -> Result<()> {
        let mut entries = Vec::new();
        for repository in &self.repositories {
            let Some(archive) = mirror.apt_archive(&repository.name, &repository.url)? else { return Ok(()) };
            entries.push(if self.is_deb822 {
                repository.as_paragraph(&archive.url, archive.public_key)
            } else {
                repository.as_lines(&archive.url)
            });
        }
        output.replaced.insert(self.file, entries.join("\n").into_bytes());
        Ok(())
    }
}
