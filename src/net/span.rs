//! A run of bytes from one URL, which carries on from where it was whenever the link breaks.

use std::ops::Range;

use bytes::{Buf, Bytes};
use reqwest::{StatusCode, header::*};

use super::{BackOff, Net, Reply, Request, header, shown};
use crate::base::{Class, Error, Result};

/// Another connection may be faster, so a trickle gets this many in a row.
const MOST_TRICKLES: u32 = 3;

pub(crate) struct Span {
    net: Net,
    request: Request,
    left: Range<u64>,
    size: u64,
    reply: Option<Reply>,
    /// Bytes still to drop, from a server that answered a range with the whole.
    skip: u64,
    needs_ranges: bool,
    back_off: BackOff,
    trickles: u32,
}

impl Span {
    /// Bytes `range` of something `size` long. If the request has `If-Range`, a change is an error.
    pub(crate) fn new(net: &Net, request: Request, range: Range<u64>, size: u64) -> Self {
        let back_off = BackOff::new(net);
        Self {
            net: net.clone(),
            request,
            left: range,
            size,
            reply: None,
            skip: 0,
            needs_ranges: false,
            back_off,
            trickles: 0,
        }
    }

    /// Ends early, instead of reading from the start, if the server ignores ranges.
    #[must_use]
    pub(crate) fn only_by_range(self) -> Self {
        Self { needs_ranges: true, ..self }
    }

    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>> {
        while !self.left.is_empty() {
            match self.step().await {
                Ok(chunk) if chunk.is_empty() => {}
                Ok(chunk) => {
                    self.back_off.gained();
                    return Ok(Some(chunk));
                }
                Err(mut error) => {
                    if self.back_off.made_progress() {
                        self.trickles = 0;
                    }
                    if self.reply.take().is_some_and(|mut reply| reply.pace().trickles()) {
                        self.trickles += 1;
                        if self.trickles < MOST_TRICKLES {
                            error.class = Class::Transient { wait: None };
                        }
                    }
                    self.back_off.wait_out(error).await?;
                }
            }
        }
        self.reply = None;
        Ok(None)
    }

    async fn step(&mut self) -> Result<Bytes> {
        let Some(reply) = &mut self.reply else { return self.open().await.map(|()| Bytes::new()) };
        let ended = || Error::transient(format!("{} ended early", shown(&self.request.url)));
        let mut chunk = reply.chunk().await?.ok_or_else(ended)?;
        let dropped = self.skip.min(chunk.len() as u64);
        chunk.advance(dropped as usize);
        self.skip -= dropped;
        self.back_off.repeated(dropped);
        // With no digest to come, nothing else would show that the content is longer than HEAD said.
        let rest = self.size - self.left.start;
        if chunk.len() as u64 >= rest
            && reply.length().is_none()
            && self.request.headers.contains_key(IF_RANGE)
        {
            let more = chunk.len() as u64 > rest || reply.chunk().await?.is_some();
            if more {
                let message = format!("{} has more than {} bytes", shown(&self.request.url), self.size);
                return Err(Error::new(Class::Changed, message));
            }
        }
        chunk.truncate((self.left.end - self.left.start).min(chunk.len() as u64) as usize);
        self.left.start += chunk.len() as u64;
        Ok(chunk)
    }

    async fn open(&mut self) -> Result<()> {
        let (Range { start, end }, url) = (self.left.clone(), shown(&self.request.url));
        let mut request = self.request.clone();
        let validator = header(&self.request.headers, IF_RANGE);
        if self.left == (0..self.size) {
            request.headers.remove(IF_RANGE);
        } else {
            request = request.header(RANGE, &format!("bytes={start}-{}", end - 1));
        }
        let reply = self.net.send(&request).await?;
        let partial = reply.status() == StatusCode::PARTIAL_CONTENT;
        let reply = if partial { reply } else { reply.whole().await? };
        let field = |name| header(reply.headers(), name);
        // A server may ignore `If-Range`, so a part is checked too. It need not repeat the validator.
        let differs = |ours: &str| {
            field(if ours.starts_with('"') { ETAG } else { LAST_MODIFIED }).map_or(!partial, |it| it != ours)
        };
        if validator.is_some_and(|ours| differs(ours) || reply.coding() != self.request.coding) {
            return Err(Error::new(Class::Changed, format!("{url} changed while it was being fetched")));
        }
        let (first, size) = if partial {
            let range = reply.range().filter(|(first, _)| *first <= start);
            range.ok_or_else(|| {
                Error::failed(format!("{url} answered with another range than was asked for"))
            })?
        } else {
            (0, reply.length())
        };
        if let Some(size) = size.filter(|size| *size != self.size) {
            return Err(Error::new(
                Class::Changed,
                format!("{url} has {size} bytes, where {} were expected", self.size),
            ));
        }
        if self.needs_ranges && first < start {
            self.left.end = start;
            return Ok(());
        }
        self.skip = start - first;
        self.reply = Some(reply);
        Ok(())
    }
}
