//! What a family reads values through. It renders and checks each one, honours `--ignore`, and records the result.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::Arc,
};

use super::{
    findings::{Findings, RepositoryUsage, Uncarriable, Usage},
    includes::Includes,
    inputs::Inputs,
    installation::Installation,
    provenance::Provenance,
};
use crate::{
    base::{Cause, Checksum, Place, Problem, SecretUrl, has_secret_user, without_tokens},
    families::writing::{Form, RepositoryForm, Unchanged, Whole},
    kinds::{Group, Need, Want, file, git, helm},
    oci::ImageRef,
    text::{
        jinja::UNKNOWN,
        source::Role,
        yaml::{Cursor, Id, Node},
    },
};

const NESTED: &str = "a placeholder inside a variable's value is never rendered";

/// A method that gives `None` has reported why, or has met a value that is ignored.
pub(crate) struct Reader<'a> {
    pub inputs: Inputs<'a>,
    pub findings: Findings,
    pub includes: Includes,
    pub provenance: Provenance,
    pub(super) embedded: Embedded,
    /// The index of each loaded file: a local one by its relative path, and a remote one by its URL.
    pub(super) files: BTreeMap<&'a str, usize>,
    /// Scalars with a placeholder that nothing could fill, and where its value should have come from.
    unfilled: HashMap<Id, String>,
    /// Whether text that is no image reference is only a doubt.
    lenient: bool,
}

/// The values that have been read out of other values' texts. A text is read once, so that all who use it change
/// the same nodes.
#[derive(Default)]
pub(super) struct Embedded {
    pub used_serials: u32,
    pub documents: HashMap<(Id, String), Vec<Node>>,
    pub parts: HashMap<Id, Vec<Node>>,
    pub files: HashMap<usize, Node>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(inputs: Inputs<'a>) -> Self {
        let mut files = BTreeMap::new();
        for (index, source) in inputs.sources.iter().enumerate() {
            let name = if source.role == Role::Remote { &source.name } else { &source.path };
            files.insert(name.as_str(), index);
        }
        Self {
            inputs,
            findings: Findings::default(),
            includes: Includes::default(),
            provenance: Provenance::default(),
            embedded: Embedded::default(),
            files,
            unfilled: HashMap::new(),
            lenient: false,
        }
    }

    /// Runs `read`, and reports an error if it finds nothing at all in `document`.
    pub(crate) fn expect_findings(&mut self, document: &Cursor, read: impl FnOnce(&mut Self)) {
        let before = self.findings.count();
        read(self);
        if self.findings.count() == before {
            self.report(document, Problem::error("the document names no image, chart, file or package"));
        }
    }

    /// Runs `read` so that text which is no image reference is a doubt, and not an error.
    pub(crate) fn leniently(&mut self, read: impl FnOnce(&mut Self)) {
        let before = std::mem::replace(&mut self.lenient, true);
        read(self);
        self.lenient = before;
    }

    /// Makes it an error to read a reference from `value`, since `origin` did not fill its placeholder.
    pub(crate) fn mark_unfilled(&mut self, value: Id, origin: &str) {
        self.unfilled.insert(value, origin.to_owned());
    }

    /// Whether the user has said to ignore the value. If so, it is counted as excused.
    fn passes_over(&mut self, at: &Cursor) -> bool {
        let Some(name) = self.inputs.ignored.get(&at.id()) else { return false };
        self.findings.excuse(name.clone());
        true
    }

    pub(crate) fn place(&self, at: &Cursor) -> Place {
        let source = self.inputs.source_of(at);
        source.place(source.line(at), at.path().replace(UNKNOWN, ""))
    }

    pub(crate) fn report(&mut self, at: &Cursor, problem: Problem) {
        if !self.passes_over(at) {
            let place = self.place(at);
            self.findings.problems.push(problem.at(place));
        }
    }

    pub(crate) fn error<T>(
        &mut self,
        at: &Cursor,
        message: impl fmt::Display,
        hint: impl fmt::Display,
    ) -> Option<T> {
        self.report(at, Problem::error(message).hint(hint));
        None
    }

    pub(crate) fn warn(&mut self, at: &Cursor, message: impl fmt::Display, hint: impl fmt::Display) {
        self.report(at, Problem::warning(message).hint(hint));
    }

    pub(crate) fn doubt(
        &mut self,
        at: &Cursor,
        cause: Cause,
        message: impl fmt::Display,
        hint: impl fmt::Display,
    ) {
        self.report(at, Problem::doubt(cause, message).hint(hint));
    }

    /// Something that the site will need, and that Stowage cannot carry. `--skip` knows it by `name`.
    pub(crate) fn gap(&mut self, at: &Cursor, group: Group, name: String, reason: &str, hint: &str) {
        let place = self.place(at);
        if !self.passes_over(at) {
            let (reason, hint) = (reason.to_owned(), hint.to_owned());
            self.findings.add_gap(Uncarriable { group, name, place, reason, hint });
        }
    }

    /// The text of a scalar that is part of a reference.
    pub(crate) fn text(&mut self, at: &Cursor) -> Option<String> {
        if self.passes_over(at) {
            return None;
        }
        let Some(text) = at.text() else {
            return self.error(at, "text is expected here", "write one value, not a list or a map");
        };
        self.provenance.scalars.push(at.node.clone());
        if let Some(origin) = self.unfilled.get(&at.id()) {
            let message =
                format!("a placeholder here is filled from {origin}, which is missing or is a secret");
            return self.error(at, message, "give the whole Airship site");
        }
        match self.render(at, text) {
            Ok(text) => Some(text.trim().to_owned()),
            Err(cause) => self.error(at, cause, "give variables with --var NAME=VALUE or --vars FILE"),
        }
    }

    /// The text of a scalar that holds references among other words. Braces in it are some other program's.
    pub(crate) fn verbatim<'c>(&mut self, at: &'c Cursor) -> Option<&'c str> {
        if self.passes_over(at) {
            return None;
        }
        self.provenance.texts.push(at.node.clone());
        at.text()
    }

    /// Whether the variables fill every placeholder in a scalar.
    pub(crate) fn can_render(&self, at: &Cursor) -> bool {
        at.text().is_some_and(|text| self.inputs.variables.render(text, &mut Default::default()).is_ok())
    }

    fn render(&mut self, at: &Cursor, text: &str) -> Result<String, String> {
        let source = self.inputs.source_of(at);
        let variables = self.inputs.variables;
        let has_tags = |text: &str| text.contains("{{") || text.contains("{%");
        let text = if let Some(template) = &source.template {
            // An alias repeats what was rendered at its anchor.
            let names = template.names(&at.origin());
            let unset: Vec<_> = names.iter().filter(|name| variables.get(name).is_none()).cloned().collect();
            let is_nested = names.iter().any(|name| variables.has_placeholder(name));
            self.provenance.variables.extend(names);
            if text.contains(UNKNOWN) {
                return Err(if is_nested {
                    NESTED.to_owned()
                } else if unset.is_empty() {
                    "a placeholder here cannot be rendered".to_owned()
                } else {
                    format!("no value is given for {}", unset.join(", "))
                });
            }
            text.to_owned()
        } else if has_tags(text) && matches!(source.role, Role::Document | Role::Import) {
            variables.render(text, &mut self.provenance.variables)?
        } else {
            text.to_owned()
        };
        if has_tags(&text) { Err(NESTED.to_owned()) } else { Ok(text) }
    }

    /// A variable that a reference depends on.
    pub(crate) fn variable(&mut self, name: &str) -> Option<String> {
        self.provenance.variables.insert(name.to_owned());
        self.inputs.variables.text(name)
    }

    /// A variable for the file that holds `at`. The `.env` beside that file lies below the other variables.
    pub(crate) fn dotenv_variable(&mut self, at: &Cursor, name: &str) -> Option<String> {
        self.variable(name).or_else(|| {
            let path = &self.inputs.source_of(at).path;
            let value = self.inputs.environments.get(path)?.get(name)?;
            self.provenance
                .environments
                .entry(path.clone())
                .or_default()
                .insert(name.to_owned(), value.clone());
            Some(value.clone())
        })
    }

    pub(crate) fn checksum(&mut self, at: &Cursor, text: &str) -> Option<Checksum> {
        text.parse().map_or_else(|error| self.error(at, error, "write the whole hash in hex"), Some)
    }

    /// `None` after an error; `Some(None)` when the key is absent or empty.
    pub(crate) fn optional(&mut self, map: &Cursor, key: &str) -> Option<Option<String>> {
        self.optional_text(map.at(key).as_ref())
    }

    /// `None` after an error; `Some(None)` when there is no value, or an empty one.
    pub(crate) fn optional_text(&mut self, at: Option<&Cursor>) -> Option<Option<String>> {
        let Some(at) = at.filter(|at| !at.is_null()) else { return Some(None) };
        let text = self.text(at)?;
        Some(if text.is_empty() { None } else { Some(text) })
    }

    pub(crate) fn required(&mut self, map: &Cursor, key: &str) -> Option<Cursor> {
        map.at(key)
            .or_else(|| self.error(map, format!("`{key}` is missing"), "add it, or correct its spelling"))
    }

    /// The items of a list, or the words of a scalar.
    pub(crate) fn words(&mut self, map: &Cursor, key: &str) -> Vec<String> {
        let items = map.at(key).map(|at| if at.scalar().is_some() { vec![at] } else { at.each() });
        let texts: Vec<_> = items.iter().flatten().filter_map(|item| self.text(item)).collect();
        texts.iter().flat_map(|text| text.split_whitespace()).map(str::to_owned).collect()
    }

    pub(crate) fn add(&mut self, at: &Cursor, want: Want, form: impl Form + 'static) -> &mut Need {
        let usage = Usage { want, place: self.place(at), form: Arc::new(form) };
        self.findings.add(at.id(), usage)
    }

    pub(crate) fn add_image(&mut self, at: &Cursor, image: ImageRef, form: impl Form + 'static) {
        self.add(at, Want::Image(image), form);
    }

    pub(crate) fn add_file(&mut self, at: &Cursor, url: String, form: impl Form + 'static) -> &mut Need {
        self.add(at, Want::File(file::Want { url }), form)
    }

    pub(crate) fn add_git(
        &mut self,
        at: &Cursor,
        location: String,
        reference: String,
        form: impl Form + 'static,
    ) -> &mut Need {
        self.add(at, Want::Git(git::Want { location, reference }), form)
    }

    /// Asks for a commit whose whole tree is checked out, by whoever the form says.
    fn add_git_clone(
        &mut self,
        at: &Cursor,
        location: String,
        reference: String,
        form: impl Form + 'static,
    ) -> &mut Need {
        let cloner = form.cloner();
        let need = self.add_git(at, location, reference, form);
        need.cloners.insert(cloner);
        need
    }

    /// Asks for a commit, if `revision` is all the digits of one, and else for the branches and tags that it matches.
    pub(crate) fn add_git_revision(
        &mut self,
        at: &Cursor,
        location: String,
        revision: git::RefSet,
        form: impl Form + 'static,
    ) -> Option<Want> {
        match revision {
            git::RefSet::Matching(id)
                if id.len() == 40 && id.bytes().all(|digit| digit.is_ascii_hexdigit()) =>
            {
                Some(self.add_git_clone(at, location, id.to_ascii_lowercase(), form).want.clone())
            }
            set => {
                self.add_git_refs(at, location.clone(), &set, form)?;
                Some(Want::Git(git::Want { location, reference: set.to_string() }))
            }
        }
    }

    /// Asks for several branches and tags as upstream has them: [`git::RefSet::all`] for a whole repository, or a
    /// glob, or a range of versions. The form is given the repository, whose address is all that changes.
    pub(crate) fn add_git_refs(
        &mut self,
        at: &Cursor,
        location: String,
        set: &git::RefSet,
        form: impl Form + 'static,
    ) -> Option<()> {
        if let Err(error) = set.matcher(None) {
            self.report(at, error.into());
            return None;
        }
        self.add_git_clone(at, location, set.to_string(), form);
        Some(())
    }

    pub(crate) fn add_chart(
        &mut self,
        at: &Cursor,
        repository: String,
        name: String,
        version: String,
        form: impl Form + 'static,
    ) -> Want {
        self.add(at, Want::Helm(helm::Want { repository, name, version }), form).want.clone()
    }

    /// For an artifact that keeps its name, as a package does. It is its repository that moves.
    pub(crate) fn add_unchanged(&mut self, at: &Cursor, want: Want) {
        self.add(at, want, Unchanged);
    }

    /// `name`, with a number if an installation has it already. A checkout often installs one name in several places.
    pub(crate) fn free_key(&self, name: &str) -> String {
        let mut key = name.to_owned();
        let mut number = 1;
        while self.findings.installations.contains_key(&key) {
            number += 1;
            key = format!("{name}-{number}");
        }
        key
    }

    pub(crate) fn add_installation(&mut self, at: &Cursor, installation: Installation) {
        if self.passes_over(at) {
            return;
        }
        match self.findings.installations.get(&installation.key) {
            Some(other) => {
                let message = format!("{} is installed here and at {}", other.key, other.place);
                self.report(at, Problem::error(message).hint("give one of them another name"));
            }
            None => drop(self.findings.installations.insert(installation.key.clone(), installation)),
        }
    }

    /// Makes a gap of each usage from the `first` on, since it stands in a file that cannot be changed.
    pub(crate) fn stay_upstream(&mut self, first: usize) {
        let usages =
            self.findings.usages[first..].iter().map(|usage| (usage.want.clone(), usage.place.clone()));
        self.findings.deployments.unmovable.extend(usages);
    }

    /// Whether a node is written in a fetched file, which is never edited.
    pub(crate) fn is_fetched(&self, node: &Node) -> bool {
        self.inputs.source_of(node).role == Role::Remote
    }

    pub(crate) fn add_repository(&mut self, place: Place, form: impl RepositoryForm + 'static) {
        self.findings.repository_usages.push(RepositoryUsage { place, form: Arc::new(form) });
    }

    /// A scalar that names an image, or a disk image's URL. An empty one means the chart's default.
    pub(crate) fn image(&mut self, at: &Cursor) -> Option<()> {
        let text = self.text(at).filter(|text| !text.is_empty())?;
        if text.starts_with("http://") || text.starts_with("https://") {
            return self.file(at).map(drop);
        }
        let image = self.parse_image(at, &text)?;
        self.add_image(at, image, Whole(at.node.clone()));
        Some(())
    }

    pub(crate) fn parse_image(&mut self, at: &Cursor, text: &str) -> Option<ImageRef> {
        let rest = text.split_once("://").map_or(text, |(_, rest)| rest);
        if rest.rsplit_once('@').is_some_and(|(_, after)| after.contains('/')) {
            return self.credentials(at);
        }
        let single = text.replace("@sha256:sha256:", "@sha256:");
        if single != text {
            self.warn(at, "the digest has `sha256:` twice; it is read as if it had it once", "delete one");
        }
        let hint = "write [HOST/]NAME[:TAG][@sha256:HEX], with the name in lower case";
        match single.parse::<ImageRef>() {
            Ok(image) if !self.lenient || single.contains(['/', ':']) => return Some(image),
            Ok(_) => self.doubt(
                at,
                Cause::Unclear,
                format!("{single} may be no container image, so it is not carried"),
                hint,
            ),
            Err(error) if self.lenient => {
                self.doubt(at, Cause::Unclear, format!("{error}; it is not carried"), hint)
            }
            Err(error) => self.report(at, Problem::error(error).hint(hint)),
        }
        None
    }

    pub(crate) fn file(&mut self, at: &Cursor) -> Option<&mut Need> {
        let url = self.url(at, &["http", "https"])?;
        Some(self.add_file(at, url, Whole(at.node.clone())))
    }

    pub(crate) fn url(&mut self, at: &Cursor, schemes: &[&str]) -> Option<String> {
        let text = self.text(at)?;
        self.check_url(at, text, schemes)
    }

    pub(crate) fn check_url(&mut self, at: &Cursor, text: String, schemes: &[&str]) -> Option<String> {
        if has_secret_user(&text) {
            return self.credentials(at);
        }
        let good = url::Url::parse(&text).is_ok_and(|url| schemes.contains(&url.scheme()) && url.has_host());
        if good && text.contains("://") && !text.contains(char::is_control) {
            let public = without_tokens(&text);
            let place = self.place(at);
            self.findings
                .tokens
                .entry(public.clone())
                .or_default()
                .entry(SecretUrl::new(text))
                .or_insert(place);
            return Some(public);
        }
        // Text that fails to parse may still hold a password.
        let shown = if text.contains('@') { "the value".to_owned() } else { format!("{text:?}") };
        let hint = format!("write a URL that starts with {}://", schemes.join(":// or "));
        self.error(at, format!("{shown} is not a URL that can be fetched"), hint)
    }

    pub(crate) fn credentials<T>(&mut self, at: &Cursor) -> Option<T> {
        self.error(
            at,
            "the address holds credentials, which would travel with the bundle",
            "take them out, and put them in .netrc",
        )
    }
}
