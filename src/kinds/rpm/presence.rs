//! Whether the mirror has the packages and the repositories that a document names.

use super::{
    pins::RpmPin,
    remote::INDEX_PATH,
    request::Want,
    settings::Declared,
    sources::{Repository, Variables},
};
use crate::kinds::presence::{self, Found, FoundRepository, served_paths};

type Inquiry<'a> = presence::Inquiry<'a, Option<RpmPin>, Declared>;

pub(super) fn find(inquiry: &Inquiry, want: &Want) -> Found {
    let was_requested =
        inquiry.releases.iter().copied().flatten().any(|pin| pin.requested.contains(&want.to_string()));
    match want {
        Want::Locked(_) if was_requested => Found::Upstream,
        Want::Locked(file) if is_served(inquiry, &file.url) => Found::At(file.url.clone()),
        Want::Locked(_) => Found::Lacking,
        Want::Named(argument) => Found::here_if(was_requested || is_carried(inquiry, argument)),
    }
}

/// A package may have come as another's dependency.
fn is_carried(inquiry: &Inquiry, argument: &str) -> bool {
    inquiry.releases[0].iter().flat_map(RpmPin::packages).any(|(_, it)| {
        let versioned = format!("{}-{}", it.name, it.version);
        [&it.name, &versioned]
            .iter()
            .any(|name| *name == argument || format!("{name}.{}", it.architecture) == argument)
    })
}

fn is_served(inquiry: &Inquiry, url: &str) -> bool {
    served_paths(url, "rpm").any(|path| inquiry.tree.get(&path).is_some())
}

/// For the architecture of the active release's first repository.
pub(super) fn find_repositories(inquiry: &Inquiry) -> Vec<FoundRepository> {
    let pinned = inquiry.releases[0].iter().flat_map(|pin| pin.repositories.values()).next();
    let architecture = pinned.map_or("x86_64", |repository| &repository.architecture);
    let mut all = Vec::new();
    for file in &inquiry.declared.sources {
        match file.repositories(&Variables::new(), architecture) {
            Ok(repositories) => all.extend(repositories.iter().map(|it| find_repository(inquiry, it))),
            // A rewritten file has no variables left, so this one leads upstream.
            Err(_) => all.extend(file.places().map(|(id, place)| FoundRepository {
                url: id.to_owned(),
                place: place.clone(),
                found: if pinned.is_some() { Found::Upstream } else { Found::Lacking },
            })),
        }
    }
    all
}

fn find_repository(inquiry: &Inquiry, repository: &Repository) -> FoundRepository {
    let origin = repository.origin.without_tokens();
    let url = origin.urls.first().or(origin.mirror_list.as_ref()).cloned().unwrap_or_default();
    let mut pinned = inquiry.releases[0].iter().flat_map(|pin| pin.repositories.values());
    let found = if pinned.any(|pin| pin.origin == origin) {
        Found::Upstream
    } else if is_served(inquiry, &origin.of_file(INDEX_PATH)) {
        Found::At(url.clone())
    } else {
        Found::Lacking
    };
    FoundRepository { url, place: repository.place.clone(), found }
}
