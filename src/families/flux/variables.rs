//! Values that hold `postBuild` variables. They are read as filled in, and keep their variables when they change,
//! since another cluster may give the same file other values.

use crate::{
    base::{Cause, Result},
    families::{
        kustomize::{Object, reworded, with_texts},
        reading::{Reader, strays},
        writing::{Finish, Output, new_text},
    },
    text::{
        envsubst::Substitution,
        yaml::{Cursor, Node},
    },
};

/// The values of all builds.
#[derive(Debug, Default)]
pub(crate) struct Variables(Vec<(Substitution, Vec<Filled>)>);

#[derive(Debug)]
struct Filled {
    written: Node,
    value: Node,
}

impl Variables {
    pub(crate) fn fill(&mut self, reader: &mut Reader, object: &mut Object, substitution: &Substitution) {
        if !Substitution::applies_to(&object.root) {
            return;
        }
        // What these hold goes into further builds, whose changes come back too late to pass through here.
        let builds_more = matches!(object.kind(), "Kustomization" | "Application" | "ApplicationSet");
        let mut all = Vec::new();
        object.root = with_texts(&object.root, &mut |written, text| {
            let filled = text.contains("${").then(|| substitution.apply(text))?;
            if substitution.guesses(text) && strays::looks_like_a_reference(&filled) {
                let message = format!("{filled} has a variable's default, which the cluster may override");
                let hint = "set the variable in a ConfigMap of the checkout";
                reader.doubt(&Cursor::root(written), Cause::Unclear, message, hint);
            }
            if builds_more || reader.inputs.ignored.contains_key(&written.id()) {
                return Some(reworded(written, &filled));
            }
            let value = reader.new_scalar(written, &filled);
            all.push(Filled { written: written.clone(), value: value.clone() });
            Some(value)
        });
        if !all.is_empty() {
            self.0.push((substitution.clone(), all));
        }
    }

    pub(crate) fn finish(self, reader: &mut Reader) {
        if let Some(first) = self.0.first().map(|(_, all)| all[0].written.clone()) {
            reader.add_finish(&first, self);
        }
    }
}

impl Finish for Variables {
    fn finish(&self, output: &mut Output) -> Result<()> {
        let mut outcome = Ok(());
        for (substitution, all) in &self.0 {
            for Filled { written, value } in all {
                if let Some(new) = new_text(&output.changes, value) {
                    let text = substitution.unapplied(written.text().unwrap_or_default(), &new);
                    outcome = outcome.and(output.changes.set_with_line_ends(written, &text));
                } else if output.changes.is_replaced(value) {
                    outcome = outcome.and(output.changes.replace(written, output.changes.intended(value)));
                }
            }
        }
        outcome
    }
}
