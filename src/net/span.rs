//! A run of bytes from one URL, which carries on from where it was whenever the link breaks.

use std::ops::Range;

use bytes::{Buf, Bytes};
use reqwest::{StatusCode, header::*};

use super::{Net, Patience, Reply, Request, header, shown};
use crate::error::{Class, Error, Result};

pub struct Span {
    net: Net,
    request: Request,
    left: Range<u64>,
    size: u64,
    reply: Option<Reply>,
    /// Bytes still to drop, from a server that answered a range with the whole.
    skip: u64,
    needs_ranges: bool,
    patience: Patience,
}

impl Span {
    /// Bytes `range` of something `size` long. If the request has `If-Range`, a change is an error.
    pub fn new(net: &Net, request: Request, range: Range<u64>, size: u64) -> Self {
        let patience = Patience::new(net);
        Self {
            net: net.clone(),
            request,
            left: range,
            size,
            reply: None,
            skip: 0,
            needs_ranges: false,
            patience,
        }
    }

    /// Ends early, instead of reading from the start, if the server ignores ranges.
    #[must_use]
    pub fn only_by_range(self) -> Self {
        Self { needs_ranges: true, ..self }
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        while !self.left.is_empty() {
            match self.step().await {
                Ok(chunk) if chunk.is_empty() => {}
                Ok(chunk) => {
                    self.patience.made_progress();
                    return Ok(Some(chunk));
                }
                Err(error) => {
                    self.reply = None;
                    self.patience.wait_out(error).await?;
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
        let reply = self.net.send(&request).await?.successful().await?;
        let field = |name| header(reply.headers(), name);
        let partial = reply.status() == StatusCode::PARTIAL_CONTENT;
        // A server may ignore `If-Range`, so a part is checked too. It need not repeat the validator.
        let differs = |ours: &str| {
            field(if ours.starts_with('"') { ETAG } else { LAST_MODIFIED }).map_or(!partial, |it| it != ours)
        };
        if validator.is_some_and(differs) {
            return Err(Error::new(Class::Changed, format!("{url} changed while it was being fetched")));
        }
        let (first, size) = if partial {
            let range = field(CONTENT_RANGE).and_then(content_range).filter(|(first, _)| *first <= start);
            range.ok_or_else(|| {
                Error::failed(format!("{url} answered with another range than was asked for"))
            })?
        } else {
            (0, field(CONTENT_LENGTH).and_then(|length| length.parse().ok()))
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

/// The first byte and the whole size in `bytes FIRST-LAST/SIZE`.
fn content_range(text: &str) -> Option<(u64, Option<u64>)> {
    let (range, size) = text.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.trim().parse().ok()?, size.trim().parse().ok()))
}
