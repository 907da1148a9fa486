//! The server's side of a fetch: `git-upload-pack`, protocol version 0, over stateless HTTP.

use std::io::{self, BufReader, Write};

use super::{
    Repository,
    history::History,
    object::{Id, IdSet},
    pack::{self, Bases},
    packet::{self, Band},
    pins::GitPack,
    repository::read_index,
};
use crate::base::{Error, Result, Store};

#[derive(Default)]
struct Request {
    wants: Vec<Id>,
    capabilities: Vec<String>,
    /// The commits whose parents the client lacks.
    shallow: Vec<Id>,
    depth: Option<u32>,
    haves: Vec<Id>,
    /// The client has offered a round of `haves`, and waits to hear which are common.
    asking: bool,
    done: bool,
}

impl Request {
    fn parse(mut body: &[u8]) -> Result<Self> {
        let (mut request, mut buffer, mut flushed) = (Self::default(), Vec::new(), false);
        while !body.is_empty() {
            let line = packet::read(&mut body, &mut buffer);
            let Some(line) = line.map_err(|cause| Error::input(format!("not a git request: {cause}")))?
            else {
                request.asking = std::mem::replace(&mut flushed, true);
                continue;
            };
            let line = String::from_utf8_lossy(line);
            let unknown = || Error::input(format!("the git request {line:?} is not supported"));
            let mut words = line.split_ascii_whitespace();
            match (words.next(), words.next()) {
                (Some("want"), Some(id)) => {
                    request.wants.push(id.parse()?);
                    request.capabilities.extend(words.map(str::to_owned));
                }
                (Some("shallow"), Some(id)) => request.shallow.push(id.parse()?),
                (Some("have"), Some(id)) => request.haves.push(id.parse()?),
                (Some("deepen"), Some(depth)) => {
                    request.depth = Some(depth.parse().map_err(|_| unknown())?).filter(|&depth| depth > 0);
                }
                (Some("done"), None) => request.done = true,
                _ => return Err(unknown()),
            }
        }
        Ok(request)
    }

    fn can(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|offered| offered == capability)
    }

    /// Tells a client that asked for a depth where its history will now end. libgit2 takes no line ends here.
    fn new_boundary(&self, history: &History, shallow: &IdSet) -> Vec<u8> {
        let added = history.boundary.difference(shallow).map(|id| format!("shallow {id}"));
        let deepened = shallow.difference(&history.boundary).filter(|&&id| history.contains(id));
        let lines = added.chain(deepened.map(|id| format!("unshallow {id}")));
        lines.flat_map(|line| packet::text(&line)).chain(packet::FLUSH.iter().copied()).collect()
    }

    fn acknowledgements(&self, common: &[Id]) -> Vec<u8> {
        let detailed = self.can("multi_ack_detailed");
        let each = common.iter().filter(|_| detailed).map(|id| format!("ACK {id} common\n"));
        let last = match common.last() {
            Some(id) if self.done || !detailed => Some(format!("ACK {id}\n")),
            _ => (self.done || self.asking).then(|| "NAK\n".to_owned()),
        };
        each.chain(last).flat_map(|line| packet::text(&line)).collect()
    }

    /// Frames the pack that `write` makes. If that fails, the client hears why.
    fn send(&self, out: &mut dyn Write, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        if !self.can("side-band-64k") {
            return write(out);
        }
        write(&mut Band(packet::DATA_BAND, &mut *out)).inspect_err(|error| {
            let _ = Band(packet::ERROR_BAND, &mut *out).write_all(error.message.as_bytes());
        })?;
        Ok(out.write_all(packet::FLUSH)?)
    }
}

impl Repository {
    /// Writes the body of `POST git-upload-pack`. It blocks. A request that is malformed, or wants what is not
    /// here, is answered with the protocol's own refusal, which git shows to its user.
    pub fn upload_pack(&self, request: &[u8], store: &dyn Store, out: &mut dyn Write) -> Result<()> {
        let request = match Request::parse(request) {
            Ok(request) if request.wants.is_empty() => return Ok(()),
            Ok(request) => request,
            Err(error) => return refuse(out, &error),
        };
        if let Some(pack) = self.ready_made(&request, store)? {
            let mut bytes = BufReader::with_capacity(packet::BAND_LIMIT, store.open_verified(pack.pack)?);
            out.write_all(&request.acknowledgements(&[]))?;
            return request.send(out, |out| Ok(io::copy(&mut bytes, out).map(drop)?));
        }
        let (mut objects, shallow) = (self.objects(store), IdSet::from_iter(request.shallow.iter().copied()));
        let stop = |id, depth| request.depth.map_or_else(|| shallow.contains(&id), |limit| depth >= limit);
        let history = match History::until(&mut objects, &request.wants, stop) {
            Ok(history) => history,
            Err(error) => return refuse(out, &error),
        };
        if request.depth.is_some() {
            out.write_all(&request.new_boundary(&history, &shallow))?;
        }
        let common: Vec<_> = request.haves.iter().copied().filter(|&id| history.contains(id)).collect();
        out.write_all(&request.acknowledgements(&common))?;
        if !request.done {
            return Ok(());
        }
        let bases = if request.can("ofs-delta") { Bases::ByOffset } else { Bases::ById };
        request.send(out, |out| {
            let plan = history.plan(&mut objects, &common, &request.shallow)?;
            pack::write(&mut objects, &plan, bases, out).map(drop)
        })
    }

    /// The active pack, when it answers a full clone as it stands.
    fn ready_made(&self, request: &Request, store: &dyn Store) -> Result<Option<&GitPack>> {
        let full = request.haves.is_empty() && request.shallow.is_empty() && request.depth.is_none();
        let usable =
            |pack: &&GitPack| full && request.done && request.can("ofs-delta") && pack.needs.is_empty();
        let Some(pack) = self.filled_packs().next().filter(usable) else { return Ok(None) };
        let index = read_index(store, pack)?;
        Ok(request.wants.iter().all(|&id| index.contains(id)).then_some(pack))
    }
}

fn refuse(out: &mut dyn Write, error: &Error) -> Result<()> {
    Ok(out.write_all(&packet::text(&format!("ERR {:.500}\n", error.message)))?)
}
