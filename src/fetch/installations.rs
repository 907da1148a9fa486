//! Rendering the installations of a run, proving the output, and the verdict on each.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::join_all;

use super::{
    charts::{Shelf, key_of},
    options::Options,
    run::Run,
    schedule::unrendered,
};
use crate::{
    base::{Cause, Class, Error, Excuse, Problem},
    families::{
        reading::{Deployer, Installation},
        writing::Mirror,
    },
    kinds::{Failure, Need, Sealed, Target, Trouble, Want},
    oci::ImageRef,
    plan::{Documents, Plan, rewrite},
    release::{InstallationPin, Lock, RENDERING, Use, overrides::Part},
    render::{Helm, Renderer, Subject},
    text::values,
};

fn stays(options: &Options, image: &ImageRef) -> bool {
    options
        .selection
        .excludes_by_name(&Need::new(Want::Image(image.clone())))
        .is_some_and(|excuse| excuse != Excuse::Shard)
}

fn failure(installation: &Installation, error: Error) -> Failure {
    // The user's input may be at fault, but the rest of the site can still travel.
    let error = Error { class: Class::Failed, ..error };
    Failure {
        kind: RENDERING,
        name: installation.key.clone(),
        place: Some(installation.place.clone()),
        error,
    }
}

/// Installations that have been rendered, and whose output is still to be proven. By key.
pub(super) type Renderers = BTreeMap<String, Arc<Renderer>>;

pub(super) async fn render(
    run: &Arc<Run>,
    installations: &[&Installation],
    shelf: &Shelf,
    helm: &Arc<Helm>,
    target: &Target,
) -> (BTreeMap<String, InstallationPin>, Renderers) {
    let work = installations.iter().map(|&installation| async move {
        let Some(chart) = shelf.assemble(&installation.chart) else {
            let unopened =
                installation.chart.all().into_iter().find_map(|chart| shelf.unopened.get(&key_of(chart)));
            return Err(unopened.map_or_else(
                || Error::failed("its chart, or one that it depends on, is not at hand"),
                |chart| chart.error.clone().about(&chart.name),
            ));
        };
        let subject = Subject::new(helm, &run.upstream.cache, chart).installed_as(installation);
        let renderer = Arc::new(Renderer { subject, target: target.clone() });
        let (own, installation, options) = (renderer.clone(), installation.clone(), run.options.clone());
        let pin = run.rendering(move || own.pin(&installation, |image| stays(&options, image))).await?;
        Ok((pin, renderer))
    });
    let (mut pins, mut renderers) = (BTreeMap::new(), Renderers::new());
    for (installation, outcome) in installations.iter().zip(join_all(work).await) {
        match outcome {
            Ok((pin, renderer)) => {
                pins.insert(installation.key.clone(), pin);
                renderers.insert(installation.key.clone(), renderer);
            }
            Err(error) if installation.deployer == Deployer::Assumed => {
                let hint = format!(
                    "name it with its values under `charts` in a stowage.yaml; with none, {}",
                    error.message
                );
                run.warn(unrendered(installation, &hint));
            }
            Err(error) => run.fail(failure(installation, error.about("it cannot be rendered"))),
        }
    }
    (pins, renderers)
}

/// Rewrites the documents, reads them again as their deployer would, and renders what they then say.
pub(super) async fn prove(
    run: &Run,
    documents: &Documents,
    plan: &Plan,
    renderers: &Renderers,
    target: &Target,
    lock: &mut Lock,
) {
    // What cannot be written shows in the rendering. The real rewrite reports its other problems.
    let rewritten = rewrite(plan, &Mirror::new(lock, &Sealed::default(), target));
    let after =
        documents.rewritten(&rewritten.files).with_git_server(target.git.as_ref()).read().installations;
    let after: BTreeMap<_, _> = after.into_iter().map(|one| (one.key.clone(), one)).collect();
    let Some(renderings) = &mut lock.renderings else { return };
    let mut work = Vec::new();
    for installation in &plan.installations {
        let (Some(pin), Some(renderer)) =
            (renderings.installations.get(&installation.key), renderers.get(&installation.key))
        else {
            continue;
        };
        let mut given = after.get(&installation.key).unwrap_or(installation).values.clone();
        if let Some(layer) = rewritten.layers.get(&installation.key) {
            values::merge(&mut given, layer);
        }
        // An image that does not travel has been reported already.
        let absent: Vec<_> =
            pin.images.keys().filter(|image| !lock.pins.images.contains_key(image)).cloned().collect();
        let (pin, renderer) = (pin.clone(), renderer.clone());
        work.push(async move {
            (
                installation,
                run.rendering(move || renderer.prove(&pin, &given, |image| absent.contains(image))).await,
            )
        });
    }
    for (installation, outcome) in join_all(work).await {
        match (outcome, renderings.installations.get_mut(&installation.key)) {
            (Ok(proof), Some(pin)) => {
                pin.upstream =
                    proof.upstream.into_iter().filter(|image| pin.images.contains_key(image)).collect();
                pin.fault = proof.fault;
                credit_post_renderer(
                    pin,
                    installation,
                    after.get(&installation.key).unwrap_or(installation),
                    target,
                );
            }
            (Err(error), _) => run.fail(failure(installation, error)),
            (Ok(_), None) => {}
        }
    }
}

/// Takes into account the images that the deployer replaces in the rendering, `before` and `after` the rewrite.
fn credit_post_renderer(
    pin: &mut InstallationPin,
    before: &Installation,
    after: &Installation,
    target: &Target,
) {
    let replaced = after.form.replaced_images();
    for (name, new) in replaced {
        if let Some(old) = pin.post_rendered.get(name)
            && new.name() == target.registry.name(&target.naming.repository(old))
        {
            pin.upstream.remove(old);
        }
    }
    let is_lost = |name: &&String| replaced.iter().all(|(other, _)| other != *name);
    if let Some(name) = before.form.replaced_images().iter().map(|(name, _)| name).find(is_lost) {
        pin.fault = Some(format!("the entry of `images` for {name} no longer matches the chart's image"));
    }
}

/// The gaps and doubts that a rendering shows. `must_move` tells the images that may not stay upstream. A run that
/// `writes_output` fails over a gap, and any other only warns of it.
pub(super) fn judge(
    installation: &Installation,
    pin: &InstallationPin,
    must_move: impl Fn(&ImageRef) -> bool,
    writes_output: bool,
) -> Trouble {
    let mut trouble = Trouble::default();
    let key = &installation.key;
    let mut warnings: Vec<_> = pin
        .doubts
        .iter()
        .map(|(cause, message)| Problem::doubt(*cause, format!("{key}: {message}")))
        .collect();
    for consent in pin.overrides.iter().filter(|one| one.takes == Part::Consent) {
        let message = format!(
            "{key} refuses images from a mirror, so the output sets {} to true",
            values::dotted(&consent.path)
        );
        warnings.push(Problem::warning(message));
    }

    let mut errors = Vec::from_iter(
        pin.fault
            .iter()
            .map(|fault| (key.clone(), Error::failed(format!("with the rewritten values, {fault}")))),
    );
    for image in pin.upstream.iter().filter(|image| must_move(image)) {
        let hint = "give the nodes the generated mirror configuration, and say so with --node-mirrors";
        if pin.images.get(image) == Some(&Use::Deployed) {
            let error = Error::failed("it still points upstream, since none of the chart's values moves it")
                .hint(hint);
            errors.push((format!("{image} in {key}"), error));
        } else {
            let message =
                format!("{key} may use {image}, which travels, but none of the chart's values moves it");
            warnings.push(Problem::doubt(Cause::NotMoved, message).hint(hint));
        }
    }
    for (name, error) in errors {
        if writes_output {
            trouble.failures.push(Failure { name, ..failure(installation, error) });
        } else {
            warnings
                .push(Problem { hint: error.hint, ..Problem::warning(format!("{name}: {}", error.message)) });
        }
    }
    trouble.warnings.extend(warnings.into_iter().map(|warning| warning.at(installation.place.clone())));
    trouble
}
