//! The shape of `src`: no circle among sibling modules, and apt kept to its own folder.
//!
//! A module imports a sibling when any file in it has a path that leads into that sibling, also by way of a `use`
//! or a re-export. What a parent's own file defines belongs to no child, so a folder's `mod.rs` may hold a trait
//! and list the children that implement it. Comments and `#[cfg(test)]` items do not count, and `*` is not followed.

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
    path::Path,
};

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use regex::Regex;

const MOST_FILES_THAT_NAME_APT: usize = 8;

/// The segments of a path, such as `kinds` and `apt`.
type Segments = Vec<String>;
/// By the path from the crate's root.
type Modules = BTreeMap<Segments, Module>;

#[derive(Default)]
struct Module {
    file: String,
    /// Identifiers and literals.
    words: Vec<String>,
    paths: Vec<Segments>,
    /// What each name that `use` brings in stands for.
    uses: BTreeMap<String, Segments>,
    children: Vec<String>,
}

impl Module {
    /// `prefix` is the path before a `{` in a `use`.
    fn read(&mut self, tokens: TokenStream, prefix: &[String], mut in_use: bool) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let text = |at: usize| match tokens.get(at) {
            Some(TokenTree::Group(_)) | None => String::new(),
            Some(token) => token.to_string(),
        };
        let (mut path, mut at) = (prefix.to_vec(), 0);
        while at < tokens.len() {
            match &tokens[at] {
                TokenTree::Group(group) if group.to_string().starts_with("[doc =") => {}
                TokenTree::Group(group) if group.to_string().replace(' ', "") == "[cfg(test)]" => {
                    at += tokens[at..].iter().position(ends_an_item).unwrap_or(tokens.len());
                }
                TokenTree::Group(group) => {
                    self.read(group.stream(), if in_use { &path } else { &[] }, in_use);
                    path = prefix.to_vec();
                }
                // `use<..>` in a return type imports nothing.
                TokenTree::Ident(word) if word == "use" && text(at + 1) != "<" => in_use = true,
                TokenTree::Ident(word) if word == "mod" && text(at + 2) == ";" => {
                    self.children.push(text(at + 1))
                }
                TokenTree::Ident(word) => {
                    self.words.push(word.to_string());
                    path.push(word.to_string());
                    if text(at + 1) != ":" || text(at + 2) != ":" {
                        let whole = std::mem::replace(&mut path, prefix.to_vec());
                        let alias = (in_use && text(at + 1) == "as").then(|| text(at + 2));
                        at += if alias.is_some() { 2 } else { 0 };
                        self.add(whole, in_use, alias);
                    }
                }
                TokenTree::Literal(literal) => self.words.push(literal.to_string()),
                TokenTree::Punct(mark) if mark.as_char() == ':' => {}
                TokenTree::Punct(mark) => {
                    self.add(std::mem::replace(&mut path, prefix.to_vec()), false, None);
                    in_use &= mark.as_char() != ';';
                }
            }
            at += 1;
        }
    }

    fn add(&mut self, path: Segments, in_use: bool, alias: Option<String>) {
        if in_use && let Some(name) = alias.or(path.iter().rfind(|segment| *segment != "self").cloned()) {
            self.uses.insert(name, path.clone());
        }
        if path.len() > 1 {
            self.paths.push(path);
        }
    }
}

fn ends_an_item(token: &TokenTree) -> bool {
    match token {
        TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
        other => other.to_string() == ";",
    }
}

fn modules() -> Modules {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (mut modules, mut waiting) = (Modules::new(), vec![Segments::new()]);
    while let Some(name) = waiting.pop() {
        let stem = if name.is_empty() { "src/lib".to_owned() } else { format!("src/{}", name.join("/")) };
        let files = [format!("{stem}.rs"), format!("{stem}/mod.rs")];
        let file = files.into_iter().find(|file| root.join(file).exists()).expect(&stem);
        let tokens = fs::read_to_string(root.join(&file)).unwrap().parse().unwrap();
        let mut module = Module { file, ..Module::default() };
        module.read(tokens, &[], false);
        waiting.extend(module.children.drain(..).map(|child| [name.clone(), vec![child]].concat()));
        modules.insert(name, module);
    }
    modules
}

/// The module that a path in `from` leads into. A path into another crate stays at `from`.
fn resolve(modules: &Modules, from: &Segments, path: &[String]) -> Segments {
    let mut here = from.clone();
    for segment in path {
        let child = [here.clone(), vec![segment.clone()]].concat();
        match segment.as_str() {
            "self" => {}
            "crate" => here.clear(),
            "super" => drop(here.pop()),
            _ if modules.contains_key(&child) => here = child,
            _ => match modules[&here].uses.get(segment) {
                Some(used) if used[0] != *segment => here = resolve(modules, &here, used),
                _ => break,
            },
        }
    }
    here
}

/// For each module, the siblings that it imports, each with a file that does so.
type Imports<'a> = BTreeMap<String, BTreeMap<String, &'a str>>;

fn imports(modules: &Modules) -> Imports<'_> {
    let mut imports = Imports::new();
    for (from, module) in modules {
        for path in &module.paths {
            let to = resolve(modules, from, path);
            if let Some(fork) = from.iter().zip(&to).position(|(ours, theirs)| ours != theirs) {
                let siblings = imports.entry(from[..=fork].join("::")).or_default();
                siblings.entry(to[..=fork].join("::")).or_insert(&module.file);
            }
        }
    }
    imports
}

/// A shortest circle that leads from `start` back to it, with one line for each import.
fn circle_through(imports: &Imports, start: &str) -> Option<Vec<String>> {
    let (mut waiting, mut seen) = (VecDeque::from([(start, Vec::new())]), Vec::new());
    while let Some((from, steps)) = waiting.pop_front() {
        for (to, file) in imports.get(from).into_iter().flatten() {
            let steps = [steps.clone(), vec![format!("{from} imports {to} in {file}")]].concat();
            if to == start {
                return Some(steps);
            }
            if !seen.contains(&to) {
                seen.push(to);
                waiting.push_back((to, steps));
            }
        }
    }
    None
}

#[test]
fn no_sibling_modules_import_each_other() {
    let modules = modules();
    let imports = imports(&modules);
    assert!(!imports.is_empty());
    let mut circles = Vec::new();
    for mut circle in imports.keys().filter_map(|start| circle_through(&imports, start)) {
        // Each circle is found from each of its members. Turned to one start, the copies are equal.
        let first = (0..circle.len()).min_by_key(|&at| &circle[at]).unwrap();
        circle.rotate_left(first);
        circles.push(circle.join("\n"));
    }
    circles.sort();
    circles.dedup();
    assert!(circles.is_empty(), "these imports form circles:\n\n{}\n", circles.join("\n\n"));
}

#[test]
fn few_files_outside_its_folder_and_the_families_name_apt() {
    let apt = Regex::new("(^|[^a-zA-Z])(apt|APT)($|[^a-zA-Z])|Apt($|[^a-z])").unwrap();
    let is_outside = |file: &str| !file.starts_with("src/kinds/apt/") && !file.starts_with("src/families/");
    let mut files = Vec::new();
    for module in modules().values().filter(|module| is_outside(&module.file)) {
        if let Some(word) = module.words.iter().find(|word| apt.is_match(word)) {
            files.push(format!("{}: {word:.60}", module.file));
        }
    }
    assert!(
        files.len() <= MOST_FILES_THAT_NAME_APT,
        "{} files name apt:\n{}\n",
        files.len(),
        files.join("\n")
    );
}
