//! The server's side of a fetch: `git-upload-pack` over stateless HTTP, in versions 0 and 2 of the protocol.

mod depth;
mod filter;
mod request;

use std::io::Write;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
pub(crate) use request::Version;

use self::{filter::Filter, request::Request};
use super::{
    Repository,
    history::History,
    object::{Id, IdSet, Kind, tag_target},
    pack::{self, Bases, Planned},
    packet::{self, Band, DELIMITER},
    repository::read_index,
};
use crate::base::{Blob, ByteStream, Error, Result, Store};

const ABILITIES_OF_TWO: [&str; 5] =
    ["version 2", "agent=stowage", "ls-refs", "fetch=shallow filter", "object-format=sha1"];

/// How a request is answered.
pub enum Answer {
    Text(Vec<u8>),
    /// A full clone gets the stored pack as it stands.
    Stored(StoredPack),
    /// [`Repository::build`] must make it.
    Built(Box<Request>),
    /// It wants an object that is not here.
    Lacking(String),
}

pub struct StoredPack {
    pub pack: Blob,
    opening: Vec<u8>,
    is_banded: bool,
}

impl StoredPack {
    /// The whole answer, around the pack's bytes.
    pub fn frame(self, pack: ByteStream) -> ByteStream {
        let opening = stream::iter([Ok(Bytes::from(self.opening))]);
        if !self.is_banded {
            return opening.chain(pack).boxed();
        }
        let packets = pack.and_then(async |chunk| {
            let mut packets = Vec::with_capacity(chunk.len() + 16);
            Band(packet::DATA_BAND, &mut packets).write_all(&chunk)?;
            Ok(Bytes::from(packets))
        });
        opening.chain(packets).chain(stream::iter([Ok(Bytes::from_static(packet::FLUSH))])).boxed()
    }
}

/// The protocol's own refusal, which git shows to its user.
pub(crate) fn refusal(message: &str) -> Vec<u8> {
    packet::text(&format!("ERR {message:.500}\n"))
}

impl Repository {
    /// The body of `GET info/refs?service=git-upload-pack`.
    pub fn greeting(&self, version: Version) -> Vec<u8> {
        match version {
            Version::Original => self.advertisement(),
            Version::Two => [&packet::lines(ABILITIES_OF_TWO), packet::FLUSH].concat(),
        }
    }

    /// Reads the body of `POST git-upload-pack`, and does only what is quick. It blocks.
    pub fn answer(&self, version: Version, body: &[u8], store: &dyn Store) -> Result<Answer> {
        let request = match Request::parse(version, body) {
            Ok(request) if request.lists_refs => return Ok(Answer::Text(self.list_refs(&request))),
            Ok(request) if request.wants.is_empty() => return Ok(Answer::Text(Vec::new())),
            Ok(request) => request,
            Err(error) => return Ok(Answer::Text(refusal(&error.message))),
        };
        let is_full = request.haves.is_empty() && request.shallow.is_empty() && !request.deepens();
        // Version 2 answers a first round with no `haves` at once.
        let is_ready = request.done || version == Version::Two;
        let takes_stored =
            is_full && is_ready && request.filter == Filter::default() && request.can("ofs-delta");
        let mut absent = request.wants.clone();
        for (number, pack) in self.filled_packs().enumerate() {
            let index = read_index(store, pack)?;
            absent.retain(|&id| !index.contains(id));
            if absent.is_empty() && number == 0 && takes_stored && pack.needs.is_empty() {
                let opening = packet::lines([if version == Version::Two { "packfile" } else { "NAK" }]);
                return Ok(Answer::Stored(StoredPack {
                    pack: pack.pack,
                    opening,
                    is_banded: request.is_banded(),
                }));
            } else if absent.is_empty() {
                return Ok(Answer::Built(Box::new(request)));
            }
        }
        Ok(Answer::Lacking(absent[0].to_string()))
    }

    fn list_refs(&self, request: &Request) -> Vec<u8> {
        let is_asked = |name: &str| {
            request.prefixes.is_empty() || request.prefixes.iter().any(|it| name.starts_with(it))
        };
        let mut lines = Vec::<String>::new();
        if let Some((target, id)) = self.head().filter(|_| is_asked("HEAD")) {
            let target =
                if request.can("symrefs") { format!(" symref-target:{target}") } else { String::new() };
            lines.push(format!("{id} HEAD{target}"));
        }
        for (name, id) in self.refs().iter().filter(|(name, _)| is_asked(name)) {
            lines.push(match self.peeled(name).filter(|_| request.can("peel")) {
                Some(target) => format!("{id} {name} peeled:{target}"),
                None => format!("{id} {name}"),
            });
        }
        [&packet::lines(lines), packet::FLUSH].concat()
    }

    /// Writes an answer that takes a walk through the history. It blocks.
    pub fn build(&self, request: &Request, store: &dyn Store, out: &mut dyn Write) -> Result<()> {
        let mut objects = self.objects(store);
        let history = match self.history_for(request, &mut objects) {
            Ok(history) => history,
            Err(error) => return Ok(out.write_all(&refusal(&error.message))?),
        };
        let common: Vec<_> = request.haves.iter().copied().filter(|&id| history.contains(id)).collect();
        let (opening, sends_pack) = match request.version {
            Version::Original => (opening_of_original(request, &history, &common), request.done),
            Version::Two if request.done || request.haves.is_empty() => {
                (opening_of_two(request, &history), true)
            }
            Version::Two => (acknowledgements_of_two(&common), false),
        };
        out.write_all(&opening)?;
        if !sends_pack {
            return Ok(());
        }
        let bases = if request.can("ofs-delta") { Bases::ByOffset } else { Bases::ById };
        let mut write = |out: &mut dyn Write| {
            let mut plan = history.plan(&mut objects, &common, &request.shallow)?;
            if request.can("include-tag") {
                self.add_tags(&mut objects, &mut plan)?;
            }
            let plan = request.filter.apply(&mut objects, plan, &request.wants)?;
            pack::write(&mut objects, &plan, bases, out).map(drop)
        };
        if !request.is_banded() {
            return write(out);
        }
        write(&mut Band(packet::DATA_BAND, &mut *out)).inspect_err(|error: &Error| {
            let _ = Band(packet::ERROR_BAND, &mut *out).write_all(error.message.as_bytes());
        })?;
        Ok(out.write_all(packet::FLUSH)?)
    }

    /// Adds the annotated tags that lead to something in the plan.
    fn add_tags(&self, objects: &mut pack::Objects, plan: &mut Vec<Planned>) -> Result<()> {
        let mut planned: IdSet = plan.iter().map(|object| object.id).collect();
        for (name, &tag) in self.refs() {
            if !self.peeled(name).is_some_and(|target| planned.contains(&target)) {
                continue;
            }
            // A tag may lead to its target through other tags.
            let mut id = tag;
            while planned.insert(id) {
                plan.push(Planned { id, kind: Kind::Tag, name: 0, folder: 0 });
                id = tag_target(&objects.read(id, Kind::Tag)?).unwrap_or(id);
            }
        }
        Ok(())
    }
}

/// Tells a client where its history will now end. libgit2 takes no line ends here.
fn new_boundary(request: &Request, history: &History) -> Vec<u8> {
    let shallow: IdSet = request.shallow.iter().copied().collect();
    let added = history.boundary.difference(&shallow).map(|id| format!("shallow {id}"));
    let deepened = shallow.difference(&history.boundary).filter(|&&id| history.contains(id));
    added.chain(deepened.map(|id| format!("unshallow {id}"))).flat_map(|line| packet::text(&line)).collect()
}

fn opening_of_original(request: &Request, history: &History, common: &[Id]) -> Vec<u8> {
    let mut opening = Vec::new();
    if request.deepens() {
        opening = [&new_boundary(request, history), packet::FLUSH].concat();
    }
    let detailed = request.can("multi_ack_detailed");
    let each = common.iter().filter(|_| detailed).map(|id| format!("ACK {id} common"));
    let last = match common.last() {
        Some(id) if request.done || !detailed => Some(format!("ACK {id}")),
        _ => (request.done || request.asking).then(|| "NAK".to_owned()),
    };
    opening.extend(packet::lines(each.chain(last)));
    opening
}

fn opening_of_two(request: &Request, history: &History) -> Vec<u8> {
    let mut opening = Vec::new();
    if request.deepens() {
        opening = [&packet::lines(["shallow-info"]), &new_boundary(request, history), DELIMITER].concat();
    }
    opening.extend(packet::lines(["packfile"]));
    opening
}

fn acknowledgements_of_two(common: &[Id]) -> Vec<u8> {
    let each = common.iter().map(|id| format!("ACK {id}"));
    let lines = ["acknowledgments".to_owned()]
        .into_iter()
        .chain(each)
        .chain(common.is_empty().then(|| "NAK".to_owned()));
    [&packet::lines(lines), packet::FLUSH].concat()
}
