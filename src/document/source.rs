//! One input file, parsed.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{
    carried::Missing,
    jinja::{Template, Variables},
    lines,
    yaml::{self, Node, Style, SyntaxError},
};
use crate::artifact::{Place, Problem};

/// What the name of an output ends with when it lacks something that the site needs.
pub const INCOMPLETE: &str = ".incomplete";

/// A span of a text, and what replaces it.
pub type Edit = (Range<usize>, String);

/// `edits` are in order. `None` if two of them overlap.
pub fn apply(text: &str, edits: &[Edit]) -> Option<String> {
    let (mut out, mut done) = (String::with_capacity(text.len()), 0);
    for (span, new) in edits {
        out.push_str(text.get(done..span.start)?);
        out.push_str(new);
        done = span.end;
    }
    Some(out + text.get(done..)?)
}

/// A span without the blank space at its ends, which a block's takes in.
pub fn trimmed(text: &str, span: Range<usize>) -> Range<usize> {
    let rest = text[span.clone()].trim_start();
    let start = span.end - rest.len();
    start..start + rest.trim_end().len()
}

/// Why a file is among the inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The user gave it.
    Document,
    Variables,
    /// A template imports it.
    Import,
    /// A template names it, and it travels unread.
    Attachment,
    /// A template imports it by URL.
    Remote,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Yaml,
    ImageList,
    CsarMeta,
}

impl Format {
    pub fn parse(self, text: &str, file: u32) -> Result<Vec<(Node, Range<usize>)>, SyntaxError> {
        match self {
            Self::Yaml => yaml::parse(text, file),
            Self::ImageList => Ok(vec![(lines::image_list(text, file), 0..text.len())]),
            Self::CsarMeta => Ok(vec![(lines::blocks(text, file), 0..text.len())]),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Source {
    /// As the user named it; a remote import's URL.
    pub name: String,
    /// Where its rewritten form goes.
    pub path: String,
    pub role: Role,
    pub bytes: Vec<u8>,
    pub format: Format,
    pub template: Option<Template>,
    pub documents: Vec<(Node, Range<usize>)>,
    pub problem: Option<Problem>,
    /// Whether it came out of a bundle.
    pub is_copy: bool,
    /// What the site needs, and this copy lacks.
    pub missing: Vec<Missing>,
}

impl Source {
    pub fn new(name: String, path: String, role: Role, bytes: Vec<u8>) -> Self {
        Self {
            name,
            path,
            role,
            bytes,
            format: Format::Yaml,
            template: None,
            documents: Vec::new(),
            problem: None,
            is_copy: false,
            missing: Vec::new(),
        }
    }

    /// `index` is the file's place among the inputs, which its nodes remember.
    pub fn parsed(mut self, index: usize, variables: &Variables) -> Self {
        if self.role != Role::Attachment
            && let Err((error, hint)) = self.parse(index as u32, variables)
        {
            let problem = Problem::error(error.message).at(self.place(error.line, String::new()));
            self.problem = Some(Problem { hint: hint.map(str::to_owned), ..problem });
        }
        self
    }

    fn parse(&mut self, file: u32, variables: &Variables) -> Result<(), Refusal> {
        let text = yaml::decode(&self.bytes).map_err(|error| (error, None))?;
        if self.path.ends_with(".meta") {
            self.format = Format::CsarMeta;
        } else if self.role == Role::Document && lines::is_image_list(text, &self.path) {
            self.format = Format::ImageList;
        } else if let Some(line) = lost_indentation(text) {
            let message = "the file has lost its indentation, as text copied from a web page does".to_owned();
            return Err((
                SyntaxError { line, message },
                Some("download the raw file; its nesting cannot be guessed"),
            ));
        }
        let may_render = matches!(self.role, Role::Document | Role::Import) && self.format == Format::Yaml;
        let has_tags = may_render && (text.contains("{{") || text.contains("{%"));
        if !(has_tags && [".j2", ".jinja", ".jinja2"].iter().any(|suffix| self.path.ends_with(suffix))) {
            match self.format.parse(text, file) {
                Ok(documents) => {
                    let roots = documents.iter().map(|(root, _)| root);
                    if text.contains('\u{a0}')
                        && let Some(line) = roots.into_iter().find_map(swallowed_key)
                    {
                        return Err(false_space(line));
                    }
                    self.documents = documents;
                    return Ok(());
                }
                Err(error) if !has_tags => return Err(explain(error, text)),
                Err(_) => {}
            }
        }
        let hint = Some("give variables with --var NAME=VALUE or --vars FILE");
        let template =
            self.template.insert(Template::render(text, variables).map_err(|error| (error, hint))?);
        let rendered = yaml::decode(template.rendered.as_bytes()).and_then(|text| yaml::parse(text, file));
        self.documents = rendered.map_err(|error| {
            let start = template
                .rendered
                .split_inclusive('\n')
                .take(error.line.saturating_sub(1))
                .map(str::len)
                .sum();
            explain(SyntaxError { line: template.line(start), ..error }, text)
        })?;
        Ok(())
    }

    /// The file's own text.
    pub fn written(&self) -> &str {
        str::from_utf8(&self.bytes).unwrap_or_default()
    }

    /// The text that the nodes' spans point into.
    pub fn text(&self) -> &str {
        self.template.as_ref().map_or_else(|| self.written(), |template| &template.rendered)
    }

    pub fn roots(&self) -> impl Iterator<Item = &Node> {
        self.documents.iter().map(|(root, _)| root)
    }

    pub fn place(&self, line: usize, path: String) -> Place {
        Place { file: self.name.clone(), line, path }
    }

    pub fn line(&self, node: &Node) -> usize {
        self.template.as_ref().map_or(node.position.line, |template| template.line(node.span().start))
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
        return Some(node.position.line);
    }
    let keys = node.map().into_iter().flat_map(|map| map.entries.values()).map(|entry| &entry.key);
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
