//! Smart HTTP through `net`, so that its proxies, certificates, credentials and limits hold for git too.

use std::{
    io::{self, Read, Write},
    sync::Arc,
};

use bytes::{Buf, Bytes};
use reqwest::{
    Method,
    header::{ACCEPT, CONTENT_TYPE, HeaderName, USER_AGENT},
};
use tokio::runtime::Handle;
use url::Url;

use super::{
    Stream, TALK_LIMIT,
    version2::{self, Fetch, Negotiation},
};
use crate::{
    base::{Error, Result},
    net::{Net, Password, Reply, Request, header, shown},
};

/// Some hosts speak git only to an agent that starts so.
pub(crate) const AGENT: &str = concat!("git/2.0 (stowage ", env!("CARGO_PKG_VERSION"), ")");
const PROTOCOL: HeaderName = HeaderName::from_static("git-protocol");

/// A repository that has listed its refs.
pub(crate) struct Server {
    net: Net,
    post: Request,
    pub advertisement: Bytes,
    /// Present if the server speaks protocol 2.
    negotiation: Option<Negotiation>,
}

impl Server {
    pub(crate) async fn contact(net: &Net, location: &Url) -> Result<Self> {
        let mut url = location.clone();
        url.set_path(&format!("{}/info/refs", location.path().trim_end_matches('/')));
        url.set_query(Some("service=git-upload-pack"));
        let mut password = Password::for_git(location)?;
        let first = Request::get(url).header(USER_AGENT, AGENT).header(PROTOCOL, "version=2");
        let answer = net.fetch(&first.authority(Arc::clone(&password) as _), TALK_LIMIT).await?;
        let smart = header(&answer.headers, CONTENT_TYPE)
            .is_some_and(|kind| kind.starts_with("application/x-git-upload-pack-advertisement"));
        if !smart {
            return Err(Error::failed(format!("{} does not answer as a git server", shown(location))).hint(
                "check the address; a repository on a static web server must be cloned with git first",
            ));
        }
        // A repository that has moved is asked at its new address, with that host's own login.
        let url = answer.url.join("../git-upload-pack").map_err(Error::failed)?;
        if url.origin() != location.origin() {
            password = Password::for_git(&url)?;
        }
        let post = Request::new(Method::POST, url)
            .header(CONTENT_TYPE, "application/x-git-upload-pack-request")
            .header(ACCEPT, "application/x-git-upload-pack-result")
            .header(USER_AGENT, AGENT)
            .authority(password);
        if !version2::is_offered(&answer.body)? {
            return Ok(Self { net: net.clone(), post, advertisement: answer.body, negotiation: None });
        }
        let post = post.header(PROTOCOL, "version=2");
        let listed = net.fetch(&post.clone().body(version2::ask_for_refs()), TALK_LIMIT).await?;
        let advertisement = version2::advertisement(&listed.body)?.into();
        Ok(Self { net: net.clone(), post, advertisement, negotiation: Some(Negotiation::default()) })
    }

    pub(super) fn exchange(&self) -> Box<dyn Stream> {
        let (net, post) = (self.net.clone(), self.post.clone());
        let exchange = Exchange { net, post, body: Vec::new(), reply: None, chunk: Bytes::new() };
        match &self.negotiation {
            Some(negotiation) => Box::new(Fetch::new(exchange, negotiation.clone())),
            None => Box::new(exchange),
        }
    }
}

/// One POST. What is written is sent at the first read.
pub(crate) struct Exchange {
    net: Net,
    post: Request,
    body: Vec<u8>,
    reply: Option<Reply>,
    chunk: Bytes,
}

impl Exchange {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        let reply = match &mut self.reply {
            Some(reply) => reply,
            none => {
                let request = self.post.clone().body(std::mem::take(&mut self.body));
                none.insert(self.net.send(&request).await?.whole().await?.unencoded()?)
            }
        };
        reply.chunk().await
    }
}

impl Stream for Exchange {
    fn excuse(&mut self) {
        if let Some(reply) = &mut self.reply {
            reply.pace().excuse();
        }
    }
}

impl Read for Exchange {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = Handle::current().block_on(self.next_chunk())? else { break };
            self.chunk = chunk;
        }
        (&mut self.chunk).reader().read(buffer)
    }
}

impl Write for Exchange {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.body.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
