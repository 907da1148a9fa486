//! A fetched source is never edited. What must change in its objects becomes a patch in the document that refers to it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    fmt,
};

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::{
    object::Object,
    targets::{Target, Targets},
};
use crate::{
    base::{Error, Result},
    families::writing::{Finish, Output},
    text::{
        editor::{Changes, Intended, on_one_line},
        source::Role,
        yaml::Node,
    },
};

#[derive(Debug)]
pub(super) struct Referrer {
    holder: Node,
    /// The keys that lead from `holder` to its list of patches.
    keys: &'static [&'static str],
    /// By their places in the build, and in the order of their patches.
    objects: IndexMap<usize, Aimed>,
    /// The objects that a patch for another one picks, by their places.
    bystanders: HashMap<usize, Aimed>,
}

#[derive(Debug)]
struct Aimed {
    /// The object as a further patch would find it.
    object: Object,
    target: Target,
}

impl Referrer {
    /// Takes on the objects that no other document has.
    pub(super) fn adopting(
        holder: &Node,
        keys: &'static [&'static str],
        objects: &mut [Object],
    ) -> Option<Self> {
        let targets = Targets::new(objects);
        let aim = |place: usize| {
            (place, Aimed { object: objects[place].clone(), target: targets.narrowest(place) })
        };
        let mut adopted: IndexMap<_, _> =
            (0..objects.len()).filter(|&place| objects[place].is_fetched).map(aim).collect();
        // A patch that picks other objects too goes first, so that their own have the last word.
        adopted.sort_by_key(|_, adopted| Reverse(adopted.target.others.len()));
        let picked: HashSet<_> =
            adopted.values().flat_map(|adopted| &adopted.target.others).copied().collect();
        let bystanders = picked.into_iter().map(aim).collect();
        objects.iter_mut().for_each(|object| object.is_fetched = false);
        (!adopted.is_empty()).then(|| Self { holder: holder.clone(), keys, objects: adopted, bystanders })
    }

    /// The steps that put `other` right again, once the patch of the object at `place` has picked it too. `None` if
    /// no patch can.
    fn repairs(
        &self,
        changes: &Changes,
        patches: &Patches,
        place: usize,
        other: usize,
    ) -> Option<Vec<Operation>> {
        let Aimed { object, target } = &self.bystanders[&other];
        let intended = changes.intended(&object.root);
        let comes_later = self.objects.get_index_of(&other) > self.objects.get_index_of(&place);
        let later_steps = if comes_later { &patches[&other][..] } else { &[] };
        let mut repairs = Vec::new();
        for ours in &patches[&place] {
            if !ours.sets_a_value() {
                return None;
            }
            let is_set_again = later_steps.iter().any(|it| it.verb == ours.verb && it.path == ours.path);
            let right = value_at(&intended, &ours.path)?;
            if !is_set_again && ours.value.as_ref() != Some(right) {
                // At any other path, the other object may hold something else, such as a password.
                if !ours.path.ends_with("/image") {
                    return None;
                }
                repairs.push(Operation {
                    verb: "replace",
                    path: ours.path.clone(),
                    value: Some(right.clone()),
                });
            }
        }
        (repairs.is_empty() || target.others.is_empty()).then_some(repairs)
    }
}

/// By the place of the object that each is meant for.
type Patches = HashMap<usize, Vec<Operation>>;

fn value_at<'a>(root: &'a Intended, pointer: &str) -> Option<&'a Intended> {
    pointer.split('/').skip(1).try_fold(root, |value, step| match value {
        Intended::Map(entries) => entries.get(&step.replace("~1", "/").replace("~0", "~")),
        Intended::List(items) => items.get(step.parse::<usize>().ok()?),
        _ => None,
    })
}

impl Finish for Referrer {
    fn finish(&self, output: &mut Output) -> Result<()> {
        let mut patches = Patches::new();
        for (&place, adopted) in &self.objects {
            operations(&adopted.object.root, "", output, patches.entry(place).or_default());
        }
        let mut items = Vec::new();
        let mut repairs = BTreeMap::<_, Vec<_>>::new();
        for (&place, Aimed { object, target }) in &self.objects {
            if patches[&place].is_empty() {
                continue;
            }
            for &other in &target.others {
                let steps = self.repairs(&output.changes, &patches, place, other);
                repairs.entry(other).or_default().extend(steps.ok_or_else(|| ambiguous(object))?);
            }
            items.push(entry(target, &patches[&place]));
        }
        for (other, steps) in repairs.iter().filter(|(_, steps)| !steps.is_empty()) {
            items.push(entry(&self.bystanders[other].target, steps));
        }
        append_at(&mut output.changes, &self.holder, self.keys, items)
    }
}

/// An item of `patches`.
fn entry(target: &Target, steps: &[Operation]) -> Intended {
    let lines: Vec<_> = steps.iter().map(Operation::to_string).collect();
    Intended::of_json(&json!({ "target": target.selector, "patch": lines.join("\n") }))
}

fn ambiguous(object: &Object) -> Error {
    let (kind, name) = (object.kind(), object.name());
    Error::input(format!(
        "a patch for the fetched {kind} {name} would also change another that had this name"
    ))
    .hint("name the remote base in a kustomization of its own, and list that folder here")
}

/// Adds items to the list that `keys` lead to, and makes what is absent of the way.
pub(crate) fn append_at(
    changes: &mut Changes,
    holder: &Node,
    keys: &[&str],
    items: Vec<Intended>,
) -> Result<()> {
    if items.is_empty() {
        return Ok(());
    }
    let nested = |keys: &[&str], items| {
        let wrap = |inner, key: &&str| Intended::Map([((*key).to_owned(), inner)].into());
        keys.iter().rev().fold(Intended::List(items), wrap)
    };
    match keys.split_first() {
        _ if holder.is_null() || keys.is_empty() && holder.children().next().is_none() => {
            changes.replace(holder, nested(keys, items))
        }
        None => items.into_iter().try_for_each(|item| changes.append(holder, item)),
        Some((key, rest)) => match holder.get(key) {
            Some(child) => append_at(changes, child, rest, items),
            None => changes.add(holder, key, nested(rest, items)),
        },
    }
}

/// One step of a JSON patch.
struct Operation {
    verb: &'static str,
    path: String,
    value: Option<Intended>,
}

impl Operation {
    /// A step that removes or appends cannot be taken twice.
    fn sets_a_value(&self) -> bool {
        self.value.is_some() && !self.path.ends_with("/-")
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "- op: {}\n  path: {}", self.verb, Json::from(&self.path[..]))?;
        self.value.iter().try_for_each(|value| write!(out, "\n  value: {}", on_one_line(value)))
    }
}

/// Adds to `patch` the changes to the fetched values under `node`.
fn operations(node: &Node, pointer: &str, output: &Output, patch: &mut Vec<Operation>) {
    let changes = &output.changes;
    let below = |key: &str| format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
    if output.sources[node.id().file as usize].role == Role::Remote {
        let mut add = |verb, path, value: Option<&Intended>| {
            patch.push(Operation { verb, path, value: value.cloned() });
        };
        if changes.is_replaced(node) {
            return add("replace", pointer.to_owned(), Some(&changes.intended(node)));
        }
        changes.additions(node).for_each(|(key, value)| add("add", below(key), Some(value)));
        changes.appended(node).iter().for_each(|item| add("add", below("-"), Some(item)));
        let removed = node.entries().filter(|(_, value)| changes.is_removed(value));
        removed.for_each(|(key, _)| add("remove", below(key), None));
    }
    for (index, item) in node.list().unwrap_or_default().iter().enumerate() {
        operations(item, &below(&index.to_string()), output, patch);
    }
    for (key, value) in node.entries() {
        operations(value, &below(key), output, patch);
    }
}
