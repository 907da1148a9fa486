//! `git`: whole repositories, or some of their branches and tags.

use super::shape::{Field, Shape};
use crate::{
    families::{
        reading::{Reader, chart_sources::git_location},
        writing::Whole,
    },
    kinds::git::RefSet,
    text::yaml::Cursor,
};

const URL: Shape = Shape::Text("The address that `git clone` takes");
const REFS: Shape = Shape::List(
    "Every branch and tag, by default",
    &Shape::Text("A branch, a tag, a full ref name, a glob of those, or all 40 digits of a commit"),
);

pub(super) const SHAPE: Shape = Shape::List(
    "Git repositories",
    &Shape::Either(&[
        URL,
        Shape::Map("A repository", &[Field::required("url", URL), Field::optional("refs", REFS)]),
    ]),
);

pub(super) fn read(reader: &mut Reader, repositories: &Cursor) {
    for entry in repositories.each() {
        repository(reader, &entry);
    }
}

fn repository(reader: &mut Reader, entry: &Cursor) -> Option<()> {
    let url = entry.at("url").unwrap_or_else(|| entry.clone());
    let location = git_location(reader, &url)?;
    let form = || Whole(url.node.clone());
    let Some(refs) = entry.at("refs") else {
        return reader.add_git_refs(&url, location, &RefSet::all(), form());
    };
    if refs.each().is_empty() {
        return reader.error(&refs, "the list of refs is empty", "leave `refs` out for every branch and tag");
    }
    for at in refs.each() {
        let Some(text) = reader.text(&at) else { continue };
        reader.add_git_revision(&at, location.clone(), RefSet::Matching(text), form());
    }
    Some(())
}
