//! Follows one kustomization: its resources, its generators and its transformers, in kustomize's order.

use std::{collections::HashMap, rc::Rc, sync::Arc};

use serde_json::{Value as Json, json};

use super::{
    built::{Built, Inflated},
    generators,
    images::{ImageChange, steps::Steps},
    nodes::{self, text_at_path},
    object::{Object, Selector},
    patches,
    referrer::Referrer,
    remote::{GitAddress, Remote},
    replacements,
    tree::{File, KUSTOMIZATION_NAMES, Tree, inside},
};
use crate::{
    base::{Cause, join_relative},
    families::{
        reading::{Content, Reader},
        writing::Whole,
    },
    kinds::{Group, git::RefSet},
    text::{
        source::Role,
        values,
        yaml::{Cursor, Node},
    },
};

/// Bases that name each other many times over could stand for more objects than any cluster holds.
const MOST_OBJECTS: usize = 100_000;
const DEEPEST_BASE: usize = 64;

/// What Flux or Argo CD adds to the kustomization that it builds.
pub(crate) struct Overlay {
    pub fields: Option<Cursor>,
    pub namespace: Option<String>,
    /// A map, and the keys that lead from it to the list of patches.
    pub patches: (Node, &'static [&'static str]),
}

#[derive(Default)]
pub(crate) struct Builder {
    /// By tree and folder. Every overlay of a base then changes the same nodes.
    bases: HashMap<(String, String), Built>,
    under_way: Vec<(String, String)>,
    steps: Steps,
}

impl Builder {
    /// A folder with no kustomization stands for all the manifests under it, as it does for Flux.
    pub(crate) fn build(
        &mut self,
        reader: &mut Reader,
        tree: &Rc<Tree>,
        folder: &str,
        overlay: Option<&Overlay>,
    ) -> Built {
        let mut built = self.follow(reader, tree, folder, overlay, Built::default());
        for (name, value) in std::mem::take(&mut built.variables) {
            let mention = format!("$({name})");
            let mut fill = |scalar: &Node, text: &str| match text {
                _ if text == mention => Some(value.clone()),
                _ if text.contains(&mention) => {
                    Some(nodes::reworded(scalar, &text.replace(&mention, value.text()?)))
                }
                _ => None,
            };
            for object in
                built.objects.iter_mut().filter(|object| object.kind() != "CustomResourceDefinition")
            {
                object.root = nodes::with_texts(&object.root, &mut fill);
            }
        }
        built
    }

    /// Call it after the last build, since it acts on the changes to all of them.
    pub(crate) fn finish(self, reader: &mut Reader) {
        if let Some(first) = self.steps.first() {
            reader.add_finish(&first, self.steps);
        }
    }

    /// A component goes on from what has been `built`.
    fn follow(
        &mut self,
        reader: &mut Reader,
        tree: &Rc<Tree>,
        folder: &str,
        overlay: Option<&Overlay>,
        built: Built,
    ) -> Built {
        self.under_way.push((tree.name.clone(), folder.to_owned()));
        let mut level = Level {
            builder: self,
            reader,
            tree,
            folder,
            layers: Vec::new(),
            made: json!({}),
            built,
            has_deployer: overlay.is_some(),
        };
        level.run(overlay);
        let built = level.built;
        self.under_way.pop();
        built
    }
}

/// One kustomization while it is followed.
struct Level<'a, 'r> {
    builder: &'a mut Builder,
    reader: &'a mut Reader<'r>,
    tree: &'a Rc<Tree>,
    folder: &'a str,
    /// The kustomization, and then what its deployer adds.
    layers: Vec<Cursor>,
    /// The kustomization that kustomize is given. It names only files of the scratch copy.
    made: Json,
    built: Built,
    /// Whether a deployer applies it. Its patches then come before the kustomization's `images`.
    has_deployer: bool,
}

impl Level<'_, '_> {
    fn run(&mut self, overlay: Option<&Overlay>) {
        let own = self.open();
        self.layers.extend(overlay.and_then(|overlay| overlay.fields.clone()));
        let namespace = overlay.and_then(|overlay| overlay.namespace.clone());
        let namespace = namespace.or_else(|| Some(text_at_path(own.as_ref()?, "namespace")?.to_owned()));

        self.accumulate();
        self.patch();
        let referrer = match (&own, overlay) {
            (Some(own), _) if !self.reader.is_fetched(own) => Some((own.node.clone(), &["patches"][..])),
            _ => overlay.map(|overlay| overlay.patches.clone()),
        };
        match referrer {
            Some((holder, keys)) => {
                if let Some(referrer) = Referrer::adopting(&holder, keys, &mut self.built.objects) {
                    self.reader.add_finish(&holder, referrer);
                }
            }
            None if own.is_some() => {
                self.built.objects.iter_mut().for_each(|object| object.is_fetched = true)
            }
            None => {}
        }
        self.rename(namespace.as_deref());
        self.label();
        self.each("patchesJson6902").iter().for_each(|entry| self.apply_patch(entry));
        self.change_images(own.as_ref());
        self.replace();
        self.each("transformers").iter().for_each(|item| self.plug_in(item));

        let path = self.scratch_path(&join_relative(self.folder, KUSTOMIZATION_NAMES[0]).unwrap_or_default());
        self.built.files.insert(path, Content::Made(Arc::new(self.made.take())));
    }

    /// Reads the kustomization, or else takes the folder's manifests.
    fn open(&mut self) -> Option<Cursor> {
        let Some(path) = self.tree.kustomization(self.folder) else {
            self.made["resources"] = self.manifests().into();
            return None;
        };
        let file = &self.tree.files[&path];
        self.note(file);
        let documents = file.documents(self.reader);
        self.built.is_incomplete |= documents.is_none();
        let root = Cursor::root(documents?.iter().find(|root| root.map().is_some())?);
        self.made = values::of_node(&root);
        self.layers.push(root.clone());
        Some(root)
    }

    fn manifests(&mut self) -> Vec<String> {
        let (tree, mut resources) = (self.tree, Vec::<String>::new());
        for (path, file) in tree.under(self.folder) {
            let relative = inside(path, self.folder).unwrap_or(path);
            let mut folders =
                relative.match_indices('/').map(|(end, _)| &path[..path.len() - relative.len() + end]);
            if let Some(base) = folders.find(|folder| tree.kustomization(folder).is_some()) {
                let name = inside(base, self.folder).unwrap_or(base).to_owned();
                // The files of one folder come together.
                if resources.last() != Some(&name) {
                    self.add_base(tree, base);
                    resources.push(name);
                }
            } else if (path.ends_with(".yaml") || path.ends_with(".yml")) && file.holds_objects(self.reader) {
                self.add_file(self.scratch_path(path), file);
                resources.push(relative.to_owned());
            }
        }
        resources
    }

    fn each(&self, key: &str) -> Vec<Cursor> {
        self.layers.iter().flat_map(|layer| layer.each_at(key)).collect()
    }

    fn scratch_path(&self, path: &str) -> String {
        format!("{}/{path}", self.tree.name)
    }

    /// The way from this kustomization to a path of the scratch copy.
    fn way_to(&self, scratch_path: &str) -> String {
        "../".repeat(self.folder.split('/').filter(|part| !part.is_empty()).count() + 1) + scratch_path
    }

    fn note(&mut self, file: &File) {
        if let File::Local(index) = file {
            self.built.read.insert(*index);
        }
    }

    fn unread<T>(&mut self, at: &Cursor, message: String, hint: &str) -> Option<T> {
        self.built.is_incomplete = true;
        // A bundle's copies lack the files that hold only secrets.
        if !self.reader.inputs.source_of(at).is_copy {
            self.reader.doubt(at, Cause::Unread, message, hint);
        }
        None
    }

    fn path(&mut self, at: &Cursor, text: &str) -> Option<String> {
        let is_relative = !text.starts_with('/') && Remote::parse(text).is_none();
        join_relative(self.folder, text).filter(|_| is_relative).or_else(|| {
            let shown = if text.contains("://") { "this URL" } else { text };
            let message = format!("{shown} lies outside the folders given, so it is not read");
            self.unread(at, message, "give the folder that holds all of the checkout")
        })
    }

    /// A file that the kustomization names, and that kustomize will need.
    fn file(&mut self, at: &Cursor, text: &str, role: Role) -> Option<File> {
        let path = self.path(at, text)?;
        let Some(file) = self.tree.files.get(&path) else {
            self.tree.ask_for(self.reader, at, &path, role);
            return self.unread(
                at,
                format!("{path} is missing, so it is not read"),
                "put it there, or correct the path",
            );
        };
        self.note(file);
        // It was recoded as a document, and a generator embeds its very bytes.
        if let (File::Local(index), Role::Attachment) = (file, role)
            && self.reader.inputs.sources[*index].as_saved.is_some()
        {
            if self.reader.inputs.sources[*index].role == Role::Data {
                return self.reader.refuse_encoding(at, &path);
            }
            self.reader.includes.new_roles.insert(*index, role);
        }
        self.built.files.insert(self.scratch_path(&path), file.content(self.reader));
        Some(file.clone())
    }

    /// The documents of the file that `at` names.
    fn documents(&mut self, at: &Cursor) -> Vec<Node> {
        let file = self.file(at, at.text().unwrap_or_default(), Role::Data);
        let documents = file.and_then(|file| file.documents(self.reader));
        self.built.is_incomplete |= documents.is_none();
        documents.unwrap_or_default()
    }

    /// Some fields take either.
    fn inline_or_file(&mut self, at: &Cursor) -> Vec<Node> {
        if at.text().is_some_and(|text| text.contains('\n') || text.starts_with('{')) {
            self.reader.yaml_in(at).unwrap_or_default()
        } else {
            self.documents(at)
        }
    }

    fn accumulate(&mut self) {
        let items = [self.each("resources"), self.each("bases")].concat();
        let resources: Vec<_> = items.iter().filter_map(|item| self.resource(item, false)).collect();
        if self.tree.kustomization(self.folder).is_some() {
            self.made["resources"] = resources.into();
        }
        for item in self.each("configurations") {
            let roots = self.documents(&item);
            let fields = roots.iter().filter_map(|root| root.get("images")).flat_map(Node::children);
            self.built.image_fields.extend(fields.cloned());
        }
        let schema = self.layers.first().and_then(|root| nodes::at_path(root, "openapi.path"));
        for item in self.each("crds").iter().chain(&schema) {
            self.documents(item);
        }
        self.each("configMapGenerator").iter().for_each(|entry| self.generate(entry));
        self.leave_out_secrets();
        self.each("helmCharts").iter().for_each(|entry| self.inflate(entry));
        for item in [self.each("generators"), self.each("validators")].concat() {
            self.plug_in(&item);
        }
        for entry in self.each("helmChartInflationGenerator") {
            self.unread::<()>(&entry, "this chart is not read".to_owned(), "list it under `helmCharts`");
        }
        let components: Vec<_> =
            self.each("components").iter().filter_map(|item| self.resource(item, true)).collect();
        self.made["components"] = components.into();
        for key in ["bases", "helmCharts", "helmGlobals"] {
            self.made.as_object_mut().map(|made| made.remove(key));
        }
    }

    /// Gives its path for kustomize.
    fn resource(&mut self, at: &Cursor, is_component: bool) -> Option<String> {
        let text = at.text()?;
        let is_local = join_relative(self.folder, text).is_some_and(|path| self.tree.has_folder(&path));
        let (tree, path) = match Remote::parse(text).filter(|_| !is_local) {
            Some(remote) => {
                let found = self.remote(at, remote);
                self.built.is_incomplete |= found.is_none();
                found?
            }
            None => (self.tree.clone(), self.path(at, text)?),
        };
        let scratch_path = format!("{}/{path}", tree.name);
        if let Some(file) = tree.files.get(&path) {
            self.add_file(scratch_path.clone(), file);
        } else if tree.kustomization(&path).is_none() {
            let names = KUSTOMIZATION_NAMES.iter().filter_map(|name| join_relative(&path, name));
            names.chain([path.clone()]).for_each(|path| tree.ask_for(self.reader, at, &path, Role::Data));
            let message =
                format!("{path} is missing, or is a folder with no kustomization, so it is not read");
            return self.unread(at, message, "put it there, or correct the path");
        } else if self.builder.under_way.contains(&(tree.name.clone(), path.clone()))
            || self.builder.under_way.len() > DEEPEST_BASE
            || self.built.objects.len() > MOST_OBJECTS
        {
            self.built.is_incomplete = true;
            let message = format!(
                "the bases go round in a circle, or are over the limit of {DEEPEST_BASE} levels or {MOST_OBJECTS} objects"
            );
            return self.reader.error(at, message, "take out the base that leads back here");
        } else if is_component {
            self.built =
                self.builder.follow(self.reader, &tree, &path, None, std::mem::take(&mut self.built));
        } else {
            self.add_base(&tree, &path);
        }
        Some(self.way_to(&scratch_path))
    }

    fn remote(&mut self, at: &Cursor, remote: Remote) -> Option<(Rc<Tree>, String)> {
        self.reader.text(at)?;
        if self.reader.is_fetched(at) {
            let message = "a fetched source names this base, and so it cannot be pointed at the mirror";
            let name = crate::base::without_tokens(at.text()?);
            self.reader.gap(at, Group::Charts, name, message, "copy that kustomization into the checkout");
            return None;
        }
        match remote {
            Remote::File(url) => {
                let url = self.reader.check_url(at, url, &["https", "http"])?;
                self.reader.add_file(at, url.clone(), Whole(at.node.clone()));
                let file = Tree::download(self.reader, &url)?;
                let name = format!("download-{}", self.reader.new_serial());
                let path = "resources.yaml".to_owned();
                Some((Rc::new(Tree { name, files: [(path.clone(), file)].into(), ..Tree::default() }), path))
            }
            Remote::Folder { mut location, folder, revision } => {
                if location.contains("://") {
                    location = self.reader.check_url(at, location, &["https", "http", "ssh", "git"])?;
                }
                let form = GitAddress::of_base(at, &folder, revision.as_deref());
                let revision = RefSet::Matching(revision.unwrap_or_else(|| "HEAD".to_owned()));
                let want = self.reader.add_git_revision(at, location, revision, form)?;
                Some((Tree::fetched(self.reader, at, &want, &folder)?, folder))
            }
        }
    }

    fn add_file(&mut self, scratch_path: String, file: &File) {
        self.note(file);
        self.built.files.insert(scratch_path, file.content(self.reader));
        match file.documents(self.reader) {
            Some(roots) => {
                self.built.objects.extend(Object::all_in(&roots, matches!(file, File::Fetched(_))))
            }
            None => self.built.is_incomplete = true,
        }
    }

    fn add_base(&mut self, tree: &Rc<Tree>, folder: &str) {
        let key = (tree.name.clone(), folder.to_owned());
        if !self.builder.bases.contains_key(&key) {
            let base = self.builder.follow(self.reader, tree, folder, None, Built::default());
            self.builder.bases.insert(key.clone(), base);
        }
        self.built.absorb(self.builder.bases[&key].clone());
    }

    fn generate(&mut self, entry: &Cursor) {
        let mut data = Vec::new();
        for item in entry.each_at("envs").into_iter().chain(entry.at("env")) {
            if let Some(file) = self.file(&item, item.text().unwrap_or_default(), Role::Attachment) {
                let text = file.text(self.reader, &item);
                data.extend(generators::pairs(self.reader, &text, false));
            }
        }
        for item in entry.each_at("literals") {
            data.extend(generators::pairs(self.reader, &item, true));
        }
        for item in entry.each_at("files") {
            let (key, path) = generators::key_and_path(item.text().unwrap_or_default());
            if let Some(file) = self.file(&item, path, Role::Attachment) {
                data.push((key.to_owned(), file.text(self.reader, &item)));
            }
        }
        generators::add_config_map(&mut self.built.objects, entry, data, self.reader.is_fetched(entry));
    }

    /// A Secret's files are neither read nor carried. kustomize gets the same keys, with nothing in them.
    fn leave_out_secrets(&mut self) {
        for (index, entry) in self.each("secretGenerator").iter().enumerate() {
            let literals = entry.each_at("literals");
            if !self.reader.is_fetched(entry) {
                self.reader.provenance.withheld.extend(literals.iter().map(|literal| literal.node.clone()));
            }
            let files = entry.each_at("files");
            let named = files.iter().filter_map(|item| item.text()).map(generators::key_and_path);
            let mut keys: Vec<_> = literals.iter().filter_map(|it| it.text()?.split('=').next()).collect();
            for (key, path) in named {
                keys.push(key);
                let file = join_relative(self.folder, path).and_then(|path| self.tree.files.get(&path));
                if let Some(File::Local(index)) = file {
                    self.reader.includes.taken.insert(*index);
                }
            }
            let made = self.made.get_mut("secretGenerator").and_then(|list| list.get_mut(index));
            if let Some(made) = made.and_then(Json::as_object_mut) {
                made.retain(|key, _| !matches!(&key[..], "files" | "envs" | "env"));
                made.insert("literals".to_owned(), keys.iter().map(|key| format!("{key}=")).collect());
            }
        }
    }

    fn inflate(&mut self, entry: &Cursor) {
        let files = [Vec::from_iter(entry.at("valuesFile")), entry.each_at("additionalValuesFiles")];
        let values = files.map(|files| files.iter().flat_map(|at| self.documents(at)).collect());
        let home = self.layers.first().and_then(|root| text_at_path(root, "helmGlobals.chartHome"));
        let home = join_relative(self.folder, home.unwrap_or("charts"));
        let home = home.and_then(|home| self.tree.local_paths(&home).next());
        self.built.charts.push(Inflated {
            entry: entry.clone(),
            home,
            values,
            images: Vec::new(),
            is_patched: false,
        });
    }

    fn patch(&mut self) {
        for item in self.each("patchesStrategicMerge") {
            let documents = self.inline_or_file(&item);
            self.patch_with(&documents, None);
        }
        let mut made = Vec::new();
        for entry in self.each("patches") {
            // Old kustomizations list plain paths here, which today's kustomize refuses.
            let mut json = entry.text().map_or(values::of_node(&entry), |path| json!({ "path": path }));
            match entry.at("path").and_then(|at| Some((Remote::parse(at.text()?)?, at))) {
                Some((remote, at)) => json["path"] = self.apply_remote_patch(&entry, &at, remote).into(),
                None => self.apply_patch(&entry),
            }
            made.push(json);
        }
        self.made["patches"] = made.into();
    }

    /// Gives its path for kustomize.
    fn apply_remote_patch(&mut self, entry: &Cursor, at: &Cursor, remote: Remote) -> Option<String> {
        let found = self.remote(at, remote).filter(|(tree, path)| tree.files.contains_key(path));
        self.built.is_incomplete |= found.is_none();
        let (tree, path) = found?;
        let (file, scratch_path) = (&tree.files[&path], format!("{}/{path}", tree.name));
        self.built.files.insert(scratch_path.clone(), file.content(self.reader));
        let documents = file.documents(self.reader).unwrap_or_default();
        self.patch_with(&documents, entry.get("target"));
        self.built.objects.iter_mut().for_each(|object| object.is_fetched = true);
        Some(self.way_to(&scratch_path))
    }

    fn apply_patch(&mut self, entry: &Cursor) {
        let documents = match (entry.at("path"), entry.at("patch")) {
            (Some(path), _) => self.documents(&path),
            (None, Some(text)) => self.reader.yaml_in(&text).unwrap_or_default(),
            (None, None) => self.inline_or_file(entry),
        };
        self.patch_with(&documents, entry.get("target"));
    }

    fn patch_with(&mut self, documents: &[Node], target: Option<&Node>) {
        for chart in &mut self.built.charts {
            chart.is_patched |=
                documents.iter().any(|patch| values::of_node(patch).to_string().contains("image"));
        }
        patches::apply(&mut self.built.objects, documents, target);
    }

    fn rename(&mut self, namespace: Option<&str>) {
        let [prefix, suffix] = ["namePrefix", "nameSuffix"].map(|key| {
            self.layers.iter().rev().find_map(|layer| text_at_path(layer, key)).unwrap_or_default().to_owned()
        });
        for object in &mut self.built.objects {
            if let Some(namespace) = namespace {
                object.move_to(namespace);
            }
            let keeps_name = matches!(object.kind(), "Namespace" | "CustomResourceDefinition" | "APIService");
            if !(keeps_name || prefix.is_empty() && suffix.is_empty()) {
                object.rename(format!("{prefix}{}{suffix}", object.name()));
            }
        }
        self.made["namespace"] = namespace.into();
        self.made["namePrefix"] = prefix.into();
        self.made["nameSuffix"] = suffix.into();
    }

    /// Only the objects' own labels and annotations matter here, since a later patch may select by them.
    fn label(&mut self) {
        let pairs = self.each("labels").iter().flat_map(|entry| entry.each_at("pairs")).collect();
        let labels = [self.each("commonLabels"), pairs].concat();
        for (field, entries) in [("labels", labels), ("annotations", self.each("commonAnnotations"))] {
            for entry in entries {
                for object in &mut self.built.objects {
                    object.set_metadata(&[field, entry.key()], entry.text().unwrap_or_default());
                }
            }
        }
    }

    /// A deployer's entry takes the place of the kustomization's for the same name.
    fn change_images(&mut self, own: Option<&Cursor>) {
        let all: Vec<_> = self.each("images").iter().filter_map(|entry| ImageChange::of(entry)).collect();
        let own_count =
            own.map_or(0, |own| own.each_at("images").iter().filter_map(|it| ImageChange::of(it)).count());
        let (own, added) = all.split_at(own_count);
        let kept = own.iter().filter(|change| added.iter().all(|other| other.name != change.name));
        let changes: Vec<_> = kept.chain(added).collect();
        self.apply_images(&changes);
        let as_json = |change: &&ImageChange| {
            if change.at.map().is_some() { values::of_node(&change.at) } else { change.to_json() }
        };
        self.made["images"] = changes.iter().map(as_json).collect();
    }

    fn apply_images(&mut self, changes: &[&ImageChange]) {
        let Built { objects, image_fields, .. } = &mut self.built;
        self.builder.steps.apply(self.reader, objects, image_fields, changes, self.has_deployer);
        for chart in &mut self.built.charts {
            chart.images.extend(changes.iter().copied().cloned());
        }
    }

    fn replace(&mut self) {
        for entry in self.each("replacements") {
            let roots =
                entry.at("path").map_or_else(|| vec![entry.node.clone()], |path| self.documents(&path));
            for replacement in roots.iter().flat_map(|root| root.list().unwrap_or(std::slice::from_ref(root)))
            {
                replacements::apply(&mut self.built.objects, replacement);
            }
        }
        for entry in self.each("vars") {
            let path =
                text_at_path(&entry, "fieldref.fieldpath").or(text_at_path(&entry, "fieldref.fieldPath"));
            let selector = entry.get("objref").map(Selector::new);
            let object =
                self.built.objects.iter().find(|object| selector.as_ref().is_some_and(|it| it.picks(object)));
            let value = object.and_then(|object| replacements::field(object, path?));
            self.built.variables.extend(entry.text_at("name").map(str::to_owned).zip(value));
        }
    }

    /// No plug-in runs. Those that kustomize has built in are followed, where they can bear on a reference.
    fn plug_in(&mut self, item: &Cursor) {
        for root in self.inline_or_file(item).iter().map(Cursor::root) {
            let kind = root.text_at("kind").unwrap_or("plug-in");
            match kind {
                _ if root.text_at("apiVersion") != Some("builtin") => {
                    let message =
                        format!("{kind} is a plug-in, which is not run, so what it makes is not read");
                    self.unread::<()>(item, message, "if it adds images, list them in a document");
                }
                "PatchTransformer" | "PatchJson6902Transformer" if root.get("jsonOp").is_none() => {
                    self.apply_patch(&root)
                }
                "ImageTagTransformer" => {
                    self.built
                        .image_fields
                        .extend(root.each_at("fieldSpecs").into_iter().map(|field| field.node));
                    if let Some(change) = root.get("imageTag").and_then(ImageChange::of) {
                        self.apply_images(&[&change]);
                    }
                }
                "ConfigMapGenerator" if root.get("name").is_some() => self.generate(&root),
                "LabelTransformer"
                | "AnnotationsTransformer"
                | "PrefixSuffixTransformer"
                | "PrefixTransformer"
                | "SuffixTransformer"
                | "NamespaceTransformer"
                | "ReplicaCountTransformer" => {}
                _ => {
                    let message = format!("what this {kind} does is not read");
                    self.unread::<()>(item, message, "use the kustomization's own field for it");
                }
            }
        }
    }
}
