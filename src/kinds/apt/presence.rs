//! Whether the mirror has the packages and the archives that a document names.

use super::{
    path::{archive_path, served_archive, suite_folder},
    pins::AptPin,
    repository::AptRepository,
    request::Want,
    settings::Declared,
};
use crate::kinds::presence::{self, Found, FoundRepository};

type Inquiry<'a> = presence::Inquiry<'a, Option<AptPin>, Declared>;

/// A package may have come as another's dependency.
pub(super) fn find(inquiry: &Inquiry, want: &Want) -> Found {
    let argument = want.to_string();
    let was_requested =
        inquiry.releases.iter().copied().flatten().any(|pin| pin.requested.contains(&argument));
    let mut spellings = inquiry.releases[0].iter().flat_map(AptPin::packages).flat_map(|(_, it)| {
        [it.name.clone(), it.versioned_name(), format!("{}:{}", it.name, it.architecture)]
    });
    Found::here_if(was_requested || spellings.any(|spelling| spelling == argument))
}

pub(super) fn find_archives(inquiry: &Inquiry) -> Vec<FoundRepository> {
    let archives = inquiry.declared.archives.iter();
    archives
        .map(|it| FoundRepository {
            url: it.url.clone(),
            place: it.place.clone(),
            found: find_archive(inquiry, it),
        })
        .collect()
}

fn find_archive(inquiry: &Inquiry, repository: &AptRepository) -> Found {
    let has_suite = |suite: &String| {
        let mut archives = inquiry.releases[0].iter().flat_map(|pin| pin.archives.values());
        archives.any(|archive| archive.url == repository.url && archive.suites.contains_key(suite))
    };
    if repository.suites.iter().all(has_suite) {
        return Found::Redirectable;
    }
    let Some((name, id)) = served_archive(&repository.url) else { return Found::Lacking };
    let serves = |suite: &String| {
        let release = suite_folder(suite).map(|folder| format!("{}/{folder}Release", archive_path(name, id)));
        release.is_ok_and(|path| inquiry.tree.get(&path).is_some())
    };
    if repository.suites.iter().all(serves) { Found::At(repository.url.clone()) } else { Found::Lacking }
}
