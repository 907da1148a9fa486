//! The kustomize builds of a run, and the verdict on them and on what else a GitOps repository deploys.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::join_all;

use super::{images, options::Options, run::Run};
use crate::{
    base::{Cause, Class, Error, Place, Problem, Result},
    families::{reading::Build, writing::Mirror},
    kinds::{Failure, Group, Need, Sealed, Target, Upstream, Want, image::Sources},
    plan::{Documents, Plan, rewrite},
    release::{Lock, RENDERING},
    render::{Findings, Kustomize},
};

const NODE_MIRRORS: &str =
    "give the nodes the generated mirror configuration, and say so with --node-mirrors";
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
    if builds.is_empty()
        || options.fixed_lock().is_some()
        || !selection.takes(Group::Images)
        || selection.is_shard()
    {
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
    for build in plan.deployments.builds.iter().filter(|build| !outputs.contains_key(&build.key)) {
        run.fail(failure(
            build.key.clone(),
            &build.place,
            Error::failed("it cannot be followed after the rewrite"),
        ));
    }
    let outcomes = build_all(run, kustomize, plan, outputs, target).await;
    let built = outcomes.iter().filter_map(|(build, outcome)| Some((*build, outcome.as_ref().ok()?)));
    take_unforeseen(run, plan, built.collect(), lock).await;
    for (build, outcome) in outcomes {
        match outcome {
            Ok(findings) => judge(run, plan, lock, build, &findings),
            Err(error) if build.lacks_charts => run.warn(unbuilt(build, &error)),
            Err(error) => {
                run.fail(failure(build.key.clone(), &build.place, error.about("it cannot be built")))
            }
        }
    }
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
            if !lock.pins.holds(&want) && plan.needs.binary_search_by(|need| need.want.cmp(&want)).is_err() {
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

fn judge(run: &Run, plan: &Plan, lock: &Lock, build: &Build, findings: &Findings) {
    misread(build, findings).into_iter().for_each(|problem| run.warn(problem));
    if let Some(fault) = &findings.fault {
        run.fail(failure(
            build.key.clone(),
            &build.place,
            Error::failed(format!("after the rewrite, {fault}")),
        ));
    }
    for image in &findings.upstream {
        let want = Want::Image(image.clone());
        let is_named = plan.needs.iter().any(|need| need.want == want);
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
        if findings.images[image] && !may_be_ignored {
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
}

/// The gaps that show with no program: those of the documents, and those of the builds that a lock records.
pub(super) fn report_gaps(run: &Run, plan: &Plan, lock: &Lock) {
    for (want, place) in &plan.deployments.unmovable {
        let is_mirrored_by_nodes = run.options.node_mirrors && matches!(want, Want::Image(_));
        if lock.pins.holds(want) && !is_mirrored_by_nodes {
            let error = Error::failed(UNMOVABLE).hint(UNMOVABLE_HINT);
            run.fail(failure(want.to_string(), place, error));
        }
    }
    let recorded = run
        .options
        .fixed_lock()
        .into_iter()
        .flat_map(|lock| &lock.left_out)
        .filter(|it| it.kind == RENDERING);
    for gap in recorded {
        if let Some(build) = plan.deployments.builds.iter().find(|build| gap.name.ends_with(&build.key)) {
            let error = Error::failed("it was a gap when the lock was made")
                .hint("make the lock again with `stowage lock`");
            run.fail(failure(gap.name.clone(), &build.place, error));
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
                if !plan.needs.iter().any(|need| matches!(&need.want, Want::Image(named) if *named == image))
                {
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
