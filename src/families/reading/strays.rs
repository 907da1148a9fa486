//! Files that only lie in a folder. A checkout holds much that deploys nothing, so none of them stops a run.

use std::sync::LazyLock;

use regex::Regex;

use super::reader::Reader;
use crate::{
    base::{Cause, Problem},
    text::source::Source,
};

/// Runs `read`. If `source` was found in a folder, the errors that come of it are doubts.
pub(crate) fn tolerate<'a>(reader: &mut Reader<'a>, source: &Source, read: impl FnOnce(&mut Reader<'a>)) {
    let before = reader.findings.problems.len();
    if !source.is_found {
        return read(reader);
    }
    as_doubts(reader, read);
    if serves_a_tool(source) {
        reader.findings.problems.truncate(before);
    }
}

/// Runs `read`, and makes doubts of its errors.
pub(crate) fn as_doubts<'a>(reader: &mut Reader<'a>, read: impl FnOnce(&mut Reader<'a>)) {
    let before = reader.findings.problems.len();
    read(reader);
    for problem in reader.findings.problems[before..].iter_mut().filter(|problem| problem.is_error()) {
        *problem = as_doubt(problem);
    }
}

/// What is to be said of a found file that cannot be parsed.
pub(crate) fn unparsed(source: &Source, error: &Problem) -> Option<Problem> {
    static TELLING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)image|chart|repo|registr|package|apiVersion|://|[\w.]/[\w.-]+:\w")
            .expect("a valid pattern")
    });
    // Text in another encoding cannot be searched.
    let may_matter = source.bytes.text().is_none_or(|text| TELLING.is_match(text));
    (may_matter && !serves_a_tool(source)).then(|| as_doubt(error))
}

/// Whether a value looks like an image with its tag, or like something to download.
pub(crate) fn looks_like_a_reference(text: &str) -> bool {
    static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
        let image = r"[a-z0-9-]+(\.[a-z0-9-]+)+(:\d+)?/[a-z0-9._/-]+(:\w[\w.-]*|@sha256:[0-9a-f]{64})";
        let download = r"(oci|docker)://[!-~]+|git@[!-~]+:[!-~]+|https?://[!-~]+\.(git|tgz|tar(\.\w+)?|zip|iso|img|qcow2|raw|deb|rpm|whl|jar)";
        Regex::new(&format!("(?-u)^({image}|{download})$")).expect("a valid pattern")
    });
    SHAPE.is_match(text.trim())
}

/// Whether the file is a template of helm's, wherever it lies.
pub(crate) fn is_go_template(source: &Source) -> bool {
    has_helm_expression(source.written())
}

pub(super) fn has_helm_expression(text: &str) -> bool {
    text.contains("{{") && [".Values.", ".Release.", ".Chart."].iter().any(|name| text.contains(name))
}

fn as_doubt(error: &Problem) -> Problem {
    let doubt = Problem::doubt(Cause::Unread, format!("{}; what it may name is not carried", error.message));
    Problem { place: error.place.clone(), hint: error.hint.clone(), ..doubt }
}

/// The files of CI services and of developers' tools, where they are not hidden.
fn serves_a_tool(source: &Source) -> bool {
    const STEMS: &[&str] = &[
        "appveyor",
        "azure-pipelines",
        "bitbucket-pipelines",
        "buildspec",
        "cloudbuild",
        "codecov",
        "goreleaser",
        "mkdocs",
        "pnpm-lock",
        "Taskfile",
        "zuul",
    ];
    let (folder, name) = source.folder_and_name();
    STEMS.contains(&name.split('.').next().unwrap_or(name))
        || folder.split('/').any(|part| part == "zuul.d" || part == "node_modules")
}
