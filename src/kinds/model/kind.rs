//! Models as a kind.

use super::{
    Models,
    choose::is_pickle,
    pins::{Declared, ModelPin, Pins, Want, file_url, is_git_id},
    presence,
    publish::{self, FOLDER, file_path},
    resolve,
    settings::ModelSettings,
};
use crate::{
    base::{Blob, Error, LeftOut, Problem, Result, Store, count, path_segment},
    cache::Cache,
    kinds::{
        artifact::{Artifact, Assurance},
        component::{Bill, Component},
        downloaded::{Download, Downloaded, Order},
        history::successor,
        kind::{ClientFiles, Kind, Meaning, Mirrored, Section},
        label::Label,
        need::{Need, Outcome},
        presence::{Found, FoundRepository, Inquiry},
        target::Target,
        tree::Tree,
        upstream::Probe,
    },
    net::parse_url,
    pgp::SigningKey,
};

impl Kind for Models {
    const LABEL: Label = Label::Model;
    const FOLDER: Option<&'static str> = Some("models");

    type Want = Want;
    type Pins = Pins;
    type Sealed = ();

    fn bare_name(want: &Want) -> String {
        want.name.clone()
    }

    fn holds(pins: &Pins, want: &Want) -> bool {
        pins.contains_key(&want.to_string())
    }

    fn held(pins: &Pins) -> Vec<String> {
        pins.keys().cloned().collect()
    }

    fn features(pins: &Pins) -> Vec<&'static str> {
        if pins.is_empty() { Vec::new() } else { vec!["models"] }
    }

    fn artifacts(section: &Section<Self>) -> Vec<Artifact> {
        section.pins.values().map(artifact).collect()
    }

    fn metadata(_: &Section<Self>) -> Vec<(String, Blob)> {
        Vec::new()
    }

    fn bill(_: &Section<Self>, artifacts: &[Artifact]) -> Bill {
        let component = |model: &Artifact| {
            let name = model.name.split('@').next().unwrap_or_default().to_owned();
            let purl = format!("pkg:huggingface/{name}@{}", model.pin);
            Component { name, ..Component::new("machine-learning-model", model, purl) }
        };
        artifacts.iter().map(component).collect()
    }

    fn publish(sections: &[Section<Self>], tree: &mut Tree) -> Result<()> {
        publish::publish(sections.iter().flat_map(|section| section.pins.values()), tree);
        Ok(())
    }

    /// A lock comes from outside, and these ids become headers.
    fn check(section: &Section<Self>, _: &dyn Store) -> Result<()> {
        for (name, pin) in section.pins {
            if !is_git_id(&pin.commit) || !pin.files.values().all(|file| is_git_id(&file.git_id)) {
                return Err(Error::failed(format!("the lock has an id for {name} that is none of git's")));
            }
        }
        Ok(())
    }

    fn unreachable(section: &Section<Self>, mirror: &Mirrored) -> Vec<LeftOut> {
        let mut gaps = Vec::new();
        for (name, pin) in section.pins {
            let fault = [&pin.want.revision, &pin.commit].into_iter().find_map(|revision| {
                let mut files = pin.files.iter();
                files.find_map(|(path, file)| {
                    mirror.tree.fault(&file_path(&pin.want.name, revision, path), file.blob)
                })
            });
            gaps.extend(fault.map(|fault| LeftOut::gap(Self::LABEL.as_str(), name.clone(), &fault)));
        }
        gaps
    }

    /// A model keeps its name, so this is its revision.
    fn address(section: &Section<Self>, want: &Want, target: &Target) -> Result<String> {
        Ok(if target.pin { &section.pins[&want.to_string()].commit } else { &want.revision }.clone())
    }

    /// An earlier rewrite with `--pin` has put the commit in the place of the revision.
    fn meanings(section: &Section<Self>, wants: &[&Want], target: &Target) -> Vec<Meaning<Want>> {
        let meaning = |want: &&Want| {
            let same =
                section.pins.values().find(|pin| pin.want.name == want.name && pin.commit == want.revision);
            let earlier =
                target.history.wants(&want.revision).filter(|it| it.split('@').next() == Some(&want.name));
            let moved = successor(earlier.map(|name| section.pins.get(name)), |pin| pin.commit.clone());
            same.or(moved).map_or(Meaning::Upstream, |pin| Meaning::Pinned(pin.want.clone()))
        };
        wants.iter().map(meaning).collect()
    }

    fn client_files(section: &Section<Self>, target: &Target) -> Result<ClientFiles> {
        if section.pins.is_empty() {
            return Ok(ClientFiles::new());
        }
        let text = format!(
            "# The environment for programs that load models.\nHF_ENDPOINT={}\nHF_HUB_DISABLE_XET=1\n",
            target.url(FOLDER)?
        );
        Ok([("node/models.env".to_owned(), text)].into())
    }
}

fn artifact(pin: &ModelPin) -> Artifact {
    let Want { name, revision } = &pin.want;
    let origin = format!("{}/{name}", pin.endpoint);
    let assurance = Assurance::pinned_if(*revision == pin.commit);
    let mut artifact = Artifact::new(Label::Model, &pin.want.to_string(), &pin.commit, &origin, assurance);
    for (path, file) in &pin.files {
        artifact =
            artifact.with_file(format!("{FOLDER}/{name}/{}/{path}", path_segment(revision)), file.blob);
    }
    artifact.notes.push(format!("{} of {}", pin.files.len(), count(pin.files.len() + pin.others, "file")));
    artifact.restricted = pin.restricted;
    if pin.restricted {
        artifact.notes.push("private or gated upstream".to_owned());
    }
    artifact.licence = pin.licence.clone();
    if pin.licence.is_none() {
        artifact.cautions.push("its card states no licence".to_owned());
    }
    let named = |wanted: fn(&str) -> bool| {
        pin.files.keys().map(String::as_str).filter(|path| wanted(path)).collect::<Vec<_>>().join(", ")
    };
    let pickles = named(is_pickle);
    if !pickles.is_empty() {
        artifact
            .cautions
            .push(format!("pickled weights, which can run code when they are loaded: {pickles}"));
    }
    let code = named(|path| path.ends_with(".py"));
    if !code.is_empty() {
        artifact.notes.push(format!("Python code: {code}"));
    }
    artifact
}

impl Downloaded for Models {
    const PINS_BY_DOWNLOADING: bool = false;
    const SIGNS: bool = false;

    type Settings = ModelSettings;
    type Declared = Declared;

    fn review(order: &Order<Self>, _: bool) -> Vec<Problem> {
        let Some(need) = order.needs.first() else { return Vec::new() };
        match &order.options.endpoint {
            Some(endpoint) => {
                Vec::from_iter(parse_url(endpoint).err().map(|error| error.about("HF_ENDPOINT").into()))
            }
            None if order.pinned.is_some() => Vec::new(),
            None => {
                let problem = Problem::error("no hub is named for the models").at(need.place());
                vec![problem.hint("set HF_ENDPOINT to its address")]
            }
        }
    }

    async fn probe(order: &Order<'_, Self>) -> Vec<Probe> {
        resolve::probe(order).await
    }

    async fn resolve(order: &Order<'_, Self>) -> Outcome<Pins> {
        resolve::resolve(order).await
    }

    fn downloads(pins: &Pins) -> Vec<Download> {
        let mut all = Vec::new();
        for pin in pins.values() {
            for (path, file) in &pin.files {
                let url = file_url(&pin.endpoint, &pin.want.name, &pin.commit, path);
                all.push(Download {
                    name: format!("{} {path}", pin.want),
                    pin: pin.want.to_string(),
                    blob: file.blob,
                    url: Ok(url),
                });
            }
        }
        all
    }

    fn find(inquiry: &Inquiry<Self::Pins, Self::Declared>, needs: &[Need<Want>]) -> Vec<Vec<Found>> {
        let pins: Vec<_> = inquiry.releases.iter().flat_map(|pins| pins.values()).collect();
        // A model keeps its name, and no document says which hub it comes from.
        needs
            .iter()
            .map(|need| vec![Found::here_if(presence::is_served(&need.want, inquiry.declared, &pins))])
            .collect()
    }

    fn find_repositories(_: &Inquiry<Self::Pins, Self::Declared>) -> Vec<FoundRepository> {
        Vec::new()
    }

    fn seal(_: &Pins, _: Option<&SigningKey>, _: &Cache) -> Result<()> {
        Ok(())
    }

    fn signer((): &()) -> Option<&str> {
        None
    }
}
