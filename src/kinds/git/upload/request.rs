//! What a client asks of `git-upload-pack`, in either version of the protocol.

use super::filter::Filter;
use crate::{
    base::{Error, Result},
    kinds::git::{object::Id, packet},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Version {
    #[default]
    Original,
    Two,
}

impl Version {
    /// From the `Git-Protocol` header.
    pub fn asked_for(header: Option<&str>) -> Self {
        let is_two = header.is_some_and(|fields| fields.split(':').any(|field| field == "version=2"));
        if is_two { Self::Two } else { Self::Original }
    }
}

#[derive(Default)]
pub struct Request {
    pub(super) version: Version,
    /// It wants the list of refs, and no objects.
    pub(super) lists_refs: bool,
    pub(super) prefixes: Vec<String>,
    pub(super) wants: Vec<Id>,
    /// Version 0's capabilities, and version 2's arguments of one word.
    flags: Vec<String>,
    /// The commits whose parents the client lacks.
    pub(super) shallow: Vec<Id>,
    pub(super) depth: Option<u32>,
    pub(super) since: Option<i64>,
    /// The refs whose history to leave out.
    pub(super) not: Vec<String>,
    pub(super) filter: Filter,
    pub(super) haves: Vec<Id>,
    /// The client has offered a round of `haves`, and waits to hear which are common.
    pub(super) asking: bool,
    pub(super) done: bool,
}

impl Request {
    pub(super) fn parse(version: Version, mut body: &[u8]) -> Result<Self> {
        let (mut request, mut buffer, mut flushed) = (Self { version, ..Self::default() }, Vec::new(), false);
        while !body.is_empty() {
            if let Some(rest) = body.strip_prefix(packet::DELIMITER).filter(|_| version == Version::Two) {
                body = rest;
                continue;
            }
            let line = packet::read(&mut body, &mut buffer);
            match line.map_err(|cause| Error::input(format!("not a git request: {cause}")))? {
                Some(line) => request.take(String::from_utf8_lossy(line).trim_end())?,
                None => request.asking = std::mem::replace(&mut flushed, true),
            }
        }
        Ok(request)
    }

    fn take(&mut self, line: &str) -> Result<()> {
        let unknown = || Error::input(format!("the git request {line:?} is not supported"));
        let mut words = line.split_ascii_whitespace();
        match (words.next(), words.next()) {
            (Some("want"), Some(id)) => {
                self.wants.push(id.parse()?);
                self.flags.extend(words.map(str::to_owned));
            }
            (Some("shallow"), Some(id)) => self.shallow.push(id.parse()?),
            (Some("have"), Some(id)) => self.haves.push(id.parse()?),
            (Some("deepen"), Some(depth)) => {
                self.depth = Some(depth.parse().map_err(|_| unknown())?).filter(|&depth| depth > 0);
            }
            (Some("deepen-since"), Some(time)) => self.since = Some(time.parse().map_err(|_| unknown())?),
            (Some("deepen-not"), Some(name)) => self.not.push(name.to_owned()),
            (Some("filter"), Some(filter)) => self.filter = Filter::parse(filter).ok_or_else(unknown)?,
            (Some("done"), None) => self.done = true,
            _ if self.version == Version::Original => return Err(unknown()),
            (Some("command=ls-refs"), None) => self.lists_refs = true,
            (Some("command=fetch" | "object-format=sha1"), None) => {}
            (Some("ref-prefix"), prefix) => self.prefixes.push(prefix.unwrap_or_default().to_owned()),
            (Some(agent), _) if agent.starts_with("agent=") => {}
            (Some(flag), None) if !flag.contains('=') => self.flags.push(flag.to_owned()),
            _ => return Err(unknown()),
        }
        Ok(())
    }

    pub(super) fn can(&self, flag: &str) -> bool {
        self.flags.iter().any(|offered| offered == flag)
    }

    /// Whether it asks for the end of its history to be set anew.
    pub(super) fn deepens(&self) -> bool {
        self.depth.is_some() || self.since.is_some() || !self.not.is_empty()
    }

    pub(super) fn is_banded(&self) -> bool {
        self.version == Version::Two || self.can("side-band-64k")
    }
}
