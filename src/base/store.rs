//! Reading content by digest, and the one reader that checks it.

use std::io::{self, Read, Seek, SeekFrom};

use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use super::{
    digest::{Blob, Hasher},
    error::{Error, Result},
    tasks::blocking,
};

/// The most that is ever read into memory as one piece: a root, a lock, an index or a document.
pub(crate) const METADATA_LIMIT: u64 = 512 << 20;

/// Small enough to stay in the processor's cache, and for hundreds of streams at once.
const STREAM_CHUNK: u64 = 128 << 10;

pub(crate) type ByteStream = BoxStream<'static, Result<bytes::Bytes>>;

pub trait Source: Read + Send {
    /// Like `read`, but gives 0 instead of waiting for a disk.
    fn read_cached(&mut self, _buffer: &mut [u8]) -> io::Result<usize> {
        Ok(0)
    }
}

impl Source for io::Cursor<Vec<u8>> {}

impl Source for fs_err::File {
    fn read_cached(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(read_cached(self.file(), buffer, None))
    }
}

/// Whatever the page cache has at `offset`, or at the file's own position.
pub(crate) fn read_cached(file: &std::fs::File, buffer: &mut [u8], offset: Option<u64>) -> usize {
    let (buffers, at) = (&mut [io::IoSliceMut::new(buffer)], offset.unwrap_or(u64::MAX));
    // A real fault shows again in the plain read that follows.
    rustix::io::preadv2(file, buffers, at, rustix::io::ReadWriteFlags::NOWAIT).unwrap_or(0)
}

/// Where a seek from `position` ends, in content of that `size`.
pub(crate) fn sought(to: SeekFrom, position: u64, size: u64) -> io::Result<u64> {
    let end = match to {
        SeekFrom::Start(position) => Some(position),
        SeekFrom::End(distance) => size.checked_add_signed(distance),
        SeekFrom::Current(distance) => position.checked_add_signed(distance),
    };
    Ok(end.ok_or(io::ErrorKind::InvalidInput)?)
}

pub trait Content: Source + Seek {}

impl<T: Source + Seek> Content for T {}

/// Somewhere that holds content: the cache, a bundle or a site. All calls block.
pub trait Store: Send + Sync {
    /// The bytes as they are held, unchecked. The error is of class `Missing` when they are not here.
    fn open(&self, blob: Blob) -> Result<Box<dyn Content>>;

    /// The bytes, from a reader that fails instead of giving the last of them if they are not `blob`.
    fn open_verified(&self, blob: Blob) -> Result<Box<dyn Source>> {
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

/// The next `length` bytes of whatever `open` gives. Only a read that has to wait goes to another thread, since
/// the hop costs more than copying a chunk.
pub(crate) fn stream(
    length: u64,
    open: impl FnOnce() -> Result<Box<dyn Source>> + Send + 'static,
) -> ByteStream {
    stream_in_chunks(STREAM_CHUNK, length, open)
}

pub(crate) fn stream_in_chunks(
    chunk_size: u64,
    length: u64,
    open: impl FnOnce() -> Result<Box<dyn Source>> + Send + 'static,
) -> ByteStream {
    let chunks = move |source| {
        stream::try_unfold((source, length), move |(mut source, left): (Box<dyn Source>, u64)| async move {
            let mut chunk = vec![0; left.min(chunk_size) as usize];
            let mut count = source.read_cached(&mut chunk)?;
            if count == 0 && left > 0 {
                count = chunk.len();
                (source, chunk) =
                    blocking(move || Ok(source.read_exact(&mut chunk).map(|()| (source, chunk))?)).await?;
            }
            chunk.truncate(count);
            Ok((count > 0).then(|| (chunk.into(), (source, left - count as u64))))
        })
    };
    stream::once(blocking(open)).map_ok(chunks).try_flatten().boxed()
}

/// Bounds the size, and checks the digest before it hands over the final bytes.
pub(crate) struct Verified<R> {
    inner: R,
    expected: Blob,
    hasher: Hasher,
}

impl<R: Read> Verified<R> {
    pub(crate) fn new(inner: R, expected: Blob) -> Self {
        Self { inner, expected, hasher: Hasher::default() }
    }

    /// `read` gives `None` when it has nothing for now.
    fn pass(
        &mut self,
        buffer: &mut [u8],
        read: impl FnOnce(&mut R, &mut [u8]) -> io::Result<Option<usize>>,
    ) -> io::Result<usize> {
        let left = self.expected.size - self.hasher.size();
        let room = left.min(buffer.len() as u64) as usize;
        let Some(count) = (if room == 0 { Some(0) } else { read(&mut self.inner, &mut buffer[..room])? })
        else {
            return Ok(0);
        };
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

impl<R: Read> Read for Verified<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.pass(buffer, |inner, buffer| inner.read(buffer).map(Some))
    }
}

impl Source for Verified<Box<dyn Content>> {
    fn read_cached(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.pass(buffer, |inner, buffer| Ok(Some(inner.read_cached(buffer)?).filter(|count| *count > 0)))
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
