//! Follows a checkout from its starting points through every build and every deployer, and reads what they apply.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    rc::Rc,
};

use crate::{
    families::{
        argo,
        deployer::{Checkout, Target, inflate},
        family::Family,
        flux::{self, Applied, Cluster, Sources, Variables},
        k3s::{K3s, is_k3s_chart},
        kubernetes,
        kustomize::{Builder, Built, Inflated, Object},
        reading::{Build, Reader},
    },
    text::{
        source::Role,
        values,
        yaml::{Cursor, Id, Node},
    },
};

/// Deployers can make further deployers without end.
const MOST_DEPLOYERS: usize = 20_000;

/// A kustomization, or a file with objects of Flux or Argo CD.
pub(super) struct Entry {
    pub file: usize,
    pub folder: Rc<str>,
    pub is_kustomization: bool,
    pub roots: Vec<Node>,
}

pub(super) struct Walk {
    /// For each start, the files that it leads to, by their index.
    pub reached: Vec<BTreeSet<usize>>,
    checkout: Checkout,
    builder: Builder,
    cluster: Cluster,
    sources: Sources,
    variables: Variables,
    objects: Vec<Applied>,
    charts: Vec<(Inflated, Rc<str>)>,
    /// By batch.
    builds: BTreeMap<usize, Build>,
    /// How many builds have had each name.
    namesakes: HashMap<String, usize>,
    batches: usize,
    /// The deployers that are still to be followed, each with its start.
    pending: Vec<(Applied, usize)>,
    /// By start, namespace and name, and by where each is written.
    followed: HashSet<(usize, String, String, Id)>,
}

fn is_deployer(object: &Object) -> bool {
    flux::knows(object.group(), object.kind()) || argo::knows(object.group(), object.kind())
}

impl Walk {
    pub(super) fn new(reader: &Reader, documents: &[Cursor]) -> Self {
        let mut checkout = Checkout::new(reader);
        let bootstrapped: Vec<_> = documents.iter().filter_map(flux::own_address).collect();
        let mut applied = flux::applied_paths(documents);
        applied.extend(documents.iter().flat_map(argo::applied_paths));
        checkout.learn_name(reader, &bootstrapped, &applied);
        documents.iter().for_each(|root| argo::learn_own_addresses(reader, &mut checkout, root));
        // A ConfigMap that no build holds can still give a release its values. Its own family reads it.
        let mut cluster = Cluster::default();
        for source in reader.inputs.sources.iter().filter(|source| source.role == Role::Document) {
            let maps: Vec<_> =
                source.roots().filter(|root| root.text_at("kind") == Some("ConfigMap")).cloned().collect();
            for object in Object::all_in(&maps, false) {
                cluster.add(&Applied { object, site: source.path.as_str().into(), batch: 0 });
            }
        }
        Self {
            reached: Vec::new(),
            checkout,
            builder: Builder::default(),
            cluster,
            sources: Sources::default(),
            variables: Variables::default(),
            objects: Vec::new(),
            charts: Vec::new(),
            builds: BTreeMap::new(),
            namesakes: HashMap::new(),
            batches: 0,
            pending: Vec::new(),
            followed: HashSet::new(),
        }
    }

    pub(super) fn start_at(&mut self, reader: &mut Reader, entries: &[&Entry]) {
        for entry in entries {
            let start = self.reached.len();
            self.reached.push(BTreeSet::from([entry.file]));
            let target = if entry.is_kustomization {
                let (tree, folder) = (self.checkout.tree.clone(), entry.folder.to_string());
                Target::Build { tree, folder, overlay: None, substitution: None }
            } else {
                reader.provenance.texts.extend(entry.roots.iter().cloned());
                Target::Objects(Object::all_in(&entry.roots, false), BTreeSet::new())
            };
            let key =
                format!("the kustomization in {}", if entry.folder.is_empty() { "." } else { &entry.folder });
            self.apply(reader, target, (&entry.roots[0], key), &entry.folder, start);
        }
        while !self.pending.is_empty() {
            let waits: Vec<_> =
                self.pending.iter().map(|(deployer, _)| flux::wait(&self.cluster, deployer)).collect();
            let shortest = waits.iter().min().copied();
            for ((deployer, start), wait) in std::mem::take(&mut self.pending).into_iter().zip(waits) {
                if Some(wait) == shortest {
                    self.follow(reader, &deployer, start);
                } else {
                    self.pending.push((deployer, start));
                }
            }
        }
    }

    fn follow(&mut self, reader: &mut Reader, deployer: &Applied, start: usize) {
        let (object, site) = (&deployer.object, &deployer.site);
        // A fetched object has new nodes each time, so only its name tells that it has been met.
        let written =
            if reader.is_fetched(&object.root) { Id { file: 0, serial: 0 } } else { object.root.id() };
        let name = format!("{} {}", object.kind(), object.name());
        if !self.followed.insert((start, object.namespace().to_owned(), name.clone(), written)) {
            return;
        }
        if self.followed.len() > MOST_DEPLOYERS {
            let message = format!("Kustomizations and Applications are over the limit of {MOST_DEPLOYERS}");
            reader.error::<()>(&deployer.root(), message, "look for a chain of them that has no end");
            return;
        }
        let targets = unless_fetched(reader, object, |reader| match object.kind() {
            "Kustomization" => Vec::from_iter(flux::target(
                reader,
                (&self.cluster, &mut self.sources, &mut self.checkout),
                deployer,
            )),
            "Application" => argo::targets(reader, &mut self.checkout, object, site),
            _ => {
                vec![Target::Objects(argo::applications(reader, &mut self.checkout, object), BTreeSet::new())]
            }
        });
        for target in targets {
            let key = if site.is_empty() { format!("the {name}") } else { format!("the {name} in {site}") };
            self.apply(reader, target, (&object.root, key), site, start);
        }
    }

    /// `by` is the document that asks for it, and its name in messages.
    fn apply(
        &mut self,
        reader: &mut Reader,
        target: Target,
        (by, key): (&Node, String),
        site: &Rc<str>,
        start: usize,
    ) {
        self.batches += 1;
        let objects = match target {
            Target::Objects(objects, files) => {
                self.reached[start].extend(files);
                objects
            }
            Target::Build { tree, folder, overlay, substitution } => {
                let Built { mut objects, charts, files, read, is_incomplete, .. } =
                    self.builder.build(reader, &tree, &folder, overlay.as_ref());
                self.reached[start].extend(&read);
                let deployers =
                    objects.iter().filter(|it| is_deployer(it)).map(|it| it.root.clone()).collect();
                if let Some(substitution) = &substitution {
                    objects.iter_mut().for_each(|object| self.variables.fill(reader, object, substitution));
                }
                // kustomize cannot build a component on its own.
                if !is_incomplete && by.text_at("kind") != Some("Component") {
                    let number =
                        *self.namesakes.entry(key.clone()).and_modify(|count| *count += 1).or_insert(1);
                    let build = Build {
                        key: if number == 1 { key } else { format!("{key} ({number})") },
                        place: reader.place(&Cursor::root(by)),
                        files,
                        read,
                        folder: format!("{}/{folder}", tree.name),
                        substitution,
                        lacks_charts: !charts.is_empty(),
                        deployers,
                        values_maps: BTreeSet::new(),
                    };
                    self.builds.insert(self.batches, build);
                }
                self.charts.extend(charts.into_iter().map(|chart| (chart, site.clone())));
                objects
            }
        };
        for object in objects {
            let applied = Applied { object, site: site.clone(), batch: self.batches };
            self.cluster.add(&applied);
            if is_deployer(&applied.object)
                && matches!(applied.object.kind(), "Kustomization" | "Application" | "ApplicationSet")
            {
                self.pending.push((applied.clone(), start));
            }
            self.objects.push(applied);
        }
    }

    pub(super) fn read_objects(mut self, reader: &mut Reader) {
        // The last finish runs first, and a change passes through a variable before it reaches an entry of `images`.
        self.builder.finish(reader);
        self.variables.finish(reader);
        let (deployers, others): (Vec<_>, Vec<_>) =
            self.objects.iter().partition(|it| is_deployer(&it.object));
        let mut values_texts = HashSet::new();
        for release in deployers.iter().filter(|it| matches!(it.object.kind(), "HelmRelease" | "HelmChart")) {
            let context = (&self.cluster, &mut self.sources, &mut self.checkout);
            unless_fetched(reader, &release.object, |reader| {
                flux::read_release(reader, context, release, &mut values_texts)
            });
        }
        let addresses: Vec<_> = deployers.iter().flat_map(|it| argo::addresses(&it.root())).collect();
        for applied in deployers {
            if applied.object.kind() == "AppProject" {
                argo::read_project(reader, &applied.object, &addresses);
            } else if applied.object.kind() == "FluxInstance" {
                unless_fetched(reader, &applied.object, |reader| {
                    flux::read_instance(reader, &mut self.checkout, &applied.object.root);
                });
            } else {
                unless_fetched(reader, &applied.object, |reader| {
                    self.sources.read_unused(reader, &mut self.checkout, applied)
                });
            }
        }
        for (chart, site) in &self.charts {
            inflate(reader, chart, site);
        }
        let (k3s_charts, others): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|it| is_k3s_chart(&it.object.root) && !it.object.is_fetched);
        read_k3s_charts(reader, &k3s_charts);
        for applied in others {
            let mut data = applied.object.root.get("data").into_iter().flat_map(Node::children);
            if !data.any(|text| values_texts.contains(&text.id())) {
                unless_fetched(reader, &applied.object, |reader| kubernetes::read(reader, &applied.root()));
            } else if let Some(build) = self.builds.get_mut(&applied.batch) {
                build.values_maps.insert(applied.object.name().to_owned());
            }
        }
        reader.findings.deployments.builds.extend(self.builds.into_values());
        Checkout::record(reader);
    }
}

/// An object that several builds give alike is one installation.
fn read_k3s_charts(reader: &mut Reader, charts: &[&Applied]) {
    let mut seen = HashSet::new();
    let roots = charts.iter().map(|applied| applied.root());
    let roots: Vec<_> =
        roots.filter(|root| seen.insert((root.id(), values::of_node(root).to_string()))).collect();
    if !roots.is_empty() {
        K3s.read(reader, &roots);
    }
}

/// Runs `read`. What it finds is a gap if no patch can reach the object.
fn unless_fetched<T>(reader: &mut Reader, object: &Object, read: impl FnOnce(&mut Reader) -> T) -> T {
    let before = reader.findings.usages.len();
    let result = read(reader);
    if object.is_fetched {
        reader.stay_upstream(before);
    }
    result
}
