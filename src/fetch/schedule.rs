//! Which of a plan's installations a run renders, and which the lock answers for.

use std::collections::BTreeMap;

use super::options::Options;
use crate::{
    base::{Cause, Problem},
    families::reading::{Deployer, Installation},
    kinds::{Group, version},
    plan::Plan,
    release::InstallationPin,
};

/// What a run does about its plan's installations.
#[derive(Default)]
pub(super) struct Schedule {
    /// Whether the selection takes any installation's images.
    pub takes_any: bool,
    /// By key.
    pub to_render: Vec<String>,
    pub from_lock: BTreeMap<String, InstallationPin>,
    pub problems: Vec<Problem>,
}

impl Schedule {
    pub(super) fn of(plan: &Plan, options: &Options) -> Self {
        let mut schedule = Self::default();
        if !options.selection.takes(Group::Images) {
            return schedule;
        }
        // `None` without a lock, and `Some(None)` for a lock that has no renderings.
        let locked = options.fixed_lock().map(|lock| {
            lock.renderings.as_ref().map(|all| &all.installations).filter(|pins| !pins.is_empty())
        });
        for installation in plan.installations.iter().filter(|one| !is_skipped(one, options)) {
            schedule.takes_any = true;
            let key = &installation.key;
            let problem = match locked {
                None if options.no_render => unrendered(installation, "leave out --no-render"),
                None => {
                    schedule.to_render.push(key.clone());
                    continue;
                }
                Some(None) => {
                    unrendered(installation, "the lock has no renderings; make it again with `stowage lock`")
                }
                Some(Some(pins)) if installation.deployer == Deployer::Assumed && !pins.contains_key(key) => {
                    unrendered(installation, "name it with its values under `charts` in a stowage.yaml")
                }
                Some(Some(pins)) => match check_pin(installation, pins.get(key), options) {
                    Ok(pin) => {
                        schedule.from_lock.insert(key.clone(), pin.clone());
                        continue;
                    }
                    Err(reason) => Problem::error(format!("{key}: {reason}"))
                        .hint("make the lock again with `stowage lock`"),
                },
            };
            schedule.problems.push(problem.at(installation.place.clone()));
        }
        schedule
    }
}

pub(super) fn unrendered(installation: &Installation, hint: &str) -> Problem {
    let message = format!("{} was not rendered, so it may use other images", installation.key);
    Problem::doubt(Cause::Unread, message).at(installation.place.clone()).hint(hint)
}

/// `--only images` leaves the charts out too, but their images are still wanted.
fn is_skipped(installation: &Installation, options: &Options) -> bool {
    let mut wants = installation.chart.all().into_iter().filter_map(|chart| chart.want());
    wants.any(|want| options.selection.skips(want))
}

fn check_pin<'a>(
    installation: &Installation,
    pin: Option<&'a InstallationPin>,
    options: &Options,
) -> Result<&'a InstallationPin, &'static str> {
    let pin = pin.ok_or("the lock has no rendering of it")?;
    let cluster = &options.cluster;
    let asked = cluster.kube_version.as_deref().map(version::parse);
    if pin.inputs != installation.fingerprint() {
        Err("its chart or its values have changed since the lock was made")
    } else if pin.naming != options.naming {
        Err("the lock's overrides are for another --naming")
    } else if asked.is_some_and(|asked| asked != version::parse(&pin.kubernetes))
        || !cluster.api_versions.is_empty() && cluster.api_versions != pin.api_versions
    {
        Err("the lock's rendering is for another --kube-version or other --api-versions")
    } else {
        Ok(pin)
    }
}
