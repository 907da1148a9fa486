//! Reading content by digest, and the one reader that checks it.

use std::io::{self, Read, Seek};

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{
    artifact::{Blob, Hasher},
    error::{Error, Result, blocking},
    net::ByteStream,
};

/// The most that is ever read into memory as one piece: a root, a lock, an index or a document.
pub const METADATA_LIMIT: u64 = 512 << 20;

/// Large enough to pay for the hop to another thread, small enough for hundreds of streams at once.
const STREAM_CHUNK: u64 = 256 << 10;

pub trait Content: Read + Seek + Send {}

impl<T: Read + Seek + Send> Content for T {}

/// Somewhere that holds content: the cache, a bundle or a site. All calls block.
pub trait Store: Send + Sync {
    /// The bytes as they are held, unchecked. The error is of class `Missing` when they are not here.
    fn open(&self, blob: Blob) -> Result<Box<dyn Content>>;

    /// The bytes, from a reader that fails instead of giving the last of them if they are not `blob`.
    fn open_verified(&self, blob: Blob) -> Result<Box<dyn Read + Send>> {
        Ok(Box::new(Verified::new(self.open(blob)?, blob)))
    }

    fn verify(&self, blob: Blob) -> Result<()> {
        io::copy(&mut io::BufReader::with_capacity(128 << 10, self.open_verified(blob)?), &mut io::sink())?;
        Ok(())
    }

    /// Small content, verified.
    fn read(&self, blob: Blob) -> Result<Vec<u8>> {
        if blob.size > METADATA_LIMIT {
            return Err(Error::failed(format!("{} is over the limit of 512 MiB for metadata", blob.digest)));
        }
        let mut bytes = vec![0; blob.size as usize];
        self.open_verified(blob)?.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

/// The next `length` bytes of whatever `open` gives, read off the async threads.
pub fn stream<R: Read + Send + 'static>(
    length: u64,
    open: impl FnOnce() -> Result<R> + Send + 'static,
) -> ByteStream {
    let chunks = move |reader| {
        stream::try_unfold((reader, length), |(mut reader, left): (R, u64)| async move {
            if left == 0 {
                return Ok(None);
            }
            blocking(move || {
                let mut chunk = vec![0; left.min(STREAM_CHUNK) as usize];
                reader.read_exact(&mut chunk)?;
                let left = left - chunk.len() as u64;
                Ok(Some((chunk.into(), (reader, left))))
            })
            .await
        })
    };
    stream::once(blocking(open)).map_ok(chunks).try_flatten().boxed()
}

/// Bounds the size, and checks the digest before it hands over the final bytes.
pub struct Verified<R> {
    inner: R,
    expected: Blob,
    hasher: Hasher,
}

impl<R: Read> Verified<R> {
    pub fn new(inner: R, expected: Blob) -> Self {
        Self { inner, expected, hasher: Hasher::default() }
    }
}

impl<R: Read> Read for Verified<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.expected.size - self.hasher.size();
        let room = left.min(buffer.len() as u64) as usize;
        let count = if room == 0 { 0 } else { self.inner.read(&mut buffer[..room])? };
        self.hasher.update(&buffer[..count]);
        let ended = count as u64 == left || (count == 0 && room > 0);
        if ended && self.hasher.blob() != self.expected {
            let found = self.hasher.blob().digest;
            return Err(
                Error::failed(format!("{} is damaged: it hashes to {found}", self.expected.digest)).into()
            );
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrong_or_short_content_is_never_read_to_its_end() {
        for held in [&b"abd"[..], b"ab", b""] {
            let mut out = Vec::new();
            assert!(Verified::new(held, Blob::of(b"abc")).read_to_end(&mut out).is_err());
            assert!(out.len() < 3);
        }
    }
}
