//! `stowage.yaml`.

use super::fixture::*;
use crate::plan::Settings;

#[test]
fn a_rewritten_file_names_the_mirror_and_is_understood_again() {
    let sum = "a".repeat(64);
    let text = rewritten(&format!(
        "stowage: 1\nimages: [postgres:16]\nfiles:\n- https://d.example/a\n- {{url: 'https://d.example/b', checksum: 'sha256:{sum}'}}\n"
    ));
    assert!(
        text.contains("/library/postgres:16") && text.contains(&sum) && !text.contains("d.example"),
        "{text}"
    );
}

#[test]
fn a_wrong_key_or_shape_is_refused_with_what_is_known() {
    for (text, cause) in [
        ("stowage: 2\nnew: 1", "upgrade"),
        ("stowage: one", "write `stowage: 1`"),
        ("stowage: 1\nimage: [a:1]", "known keys are stowage, images,"),
        ("stowage: 1\napt: {package: [a]}", "known keys are sources, packages"),
        ("stowage: 1\nfiles: [{url: 'http://a/b', sum: x}]", "known keys are url, path, checksum"),
        ("stowage: 1\nimages: a:1", "a list is expected"),
        ("stowage: 1\nimages: [a:1]\nimages: [b:1]", "written twice"),
        ("stowage: 1\ninclude: [gone]", "gone is missing"),
        ("stowage: 1\ninclude: [../up]", "outside the folders given"),
    ] {
        let plan = plan(text);
        let told = format!("{:?}", plan.problems);
        assert!(errors(&plan).len() == 1 && told.contains(cause), "{text}: {told}");
    }
}

#[test]
fn included_files_and_folders_are_read_once_however_they_are_given() {
    let (first, second) = (pod("r.example/a:1"), pod("r.example/b:1"));
    let folder = folder(&[
        ("stowage.yaml", "stowage: 1\ninclude: [edge, more/stowage.yaml, .]\n"),
        ("edge/deep/a.yaml", &first),
        ("more/stowage.yaml", "stowage: 1\ninclude: [b.pod, ../stowage.yaml]\n"),
        ("more/b.pod", &second),
    ]);
    for given in [folder.path().to_owned(), folder.path().join("stowage.yaml")] {
        let plan = load(&[given], &Settings::default());
        assert_eq!(names(&plan), ["r.example/a:1", "r.example/b:1"]);
        assert!(plan.needs.iter().all(|need| need.used_at.len() == 1));
        assert_eq!(through_the_bundle(&plan).len(), 4);
    }
}

#[test]
fn sources_files_are_rewritten_in_their_own_form() {
    let files = [
        ("stowage.yaml", "stowage: 1\napt: {sources: [a.sources, apt/b.list], packages: [socat]}\n"),
        (
            "a.sources",
            "Types: deb\nURIs: http://d.example/d\nSuites: s\nComponents: main\nSigned-By: /etc/k.gpg\n",
        ),
        ("apt/b.list", "deb [signed-by=k.asc arch=arm64] http://d.example/d t main\n"),
        ("apt/k.asc", KEY),
    ];
    let plan = plan_files(&files, &Settings::default());
    let out = through_the_bundle(&plan);
    assert!(out["a.sources"].contains("/apt/d.example-d/1d\n") && out["a.sources"].contains(" bWlycm9y\n"));
    assert!(out["apt/b.list"].ends_with("/apt/d.example-d-t/1d t main\n"), "{out:?}");
    let again: Vec<_> = out.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect();
    assert_eq!(
        rewritten_as(&plan_files(&again, &Settings::default()), &plan)["apt/b.list"],
        out["apt/b.list"]
    );
}
