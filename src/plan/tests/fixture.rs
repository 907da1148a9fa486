//! Plans and rewrites of documents given as text, against a lock that holds all that they name.

use std::{collections::BTreeMap, path::PathBuf};

use tempfile::TempDir;

use crate::{
    base::{Blob, Digest},
    families::writing::Mirror,
    kinds::{
        Sealed, Target, Want,
        apt::{AptArchive, AptMirror, AptPin},
        file,
        file::FilePin,
        git,
        git::ReferencePin,
        helm,
        helm::ChartPin,
        image::ImagePin,
    },
    plan::{Documents, Plan, Settings, rewrite::Rewritten},
    release::Lock,
};

pub(crate) const KEY: &str =
    "-----BEGIN PGP PUBLIC KEY BLOCK-----\n\nbWlycm9y\n=AAAA\n-----END PGP PUBLIC KEY BLOCK-----\n";

pub(crate) fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

pub(crate) fn load(paths: &[PathBuf], settings: &Settings) -> Plan {
    Documents::load(paths, settings).unwrap().plan()
}

pub(crate) fn plan(text: &str) -> Plan {
    load(&[folder(&[("doc.yaml", text)]).path().join("doc.yaml")], &Settings::default())
}

pub(crate) fn names(plan: &Plan) -> Vec<String> {
    plan.needs.iter().map(|need| need.want.to_string()).collect()
}

/// Each as `LINE: MESSAGE`.
pub(crate) fn errors(plan: &Plan) -> Vec<String> {
    let errors = plan.problems.iter().filter(|problem| problem.is_error());
    errors.map(|it| format!("{}: {}", it.place.as_ref().map_or(0, |place| place.line), it.message)).collect()
}

pub(crate) fn commit(location: &str, reference: &str) -> String {
    Digest::of(format!("{location}@{reference}").as_bytes()).hex()[..40].to_owned()
}

pub(crate) fn lock(plan: &Plan) -> Lock {
    let mut lock = Lock::default();
    for need in &plan.needs {
        let blob = Blob::of(need.want.to_string().as_bytes());
        match need.want.clone() {
            Want::Image(image) => {
                lock.pins.images.insert(image.clone(), ImagePin::new(image.digest.unwrap_or(blob.digest)));
            }
            Want::Git(git::Want { location, reference }) => {
                let pin = ReferencePin {
                    commit: commit(&location, &reference),
                    tag: None,
                    name: None,
                    archives: BTreeMap::new(),
                };
                lock.pins.git.entry(location).or_default().references.insert(reference, pin);
            }
            Want::Helm(helm::Want { repository, name, version }) => {
                let version = version.replace('x', "9");
                let (manifest, metadata) = (blob.digest, Default::default());
                let pin = ChartPin {
                    repository,
                    name,
                    version,
                    listed_as: None,
                    archive: blob,
                    provenance: None,
                    manifest,
                    metadata,
                    digest_published: true,
                    endorsements: Default::default(),
                };
                lock.pins.charts.insert(need.want.to_string(), pin);
            }
            Want::File(file::Want { url }) => {
                drop(lock.pins.files.insert(url, FilePin { blob, checksums: need.checksums.clone() }))
            }
            Want::Python(_) | Want::Model(_) => unreachable!("the tests of the command line cover these"),
            Want::Package(argument) => {
                lock.pins.apt.get_or_insert_with(AptPin::default).requested.insert(argument.to_string());
            }
            Want::Rpm(argument) => {
                lock.pins.rpm.get_or_insert_default().requested.insert(argument.to_string());
            }
        }
    }
    lock
}

pub(crate) fn mirror(plan: &Plan) -> AptMirror {
    let archive = AptArchive { id: "1d".to_owned(), files: BTreeMap::new() };
    let archives = plan
        .declared
        .apt
        .archives
        .iter()
        .map(|repository| (repository.name.clone(), archive.clone()))
        .collect();
    AptMirror { fingerprint: String::new(), public_key: KEY.to_owned(), archives }
}

pub(crate) fn rewrite(plan: &Plan, lock: &Lock, apt: Option<&AptMirror>, target: &Target) -> Rewritten {
    crate::plan::rewrite(plan, &Mirror::new(lock, &Sealed { apt: apt.cloned(), ..Sealed::default() }, target))
}

/// The rewritten files, with `pinned` giving the lock and the mirror.
pub(crate) fn rewritten_as(plan: &Plan, pinned: &Plan) -> BTreeMap<String, String> {
    assert_eq!(errors(plan), [""; 0]);
    let out = rewrite(plan, &lock(pinned), Some(&mirror(pinned)), &Target::default());
    assert!(!out.problems.iter().any(|problem| problem.is_error()), "{:#?}", out.problems);
    out.files.into_iter().map(|(path, bytes)| (path, String::from_utf8(bytes).unwrap())).collect()
}

/// Also checks that a second rewrite changes nothing.
pub(crate) fn rewritten(text: &str) -> String {
    let first = plan(text);
    let once = rewritten_as(&first, &first).remove("doc.yaml").unwrap();
    assert_eq!(rewritten_as(&plan(&once), &first)["doc.yaml"], once);
    once
}

pub(crate) fn versions(data: &str) -> String {
    format!("schema: pegleg/SoftwareVersions/v1\nmetadata: {{name: versions}}\ndata:\n{data}")
}

/// The rewritten files. Also checks that the documents which a bundle carries name the same things, and are
/// rewritten alike where they are carried whole.
pub(crate) fn through_the_bundle(plan: &Plan) -> BTreeMap<String, String> {
    let (out, carried) = (rewritten_as(plan, plan), plan.carried());
    let inside = Documents::from_carried(&carried).unwrap().plan();
    assert_eq!(names(&inside), names(plan));
    assert_eq!(inside.carried().documents, carried.documents);
    for (path, text) in rewritten_as(&inside, plan) {
        let lines = |text: &str| text.lines().map(str::to_owned).collect::<Vec<_>>();
        let mut outside = lines(&out[&path]).into_iter();
        assert!(lines(&text).iter().all(|line| outside.any(|other| other == *line)), "{path}:\n{text}");
    }
    out
}

pub(crate) fn example(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "bundles/examples", path].iter().collect()
}

pub(crate) fn vars(pairs: &[(&str, &str)]) -> Settings {
    Settings {
        vars: pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
        ..Settings::default()
    }
}

/// The plan of a folder that holds `files`.
pub(crate) fn plan_files(files: &[(&str, &str)], settings: &Settings) -> Plan {
    load(&[folder(files).path().into()], settings)
}

pub(crate) fn warnings(plan: &Plan) -> String {
    plan.problems.iter().filter(|problem| !problem.is_error()).map(|it| format!("{}\n", it.message)).collect()
}

/// All that a bundle would keep of the inputs.
pub(crate) fn carried_text(plan: &Plan) -> String {
    let carried = plan.carried();
    let documents = carried.documents.values().map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    documents.chain([carried.reading.to_string()]).collect()
}

#[track_caller]
pub(crate) fn assert_refused(plan: &Plan, cause: &str) {
    assert!(errors(plan).iter().any(|error| error.contains(cause)), "{:#?}", plan.problems);
}

pub(crate) fn pod(image: &str) -> String {
    format!("apiVersion: v1\nkind: Pod\nspec:\n  containers:\n    - image: {image}\n")
}

/// The plan of a template with a variables file.
pub(crate) fn plan_with(template: &str, variables: &str) -> Plan {
    let folder = folder(&[("p.yaml.j2", template), ("vars.yaml", variables)]);
    let settings = Settings { vars_files: vec![folder.path().join("vars.yaml")], ..Settings::default() };
    load(&[folder.path().into()], &settings)
}
