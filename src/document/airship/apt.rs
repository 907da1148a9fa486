//! Packages and the apt archives that they come from.

use crate::{
    artifact::{AptRepository, Digest},
    document::{
        reader::Reader,
        usage::{AptForm, AptUsage},
        yaml::Cursor,
    },
};

/// The `packages` of a versions document.
pub fn packages(reader: &mut Reader, at: &Cursor) {
    for package in [at.each_at("named"), at.each_at("unnamed")].concat().iter().filter(|at| !at.is_null()) {
        reader.package(package);
    }
    for entry in at.each_at("repositories").iter().filter(|entry| entry.map().is_some()) {
        repository(reader, entry);
    }
}

/// A repository in Drydock's form.
pub fn repository(reader: &mut Reader, at: &Cursor) -> Option<()> {
    let url_at = reader.required(at, "url")?;
    let url = reader.url(&url_at, &["http", "https"])?;
    let mut distributions = reader.words(at, "distributions");
    distributions.extend(reader.words(at, "distribution"));
    if distributions.is_empty() {
        return reader.error(at, "the repository has no `distributions`", "list its suites, such as [jammy]");
    }
    let subrepos = reader.words(at, "subrepos");
    let suites = distributions.iter().flat_map(|distribution| {
        std::iter::once(distribution.clone())
            .chain(subrepos.iter().map(move |part| format!("{distribution}-{part}")))
    });
    let repository = AptRepository {
        name: reader.optional(at, "name")?.unwrap_or_else(|| at.key().to_owned()),
        url,
        suites: suites.collect(),
        components: reader.words(at, "components"),
        architectures: reader.words(at, "arches"),
        keys: reader.optional(at, "gpgkey")?.into_iter().map(String::into_bytes).collect(),
        place: reader.place(&url_at),
    };
    add(reader, repository, AptForm::Entry(at.node.clone()));
    Some(())
}

/// Gives the repository a plain name of its own, unless the same one is known already.
fn add(reader: &mut Reader, mut new: AptRepository, form: AptForm) {
    let (url, place) = (new.url.clone(), new.place.clone());
    new.url.truncate(url.trim_end_matches('/').len());
    let given =
        if new.name.is_empty() { new.url.split_once("://").map_or("", |(_, rest)| rest) } else { &new.name };
    let plain = given.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "-");
    let plain = format!("{:.80}", plain.trim_start_matches(['.', '-']));
    let content =
        |it: &AptRepository| format!("{:?}", (&it.url, &it.suites, &it.components, &it.architectures));
    let identity = content(&new);
    let name = if let Some(known) = reader.apt.iter_mut().find(|known| {
        known.url == new.url
            && content(known) == identity
            && (new.name.is_empty() || known.name.starts_with(&plain))
    }) {
        new.keys.retain(|key| !known.keys.contains(key));
        known.keys.append(&mut new.keys);
        known.name.clone()
    } else {
        let taken =
            plain.is_empty() || reader.apt.iter().any(|known| known.name.eq_ignore_ascii_case(&plain));
        let name = if taken { format!("{plain}_{}", Digest::of(identity.as_bytes()).short()) } else { plain };
        reader.apt.push(AptRepository { name: name.clone(), ..new });
        name
    };
    reader.apt_usages.push(AptUsage { name, url, place, form });
}
