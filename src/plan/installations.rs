//! Writing the overrides that a release records into the documents of its installations.

use super::Plan;
use crate::{
    base::{Cause, Error, Problem, Result, count},
    families::{
        reading::{Deployer, Installation},
        writing::{EarlierNames, Mirror, Output, Overrides},
    },
    release::InstallationPin,
};

pub(super) fn write_all(
    plan: &Plan,
    mirror: &Mirror,
    earlier: &EarlierNames,
    output: &mut Output,
) -> Vec<Problem> {
    let mut problems = Vec::new();
    let pins = mirror.renderings.map(|renderings| &renderings.installations).filter(|pins| !pins.is_empty());
    // A bundle's copies lack secrets and unneeded values, and are otherwise what was rendered.
    let are_copies = plan.sources.iter().all(|source| source.is_copy);
    for installation in &plan.installations {
        let pin = pins.and_then(|pins| pins.get(&installation.key));
        let stays_upstream = installation
            .chart
            .all()
            .iter()
            .any(|chart| chart.want().is_some_and(|want| mirror.is_left_out(want)));
        let change = match pin {
            _ if are_copies => None,
            // Values that a rewrite has edited hold another mirror's overrides.
            Some(_) if earlier.has_any() && installation.form.edits_the_values() => None,
            Some(pin) => change(installation, pin, earlier.has_any()),
            None if installation.deployer == Deployer::Assumed => None,
            None if pins.is_none() || stays_upstream || mirror.has_rendering_gap(&installation.key) => None,
            None => Some(
                Problem::error(format!("{} was not rendered for this release", installation.key)).hint(AGAIN),
            ),
        };
        let failure = write(installation, pin, mirror, earlier, output).err().map(Problem::from);
        problems
            .extend(change.into_iter().chain(failure).map(|problem| problem.at(installation.place.clone())));
    }
    let is_absent = |key: &&String| plan.installations.iter().all(|installation| installation.key != **key);
    let absent: Vec<_> =
        pins.into_iter().flatten().filter(|(key, pin)| is_absent(key) && !pin.overrides.is_empty()).collect();
    if let Some((first, _)) = absent.first() {
        let message = format!(
            "these documents lack {}, such as {first}, so the images of those are not pointed at the mirror",
            count(absent.len(), "installation")
        );
        problems.push(Problem::doubt(Cause::NotMoved, message).hint("give all of the documents together"));
    }
    problems
}

const AGAIN: &str = "make a new bundle from these documents";

/// How a site's own copy differs from what was rendered.
fn change(installation: &Installation, pin: &InstallationPin, was_rewritten: bool) -> Option<Problem> {
    let (now, key) = (installation.fingerprint(), &installation.key);
    if now.values == pin.inputs.values && (was_rewritten || now.chart == pin.inputs.chart) {
        None
    } else if now.images == pin.inputs.images {
        let message = format!("the values of {key} have changed since it was rendered");
        Some(Problem::doubt(Cause::Unread, message).hint("render it, and give the result to `stowage check`"))
    } else {
        Some(
            Problem::error(format!("the images in the values of {key} have changed since it was rendered"))
                .hint(AGAIN),
        )
    }
}

fn write(
    installation: &Installation,
    pin: Option<&InstallationPin>,
    mirror: &Mirror,
    earlier: &EarlierNames,
    output: &mut Output,
) -> Result<(), Error> {
    let settings = pin.map(|pin| mirror.settings(pin, &installation.values)).unwrap_or_default();
    // A chart that the release lacks has been reported as a reference.
    let chart = installation.chart.want().and_then(|want| mirror.find(want, earlier).ok());
    let overrides = Overrides {
        key: &installation.key,
        values: &installation.values,
        settings: &settings,
        post_rendered: &pin.map(|pin| mirror.post_rendered(pin)).unwrap_or_default(),
        chart: chart.as_ref(),
    };
    let outcome = installation.form.write(&overrides, output);
    // The proof met the same obstacle, and the release says what it left upstream.
    let is_known = pin.is_some_and(|pin| !pin.upstream.is_empty() || pin.fault.is_some());
    if is_known { Ok(()) } else { outcome }
}
