//! `Chart.lock`. `helm dependency build`, which Argo CD runs, refuses one that does not fit the `Chart.yaml` beside it.

use serde_json::{Value as Json, json};

use crate::{
    base::{Digest, Result},
    families::writing::{Finish, Output},
    text::{
        editor::{self, Changes, Intended},
        values,
        yaml::Node,
    },
};

#[derive(Debug)]
pub(super) struct ChartLock {
    /// By its index.
    pub file: usize,
    pub old: Json,
    /// The items of `dependencies` in `Chart.yaml`.
    pub entries: Vec<Node>,
}

impl Finish for ChartLock {
    fn finish(&self, output: &mut Output) -> Result<()> {
        let unchanged = Changes::default();
        let (mut declared, mut locked, mut has_moved) = (Vec::new(), Vec::new(), false);
        for (index, entry) in self.entries.iter().enumerate() {
            let one = as_helm_holds_it(entry, &output.changes);
            let is_moved = one != as_helm_holds_it(entry, &unchanged);
            let version =
                if is_moved { &one["version"] } else { &self.old["dependencies"][index]["version"] };
            locked.push(json!({ "name": one["name"], "version": version, "repository": one["repository"] }));
            declared.push(one);
            has_moved |= is_moved;
        }
        if has_moved {
            // Go's JSON escapes these three.
            let hashed = json!([declared, locked]).to_string();
            let hashed = hashed.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026");
            let mut lock = self.old.clone();
            lock["dependencies"] = locked.into();
            lock["digest"] = Digest::of(hashed.as_bytes()).to_string().into();
            output.replaced.insert(self.file, editor::new_file(&lock).into_bytes());
        }
        Ok(())
    }
}

/// A dependency, with the fields that helm hashes, in its order. It leaves out empty ones, but for the repository.
fn as_helm_holds_it(entry: &Node, changes: &Changes) -> Json {
    let (intended, mut written) = (changes.intended_entries(entry), values::of_node(entry));
    written.sort_all_objects();
    let mut held = json!({});
    for key in ["name", "version", "repository", "condition", "tags", "enabled", "import-values", "alias"] {
        let value = match (intended.get(key), key) {
            (Some(Intended::Text(text)), "version" | "repository") => json!(text),
            (_, "version" | "repository") => json!(entry.text_at(key).unwrap_or_default()),
            _ => written[key].clone(),
        };
        if key == "repository" || ![Json::Null, json!(""), json!([]), json!(false)].contains(&value) {
            held[key] = value;
        }
    }
    held
}
