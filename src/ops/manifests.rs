//! The rewritten documents and node configuration of a run, each with the mode that it is to have.

use crate::base::Doubt;
use std::collections::BTreeSet;
use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
};

use super::{output_folder::OutputFolder, reporter::Event, session::Session};
use crate::{
    base::{Blob, Class, Error, Result, check_relative, durable::Mode},
    bundle::volume_path,
    families::writing::Mirror,
    kinds::{History, Target, image::DISCOVERED},
    oci::Naming,
    plan::{Documents, Plan, rewrite},
    release::Release,
    site::Site,
    text::{kwalify::Schema, source::Role},
};

pub(crate) struct Rewriter {
    /// Where each document goes, under the output folder.
    pub document_paths: Vec<String>,
    /// What the documents must still fit once they are rewritten.
    schema: Option<Schema>,
}

/// A folder of rewritten documents.
pub struct WrittenManifests {
    pub folder: PathBuf,
    /// It differs from `folder` when an incomplete result went beside a complete one.
    pub asked: PathBuf,
    /// The list of the images that were discovered in charts, if there are any.
    pub discovered: Option<PathBuf>,
    /// What installs the charts, when it is run in `folder`.
    pub commands: Vec<String>,
}

/// Rewritten documents and node configuration.
pub(crate) struct Manifests {
    /// By relative path.
    files: BTreeMap<String, Vec<u8>>,
    /// A file with none here is made from a copy that a bundle or a site carries, or that was fetched.
    modes: HashMap<String, Mode>,
    carried: Vec<Blob>,
    incomplete: bool,
    /// For `rewrite`. A run that makes a release has them in its lock.
    pub doubts: BTreeSet<Doubt>,
    commands: Vec<String>,
    pins: History,
}

/// The modes of the documents that were read from this machine, by the paths of their outputs.
fn input_modes(plan: &Plan) -> HashMap<String, Mode> {
    let mut by_name = HashMap::<_, Mode>::new();
    let files = plan.inputs.iter().map(|path| (path.to_string_lossy(), path.as_path()));
    for (name, path) in files.chain([("<stdin>".into(), Path::new("/dev/stdin"))]) {
        let file = path.metadata().ok().filter(|file| file.is_file());
        // What comes through a pipe may have been decrypted for this run alone.
        let mode = file.map_or(Mode::PRIVATE, |file| Mode::of(&file));
        // Two names that are not UTF-8 can read alike.
        by_name.entry(name).and_modify(|other| *other = other.within(mode)).or_insert(mode);
    }
    let mut modes = HashMap::new();
    let mut variables = Mode::USUAL;
    for source in &plan.sources {
        let Some(&mode) = by_name.get(&source.name[..]) else { continue };
        if source.role == Role::Variables {
            variables = variables.within(mode);
        }
        modes.insert(source.path.clone(), mode);
    }
    // A template's loop may be written out as rendered, with the variables' values in it.
    for source in plan.sources.iter().filter(|source| source.template.is_some()) {
        if variables.is_closed_to_others()
            && let Some(mode) = modes.get_mut(&source.path)
        {
            *mode = mode.within(variables);
        }
    }
    modes
}

impl Rewriter {
    pub(crate) fn new(documents: &Documents, schema: Option<Schema>) -> Self {
        Self { document_paths: documents.files().map(|(_, path, _)| path.to_owned()).collect(), schema }
    }

    pub(crate) fn rewrite(
        &self,
        session: &Session,
        plan: &Plan,
        release: &Release,
        target: &Target,
    ) -> Result<Manifests> {
        let mut rewritten = rewrite(plan, &Mirror::new(&release.lock, &release.contents.sealed, target));
        if let Some(schema) = &self.schema {
            for (path, bytes) in &rewritten.files {
                if self.document_paths.contains(path) {
                    rewritten.problems.extend(schema.validate(&format!("{path}, rewritten"), bytes));
                }
            }
        }
        let doubts = plan.doubts(&rewritten.problems);
        rewritten.problems.retain(|problem| problem.doubt.is_none());
        session.stop_on_errors(rewritten.problems, Class::Input, "nothing was written")?;
        if target.naming == Naming::Flat && !release.lock.pins.images.is_empty() {
            session.tell(Event::FlatNames);
        }
        let mut modes = input_modes(plan);
        for (path, origins) in &rewritten.made_from {
            if let Some(mode) =
                origins.iter().filter_map(|origin| modes.get(origin).copied()).reduce(Mode::within)
            {
                modes.insert(path.clone(), mode);
            }
        }
        for (path, text) in release.client_files(target)? {
            modes.insert(path.clone(), Mode::USUAL);
            if rewritten.files.insert(path.clone(), text.into_bytes()).is_some() {
                return Err(Error::input(format!(
                    "a document is named {path}, like a file that Stowage writes beside it"
                )));
            }
        }
        rewritten.files.keys().try_for_each(|path| check_relative(path))?;
        Ok(Manifests {
            files: rewritten.files,
            doubts,
            commands: rewritten.commands,
            modes,
            carried: release.contents.documents.values().copied().collect(),
            incomplete: release.lock.is_incomplete(),
            pins: release.lock.pins.history(),
        })
    }
}

impl Manifests {
    /// Refuses unless every file may be written.
    pub(crate) fn check(&self, folder: &OutputFolder) -> Result<()> {
        self.files.iter().try_for_each(|(path, bytes)| folder.claim(path, Some(bytes)))
    }

    /// For documents that lack a secret, or of which one is lost.
    pub(crate) fn mark_incomplete(&mut self) {
        self.incomplete = true;
    }

    pub(crate) fn is_incomplete(&self) -> bool {
        self.incomplete
    }

    /// The mode for documents that come from this bundle or site: no more open than it is itself.
    pub(crate) fn carried_mode(&self, input: &Path) -> Mode {
        if input.is_dir() {
            return Site::open(input).map_or(Mode::PRIVATE, |site| site.mode_of(&self.carried));
        }
        let file = input.metadata().or_else(|_| volume_path(input, 1).metadata());
        file.map_or(Mode::PRIVATE, |file| Mode::USUAL.within(Mode::of(&file)))
    }

    /// `carried` is the mode of the files that are not made from one on this machine.
    pub(crate) fn write(&self, folder: &OutputFolder, carried: Mode) -> Result<WrittenManifests> {
        let mode = |path: &String| self.modes.get(path).copied().unwrap_or(carried);
        let files: Vec<_> =
            self.files.iter().map(|(path, bytes)| (&path[..], &bytes[..], mode(path))).collect();
        folder.write(&files, !self.incomplete, &self.pins)?;
        Ok(WrittenManifests {
            folder: folder.path().to_owned(),
            asked: folder.asked().to_owned(),
            commands: self.commands.clone(),
            discovered: self.files.contains_key(DISCOVERED).then(|| folder.path().join(DISCOVERED)),
        })
    }
}
