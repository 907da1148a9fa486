//! Tells the connected side what a bundle withholds, and the site what its documents lack.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;

use super::variables::with_other_stand_ins;
use crate::{
    base::{Place, Problem},
    families::is_secret,
    kinds::Want,
    plan::Plan,
    text::{
        jinja::{Template, Variables},
        secrets::{Missing, Omission, STAND_IN},
        source::{Role, Source},
    },
};

/// What the name of an output ends with when it lacks something that the site needs.
pub(crate) const INCOMPLETE: &str = ".incomplete";

/// How many places the warning names. A real site has hundreds.
const MOST_NAMED: usize = 6;

/// A secret that stays behind.
#[derive(Serialize)]
pub struct Withheld {
    #[serde(flatten)]
    place: Place,
    what: Omission,
}

impl Plan {
    /// Every secret that a bundle of these documents withholds, by its place.
    pub fn withheld(&self) -> Vec<Withheld> {
        let mut all = Vec::new();
        for (source, copy) in self.sources.iter().zip(&self.selection.copies) {
            for secret in copy.iter().flat_map(|copy| &copy.secrets) {
                all.push(Withheld {
                    place: source.place(secret.line, secret.path.clone()),
                    what: secret.what,
                });
            }
        }
        for source in self.selection.left_behind.iter().map(|&index| &self.sources[index]) {
            for root in source.roots().filter(|root| is_secret(root)) {
                let place = source.place(source.line(root), String::new());
                all.push(Withheld { place, what: Omission::SecretDocument });
            }
        }
        for (name, what) in &self.selection.withheld_variables {
            let place = Place { file: "<variables>".to_owned(), line: 0, path: name.clone() };
            all.push(Withheld { place, what: *what });
        }
        all
    }

    /// Gives each file that lacks something the site needs a name that nothing deploys, and says what it lacks.
    /// `is_pinned` tells whether the release holds a want.
    pub fn rename_incomplete(&mut self, is_pinned: impl Fn(&Want) -> bool) -> Vec<Problem> {
        // A reference that stays upstream still needs its token.
        let mut upstream: BTreeMap<&str, Vec<Missing>> = BTreeMap::new();
        for usage in &self.usages {
            if let Want::File(crate::kinds::file::Want { url }) = &usage.want
                && !is_pinned(&usage.want)
                && let Some(links) = self.tokens.get(url)
                && links.keys().any(|link| link.tokens().any(|it| it == STAND_IN))
            {
                let missing = Missing {
                    line: usage.place.line,
                    path: usage.place.path.clone(),
                    what: Omission::UrlToken,
                };
                upstream.entry(&usage.place.file).or_default().push(missing);
            }
        }
        let mut problems = Vec::new();
        for index in 0..self.sources.len() {
            let source = &self.sources[index];
            let missing = source
                .missing
                .iter()
                .chain(upstream.get(&source.name[..]).filter(|_| source.is_copy).into_iter().flatten());
            let mut lacks: Vec<_> = missing.map(describe).collect();
            lacks.extend(self.missing_variables(index, source));
            if lacks.is_empty() {
                continue;
            }
            let path = format!("{}{INCOMPLETE}", source.path);
            let message = format!(
                "{} is written as {path}, because it lacks:\n    {}",
                source.path,
                lacks.join("\n    ")
            );
            let hint = "give your own copy, and its variables: stowage rewrite BUNDLE DOC... -o DIR";
            problems.push(Problem::warning(message).at(source.place(0, String::new())).hint(hint));
            Arc::make_mut(&mut self.sources[index]).path = path;
        }
        problems
    }

    /// A loop that is written out as rendered prints its values, and so may print a stand-in.
    fn missing_variables(&self, index: usize, source: &Source) -> Vec<String> {
        let Some(references) = self.selection.unrolled.get(&index) else { return Vec::new() };
        let variables = &self.selection.reading.variables;
        let (changed, names) = with_other_stand_ins(variables);
        let output = |values: &serde_json::Value| {
            let template = Template::render(source.written(), &Variables::new([values.clone()], &[])).ok()?;
            template.unroll(source.written(), references)
        };
        if names.is_empty() || output(variables) == output(&changed) {
            return Vec::new();
        }
        names.iter().map(|name| format!("the variable {name}")).collect()
    }
}

pub(crate) fn announce_withheld(plan: &mut Plan) {
    for (source, copy) in plan.sources.iter().zip(&plan.selection.copies) {
        if let Some(secret) =
            copy.as_ref().and_then(|copy| copy.secrets.first()).filter(|_| source.role == Role::Remote)
        {
            let message =
                format!("this import holds {}, and is mirrored unchanged like any file", secret.what);
            let problem = Problem::warning(message).at(source.place(secret.line, secret.path.clone()));
            plan.problems.push(problem.hint("import a local copy, whose secrets are withheld"));
        }
    }
    let withheld = plan.withheld();
    // The documents are planned again once their imports have arrived.
    if withheld.is_empty() || !plan.imports.is_empty() {
        return;
    }
    let mut places = Vec::new();
    for Withheld { place, what } in &withheld {
        tracing::debug!("{what} is withheld: {place}");
        let short =
            if place.line == 0 { place.path.clone() } else { format!("{}:{}", place.file, place.line) };
        if places.len() < MOST_NAMED {
            places.push(short);
        }
    }
    let more = withheld.len() - places.len();
    places.dedup();
    let mut message = match withheld.len() {
        1 => format!("1 secret is withheld from the bundle: {}", places.join(", ")),
        count => format!("{count} secrets are withheld from the bundle: {}", places.join(", ")),
    };
    if more > 0 {
        message += &format!(" and {more} more, which -v lists");
    }
    let hint = "inside the gap, give your own copies to `stowage rewrite`; or bundle with --carry-secrets";
    plan.problems.push(Problem::warning(message).hint(hint));
}

fn describe(missing: &Missing) -> String {
    let Missing { line, path, what } = missing;
    match (line, &path[..]) {
        (0, _) => "secrets, or documents that no reference needs; the bundle does not say which".to_owned(),
        (_, "") => format!("line {line}: {what}"),
        _ => format!("line {line}: {what} ({path})"),
    }
}
