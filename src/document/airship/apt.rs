//! Packages and the apt archives that they come from.

use crate::{
    artifact::{AptRepository, Cause, Digest},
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

/// A section of a HostSystem's `packages`, which has apt's own lines and one list of keys for them all.
pub fn host_packages(reader: &mut Reader, section: &Cursor) {
    for package in [section.each_at("required"), section.each_at("additional")]
        .concat()
        .iter()
        .filter(|at| !at.is_null())
    {
        reader.package(package);
    }
    let lines = section.each_at("repositories");
    let keys = section.each_at("keys").into_iter().filter(|key| !lines.is_empty() && !key.is_null());
    let keys: Vec<_> = keys.filter_map(|key| reader.text(&key)).map(String::into_bytes).collect();
    lines.iter().for_each(|at| _ = line(reader, at, section, &keys));
}

fn line(reader: &mut Reader, at: &Cursor, section: &Cursor, keys: &[Vec<u8>]) -> Option<()> {
    let text = reader.text(at)?;
    let hint = "write deb [OPTIONS] URL SUITE COMPONENT...";
    let entry = crate::apt::one_line_entry(&text).unwrap_or_default();
    let url = match (&entry.types.concat()[..], &entry.urls[..], &entry.suites[..]) {
        ("deb", [url], [_]) => url,
        ("deb-src", ..) => {
            reader.doubt(
                at,
                Cause::NotCarried,
                "source packages are not carried, so this line will fail at the site",
                "delete it",
            );
            return None;
        }
        _ => return reader.error(at, "this is not a line of apt's sources", hint),
    };
    let repository = AptRepository {
        name: String::new(),
        url: reader.check_url(at, url.clone(), &["http", "https"])?,
        suites: entry.suites,
        components: entry.components,
        architectures: entry.architectures,
        keys: keys.to_vec(),
        place: reader.place(at),
    };
    add(reader, repository, AptForm::Line { line: at.node.clone(), text, section: section.node.clone() });
    Some(())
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
    let same = |known: &&mut AptRepository| {
        let written_there = (&known.place.file, known.place.line) == (&place.file, place.line);
        content(known) == content(&new) && (new.name.is_empty() || known.name == plain || written_there)
    };
    let name = if let Some(known) = reader.apt.iter_mut().find(same) {
        new.keys.retain(|key| !known.keys.contains(key));
        known.keys.append(&mut new.keys);
        known.name.clone()
    } else {
        let taken = |name: &str| reader.apt.iter().any(|known| known.name.eq_ignore_ascii_case(name));
        let hashed = format!("{plain}_{}", Digest::of(&crate::lock::to_json(&content(&new))).short());
        let name = if plain.is_empty() || taken(&plain) { hashed } else { plain };
        if !taken(&name) {
            reader.apt.push(AptRepository { name: name.clone(), ..new });
        }
        name
    };
    reader.apt_usages.push(AptUsage { name, url, place, form });
}

fn content(repository: &AptRepository) -> (&str, [&[String]; 3]) {
    (&repository.url, [&repository.suites, &repository.components, &repository.architectures])
}
