use super::fixture::*;
use crate::plan::Settings;

#[test]
fn an_unknown_variable_is_an_error_only_inside_a_reference() {
    for quote in ["", "\""] {
        let text = pod(&format!("{quote}{{{{ host }}}}/a:{{{{ tags['a'] }}}}{quote}"))
            + &format!("      name: {quote}{{{{ other | vault }}}}{quote}\n");
        assert_refused(
            &plan_files(&[("p.yaml", &text)], &vars(&[("tags.a", "1")])),
            "5: no value is given for host",
        );
        let plan = plan_files(&[("p.yaml", &text)], &vars(&[("host", "r.example"), ("tags.a", "1")]));
        let after = pod(&format!("{quote}localhost:5000/r.example/a:1{quote}"))
            + &format!("      name: {quote}{{{{ other | vault }}}}{quote}\n");
        assert_eq!(through_the_bundle(&plan)["p.yaml"], after);
    }
}

#[test]
fn only_the_variables_that_a_reference_needs_are_carried() {
    let text = "{% if enabled %}\n".to_owned()
        + &pod("{{ registry.host }}/a:1")
        + "      args: [{{ registry.password }}]\n{% endif %}\n";
    let folder = folder(&[
        ("p.yaml.j2", &text),
        ("vars.yaml", "enabled: true\nregistry: {host: r.example, password: hunter2}\n"),
    ]);
    let settings = Settings { vars_files: vec![folder.path().join("vars.yaml")], ..Settings::default() };
    let plan = load(&[folder.path().into()], &settings);
    assert!(!carried_text(&plan).contains("hunter2"));
    assert_eq!(
        through_the_bundle(&plan)["p.yaml.j2"],
        text.replace("{{ registry.host }}", "localhost:5000/r.example")
    );
}

#[test]
fn a_loop_is_kept_unless_its_turns_name_different_images() {
    let text = |image| {
        format!(
            "{{% for n in [1, 2] %}}\n---\n{}      args: [{{{{ known }}}}, {{{{ unknown }}}}]\n{{% endfor %}}\n",
            pod(image)
        )
    };
    let out = |image| {
        through_the_bundle(&plan_files(&[("p.yaml", &text(image))], &vars(&[("known", "hunter2")])))
            .remove("p.yaml")
            .unwrap()
    };
    assert_eq!(out("r.example/a:1"), text("localhost:5000/r.example/a:1"));
    let turn = |n| {
        format!(
            "---\n{}      args: [{{{{ known }}}}, {{{{ unknown }}}}]\n",
            pod(&format!("localhost:5000/r.example/a:{n}"))
        )
    };
    assert_eq!(out("r.example/a:{{ n }}"), turn(1) + &turn(2));
}

#[test]
fn a_variables_value_is_inert() {
    let text = versions("  files: {a: 'https://h.example/{{ name }}'}\n");
    assert_refused(
        &plan_files(&[("v.yaml", &text)], &vars(&[("name", "{{ lookup('env', 'HOME') }}")])),
        "never rendered",
    );
}

#[test]
fn a_loop_over_an_unknown_variable_names_it() {
    assert_refused(
        &plan("a: 1\n{% for x in images %}\n- {{ x }}\n{% endfor %}\n"),
        "2: no value is given for images",
    );
}

#[test]
fn a_variable_that_shapes_a_document_is_carried_too() {
    let text = pod("r.example/a:1").replace("containers", "{{ list }}") + "      args: [{{ password }}]\n";
    let plan =
        plan_files(&[("p.yaml", &text)], &vars(&[("list", "initContainers"), ("password", "hunter2")]));
    assert!(through_the_bundle(&plan)["p.yaml"].contains("localhost:5000"));
    assert!(!carried_text(&plan).contains("hunter2"));
}

#[test]
fn a_reference_that_cannot_travel_without_a_secret_is_reported() {
    let text =
        pod("r.example/a:1") + "extra:\n  kind: Secret\n  stringData:\n    a: hunter2\n    b: {{ b }}\n";
    let plan = plan(&text);
    assert!(warnings(&plan).contains("without its secrets"));
    assert!(!carried_text(&plan).contains("hunter2"));
}

#[test]
fn a_loop_that_names_no_artifact_leaves_its_values_behind() {
    let entries = "{% for key, value in passwords.items() %}\n  {{ key }}: {{ value }}\n{% endfor %}\n";
    for (image, head) in [("a:1", "kind: ConfigMap"), ("a:1", "kind: Secret"), ("a:{{ n }}", "kind: Secret")]
    {
        let pods = format!("{{% for n in [1, 2] %}}\n---\n{}{{% endfor %}}\n", pod(image));
        let text = format!("{pods}---\napiVersion: v1\n{head}\ndata:\n{entries}");
        let plan = plan_files(&[("p.yaml", &text)], &vars(&[("passwords.db", "hunter2")]));
        assert!(through_the_bundle(&plan)["p.yaml"].contains("localhost:5000"));
        assert!(!carried_text(&plan).contains("hunter2"), "{text}");
    }
}

#[test]
fn a_word_for_false_chooses_the_false_branch() {
    let text = pod("r.example/{% if gpu %}gpu{% else %}cpu{% endif %}:1");
    for word in ["false", "no", "Off", "0"] {
        let by_argument = plan_files(&[("p.yaml.j2", &text)], &vars(&[("gpu", word)]));
        for plan in [by_argument, plan_with(&text, &format!("gpu: {word}"))] {
            assert_eq!(names(&plan), ["r.example/cpu:1"]);
        }
    }
    let printed = plan_files(&[("p.yaml.j2", &pod("r.example/a:{{ land }}"))], &vars(&[("land", "no")]));
    assert_eq!(names(&printed), ["r.example/a:no"]);
}
