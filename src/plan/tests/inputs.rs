//! Finding the files, and refusing those that cannot be read.

use super::fixture::*;
use crate::plan::{Documents, Settings};

#[test]
fn a_document_of_no_known_kind_or_with_no_references_is_an_error() {
    for text in ["title: notes\n", "- 1\n", "hello\n"] {
        assert_refused(&plan(text), "no known kind");
    }
    for text in ["", "# later\n", "apiVersion: v1\nkind: Service\n", &versions("  images: {a: {}}\n")] {
        assert_refused(&plan(text), "no image, chart, file or package");
    }
}

#[test]
fn broken_text_is_refused_with_its_line_and_cause() {
    assert_refused(&plan("a: 1\nb: 2\nc: d: e\n"), "3: not valid YAML");
    assert_refused(
        &plan("a:\n  b: 1\n=======\n  b: 2\n"),
        "3: not valid YAML: this line is a marker of a merge conflict",
    );
    assert_refused(&plan(&pod("a:1").replace("  ", "")), "3: the file has lost its indentation");
    for text in [pod("a:1").replace("image: ", "image:\u{a0}"), pod("a:1").replace("kind: ", "kind:\u{a0}")] {
        assert_refused(&plan(&text), "no-break space");
    }
    assert_refused(
        &plan(&format!("```yaml\n{}```\n", pod("a:1"))),
        "1: not valid YAML: this line is a Markdown fence",
    );
    let folder = folder(&[]);
    std::fs::write(folder.path().join("a.yaml"), b"a: 1\nb: \xe9\n").unwrap();
    assert_refused(&load(&[folder.path().join("a.yaml")], &Settings::default()), "2: the file is not UTF-8");
}

#[test]
fn each_limit_is_named_when_it_is_passed() {
    assert_refused(&plan(&format!("a: {}{}", "[".repeat(200), "]".repeat(200))), "limit of 128 levels");
    let levels =
        (1..12).map(|level| format!("l{level}: &l{level} [{}]\n", format!("*l{}, ", level - 1).repeat(9)));
    assert_refused(
        &plan(&format!("l0: &l0 x\n{}", levels.collect::<String>())),
        "aliases expand past the limit",
    );
    assert_refused(&plan("a: &a [*a]\n"), "inside its own anchor");
    assert_refused(&plan(&"#".repeat((64 << 20) + 1)), "limit of 64 MiB");
    let line = "x".repeat(10_000);
    assert_refused(
        &plan(&format!("{{% for i in range(9999) %}}a: {line}\n{{% endfor %}}")),
        "limit of 64 MiB",
    );
}

#[test]
fn inputs_of_one_name_keep_their_folders() {
    let folder =
        folder(&[("a/pod.yaml", &pod("a:1")), ("b/pod.yaml", &pod("b:1")), ("b/other.yaml", &pod("c:1"))]);
    let paths = |names: &[&str]| {
        let documents = Documents::load(
            &names.iter().map(|name| folder.path().join(name)).collect::<Vec<_>>(),
            &Settings::default(),
        );
        documents.unwrap().files().map(|(_, path, _)| path.to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(paths(&["a/pod.yaml", "b/other.yaml", "a/../a/pod.yaml"]), ["pod.yaml", "other.yaml"]);
    assert_eq!(paths(&["a/pod.yaml", "b/pod.yaml"]), ["a/pod.yaml", "b/pod.yaml"]);
    assert_eq!(paths(&["a", "b"]), ["a/pod.yaml", "b/other.yaml", "b/pod.yaml"]);
}

#[test]
fn a_folder_gives_its_documents_wherever_it_lies() {
    let manifest =
        r#"{"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"image": "r.example/b:1"}]}}"#;
    let files = [
        ("a.yml", &pod("r.example/a:1")[..]),
        ("b.json", manifest),
        ("panel.json", "{}"),
        ("README.md", "#"),
        (".git/c.yaml", "["),
    ];
    let [first, second] = [(); 2].map(|()| plan_files(&files, &Settings::default()));
    assert_eq!(
        (names(&first), errors(&first)),
        (vec!["r.example/a:1".to_owned(), "r.example/b:1".to_owned()], vec![])
    );
    assert_eq!(first.carried(), second.carried());
}

#[test]
fn a_link_out_of_the_folder_is_refused() {
    let folder = folder(&[("site/a.yaml", &pod("a:1")), ("private.yaml", &pod("b:1"))]);
    std::os::unix::fs::symlink("../private.yaml", folder.path().join("site/b.yaml")).unwrap();
    let error = Documents::load(&[folder.path().join("site")], &Settings::default()).unwrap_err();
    assert!(error.message.contains("leads out of the folders given"), "{error}");
}

#[test]
fn a_document_that_two_families_are_sure_of_is_refused_with_both_names() {
    let text = format!("tosca_definitions_version: tosca_2_0\n{}", versions("  images: {a: a:1}\n"));
    assert_refused(&plan(&text), "could be read as Airship or as TOSCA");
}

#[test]
fn the_uses_of_a_want_keep_the_order_of_the_files_across_families() {
    let image = "r.example/a:1";
    let (values, compose) = (format!("image: {image}\n"), format!("services:\n  a:\n    image: {image}\n"));
    let plan = plan_files(
        &[("a.yaml", &pod(image)), ("b.yaml", &values), ("c.yaml", &compose)],
        &Settings::default(),
    );
    let paths: Vec<_> = plan.needs[0].used_at.iter().map(|place| place.path.as_str()).collect();
    assert_eq!(paths, ["spec.containers[0].image", "image", "services.a.image"]);
}
