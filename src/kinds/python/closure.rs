//! Proves from the packages' own metadata that a host can install them with nothing else.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use pep440_rs::{Version, VersionSpecifiers};
use pep508_rs::{ExtraName, MarkerEnvironment, VersionOrUrl};

use super::{host::Host, metadata::Metadata, project::Requirement};

/// A package that a host will have.
#[derive(Clone)]
pub(super) struct Member {
    /// Its key among the pins.
    pub key: String,
    pub name: String,
    pub extras: BTreeSet<String>,
    /// `None` if it cannot be looked into, or was left out. It then counts as whatever version is needed.
    pub metadata: Option<Arc<Metadata>>,
}

/// Something that a member needs, and that is not there.
pub(super) struct Lack {
    /// The member's key.
    pub key: String,
    pub name: String,
    pub reason: String,
}

pub(super) struct Proof<'a> {
    host: &'a Host,
    environment: MarkerEnvironment,
    by_name: BTreeMap<&'a str, Vec<&'a Member>>,
    overridden: &'a BTreeSet<String>,
}

impl<'a> Proof<'a> {
    /// Requirements are met from `available`, but for those on `overridden` names.
    pub(super) fn new(
        host: &'a Host,
        available: impl IntoIterator<Item = &'a Member>,
        overridden: &'a BTreeSet<String>,
    ) -> Self {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for member in available {
            by_name.entry(&member.name[..]).or_default().push(member);
        }
        Self { host, environment: host.latest_environment(), by_name, overridden }
    }

    /// What the members lack in order to run.
    pub(super) fn to_run(&self, members: &'a [Member]) -> Vec<Lack> {
        let mut lacks = Vec::new();
        let mut roots = Vec::new();
        for member in members {
            lacks.extend(self.python_lack(member));
            roots.push((member, None));
            roots.extend(member.extras.iter().filter_map(|extra| Some((member, Some(extra.parse().ok()?)))));
        }
        for (member, missing) in self.follow(roots) {
            let reason = format!("{} needs it on {}, and it is not in the lock", member.key, self.host);
            lacks.push(Lack { key: member.key.clone(), name: missing, reason });
        }
        lacks
    }

    /// What a source package lacks in order to be built.
    pub(super) fn to_build(&self, member: &Member) -> Vec<Lack> {
        let (mut roots, mut missing) = (Vec::new(), Vec::new());
        for requirement in member.metadata.iter().flat_map(|metadata| &metadata.build_requires) {
            missing.extend(self.meet(requirement, &[], &mut roots));
        }
        missing.extend(self.follow(roots).into_iter().map(|(_, name)| name));
        let reason = format!("{} has no wheel for {}, and cannot be built without it", member.key, self.host);
        missing
            .into_iter()
            .map(|name| Lack { key: member.key.clone(), name, reason: reason.clone() })
            .collect()
    }

    fn python_lack(&self, member: &Member) -> Option<Lack> {
        let text = member.metadata.as_ref()?.requires_python.as_ref()?;
        let versions: VersionSpecifiers = text.parse().ok()?;
        let fits =
            |environment: &MarkerEnvironment| versions.contains(&environment.python_full_version().version);
        if fits(&self.environment) || self.host.environments().iter().any(fits) {
            return None;
        }
        let reason = format!("{} needs it, and the hosts have {}", member.key, self.host);
        Some(Lack { key: member.key.clone(), name: format!("Python {text}"), reason })
    }

    /// Gives each requirement that is not met, with the member that has it.
    fn follow(&self, mut queue: Vec<(&'a Member, Option<ExtraName>)>) -> Vec<(&'a Member, String)> {
        let (mut seen, mut missing) = (BTreeSet::new(), Vec::new());
        while let Some((member, extra)) = queue.pop() {
            if !seen.insert((&member.key, extra.clone())) {
                continue;
            }
            for requirement in member.metadata.iter().flat_map(|metadata| &metadata.requires) {
                missing
                    .extend(self.meet(requirement, extra.as_slice(), &mut queue).map(|name| (member, name)));
            }
        }
        missing
    }

    /// Queues the member that meets the requirement, or gives the requirement's name if none does.
    fn meet(
        &self,
        requirement: &Requirement,
        extras: &[ExtraName],
        queue: &mut Vec<(&'a Member, Option<ExtraName>)>,
    ) -> Option<String> {
        let name: &str = requirement.name.as_ref();
        if self.overridden.contains(name) || !requirement.marker.evaluate(&self.environment, extras) {
            return None;
        }
        let versions = match &requirement.version_or_url {
            Some(VersionOrUrl::VersionSpecifier(versions)) => versions.clone(),
            _ => VersionSpecifiers::empty(),
        };
        let fits = |member: &&&Member| {
            let version = member.metadata.as_ref().and_then(|it| it.version.parse::<Version>().ok());
            version.is_none_or(|version| versions.contains(&version))
        };
        let Some(&found) = self.by_name.get(name).and_then(|members| members.iter().find(fits)) else {
            return Some(format!("{name}{versions}").replace(' ', ""));
        };
        queue.push((found, None));
        queue.extend(requirement.extras.iter().map(|extra| (found, Some(extra.clone()))));
        None
    }
}
