//! What can be rendered with no network: the local charts that hold all their dependencies.

use std::sync::Arc;

use super::{
    charts::Shelf, destination::Destination, installations, options::Options, run::Run, schedule::unrendered,
};
use crate::{
    base::Problem,
    kinds::{Need, Target, Upstream, Want, image::Sources},
    plan::Plan,
    render::Helm,
};

/// Adds their images to the plan's needs, and what is wrong with them to its problems.
pub(crate) async fn render_local(upstream: &Upstream, options: Options, plan: &mut Plan) {
    let run =
        Arc::new(Run::new(upstream, &Sources::new(upstream), &Arc::new(options), Destination::default()));
    let mut local: Vec<_> = plan.installations.iter().filter(|one| one.chart.want().is_none()).collect();
    let helm = match Helm::find(&run.options.cluster) {
        Ok(helm) if !run.options.no_render => Arc::new(helm),
        outcome => {
            let hint = outcome
                .err()
                .and_then(|error| error.hint)
                .unwrap_or_else(|| "leave out --no-render".to_owned());
            plan.problems.extend(local.iter().map(|one| unrendered(one, &hint)));
            return;
        }
    };
    let mut shelf = Shelf::default();
    shelf.fill(&run, Vec::new(), &local, |_| None).await;
    local.retain(|one| !shelf.lacks_dependency(&one.chart));

    let target = Target { naming: run.options.naming, ..Target::default() };
    let (pins, _) = installations::render(&run, &local, &shelf, &helm, &target).await;
    let mut trouble = std::mem::take(&mut *run.trouble.lock().unwrap());
    for installation in local {
        let Some(pin) = pins.get(&installation.key) else { continue };
        trouble.append(installations::judge(installation, pin, |_| !run.options.node_mirrors, false));
        for want in pin.images.keys().cloned().map(Want::Image) {
            let index = plan.needs.binary_search_by(|need| need.want.cmp(&want)).unwrap_or_else(|index| {
                plan.needs.insert(index, Need::new(want));
                index
            });
            plan.needs[index].used_at.push(installation.place.clone());
        }
    }
    plan.problems.extend(trouble.warnings);
    plan.problems.extend(
        trouble
            .failures
            .into_iter()
            .map(|failure| Problem::from(failure.error.about(failure.name)).at(failure.place)),
    );
}
