use super::fixture::*;
use crate::{
    base::Digest,
    plan::{Documents, Settings},
};

fn template(body: &str) -> String {
    format!("tosca_definitions_version: tosca_simple_yaml_1_3\n{body}")
}

fn with_artifact(artifact: &str) -> String {
    template(&format!(
        "topology_template:\n  inputs:\n    app: {{type: string}}\n  node_templates:\n    vm:\n      artifacts:\n        a: {artifact}\n"
    ))
}

#[test]
fn each_url_is_rewritten_in_the_file_that_holds_it() {
    let settings = Settings { vars_files: vec![example("tosca/profile.yaml")], ..Settings::default() };
    let plan = load(&[example("tosca/service.yaml.j2")], &settings);
    assert_eq!(
        names(&plan),
        [
            "registry.example/platform/proxy:3.1",
            "https://disks.example/gateway-3.1.qcow2",
            "https://downloads.example/gateway/install.sh"
        ]
    );
    assert_eq!(plan.needs[1].checksums.len(), 1);
    assert_eq!(
        warnings(&plan),
        "/etc/gateway/host_ed25519 belongs to the target machine, and is not carried\n"
    );
    let out = through_the_bundle(&plan);
    assert!(out["profile.yaml"].contains("url: http://localhost:5000/files/"));
    assert!(out["types/gateway.yaml"].contains("create: http://localhost:5000/files/"));
    assert!(out["service.yaml.j2"].contains("{{ site_name }}_gateway:"));
    let own =
        Documents::load_like(&[example("tosca")], &Settings::default(), &plan.carried()).unwrap().plan();
    assert_eq!(rewritten_as(&own, &plan), out);
}

#[test]
fn a_remote_import_that_has_references_is_imported_from_a_rewritten_copy() {
    let main = template(
        "repositories:\n  shared:\n    url: https://types.example/v1\n    credential: {token: 'me:hunter2'}\n\
         imports:\n  - base:\n      file: web/all.yaml\n      repository: shared\n",
    );
    let remote = |url: &str| match url {
        "https://types.example/v1/web/all.yaml" => {
            template("imports: [../leaf.yaml, more.yaml, 'file:///etc/hostname', /etc/hostname]\n")
        }
        "https://types.example/v1/web/more.yaml" => {
            template("imports: [all.yaml]\nnode_types: {T: {interfaces: {Standard: {create: up.sh}}}}\n")
        }
        "https://types.example/v1/leaf.yaml" => template(""),
        _ => panic!("{url}"),
    };
    let folder = folder(&[("service/main.yaml", &main)]);
    let mut documents = Documents::load(&[folder.path().into()], &Settings::default()).unwrap();
    while let Some(url) = documents.plan().imports.pop_first() {
        documents.supply(&url, remote(&url).into_bytes());
    }
    let plan = documents.plan();
    assert_eq!((plan.needs.len(), plan.inputs.len()), (4, 1));
    assert!(!carried_text(&plan).contains("hunter2"));
    let out = rewritten_as(&plan, &plan);
    let inside = rewritten_as(&Documents::from_carried(&plan.carried()).unwrap().plan(), &plan);
    assert_eq!(format!("{inside:?}"), format!("{out:?}").replace("'me:hunter2'", "'withheld'"));
    let files: Vec<_> = out.iter().map(|(path, text)| (&path[..], &text[..])).collect();
    let again = plan_files(&files, &Settings::default());
    assert_eq!((again.attached.len(), again.needs.len(), errors(&again)), (2, 2, vec![]));
    assert!(names(&again).iter().all(|url| url.starts_with("http://localhost:5000/files/")));
}

#[test]
fn an_input_names_an_image_once_it_has_a_value() {
    let text =
        with_artifact("{file: {get_input: app}, type: tosca.artifacts.Deployment.Image.Container.Docker}");
    assert!(warnings(&plan(&text)).contains("the input app has no value"));
    let plan = plan_files(&[("t.yaml", &text)], &vars(&[("app", "r.example/a:1")]));
    assert!(
        through_the_bundle(&plan)["t.yaml"]
            .contains(r#"app: {"default": "localhost:5000/r.example/a:1", type: string}"#)
    );
}

#[test]
fn a_csar_carries_its_own_files_and_checks_them() {
    let meta = "TOSCA-Meta-File-Version: 1.0\r\nEntry-Definitions: Definitions/top.yaml\r\n\r\nName: https://h.example/a.sh\r\n";
    let top = with_artifact(&format!(
        "{{file: ../Files/disk.img, checksum_algorithm: SHA-256, checksum: {}}}",
        Digest::of(b"disk").hex()
    ));
    let csar = |disk| {
        let files = [
            ("TOSCA-Metadata/TOSCA.meta", meta),
            ("Definitions/top.yaml", &top),
            ("Files/disk.img", disk),
            ("Files/x.yaml", "["),
        ];
        plan_files(&files, &Settings::default())
    };
    let out = through_the_bundle(&csar("disk"));
    assert_eq!(csar("disk").carried().documents["Files/disk.img"], b"disk");
    assert!(out["TOSCA-Metadata/TOSCA.meta"].contains("\r\nName: http://localhost:5000/files/"));
    assert_refused(&csar("other"), "Files/disk.img does not have the checksum");
}

#[test]
fn keys_and_files_outside_the_folder_are_never_read() {
    let folder = folder(&[("private.txt", "hunter2"), ("service/id_rsa", "hunter2")]);
    std::os::unix::fs::symlink("../private.txt", folder.path().join("service/link.txt")).unwrap();
    let absolute = folder.path().join("private.txt").display().to_string();
    for (name, cause) in [
        ("../private.txt", "outside the folders given"),
        ("link.txt", "leads out of the folders given"),
        ("id_rsa", "belongs to the target machine"),
        (&absolute, "belongs to the target machine"),
        ("absent.img", "absent.img is missing"),
    ] {
        let path = folder.path().join("service/t.yaml");
        std::fs::write(&path, with_artifact(name)).unwrap();
        let plan = load(std::slice::from_ref(&path), &Settings::default());
        assert!(plan.problems.iter().any(|problem| problem.message.contains(cause)), "{:#?}", plan.problems);
        assert_eq!(plan.inputs, [path]);
    }
}
