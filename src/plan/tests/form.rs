//! A rewritten file keeps its form.

use super::fixture::*;

const NEW: &str = "localhost:5000/r.example/a:1";

#[test]
fn each_style_of_scalar_is_kept() {
    for style in ["@", "'@'", "\"@\"", "!!str @ # é 中", "&x @", ">-\n        @", "|\n        @\n"] {
        assert_eq!(rewritten(&pod(&style.replace('@', "r.example/a:1"))), pod(&style.replace('@', NEW)));
    }
}

#[test]
fn a_file_as_an_editor_saves_it_is_rewritten_like_a_clean_one() {
    let clean = versions(
        "  # Привет, 世界\n  charts:\n    a:\n      type: git\n      proxy_server: http://p.example\n      location: https://git.example/a\n  \
         packages:\n    unnamed: [a]\n    repositories:\n      main:\n        distributions: [a]\n        url: http://apt.example\n",
    );
    let saves: [fn(&str) -> String; 4] = [
        |text| text.replace('\n', "\r\n"),
        |text| text.replace('\n', "\r"),
        |text| format!("\u{feff}{text}"),
        |text| text.trim_end().to_owned(),
    ];
    for save in saves {
        assert_eq!(rewritten(&save(&clean)), save(&rewritten(&clean)));
    }
}

#[test]
fn json_stays_json() {
    let leaf =
        r#"{"proxy_server": "x", "type": "git", "location": "https://git.example/a", "auth_method": "y"}"#;
    let text = format!(r#"{{"schema": "SoftwareVersions/v1", "data": {{"charts": {{"a": {leaf}}}}}}}"#);
    let after: serde_json::Value = serde_json::from_str(&rewritten(&text)).unwrap();
    assert_eq!(
        Vec::from_iter(after["data"]["charts"]["a"].as_object().unwrap().keys()),
        ["reference", "type", "location"]
    );
}

#[test]
fn an_anchor_shared_with_another_value_does_not_carry_the_change_there() {
    let text = pod("&image r.example/a:1") + "      name: *image\n";
    assert_eq!(rewritten(&text), pod(&format!("&image {NEW}")) + "      name: \"r.example/a:1\"\n");
    let name = "name: &name r.example/a:1\n";
    assert_eq!(rewritten(&(name.to_owned() + &pod("*name"))), name.to_owned() + &pod(&format!("\"{NEW}\"")));
}

#[test]
fn a_merge_key_stays_while_it_gives_the_right_values() {
    let text = versions(
        "  charts:\n    a: &a\n      type: git\n      location: https://git.example/a\n      reference: main\n      \
         proxy_server: &proxy p\n    b:\n      <<: *a\n      subpath: b\n    c:\n      <<: *a\n      location: https://git.example/c\n  proxy: *proxy\n",
    );
    let after = rewritten(&text);
    assert!(after.contains("    b:\n      <<: *a\n") && after.ends_with("proxy: \"p\"\n"), "{after}");
    assert!(after.contains(&commit("https://git.example/c", "main")));
}

#[test]
fn the_last_of_two_equal_keys_is_the_one_rewritten() {
    let text = |last| versions(&format!("  images:\n    a: r.example/old:1\n    a: {last}\n"));
    assert_eq!(rewritten(&text("r.example/a:1")), text(NEW));
}
