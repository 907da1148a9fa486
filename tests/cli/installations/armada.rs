//! An Airship site, whose charts get their values from layers and substitutions.

use super::*;

const KIT_SOURCE: &str = "  substitutions:
    - {src: {schema: pegleg/SoftwareVersions/v1, name: c, path: .charts.kit}, dest: {path: .source}}\n";

fn document(schema: &str, name: &str, metadata: &str, data: &str) -> String {
    format!("---\nschema: {schema}/v1\nmetadata:\n  name: {name}\n{metadata}data:\n{data}")
}

fn chart(name: &str, subpath: &str, metadata: &str, data: &str) -> String {
    let source = format!(
        "{{type: git, location: 'https://code.example/charts', subpath: {subpath}, reference: main}}"
    );
    document(
        "armada/Chart",
        name,
        metadata,
        &format!("  release: {name}\n  namespace: n\n  source: {source}\n{data}"),
    )
}

/// `shop` is written for Helm 2, needs the library chart `kit`, and has a pod that only the site switches on.
fn site() -> Shop {
    let values = "extra: false\nimages: {tags: {api: 'one.example/api:1', job: 'one.example/job:1', db: 'one.example/old:1'}}\n";
    let images = ["one.example/api:1", "one.example/job:1", "two.example/db:2"];
    let shop = Shop::new(&images, values, &["{{ include `kit.api` . }}", "{{ .Values.images.tags.db }}"]);
    let home = &shop.home;
    home.write("shop/Chart.yaml", "name: shop\nversion: 0.1.0\n");
    home.write(
        "shop/requirements.yaml",
        "dependencies:\n- {name: kit, version: 0.1.0, repository: 'https://gone.example'}\n",
    );
    let job = pod("j{{ .Values.password | b64enc | len }}", "{{ .Values.images.tags.job }}");
    home.write("shop/templates/job.yaml", format!("{{{{ if .Values.extra }}}}\n{job}{{{{ end }}}}\n"));
    home.write(
        "shop/templates/old.yaml",
        "kind: ConfigMap\ndata:\n  at: {{ .Release.Time.Seconds }}\n key: unindented\n",
    );
    home.write("kit/Chart.yaml", "name: kit\nversion: 0.1.0\n");
    home.write(
        "kit/templates/_api.tpl",
        "{{- define `kit.api` -}}{{ .Values.images.tags.api }}{{- end -}}\n",
    );
    home.sh(
        "git init -q -b main; git add shop kit; git -c user.name=a -c user.email=a@a.example commit -qm a",
    );
    let remap = format!("'https://code.example/charts' = 'file://{}'\n", home.path("").display());
    home.write("site/stowage.toml", home.read("stowage.toml") + &remap);

    let substitutions = "  substitutions:
    - {src: {schema: pegleg/SoftwareVersions/v1, name: v, path: .images.shop}, dest: {path: .values.images.tags}}
    - {src: {schema: pegleg/SoftwareVersions/v1, name: v, path: .images.db}, dest: {path: .values.images.tags.db}}
    - {src: {schema: deckhand/Passphrase/v1, name: p, path: .}, dest: {path: .values.password}}\n";
    home.write(
        "site/versions.yaml",
        document("pegleg/SoftwareVersions", "v", "", "  images:\n    shop: {}\n    db: two.example/db:2\n"),
    );
    let documents = [
        chart("shop", "shop", substitutions, "  dependencies: [kit]\n  values: {extra: true}\n"),
        document("armada/Chart", "kit", KIT_SOURCE, "  release: kit\n"),
        document(
            "pegleg/SoftwareVersions",
            "c",
            "",
            "  charts: {kit: {type: git, location: 'https://code.example/charts', subpath: kit, reference: main}}\n",
        ),
        chart("idle", "shop", "", ""),
        document("armada/ChartGroup", "all", "", "  chart_group: [shop]\n"),
        document("armada/Manifest", "site", "", "  release_prefix: air\n  chart_groups: [all]\n"),
    ];
    home.write("site/charts.yaml", documents.concat());
    shop
}

fn versions_for(address: &str) -> String {
    let tags = format!(
        "    shop:\n      api: {address}/one.example/api:1\n      job: {address}/one.example/job:1\n"
    );
    document(
        "pegleg/SoftwareVersions",
        "v",
        "",
        &format!("  images:\n{tags}    db: {address}/two.example/db:2\n"),
    )
}

#[test]
fn overrides_go_where_the_values_come_from_and_follow_a_new_address_with_no_helm() {
    let shop = site();
    let home = &shop.home;
    home.ok("stowage plan site").says("1 chart to render");
    let run = home
        .ok("stowage bundle site -o out.tar.zst")
        .says("complete: 1 chart rendered, 3 images, all at the mirror");
    assert!(!run.mentions("warning") && !run.mentions("old:1"));
    assert_eq!(home.read("out/versions.yaml"), versions_for("localhost:5000"));
    home.ok("stowage rewrite out.tar.zst site/versions.yaml -o part")
        .says("these documents lack 1 installation");
    for (documents, folder) in
        [("", "carried"), ("site", "own"), ("out/versions.yaml out/charts.yaml", "again")]
    {
        home.sh(&format!(
            "PATH=/nowhere $STOWAGE rewrite out.tar.zst {documents} -o {folder} --registry localhost:7000"
        ));
        assert_eq!(home.read(&format!("{folder}/versions.yaml")), versions_for("localhost:7000"));
    }
}

#[test]
fn a_chart_with_no_values_of_its_own_gains_them() {
    let shop = site();
    let home = &shop.home;
    home.sh("rm site/versions.yaml; sed -i s,one.example/old:1,two.example/db:2, shop/values.yaml; git -c user.name=a -c user.email=a@a.example commit -qam b");
    home.write(
        "site/charts.yaml",
        chart("shop", "shop", "", "  dependencies: [kit]\n") + &chart("kit", "kit", "", ""),
    );
    home.ok("stowage bundle site -o out.tar.zst").says("1 chart rendered, 2 images");
    let expected = "  values:\n    images:\n      tags:\n        api: localhost:5000/one.example/api:1\n        db: localhost:5000/two.example/db:2\n";
    assert!(home.read("out/charts.yaml").contains(expected));
}

#[test]
fn a_chart_that_checks_the_form_of_a_secret_is_rendered_without_it() {
    let shop = site();
    let home = &shop.home;
    home.write("shop/templates/job.yaml", "{{ if and .Values.password (not (hasPrefix `$6$` .Values.password)) }}{{ fail `no hash` }}{{ end }}\n");
    home.sh("git -c user.name=a -c user.email=a@a.example commit -qam b");
    home.ok("stowage bundle site").says("complete: 1 chart rendered, 2 images");
}

#[test]
fn a_lock_without_renderings_gives_doubts() {
    let shop = site();
    let home = &shop.home;
    home.ok("stowage lock site --no-render");
    home.ok("stowage bundle site --lock stowage.lock")
        .says("shop was not rendered")
        .says("complete for what the documents name");
    home.run("stowage bundle site --lock stowage.lock --strict").exits(1);
}
