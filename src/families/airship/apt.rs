//! Packages and the apt archives that they come from.

use crate::{
    base::{Cause, Digest, Result},
    families::{
        reading::Reader,
        writing::{Mirror, Output, RepositoryForm},
    },
    kinds::{Want, apt::AptRepository},
    text::{
        editor::Intended,
        yaml::{Cursor, Node},
    },
};

/// The `packages` of a versions document.
pub(crate) fn packages(reader: &mut Reader, at: &Cursor) {
    requests(reader, at, ["named", "unnamed"]);
    for entry in at.each_at("repositories").iter().filter(|entry| entry.map().is_some()) {
        repository(reader, entry);
    }
}

/// A section of a HostSystem's `packages`, which has apt's own lines and one list of keys for them all.
pub(crate) fn host_packages(reader: &mut Reader, section: &Cursor) {
    requests(reader, section, ["required", "additional"]);
    let lines = section.each_at("repositories");
    let keys = section.each_at("keys").into_iter().filter(|key| !lines.is_empty() && !key.is_null());
    let keys: Vec<_> = keys.filter_map(|key| reader.text(&key)).map(String::into_bytes).collect();
    for at in &lines {
        line(reader, at, section, &keys);
    }
}

/// The arguments of `apt-get install` that are listed under `keys`.
fn requests(reader: &mut Reader, map: &Cursor, keys: [&str; 2]) {
    for at in keys.iter().flat_map(|key| map.each_at(key)).filter(|at| !at.is_null()) {
        let Some(text) = reader.text(&at) else { continue };
        for argument in text.split_whitespace() {
            match argument.parse() {
                Ok(want) => reader.add_unchanged(&at, Want::Package(want)),
                Err(error) => {
                    reader.report(&at, error.into());
                    break;
                }
            }
        }
    }
}

fn line(reader: &mut Reader, at: &Cursor, section: &Cursor, keys: &[Vec<u8>]) -> Option<()> {
    let text = reader.text(at)?;
    let hint = "write deb [OPTIONS] URL SUITE COMPONENT...";
    let entry = crate::kinds::apt::one_line_entry(&text).unwrap_or_default();
    let url = match (&entry.types.concat()[..], &entry.urls[..], &entry.suites[..]) {
        ("deb", [url], [_]) => url,
        ("deb-src", ..) => {
            reader.doubt(
                at,
                Cause::NotCarried,
                "source packages are not carried, so this line will fail inside the gap",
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
        key_files: Vec::new(),
        place: reader.place(at),
    };
    add(reader, repository, Spelling::Line { line: at.node.clone(), text, section: section.node.clone() });
    Some(())
}

/// A repository in Drydock's form.
pub(crate) fn repository(reader: &mut Reader, at: &Cursor) -> Option<()> {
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
        key_files: Vec::new(),
        place: reader.place(&url_at),
    };
    add(reader, repository, Spelling::Map(at.node.clone()));
    Some(())
}

/// Gives the repository a plain name of its own, unless the same one is known already.
fn add(reader: &mut Reader, mut new: AptRepository, spelling: Spelling) {
    let url = new.url.clone();
    let place = new.place.clone();
    new.url.truncate(url.trim_end_matches('/').len());
    let given =
        if new.name.is_empty() { new.url.split_once("://").map_or("", |(_, rest)| rest) } else { &new.name };
    let plain = given.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "-");
    let plain = format!("{:.80}", plain.trim_start_matches(['.', '-']));
    let same = |known: &&mut AptRepository| {
        let written_there = (&known.place.file, known.place.line) == (&place.file, place.line);
        content(known) == content(&new) && (new.name.is_empty() || known.name == plain || written_there)
    };
    let name = if let Some(known) = reader.findings.declared.apt.archives.iter_mut().find(same) {
        new.keys.retain(|key| !known.keys.contains(key));
        known.keys.append(&mut new.keys);
        known.name.clone()
    } else {
        let taken = |name: &str| {
            reader.findings.declared.apt.archives.iter().any(|known| known.name.eq_ignore_ascii_case(name))
        };
        let hashed = format!("{plain}_{}", Digest::of(&crate::base::to_json(&content(&new))).short());
        let name = if plain.is_empty() || taken(&plain) { hashed } else { plain };
        if !taken(&name) {
            reader.findings.declared.apt.archives.push(AptRepository { name: name.clone(), ..new });
        }
        name
    };
    reader.add_repository(place, Archive { name, url, spelling });
}

fn content(repository: &AptRepository) -> (&str, [&[String]; 3]) {
    (&repository.url, [&repository.suites, &repository.components, &repository.architectures])
}

/// One place that names an archive.
#[derive(Debug)]
struct Archive {
    /// That of its `AptRepository`.
    name: String,
    /// As it is written.
    url: String,
    spelling: Spelling,
}

#[derive(Debug)]
enum Spelling {
    /// A map with `url` and `gpgkey`.
    Map(Node),
    /// A `deb` line, and the map whose `keys` vouch for it.
    Line { line: Node, text: String, section: Node },
}

impl RepositoryForm for Archive {
    fn write(&self, mirror: &Mirror, output: &mut Output) -> Result<()> {
        let Some(archive) = mirror.apt_archive(&self.name, &self.url)? else { return Ok(()) };
        let changes = &mut output.changes;
        match &self.spelling {
            Spelling::Map(map) => {
                changes.put_text(map, "url", &archive.url)?;
                changes.put_text(map, "gpgkey", archive.public_key)
            }
            Spelling::Line { line, text, section } => {
                changes.set(line, &without_trust(&text.replacen(&self.url, &archive.url, 1)))?;
                let keys = section.get("keys").and_then(Node::list).unwrap_or_default();
                if keys.is_empty() {
                    return changes.put(
                        section,
                        "keys",
                        Intended::List(vec![Intended::text(archive.public_key)]),
                    );
                }
                keys.iter().try_for_each(|key| changes.set(key, archive.public_key))
            }
        }
    }
}

/// A `deb` line without the options that name upstream's key or turn checking off.
fn without_trust(line: &str) -> String {
    let Some((options, rest)) =
        line["deb".len()..].trim_start().strip_prefix('[').and_then(|it| it.split_once(']'))
    else {
        return line.to_owned();
    };
    let kept =
        options.split_whitespace().filter(|it| !it.starts_with("signed-by") && !it.starts_with("trusted"));
    match kept.collect::<Vec<_>>().join(" ") {
        kept if kept.is_empty() => format!("deb {}", rest.trim_start()),
        kept => format!("deb [{kept}]{rest}"),
    }
}
