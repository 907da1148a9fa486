//! Images outside a container's `image`, and text that only looks like one.

use super::fixture::*;
use crate::{
    families::{sightings, sightings_in_text},
    kinds::Target,
    plan::Documents,
    text::yaml,
};

fn object(kind: &str, body: &str) -> String {
    format!("apiVersion: x.example/v1\nkind: {kind}\n{body}\n")
}

fn container(fields: &str) -> String {
    object("Pod", &format!("spec:\n  containers:\n  - {fields}"))
}

fn config(entries: &str) -> String {
    object("ConfigMap", &format!("data:\n  {entries}"))
}

const INJECTOR: &str = r#"values: |-
    {"global": {"hub": "r.example/mesh", "tag": "1.2", "variant": "slim", "proxy": {"image": "proxyv2"}}}"#;

/// Each names two images on `r.example`.
fn places() -> Vec<String> {
    vec![
        container("args: ['--reloader=r.example/a:1', --helper, 'r.example/b:2']"),
        container("args: ['--images=r.example/a:1,r.example/b:2']"),
        container(
            "command:\n    - >-\n      exec op --one r.example/a:1\n      --two=${B:-r.example/b:2}\n        --more",
        ),
        container(
            "env:\n    - name: TABLE\n      value: |\n        3.1=r.example/a:1\n        3.2=r.example/b:2",
        ),
        object(
            "Pod",
            "metadata:\n  annotations:\n    m.example/proxyImage: 'r.example/a:1'\n    initImage: 'r.example/b:2'",
        ),
        object("Cluster", "image: 'r.example/a:1'\npackage: 'r.example/b:2'"),
        object(
            "Task",
            "spec:\n  params: [{name: tool, default: 'r.example/a:1'}]\n  steps: [{image: 'r.example/b:2'}]",
        ),
        config("a: 'r.example/a:1'\n  b: |\n\n    {{ if .B }}\n    image: r.example/b:2  \n    {{ end }}"),
        config(r#"a.json: "{\"image\":\"r.example/a:1\",\n\"other\":\"r.example/b:2\"}\n""#),
        config(&format!("a: |\n    image:\n      repository: r.example/a\n      tag: v1\n  {INJECTOR}")),
    ]
}

#[test]
fn every_image_moves_and_no_other_byte_changes() {
    for text in places().into_iter().flat_map(|text| [text.replace('\n', "\r\n"), text]) {
        let plan = plan(&text);
        assert_eq!((names(&plan).len(), warnings(&plan)), (2, String::new()), "{text}");
        let expected = text.replace("r.example", "localhost:5000/r.example");
        assert_eq!(rewritten(&text), expected);
        assert_eq!(through_the_bundle(&plan)["doc.yaml"], expected);
    }
}

#[test]
fn a_mark_before_a_value_changes_no_sighting() {
    let seen = |text: &str| -> Vec<_> {
        let found = sightings(&yaml::parse_bytes(text.as_bytes()).unwrap()[0]);
        found.images.into_iter().map(|it| (it.path, it.written.replace("mk1-", ""), it.is_certain)).collect()
    };
    for text in places() {
        assert_eq!(seen(&text).len(), 2, "{text}");
        assert_eq!(seen(&text.replace("r.example/", "mk1-r.example/mk1-")), seen(&text));
    }
    assert_eq!(
        seen(&config(INJECTOR)),
        [("data.values".into(), "r.example/mesh/proxyv2:1.2-slim".into(), true)]
    );
}

#[test]
fn what_only_looks_like_an_image_is_passed_over_in_silence() {
    let step = |image| object("Task", &format!("spec: {{steps: [{{image: '{image}'}}]}}"));
    let images = [
        "$(params.builder)",
        "{{inputs.parameters.image}}",
        "${IMAGE}:${TAG}",
        "r.example/*",
        "!*:latest",
        "auto",
        " ",
    ];
    let others = [
        object("ClusterPolicy", "spec: {rules: [{validate: {pattern: {containers: [{image: 'nginx:1'}]}}}]}"),
        object("ClusterRole", "rules: [{resourceNames: ['team/a:1']}]"),
        object("Operator", "spec: {a: {enabled: false, repository: r.example/a, image: b, version: v1}}"),
        container(
            "args: ['--peer=db.example:5432', '--to=shop/web:8080', 'https://a.example/b:1', 'gpu.example/a:NoSchedule']",
        ),
        container(
            "args: ['--image-service=glance:9292', 'app.kubernetes.io/version:1.2', 'curl http://web.shop:80/a.zip']",
        ),
        config("policy: |\n    add_image: role:admin\n    # image: r.example/a:1\n    record: node:cpu:sum"),
    ];
    for text in images.map(step).into_iter().chain(others) {
        let plan = plan(&format!("{text}---\n{}", pod("r.example/ok:1")));
        assert_eq!(
            (names(&plan), &plan.problems[..]),
            (vec!["r.example/ok:1".to_owned()], &[][..]),
            "{text}"
        );
    }
}

#[test]
fn what_cannot_be_taken_is_a_doubt_that_quotes_no_secret() {
    let driver = "spec: {driver: {repository: r.example/gpu, image: driver, version: '5'}}";
    for (text, said) in [
        (object("ClusterPolicy", driver), "adds the node's operating system"),
        (container("image: ${IMAGE}"), "a variable stands for"),
        (container("args: ['run r.example/a:$TAG']"), "r.example/a is completed at run time"),
        (
            container("args: ['curl https://me:hunter2@d.example/hunter2/a.tgz?k=hunter2']"),
            "a.tgz is downloaded from d.example",
        ),
        (container("args: ['wget https://d.example/hunter2']"), "something is downloaded"),
        (container("args: ['apk add jq']"), "`apk add` downloads"),
        (object("Source", "spec: {url: 'oci://r.example/a'}"), "oci://r.example/a is fetched"),
    ] {
        let plan = plan(&format!("{text}---\n{}", pod("r.example/ok:1")));
        let doubts = plan.problems.iter().filter(|problem| problem.doubt.is_some());
        assert_eq!((names(&plan).len(), doubts.count()), (1, 1), "{text}");
        assert!(
            warnings(&plan).contains(said) && !warnings(&plan).contains("hunter2"),
            "{}",
            warnings(&plan)
        );
    }
}

#[test]
fn a_password_beside_an_image_does_not_travel() {
    let plan = plan(&config("app.yaml: |\n    password: hunter2\n    image: r.example/a:1"));
    assert_eq!(names(&plan), ["r.example/a:1"]);
    assert!(!carried_text(&plan).contains("hunter2"));
    assert!(carried_text(&plan).contains("image: r.example/a:1"));
}

#[test]
fn a_password_with_the_shape_of_an_image_is_not_taken() {
    let fields = "{image: 'r.example/ok:1', args: ['--token=ab/cd:1x'], env: [{name: DB_PASSWORD, value: 'ab/cd:1x'}]}";
    assert_eq!(names(&plan(&container(fields))), ["r.example/ok:1"]);
}

#[test]
fn a_test_hook_is_uncertain_and_broken_yaml_is_still_read() {
    let hook = pod("busybox") + "metadata:\n  annotations:\n    helm.sh/hook: test\n";
    assert!(!sightings(&yaml::parse_bytes(hook.as_bytes()).unwrap()[0]).images[0].is_certain);
    for (text, is_certain) in [(hook, false), (pod("busybox"), true)] {
        let found = sightings_in_text(&format!("{text}  : [\n")).images;
        assert_eq!((found.len(), &found[0].written[..], found[0].is_certain), (1, "busybox", is_certain));
    }
}

#[test]
fn a_bundle_that_overlooked_an_image_is_still_rewritten() {
    let old = plan(&pod("r.example/ok:1"));
    let carried = plan(&format!("{}---\n{}", pod("r.example/ok:1"), config("a: r.example/a:1"))).carried();
    let out =
        rewrite(&Documents::from_carried(&carried).unwrap().plan(), &lock(&old), None, &Target::default());
    assert!(out.problems.len() == 1 && out.problems[0].doubt.is_some(), "{:?}", out.problems);
    assert!(str::from_utf8(&out.files["doc.yaml"]).unwrap().contains("localhost:5000/r.example/ok:1"));
}
