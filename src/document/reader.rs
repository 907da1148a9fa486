//! What every reader shares: it checks each reference, and collects the usages and the problems.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fmt,
    sync::Arc,
};

use super::{
    Documents,
    carried::Link,
    dotenv::Environments,
    jinja::UNKNOWN,
    source::Role,
    usage::{AptUsage, Form, Usage},
    yaml::{Cursor, Id, Node},
};
use crate::artifact::{
    AptRepository, Cause, Checksum, ImageRef, Need, Place, Problem, SecretUrl, Want, without_tokens,
};

pub struct Reader<'a> {
    pub documents: &'a Documents,
    pub needs: BTreeMap<Want, Need>,
    pub usages: Vec<Usage>,
    pub apt: Vec<AptRepository>,
    pub apt_usages: Vec<AptUsage>,
    pub problems: Vec<Problem>,
    /// The URLs that were written with a token, by their form without it.
    pub tokens: BTreeMap<String, SecretUrl>,
    /// Every scalar on which a result depends.
    pub read: Vec<Node>,
    pub variables_used: BTreeSet<String>,
    pub environments_used: Environments,
    /// Whether text that is no image reference is only a warning.
    pub lenient: bool,
    pub links: Vec<Link>,
    /// Scalars with a placeholder that no substitution could fill, and where its value should have come from.
    pub unfilled: HashMap<Id, String>,
    pub has_fleet: bool,
    /// Passwords inside documents that travel. The bundle's copies do not have them.
    pub withheld: Vec<Node>,
    /// The `FILE#PATH` of each ignored value that a reader would have looked at.
    pub excused: BTreeSet<Arc<str>>,
    /// How often that happened.
    passed_over: usize,
    ignored: HashMap<Id, Arc<str>>,
    /// Substitution shows one value in many documents; it is listed where it is met first.
    listed: HashSet<(Id, Want)>,
}

impl<'a> Reader<'a> {
    pub fn new(documents: &'a Documents) -> Self {
        Self {
            documents,
            needs: BTreeMap::new(),
            usages: Vec::new(),
            apt: Vec::new(),
            apt_usages: Vec::new(),
            problems: Vec::new(),
            tokens: BTreeMap::new(),
            read: Vec::new(),
            variables_used: BTreeSet::new(),
            environments_used: Environments::new(),
            lenient: false,
            links: Vec::new(),
            unfilled: HashMap::new(),
            has_fleet: false,
            withheld: Vec::new(),
            excused: BTreeSet::new(),
            passed_over: 0,
            ignored: documents.ignore.values(&documents.sources),
            listed: HashSet::new(),
        }
    }

    /// Grows with each usage, each problem and each value that is ignored.
    pub fn findings(&self) -> usize {
        self.usages.len() + self.apt_usages.len() + self.problems.len() + self.passed_over
    }

    /// Whether the user has said to ignore the value. If so, it is counted as excused.
    fn passes_over(&mut self, at: &Cursor) -> bool {
        let Some(name) = self.ignored.get(&at.id()) else { return false };
        self.excused.insert(name.clone());
        self.passed_over += 1;
        true
    }

    pub fn place(&self, at: &Cursor) -> Place {
        let source = &self.documents.sources[at.id().file as usize];
        source.place(source.line(at), at.path().replace(UNKNOWN, ""))
    }

    pub fn report(&mut self, at: &Cursor, problem: Problem) {
        if !self.passes_over(at) {
            self.problems.push(problem.at(self.place(at)));
        }
    }

    pub fn error<T>(
        &mut self,
        at: &Cursor,
        message: impl fmt::Display,
        hint: impl fmt::Display,
    ) -> Option<T> {
        self.report(at, Problem::error(message).hint(hint));
        None
    }

    pub fn warn(&mut self, at: &Cursor, message: impl fmt::Display, hint: impl fmt::Display) {
        self.report(at, Problem::warning(message).hint(hint));
    }

    pub fn doubt(&mut self, at: &Cursor, cause: Cause, message: impl fmt::Display, hint: impl fmt::Display) {
        self.report(at, Problem::doubt(cause, message).hint(hint));
    }

    /// The text of a scalar that is part of a reference.
    pub fn text(&mut self, at: &Cursor) -> Option<String> {
        if self.passes_over(at) {
            return None;
        }
        let Some(text) = at.text() else {
            return self.error(at, "text is expected here", "write one value, not a list or a map");
        };
        self.read.push(at.node.clone());
        if let Some(origin) = self.unfilled.get(&at.id()) {
            let message =
                format!("a placeholder here is filled from {origin}, which is missing or is a secret");
            return self.error(at, message, "give the whole site");
        }
        match self.render(at, text) {
            Ok(text) => Some(text.trim().to_owned()),
            Err(cause) => self.error(at, cause, "give variables with --var NAME=VALUE or --vars FILE"),
        }
    }

    fn render(&mut self, at: &Cursor, text: &str) -> Result<String, String> {
        let (source, variables) = (&self.documents.sources[at.id().file as usize], &self.documents.variables);
        let has_tags = |text: &str| text.contains("{{") || text.contains("{%");
        let text = if let Some(template) = &source.template {
            // An alias repeats what was rendered at its anchor.
            let names = template.names(&at.position.origin);
            let unset: Vec<_> = names.iter().filter(|name| variables.get(name).is_none()).cloned().collect();
            self.variables_used.extend(names);
            match text.contains(UNKNOWN) {
                true if unset.is_empty() => return Err("a placeholder here cannot be rendered".to_owned()),
                true => return Err(format!("no value is given for {}", unset.join(", "))),
                false => text.to_owned(),
            }
        } else if has_tags(text) && matches!(source.role, Role::Document | Role::Import) {
            variables.render(text, &mut self.variables_used)?
        } else {
            text.to_owned()
        };
        if has_tags(&text) {
            Err("a placeholder inside a variable's value is never rendered".to_owned())
        } else {
            Ok(text)
        }
    }

    /// A variable that a reference depends on.
    pub fn variable(&mut self, name: &str) -> Option<String> {
        self.variables_used.insert(name.to_owned());
        self.documents.variables.text(name)
    }

    /// A variable of the Compose file that holds `at`. Its `.env` lies below the other variables.
    pub fn compose_variable(&mut self, at: &Cursor, name: &str) -> Option<String> {
        self.variable(name).or_else(|| {
            let path = &self.documents.sources[at.id().file as usize].path;
            let value = self.documents.environments.get(path)?.get(name)?;
            self.environments_used.entry(path.clone()).or_default().insert(name.to_owned(), value.clone());
            Some(value.clone())
        })
    }

    pub fn checksum(&mut self, at: &Cursor, text: &str) -> Option<Checksum> {
        text.parse().map_or_else(|error| self.error(at, error, "write the whole hash in hex"), Some)
    }

    /// `None` after an error; `Some(None)` when the key is absent or empty.
    pub fn optional(&mut self, map: &Cursor, key: &str) -> Option<Option<String>> {
        map.at(key).map_or(Some(None), |at| Some(Some(self.text(&at)?).filter(|text| !text.is_empty())))
    }

    pub fn required(&mut self, map: &Cursor, key: &str) -> Option<Cursor> {
        map.at(key)
            .or_else(|| self.error(map, format!("`{key}` is missing"), "add it, or correct its spelling"))
    }

    /// The items of a list, or the words of a scalar.
    pub fn words(&mut self, map: &Cursor, key: &str) -> Vec<String> {
        let items = map.at(key).map(|at| if at.scalar().is_some() { vec![at] } else { at.each() });
        let texts: Vec<_> = items.iter().flatten().filter_map(|item| self.text(item)).collect();
        texts.iter().flat_map(|text| text.split_whitespace()).map(str::to_owned).collect()
    }

    pub fn add(&mut self, at: &Cursor, want: Want, form: Form) -> &mut Need {
        let place = self.place(at);
        let need = self.needs.entry(want.clone()).or_insert_with(|| Need::new(want.clone()));
        if self.listed.insert((at.id(), want.clone())) {
            // Most have one use.
            need.used_at.reserve_exact(usize::from(need.used_at.is_empty()));
            need.used_at.push(place.clone());
        }
        self.usages.push(Usage { want, place, form });
        need
    }

    /// A scalar that names an image, or a disk image's URL. An empty one means the chart's default.
    pub fn image(&mut self, at: &Cursor) -> Option<()> {
        let text = self.text(at).filter(|text| !text.is_empty())?;
        if text.starts_with("http://") || text.starts_with("https://") {
            return self.file(at).map(drop);
        }
        let image = self.parse_image(at, &text)?;
        self.add(at, Want::Image(image), Form::Whole(at.node.clone()));
        Some(())
    }

    pub fn parse_image(&mut self, at: &Cursor, text: &str) -> Option<ImageRef> {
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

    pub fn file(&mut self, at: &Cursor) -> Option<&mut Need> {
        let url = self.url(at, &["http", "https"])?;
        Some(self.add(at, Want::File { url }, Form::Whole(at.node.clone())))
    }

    pub fn url(&mut self, at: &Cursor, schemes: &[&str]) -> Option<String> {
        let text = self.text(at)?;
        self.check_url(at, text, schemes)
    }

    pub fn check_url(&mut self, at: &Cursor, text: String, schemes: &[&str]) -> Option<String> {
        if has_credentials(&text) {
            return self.credentials(at);
        }
        let good = url::Url::parse(&text).is_ok_and(|url| schemes.contains(&url.scheme()) && url.has_host());
        if good && text.contains("://") && !text.contains(char::is_control) {
            let public = without_tokens(&text);
            if public != text {
                self.tokens.entry(public.clone()).or_insert(SecretUrl::new(text));
            }
            return Some(public);
        }
        // Text that fails to parse may still hold a password.
        let shown = if text.contains('@') { "the value".to_owned() } else { format!("{text:?}") };
        let hint = format!("write a URL that starts with {}://", schemes.join(":// or "));
        self.error(at, format!("{shown} is not a URL that can be fetched"), hint)
    }

    pub fn credentials<T>(&mut self, at: &Cursor) -> Option<T> {
        self.error(
            at,
            "the address holds credentials, which would travel with the bundle",
            "take them out, and put them in .netrc",
        )
    }

    /// An argument of `apt-get install`.
    pub fn package(&mut self, at: &Cursor) -> Option<()> {
        for argument in self.text(at)?.split_whitespace() {
            if let Err(error) = argument.parse::<crate::apt::Request>() {
                self.report(at, error.into());
                return None;
            }
            self.add(at, Want::Package(argument.to_owned()), Form::Fixed);
        }
        Some(())
    }
}

/// A user name alone is a token over HTTP, and only an account over SSH.
fn has_credentials(url: &str) -> bool {
    let Some((scheme, rest)) = url.split_once("://") else { return false };
    let user = rest.split('/').next().and_then(|authority| authority.rsplit_once('@'));
    user.is_some_and(|(user, _)| scheme != "ssh" || user.contains(':'))
}
