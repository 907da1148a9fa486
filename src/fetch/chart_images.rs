//! From a run's charts to the images that they use.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    charts::{ChartKey, Shelf, key_of},
    destination::Destination,
    discover, images,
    installations::{self, Renderers},
    run::Run,
    schedule::Schedule,
};
use crate::{
    base::{Cause, Class, Error, on_all_cores},
    families::reading::Installation,
    kinds::{Failure, Group, Label, Need, Target, Want},
    oci::{ImageRef, check_names},
    plan::Plan,
    release::{InstallationPin, Renderings, Use},
    render::Helm,
};

/// All that a run's work on charts starts from.
pub(super) struct ChartWork<'a> {
    pub run: &'a Arc<Run>,
    pub plan: &'a Plan,
    pub schedule: &'a Schedule,
    pub helm: Option<&'a Arc<Helm>>,
    pub target: &'a Target,
    /// All that the documents name, selected or not.
    pub named: BTreeSet<Want>,
}

impl ChartWork<'_> {
    /// Fetches the charts in `needs`, renders what has values, and takes the images.
    pub(super) async fn take(&self, needs: Vec<Need>) -> Renderers {
        let run = self.run;
        let all: Vec<_> = self.plan.installations.iter().collect();
        let to_render: Vec<_> =
            all.iter().copied().filter(|one| self.schedule.to_render.contains(&one.key)).collect();
        let mut shelf = Shelf::default();
        let takes_charts = run.options.selection.takes(Group::Charts);
        if takes_charts {
            shelf.fill(run, needs, &all, |need| run.admit(need)).await;
        } else {
            self.borrow_charts(&mut shelf, &to_render).await;
        }

        let installed: BTreeSet<_> = all.iter().flat_map(|one| one.chart.all()).map(key_of).collect();
        let is_bare =
            |key: &ChartKey| takes_charts && !installed.contains(key) && !self.is_accounted_for(&shelf, key);
        let bare_helm = self.helm.filter(|_| run.options.render);
        let rendering = async {
            match self.helm {
                Some(helm) => installations::render(run, &to_render, &shelf, helm, self.target).await,
                None => Default::default(),
            }
        };
        let ((mut pins, renderers), users) =
            tokio::join!(rendering, discover::find(run, &shelf, bare_helm, is_bare));
        pins.extend(self.schedule.from_lock.clone());

        let rendered = self.rendered_needs(&pins);
        let is_taken = |image: &ImageRef| {
            self.named.contains(&Want::Image(image.clone()))
                || pins.values().any(|pin| pin.images.contains_key(image))
        };
        let discovered = discover::choose(run, users, is_taken);
        let new = rendered.iter().chain(discovered.iter().map(|(need, _)| need));
        let dependencies =
            shelf.opened.values().filter(|_| takes_charts).filter_map(|chart| chart.need.as_ref());
        if self.names_fit(new.chain(dependencies).map(|need| &need.want)) {
            let work = rendered
                .iter()
                .map(|need| (need.clone(), None))
                .chain(discovered.into_iter().map(|(need, chart)| (need, Some(chart))));
            on_all_cores(work, |(need, chart)| images::take(run.clone(), need, chart, None)).await;
            self.settle(&rendered, &mut pins);
        }

        let without_values =
            shelf.opened.iter().filter(|(key, chart)| !chart.is_dependency && is_bare(key)).count();
        if !pins.is_empty()
            || takes_charts && self.named.iter().any(|want| want.label().group() == Group::Charts)
            || without_values > 0
        {
            run.lock.lock().unwrap().renderings =
                Some(Renderings { installations: pins, without_values, ..Renderings::default() });
        }
        renderers
    }

    /// Fetches the charts only to render them. None of them is pinned or sent anywhere.
    async fn borrow_charts(&self, shelf: &mut Shelf, installations: &[&Installation]) {
        let run = self.run;
        let wants: BTreeSet<_> =
            installations.iter().flat_map(|one| one.chart.all()).filter_map(|chart| chart.want()).collect();
        let is_borrowed = |need: &&Need| wants.contains(&need.want) && !matches!(need.want, Want::Image(_));
        let needs = self.plan.needs.iter().filter(is_borrowed).cloned().collect();
        let aside = Arc::new(Run::new(&run.upstream, &run.registries, &run.options, Destination::default()));
        shelf.fill(&aside, needs, installations, Some).await;
        for failure in std::mem::take(&mut aside.trouble.lock().unwrap().failures) {
            run.fail(failure);
        }
    }

    /// Whether the chart has no installation of its own for a good reason: its site's manifests do not deploy it,
    /// or it is rendered inside another.
    fn is_accounted_for(&self, shelf: &Shelf, key: &ChartKey) -> bool {
        let Some(chart) = shelf.opened.get(key) else { return false };
        if self.plan.installations.iter().any(|one| shelf.is_dependency_of(key, &one.chart)) {
            return true;
        }
        if chart.is_dependency {
            return self.plan.installations.iter().any(|one| {
                chart.place == shelf.opened.get(&key_of(&one.chart)).and_then(|top| top.place.clone())
            });
        }
        let mut places = chart.need.iter().flat_map(|need| &need.used_at);
        places.all(|place| self.plan.files_with_installations.contains(&place.file))
    }

    /// The images of the renderings that no document names.
    fn rendered_needs(&self, pins: &BTreeMap<String, InstallationPin>) -> Vec<Need> {
        let mut needs = BTreeMap::new();
        for installation in &self.plan.installations {
            let images = pins.get(&installation.key).into_iter().flat_map(|pin| pin.images.keys());
            for want in images.cloned().map(Want::Image).filter(|want| !self.named.contains(want)) {
                needs
                    .entry(want.clone())
                    .or_insert_with(|| Need::new(want))
                    .used_at
                    .push(installation.place.clone());
            }
        }
        needs.into_values().filter_map(|need| self.run.admit(need)).collect()
    }

    /// Whether each of the `new` wants gets a repository of its own at the mirror. If not, the run fails.
    fn names_fit<'a>(&'a self, new: impl Iterator<Item = &'a Want>) -> bool {
        let options = &self.run.options;
        let named = self
            .named
            .iter()
            .filter(|want| options.selection.excludes_by_name(&Need::new(Want::clone(want))).is_none());
        let clashes = check_names(named.chain(new).filter_map(|want| want.repository(options.naming)));
        let Some(clash) = clashes.into_iter().next() else { return true };
        // Input, so that --keep-going does not pass over it.
        let error = Error { class: Class::Input, message: clash.message, hint: clash.hint };
        self.run.fail(Failure {
            kind: Label::Image.as_str(),
            name: "what the charts need".to_owned(),
            place: None,
            error,
        });
        false
    }

    /// Marks the images that only a rendering names. One that the site may never pull is no gap if upstream lacks it.
    fn settle(&self, rendered: &[Need], pins: &mut BTreeMap<String, InstallationPin>) {
        let mut lock = self.run.lock.lock().unwrap();
        let failures = &mut self.run.trouble.lock().unwrap().failures;
        for need in rendered {
            let Want::Image(image) = &need.want else { continue };
            if let Some(pin) = lock.pins.images.get_mut(image) {
                pin.is_rendered = true;
                continue;
            }
            let is_needed = pins.values().any(|pin| pin.images.get(image) == Some(&Use::Deployed));
            let is_gone = |failure: &Failure| {
                failure.name == image.to_string()
                    && matches!(failure.error.class, Class::Missing | Class::Denied)
            };
            if is_needed || !failures.iter().any(is_gone) {
                continue;
            }
            failures.retain(|failure| !is_gone(failure));
            for pin in pins.values_mut() {
                if pin.images.remove(image).is_some() {
                    pin.doubts.insert((
                        Cause::NotCarried,
                        format!("it may use {image}, which upstream does not give"),
                    ));
                }
            }
        }
    }
}
