//! Git's protocol 2 over HTTP, translated for libgit2, which knows only the original one.
//!
//! It lets a commit be fetched by id from any server, and takes one request for a whole negotiation.

use std::{
    collections::BTreeSet,
    io::{self, Read, Write},
    sync::{Arc, Mutex},
};

use super::{Stream, refuse_sha256, server_says};
use crate::{
    base::{Error, Result},
    kinds::git::packet::{self, DELIMITER, FLUSH},
};

const CAPABILITIES: &str = "side-band-64k ofs-delta allow-reachable-sha1-in-want";

/// The `want` and `have` lines of the rounds since the last pack. libgit2 does not repeat them.
pub(super) type Negotiation = Arc<Mutex<BTreeSet<String>>>;

/// The packets' text, without their line ends. A flush is `None`.
fn lines(mut bytes: &[u8]) -> io::Result<Vec<Option<Vec<u8>>>> {
    let (mut lines, mut packet) = (Vec::new(), Vec::new());
    while !bytes.is_empty() {
        lines.push(packet::read(&mut bytes, &mut packet)?.map(|line| line.trim_ascii_end().to_vec()));
    }
    Ok(lines)
}

/// Whether a server's first answer is in protocol 2.
pub(super) fn is_offered(answer: &[u8]) -> Result<bool> {
    let (mut start, mut packet) = (answer, Vec::new());
    // The line may come after one that names the service, and a flush.
    let mut first_lines = (0..3).map(|_| {
        packet::read(&mut start, &mut packet)
            .is_ok_and(|line| line.is_some_and(|line| line.trim_ascii_end() == b"version 2"))
    });
    let is_offered = first_lines.any(|is_version| is_version);
    if is_offered {
        refuse_sha256(answer)?;
    }
    Ok(is_offered)
}

fn command(name: &str, arguments: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<u8> {
    [&packet::lines([format!("command={name}")]), DELIMITER, &packet::lines(arguments), FLUSH].concat()
}

pub(super) fn ask_for_refs() -> Vec<u8> {
    command("ls-refs", ["peel", "symrefs"])
}

/// The answer to [`ask_for_refs`], as the original protocol's advertisement.
pub(super) fn advertisement(answer: &[u8]) -> Result<Vec<u8>> {
    let broken = || Error::transient("the git server's list of refs is not whole");
    let mut listed = lines(answer).map_err(|_| broken())?;
    if let Some(Some(said)) = listed.first().map(|line| line.as_ref()?.strip_prefix(b"ERR ")) {
        return Err(server_says(said));
    }
    if listed.pop() != Some(None) {
        return Err(broken());
    }
    let (mut refs, mut capabilities) = (Vec::new(), CAPABILITIES.to_owned());
    for line in listed.iter().flatten() {
        let line = String::from_utf8_lossy(line);
        let mut words = line.split(' ');
        let (id, name) = words.next().zip(words.next()).ok_or_else(broken)?;
        refs.push(format!("{id} {name}"));
        for attribute in words {
            match attribute.split_once(':') {
                Some(("peeled", id)) => refs.push(format!("{id} {name}^{{}}")),
                Some(("symref-target", target)) if name == "HEAD" => {
                    capabilities += &format!(" symref=HEAD:{target}")
                }
                _ => {}
            }
        }
    }
    let none = format!("{} capabilities^{{}}", "0".repeat(40));
    let mut out = [packet::text("# service=git-upload-pack\n"), FLUSH.to_vec()].concat();
    out.extend(packet::text(&format!("{}\0{capabilities}\n", refs.first().unwrap_or(&none))));
    out.extend(packet::lines(refs.iter().skip(1)));
    out.extend(FLUSH);
    Ok(out)
}

/// One of libgit2's requests. A round of negotiation is answered here, and only the last request is sent.
pub(super) struct Fetch<S> {
    server: S,
    negotiation: Negotiation,
    request: Vec<u8>,
    /// What is read before the rest of the server's answer.
    start: io::Cursor<Vec<u8>>,
    is_sent: bool,
}

impl<S: Stream> Fetch<S> {
    pub(super) fn new(server: S, negotiation: Negotiation) -> Self {
        Self { server, negotiation, request: Vec::new(), start: Default::default(), is_sent: false }
    }

    fn answer(&mut self) -> io::Result<Vec<u8>> {
        let (mut said, mut is_done) = (self.negotiation.lock().unwrap(), false);
        for line in lines(&std::mem::take(&mut self.request))?.into_iter().flatten() {
            match String::from_utf8_lossy(&line).split(' ').collect::<Vec<_>>()[..] {
                [verb @ ("want" | "have"), id, ..] => drop(said.insert(format!("{verb} {id}"))),
                ["done"] => is_done = true,
                _ => {}
            }
        }
        let nothing_in_common = packet::text("NAK\n");
        if !is_done {
            return Ok(nothing_in_common);
        }
        let arguments =
            std::mem::take(&mut *said).into_iter().chain(["ofs-delta", "done"].map(str::to_owned));
        self.server.write_all(&command("fetch", arguments))?;
        self.is_sent = true;
        let mut first = Vec::new();
        match packet::read(&mut self.server, &mut first)?.map(<[u8]>::trim_ascii_end) {
            Some(b"packfile") => Ok(nothing_in_common),
            Some(b"shallow-info") => Ok(packet::text("shallow \n")),
            _ => Ok(first),
        }
    }
}

impl<S: Stream> Stream for Fetch<S> {
    fn excuse(&mut self) {
        self.server.excuse();
    }
}

impl<S: Stream> Read for Fetch<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.request.is_empty() {
            self.start = io::Cursor::new(self.answer()?);
        }
        match self.start.read(buffer)? {
            0 if self.is_sent => self.server.read(buffer),
            count => Ok(count),
        }
    }
}

impl<S> Write for Fetch<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.request.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
