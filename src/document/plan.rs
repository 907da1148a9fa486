//! Tells each document's kind, and has the right reader read it.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use super::{
    Documents, airship,
    carried::Needed,
    compose, fleet, kubernetes,
    reader::Reader,
    source::{Format, Role, Source},
    tosca,
    usage::{AptUsage, Usage},
    values,
    yaml::Cursor,
};
use crate::{
    artifact::{AptRepository, Need, Place, Problem, SecretUrl},
    lock::Doubt,
};

/// What the documents name, and what is wrong with them.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Distinct and sorted.
    pub needs: Vec<Need>,
    pub apt: Vec<AptRepository>,
    pub problems: Vec<Problem>,
    /// The URLs that were written with a token, by their form without it.
    pub tokens: BTreeMap<String, SecretUrl>,
    /// Remote imports that have not been supplied yet. Each is also a need.
    pub imports: BTreeSet<String>,
    /// The local files that templates import or name, by relative path. They travel with the documents.
    pub attached: BTreeMap<String, Vec<Place>>,
    /// The files that `ignore` left unread, and as `FILE#PATH` the values.
    pub ignored: Vec<String>,
    /// Every local file that was read.
    pub inputs: Vec<PathBuf>,
    pub(crate) sources: Vec<Arc<Source>>,
    pub(crate) usages: Vec<Usage>,
    pub(crate) apt_usages: Vec<AptUsage>,
    pub(super) needed: Needed,
}

impl Plan {
    /// The doubts among the problems, as a lock keeps them.
    pub fn doubts<'a>(&self, problems: impl IntoIterator<Item = &'a Problem>) -> BTreeSet<Doubt> {
        let paths: BTreeMap<_, _> = self.sources.iter().map(|source| (&source.name, &source.path)).collect();
        let mut doubts = BTreeSet::new();
        for problem in problems {
            let Some(cause) = problem.doubt else { continue };
            // A place outside the documents, as in an apt sources file, has no relative path.
            let place = problem
                .place
                .clone()
                .and_then(|place| Some(Place { file: (*paths.get(&place.file)?).clone(), ..place }));
            doubts.insert(Doubt { cause, place, message: problem.message.clone() });
        }
        doubts
    }
}

impl Documents {
    /// Uses neither the network nor the disk.
    pub fn plan(&self) -> Plan {
        let mut plan = self.read();
        if !plan.problems.iter().any(Problem::is_error) {
            plan.prove_carried(&self.variables);
            plan.prune_fields();
        }
        plan.problems.extend(self.gaps.iter().cloned());
        plan
    }

    /// What the documents name, with no thought of what a bundle would keep of them.
    pub fn read(&self) -> Plan {
        let mut reader = Reader::new(self);
        let templates = tosca::read(&mut reader);
        let elsewhere = airship::other_sites(&mut reader);
        let mut deckhand = Vec::new();
        for (index, source) in self.sources.iter().enumerate().filter(|(index, _)| !elsewhere.contains(index))
        {
            let is_template = templates.visited.contains(&index);
            // A playbook that a template names may lie in the folder that was given.
            if !is_template && templates.attached.contains_key(&source.path) {
                continue;
            }
            reader.problems.extend(source.problem.clone());
            if source.role != Role::Document || is_template {
                continue;
            }
            if source.documents.is_empty() && source.problem.is_none() {
                reader
                    .problems
                    .push(Problem::warning("the file holds no document").at(source.place(0, String::new())));
            }
            for root in source.roots().map(Cursor::root) {
                if source.format == Format::ImageList {
                    root.each().iter().for_each(|line| _ = reader.image(line));
                } else if airship::is_deckhand(&root) {
                    deckhand.push(root);
                } else {
                    read(&mut reader, &root);
                }
            }
        }
        airship::read(&mut reader, &deckhand);
        if reader.needs.is_empty()
            && templates.attached.is_empty()
            && !reader.problems.iter().any(Problem::is_error)
        {
            let place = self.files().next().map(|(name, ..)| Place {
                file: name.to_owned(),
                line: 0,
                path: String::new(),
            });
            let problem = Problem::error("the documents name no image, chart, file or package");
            reader.problems.push(problem.at(place).hint("give the documents that hold the references"));
        }
        let needed = Needed::of(&mut reader, &templates.attached);
        let ignored = self.ignored.iter().cloned().chain(reader.excused.iter().map(|name| name.to_string()));
        let ignored = ignored.collect();
        let mut problems = reader.problems;
        problems.sort_by(|a, b| (&a.place, &a.message).cmp(&(&b.place, &b.message)));
        // Substitution shows one faulty value in many documents.
        let spot = |problem: &Problem| problem.place.as_ref().map(|place| (place.file.clone(), place.line));
        problems.dedup_by(|a, b| a.message == b.message && spot(a) == spot(b));
        Plan {
            needs: reader.needs.into_values().collect(),
            apt: reader.apt,
            problems,
            tokens: reader.tokens,
            imports: templates.imports,
            attached: templates.attached,
            ignored,
            inputs: self.inputs.clone(),
            sources: self.sources.clone(),
            usages: reader.usages,
            apt_usages: reader.apt_usages,
            needed,
        }
    }
}

fn read(reader: &mut Reader, root: &Cursor) {
    let before = reader.findings();
    let kind =
        root.text_at("kind").filter(|_| root.get("apiVersion").is_some() || root.get("spec").is_some());
    match (kind, root.at("spec")) {
        (Some(kind), Some(spec)) if kind.ends_with("SoftwareVersions") => {
            airship::versions::read(reader, &spec)
        }
        (Some("VersionsCatalogue"), Some(spec)) => airship::catalogue::read(reader, &spec),
        (Some(_), _) => return kubernetes::read(reader, root),
        _ if fleet::is_fleet(root, reader.documents.settings.image_url.is_some()) => {
            fleet::read(reader, root)
        }
        _ if compose::is_compose(root) => compose::read(reader, root),
        // A kwalify schema or a chart's description, lying beside what it describes.
        _ if ["mapping", "sequence"].iter().any(|key| root.get(key).is_some())
            && root.get("type").is_some() =>
        {
            return;
        }
        _ if ["apiVersion", "name", "version"].iter().all(|key| root.text_at(key).is_some()) => return,
        _ => {
            values::read(reader, root, None);
            // An override may change other things than images.
            let mut roots = reader.documents.sources.iter().flat_map(|source| source.roots());
            if compose::has_its_keys(root) && roots.any(compose::is_compose) {
                return;
            }
            if reader.findings() == before {
                let hint = "Stowage reads Airship, Kubernetes, Compose, TOSCA and fleet documents, Helm values that \
                            name images, and lists of images; give a variables file with --vars";
                reader.report(root, Problem::error("the document is of no known kind").hint(hint));
            }
        }
    }
    if reader.findings() == before {
        reader.report(root, Problem::error("the document names no image, chart, file or package"));
    }
}
