//! Finds the fewest variables with which the carried documents name what the originals name.
//!
//! A variable can shape a template without being part of a reference, and a secret can be entangled with a
//! reference. Where either may be so, the carried documents are read back and compared.

use std::collections::BTreeSet;

use super::{
    Documents, Plan,
    jinja::{Template, Variables},
};
use crate::artifact::Problem;

impl Plan {
    pub(super) fn prove_carried(&mut self, variables: &Variables) {
        let carried = self.carried().documents;
        let at_risk = self.sources.iter().find(|source| match carried.get(&source.path) {
            Some(_) => source.template.is_some(),
            None => source.roots().any(|root| self.needed.roots.contains(&root.id())),
        });
        let Some(place) = at_risk.map(|source| source.place(0, String::new())) else { return };
        let (mut controls, mut spare) = (BTreeSet::new(), BTreeSet::new());
        for source in self.sources.iter().filter(|source| source.template.is_some()) {
            let text = carried.get(&source.path).and_then(|bytes| str::from_utf8(bytes).ok());
            if let Some(template) = text.and_then(|text| Template::render(text, variables).ok()) {
                spare.extend(template.all_names());
                controls.extend(template.controls);
            }
        }
        for names in [&mut controls, &mut spare] {
            names.retain(|name| {
                !self.needed.variables.contains(name) && variables.get(variables.owner(name)).is_some()
            });
        }
        let (mut kept, mut emptied) = (&self.needed.variables | &controls, BTreeSet::new());
        if !self.suffices(variables, &kept, &emptied) {
            if !self.suffices(variables, &(&kept | &spare), &emptied) {
                let message = "without its secrets, the bundle's copy of the documents lacks some references";
                let hint = "at the site, give your own copies to `stowage rewrite`";
                self.problems.push(Problem::warning(message).at(place).hint(hint));
                self.needed.reading.variables = variables.subset(&kept, &emptied);
                return;
            }
            kept.extend(spare.iter().cloned());
            for name in spare.difference(&controls) {
                kept.remove(name);
                if !self.suffices(variables, &kept, &emptied) {
                    kept.insert(name.clone());
                }
            }
        }
        for name in if self.needed.unrolls { BTreeSet::new() } else { controls } {
            let only = BTreeSet::from([name]);
            if self.suffices(variables, &(&kept - &only), &(&emptied | &only)) {
                (kept, emptied) = (&kept - &only, &emptied | &only);
            }
        }
        self.needed.reading.variables = variables.subset(&kept, &emptied);
    }

    fn suffices(
        &mut self,
        variables: &Variables,
        kept: &BTreeSet<String>,
        emptied: &BTreeSet<String>,
    ) -> bool {
        self.needed.reading.variables = variables.subset(kept, emptied);
        Documents::from_carried(&self.carried()).is_ok_and(|documents| {
            let inside = documents.read();
            let uses = |plan: &Plan| (plan.usages.len(), plan.apt_usages.len());
            uses(&inside) == uses(self)
                && inside.needs.iter().map(|need| &need.want).eq(self.needs.iter().map(|need| &need.want))
                && !inside.problems.iter().any(Problem::is_error)
        })
    }
}
