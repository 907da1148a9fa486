//! The steps for one installation: take its images, move them, and prove the result.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value as Json, json};

use super::{
    chart::Schemas,
    compare::Comparison,
    helm::shortened,
    marks::{self, Candidate, Trace},
    rendering::{Rendering, Spot},
    solve::{Goal, consent, solve},
    subject::Subject,
};
use crate::{
    base::{Cause, Result},
    families::reading::Installation,
    kinds::Target,
    oci::ImageRef,
    release::{
        InstallationPin, Use,
        overrides::{self, Override, Part},
    },
    text::values,
};

/// How often the overrides are cut down, where some of them do harm.
const MOST_ATTEMPTS: usize = 3;

type Doubts = BTreeSet<(Cause, String)>;

pub(crate) struct Renderer {
    pub subject: Subject,
    pub target: Target,
}

/// What a rendering with moved values showed.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Proof {
    pub upstream: BTreeSet<ImageRef>,
    pub fault: Option<String>,
}

/// The images of a chart that comes with no values, and the doubts about it.
pub(crate) fn images_by_default(subject: &Subject) -> Result<(BTreeMap<ImageRef, Use>, Doubts)> {
    cached(subject, &json!("images"), || Ok((images(subject)?, subject.original()?.doubts.clone())))
}

fn cached<T: Serialize + DeserializeOwned>(
    subject: &Subject,
    purpose: &Json,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let key = subject.key(purpose);
    if let Some(known) = subject.cache.note(&key) {
        return Ok(known);
    }
    let result = work()?;
    subject.cache.set_note(&key, &result)?;
    Ok(result)
}

fn images(subject: &Subject) -> Result<BTreeMap<ImageRef, Use>> {
    let (rendering, folder) = (subject.original()?, subject.folder()?);
    let mut images = BTreeMap::new();
    for seen in rendering.images.values() {
        let usage = if seen.is_certain { Use::Deployed } else { Use::Possible };
        images
            .entry(seen.image.clone())
            .and_modify(|known: &mut Use| *known = usage.min(*known))
            .or_insert(usage);
    }
    // A listed image with the last name of a rendered one is its default, which the site may have overridden.
    let last_name = |image: &ImageRef| image.repository.rsplit('/').next().map(str::to_owned);
    let rendered: BTreeSet<_> = images.keys().map(last_name).collect();
    let enabled = rendering.charts();
    for (chart, listed) in &folder.listed {
        if *chart == folder.name || enabled.contains(&chart[..]) {
            let others = listed.iter().filter(|image| !rendered.contains(&last_name(image)));
            images.extend(others.map(|image| (image.clone(), Use::Listed)));
        }
    }
    Ok(images)
}

impl Renderer {
    /// Its images, and the overrides that move them. `stays` tells the images that the user has left out.
    pub(crate) fn pin(
        &self,
        installation: &Installation,
        stays: impl Fn(&ImageRef) -> bool,
    ) -> Result<InstallationPin> {
        let all: BTreeMap<ImageRef, Use> = cached(&self.subject, &json!("taken"), || images(&self.subject))?;
        // The deployer puts another image in the place of such a one, which it finds by the chart's name for it.
        let replaced = installation.form.replaced_images();
        let is_replaced =
            |image: &ImageRef| replaced.iter().any(|(name, _)| overrides::is_name_of(name, image));
        let staying: BTreeSet<_> =
            all.keys().filter(|image| stays(image) || is_replaced(image)).cloned().collect();
        let purpose = json!(["pin", self.address(), staying]);
        let mut pin = cached(&self.subject, &purpose, || self.find_pin(installation, all, &staying))?;
        pin.images.retain(|image, _| !is_replaced(image));
        pin.post_rendered.retain(|_, image| installation.form.can_post_render() && !staying.contains(image));
        // Another name, or another secret, can go with the same rendering.
        Ok(InstallationPin { chart: installation.chart.name(), inputs: installation.fingerprint(), ..pin })
    }

    /// Renders the `values` that the output gives the installation.
    pub(crate) fn prove(
        &self,
        pin: &InstallationPin,
        values: &Json,
        stays: impl Fn(&ImageRef) -> bool,
    ) -> Result<Proof> {
        let mut proof = if *values == self.moved_values(&pin.overrides) {
            Proof { upstream: pin.upstream.clone(), fault: None }
        } else {
            cached(&self.subject, &json!(["proof", self.address(), values]), || {
                self.subject.original()?;
                Ok(match self.compare(values) {
                    Ok(comparison) => Proof { fault: comparison.fault(), upstream: comparison.upstream },
                    Err(error) => {
                        tracing::warn!("{}", shortened(error));
                        Proof {
                            fault: Some("helm refuses the rewritten values".to_owned()),
                            ..Proof::default()
                        }
                    }
                })
            })?
        };
        proof.upstream.retain(|image| !stays(image));
        Ok(proof)
    }

    fn address(&self) -> Json {
        json!([self.target.registry, self.target.naming])
    }

    fn at_mirror(&self, image: &ImageRef) -> ImageRef {
        let repository = self.target.registry.path(&self.target.naming.repository(image));
        ImageRef { registry: self.target.registry.host.clone(), repository, ..image.clone() }
    }

    fn moved_values(&self, overrides: &[Override]) -> Json {
        let given = &self.subject.values;
        values::with(
            given,
            &overrides::settings(overrides, given, self.target.naming, |image| Some(self.at_mirror(image))),
        )
    }

    fn find_pin(
        &self,
        installation: &Installation,
        mut images: BTreeMap<ImageRef, Use>,
        staying: &BTreeSet<ImageRef>,
    ) -> Result<InstallationPin> {
        let (original, folder) = (self.subject.original()?, self.subject.folder()?);
        let mut consents = Vec::new();
        let mut overrides = self.find_overrides(original, staying, &mut consents)?;
        let mut upstream = self.keep_harmless(&mut overrides, &mut consents)?;
        overrides.append(&mut consents);

        let mut doubts = original.doubts.clone();
        if folder.has_remote_schema {
            let message = "its schema refers to one on the web, so helm will need --skip-schema-validation";
            doubts.insert((Cause::NotCarried, message.to_owned()));
        }
        if folder.looks_at_upgrades
            && let Ok(upgrade) = self.subject.upgrade(&self.moved_values(&overrides))
        {
            self.add_upgrade(&upgrade, &mut images, &mut upstream);
        }
        Ok(InstallationPin {
            chart: installation.chart.name(),
            inputs: installation.fingerprint(),
            helm: original.helm.clone(),
            kubernetes: original.kubernetes.clone(),
            api_versions: self.subject.helm.cluster.api_versions.clone(),
            naming: self.target.naming,
            images,
            overrides,
            post_rendered: original.post_renderable(&upstream),
            upstream,
            fault: None,
            doubts,
        })
    }

    /// Takes the images of the jobs that run only when the release is upgraded.
    fn add_upgrade(
        &self,
        upgrade: &Rendering,
        images: &mut BTreeMap<ImageRef, Use>,
        upstream: &mut BTreeSet<ImageRef>,
    ) {
        let known: BTreeSet<_> =
            images.keys().flat_map(|image| [image.clone(), self.at_mirror(image)]).collect();
        for image in upgrade.images.values().map(|seen| &seen.image).filter(|image| !known.contains(*image)) {
            // A global registry moves it along with the others, and then its origin is theirs.
            let origins: BTreeSet<_> = images.keys().map(|other| other.registry.clone()).collect();
            let origin = origins.into_iter().find_map(|registry| {
                let start = self.at_mirror(&ImageRef {
                    registry: registry.clone(),
                    repository: String::new(),
                    ..image.clone()
                });
                let repository = image.name().strip_prefix(&start.name())?.to_owned();
                Some(ImageRef { registry, repository, ..image.clone() })
            });
            if origin.is_none() {
                upstream.insert(image.clone());
            }
            images.insert(origin.unwrap_or_else(|| image.clone()), Use::Possible);
        }
    }

    fn find_overrides(
        &self,
        original: &Rendering,
        staying: &BTreeSet<ImageRef>,
        consents: &mut Vec<Override>,
    ) -> Result<Vec<Override>> {
        let wanted: BTreeMap<_, _> =
            original.images.iter().filter(|(_, seen)| !staying.contains(&seen.image)).collect();
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let filled = marks::filled_candidates(original);
        let read = &self.subject.folder()?.values_read;
        let [local, global] =
            [false, true].map(|global| marks::empty_candidates(original, read, &filled, global));
        let mut trace_with =
            |empty: &[Candidate]| self.traces(original, &[&filled[..], empty].concat(), consents);
        let solved = |traces: &BTreeMap<Spot, Trace>| {
            let address = self.target.registry.name("").len() - 1;
            let mut goals = Vec::new();
            for (&spot, &seen) in &wanted {
                let name = self.at_mirror(&seen.image).name();
                goals.extend(traces.get(spot).map(|trace| Goal { seen, trace, name, address }));
            }
            solve(&goals, &self.subject.values, &original.given_values)
        };
        let unmoved = |traces: &BTreeMap<Spot, Trace>| -> Vec<&Spot> {
            wanted.keys().copied().filter(|spot| !traces.get(*spot).is_some_and(Trace::can_move)).collect()
        };

        // One global registry can stand for one host.
        let hosts: BTreeSet<_> = wanted.values().map(|seen| &seen.image.registry).collect();
        let mut with_global = None;
        if !global.is_empty() && hosts.len() == 1 && staying.is_empty() {
            let traces = with_global.insert(trace_with(&global));
            if unmoved(traces).is_empty() {
                return Ok(solved(traces));
            }
        }
        let mut traces = if filled.is_empty() { BTreeMap::new() } else { trace_with(&[]) };
        for (empty, known) in [(&local, None), (&global, with_global)] {
            let left = unmoved(&traces);
            if left.is_empty() || empty.is_empty() {
                continue;
            }
            // A value that is set for one image counts for every image that it reaches.
            let mut more = known.unwrap_or_else(|| trace_with(empty));
            more.retain(|_, trace| trace.can_move());
            let used: BTreeSet<_> =
                left.iter().filter_map(|spot| Some(more.get(*spot)?.slots[0].0.path.clone())).collect();
            traces.extend(more.into_iter().filter(|(_, trace)| used.contains(&trace.slots[0].0.path)));
        }
        Ok(solved(&traces))
    }

    /// A mark can break a template, where a candidate is something else than it seemed. Then each half is tried.
    fn traces(
        &self,
        original: &Rendering,
        candidates: &[Candidate],
        consents: &mut Vec<Override>,
    ) -> BTreeMap<Spot, Trace> {
        const MOST_RUNS: usize = 24;
        let mut attempt = |candidates: &[Candidate]| {
            let values = marks::marked(&self.subject.values, original, candidates);
            self.with_consent(&values, consents, |values| self.subject.render(values, Schemas::Ignored)).ok()
        };
        let (mut good, mut last) = (Vec::new(), None);
        let mut untried = vec![candidates];
        for _ in 0..MOST_RUNS {
            let Some(part) = untried.pop() else { break };
            let both = [&good[..], part].concat();
            match attempt(&both) {
                Some(rendering) => (good, last) = (both, Some(rendering)),
                None if part.len() > 1 => untried.extend([&part[part.len() / 2..], &part[..part.len() / 2]]),
                None => {}
            }
        }
        last.map(|rendering| marks::traces(&rendering, &good)).unwrap_or_default()
    }

    /// Some charts refuse any image but their own, until a value allows it.
    fn with_consent<T>(
        &self,
        values: &Json,
        consents: &mut Vec<Override>,
        run: impl Fn(&Json) -> Result<T>,
    ) -> Result<T> {
        let with = |consents: &[Override]| {
            let settings: Vec<_> = consents.iter().map(|one| (one.path.clone(), true.into())).collect();
            run(&values::with(values, &settings))
        };
        let refusal = match with(consents) {
            Err(error) if consents.is_empty() => error,
            outcome => return outcome,
        };
        let original = self.subject.original()?;
        let first = original.images.values().min_by_key(|seen| !seen.is_certain);
        let Some(found) = first.and_then(|seen| consent(&refusal.message, &original.values, &seen.image))
        else {
            return Err(refusal);
        };
        let outcome = with(std::slice::from_ref(&found))?;
        consents.push(found);
        Ok(outcome)
    }

    /// Drops the overrides that change more than their images. Gives the images that then stay upstream.
    fn keep_harmless(
        &self,
        overrides: &mut Vec<Override>,
        consents: &mut Vec<Override>,
    ) -> Result<BTreeSet<ImageRef>> {
        for _ in 0..MOST_ATTEMPTS {
            if overrides.is_empty() {
                break;
            }
            let moved = self.moved_values(overrides);
            let comparison = match self.with_consent(&moved, consents, |values| self.compare(values)) {
                Ok(comparison) => comparison,
                Err(error) => {
                    tracing::debug!("the overrides are refused: {}", shortened(error));
                    break;
                }
            };
            let Some(fault) = comparison.fault() else { return Ok(comparison.upstream) };
            tracing::debug!("with the overrides, {fault}");
            let gained: Vec<_> = comparison.fields.values().flatten().collect();
            let before = overrides.len();
            overrides.retain(|one| {
                let text = values::get(&moved, &one.path).and_then(Json::as_str).unwrap_or_default();
                let spreads = one.takes != Part::Mention && gained.iter().any(|word| word.contains(text));
                if comparison.garbled.is_empty() {
                    !spreads
                } else {
                    !comparison.garbled.contains(&one.image)
                }
            });
            if overrides.len() == before {
                break;
            }
        }
        overrides.clear();
        consents.clear();
        Ok(self.subject.original()?.images.values().map(|seen| seen.image.clone()).collect())
    }

    fn compare(&self, values: &Json) -> Result<Comparison> {
        let (original, moved) = (self.subject.original()?, self.subject.render(values, Schemas::Checked)?);
        // `--pin` adds a digest, and a converted image has another. The rewrite takes either from the lock.
        let is_at_mirror = |old: &ImageRef, new: &ImageRef| {
            new.name() == self.at_mirror(old).name()
                && new.tag == old.tag
                && (old.digest.is_none() || new.digest.is_some())
        };
        let mut comparison = Comparison::of(original, &moved, is_at_mirror);
        if !comparison.fields.is_empty() {
            comparison.discount(original, self.subject.repeated()?);
        }
        Ok(comparison)
    }
}
