//! The images of the charts that come with no values.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    charts::{ChartKey, Opened, Shelf, Unopened},
    run::Run,
};
use crate::{
    base::{Cause, Class, Error, LeftOut, Place, Problem, Result},
    families::images_in_values,
    kinds::{Failure, Label, Need, Want},
    oci::ImageRef,
    render::{Helm, Subject, images_by_default, listed_images},
};

/// For each image, the first chart that uses it, and where a document names that chart.
type Users = BTreeMap<ImageRef, (String, Option<Place>)>;

/// Looks into the charts that `is_bare` chooses. With `helm`, they are rendered with their own values.
pub(super) async fn find(
    run: &Arc<Run>,
    shelf: &Shelf,
    helm: Option<&Arc<Helm>>,
    is_bare: impl Fn(&ChartKey) -> bool,
) -> Users {
    for (key, Unopened { name, place, error }) in shelf.unopened.iter().filter(|(key, _)| is_bare(key)) {
        // The top of a repository may be something other than a chart, which --discover has no reason to refuse.
        if matches!(key, (Some(Want::Git(_)), Some(subpath)) if subpath == ".")
            && error.class == Class::Missing
        {
            let doubt = Problem::doubt(Cause::Unread, format!("{name} could not be looked into"));
            run.warn(doubt.at(place.clone()).hint(error.clone().about("cannot look for its images")));
        } else {
            report_unread(run, name, place, error.clone());
        }
    }
    let bare: Vec<_> = shelf.opened.iter().filter(|(key, _)| is_bare(key)).collect();
    let found = futures_util::future::join_all(bare.iter().map(|(key, chart)| async move {
        match helm.zip(shelf.with_dependencies(key)) {
            // A dependency is rendered inside the chart that needs it.
            Some(_) if chart.is_dependency => Ok(BTreeSet::new()),
            // A source may be a repository of something else, which has no rendering to fail.
            Some(_) if chart.charts.iter().all(|part| part.metadata.get("name").is_none()) => {
                let message = format!("{} holds no chart, so it was not rendered", chart.name);
                run.warn(Problem::doubt(Cause::Unread, message).at(chart.place.clone()));
                in_own_files(run, chart)
            }
            Some((helm, archive)) => {
                rendered(run, chart, Subject::new(helm, &run.upstream.cache, archive)).await
            }
            None => in_own_files(run, chart),
        }
    }));
    let mut users = Users::new();
    for ((_, chart), found) in bare.iter().zip(found.await) {
        match found {
            Ok(images) => {
                for image in images {
                    users.entry(image).or_insert_with(|| (chart.name.clone(), chart.place.clone()));
                }
            }
            Err(error) => report_unread(run, &chart.name, &chart.place, error),
        }
    }
    users
}

async fn rendered(run: &Run, chart: &Opened, subject: Subject) -> Result<BTreeSet<ImageRef>> {
    let (images, doubts) = run.rendering(&chart.name, move || images_by_default(&subject)).await?;
    for (cause, message) in doubts {
        run.warn(Problem::doubt(cause, format!("{}: {message}", chart.name)).at(chart.place.clone()));
    }
    Ok(images.into_keys().collect())
}

/// Only names that are written whole count. What the templates would complete is a doubt.
fn in_own_files(run: &Run, chart: &Opened) -> Result<BTreeSet<ImageRef>> {
    let (mut images, mut unclear) = (BTreeSet::new(), BTreeSet::new());
    for part in &chart.charts {
        images.extend(part.metadata.get("annotations").map(listed_images).unwrap_or_default());
        if let Some(values) = &part.values {
            let found = images_in_values(values)?;
            images.extend(found.images);
            unclear.extend(found.unclear);
        }
    }
    if !unclear.is_empty() {
        let message =
            format!("{} may use more images, at {}", chart.name, Vec::from_iter(unclear).join(", "));
        run.warn(
            Problem::doubt(Cause::Unclear, message)
                .at(chart.place.clone())
                .hint("--render finds those that its templates use"),
        );
    }
    Ok(images)
}

fn report_unread(run: &Run, name: &str, place: &Option<Place>, error: Error) {
    let error = error.about("cannot look for its images");
    if run.options.discover {
        run.fail(Failure { kind: "images of chart", name: name.to_owned(), place: place.clone(), error });
    } else {
        // The cause can name this machine's paths, so it stays out of the message that travels.
        let doubt = Problem::doubt(Cause::Unread, format!("{name} could not be looked into"));
        run.warn(doubt.at(place.clone()).hint(error));
    }
}

/// Chooses among the images that nothing else `takes`: all with `--discover`, and otherwise those that the lock has.
pub(super) fn choose(run: &Run, mut users: Users, takes: impl Fn(&ImageRef) -> bool) -> Vec<(Need, String)> {
    let locked = run.options.pins().into_iter().flat_map(|pins| &pins.images);
    let locked: BTreeMap<_, _> =
        locked.filter_map(|(image, pin)| Some((image, pin.discovered_in.as_ref()?))).collect();
    for (&image, &chart) in &locked {
        users.entry(image.clone()).or_default().0.clone_from(chart);
    }
    let renderings = run.options.pinned.as_ref().and_then(|lock| lock.renderings.as_ref());
    let (mut taken, mut unnamed) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (image, (chart, place)) in users.into_iter().filter(|(image, _)| !takes(image)) {
        if run.options.discover || locked.contains_key(&image) {
            let need = Need { used_at: place.into_iter().collect(), ..Need::new(Want::Image(image.clone())) };
            if let Some(need) = run.admit(need) {
                // A build gives its own verdict on an image that only kustomize found.
                if !renderings.is_some_and(|all| all.builds.contains_key(&chart)) {
                    let message = format!("{image} travels, and no document points {chart} at it");
                    run.warn(Problem::doubt(Cause::NotMoved, message));
                }
                taken.push((need, chart));
            }
        } else {
            let left = LeftOut::unselected(
                Label::Image.as_str(),
                image.to_string(),
                format!("only the chart {chart} names it"),
            );
            run.lock.lock().unwrap().left_out.insert(left);
            unnamed.entry((chart, place)).or_default().push(image.to_string());
        }
    }
    for ((chart, place), images) in unnamed {
        let message = format!("{chart} uses images that no document names: {}", images.join(", "));
        run.warn(
            Problem::doubt(Cause::ChartImage, message)
                .at(place)
                .hint("name them, or take them with --discover"),
        );
    }
    taken
}
