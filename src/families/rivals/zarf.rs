//! Zarf's `zarf.yaml`.

use super::entries;
use crate::{
    base::{Cause, Error, Result, join_relative},
    families::{
        family::{Claim, Family, Scope},
        kubernetes,
        reading::{Chart, Deployer, Inputs, Reader, chart_sources, strays},
        stowage::{ValuesFile, values_layer},
        writing::{Form, Mirrored, Output, Whole},
    },
    kinds::{Group, git::RefSet},
    text::{
        source::Source,
        yaml::{Cursor, Node},
    },
};

pub(crate) struct Zarf;

impl Family for Zarf {
    fn name(&self) -> &'static str {
        "Zarf"
    }

    fn claims(&self, _: &Source, root: &Node, _: Inputs) -> Claim {
        Claim::Sure.when(matches!(root.text_at("kind"), Some("ZarfPackageConfig" | "ZarfInitConfig")))
    }

    fn scope(&self) -> Scope {
        Scope::Including
    }

    fn read(&self, reader: &mut Reader, documents: &[Cursor]) {
        reader.provenance.features.insert(entries::FEATURE);
        for entry in documents.iter().flat_map(|root| root.each_at("components")) {
            component(reader, &entry);
        }
    }

    fn is_secret(&self, _: &Node) -> bool {
        false
    }
}

fn component(reader: &mut Reader, component: &Cursor) {
    type Read = fn(&mut Reader, &Cursor) -> Option<()>;
    const LISTS: [(&str, Read); 7] = [
        ("images", image),
        ("repos", repository),
        ("charts", installation),
        ("files", file),
        ("dataInjections", file),
        ("manifests", manifests),
        ("imageArchives", image_archive),
    ];
    let creation = component.at("actions").and_then(|actions| actions.at("onCreate"));
    for (key, read) in LISTS {
        for entry in component.each_at(key) {
            // A file that is missing may be one that a command makes.
            if creation.is_some() && matches!(key, "files" | "dataInjections" | "manifests") {
                strays::as_doubts(reader, |reader| {
                    read(reader, &entry);
                });
            } else {
                read(reader, &entry);
            }
        }
    }
    if let Some(at) = component.at("import") {
        import(reader, &at);
    }
    if let Some(at) = creation {
        let message = "these commands are not run, so what they fetch or build is not carried";
        reader.doubt(&at, Cause::Unread, message, "run them first, or name what they fetch");
    }
}

/// The text with its `###ZARF_PKG_TMPL_NAME###` filled from the variables. If one has no value, that is a gap.
fn filled(reader: &mut Reader, at: &Cursor, group: Group) -> Option<String> {
    let written = reader.text(at)?;
    let mut text = String::new();
    for (index, part) in written.split("###").enumerate() {
        if index % 2 == 0 {
            text += part;
            continue;
        }
        let name = part.trim_start_matches("ZARF_PKG_TMPL_").trim_start_matches("ZARF_PKG_VAR_");
        let Some(value) = reader.variable(name) else {
            let (reason, hint) =
                (format!("no value is given for {name}"), format!("pass --var {name}=VALUE"));
            reader.gap(at, group, written.clone(), &reason, &hint);
            return None;
        };
        text += &value;
    }
    Some(text)
}

/// Makes a gap of an entry in which one of `keys` has a placeholder. Only an image's is filled.
fn without_placeholders(reader: &mut Reader, entry: &Cursor, keys: &[&str], group: Group) -> Option<()> {
    let mut values = keys.iter().filter_map(|key| entry.at(key)).chain([entry.clone()]);
    let Some(at) = values.find(|at| at.text().is_some_and(|text| text.contains("###ZARF_"))) else {
        return Some(());
    };
    let name = entry.text_at("name").or(entry.text_at("target")).map_or_else(|| at.path(), str::to_owned);
    reader.gap(
        &at,
        group,
        name,
        "a placeholder of Zarf's is filled only in an image's name",
        "write the value here",
    );
    None
}

fn image(reader: &mut Reader, at: &Cursor) -> Option<()> {
    let text = filled(reader, at, Group::Images)?;
    let image = reader.parse_image(at, &text)?;
    reader.add_image(at, image, Whole(at.node.clone()));
    Some(())
}

fn image_archive(reader: &mut Reader, entry: &Cursor) -> Option<()> {
    for image in entry.each_at("images") {
        let name = reader.text(&image)?;
        let hint = "push it to a registry, and list it under `images`";
        reader.gap(&image, Group::Images, name, "an image is not read from a local archive", hint);
    }
    Some(())
}

/// The location and the reference of `URL[@REF]`.
fn git_address(reader: &mut Reader, at: &Cursor) -> Option<(String, Option<String>)> {
    let text = chart_sources::git_location(reader, at)?;
    let path_start = text.find("://").map_or(0, |scheme| scheme + 3);
    let path_start = path_start + text[path_start..].find('/').unwrap_or(text.len() - path_start);
    Some(match text[path_start..].find('@') {
        Some(mark) => (text[..path_start + mark].to_owned(), Some(text[path_start + mark + 1..].to_owned())),
        None => (text, None),
    })
}

fn repository(reader: &mut Reader, at: &Cursor) -> Option<()> {
    without_placeholders(reader, at, &[], Group::Charts)?;
    let (location, reference) = git_address(reader, at)?;
    let form = GitAddress { scalar: at.node.clone(), reference: reference.clone() };
    let named = reference.map(|name| RefSet::Matching(name.trim_start_matches('+').to_owned()));
    reader.add_git_revision(at, location, named.unwrap_or_else(RefSet::all), form).map(drop)
}

/// `URL[@REF]`. The mirror keeps the names of refs.
#[derive(Debug)]
struct GitAddress {
    scalar: Node,
    reference: Option<String>,
}

impl Form for GitAddress {
    fn write(&self, repository: &Mirrored, output: &mut Output) -> Result<()> {
        let reference = self.reference.as_ref().map(|name| format!("@{name}")).unwrap_or_default();
        output.changes.set(&self.scalar, &(repository.address()? + &reference))
    }
}

/// A chart's `url` in git, which is pinned at its commit.
#[derive(Debug)]
struct GitChart {
    scalar: Node,
    subpath: String,
}

impl Form for GitChart {
    fn write(&self, commit: &Mirrored, output: &mut Output) -> Result<()> {
        let source = commit.git_source(&self.subpath)?;
        if source.is_archive {
            return Err(
                Error::input("zarf.yaml cannot name a chart's archive").hint("leave out --charts tar")
            );
        }
        output.changes.set(&self.scalar, &format!("{}@{}", source.url, source.commit))
    }
}

fn installation(reader: &mut Reader, entry: &Cursor) -> Option<()> {
    without_placeholders(reader, entry, &["url", "version", "localPath", "gitPath"], Group::Charts)?;
    let name = reader.required(entry, "name").and_then(|at| reader.text(&at))?;
    if entry.get("url").is_none() && entry.get("localPath").is_none() {
        let message = format!("these values for {name} are not laid over those of the imported chart");
        reader.doubt(entry, Cause::Unread, message, "if they name an image, list it under `images`");
        return None;
    }
    let layers: Vec<_> = entry.each_at("valuesFiles").iter().map(|at| values_layer(reader, at)).collect();
    let chart = chart(reader, entry, &name)?;
    let release = reader.optional(entry, "releaseName")?.unwrap_or(name);
    let namespace = reader.optional(entry, "namespace")?.filter(|name| !name.contains("###"));
    let (key, layers) = (reader.free_key(&release), layers.into_iter().collect::<Option<_>>()?);
    // Zarf fills variables into the values as it deploys, and the package lists its images anyway.
    ValuesFile { chart, release, namespace, layers }.install(reader, entry, key, Deployer::Assumed)
}

fn chart(reader: &mut Reader, entry: &Cursor, name: &str) -> Option<Chart> {
    let Some(url) = entry.at("url") else {
        let at = entry.at("localPath")?;
        let path = reader.local_path(&at)?;
        return chart_sources::local(reader, &at, &path).map(|(chart, _)| chart);
    };
    let text = reader.text(&url)?;
    if text.starts_with("oci://") {
        return chart_sources::from_oci_address(reader, entry, &url);
    }
    if !text.ends_with(".git") && !text.contains(".git@") && entry.get("gitPath").is_none() {
        let name = reader.optional(entry, "repoName")?.unwrap_or_else(|| name.to_owned());
        return chart_sources::from_repository(reader, entry, &url, name);
    }
    let (location, reference) = git_address(reader, &url)?;
    let reference = match reference {
        Some(reference) => reference,
        None => reader.required(entry, "version").and_then(|at| chart_sources::git_reference(reader, &at))?,
    };
    let subpath = chart_sources::subpath(reader, entry, "gitPath")?;
    let need = reader.add_git(
        &url,
        location,
        reference,
        GitChart { scalar: url.node.clone(), subpath: subpath.clone() },
    );
    need.subpaths.insert(subpath.clone());
    Some(Chart::fetched(need.want.clone(), Some(subpath)))
}

fn file(reader: &mut Reader, entry: &Cursor) -> Option<()> {
    without_placeholders(reader, entry, &["source"], Group::Files)?;
    let source = reader.required(entry, "source")?;
    // With `extractPath` the hash is that of a file inside the download.
    let hash = entry.at("shasum").filter(|_| entry.get("extractPath").is_none());
    let checksum = hash.and_then(|at| reader.text(&at).and_then(|text| reader.checksum(&at, &text)));
    entries::file(reader, &source, checksum)
}

fn manifests(reader: &mut Reader, entry: &Cursor) -> Option<()> {
    for at in entry.each_at("files").into_iter().chain(entry.each_at("kustomizations")) {
        let Some(text) = reader.text(&at) else { continue };
        let is_kustomization = at.list_key() == Some("kustomizations");
        if is_kustomization
            && (text.contains("://") || text.contains("?ref=") || text.starts_with("github.com/"))
        {
            let name =
                text.rsplit('@').next().unwrap_or_default().split('?').next().unwrap_or_default().to_owned();
            reader.gap(
                &at,
                Group::Files,
                name,
                "a remote kustomization is not built",
                "name it in a local one",
            );
        } else if text.contains("://") {
            remote_manifest(reader, &at);
        } else {
            reader.local_path(&at).and_then(|path| reader.include_documents(&at, &path));
        }
    }
    Some(())
}

fn remote_manifest(reader: &mut Reader, at: &Cursor) -> Option<()> {
    without_placeholders(reader, at, &[], Group::Files)?;
    let url = reader.url(at, &["http", "https"])?;
    // Zarf reads what follows an `@` as the file's hash.
    let (url, checksum) =
        match url.rsplit_once('@').filter(|(_, hash)| hash.len() == 64 && !hash.contains('/')) {
            Some((url, hash)) => (url.to_owned(), reader.checksum(at, hash)),
            None => (url, None),
        };
    let import = reader.include_remote(at, &url)?;
    reader.add_file(at, url, RemoteManifest { scalar: at.node.clone(), import }).checksums.extend(checksum);
    if reader.includes.taken.insert(import?) {
        reader.inputs.sources[import?].roots().for_each(|root| kubernetes::read(reader, &Cursor::root(root)));
    }
    Some(())
}

/// A manifest by URL. One that names an image is replaced by a rewritten copy.
#[derive(Debug)]
struct RemoteManifest {
    scalar: Node,
    /// Its index, once it has been fetched.
    import: Option<usize>,
}

impl Form for RemoteManifest {
    fn write(&self, file: &Mirrored, output: &mut Output) -> Result<()> {
        let copy = self.import.and_then(|import| output.rewritten_copy(&self.scalar, import));
        output.changes.set(&self.scalar, &copy.map_or_else(|| file.address(), Ok)?)
    }
}

/// All of a local package is read, whichever of its components is imported.
fn import(reader: &mut Reader, import: &Cursor) -> Option<()> {
    if let Some(at) = import.at("url") {
        let url = reader.url(&at, &["oci"])?;
        let hint = "import its source with `path`";
        reader.gap(&at, Group::Files, url, "a published Zarf package is not opened", hint);
        return None;
    }
    let at = reader.required(import, "path")?;
    let folder = reader.local_path(&at)?;
    reader.include_documents(&at, &join_relative(&folder, "zarf.yaml")?)
}
