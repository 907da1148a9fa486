//! Sending a blob, or a range of it. A response whose blob fails its digest is broken off before its end.

use std::{
    collections::{BTreeSet, HashMap},
    io::{Seek, SeekFrom},
    ops::Range,
    sync::{Arc, Mutex},
};

use axum::{
    body::Body,
    http::{Method, StatusCode, header::*, request::Parts},
    response::{IntoResponse, Response},
};
use futures_util::{
    FutureExt, StreamExt, TryStreamExt,
    future::{BoxFuture, Shared},
};

use crate::{
    base::{Blob, ByteStream, Error, Result, Store, blocking, stream_in_chunks},
    net::header,
};

type Verdict = Shared<BoxFuture<'static, Result<()>>>;

#[derive(PartialEq, Eq)]
pub(crate) enum Client {
    /// It knows the digest and checks it. The server hashes the blob once, for all such clients.
    Verifying,
    /// It may take whatever it gets, so each whole answer is hashed as it goes out.
    Trusting,
}

pub(crate) struct Checked {
    pub store: Arc<dyn Store>,
    verdicts: Mutex<HashMap<Blob, Verdict>>,
    /// Those that have failed on their way to a client.
    suspects: Arc<Mutex<BTreeSet<Blob>>>,
}

impl Checked {
    pub(crate) fn new(store: Arc<dyn Store>) -> Self {
        Self { store, verdicts: Mutex::default(), suspects: Arc::default() }
    }

    /// Fails if one of the blobs has failed before, and still does. It blocks.
    pub(crate) fn check_suspects(&self, among: &BTreeSet<Blob>) -> Result<()> {
        let suspects = &*self.suspects.lock().unwrap() & among;
        for blob in suspects {
            self.store.verify(blob)?;
            self.suspects.lock().unwrap().remove(&blob);
        }
        Ok(())
    }

    /// Hashing starts with the first request and runs beside it. A failure is not kept: the fault may be mended.
    fn verdict(&self, blob: Blob) -> Verdict {
        let mut verdicts = self.verdicts.lock().unwrap();
        if verdicts.get(&blob).is_none_or(|verdict| matches!(verdict.peek(), Some(Err(_)))) {
            let store = self.store.clone();
            let hashing = blocking(move || store.verify(blob));
            verdicts.insert(blob, hashing.boxed().shared());
            tokio::spawn(verdicts[&blob].clone());
        }
        verdicts[&blob].clone()
    }

    pub(crate) fn stream(
        &self,
        blob: Blob,
        range: Range<u64>,
        client: Client,
        chunk_size: usize,
    ) -> ByteStream {
        let suspects = self.suspects.clone();
        let note = move |error: &Error| {
            tracing::warn!("{error}");
            suspects.lock().unwrap().insert(blob);
        };
        self.checked_bytes(blob, range, client, chunk_size as u64).inspect_err(note).boxed()
    }

    fn checked_bytes(&self, blob: Blob, range: Range<u64>, client: Client, chunk_size: u64) -> ByteStream {
        let (store, mut left) = (self.store.clone(), range.end - range.start);
        if client == Client::Trusting && left == blob.size {
            return stream_in_chunks(chunk_size, left, move || store.open_verified(blob));
        }
        let verdict = self.verdict(blob);
        let bytes = stream_in_chunks(chunk_size, left, move || {
            let mut content = store.open(blob)?;
            content.seek(SeekFrom::Start(range.start))?;
            Ok(content as _)
        });
        let held_back = bytes.and_then(move |chunk| {
            left -= chunk.len() as u64;
            let last = (left == 0).then(|| verdict.clone());
            async move {
                if let Some(verdict) = last {
                    verdict.await?;
                }
                Ok(chunk)
            }
        });
        held_back.boxed()
    }

    /// No `Last-Modified` is sent, so apt cannot take a switched archive for an unchanged one.
    pub(crate) fn respond(
        &self,
        blob: Blob,
        request: &Parts,
        client: Client,
        chunk_size: usize,
    ) -> Result<Response> {
        self.store.open(blob)?;
        let (tag, field) = (format!("\"{}\"", blob.digest), |name| header(&request.headers, name));
        if field(IF_NONE_MATCH) == Some(&tag) {
            return Ok((StatusCode::NOT_MODIFIED, [(ETAG, tag)]).into_response());
        }
        let asked = field(RANGE).filter(|_| field(IF_RANGE).is_none_or(|version| version == tag));
        let asked = asked.and_then(|text| byte_range(text, blob.size));
        let mut response = Response::builder().header(ETAG, tag).header(ACCEPT_RANGES, "bytes");
        match &asked {
            Some(range) if range.is_empty() => {
                let whole = [(CONTENT_RANGE, format!("bytes */{}", blob.size))];
                return Ok((StatusCode::RANGE_NOT_SATISFIABLE, whole).into_response());
            }
            Some(Range { start, end }) => {
                let part = format!("bytes {start}-{}/{}", end - 1, blob.size);
                response = response.status(StatusCode::PARTIAL_CONTENT).header(CONTENT_RANGE, part);
            }
            None => {}
        }
        let range = asked.unwrap_or(0..blob.size);
        let response = response
            .header(CONTENT_TYPE, "application/octet-stream")
            .header(CONTENT_LENGTH, range.end - range.start);
        let body = match request.method {
            Method::HEAD => Body::empty(),
            _ => Body::from_stream(self.stream(blob, range, client, chunk_size)),
        };
        response.body(body).map_err(Error::failed)
    }
}

/// One range, cut to `size`. It is empty if it lies outside. `None` means that the whole should be sent.
fn byte_range(header: &str, size: u64) -> Option<Range<u64>> {
    Some(match header.strip_prefix("bytes=")?.trim().split_once('-')? {
        ("", last) => size.saturating_sub(last.parse().ok()?)..size,
        (first, "") => first.parse().ok()?..size,
        (first, last) => {
            let (first, last) = (first.parse::<u64>().ok()?, last.parse::<u64>().ok()?);
            (first <= last).then(|| first..last.saturating_add(1).min(size))?
        }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_range_reaches_past_the_end(header in "bytes=[0-9]{0,21}-[0-9]{0,21}(,1-2)?", size in 0..1000_u64) {
            prop_assert!(byte_range(&header, size).is_none_or(|range| range.is_empty() || range.end <= size));
        }
    }
}
