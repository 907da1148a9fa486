//! What stays out of a bundle, and what the site is told about it.

use super::fixture::*;
use crate::plan::{Documents, Plan};

const SECRET: &str = "apiVersion: v1\nkind: Secret\nstringData: {p: hunter2}\n";

/// The plan at the site, which must name the same things without the password.
#[track_caller]
fn inside(plan: &Plan) -> Plan {
    assert!(!carried_text(plan).contains("hunter2"), "{}", carried_text(plan));
    let inside = Documents::from_carried(&plan.carried()).unwrap().plan();
    assert_eq!((names(&inside), errors(&inside)), (names(plan), vec![]));
    inside
}

#[test]
fn a_loops_items_keep_only_the_fields_that_the_carried_template_uses() {
    let (a, b) = (
        "{image: r.example/a:1, password: hunter2, n: first}",
        "{image: r.example/b:1, db: {key: hunter2}, password: x}",
    );
    let body = format!(
        "---\n{}---\n{}      name: {{{{ c.n | default('none') }}}}\n",
        SECRET.replace("hunter2", "'{{ c.password }}'"),
        pod("{{ c.image }}")
    );
    for (head, apps) in
        [("c in apps", format!("[{a}, {b}]")), ("k, c in apps.items()", format!("{{x: {a}, y: {b}}}"))]
    {
        let plan =
            plan_with(&format!("{{% for {head} %}}\n{body}{{% endfor %}}\n"), &format!("apps: {apps}"));
        assert!(rewritten_as(&inside(&plan), &plan)["p.yaml.j2"].contains("name: first"));
    }
}

#[test]
fn a_secret_in_a_list_is_cut_alone_however_it_is_written() {
    for item in [
        format!("|\n    {}", SECRET.replace('\n', "\n    ")),
        r#"'{"data": {"p": "hunter2"}, "kind": "Secret"}'"#.to_owned(),
        "data: {p: hunter2}\n    kind: Secret\n    metadata:\n      name: {{ .Release.Name }}".to_owned(),
    ] {
        let plan = plan(&format!("extraObjects:\n  - {item}\n  - kind: Service\nimage: r.example/a:1\n"));
        assert!(rewritten_as(&inside(&plan), &plan)["doc.yaml"].contains("kind: Service"));
    }
}

#[test]
fn the_source_of_a_substitution_keeps_only_what_was_taken() {
    let document = |schema: &str, from: &str, path: &str, data: &str| {
        format!(
            "---\nschema: {schema}\nmetadata:\n  name: n\n  substitutions:\n  - src: {{schema: {from}, name: n, path: .host}}\n    \
             dest: {{path: {path}, pattern: HOST}}\ndata: {data}\n"
        )
    };
    let text = document("pegleg/SoftwareVersions/v1", "ops/Near/v1", ".images.a", "{images: {a: HOST/a:1}}")
        + &document("ops/Near/v1", "ops/Far/v1", ".host", "{host: r.HOST, ipmi: [hunter2]}")
        + "---\nschema: ops/Far/v1\nmetadata: {name: n}\ndata: {a: &a example, host: *a, b: hunter2, b: x}\n";
    assert_eq!(names(&inside(&plan(&text))), ["r.example/a:1"]);
}

#[test]
fn a_tosca_credential_loses_its_keys() {
    inside(&plan(
        "tosca_definitions_version: tosca_simple_yaml_1_3
repositories:
  f: {url: 'https://f.example/', credential: {user: u, keys: {password: hunter2}}}
topology_template:
  node_templates:
    a: {type: T, artifacts: {x: {file: a.img, repository: f, type: tosca.artifacts.File}}}
",
    ));
}

/// What the site is told that its files lack.
fn lacks(plan: &Plan) -> String {
    let problems = inside(plan).rename_incomplete(|want| lock(plan).pins.holds(want));
    problems.into_iter().map(|problem| problem.message).collect()
}

#[test]
fn the_name_of_a_secret_and_an_encrypted_value_travel() {
    let text = r#"image: r.example/a:1
images: {token: r.example/token:1}
auth: {existingSecret: db, passwordKey: password, secretName: db1, usePassword: true, password: ""}
more: {secretKeys: {password: admin-password}, tlsSecret: web.local-tls, secretKey: thanos.yaml, numTokens: 256}
paths: {tokenPath: /run/token, privateKey: /etc/tls/key, key: node-role.kubernetes.io/master}
env:
  - {name: PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}
  - {name: TOKEN, value: $(OTHER)}
  - {name: PASSWORD_FILE, value: /run/secrets/db}
open: {password: "${PASSWORD}", token: "{{ .Values.token }}", apiKey: <your key>, publicKey: QUJDREVGR0hJSktMTU5PUA==}
sops: {password: "ENC[AES256_GCM,data:abc,type:str]"}
ansible:
  password: !vault |
    $ANSIBLE_VAULT;1.1;AES256
    6162636465
script: |
  login --password "$PASSWORD" --token-file token
  token = fetch_token()
## @param auth.password Password: the one that the server asks for
# password: Leave it empty for a random one
---
{apiVersion: bitnami.com/v1alpha1, kind: SealedSecret, spec: {encryptedData: {password: AgBy3i4OJSWK}}}
---
{apiVersion: v1, kind: Secret, stringData: {password: "ENC[AES256_GCM,data:abc,type:str]"}}
"#;
    let plan = plan(text);
    assert_eq!(String::from_utf8_lossy(&plan.carried().documents["doc.yaml"]), text);
    assert_eq!(lacks(&plan), "");
}

#[test]
fn a_value_is_withheld_however_it_is_written() {
    for value in [
        "password: |\n  hunter2\n  hunter2\nnext: 1",
        "password:\n  one\n  hunter2",
        "password: 'it''s hunter2'",
        "password: \"\\thunter2\"",
        "a: \"x\\nPASSWORD=hunter2\\n\"",
        "password: {value: hunter2}",
        "secrets: {db: hunter2}",
        "base: &base {secret: hunter2}\nother: {<<: *base}",
        "url: 'redis://:hunter2@cache'",
        "url: jdbc:postgresql://db/a?user=me&password=hunter2",
        "args:\n  - --db-password\n  - hunter2",
        "a: é # é password=hunter2",
        "# env:\n#   - name: PASSWORD\n#     value: hunter2",
        "a: &a hunter2\nb: {kind: Secret, data: {p: *a}}",
    ] {
        for tail in ["", "{% if x is defined %}\n{% endif %}\n"] {
            let text = format!("image: r.example/a:1\n{value}\n");
            // A template loses the whole document that a Secret stands in.
            if tail.is_empty() || !value.contains("kind: Secret") {
                inside(&plan(&format!("{text}{tail}")));
                inside(&plan(&format!("{text}{tail}").replace('\n', "\r\n")));
            }
        }
    }
}

#[test]
fn a_file_that_an_older_bundle_cut_is_incomplete() {
    let plan = plan(&pod("r.example/a:1"));
    let mut carried = plan.carried();
    carried.reading["files"][0]["partial"] = true.into();
    let mut inside = Documents::from_carried(&carried).unwrap().plan();
    assert_eq!(inside.rename_incomplete(|want| lock(&plan).pins.holds(want)).len(), 1);
    assert!(rewritten_as(&inside, &plan)["doc.yaml.incomplete"].contains("localhost:5000"));
}

#[test]
fn the_site_is_told_of_each_file_that_is_not_whole() {
    let whole = pod("r.example/a:1");
    assert_eq!(lacks(&plan(&format!("apiVersion: v1\nkind: Service\n---\n{whole}"))), "");
    assert!(lacks(&plan(&format!("{SECRET}---\n{whole}"))).contains("line 1: a secret document"));
    let unrelated = "schema: ops/Config/v1\nmetadata: {name: other}\ndata: unrelated\n";
    assert!(lacks(&plan(&format!("{unrelated}---\n{whole}"))).contains("what no reference needs (other)"));
    let tangled = format!("{whole}a: {{kind: Secret, data: &d {{p: hunter2}}}}\nb: *d\n");
    let error = Documents::from_carried(&plan(&tangled).carried()).unwrap_err();
    assert!(error.message.contains("carries no document"));
    let both = plan_files(&[("a.yaml", &whole), ("b.yaml", &tangled)], &Default::default());
    assert!(warnings(&inside(&both)).contains("could not travel"));
}

#[test]
fn a_templates_secret_is_known_with_its_keys_sorted() {
    let text = "image: r.example/a:1\nextra:\n  data: {p: hunter2}\n  kind: Secret\n  metadata:\n    name: {{ n }}\n";
    assert!(!carried_text(&plan(text)).contains("hunter2"));
}
