//! `rpm`: rpm packages, and dnf's own `.repo` files for their repositories.

use super::{
    installed::{attached, lists},
    shape::{Field, Shape},
};
use crate::{
    base::Result,
    families::{
        reading::Reader,
        writing::{Mirror, Output, RepositoryForm},
    },
    kinds::{
        Want,
        rpm::{self, Installed, RepoFile},
    },
    text::yaml::Cursor,
};

pub(super) const SHAPE: Shape = Shape::Map(
    "rpm packages, with all that they depend on",
    &[
        Field::optional(
            "sources",
            Shape::List("The repositories", &Shape::Text("A .repo file, relative to this file")),
        ),
        Field::optional(
            "packages",
            Shape::List(
                "What the hosts install",
                &Shape::Text("NAME, NAME-VERSION, NAME.ARCH, @GROUP or @MODULE:STREAM"),
            ),
        ),
        Field::optional(
            "installed",
            Shape::List("What the hosts have", &Shape::Text("A file with one host's output of `rpm -qa`")),
        ),
        Field::optional("variables", Shape::OpenMap("The variables in the .repo files, such as releasever")),
    ],
);

pub(super) fn read(reader: &mut Reader, section: &Cursor) {
    let variables = section.each_at("variables");
    let variables: Vec<_> =
        variables.iter().filter_map(|at| Some((at.key().to_owned(), reader.text(at)?))).collect();
    for at in section.each_at("sources") {
        let Some((file, mut parsed)) = attached(reader, &at, RepoFile::parse) else { continue };
        if parsed.has_token() {
            let message = "an address in this file holds a token, which would travel with the bundle";
            reader.error::<()>(&at, message, "give the file with --rpm-sources instead");
            continue;
        }
        parsed.variables.extend(variables.clone());
        reader.findings.declared.rpm.sources.push(parsed.clone());
        reader.add_repository(reader.place(&at), Sources { file, parsed });
    }
    for at in section.each_at("packages") {
        match reader.text(&at).map(|text| text.parse::<rpm::Want>()) {
            Some(Ok(want)) => reader.add_unchanged(&at, Want::Rpm(want)),
            Some(Err(error)) => reader.report(&at, error.into()),
            None => {}
        }
    }
    let installed = lists(reader, section, Installed::parse, Want::Rpm);
    reader.findings.declared.rpm.installed.extend(installed);
}

/// A `.repo` file, which is written anew.
#[derive(Debug)]
struct Sources {
    file: usize,
    parsed: RepoFile,
}

impl RepositoryForm for Sources {
    fn write(&self, mirror: &Mirror, output: &mut Output) -> Result<()> {
        if let Some(text) = mirror.repo_file(&self.parsed)? {
            output.replaced.insert(self.file, text.into_bytes());
        }
        Ok(())
    }
}
