//! Several repositories behind one `git http-backend`, with a plain LFS server beside it, and a user of them.

use std::path::Path;

use serde_json::{Value, json};

use super::peers::http_backend;
use crate::support::{Answer, Asked, Home, Run, Web};

/// A home whose git has a name and git-lfs's filters.
pub fn git_user() -> Home {
    let home = Home::new();
    home.sh("git config --global user.name Test; git config --global user.email test@mail.example
        git config --global init.defaultBranch main; git lfs install --skip-repo");
    home
}

/// Runs a script that may use `repo FOLDER`, which makes a repository and enters it, `link PATH URL FOLDER`, which
/// adds that folder's commit as a submodule, and `save`, which commits.
pub fn work(home: &Home, script: &str) -> Run {
    let functions = r#"repo() { git init -q ~/$1; cd ~/$1; }
        save() { git add -A; git commit -q --allow-empty -m Change; }
        link() {
            git config -f .gitmodules "submodule.$1.path" "$1"; git config -f .gitmodules "submodule.$1.url" "$2"
            mkdir -p "$1"; git update-index --add --cacheinfo "160000,$(git -C ~/$3 rev-parse HEAD),$1"
        }"#;
    home.sh(&format!("{functions}\n{script}"))
}

/// Serves the repositories under a folder of the home.
pub fn host(home: &Home, folder: &str) -> Web {
    let root = home.path(folder);
    Web::start(move |asked| answer(&root, asked))
}

pub fn answer(root: &Path, asked: &Asked) -> Answer {
    if let Some(repository) = asked.path.strip_suffix(".git/info/lfs/objects/batch") {
        let batch: Value = serde_json::from_slice(&asked.body).unwrap();
        let describe = |object: &Value| {
            let oid = object["oid"].as_str().unwrap();
            let path = format!("{repository}/.git/lfs/objects/{}/{}/{oid}", &oid[..2], &oid[2..4]);
            let download = json!({ "href": format!("http://{}{path}", asked.header("host")) });
            json!({ "oid": oid, "size": object["size"], "actions": { "download": download } })
        };
        let objects: Vec<_> = batch["objects"].as_array().unwrap().iter().map(describe).collect();
        return Answer::new(200, json!({ "objects": objects }).to_string());
    }
    if asked.path.contains("/.git/lfs/objects/") {
        let content = std::fs::read(root.join(&asked.path[1..]));
        return content.map_or(Answer::new(404, ""), |content| Answer::file(asked, &content));
    }
    // A repository with a work tree is found only without the suffix.
    http_backend(root, &Asked { path: asked.path.replacen(".git/", "/", 1), ..asked.clone() })
}

/// Writes `stowage.yaml`, with these repositories whole.
pub fn name(home: &Home, urls: &[&str]) {
    home.write("stowage.yaml", format!("stowage: 1\ngit: {urls:?}\n"));
}
