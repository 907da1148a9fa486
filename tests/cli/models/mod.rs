//! Models, fetched by the stock client.

pub mod hub;

use hub::Hub;

use crate::support::*;

fn wanting(hub: &Hub, models: &str) -> Home {
    let home = Home::new();
    home.write("stowage.toml", hub.settings());
    home.write("stowage.yaml", format!("stowage: 1\nmodels: [{models}]\n"));
    home
}

/// One model in three formats, with one module that is only pickled.
fn commit_model(hub: &Hub) -> String {
    hub.commit(
        "org/model",
        &[
            ("config.json", b"{}"),
            ("model.safetensors", &noise(1, 5000)),
            ("pytorch_model.bin", &noise(2, 5000)),
            ("onnx/model.onnx", &noise(3, 5000)),
            ("dense/pytorch_model.bin", &noise(4, 5000)),
        ],
    )
}

#[test]
fn the_client_gets_the_usual_files_by_branch_and_by_commit() {
    let hub = Hub::start();
    let (commit, home) = (commit_model(&hub), wanting(&hub, "{name: org/model}"));
    home.ok("stowage bundle stowage.yaml -o b.tar.zst").says("1 model");
    drop(hub);
    let served = home.serve("b.tar.zst");
    home.ok(&format!("stowage rewrite b.tar.zst -o out --registry {}", served.host));
    for revision in ["main", &commit] {
        let listed = home.sh(&format!(
            "set -a; . out/node/models.env; hf download org/model --revision {revision} --cache-dir {revision} >&2
            cd {revision}/*/snapshots/{commit}; find -L * -type f | sort"
        ));
        assert_eq!(listed.stdout, "config.json\ndense/pytorch_model.bin\nmodel.safetensors\n");
    }
    for (path, code) in [
        ("org/model/resolve/main/pytorch_model.bin", "EntryNotFound"),
        ("api/models/org/model/tree/main/chat_templates", "EntryNotFound"),
        ("org/model/resolve/v2/config.json", "RevisionNotFound"),
        ("api/models/org/other/revision/main", "RepoNotFound"),
    ] {
        let answer = get(&format!("{}/models/{path}", served.url));
        assert_eq!((answer.status, &answer.headers["x-error-code"][..]), (404, code));
    }
}

#[test]
fn a_wrong_byte_upstream_fails_the_bundle() {
    for (path, complaint) in [("config.json", "has the git id"), ("model.safetensors", "hashes to")] {
        let hub = Hub::start();
        commit_model(&hub);
        hub.damage(path);
        let home = wanting(&hub, "{name: org/model}");
        home.run("stowage bundle stowage.yaml -o b.tar.zst").exits(1).says(path).says(complaint);
        assert!(!home.path("b.tar.zst").exists());
    }
}

#[test]
fn the_approver_sees_the_licence_and_the_pickles() {
    let hub = Hub::start();
    let (commit, home) = (commit_model(&hub), wanting(&hub, "{name: org/model}"));
    home.ok("stowage bundle stowage.yaml -o b.tar.zst");
    let page =
        home.ok("stowage inspect b.tar.zst --format html").says("&lt;b&gt;open").says("pickled weights");
    assert!(!page.mentions("<b>open"));
    let model =
        home.ok("stowage inspect b.tar.zst --format cyclonedx").says("pickled weights").json()["components"]
            [0]
        .take();
    assert_eq!(model["licenses"][0]["license"]["name"], "<b>open</b>-1.0");
    assert_eq!(model["purl"], format!("pkg:huggingface/org/model@{commit}"));

    let home = wanting(&hub, "{name: org/model, include: ['*.json', '*.safetensors']}");
    home.ok("stowage bundle stowage.yaml -o b.tar.zst");
    assert!(!home.ok("stowage inspect b.tar.zst --format html").mentions("pickled"));
}

#[test]
fn the_token_goes_only_to_the_endpoint_in_the_environment() {
    let hub = Hub::start();
    commit_model(&hub);
    let home = wanting(&hub, "{name: org/model}");
    home.sh("HF_TOKEN=secret $STOWAGE bundle stowage.yaml --cache first");
    assert!(hub.web.take_log().iter().all(|asked| asked.header("authorization").is_empty()));

    home.ok("rm stowage.toml");
    home.run("stowage bundle stowage.yaml").exits(2).says("HF_ENDPOINT");
    home.sh(&format!("HF_TOKEN=secret HF_ENDPOINT={} $STOWAGE bundle stowage.yaml", hub.web.url));
    // One byte is asked for with no login, to learn whether the model is private.
    let downloads: Vec<_> =
        hub.web.take_log().into_iter().filter(|asked| asked.header("range") != "bytes=0-0").collect();
    assert!(
        !downloads.is_empty()
            && downloads.iter().all(|asked| asked.header("authorization") == "Bearer secret")
    );
    let at_cdn = hub.cdn.take_log();
    assert!(!at_cdn.is_empty() && at_cdn.iter().all(|asked| asked.header("authorization").is_empty()));
}

#[test]
fn a_gated_model_is_private_even_when_a_proxy_holds_the_token() {
    let hub = Hub::start();
    let about = serde_json::json!({ "sha": commit_model(&hub), "gated": "manual" }).to_string();
    let proxy = Web::before(&hub.web.host, move |asked, pass| {
        if asked.path.contains("/revision/") { Answer::new(200, about.clone()) } else { pass(asked) }
    });
    let home = wanting(&hub, "{name: org/model}");
    home.ok(&format!("stowage bundle stowage.yaml -o b.tar.zst --model-endpoint {}", proxy.url))
        .says(&format!("private: {}/org/model", proxy.url));
    home.ok("stowage load b.tar.zst --into site");
    assert_eq!(home.sh("find site/public/ -type f").stdout, "");
}

#[test]
fn a_broken_download_goes_on_from_where_it_was() {
    let hub = Hub::start();
    commit_model(&hub);
    let cdn = hub.cdn.url.clone();
    let flaky = Web::before(&hub.web.host, move |asked, pass| {
        match (asked.is("GET", "safetensors"), asked.header("range")) {
            (false, _) => pass(asked),
            (true, "") => asked.send(&cdn).cut_after(3000),
            (true, _) => asked.send(&cdn),
        }
    });
    let home = wanting(&hub, "{name: org/model}");
    home.ok(&format!("stowage bundle stowage.yaml --model-endpoint {}", flaky.url));
    assert!(flaky.take_log().iter().any(|asked| asked.header("range") == "bytes=3000-4999"));
}

#[test]
fn a_model_that_needs_another_has_a_gap_without_it() {
    let hub = Hub::start();
    commit_model(&hub);
    hub.commit(
        "org/tuned",
        &[
            ("adapter_config.json", br#"{"peft_type": "LORA", "base_model_name_or_path": "org/model"}"#),
            (
                "config.json",
                br#"{"auto_map": {"AutoModel": "org/code--net.Net", "AutoConfig": "own.Config"}}"#,
            ),
        ],
    );
    wanting(&hub, "{name: org/tuned}")
        .run("stowage lock stowage.yaml")
        .exits(1)
        .says("org/model: adapter_config.json")
        .says("org/code");
    wanting(&hub, "{name: org/tuned}, {name: org/model}, {name: org/code}")
        .ok("stowage lock stowage.yaml --skip org/code");
}

#[test]
fn what_cannot_be_chosen_or_placed_is_refused() {
    let hub = Hub::start();
    hub.commit("org/quantised", &[("q4.gguf", &noise(1, 2000)), ("q8.gguf", &noise(2, 2000))]);
    hub.commit("org/astray", &[("../config.json", b"{}")]);
    for (entry, code, message) in [
        ("{name: org/quantised}", 2, "choose its files with `include`"),
        ("{name: org/quantised, include: ['*.onnx']}", 1, "matches none"),
        ("{name: org/astray}", 1, "not a plain relative path"),
        ("{name: org/absent}", 1, "does not exist"),
        ("{name: ../x}", 2, "write ORG/NAME"),
    ] {
        wanting(&hub, entry).run("stowage lock stowage.yaml").exits(code).says(message);
    }
}

#[test]
fn an_include_that_misses_the_weights_or_a_shard_is_refused() {
    let hub = Hub::start();
    hub.commit(
        "org/model",
        &[
            ("tokenizer.json", b"{}"),
            ("model-00001-of-00002.safetensors", &noise(1, 2000)),
            ("model-00002-of-00002.safetensors", &noise(2, 2000)),
        ],
    );
    let lock = |globs: &str| {
        wanting(&hub, &format!("{{name: org/model, include: [{globs}]}}")).run("stowage lock stowage.yaml")
    };
    lock("'*.json', '*.bin'").exits(1).says("no weights are chosen");
    lock("'*00001*'").exits(1).says("leaves out model-00002-of-00002.safetensors");
    lock("'*.json'").exits(0);
    lock("'*.safetensors', '*.txt'").exits(0);
}

#[test]
fn check_passes_the_revisions_and_the_files_that_are_served() {
    let hub = Hub::start();
    let (commit, home) = (commit_model(&hub), wanting(&hub, "{name: org/model}"));
    home.ok("stowage bundle stowage.yaml -o b.tar.zst");
    let check = |entry: &str| {
        home.write("stowage.yaml", format!("stowage: 1\nmodels: [{{name: org/model, {entry}}}]\n"));
        home.run("stowage check b.tar.zst stowage.yaml")
    };
    check("revision: main").exits(0);
    check(&format!("revision: '{commit}'")).exits(0);
    check("revision: v2").exits(1).says("The mirror lacks");
    check("include: ['*.onnx']").exits(1).says("The mirror lacks");
}

#[test]
fn a_model_that_takes_a_token_is_private_even_when_its_files_are_in_the_cache() {
    let hub = Hub::start();
    commit_model(&hub);
    let home = wanting(&hub, "{name: org/model}");
    home.ok("stowage bundle stowage.yaml");
    let closed = Web::before(&hub.web.host, |asked, pass| {
        if asked.header("authorization").is_empty() { Answer::new(401, "") } else { pass(asked) }
    });
    home.sh(&format!(
        "rm stowage.toml; HF_TOKEN=secret HF_ENDPOINT={} $STOWAGE bundle stowage.yaml",
        closed.url
    ))
    .says(&format!("private: {}/org/model", closed.url));
}

#[test]
fn an_open_model_stays_open_with_a_saved_login_whether_or_not_its_files_are_fetched() {
    let (home, hub) = (Home::new(), Hub::start());
    hub.commit("org/open", &[("config.json", b"{}"), ("model.safetensors", b"weights")]);
    home.write("stowage.yaml", "stowage: 1\nmodels: [{name: org/open}]\n");
    home.write("stowage.toml", hub.settings());
    home.write(".netrc", "machine 127.0.0.1 login me password mine\n");
    for command in ["lock", "bundle -o cold.tar.zst", "bundle -o warm.tar.zst"] {
        assert!(!home.ok(&format!("stowage {command} stowage.yaml")).mentions("private"), "{command}");
    }
}
