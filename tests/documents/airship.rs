use crate::fixture::*;

#[test]
fn a_versions_document_changes_only_where_it_names_an_artifact() {
    let before = versions(
        "  charts:
    app:
      type: git  # kept
      location: 'https://git.example/charts'
      proxy_server: http://proxy.example:3128
      subpath: app
  images:
    db: &db postgres:9.5
    again: *db
    defaults: {}
  packages:
    named: {socat: socat=1.7}
    repositories:
      main:
        url: http://apt.example/ubuntu/
        distributions: [jammy]
        gpgkey: |-
          old
          key

      other:
        url: http://other.example
        distributions: [jammy]
        gpgkey:
",
    );
    let key = KEY.trim_end().replace('\n', "\n          ").replace("\n          \n", "\n\n");
    let after = versions(&format!(
        "  charts:
    app:
      reference: {}
      type: git  # kept
      location: 'http://localhost:5000/git/git.example/charts'
      subpath: app
  images:
    db: &db localhost:5000/docker.io/library/postgres:9.5
    again: *db
    defaults: {{}}
  packages:
    named: {{socat: socat=1.7}}
    repositories:
      main:
        url: http://localhost:5000/apt/main/1d
        distributions: [jammy]
        gpgkey: |-
          {key}

      other:
        url: http://localhost:5000/apt/other/1d
        distributions: [jammy]
        gpgkey: |-
          {key}
",
        commit("https://git.example/charts", "master")
    ));
    assert_eq!(
        names(&plan(&before)),
        ["docker.io/library/postgres:9.5", "https://git.example/charts@master", "socat=1.7"]
    );
    assert_eq!(rewritten(&before), after);
}
