//! The rewritten documents and node configuration of a run, each with the mode that it is to have.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use super::{output_folder::OutputFolder, partial, session::Session};
pub use crate::durable::Inputs;
use crate::{
    artifact::Blob,
    bundle::volume_path,
    catalog::Release,
    document::{Plan, kwalify::Schema, source::Role},
    durable::{Guard, Mode},
    error::{Error, Result},
    layout::{Naming, Target, check_relative},
    node,
    rewrite::rewrite,
    site::Site,
};

impl Session {
    pub fn guard<'a>(&self, inputs: &'a Inputs) -> Guard<'a> {
        Guard { inputs, force: self.force() }
    }
}

#[derive(Default)]
pub struct Rewriter {
    /// From `--schema`, with the paths of the documents that it governs.
    pub schema: Option<(Schema, Vec<String>)>,
}

/// Rewritten documents and node configuration.
pub struct Manifests {
    /// By relative path.
    files: BTreeMap<String, Vec<u8>>,
    /// A file with none here is made from a copy that a bundle or a site carries, or that was fetched.
    modes: HashMap<String, Mode>,
    carried: Vec<Blob>,
    incomplete: bool,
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
    pub fn rewrite(
        &self,
        session: &Session,
        plan: &Plan,
        release: &Release,
        target: &Target,
    ) -> Result<Manifests> {
        let mut rewritten = rewrite(plan, &release.lock, release.contents.apt.as_ref(), target);
        if let Some((schema, paths)) = &self.schema {
            let governed = rewritten.files.iter().filter(|(path, _)| paths.contains(path));
            rewritten.problems.extend(
                governed.flat_map(|(path, bytes)| schema.validate(&format!("{path}, rewritten"), bytes)),
            );
        }
        session.refuse_if_wrong(rewritten.problems, "nothing was written")?;
        if target.naming == Naming::Flat && !release.lock.images.is_empty() {
            session
                .console
                .say("note: containerd cannot be configured for flat names, so no hosts.toml is written for the original hosts");
        }
        let mut modes = input_modes(plan);
        for (path, text) in node::files(release, target)? {
            modes.insert(path.clone(), Mode::USUAL);
            if rewritten.files.insert(path.clone(), text.into_bytes()).is_some() {
                return Err(Error::input(format!(
                    "a document is named {path}, like a file that Stowage writes beside it"
                )));
            }
        }
        rewritten.files.keys().try_for_each(|path| check_relative(path))?;
        let lacks_secret = plan
            .sources
            .iter()
            .any(|source| rewritten.files.contains_key(&format!("{}.incomplete", source.path)));
        Ok(Manifests {
            files: rewritten.files,
            modes,
            carried: release.contents.documents.values().copied().collect(),
            incomplete: lacks_secret || partial::is_incomplete(&release.lock),
        })
    }
}

impl Manifests {
    /// Refuses unless every file may be written.
    pub fn check(&self, folder: &OutputFolder) -> Result<()> {
        self.files.iter().try_for_each(|(path, bytes)| folder.claim(path, Some(bytes)))
    }

    /// For a run that reads a bundle or a site, which is the last of its `inputs`.
    pub fn write(&self, session: &Session, asked: &Path, inputs: &Inputs) -> Result<()> {
        let carried = inputs.paths().last().map_or(Mode::PRIVATE, |holder| self.carried_mode(holder));
        let folder = OutputFolder::for_result(asked, self.incomplete, session.guard(inputs))?;
        self.write_into(session, &folder, carried)?;
        session.tell_if_beside(asked, folder.path());
        Ok(())
    }

    fn carried_mode(&self, holder: &Path) -> Mode {
        if holder.is_dir() {
            return Site::open(holder).map_or(Mode::PRIVATE, |site| site.mode_of(&self.carried));
        }
        let file = holder.metadata().or_else(|_| volume_path(holder, 1).metadata());
        file.map_or(Mode::PRIVATE, |file| Mode::USUAL.within(Mode::of(&file)))
    }

    /// `carried` is the mode of the files that are not made from one on this machine.
    pub fn write_into(&self, session: &Session, folder: &OutputFolder, carried: Mode) -> Result<()> {
        let mode = |path: &String| self.modes.get(path).copied().unwrap_or(carried);
        let files: Vec<_> =
            self.files.iter().map(|(path, bytes)| (&path[..], &bytes[..], mode(path))).collect();
        folder.write(&files, !self.incomplete)?;
        let folder = folder.path();
        session.console.record("manifests", folder.to_string_lossy());
        session.console.print(format!("rewritten documents: {}", folder.display()));
        if self.files.contains_key(node::DISCOVERED) {
            let (list, configuration) = (folder.join(node::DISCOVERED), folder.join("node"));
            session.console.print(format!(
                "no document points at the discovered images: set them in the charts' values as {} lists, or give the nodes the configuration in {}",
                list.display(),
                configuration.display(),
            ));
        }
        Ok(())
    }
}
