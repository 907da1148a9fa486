//! A model hub on loopback. Its lists come in pages, and its large files from a second host, as from a CDN.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};
use sha1::{Digest, Sha1};

use crate::support::*;

const LFS_FROM: usize = 1000;
const PAGE: usize = 2;

/// By path.
type Files = BTreeMap<String, Vec<u8>>;

#[derive(Default)]
struct State {
    /// By the model's name: its commits from the first, each with its files.
    models: BTreeMap<String, Vec<(String, Files)>>,
    /// The file that is served with one wrong byte.
    damaged: String,
}

pub struct Hub {
    pub web: Web,
    pub cdn: Web,
    state: Arc<Mutex<State>>,
}

fn git_id(content: &[u8]) -> String {
    hex::encode(Sha1::digest([format!("blob {}\0", content.len()).as_bytes(), content].concat()))
}

fn listed((path, content): (&String, &Vec<u8>)) -> Value {
    let mut entry = json!({ "type": "file", "path": path, "size": content.len(), "oid": git_id(content) });
    if content.len() >= LFS_FROM {
        entry["lfs"] = json!({ "oid": sha256(content)[7..], "size": content.len(), "pointerSize": 130 });
    }
    entry
}

impl State {
    /// `cdn` is where large files are sent, and `None` on the CDN itself.
    fn answer(&self, asked: &Asked, cdn: Option<&str>) -> Option<Answer> {
        let (path, query) = asked.path.split_once('?').unwrap_or((&asked.path, ""));
        let parts: Vec<_> = path.trim_start_matches("/api/models").splitn(6, '/').collect();
        let commits = self.models.get(&parts.get(1..3)?.join("/"))?;
        let (commit, files) = commits.iter().rfind(|(commit, _)| ["main", commit].contains(&parts[4]))?;
        Some(match parts[3] {
            "revision" => Answer::new(
                200,
                json!({ "sha": commit, "cardData": { "license": "<b>open</b>-1.0" } }).to_string(),
            ),
            "tree" => {
                let from = query.split_once("cursor=").map_or(0, |(_, cursor)| cursor.parse().unwrap());
                let page = Answer::new(
                    200,
                    json!(Vec::from_iter(files.iter().skip(from).take(PAGE).map(listed))).to_string(),
                );
                let next = format!(
                    "<http://{}{path}?recursive=true&cursor={}>; rel=\"next\"",
                    asked.header("host"),
                    from + PAGE
                );
                if from + PAGE < files.len() { page.with("link", &next) } else { page }
            }
            _ => {
                let mut content = files.get(parts[5])?.clone();
                if parts[5] == self.damaged {
                    content[1] ^= 1;
                }
                match cdn.filter(|_| content.len() >= LFS_FROM) {
                    Some(cdn) => Answer::new(302, "").with("location", &format!("{cdn}{path}")),
                    None => Answer::file(asked, &content),
                }
            }
        })
    }
}

impl Hub {
    pub fn start() -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let start = |cdn: Option<String>| {
            let state = state.clone();
            Web::start(move |asked| {
                state.lock().unwrap().answer(asked, cdn.as_deref()).unwrap_or(Answer::new(404, ""))
            })
        };
        let cdn = start(None);
        Self { web: start(Some(cdn.url.clone())), cdn, state }
    }

    /// Moves `main` to a new commit with these files, and gives its id.
    pub fn commit(&self, name: &str, files: &[(&str, &[u8])]) -> String {
        let commit = git_id(format!("{files:?}").as_bytes());
        let files = files.iter().map(|(path, content)| (path.to_string(), content.to_vec())).collect();
        self.state.lock().unwrap().models.entry(name.to_owned()).or_default().push((commit.clone(), files));
        commit
    }

    pub fn damage(&self, path: &str) {
        self.state.lock().unwrap().damaged = path.to_owned();
    }

    pub fn settings(&self) -> String {
        format!("model-endpoint = '{}'\n", self.web.url)
    }
}
