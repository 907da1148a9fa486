//! Finds all that some packages need.
//!
//! The result is a generous closure and not one installation, since the hosts' own solver has the last word. It
//! settles questions in the order that dnf does, so that it holds dnf's choices: what has one answer first, then
//! versions, alternatives and weak dependencies, and last the branches that only some hosts will take.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use super::{catalog::Id, dependency::Dependency, package::Nevra, view::View};

/// Why a package cannot be installed.
struct Fault {
    reason: String,
    /// The package that would meet its dependency, and cannot be installed either.
    through: Option<Id>,
}

/// What is known of a host with a list.
#[derive(Default)]
pub(super) struct Present<'a> {
    /// The packages that it has in these very versions, and keeps.
    pub current: BTreeSet<Id>,
    /// Those, and the ones that it will upgrade.
    pub had: BTreeSet<Id>,
    /// All that it has, by name.
    pub listed: HashMap<&'a str, Vec<&'a Nevra>>,
    /// The names of the packages that it keeps in a version that no repository has.
    pub unmatched: HashSet<&'a str>,
}

impl Present<'_> {
    /// Whether the host has any version of the package.
    fn has_version(&self, package: &Nevra) -> bool {
        self.listed.get(&package.name[..]).into_iter().flatten().any(|own| own.shares_place_with(package))
    }

    fn will_replace(&self, id: Id) -> bool {
        self.had.contains(&id) && !self.current.contains(&id)
    }
}

pub(super) struct Solver<'a> {
    pub view: View<'a>,
    supplementing: Vec<Id>,
    faults: HashMap<Id, Fault>,
}

impl<'a> Solver<'a> {
    pub(super) fn new(view: View<'a>) -> Self {
        let catalog = view.catalog;
        let supplementing = view.ranked(catalog.ids().filter(|&id| catalog.entry(id).has_supplements));
        Self { view, supplementing, faults: HashMap::new() }
    }

    /// The first of each root's options that can be installed, and all that they need. What the host has is left out.
    pub(super) fn close(&mut self, roots: &[Vec<Id>], present: Option<&Present>) -> BTreeSet<Id> {
        // A package that proves faulty has already brought others in, so the walk starts again without it.
        loop {
            let mut walk = Walk::new(self, present);
            for options in roots {
                options.iter().find(|id| self.is_sound(**id)).into_iter().for_each(|&id| walk.add(id));
            }
            walk.run();
            let Walk { mut set, faults, .. } = walk;
            if faults.is_empty() {
                set.retain(|id| present.is_none_or(|present| !present.had.contains(id)));
                return set;
            }
            self.faults.extend(faults);
        }
    }

    pub(super) fn forget_faults(&mut self) {
        self.faults.clear();
    }

    /// Whether nothing is known to keep it from being installed.
    pub(super) fn is_sound(&self, id: Id) -> bool {
        !self.faults.contains_key(&id)
    }

    /// The chain from a faulty package to the cause.
    pub(super) fn explain(&self, id: Id) -> String {
        let chain = std::iter::successors(Some(id), |id| self.faults.get(id)?.through);
        let steps = chain.filter_map(|id| {
            Some(format!("{} {}", self.view.catalog.nevra(id), self.faults.get(&id)?.reason))
        });
        steps.collect::<Vec<_>>().join("; ")
    }

    /// Whether the set holds any version of the package.
    pub(super) fn has_version(&self, id: Id, set: &BTreeSet<Id>) -> bool {
        self.view.versions(self.view.catalog.nevra(id)).iter().any(|other| set.contains(other))
    }

    fn can_meet(&self, dependency: &Dependency) -> bool {
        match dependency {
            Dependency::And(a, b) => self.can_meet(a) && self.can_meet(b),
            Dependency::Or(a, b) => self.can_meet(a) || self.can_meet(b),
            Dependency::If { .. } => true,
            _ => self.view.providers(dependency).iter().any(|&id| self.is_sound(id)),
        }
    }
}

/// When a question is settled.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    Forced,
    Version,
    Alternative,
    Weak,
    /// A branch that a host takes only if it has something that the set lacks.
    Possible,
}

#[derive(Clone, Copy)]
struct Question<'a> {
    owner: Id,
    dependency: &'a Dependency,
    /// `Forced` for a dependency that must be met.
    earliest: Turn,
}

struct Walk<'s, 'a> {
    solver: &'s Solver<'a>,
    present: Option<&'s Present<'s>>,
    set: BTreeSet<Id>,
    open: BTreeMap<Turn, VecDeque<Question<'a>>>,
    /// Conditions that do not hold yet.
    conditional: Vec<Question<'a>>,
    /// The branches of those that have been asked already.
    followed: HashSet<*const Dependency>,
    /// Questions that had several answers.
    chosen: Vec<Question<'a>>,
    /// What the set's packages conflict with, and what they recommend or suggest.
    opposed: HashSet<Id>,
    favoured: HashSet<Id>,
    /// The packages whose effects on a listed host have been followed.
    fitted: HashSet<Id>,
    faults: HashMap<Id, Fault>,
}

impl<'s, 'a> Walk<'s, 'a> {
    fn new(solver: &'s Solver<'a>, present: Option<&'s Present<'s>>) -> Self {
        let mut walk = Self {
            solver,
            present,
            set: present.map(|present| present.current.clone()).unwrap_or_default(),
            open: BTreeMap::new(),
            conditional: Vec::new(),
            followed: HashSet::new(),
            chosen: Vec::new(),
            opposed: HashSet::new(),
            favoured: HashSet::new(),
            fitted: HashSet::new(),
            faults: HashMap::new(),
        };
        // A new package can fulfil a condition in one that the host has.
        for &owner in present.iter().flat_map(|present| &present.current) {
            let Ok(relations) = solver.view.catalog.relations(owner) else { continue };
            for dependency in
                relations.requires.iter().chain(&relations.recommends).filter(|it| !it.is_choice())
            {
                walk.ask(Question { owner, dependency, earliest: Turn::Weak });
            }
        }
        walk
    }

    fn add(&mut self, owner: Id) {
        if !self.set.insert(owner) || self.present.is_some_and(|present| present.had.contains(&owner)) {
            return;
        }
        let view = &self.solver.view;
        let relations = match view.catalog.relations(owner) {
            Ok(relations) => relations,
            Err(error) => {
                let reason = format!("has a record that cannot be read: {error}");
                self.faults.insert(owner, Fault { reason, through: None });
                return;
            }
        };
        for (dependencies, earliest) in
            [(&relations.requires, Turn::Forced), (&relations.recommends, Turn::Weak)]
        {
            dependencies.iter().for_each(|dependency| self.ask(Question { owner, dependency, earliest }));
        }
        for conflict in &relations.conflicts {
            self.opposed.extend(view.providers(conflict).iter().filter(|&&other| other != owner));
        }
        for liked in relations.recommends.iter().chain(&relations.suggests) {
            self.favoured.extend(view.providers(liked).iter());
        }
    }

    fn ask(&mut self, question: Question<'a>) {
        let turn = match question.dependency {
            Dependency::And(a, b) => {
                self.ask(Question { dependency: a, ..question });
                return self.ask(Question { dependency: b, ..question });
            }
            Dependency::If { .. } => return self.conditional.push(question),
            dependency if !dependency.is_choice() => Turn::Alternative,
            dependency => {
                let name = |id: Id| &self.solver.view.catalog.nevra(id).name;
                match self.options(dependency)[..] {
                    [] | [_] => Turn::Forced,
                    [first, ref rest @ ..] if rest.iter().all(|&id| name(id) == name(first)) => Turn::Version,
                    _ => Turn::Alternative,
                }
            }
        };
        self.open.entry(turn.max(question.earliest)).or_default().push_back(question);
    }

    fn run(&mut self) {
        loop {
            self.settle(Turn::Version);
            if self.take_branches() || self.settle_one(Turn::Weak) || self.take_other_branches(false) {
                continue;
            }
            if !(self.supplement()
                || self.take_other_branches(true)
                || self.settle_one(Turn::Possible)
                || self.avoid_conflicts()
                || self.fit_host())
            {
                return;
            }
        }
    }

    fn settle(&mut self, latest: Turn) {
        while self.settle_one(latest) {}
    }

    /// Answers the most pressing question, and says whether there was one.
    fn settle_one(&mut self, latest: Turn) -> bool {
        let Some(question) = self.open.range_mut(..=latest).find_map(|(_, queue)| queue.pop_front()) else {
            return false;
        };
        let Question { owner, dependency, earliest } = question;
        if let Dependency::Or(a, b) = dependency
            && !dependency.is_choice()
        {
            if !self.holds(dependency) {
                self.ask(Question { dependency: if self.solver.can_meet(a) { a } else { b }, ..question });
            }
            return true;
        }
        let options = self.options(dependency);
        if options.len() > 1 && earliest == Turn::Forced {
            self.chosen.push(question);
        }
        if options.iter().any(|id| self.set.contains(id)) {
            return true;
        }
        match self.preferred(&options) {
            Some(id) => self.add(id),
            None if earliest == Turn::Forced && !self.is_met_by_name(dependency) => {
                let through = self.solver.view.providers(dependency).first().copied();
                let ending = if through.is_some() { "" } else { ", which nothing provides" };
                self.faults
                    .entry(owner)
                    .or_insert(Fault { reason: format!("requires {dependency}{ending}"), through });
            }
            None => {}
        }
        true
    }

    fn options(&self, dependency: &Dependency) -> Vec<Id> {
        let providers = self.solver.view.providers(dependency);
        let is_had = |id: &Id| self.present.is_some_and(|present| present.had.contains(id));
        providers.iter().copied().filter(|id| self.solver.is_sound(*id) || is_had(id)).collect()
    }

    /// The host may have a package that no repository has. Its list gives only the name.
    fn is_met_by_name(&self, dependency: &Dependency) -> bool {
        let Dependency::On(capability) = dependency else { return false };
        self.present.is_some_and(|present| present.listed.contains_key(&capability.name[..]))
            && self.solver.view.catalog.named(&capability.name).next().is_none()
    }

    /// A version that no repository has is taken to provide what the repositories' versions do.
    fn is_met_by_unmatched(&self, dependency: &Dependency) -> bool {
        let (Some(present), view) = (self.present, &self.solver.view) else { return false };
        let by_own_name = matches!(dependency, Dependency::On(wanted)
            if present.unmatched.contains(&wanted.name[..])
                && present.listed[&wanted.name[..]].iter().any(|own| own.capability().overlaps(wanted)));
        by_own_name
            || view
                .providers(dependency)
                .iter()
                .any(|&id| present.unmatched.contains(&view.catalog.nevra(id).name[..]))
    }

    fn preferred(&self, options: &[Id]) -> Option<Id> {
        let view = &self.solver.view;
        options.iter().copied().min_by_key(|&id| {
            let nevra = view.catalog.nevra(id);
            (
                self.clashes(id),
                !self.present.is_some_and(|present| present.listed.contains_key(&nevra.name[..])),
                view.catalog.repository(id).priority,
                !view.is_native(id),
                view.successors(nevra).iter().any(|other| options.contains(other)),
                !self.favoured.contains(&id) && !self.is_supplemented(id),
            )
        })
    }

    /// Whether it conflicts with another package of the set.
    fn clashes(&self, id: Id) -> bool {
        let view = &self.solver.view;
        let conflicts = view.catalog.relations(id).map_or(&[][..], |relations| &relations.conflicts);
        self.opposed.contains(&id)
            || conflicts
                .iter()
                .any(|it| view.providers(it).iter().any(|other| *other != id && self.set.contains(other)))
    }

    fn holds(&self, dependency: &Dependency) -> bool {
        self.holds_in(&self.set, dependency)
    }

    fn holds_in(&self, set: &BTreeSet<Id>, dependency: &Dependency) -> bool {
        match dependency {
            Dependency::And(a, b) => self.holds_in(set, a) && self.holds_in(set, b),
            Dependency::Or(a, b) => self.holds_in(set, a) || self.holds_in(set, b),
            Dependency::If { condition, then, otherwise } => {
                let branch = if self.holds_in(set, condition) { then } else { otherwise };
                branch.as_ref().is_none_or(|branch| self.holds_in(set, branch))
            }
            _ => {
                self.solver.view.providers(dependency).iter().any(|id| set.contains(id))
                    || self.is_met_by_name(dependency)
                    || self.is_met_by_unmatched(dependency)
            }
        }
    }

    /// Follows the conditions that have come to hold, and says whether there were any.
    fn take_branches(&mut self) -> bool {
        let mut any = false;
        for question in std::mem::take(&mut self.conditional) {
            match question.dependency {
                Dependency::If { condition, then, otherwise } if self.holds(condition) => {
                    any = true;
                    then.iter().for_each(|dependency| self.ask(Question { dependency, ..question }));
                    // A host may install only part of the set.
                    let earliest = Turn::Possible;
                    otherwise
                        .iter()
                        .for_each(|dependency| self.ask(Question { dependency, earliest, ..question }));
                }
                _ => self.conditional.push(question),
            }
        }
        any
    }

    /// Follows the `else` of each condition that does not hold. With `possible`, and for a host that has no list,
    /// it follows the other branch too. Says whether that raised anything new.
    fn take_other_branches(&mut self, possible: bool) -> bool {
        let mut any = false;
        for question in self.conditional.clone() {
            let Dependency::If { then, otherwise, .. } = question.dependency else { continue };
            let (branch, earliest) =
                if possible { (then, Turn::Possible) } else { (otherwise, question.earliest) };
            if let Some(dependency) = branch.as_deref().filter(|_| !possible || self.present.is_none())
                && self.followed.insert(std::ptr::from_ref(dependency))
            {
                self.ask(Question { dependency, earliest, ..question });
                any = true;
            }
        }
        any
    }

    /// Whether it asks to be installed beside something that is new to the host.
    fn is_supplemented(&self, id: Id) -> bool {
        let supplements =
            self.solver.view.catalog.relations(id).map_or(&[][..], |relations| &relations.supplements);
        let is_old =
            |dependency| self.present.is_some_and(|present| self.holds_in(&present.current, dependency));
        supplements.iter().any(|dependency| self.holds(dependency) && !is_old(dependency))
    }

    fn supplement(&mut self) -> bool {
        let (solver, before) = (self.solver, self.set.len());
        for &id in solver.supplementing.iter().filter(|&&id| solver.is_sound(id) && solver.view.is_native(id))
        {
            if self.is_supplemented(id) && !solver.has_version(id, &self.set) && !self.clashes(id) {
                self.add(id);
            }
        }
        self.set.len() > before
    }

    /// Adds what keeps a listed host whole as its packages change, and says whether there was anything.
    fn fit_host(&mut self) -> bool {
        let Some(present) = self.present else { return false };
        let before = self.set.len();
        for id in self.set.clone() {
            if !present.will_replace(id) && self.fitted.insert(id) {
                self.replace_providers(id, present);
                self.move_siblings(id, present);
            }
        }
        self.set.len() > before
    }

    /// An upgrade may drop what `owner` requires, as when an old library moves to a package of its own.
    fn replace_providers(&mut self, owner: Id, present: &Present) {
        let catalog = self.solver.view.catalog;
        let Ok(relations) = catalog.relations(owner) else { return };
        for dependency in relations.requires.iter().filter(|it| it.is_choice()) {
            let mut options = self.options(dependency);
            if options.iter().any(|&id| self.set.contains(&id) && !present.will_replace(id))
                || self.is_met_by_unmatched(dependency)
            {
                continue;
            }
            options.retain(|&id| !present.has_version(catalog.nevra(id)));
            if let Some(id) = self.preferred(&options) {
                self.add(id);
            }
        }
    }

    /// The upgrades bring only the newest siblings, which do not go with another version that was asked for.
    fn move_siblings(&mut self, id: Id, present: &Present) {
        let (solver, catalog) = (self.solver, self.solver.view.catalog);
        if present.had.contains(&id) || !present.has_version(catalog.nevra(id)) {
            return;
        }
        let mut by_package = BTreeMap::<_, Vec<_>>::new();
        for sibling in solver.view.tied(id) {
            let nevra = catalog.nevra(sibling);
            if present.has_version(nevra) && solver.is_sound(sibling) {
                by_package.entry((&nevra.name, &nevra.architecture)).or_default().push(sibling);
            }
        }
        for versions in by_package.into_values() {
            if !versions.iter().any(|version| self.set.contains(version)) {
                self.add(versions[0]);
            }
        }
    }

    /// Adds another answer to each question whose answers all came to conflict with the set.
    fn avoid_conflicts(&mut self) -> bool {
        let before = self.set.len();
        for Question { dependency, .. } in std::mem::take(&mut self.chosen) {
            let mut options = self.options(dependency);
            options.retain(|&id| !self.clashes(id));
            if !options.iter().any(|id| self.set.contains(id))
                && let Some(id) = self.preferred(&options)
            {
                self.add(id);
            }
        }
        self.set.len() > before
    }
}
