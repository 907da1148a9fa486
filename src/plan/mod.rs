//! From the input files to a plan of what they name, what a bundle carries of them, and their rewritten form.

mod archive;
mod carried;
mod carrying;
mod disk;
mod dispatch;
mod documents;
mod helmfiles;
mod ignore;
mod installations;
mod loading;
mod rewrite;
mod roots;
#[cfg(test)]
mod tests;
mod walk;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::PathBuf,
    sync::Arc,
};

use self::carrying::Selection;
pub(crate) use self::{
    carried::Carried,
    documents::{Documents, Settings},
    rewrite::rewrite,
};
use crate::{
    base::{Doubt, Links, Place, Problem},
    families::reading::{Deployments, Installation, Reader, RepositoryUsage, Uncarriable, Usage},
    kinds::{Declared, Need},
    text::{secrets, source::Source},
};

/// What the documents name, and what is wrong with them.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Distinct and sorted.
    pub needs: Vec<Need>,
    pub declared: Declared,
    pub installations: Vec<Installation>,
    /// The files whose charts are installations if they are deployed at all, by name.
    pub(crate) files_with_installations: HashSet<String>,
    pub(crate) deployments: Deployments,
    pub problems: Vec<Problem>,
    pub(crate) gaps: Vec<Uncarriable>,
    pub tokens: Links,
    /// Remote imports that have not been supplied yet. Each is also a need.
    pub imports: BTreeSet<String>,
    /// The local files that documents import or name, by relative path. They travel with the documents.
    pub attached: BTreeMap<String, Vec<Place>>,
    /// The files that `ignore` left unread, and as `FILE#PATH` the values.
    pub ignored: Vec<String>,
    /// Every local file that was read.
    pub inputs: Vec<PathBuf>,
    pub(crate) sources: Vec<Arc<Source>>,
    usages: Vec<Usage>,
    repository_usages: Vec<RepositoryUsage>,
    selection: Selection,
}

impl Plan {
    /// What a bundle keeps of the documents. It does not depend on where they lie on disk.
    pub fn carried(&self) -> Carried {
        self.selection.carried(&self.sources)
    }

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
    pub(crate) fn plan(&self) -> Plan {
        let mut plan = self.read();
        if !plan.problems.iter().any(Problem::is_error) {
            carrying::finish(&mut plan, &self.variables);
        }
        plan.problems.extend(self.lost_files.iter().cloned());
        plan
    }

    /// What the documents name, with no thought of what a bundle would keep of them.
    pub(crate) fn read(&self) -> Plan {
        self.with_reader(|reader| self.read_with(reader))
    }

    fn read_with(&self, mut reader: Reader) -> Plan {
        let excluded = dispatch::read_all(&mut reader);
        let names_nothing = reader.findings.needs.is_empty()
            && reader.findings.installations.is_empty()
            && reader.findings.gaps.is_empty()
            && reader.includes.remote.is_empty()
            && reader.includes.attached.is_empty();
        if self.any_given && names_nothing && !reader.findings.problems.iter().any(Problem::is_error) {
            let first_file = self.files().next().map(|(name, ..)| name.to_owned());
            let problem = Problem::error("the documents name no image, chart, file or package")
                .at(first_file.map(|file| Place { file, line: 0, path: String::new() }))
                .hint("give the documents that hold the references");
            reader.findings.problems.push(problem);
        }
        for problem in &mut reader.findings.problems {
            // A message may quote a value that could not be read as a URL.
            problem.message = secrets::without(&problem.message, secrets::url_tokens(&problem.message));
        }
        let selection = Selection::of(&mut reader, &self.settings, &excluded);

        let Reader { inputs, findings, includes, .. } = reader;
        let ignored_values = findings.excused.iter().map(|name| name.to_string());
        Plan {
            needs: findings.needs.into_values().collect(),
            declared: findings.declared,
            installations: findings.installations.into_values().collect(),
            deployments: findings.deployments,
            files_with_installations: findings.files_with_installations,
            problems: sorted_and_distinct(findings.problems),
            gaps: findings.gaps,
            tokens: findings.tokens,
            imports: includes.remote,
            attached: includes.attached,
            ignored: self.ignored.iter().cloned().chain(ignored_values).collect(),
            inputs: self.inputs.clone(),
            sources: inputs.sources.to_vec(),
            usages: findings.usages,
            repository_usages: findings.repository_usages,
            selection,
        }
    }
}

/// Substitution shows one faulty value in many documents.
fn sorted_and_distinct(mut problems: Vec<Problem>) -> Vec<Problem> {
    problems.sort_by(|a, b| (&a.place, &a.message).cmp(&(&b.place, &b.message)));
    let line = |problem: &Problem| problem.place.as_ref().map(|place| (place.file.clone(), place.line));
    problems.dedup_by(|a, b| a.message == b.message && line(a) == line(b));
    problems
}
