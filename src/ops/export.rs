//! Writes a bundle's or a site's content as a plain folder, or its images as one archive.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use globset::Glob;

use super::{
    addresses::Addresses,
    input::{BundleOrSite, Input, releases_with_whole_history},
    session::Session,
};
use crate::{
    base::{
        Blob, Error, Phase, Result, Store,
        durable::{self, Inputs, Mode},
    },
    export::{Compression, ImageArchive, Layout, keep_runnable, write_folder},
    kinds::{Artifact, Group, Label},
    oci::{ImageRef, Platform},
    release::{Release, Verdict},
    setting::settings,
    site::git_support,
};

settings! {
    pub struct Request {
        #[command(flatten)]
        pub input: Input => group,
        /// A folder, or an archive of images. The name of an archive ends with .tar, .tar.gz or .tar.zst
        #[arg(short, long, value_name = "PATH")]
        pub output: PathBuf => flag_only,
        /// Take only these kinds
        #[arg(long, value_name = "KIND", value_delimiter = ',')]
        pub only: Vec<Group> => flag_only,
        /// Take only the artifacts whose name matches. It may match with or without the version
        #[arg(long, value_name = "GLOB")]
        pub select: Vec<String> => flag_only,
        /// Take only these platforms of each image
        #[arg(long, value_delimiter = ',', value_name = "OS/ARCH")]
        pub platform: Vec<Platform> => flag_only,
        /// A delta's base: its bundles, or a site that holds it
        #[arg(long, value_name = "BUNDLE|SITE")]
        pub base: Vec<PathBuf> => flag_only,
        #[command(flatten)]
        pub addresses: Addresses => group,
    }
}

pub struct Exported {
    pub path: PathBuf,
    pub artifacts: Vec<Artifact>,
    pub files: usize,
    pub size: u64,
    pub verdict: Verdict,
}

pub fn run(session: &Session, request: Request) -> Result<Exported> {
    let request = session.with_file(request)?;
    let content = request.input.open(session)?.content;
    let bases = request.input.open_bases(&request.base)?;
    let mut release = content.active()?;
    let compression = Compression::of(&request.output);
    let mut chosen = choose(&request, &release, compression.is_some())?;
    if let Some(bundle) = content.bundle()
        && chosen.iter().any(|artifact| artifact.kind == Label::Git)
    {
        // A delta's packs leave out the history that its bases have.
        let absent = git_support(&mut release, &releases_with_whole_history(&bases)?);
        if absent > 0 {
            return Err(bundle.base_missing(absent));
        }
    }
    let inputs = inputs(&request, &content, &bases)?;
    let guard = session.guard(&inputs);

    // An address in the settings is for `push`. Images keep upstream's names unless a flag says otherwise.
    let destination = if request.addresses.has_flags() { request.addresses.destination()? } else { None };
    let target =
        destination.map(|it| request.addresses.target(session, Some(&it), release.contents.naming, false));
    let target = target.transpose()?;
    let cache = session.cache()?;
    let supply = content.supply(&bases, None, &cache);
    if compression.is_some() {
        keep_runnable(&mut chosen, &release, &supply)?;
    }
    let names: BTreeSet<_> = chosen.iter().filter(|it| it.kind == Label::Image).map(|it| &it.name).collect();
    let images = release.lock.pins.images.keys().filter(|image| names.contains(&image.to_string()));

    let add = |archive: &mut ImageArchive, image| {
        archive.add(image, &release, &supply, &request.platform, target.as_ref())
    };
    let prepare =
        |blobs: &BTreeSet<Blob>| match (supply.prepare(blobs, &session.progress)?.len(), content.bundle()) {
            (0, _) => Ok(()),
            (lacking, Some(bundle)) => Err(bundle.base_missing(lacking)),
            (lacking, None) => {
                Err(Error::failed(format!("the site lacks {lacking} of its files"))
                    .hint("run `stowage verify`"))
            }
        };
    let mode = match &content {
        BundleOrSite::Bundle(bundle) => Mode::USUAL.within(bundle.mode()?),
        BundleOrSite::Site(site) => {
            site.mode_of(&Vec::from_iter(release.contents.documents.values().copied()))
        }
    };

    let tasks = &session.progress.tasks;
    let _step = tasks.step(Phase::Writing, request.output.display());
    let (files, size) = if let Some(compression) = compression {
        guard.claim(&request.output, "an archive of images", || compression.author(&request.output))?;
        let mut archive = ImageArchive::default();
        for image in images {
            add(&mut archive, image)?;
        }
        prepare(&archive.blobs)?;
        let store = tasks.reading(Phase::Writing, &supply, archive.blobs.iter().copied());
        (1, write_archive(session, &archive, &request.output, compression, mode, &store)?)
    } else {
        let mut layout = Layout::of(&release, &chosen)?;
        for image in images {
            let mut archive = ImageArchive::default();
            add(&mut archive, image)?;
            layout.add_image(image, archive);
        }
        if request.only.is_empty() && request.select.is_empty() {
            layout.add_documents(&release);
        }
        // A pack that no repository has is an empty one.
        let whole = chosen
            .iter()
            .filter(|it| it.kind != Label::Git && (it.kind != Label::Image || request.platform.is_empty()));
        layout.add_rest(&whole.flat_map(|artifact| artifact.blobs.iter().copied()).collect());
        prepare(&layout.blobs())?;
        let store = tasks.reading(Phase::Writing, &supply, layout.blobs());
        write_folder(&layout, &request.output, guard, mode, &store, &session.progress)?
    };
    let verdict = Verdict::of(&release, &*content.store())?;
    Ok(Exported { path: request.output, artifacts: chosen, files, size, verdict })
}

/// A glob that matches nothing is an error: the export would lack what it was meant to name.
fn choose(request: &Request, release: &Release, is_archive: bool) -> Result<Vec<Artifact>> {
    if is_archive && request.only.iter().any(|group| *group != Group::Images) {
        return Err(Error::input("an archive holds only images").hint("name a folder for the rest"));
    }
    let mut all = release.artifacts();
    all.retain(|it| request.only.is_empty() || request.only.contains(&it.kind.group()));
    all.retain(|it| !is_archive || it.kind == Label::Image);
    let mut is_chosen = vec![request.select.is_empty(); all.len()];
    for pattern in &request.select {
        let glob = Glob::new(pattern).map_err(Error::input)?.compile_matcher();
        // `postgres:16` is a name for `docker.io/library/postgres:16`, and `postgres` for all of its tags.
        let has_version = pattern.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
        let image = pattern.parse::<ImageRef>().ok();
        let image = image.map(|image| if has_version { image.to_string() } else { image.name() });
        let matches = |artifact: &Artifact| {
            let bare = match artifact.name.parse::<ImageRef>() {
                Ok(image) if artifact.kind == Label::Image => image.name(),
                _ => artifact.name.rsplit_once(['@', ':']).map_or("", |(bare, _)| bare).to_owned(),
            };
            [&artifact.name, &bare]
                .into_iter()
                .any(|name| glob.is_match(name) || image.as_ref() == Some(name))
        };
        if !all.iter().any(matches) {
            return Err(Error::input(format!("{pattern} matches nothing here"))
                .hint("`stowage inspect` lists the names"));
        }
        for (chosen, artifact) in is_chosen.iter_mut().zip(&all) {
            *chosen |= matches(artifact);
        }
    }
    let chosen: Vec<_> =
        all.into_iter().zip(is_chosen).filter_map(|(it, chosen)| chosen.then_some(it)).collect();
    if chosen.is_empty() {
        return Err(Error::input(if is_archive {
            "there are no images to export"
        } else {
            "there is nothing to export"
        }));
    }
    if release.contents.images_elsewhere && chosen.iter().any(|artifact| artifact.kind == Label::Image) {
        return Err(Error::input("`mirror` made this site, and sent its images straight to a registry")
            .hint("export the other kinds with --only"));
    }
    Ok(chosen)
}

fn inputs(request: &Request, content: &BundleOrSite, bases: &[BundleOrSite]) -> Result<Inputs> {
    let output = std::path::absolute(&request.output)?;
    let mut inputs = Inputs::new(&request.input.trust);
    for each in bases.iter().chain([content]) {
        match each {
            BundleOrSite::Bundle(bundle) => inputs.add(bundle.files()),
            BundleOrSite::Site(site) => {
                if output
                    .ancestors()
                    .any(|folder| durable::identity(folder) == durable::identity(site.folder()))
                {
                    return Err(Error::input(format!("{} lies inside the site", request.output.display()))
                        .hint("choose another place for the output"));
                }
            }
        }
    }
    Ok(inputs)
}

/// Gives its size.
fn write_archive(
    session: &Session,
    archive: &ImageArchive,
    path: &Path,
    compression: Compression,
    mode: Mode,
    store: &dyn Store,
) -> Result<u64> {
    let path = durable::destination(path)?;
    let folder = durable::folder_of(&path);
    fs_err::create_dir_all(folder)?;
    durable::sweep(folder);
    durable::check_space(folder, archive.size())?;
    session.progress.expected.add(archive.size());
    let mut file = durable::temporary_in(folder, mode)?;
    archive.write(&mut file, compression, store, &session.progress)?;
    file.as_file().sync_data()?;
    let size = file.persist(&path).map_err(std::io::Error::from)?.metadata()?.len();
    durable::sync_folder(folder)?;
    Ok(size)
}
