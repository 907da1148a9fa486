//! The client's side of a push: `git-receive-pack` over HTTP.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use reqwest::{
    Method,
    header::{ACCEPT, CONTENT_TYPE, USER_AGENT},
};
use url::Url;

use super::{
    object::Id,
    packet,
    transport::{AGENT, TALK_LIMIT},
    update::{ServerRefs, Update},
};
use crate::{
    base::{ByteStream, Error, Result},
    net::{Authority, Body, Lane, Net, Password, Request, header, parse_url, shown},
};

/// A repository on the site's git server.
pub(crate) struct Receiver {
    net: Net,
    pub address: Url,
    pub login: Arc<dyn Authority>,
}

#[derive(Default)]
pub(crate) struct Offer {
    pub refs: ServerRefs,
    capabilities: Vec<String>,
}

/// A pack that can be sent any number of times.
pub(crate) struct Outgoing {
    pub size: u64,
    pub open: Box<dyn Fn() -> ByteStream + Send + Sync>,
}

impl Offer {
    /// The branch that a clone checks out, if the server says.
    pub(crate) fn head(&self) -> Option<&str> {
        self.capabilities.iter().find_map(|word| word.strip_prefix("symref=HEAD:"))
    }
}

impl Receiver {
    pub(crate) fn new(net: &Net, address: &str) -> Result<Self> {
        let address = parse_url(address)?;
        Ok(Self { net: net.clone(), login: Password::for_git(&address)?, address })
    }

    /// The refs as someone who pushes sees them. This proves the right to push.
    pub(crate) async fn offer(&self) -> Result<Offer> {
        self.list("git-receive-pack").await
    }

    /// The refs as someone who clones sees them.
    pub(crate) async fn offer_to_clones(&self) -> Result<Offer> {
        self.list("git-upload-pack").await
    }

    /// Whether it can be cloned with no login.
    pub(crate) async fn is_open(&self) -> Result<bool> {
        self.net.is_open(&self.request(Method::GET, "info/refs?service=git-upload-pack")?.url).await
    }

    fn request(&self, method: Method, path: &str) -> Result<Request> {
        let request = Request::new(method, parse_url(&format!("{}/{path}", self.address))?);
        Ok(request.header(USER_AGENT, AGENT).authority(self.login.clone()))
    }

    async fn list(&self, service: &str) -> Result<Offer> {
        let request = self.request(Method::GET, &format!("info/refs?service={service}"))?;
        let answer = self.net.fetch(&request, TALK_LIMIT).await?;
        let media_type = format!("application/x-{service}-advertisement");
        if !header(&answer.headers, CONTENT_TYPE).is_some_and(|kind| kind.starts_with(&media_type)) {
            return Err(Error::failed(format!("{} does not answer as a git server", shown(&self.address))));
        }
        let mut offer = Offer::default();
        for line in packets(&answer.body)? {
            let line = String::from_utf8_lossy(&line);
            if let Some(message) = line.strip_prefix("ERR ") {
                return Err(Error::failed(format!("the server says: {}", one_line(message))));
            }
            let (listed, capabilities) = line.split_once('\0').unwrap_or((&line, ""));
            offer.capabilities.extend(capabilities.split_whitespace().map(str::to_owned));
            if let Some((id, name)) =
                listed.trim_end().split_once(' ').filter(|(_, name)| name.starts_with("refs/"))
            {
                offer.refs.insert(name.to_owned(), id.parse()?);
            }
        }
        Ok(offer)
    }

    /// Gives the refs that the server refused, each with its reason.
    pub(crate) async fn send(
        &self,
        offer: &Offer,
        updates: &[Update],
        pack: Outgoing,
    ) -> Result<BTreeMap<String, String>> {
        let is_banded = offer.capabilities.iter().any(|word| word == "side-band-64k");
        let mut asked = format!("\0report-status{}", if is_banded { " side-band-64k" } else { "" });
        let mut commands = Vec::new();
        for Update { name, old, new } in updates {
            let old = old.unwrap_or(Id::default());
            commands.extend(packet::text(&format!("{old} {new} {name}{}", std::mem::take(&mut asked))));
        }
        commands.extend(packet::FLUSH);

        let commands = Bytes::from(commands);
        let size = commands.len() as u64 + pack.size;
        let open = move || stream::iter([Ok(commands.clone())]).chain((pack.open)()).boxed();
        let mut request = self
            .request(Method::POST, "git-receive-pack")?
            .header(CONTENT_TYPE, "application/x-git-receive-pack-request")
            .header(ACCEPT, "application/x-git-receive-pack-result")
            .lane(Lane::for_size(size));
        request.body = Body::Stream { size, open: Arc::new(open) };
        refusals(&self.net.fetch(&request, TALK_LIMIT).await?.body, is_banded, updates)
    }
}

/// A ref counts as set only if the report says so.
fn refusals(answer: &[u8], is_banded: bool, updates: &[Update]) -> Result<BTreeMap<String, String>> {
    let (mut report, mut remarks) = (packets(answer)?, Vec::new());
    if is_banded {
        let mut data = Vec::new();
        for (band, bytes) in report.iter().filter_map(|packet| packet.split_first()) {
            if *band == packet::DATA_BAND { &mut data } else { &mut remarks }.extend_from_slice(bytes);
        }
        report = packets(&data)?;
    }
    let remarks = match one_line(&String::from_utf8_lossy(&remarks)) {
        remarks if remarks.is_empty() => remarks,
        remarks => format!(" ({remarks})"),
    };
    let mut refused: BTreeMap<_, _> = updates
        .iter()
        .map(|update| (update.name.clone(), format!("the server did not set it{remarks}")))
        .collect();
    for line in report {
        match String::from_utf8_lossy(&line).trim_end().split_once(' ') {
            Some(("unpack", fault)) if fault != "ok" => {
                return Err(Error::failed(format!(
                    "the server refuses the pack: {}{remarks}",
                    one_line(fault)
                )));
            }
            Some(("ok", name)) => drop(refused.remove(name)),
            Some(("ng", rest)) => {
                let (name, why) = rest.split_once(' ').unwrap_or((rest, ""));
                if let Some(reason) = refused.get_mut(name) {
                    *reason = format!("the server refuses it: {}{remarks}", one_line(why));
                }
            }
            _ => {}
        }
    }
    Ok(refused)
}

fn packets(mut bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
    let (mut all, mut buffer) = (Vec::new(), Vec::new());
    while !bytes.is_empty() {
        all.extend(packet::read(&mut bytes, &mut buffer)?.map(<[u8]>::to_vec));
    }
    Ok(all)
}

/// A server's words, fit for a terminal.
fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    Vec::from_iter(words).join(" ").chars().take(300).collect()
}
