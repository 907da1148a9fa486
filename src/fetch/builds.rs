//! The kustomize builds of a run, and the verdict on them and on what else a GitOps repository deploys.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use futures_util::future::join_all;

use super::{images, options::Options, run::Run};
use crate::{
    base::{Cause, Class, Error, Place, Problem, Result},
    families::{reading::Build, writing::Mirror},
    kinds::{Failure, Group, Need, Sealed, Target, Upstream, Want, image::Sources},
    plan::{Documents, Plan, rewrite},
    release::{BuildPin, Lock, RENDERING, Use},
    render::{Findings, Kustomize},
};

const NODE_MIRRORS: &str =
    "give the nodes the generated mirror configuration, and say so with --node-mirrors";
const LOCK_AGAIN: &str = "make the lock again with `stowage lock`";
const UNMOVABLE: &str = "it still points upstream, since a fetched source names it and no patch can reach it";
const UNMOVABLE_HINT: &str = "apply that folder through a kustomization, or for an image use --node-mirrors";

fn failure(name: String, place: &Place, error: Error) -> Failure {
    Failure {
        kind: RENDERING,
        name,
        place: Some(place.clone()),
        error: Error { class: Class::Failed, ..error },
    }
}

fn doubt(build: &Build, message: &str, hint: &str) -> Problem {
    Problem::doubt(Cause::Unread, format!("{}: {message}", build.key)).at(build.place.clone()).hint(hint)
}

/// The program, if this run is to build anything. What keeps it from that goes to `problems`.
pub(super) fn program(plan: &Plan, options: &Options, problems: &mut Vec<Problem>) -> Option<Arc<Kustomize>> {
    let builds = &plan.deployments.builds;
    let selection = &options.selection;
    if builds.is_empty() || !selection.takes(Group::Images) {
        return None;
    }
    if let Some(lock) = options.fixed_lock() {
        problems.extend(builds.iter().filter_map(|build| check_pin(build, lock, options)));
        return None;
    }
    if selection.is_shard() {
        return None;
    }
    if options.no_render {
        problems.extend(
            builds.iter().map(|it| doubt(it, "kustomize has not confirmed it", "leave out --no-render")),
        );
        return None;
    }
    Kustomize::find().map(Arc::new).map_err(|error| problems.push(error.into())).ok()
}

/// Why the lock cannot answer for a build, if it cannot.
fn check_pin(build: &Build, lock: &Lock, options: &Options) -> Option<Problem> {
    let Some(pins) = lock.renderings.as_ref().map(|all| &all.builds).filter(|pins| !pins.is_empty()) else {
        return Some(doubt(build, "kustomize has not confirmed it", LOCK_AGAIN));
    };
    let reason = match pins.get(&build.key) {
        None => "the lock has no build of it",
        Some(pin) if pin.inputs != build.fingerprint() => "its files have changed since the lock was made",
        Some(pin) if pin.naming != options.naming => {
            return Some(doubt(build, "kustomize has confirmed it only for another --naming", LOCK_AGAIN));
        }
        Some(_) => return None,
    };
    Some(Problem::error(format!("{}: {reason}", build.key)).at(build.place.clone()).hint(LOCK_AGAIN))
}

async fn build_all<'a>(
    run: &Run,
    kustomize: &Arc<Kustomize>,
    plan: &'a Plan,
    mut outputs: BTreeMap<String, Build>,
    target: &Target,
) -> Vec<(&'a Build, Result<Findings>)> {
    let work = plan.deployments.builds.iter().map(|build| {
        let (kustomize, cache, target) = (kustomize.clone(), run.upstream.cache.clone(), target.clone());
        let (input, output) = (build.clone(), outputs.remove(&build.key));
        async move {
            (
                build,
                run.rendering(&build.key, move || kustomize.prove(&cache, &input, output.as_ref(), &target))
                    .await,
            )
        }
    });
    join_all(work).await
}

/// Rewrites the documents, reads them again, and compares what kustomize builds of each.
pub(super) async fn prove(
    run: &Arc<Run>,
    kustomize: &Arc<Kustomize>,
    documents: &Documents,
    plan: &Plan,
    target: &Target,
    lock: &mut Lock,
) {
    let rewritten = rewrite(plan, &Mirror::new(lock, &Sealed::default(), target));
    let after =
        documents.rewritten(&rewritten.files).with_git_server(target.git.as_ref()).read().deployments.builds;
    let outputs: BTreeMap<_, _> = after.into_iter().map(|build| (build.key.clone(), build)).collect();
    let followed: HashSet<_> = outputs.keys().cloned().collect();
    let outcomes = build_all(run, kustomize, plan, outputs, target).await;
    let built = outcomes.iter().filter_map(|(build, outcome)| Some((*build, outcome.as_ref().ok()?)));
    take_unforeseen(run, plan, built.collect(), lock).await;
    for (build, outcome) in outcomes {
        let (mut upstream, mut fault, mut doubt) = (BTreeMap::new(), None, None);
        match outcome {
            Ok(findings) => {
                let usage = |image| if findings.images[image] { Use::Deployed } else { Use::Possible };
                upstream.extend(findings.upstream.iter().map(|image| (image.clone(), usage(image))));
                fault =
                    findings.fault.as_ref().map(|fault| Error::failed(format!("after the rewrite, {fault}")));
                doubt = misread(build, &findings);
            }
            Err(error) if build.lacks_charts => doubt = Some(unbuilt(build, &error)),
            Err(error) => fault = Some(error.about("it cannot be built")),
        }
        let is_amiss = fault.is_some() || !upstream.is_empty();
        if is_amiss && let Some(refusal) = refusal(plan, &rewritten.problems, build) {
            fault = Some(refusal);
            upstream.clear();
        }
        if !followed.contains(&build.key) {
            fault.get_or_insert_with(|| Error::failed("it cannot be followed after the rewrite"));
        }
        let pin = BuildPin {
            inputs: build.fingerprint(),
            naming: target.naming,
            upstream,
            is_gap: fault.is_some(),
            doubt: doubt.as_ref().map(|doubt| doubt.message.clone()),
        };
        fault.into_iter().for_each(|error| run.fail(failure(build.key.clone(), &build.place, error)));
        doubt.into_iter().for_each(|doubt| run.warn(doubt));
        record(run, plan, lock, build, pin);
    }
}

/// Under `--lock`, which runs no program: gives the verdict on what the lock records of each build.
pub(super) fn repeat(run: &Run, plan: &Plan, lock: &mut Lock) {
    let recorded = run.options.fixed_lock().and_then(|lock| lock.renderings.as_ref());
    let Some(recorded) = recorded.filter(|_| run.options.selection.takes(Group::Images)) else { return };
    for build in &plan.deployments.builds {
        let Some(pin) = recorded.builds.get(&build.key) else { continue };
        if pin.is_gap {
            let error = Error::failed("it was a gap when the lock was made").hint(LOCK_AGAIN);
            run.fail(failure(build.key.clone(), &build.place, error));
        }
        if let Some(message) = &pin.doubt {
            run.warn(Problem::doubt(Cause::Unread, message).at(build.place.clone()));
        }
        record(run, plan, lock, build, pin.clone());
    }
}

fn is_named(plan: &Plan, want: &Want) -> bool {
    plan.needs.binary_search_by(|need| need.want.cmp(want)).is_ok()
}

/// Whether the user may have said to ignore the value that gives an image, which a build does not show.
fn ignores_values(plan: &Plan) -> bool {
    plan.ignored.iter().any(|name| name.contains('#'))
}

/// Takes the images that kustomize builds, and that no value was found to give.
async fn take_unforeseen(run: &Arc<Run>, plan: &Plan, built: Vec<(&Build, &Findings)>, lock: &mut Lock) {
    let mut needs = BTreeMap::new();
    for (build, findings) in built.into_iter().filter(|_| !ignores_values(plan)) {
        for (image, _) in findings.images.iter().filter(|(_, is_certain)| **is_certain) {
            let want = Want::Image(image.clone());
            if !lock.pins.holds(&want) && !is_named(plan, &want) {
                let need = Need { used_at: vec![build.place.clone()], ..Need::new(want) };
                needs.entry(image).or_insert((need, build.key.clone()));
            }
        }
    }
    let admitted = needs.into_values().filter_map(|(need, key)| Some((run.admit(need)?, key)));
    join_all(admitted.map(|(need, key)| images::take(run.clone(), need, Some(key), None))).await;
    let taken = std::mem::take(&mut *run.lock.lock().unwrap());
    lock.pins.images.extend(taken.pins.images);
    lock.pins.manifests.0.extend(taken.pins.manifests.0);
    lock.left_out.extend(taken.left_out);
}

/// Why a document of the build could not be rewritten, which says more than what kustomize then makes of it.
fn refusal(plan: &Plan, problems: &[Problem], build: &Build) -> Option<Error> {
    let is_own = |place: &Place| {
        place.file == build.place.file
            || build.read.iter().any(|&index| plan.sources[index].name == place.file)
    };
    let problem = problems.iter().find(|it| it.is_error() && it.place.as_ref().is_some_and(is_own))?;
    Some(Error { hint: problem.hint.clone(), ..Error::failed(&problem.message) })
}

fn unbuilt(build: &Build, error: &Error) -> Problem {
    let without = if build.lacks_charts { " without its charts" } else { "" };
    doubt(
        build,
        &format!("it cannot be built{without}: {}", error.message),
        "correct it, or leave it out with --ignore",
    )
}

fn misread(build: &Build, findings: &Findings) -> Option<Problem> {
    let message = format!("kustomize builds {} otherwise than Stowage reads it", findings.misread.as_ref()?);
    Some(doubt(build, &message, "build it, and give the result to Stowage"))
}

/// Adds a build to the lock, and reports its images that still point upstream.
fn record(run: &Run, plan: &Plan, lock: &mut Lock, build: &Build, pin: BuildPin) {
    for (image, usage) in &pin.upstream {
        let want = Want::Image(image.clone());
        let is_named = is_named(plan, &want);
        let (message, hint) = match lock.pins.images.contains_key(image) {
            true if run.options.node_mirrors => continue,
            true => ("it still points upstream in what kustomize builds", NODE_MIRRORS),
            // It has been left out, or has been reported.
            false if is_named || run.options.selection.skips(&want) => continue,
            false => (
                "kustomize builds it, and Stowage finds no value that gives it",
                "name it in a list of images, and use the nodes' mirror configuration with --node-mirrors",
            ),
        };
        let may_be_ignored = !is_named && ignores_values(plan);
        if *usage == Use::Deployed && !may_be_ignored {
            run.fail(failure(
                format!("{image} in {}", build.key),
                &build.place,
                Error::failed(message).hint(hint),
            ));
        } else {
            run.warn(Problem {
                doubt: Some(Cause::NotMoved),
                ..doubt(build, &format!("{image}: {message}"), hint)
            });
        }
    }
    lock.renderings.get_or_insert_default().builds.insert(build.key.clone(), pin);
}

/// The gaps that the documents show, with no program.
pub(super) fn report_gaps(run: &Run, plan: &Plan, lock: &Lock) {
    for (want, place) in &plan.deployments.unmovable {
        let is_mirrored_by_nodes = run.options.node_mirrors && matches!(want, Want::Image(_));
        if lock.pins.holds(want) && !is_mirrored_by_nodes {
            let error = Error::failed(UNMOVABLE).hint(UNMOVABLE_HINT);
            run.fail(failure(want.to_string(), place, error));
        }
    }
}

/// For `plan`: adds the images that kustomize builds and that values spell out, and warns of what would be a gap.
pub(crate) async fn build_local(upstream: &Upstream, options: Options, plan: &mut Plan) {
    let run = Run::new(upstream, &Sources::new(upstream), &Arc::new(options), Default::default());
    let (mut problems, mut images) = (Vec::new(), plan.deployments.likely_images.clone());
    if let Some(kustomize) = program(plan, &run.options, &mut problems) {
        for (build, outcome) in build_all(&run, &kustomize, plan, BTreeMap::new(), &Target::default()).await {
            let findings = outcome.map_err(|error| problems.push(unbuilt(build, &error))).unwrap_or_default();
            problems.extend(misread(build, &findings));
            for image in findings.images.into_keys() {
                if !is_named(plan, &Want::Image(image.clone())) {
                    let message =
                        format!("kustomize builds {image}, and Stowage finds no value that gives it");
                    problems.push(doubt(build, &message, "write the image whole in one value"));
                    images.push((image, build.place.clone()));
                }
            }
        }
    }
    // A missing program does not stop a plan.
    let as_doubt = |problem: Problem| Problem {
        hint: problem.hint,
        place: problem.place,
        ..Problem::doubt(problem.doubt.unwrap_or(Cause::Unread), problem.message)
    };
    plan.problems.extend(problems.into_iter().map(as_doubt));
    for (want, place) in &plan.deployments.unmovable {
        let doubt = Problem::doubt(Cause::NotCarried, format!("{} will be a gap: {UNMOVABLE}", want));
        plan.problems.push(doubt.at(place.clone()).hint(UNMOVABLE_HINT));
    }
    for (image, place) in images {
        let want = Want::Image(image);
        if let Err(index) = plan.needs.binary_search_by(|need| need.want.cmp(&want)) {
            plan.needs.insert(index, Need { used_at: vec![place], ..Need::new(want) });
        }
    }
}
