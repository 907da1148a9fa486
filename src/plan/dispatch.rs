//! Gives each document to the family with the highest claim to it.

use std::collections::HashSet;

use crate::{
    base::{Cause, Problem},
    families::{
        Claim, FAMILIES, Scope,
        reading::{Inputs, Reader, strays},
    },
    text::{
        source::{Role, Source},
        yaml::{Cursor, Node},
    },
};

/// The families that share the highest claim to a document, by their place in [`FAMILIES`].
fn claimants(source: &Source, root: &Node, inputs: Inputs) -> Vec<usize> {
    let claims: Vec<Claim> = FAMILIES.iter().map(|family| family.claims(source, root, inputs)).collect();
    let highest = claims.iter().max();
    (0..claims.len()).filter(|&index| Some(&claims[index]) == highest).collect()
}

/// Has the families that include other files read their documents. Gives the files that are no part of this run, by
/// their index.
pub(crate) fn read_including(reader: &mut Reader) -> HashSet<usize> {
    let inputs = reader.inputs;
    let excluded = excluded_files(reader);
    for (index, family) in FAMILIES.iter().enumerate() {
        if family.scope() != Scope::Including {
            continue;
        }
        let mut documents = Vec::new();
        for (file, source) in inputs.sources.iter().enumerate() {
            if source.role != Role::Document || excluded.contains(&file) {
                continue;
            }
            for root in source.roots() {
                // The first test spares most documents the second.
                if family.claims(source, root, inputs) != Claim::No
                    && claimants(source, root, inputs) == [index]
                {
                    documents.push(Cursor::root(root));
                }
            }
        }
        if !documents.is_empty() {
            family.read(reader, &documents);
        }
    }
    excluded
}

/// Has every family read its documents. Gives the files that are no part of this run, by their index.
pub(crate) fn read_all(reader: &mut Reader) -> HashSet<usize> {
    let excluded = read_including(reader);
    let mut together = vec![Vec::new(); FAMILIES.len()];
    for (index, source) in reader.inputs.sources.iter().enumerate() {
        let is_taken = reader.includes.taken.contains(&index);
        // A playbook that a template names may lie in the folder that was given.
        let is_attachment =
            !is_taken && source.role != Role::Data && reader.includes.attached.contains_key(&source.path);
        if is_attachment || excluded.contains(&index) {
            continue;
        }
        if source.role != Role::Document || is_taken {
            reader.findings.problems.extend(source.problem.clone());
        } else if let Some(error) = &source.problem {
            reader.findings.problems.extend(unparsed(source, error));
        } else if source.is_found && strays::is_go_template(source) {
            strays::tolerate(reader, source, |reader| read_file(reader, source, &mut together));
        } else {
            read_file(reader, source, &mut together);
        }
    }
    for (family, documents) in FAMILIES.iter().zip(together) {
        if !documents.is_empty() {
            family.read(reader, &documents);
        }
    }
    excluded
}

/// What is to be said of a document that cannot be parsed.
fn unparsed(source: &Source, error: &Problem) -> Option<Problem> {
    if !source.is_found || FAMILIES.iter().any(|family| family.depends_on(source.written())) {
        Some(error.clone())
    } else if source.path.ends_with(".csar") {
        let doubt = Problem::doubt(Cause::Unread, "an archive in a folder is not opened");
        Some(doubt.at(source.place(0, String::new())).hint("give it by its own name"))
    } else {
        strays::unparsed(source, error)
    }
}

/// `together` gathers, for each family, the documents that it reads all at once.
fn read_file(reader: &mut Reader, source: &Source, together: &mut [Vec<Cursor>]) {
    if source.documents.is_empty() && !source.is_found {
        let place = source.place(0, String::new());
        reader.findings.problems.push(Problem::warning("the file holds no document").at(place));
    }
    for root in source.roots().map(Cursor::root) {
        let claimants = claimants(source, &root, reader.inputs);
        let [index] = claimants[..] else {
            let names: Vec<_> = claimants.iter().map(|&index| FAMILIES[index].name()).collect();
            let message = format!("the document could be read as {}", names.join(" or as "));
            let problem = Problem::error(message).hint("take out the keys that belong to the other kind");
            strays::tolerate(reader, source, |reader| reader.report(&root, problem));
            continue;
        };
        match FAMILIES[index].scope() {
            // It has been read already.
            Scope::Including => {}
            Scope::Single => FAMILIES[index].read(reader, &[root]),
            Scope::Together => together[index].push(root),
        }
    }
}

fn excluded_files(reader: &mut Reader) -> HashSet<usize> {
    let mut excluded = HashSet::new();
    for family in FAMILIES {
        match family.excluded_files(reader.inputs) {
            Ok(files) => excluded.extend(files),
            Err(problem) => {
                reader.findings.problems.push(*problem);
                excluded.extend(0..reader.inputs.sources.len());
            }
        }
    }
    excluded
}
