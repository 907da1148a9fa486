//! Finds a set of packages that can be installed together.
//!
//! It walks the dependencies in apt's order and takes apt's first choice, so where apt meets no conflict the two
//! agree. At a dead end it returns to the latest choice that had a part in it (conflict-directed backjumping).

use std::collections::{BTreeSet, HashMap};

use super::{
    host::{Host, Offer, listed},
    index::Id,
    package::Package,
    relation::Relation,
};
use crate::base::{Error, Result};

/// Real archives need a handful. The problem is NP-complete, so there has to be a limit.
const MOST_DEAD_ENDS: usize = 20_000;

/// Why there is no solution.
pub(crate) struct Impasse {
    /// The places of the roots that cannot all be had. Never empty.
    pub roots: BTreeSet<usize>,
    pub error: Error,
}

/// A position in the walk: one dependency of the package chosen at `level`.
#[derive(Clone, Copy)]
struct Goal {
    level: usize,
    dependency: usize,
}

struct Choice<'a> {
    offer: Offer<'a>,
    /// The level of the root that led to it.
    root: usize,
    /// None for a root.
    question: Option<Question<'a>>,
}

/// A dependency that nothing chosen earlier meets.
struct Question<'a> {
    goal: Goal,
    untried: std::vec::IntoIter<Offer<'a>>,
    /// The earlier levels that raised it, or that ruled out the options tried so far.
    culprits: BTreeSet<usize>,
    /// Why its first option failed.
    reason: Option<String>,
}

struct Search<'a> {
    host: Host<'a>,
    chosen: Vec<Choice<'a>>,
    /// The levels whose package has or provides each name.
    offering: HashMap<&'a str, Vec<usize>>,
    /// The levels whose package conflicts with each name.
    opposing: HashMap<&'a str, Vec<usize>>,
    dead_ends: usize,
}

/// The roots and all that they need, each with the place of the root that led to it. `allowed` admits versions other than the candidates.
pub(crate) fn search(
    host: Host,
    roots: &[Offer],
    allowed: impl Fn(Id) -> bool,
) -> Result<Vec<(Id, usize)>, Impasse> {
    let mut search =
        Search { host, chosen: Vec::new(), offering: HashMap::new(), opposing: HashMap::new(), dead_ends: 0 };
    for (place, &offer) in roots.iter().enumerate() {
        if let Some((level, reason)) = search.obstacle(offer.1) {
            return Err(Impasse { roots: [level, place].into(), error: Error::failed(reason) });
        }
        search.choose(Choice { offer, root: place, question: None });
    }
    let mut goal = Goal { level: 0, dependency: 0 };
    while let Some(choice) = search.chosen.get(goal.level) {
        let owner = choice.offer.1;
        goal = match (owner.depends.get(goal.dependency), &choice.question) {
            (None, Some(question)) => question.goal,
            (None, None) if goal.level + 1 == roots.len() => break,
            (None, None) => Goal { level: goal.level + 1, dependency: 0 },
            (Some(alternatives), _) if search.meets(owner, alternatives) => {
                Goal { dependency: goal.dependency + 1, ..goal }
            }
            (Some(alternatives), _) => {
                let options =
                    host.options(owner, alternatives, &allowed).map_err(|error| search.blame(goal, error))?;
                search.answer(Question {
                    goal,
                    untried: options.into_iter(),
                    culprits: [goal.level].into(),
                    reason: None,
                })?
            }
        };
    }
    Ok(search.chosen.iter().map(|choice| (choice.offer.0, choice.root)).collect())
}

impl<'a> Search<'a> {
    /// Chooses an option for `question`, or else another for an earlier one. The walk goes on in what it chose.
    fn answer(&mut self, mut question: Question<'a>) -> Result<Goal, Impasse> {
        loop {
            while let Some(offer) = question.untried.next() {
                let Some((level, reason)) = self.obstacle(offer.1) else {
                    let root = self.chosen[question.goal.level].root;
                    self.choose(Choice { offer, root, question: Some(question) });
                    return Ok(Goal { level: self.chosen.len() - 1, dependency: 0 });
                };
                question.culprits.insert(level);
                question.reason.get_or_insert(reason);
            }
            let Question { goal, mut culprits, reason, .. } = question;
            let reason = reason.unwrap_or_else(|| self.unmet(goal));
            self.dead_ends += 1;
            if self.dead_ends > MOST_DEAD_ENDS {
                let message = format!("no solution was found in {MOST_DEAD_ENDS} tries: {reason}");
                return Err(self.blame(goal, Error::failed(message)));
            }
            let latest = *culprits.last().expect("a question's owner is among its culprits");
            let Some(earlier) = self.retract(latest) else {
                return Err(Impasse { roots: culprits, error: Error::failed(reason) });
            };
            culprits.remove(&latest);
            question = earlier;
            question.culprits.append(&mut culprits);
            question.reason.get_or_insert(reason);
        }
    }

    fn meets(&self, owner: &Package, alternatives: &[Relation]) -> bool {
        alternatives.iter().any(|relation| {
            levels(&self.offering, &relation.name)
                .any(|level| self.package(level).satisfies(relation, owner, self.host.native))
        })
    }

    /// The earliest choice that rules `package` out.
    fn obstacle(&self, package: &Package) -> Option<(usize, String)> {
        let opposed =
            package.conflicts.iter().map(|relation| relation.name.as_str()).chain([package.name.as_str()]);
        let level = opposed
            .flat_map(|name| levels(&self.offering, name))
            .chain(package.names().flat_map(|name| levels(&self.opposing, name)))
            // Two requests can name one package, as `socat` and `socat=1.7` may.
            .filter(|&level| {
                !self.package(level).is(package) && self.package(level).excludes(package, self.host.native)
            })
            .min()?;
        Some((level, format!("{package} cannot be installed with {}", self.package(level))))
    }

    fn choose(&mut self, choice: Choice<'a>) {
        let (level, package) = (self.chosen.len(), choice.offer.1);
        for name in package.names() {
            self.offering.entry(name).or_default().push(level);
        }
        for relation in &package.conflicts {
            self.opposing.entry(&relation.name).or_default().push(level);
        }
        self.chosen.push(choice);
    }

    /// Undoes the choices from `level` on, and gives the question that it answered.
    fn retract(&mut self, level: usize) -> Option<Question<'a>> {
        let undone = self.chosen.split_off(level);
        for Choice { offer: (_, package), .. } in &undone {
            for name in package.names() {
                self.offering.entry(name).or_default().pop();
            }
            for relation in &package.conflicts {
                self.opposing.entry(&relation.name).or_default().pop();
            }
        }
        undone.into_iter().next()?.question
    }

    fn package(&self, level: usize) -> &'a Package {
        self.chosen[level].offer.1
    }

    /// Says why a dependency has no options at all.
    fn unmet(&self, goal: Goal) -> String {
        let owner = self.package(goal.level);
        let alternatives = &owner.depends[goal.dependency];
        let wanted = alternatives.iter().map(Relation::to_string).collect::<Vec<_>>().join(" | ");
        let providers =
            alternatives.iter().flat_map(|relation| self.host.providers(&relation.name)).flatten();
        match listed(providers.filter(|(_, candidate)| *candidate).map(|((_, package), _)| package)) {
            none if none.is_empty() => format!("{owner} depends on {wanted}, which no archive has"),
            candidates => format!("{owner} depends on {wanted}, but apt would take {candidates}"),
        }
    }

    /// Lays an error on the root that led to `goal`.
    fn blame(&self, goal: Goal, error: Error) -> Impasse {
        Impasse { roots: [self.chosen[goal.level].root].into(), error }
    }
}

fn levels<'m>(by_name: &'m HashMap<&str, Vec<usize>>, name: &str) -> impl Iterator<Item = usize> + use<'m> {
    by_name.get(name).map_or(&[][..], Vec::as_slice).iter().copied()
}
