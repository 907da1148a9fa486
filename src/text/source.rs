//! One input file, parsed.

use std::{io::Read, ops::Range, path::Path, sync::LazyLock};

use encoding_rs::UTF_8;
use regex::Regex;

use super::{
    file_bytes::FileBytes,
    jinja::{Template, Variables},
    secrets::Missing,
    yaml::{self, MAX_BYTES, Node, Style, SyntaxError},
};
use crate::base::{Error, Place, Problem, Result};

/// What the name of a Jinja template may end with.
pub(crate) const TEMPLATE_SUFFIXES: [&str; 3] = [".j2", ".jinja", ".jinja2"];

/// Why a file is among the inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    /// The user gave it.
    Document,
    Variables,
    /// A document imports it.
    Import,
    /// A document names it, and it travels unread.
    Attachment,
    /// A document imports it by URL.
    Remote,
    /// A document takes values from it. It is parsed as plain YAML, and is no document itself.
    Data,
    /// It lies in a folder that a document names, such as a chart. It travels unread, and nothing is withheld.
    Verbatim,
    /// A document names it, and it is to be served. Nothing is kept of it here.
    Served,
}

/// Each document of a file: its root, and the span of its text.
pub(crate) type Parsed = Vec<(Node, Range<usize>)>;

/// The syntax of a file. Every format gives the same tree, so one editor serves them all.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Format {
    /// No two formats have the same.
    pub name: &'static str,
    /// `file` is the file's place among the inputs, which its nodes remember.
    pub parse: fn(text: &str, file: u32) -> Result<Parsed, SyntaxError>,
}

impl Format {
    pub(crate) const YAML: Self = Self { name: "YAML", parse: yaml::parse };
}

impl PartialEq for Format {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// Gives the format of a file that is not YAML, from the file and its text.
pub(crate) type FormatOf = fn(&Source, &str) -> Option<Format>;

/// One byte more than the limit shows that a file is over it.
pub(crate) fn read_bounded(from: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    from.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(Error::input)?;
    Ok(bytes)
}

pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>> {
    read_bounded(fs_err::File::open(path).map_err(Error::input)?)
}

#[derive(Clone, Debug)]
pub(crate) struct Source {
    /// As the user named it; a remote import's URL.
    pub name: String,
    /// Where its rewritten form goes.
    pub path: String,
    pub role: Role,
    pub bytes: FileBytes,
    pub format: Format,
    /// What the file has, where `bytes` had to be recoded.
    pub as_saved: Option<FileBytes>,
    pub template: Option<Template>,
    pub documents: Parsed,
    pub problem: Option<Problem>,
    /// Whether it came out of a bundle.
    pub is_copy: bool,
    /// Whether it only lay in a folder. Nobody has said that it is a document, so it may be anything.
    pub is_found: bool,
    /// What the site needs, and this copy lacks.
    pub missing: Vec<Missing>,
}

impl Source {
    pub(crate) fn new(name: String, path: String, role: Role, bytes: Vec<u8>) -> Self {
        Self {
            name,
            path,
            role,
            bytes: bytes.into(),
            format: Format::YAML,
            as_saved: None,
            template: None,
            documents: Vec::new(),
            problem: None,
            is_copy: false,
            is_found: false,
            missing: Vec::new(),
        }
    }

    /// `index` is the file's place among the inputs, which its nodes remember.
    pub(crate) fn parsed(mut self, index: usize, variables: &Variables, format_of: FormatOf) -> Self {
        if !matches!(self.role, Role::Attachment | Role::Verbatim | Role::Served)
            && let Err((error, hint)) = self.parse(index as u32, variables, format_of)
        {
            let problem = Problem::error(error.message).at(self.place(error.line, String::new()));
            self.problem = Some(Problem { hint: hint.map(str::to_owned), ..problem });
        }
        self
    }

    /// The same file, not yet parsed, for another role.
    pub(crate) fn with_role(&self, role: Role) -> Self {
        let bytes = self.as_saved.as_ref().unwrap_or(&self.bytes);
        let unparsed = Self::new(self.name.clone(), self.path.clone(), role, bytes.to_vec());
        Self { is_copy: self.is_copy, is_found: self.is_found, missing: self.missing.clone(), ..unparsed }
    }

    fn parse(&mut self, file: u32, variables: &Variables, format_of: FormatOf) -> Result<(), Refusal> {
        // PowerShell's `>` writes UTF-16. Edits are made in UTF-8, which every consumer reads.
        let (text, encoding, is_damaged) = UTF_8.decode(&self.bytes);
        if encoding != UTF_8 && !is_damaged {
            let recoded = FileBytes::Text(text.into_owned());
            self.as_saved = Some(std::mem::replace(&mut self.bytes, recoded));
        }
        let text = yaml::decode(&self.bytes).map_err(|error| (error, None))?;
        if self.role != Role::Data
            && let Some(format) = format_of(self, text)
        {
            self.format = format;
        } else if let Some(line) = lost_indentation(text) {
            let message = "the file has lost its indentation, as text copied from a web page does".to_owned();
            let hint = "download the raw file; its nesting cannot be guessed";
            return Err((SyntaxError { line, message }, Some(hint)));
        }

        let may_render = matches!(self.role, Role::Document | Role::Import) && self.format == Format::YAML;
        let has_tags = may_render && (text.contains("{{") || text.contains("{%"));
        if !(has_tags && self.is_named_a_template()) {
            match (self.format.parse)(text, file) {
                Ok(documents) => {
                    if text.contains('\u{a0}')
                        && let Some(line) = documents.iter().find_map(|(root, _)| swallowed_key(root))
                    {
                        return Err(false_space(line));
                    }
                    self.documents = documents;
                    return Ok(());
                }
                Err(error) if !has_tags => return Err(explain(error, text)),
                // It may be YAML once it is rendered.
                Err(_) => {}
            }
        }

        let hint = Some("give variables with --var NAME=VALUE or --vars FILE");
        let template = Template::render(text, variables).map_err(|error| (error, hint))?;
        let template = self.template.insert(template);
        let parsed = yaml::decode(template.rendered.as_bytes()).and_then(|text| yaml::parse(text, file));
        self.documents = parsed.map_err(|error| {
            let lines_before = template.rendered.split_inclusive('\n').take(error.line.saturating_sub(1));
            let line = template.line(lines_before.map(str::len).sum());
            explain(SyntaxError { line, ..error }, text)
        })?;
        Ok(())
    }

    pub(crate) fn is_named_a_template(&self) -> bool {
        TEMPLATE_SUFFIXES.iter().any(|suffix| self.path.ends_with(suffix))
    }

    /// The folder and the name that its relative path is made of. The top folder is the empty path.
    pub(crate) fn folder_and_name(&self) -> (&str, &str) {
        self.path.rsplit_once('/').unwrap_or(("", &self.path))
    }

    /// The file's own text.
    pub(crate) fn written(&self) -> &str {
        self.bytes.text().unwrap_or_default()
    }

    /// The text that the nodes' spans point into.
    pub(crate) fn text(&self) -> &str {
        self.template.as_ref().map_or_else(|| self.written(), |template| &template.rendered)
    }

    pub(crate) fn roots(&self) -> impl Iterator<Item = &Node> {
        self.documents.iter().map(|(root, _)| root)
    }

    pub(crate) fn place(&self, line: usize, path: String) -> Place {
        Place { file: self.name.clone(), line, path }
    }

    pub(crate) fn line(&self, node: &Node) -> usize {
        self.template.as_ref().map_or(node.line(), |template| template.line(node.span().start))
    }
}

type Refusal = (SyntaxError, Option<&'static str>);

/// Names the cause of a syntax error where the text shows it.
fn explain(error: SyntaxError, text: &str) -> Refusal {
    let near = (1..).zip(text.lines()).skip(error.line.saturating_sub(2)).take(2);
    let cause = near.into_iter().find_map(|(line, text)| {
        if ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|mark| text.starts_with(mark)) {
            Some(refusal(
                line,
                "this line is a marker of a merge conflict",
                "finish the merge, and delete the marker",
            ))
        } else if text.starts_with("```") {
            Some(refusal(line, "this line is a Markdown fence", "delete it, and the one that closes it"))
        } else {
            is_falsely_spaced(text.trim_start_matches(' ')).then(|| false_space(line))
        }
    });
    cause.unwrap_or((error, None))
}

fn refusal(line: usize, cause: &str, hint: &'static str) -> Refusal {
    (SyntaxError { line, message: format!("not valid YAML: {cause}") }, Some(hint))
}

fn false_space(line: usize) -> Refusal {
    refusal(
        line,
        "this line has a no-break space where YAML needs a plain one",
        "replace each U+00A0 with a space",
    )
}

fn is_falsely_spaced(text: &str) -> bool {
    let before = text.trim_start_matches("- ").split_once('\u{a0}').map(|(before, _)| before);
    before.is_some_and(|before| matches!(before, "" | "-") || before.ends_with(':') && !before.contains(' '))
}

/// YAML can take `image:` and a no-break space for mere text, which would hide the reference.
fn swallowed_key(node: &Node) -> Option<usize> {
    if node.scalar().is_some_and(|scalar| scalar.style == Style::Plain && is_falsely_spaced(&scalar.text)) {
        return Some(node.line());
    }
    let keys = node.map().into_iter().flat_map(|map| map.visible()).map(|entry| &entry.key);
    keys.chain(node.children()).find_map(swallowed_key)
}

/// The line of a key that always has children, in a file in which no line is indented.
fn lost_indentation(text: &str) -> Option<usize> {
    static INDENTED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?mR)^[ \t]+[^\s#]").expect("a valid pattern"));
    static PARENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"(?mR)^(metadata|data|spec|topology_template|mapping|services|images):\s+^["']?[\w.-]+["']?:"#,
        )
        .expect("a valid pattern")
    });
    if INDENTED.is_match(text) {
        return None;
    }
    PARENT.find(text).map(|found| 1 + text[..found.start()].matches('\n').count())
}
