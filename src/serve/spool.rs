//! Answers that take work to make. They are written at full speed into a temporary file, which each client reads at
//! its own pace, so a slow client holds up nobody. Clients that ask the same at the same time share one.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufWriter, Write},
    os::unix::fs::FileExt,
    sync::{Arc, LazyLock, Mutex, Weak},
};

use futures_util::{StreamExt, stream};
use rustix::fs::{MemfdFlags, memfd_create};
use tokio::sync::{Semaphore, watch};

use crate::base::{ByteStream, Digest, Error, Result, blocking, durable::check_space, read_cached};

/// With less free room than this in the temporary folder, answers are kept in memory.
const ROOM: u64 = 1 << 30;

/// Held only while an answer is being made. There are more than cores, so that small ones get past large ones.
static MAKING: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(4 * rayon::current_num_threads().min(8)));

#[derive(Default)]
pub(super) struct Spools(Mutex<HashMap<Digest, Weak<Spool>>>);

struct Spool {
    file: Arc<File>,
    progress: watch::Receiver<Progress>,
}

#[derive(Clone, Default)]
struct Progress {
    length: u64,
    end: Option<Result<()>>,
}

impl Spools {
    /// What `make` writes. It is not called if an answer with that key is still being read.
    pub(super) fn stream(
        &self,
        key: Digest,
        chunk_size: usize,
        make: impl FnOnce(&mut dyn Write) -> Result<()> + Send + 'static,
    ) -> Result<ByteStream> {
        let mut spools = self.0.lock().unwrap();
        let is_sound = |spool: &Arc<Spool>| !matches!(spool.progress.borrow().end, Some(Err(_)));
        let spool = match spools.get(&key).and_then(Weak::upgrade).filter(is_sound) {
            Some(spool) => spool,
            None => {
                let spool = Spool::start(make)?;
                spools.retain(|_, spool| spool.strong_count() > 0);
                spools.insert(key, Arc::downgrade(&spool));
                spool
            }
        };
        Ok(stream::try_unfold((spool, 0), move |(spool, at)| spool.read(at, chunk_size)).boxed())
    }
}

impl Spool {
    fn start(make: impl FnOnce(&mut dyn Write) -> Result<()> + Send + 'static) -> Result<Arc<Self>> {
        let on_disk = check_space(&std::env::temp_dir(), ROOM).ok().and_then(|()| tempfile::tempfile().ok());
        let file = Arc::new(match on_disk {
            Some(file) => file,
            None => memfd_create("stowage", MemfdFlags::CLOEXEC).map_err(io::Error::from)?.into(),
        });
        let (sender, progress) = watch::channel(Progress::default());
        let writer = Writer { file: file.clone(), progress: sender.clone() };
        tokio::spawn(async move {
            let _turn = MAKING.acquire().await;
            if sender.is_closed() {
                return;
            }
            let end = blocking(move || {
                let mut out = BufWriter::with_capacity(64 << 10, writer);
                make(&mut out).and(out.flush().map_err(Error::from))
            });
            let end = end.await;
            sender.send_modify(|progress| progress.end = Some(end));
        });
        Ok(Arc::new(Self { file, progress }))
    }

    async fn read(self: Arc<Self>, at: u64, most: usize) -> Result<Option<(bytes::Bytes, (Arc<Self>, u64))>> {
        let mut progress = self.progress.clone();
        let progress = progress.wait_for(|it| it.length > at || it.end.is_some()).await.map(|it| it.clone());
        let Progress { length, end } = progress.map_err(Error::failed)?;
        if length == at {
            return end.transpose().map(|_| None);
        }
        let mut chunk = vec![0; (length - at).min(most as u64) as usize];
        if read_cached(&self.file, &mut chunk, Some(at)) < chunk.len() {
            let file = self.file.clone();
            chunk = blocking(move || Ok(file.read_exact_at(&mut chunk, at).map(|()| chunk)?)).await?;
        }
        let next = at + chunk.len() as u64;
        Ok(Some((chunk.into(), (self, next))))
    }
}

struct Writer {
    file: Arc<File>,
    progress: watch::Sender<Progress>,
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.progress.is_closed() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let count = (&*self.file).write(bytes)?;
        self.progress.send_modify(|progress| progress.length += count as u64);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
