//! What lies between libgit2 and a server. It passes the conversation on, and keeps the pack.

use std::{
    io::{self, BufReader, Read, Write},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use bytesize::ByteSize;
use tempfile::NamedTempFile;

use super::{Stream, TALK_LIMIT, refuse_sha256, server_says};
use crate::{
    base::{Error, Result},
    kinds::git::{object::incomplete, pack, packet},
    net::{Allowance, Net},
};

/// What a tap has learnt. libgit2 keeps only the text of an error, so errors travel this way too.
#[derive(Default)]
pub(crate) struct Findings {
    pub gives_by_id: bool,
    /// Set once a pack is in place, or the conversation has failed.
    pub outcome: Option<Result<()>>,
}

pub(crate) struct Tap {
    net: Net,
    server: BufReader<Box<dyn Stream>>,
    packs: PathBuf,
    findings: Arc<Mutex<Findings>>,
    packet: Vec<u8>,
    passed: usize,
    /// The bytes so far that were no part of a pack.
    talk: u64,
}

impl Tap {
    pub(super) fn new(
        net: &Net,
        server: Box<dyn Stream>,
        packs: &Path,
        findings: Arc<Mutex<Findings>>,
    ) -> Self {
        let server = BufReader::with_capacity(64 << 10, server);
        Self {
            net: net.clone(),
            server,
            packs: packs.to_owned(),
            findings,
            packet: Vec::new(),
            passed: 0,
            talk: 0,
        }
    }

    /// True if the next packet is for libgit2, and false if a pack came instead.
    fn advance(&mut self) -> Result<bool> {
        self.passed = 0;
        match packet::read(&mut self.server, &mut self.packet).map_err(broken)? {
            Some([packet::DATA_BAND..=packet::ERROR_BAND, ..]) => return self.keep_pack().map(|()| false),
            Some(line) if line.starts_with(b"shallow ") => return Err(incomplete("it is a shallow clone")),
            Some(line) if line.contains(&0) => self.read_capabilities()?,
            _ => {}
        }
        self.count_talk()?;
        // git2 panics at a ref whose name is not UTF-8. No document can name one, and it is fetched by id.
        while let Err(error) = str::from_utf8(&self.packet) {
            self.packet[error.valid_up_to()] = b'_';
        }
        Ok(true)
    }

    fn count_talk(&mut self) -> Result<()> {
        self.talk += self.packet.len() as u64;
        if self.talk > TALK_LIMIT {
            let limit = ByteSize(TALK_LIMIT);
            return Err(Error::failed(format!(
                "the git server's refs and messages are over the limit of {limit}"
            )));
        }
        Ok(())
    }

    fn read_capabilities(&mut self) -> Result<()> {
        let start = memchr::memchr(0, &self.packet).unwrap_or_default();
        let offered = &mut self.packet[start..];
        refuse_sha256(offered)?;
        let find = |name: &str| memchr::memmem::find(offered, name.as_bytes());
        self.findings.lock().unwrap().gives_by_id = find("-sha1-in-want").is_some();
        // libgit2 would ask for deltas against objects in other packs, unless it does not know the word.
        if let Some(at) = find("thin-pack") {
            offered[at] = b'_';
        }
        Ok(())
    }

    /// The index goes in last, and nothing reads a pack that has none, so a run can be killed at any point.
    fn keep_pack(&mut self) -> Result<()> {
        let file = NamedTempFile::new_in(&self.packs)?;
        let expansion = self.net.settings().max_git_expansion;
        let listing = pack::receive(file.path(), expansion, |out| self.copy_pack(out))?;
        let (index, path) =
            (NamedTempFile::new_in(&self.packs)?, self.packs.join(format!("pack-{}", listing.name)));
        listing.write_index(index.as_file())?;
        file.persist(path.with_extension("pack")).map_err(io::Error::from)?;
        index.persist(path.with_extension("idx")).map_err(io::Error::from)?;
        Ok(())
    }

    fn copy_pack(&mut self, out: &mut dyn Write) -> Result<()> {
        let mut allowance = Allowance::new(&self.net, &self.packs, 0)?;
        loop {
            match &self.packet[4..] {
                [] | [packet::DATA_BAND] | [packet::PROGRESS_BAND, ..] => {
                    self.count_talk()?;
                    self.server.get_mut().excuse();
                }
                [packet::DATA_BAND, data @ ..] => {
                    allowance.take(data.len()).map_err(|error| error.about("the pack"))?;
                    out.write_all(data)?;
                }
                [_, text @ ..] => return Err(server_says(text)),
            }
            if packet::read(&mut self.server, &mut self.packet).map_err(broken)?.is_none() {
                break;
            }
        }
        // Frees the connection's place in its host's queue.
        self.server = BufReader::new(Box::new(io::empty()));
        Ok(())
    }

    /// Stops libgit2, which has no more to do in either case.
    fn end(&self, outcome: Result<()>) -> io::Error {
        self.findings.lock().unwrap().outcome.get_or_insert(outcome);
        io::Error::other("the conversation is over")
    }
}

fn broken(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => Error::transient("the git server broke off"),
        _ => error.into(),
    }
}

impl Read for Tap {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.passed == self.packet.len() {
            match self.advance() {
                Ok(true) => {}
                other => return Err(self.end(other.map(drop))),
            }
        }
        let count = (&self.packet[self.passed..]).read(buffer)?;
        self.passed += count;
        Ok(count)
    }
}

impl Write for Tap {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.server.get_mut().write(bytes).map_err(|error| self.end(Err(error.into())))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.server.get_mut().flush()
    }
}
