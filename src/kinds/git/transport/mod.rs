//! Fetching. libgit2 reads the refs and negotiates, over transports that follow `net`'s policy.
//!
//! Everything here blocks, and must run on one of the runtime's blocking threads.

mod address;
mod duplex;
mod http;
mod tap;
mod version2;

use std::{
    cell::RefCell,
    collections::BTreeMap,
    io::{self, Read, Write},
    path::PathBuf,
    sync::{Arc, LazyLock, Mutex, OnceLock},
};

pub(super) use address::{Address, Endpoint};
use duplex::Duplex;
use git2::{
    AutotagOption, Direction, FetchOptions,
    transport::{Service, SmartSubtransport, SmartSubtransportStream, Transport},
};
pub(super) use http::AGENT;
use tap::{Findings, Tap};
use tokio::runtime::Handle;

use crate::{
    base::{Error, Result},
    kinds::listings::Refs,
    net::{BackOff, Net},
};

const SCHEME: &str = "stowage";
/// The most that a server may send in one answer besides a pack: refs, acknowledgements and progress.
pub(super) const TALK_LIMIT: u64 = 256 << 20;

/// One conversation with a server.
trait Stream: Read + Write + Send {
    /// The server has said that it is still preparing its answer, so its slowness is no trickle.
    fn excuse(&mut self) {}
}

impl Stream for io::Cursor<Vec<u8>> {}
impl Stream for io::Empty {}

fn refuse_sha256(capabilities: &[u8]) -> Result<()> {
    match memchr::memmem::find(capabilities, b"object-format=sha256") {
        Some(_) => Err(Error::failed("the repository has SHA-256 ids, and only SHA-1 is supported")),
        None => Ok(()),
    }
}

fn server_says(text: &[u8]) -> Error {
    Error::failed(format!("the server says: {}", text.trim_ascii().escape_ascii()))
}

thread_local! {
    /// libgit2 makes a transport from a URL alone, on the thread that connects. This hands it the rest.
    static CONNECTING: RefCell<Option<Link>> = const { RefCell::new(None) };
}

static REGISTERED: LazyLock<Result<()>> = LazyLock::new(|| {
    // SAFETY: libgit2 reads its list of transports only to connect, and every connection waits for this first.
    Ok(unsafe {
        git2::transport::register(SCHEME, |remote| {
            let link = CONNECTING.take().ok_or_else(|| git2::Error::from_str("no fetch is under way"))?;
            Transport::smart(remote, matches!(link.address, Address::Http(_)), link)
        })
    }?)
});

#[derive(Clone)]
struct Link {
    net: Net,
    address: Address,
    packs: PathBuf,
    /// Kept, so that a retry or a wider fetch does not ask for the refs again.
    server: Arc<OnceLock<http::Server>>,
    findings: Arc<Mutex<Findings>>,
}

impl Link {
    fn open(&self, service: Service) -> Result<Box<dyn Stream>> {
        Ok(match &self.address {
            Address::Http(url) => {
                let server = match self.server.get() {
                    Some(server) => server,
                    None => {
                        let server = Handle::current().block_on(http::Server::contact(&self.net, url))?;
                        self.server.get_or_init(|| server)
                    }
                };
                match service {
                    Service::UploadPackLs => Box::new(io::Cursor::new(server.advertisement.to_vec())),
                    _ => server.exchange(),
                }
            }
            Address::Ssh(endpoint) => Box::new(Duplex::ssh(&self.net, endpoint, "git-upload-pack", "")?),
            Address::Daemon(endpoint) => Box::new(Duplex::daemon(&self.net, endpoint)?),
            Address::Local(_) => unreachable!("libgit2 reads a local repository by itself"),
        })
    }
}

impl SmartSubtransport for Link {
    fn action(&self, _: &str, service: Service) -> Result<Box<dyn SmartSubtransportStream>, git2::Error> {
        let server = self.open(service).map_err(|error| {
            self.findings.lock().unwrap().outcome = Some(Err(error));
            git2::Error::from_str("cannot connect")
        })?;
        Ok(Box::new(Tap::new(&self.net, server, &self.packs, self.findings.clone())))
    }

    fn close(&self) -> Result<(), git2::Error> {
        Ok(())
    }
}

/// Asks a repository to start listing its refs, which takes its address and its login.
pub(crate) fn probe(net: &Net, location: &str) -> Result<()> {
    let address = Address::parse(location)?;
    if let Address::Local(path) = &address {
        return Ok(git2::Repository::open(path).map(drop)?);
    }
    let link = Link {
        net: net.clone(),
        address,
        packs: PathBuf::new(),
        server: Arc::default(),
        findings: Arc::default(),
    };
    Ok(link.open(Service::UploadPackLs)?.read_exact(&mut [0; 4])?)
}

/// What a server that is reached by SSH says about its LFS server: JSON with an address and a token.
pub(super) fn lfs_login(net: &Net, endpoint: &Endpoint) -> Result<Vec<u8>> {
    let mut answer = Vec::new();
    Duplex::ssh(net, endpoint, "git-lfs-authenticate", " download")?
        .take(64 << 10)
        .read_to_end(&mut answer)?;
    Ok(answer)
}

/// A repository elsewhere, and the local one that its packs go into.
pub(crate) struct Remote<'a> {
    local: &'a git2::Repository,
    link: Link,
    connection: Option<git2::Remote<'a>>,
}

impl<'a> Remote<'a> {
    pub(crate) fn new(local: &'a git2::Repository, net: &Net, location: &str) -> Result<Self> {
        let link = Link {
            net: net.clone(),
            address: Address::parse(location)?,
            packs: local.path().join("objects/pack"),
            server: Arc::default(),
            findings: Arc::default(),
        };
        Ok(Self { local, link, connection: None })
    }

    /// False when `--offline` puts it out of reach.
    pub(crate) fn is_reachable(&self) -> bool {
        !self.link.net.settings().offline || self.is_local()
    }

    pub(crate) fn refs(&mut self) -> Result<Refs> {
        let (mut tips, mut head) = (BTreeMap::new(), None);
        let mut tags = BTreeMap::new();
        self.converse(u32::MAX, |connection| {
            for entry in connection.list()? {
                // What a tag points to is listed after the tag, and takes its place.
                let name = entry.name().trim_end_matches("^{}");
                if let Some(tag) = tips.insert(name.to_owned(), entry.oid()).filter(|_| name != entry.name())
                {
                    tags.insert(name.to_owned(), tag);
                }
                if entry.name() == "HEAD" {
                    head = entry.symref_target().map(str::to_owned);
                }
            }
            Ok(())
        })?;
        Ok(Refs {
            tips,
            tags,
            head,
            gives_by_id: self.is_local() || self.link.findings.lock().unwrap().gives_by_id,
        })
    }

    /// Fetches the objects behind refs, patterns or ids, and writes no ref. `attempts` may cut retries short.
    pub(crate) fn download(&mut self, refspecs: &[String], attempts: u32) -> Result<()> {
        let outcome = self.converse(attempts, |connection| {
            connection.download(refspecs, Some(FetchOptions::new().download_tags(AutotagOption::None)))
        });
        self.connection = None;
        outcome
    }

    fn is_local(&self) -> bool {
        matches!(self.link.address, Address::Local(_))
    }

    fn converse(
        &mut self,
        mut attempts: u32,
        mut step: impl FnMut(&mut git2::Remote) -> Result<(), git2::Error>,
    ) -> Result<()> {
        REGISTERED.clone()?;
        if !self.is_reachable() {
            return Err(Error::failed("it is not in the cache, and --offline is set")
                .hint("run once without --offline to fill the cache"));
        }
        let mut back_off = BackOff::new(&self.link.net);
        loop {
            self.link.findings.lock().unwrap().outcome = None;
            let result = self.connected().and_then(&mut step);
            let outcome = self.link.findings.lock().unwrap().outcome.take();
            let Err(error) = outcome.unwrap_or_else(|| Ok(result?)) else { return Ok(()) };
            self.connection = None;
            attempts -= 1;
            if attempts == 0 {
                return Err(error);
            }
            Handle::current().block_on(back_off.wait_out(error))?;
        }
    }

    fn connected(&mut self) -> Result<&mut git2::Remote<'a>, git2::Error> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                let url = match &self.link.address {
                    Address::Local(path) => path.to_string_lossy().into_owned(),
                    _ => format!("{SCHEME}://upstream"),
                };
                let mut connection = self.local.remote_anonymous(&url)?;
                CONNECTING.set(Some(self.link.clone()));
                let connected = connection.connect(Direction::Fetch);
                CONNECTING.set(None);
                connected.map(|()| connection)?
            }
        };
        Ok(self.connection.insert(connection))
    }
}
