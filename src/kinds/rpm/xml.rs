//! The XML of repository metadata. An index is a long run of records, so it is cut into those, and each one is
//! parsed alone and can be copied as text.

use std::{borrow::Cow, io::Read, ops::Range};

use memchr::memmem::Finder;
use quick_xml::{
    Reader,
    escape::unescape,
    events::{BytesStart, Event},
};

use crate::base::{Error, Result};

const RECORD_LIMIT: usize = 64 << 20;
const DEEPEST: usize = 32;
const CHUNK: u64 = 256 << 10;

pub(super) struct Element<'a> {
    start: BytesStart<'a>,
    content: &'a str,
    /// In the text that was parsed, with its tags.
    pub span: Range<usize>,
    pub children: Vec<Element<'a>>,
}

impl<'a> Element<'a> {
    /// The first element of `text`.
    pub(super) fn parse(text: &'a str) -> Result<Self> {
        let mut reader = Reader::from_str(text);
        let mut open: Vec<(Self, usize)> = Vec::new();
        loop {
            let before = reader.buffer_position() as usize;
            let event =
                reader.read_event().map_err(|cause| Error::failed(format!("it is not XML: {cause}")))?;
            let after = reader.buffer_position() as usize;
            let new = |start| Self { start, content: "", span: before..after, children: Vec::new() };
            let closed = match event {
                Event::Start(_) if open.len() == DEEPEST => {
                    return Err(Error::failed(format!(
                        "its elements nest deeper than the limit of {DEEPEST}"
                    )));
                }
                Event::Start(start) => {
                    open.push((new(start), after));
                    continue;
                }
                Event::Empty(start) => new(start),
                Event::End(_) => {
                    let (mut element, content_start) =
                        open.pop().expect("the reader matches each end to a start");
                    element.content = &text[content_start..before];
                    element.span.end = after;
                    element
                }
                Event::Eof => return Err(Error::failed("it is not XML, or is cut short")),
                _ => continue,
            };
            match open.last_mut() {
                Some((parent, _)) => parent.children.push(closed),
                None => return Ok(closed),
            }
        }
    }

    /// Without its namespace.
    pub(super) fn name(&self) -> &str {
        self.start.local_name().into_inner()
    }

    pub(super) fn all(&self, name: &str) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| child.name() == name)
    }

    /// The children of all its children of this name.
    pub(super) fn items(&self, name: &str) -> impl Iterator<Item = &Self> {
        self.all(name).flat_map(|list| &list.children)
    }

    pub(super) fn child(&self, name: &str) -> Result<&Self> {
        self.all(name).next().ok_or_else(|| Error::failed(format!("it has no <{name}>")))
    }

    pub(super) fn text(&self) -> Cow<'a, str> {
        unescaped(self.content.trim())
    }

    /// Empty if there is no such child.
    pub(super) fn text_of(&self, name: &str) -> Cow<'a, str> {
        self.all(name).next().map(Self::text).unwrap_or_default()
    }

    /// Empty if it is absent.
    pub(super) fn attribute(&self, name: &str) -> Cow<'_, str> {
        let mut attributes = self.start.attributes();
        match attributes
            .with_checks(false)
            .flatten()
            .find(|attribute| attribute.key.0 == name)
            .map(|it| it.value)
        {
            Some(Cow::Borrowed(value)) => unescaped(value),
            Some(Cow::Owned(value)) => unescaped(&value).into_owned().into(),
            None => "".into(),
        }
    }
}

pub(super) fn unescaped(text: &str) -> Cow<'_, str> {
    unescape(text).unwrap_or(text.into())
}

/// Calls `each` with every element named `name`. Such elements must not nest.
pub(super) fn records(
    mut reader: impl Read,
    name: &str,
    mut each: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let (opening, closing) = (format!("<{name}"), format!("</{name}>"));
    let (openings, closings) = (Finder::new(&opening), Finder::new(&closing));
    let is_whole_name = |bytes: &[u8], at: usize| {
        bytes.get(at + opening.len()).is_some_and(|next| next.is_ascii_whitespace() || *next == b'>')
    };
    let mut buffer = Vec::new();
    loop {
        let searched = buffer.len().saturating_sub(closing.len());
        if (&mut reader).take(CHUNK).read_to_end(&mut buffer)? == 0 {
            if openings.find_iter(&buffer).any(|at| is_whole_name(&buffer, at)) {
                return Err(Error::failed("it is cut short"));
            }
            return Ok(());
        }
        let mut used = 0;
        for end in closings.find_iter(&buffer[searched..]).map(|at| searched + at + closing.len()) {
            let piece = &buffer[used..end];
            if let Some(start) = openings.find_iter(piece).find(|&at| is_whole_name(piece, at)) {
                each(&piece[start..])?;
            }
            used = end;
        }
        buffer.drain(..used);
        if buffer.len() > RECORD_LIMIT {
            return Err(Error::failed("a record is over the limit of 64 MiB"));
        }
    }
}

/// `text` with each span replaced. The spans are in order.
pub(super) fn edited(text: &str, edits: impl IntoIterator<Item = (Range<usize>, String)>) -> String {
    let (mut result, mut copied) = (String::new(), 0);
    for (span, new) in edits {
        result.extend([&text[copied..span.start], &new]);
        copied = span.end;
    }
    result + &text[copied..]
}
