//! The packages that `rpms.lock.yaml` names by URL. Upstream's index may have moved on, so their records are made
//! from the packages' own headers.

use std::{collections::BTreeSet, fmt::Write, io::BufReader};

use futures_util::future::join_all;
use quick_xml::escape::escape;

use super::{
    dependency::{EQUAL, GREATER, LESS, OPERATORS, Version},
    header::{Header, Start},
    index::Metadata,
    modules::Modules,
    pins::{Origin, PackagePin, RepositoryPin},
    remote::Remote,
    request::{Locked, Want},
    scope::Scope,
    signature::vendor_keys,
    sources::{Repository, USUAL_PRIORITY},
};
use crate::{
    base::{Blob, Error, Result, Store, blocking},
    kinds::{
        label::Label,
        need::{Failure, Need, Trouble},
    },
    net::HostPolicy,
};

/// Each list of relations, with the tags of its names, flags and versions.
const RELATIONS: [(&str, [u32; 3]); 8] = [
    ("provides", [1047, 1112, 1113]),
    ("requires", [1049, 1048, 1050]),
    ("conflicts", [1054, 1053, 1055]),
    ("obsoletes", [1090, 1114, 1115]),
    ("recommends", [5046, 5048, 5047]),
    ("suggests", [5049, 5051, 5050]),
    ("supplements", [5052, 5054, 5053]),
    ("enhances", [5055, 5057, 5056]),
];
/// The flags of what a script needs while the package is being installed.
const BEFORE_INSTALL: u32 = 1 << 6 | 1 << 9 | 1 << 10;

const SUMMARY: u32 = 1004;
const DESCRIPTION: u32 = 1005;
const BUILD_TIME: u32 = 1006;
const INSTALLED_SIZE: u32 = 1009;
const VENDOR: u32 = 1011;
const LICENSE: u32 = 1014;
const SOURCE: u32 = 1044;
const FILE_FOLDERS: u32 = 1116;
const FILE_NAMES: u32 = 1117;
const FOLDERS: u32 = 1118;

/// Adds each package to the repository of its `repoid`, and gives the URLs of those that were pinned.
pub(super) async fn add(
    scope: &Scope<'_>,
    needs: &[&Need<Want>],
    repositories: &mut Vec<RepositoryPin>,
    trouble: &mut Trouble,
) -> Vec<String> {
    let files = needs.iter().filter_map(|need| match &need.want {
        Want::Locked(file) => Some((file, *need)),
        Want::Named(_) => None,
    });
    let mut files: Vec<_> = files.collect();
    files.sort_by_key(|(file, _)| (&file.repository, &file.architecture));
    let mut pinned = Vec::new();
    for group in
        files.chunk_by(|(a, _), (b, _)| (&a.repository, &a.architecture) == (&b.repository, &b.architecture))
    {
        let results = match add_group(scope, group, repositories).await {
            Ok(results) => results,
            Err(error) => vec![Err(error); group.len()],
        };
        for ((file, need), result) in group.iter().zip(results) {
            match result {
                Ok(()) => pinned.push(file.url.clone()),
                Err(error) => trouble.failures.push(Failure::of(Label::Rpm, need, error)),
            }
        }
    }
    // The paths that these packages need were not known when the others were chosen.
    let required: BTreeSet<_> =
        repositories.iter().flat_map(|it| &it.packages).flat_map(required_paths).collect();
    for package in repositories.iter_mut().flat_map(|it| &mut it.packages).filter(|_| !pinned.is_empty()) {
        let own = super::index::paths_in(&package.files).filter(|path| required.contains(&**path));
        package.required_paths.extend(own.map(String::from).collect::<Vec<_>>());
    }
    pinned
}

fn required_paths(package: &PackagePin) -> Vec<String> {
    let mut paths = Vec::new();
    for dependency in super::package::Relations::parse(&package.record).iter().flat_map(|it| &it.requires) {
        dependency.each(&mut |it| paths.extend(it.name.starts_with('/').then(|| it.name.clone())));
    }
    paths
}

/// The files are all of one repository. Gives what became of each.
async fn add_group(
    scope: &Scope<'_>,
    files: &[(&Locked, &Need<Want>)],
    repositories: &mut Vec<RepositoryPin>,
) -> Result<Vec<Result<()>>> {
    let Locked { repository: id, architecture, .. } = files[0].0;
    let declared: Option<Repository> = scope.repositories(architecture)?.into_iter().find(|it| it.id == *id);
    let (origin, tls) =
        (Origin::default(), declared.as_ref().map_or_else(HostPolicy::default, |it| it.tls.clone()));
    let remote = Remote {
        upstream: scope.upstream,
        connections: &scope.options.connections,
        origin: &origin,
        tls: &tls,
    };
    let sources = declared.as_ref().map_or(&[][..], |it| &it.keys);
    let keys = vendor_keys(remote, sources, &scope.options.keyrings).await;
    let keys = keys.map_err(|error| {
        error
            .about(format!("the repository {id}"))
            .hint("give its .repo file with --rpm-sources, or its key with --rpm-keyring")
    })?;

    let mut modules = Vec::new();
    let is_its = |file: &Locked| (&file.repository, &file.architecture) == (id, architecture);
    for metadata in scope.declared.modules.iter().filter(|it| is_its(&it.file)) {
        let blob =
            remote.file(&metadata.file.url, &metadata.checksum.iter().cloned().collect(), None).await?;
        let (file, cache) =
            (Metadata { href: metadata.file.url.clone(), blob }, scope.upstream.cache.clone());
        modules.push(blocking(move || Modules::read(&file, &cache)).await?);
    }
    let packages = join_all(files.iter().map(|(file, need)| pin(remote, &file.url, need))).await;

    let known = repositories.iter().position(|it| (&it.id, &it.architecture) == (id, architecture));
    let place = known.unwrap_or_else(|| {
        let (id, architecture) = (id.clone(), architecture.clone());
        repositories.push(RepositoryPin {
            id,
            architecture,
            priority: USUAL_PRIORITY,
            keys,
            ..RepositoryPin::default()
        });
        repositories.len() - 1
    });
    let repository = &mut repositories[place];
    let mut results = Vec::new();
    for package in packages {
        results.push(package.map(|package| {
            repository.packages.retain(|other| other.blob != package.blob || other.href.contains("://"));
            repository.packages.push(package);
        }));
    }
    repository.packages.sort_by_cached_key(PackagePin::path);
    let carried: BTreeSet<_> = repository.packages.iter().map(PackagePin::nevra).collect();
    for Modules { mut builds, defaults } in modules {
        builds.retain(|build| build.packages.iter().any(|package| carried.contains(package)));
        let defaults = defaults.iter().filter(|it| builds.iter().any(|build| build.module == it.module));
        for document in builds.iter().map(|build| &build.document).chain(defaults.map(|it| &it.document)) {
            if !repository.modules.contains(document) {
                repository.modules.push(document.clone());
            }
        }
    }
    Ok(results)
}

async fn pin(remote: Remote<'_>, url: &str, need: &Need<Want>) -> Result<PackagePin> {
    let blob = remote.file(url, &need.checksums, None).await?;
    let (cache, url) = (remote.upstream.cache.clone(), url.to_owned());
    blocking(move || {
        let Start { header, .. } = Start::read(&mut BufReader::new(cache.open(blob)?))?;
        let (record, files) = records(&header, blob).map_err(Error::failed)?;
        Ok(PackagePin::new(&header.nevra(), url, blob, record, files))
    })
    .await
}

/// The package's records in a primary index and in the file lists.
fn records(header: &Header, blob: Blob) -> Result<(String, String), std::fmt::Error> {
    // XML cannot hold control characters, even escaped.
    let safe = |text: &str| escape(text.replace(|c: char| c.is_control() && c != '\n', " ")).into_owned();
    let attributes = |Version { epoch, version, release }: &Version| {
        let release = if release.is_empty() { String::new() } else { format!(r#" rel="{}""#, safe(release)) };
        format!(r#"epoch="{epoch}" ver="{}"{release}"#, safe(version))
    };
    let (nevra, hash) = (header.nevra(), blob.digest.hex());
    let (name, architecture, version) =
        (safe(&nevra.name), safe(&nevra.architecture), attributes(&nevra.version));
    let [summary, description, vendor, license, source] =
        [SUMMARY, DESCRIPTION, VENDOR, LICENSE, SOURCE].map(|tag| safe(&header.text(tag)));
    let (built, size, installed) = (header.number(BUILD_TIME), blob.size, header.number(INSTALLED_SIZE));
    let mut record = format!(
        r#"<package type="rpm"><name>{name}</name><arch>{architecture}</arch><version {version}/>
<checksum type="sha256" pkgid="YES">{hash}</checksum><summary>{summary}</summary><description>{description}</description>
<time file="{built}" build="{built}"/><size package="{size}" installed="{installed}"/><location href=""/>
<format><rpm:license>{license}</rpm:license><rpm:vendor>{vendor}</rpm:vendor><rpm:sourcerpm>{source}</rpm:sourcerpm>"#
    );
    for (list, [names, flags, versions]) in RELATIONS {
        write!(record, "\n<rpm:{list}>")?;
        let entries =
            header.texts(names).into_iter().zip(header.numbers(flags, 4)).zip(header.texts(versions));
        for ((name, flags), version) in entries.filter(|((name, _), _)| !name.starts_with("rpmlib(")) {
            write!(record, r#"<rpm:entry name="{}""#, safe(&name))?;
            if let Some((.., operator)) = OPERATORS.iter().find(|it| it.0 == flags & (LESS | GREATER | EQUAL))
            {
                write!(record, r#" flags="{operator}" {}"#, attributes(&Version::parse(&version)))?;
            }
            record += if list == "requires" && flags & BEFORE_INSTALL != 0 { r#" pre="1"/>"# } else { "/>" };
        }
        write!(record, "</rpm:{list}>")?;
    }
    let mut files =
        format!(r#"<package pkgid="{hash}" name="{name}" arch="{architecture}"><version {version}/>"#);
    let folders = header.texts(FOLDERS);
    for (name, folder) in header.texts(FILE_NAMES).iter().zip(header.numbers(FILE_FOLDERS, 4)) {
        let path = format!("{}{name}", folders.get(folder as usize).map_or("", String::as_str));
        let element = format!("\n<file>{}</file>", safe(&path));
        // Clients expect these in the primary index.
        if path.starts_with("/etc/") || path.contains("bin/") {
            record += &element;
        }
        files += &element;
    }
    Ok((record + "</format></package>", files + "</package>"))
}
