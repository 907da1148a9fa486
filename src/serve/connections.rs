//! Accepting connections, closing those that have gone quiet, and letting the rest finish at the end.

use std::{
    collections::HashMap,
    io::{self, IoSlice},
    net::SocketAddr,
    pin::{Pin, pin},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use axum::{body::Body, extract::Request, response::Response};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, getrlimit};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until, timeout},
};

use super::tls::Tls;
use crate::base::Counter;

const MOST_CONNECTIONS: u64 = 16_384;
/// A connection's socket, the file that it is being sent, and a share of what the server needs for itself.
const FILES_FOR_EACH: u64 = 3;
/// When there is no room for a new client, one that has been quiet for this long makes way.
const QUIET_ENOUGH: Duration = Duration::from_secs(1);
/// Bounds a request's head, and what waits for a client besides one chunk.
const BUFFER: usize = 32 << 10;
/// What all connections' chunks may take together, as long as that leaves each the smallest.
const ALL_CHUNKS: usize = 32 << 20;

/// Has room for a whole cluster connecting at once. Past the usual 128, a client waits a second to try again.
pub(crate) async fn listen(address: &str) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address).await?;
    rustix::net::listen(&listener, 4096)?;
    Ok(listener)
}

/// What answers the requests.
pub(super) trait Handler: Send + Sync + 'static {
    /// What it remembers of one connection.
    type Client: Send + Sync;

    fn greet(&self, peer: SocketAddr) -> Self::Client;

    fn answer(
        self: Arc<Self>,
        client: &Self::Client,
        request: Request,
    ) -> impl Future<Output = Response> + Send;
}

pub(super) struct Connections {
    open: Mutex<HashMap<u64, Arc<Activity>>>,
    count: AtomicUsize,
    limit: usize,
    client_timeout: Duration,
    pub timed_out: Counter,
    pub displaced: Counter,
}

/// When bytes last moved on a connection.
struct Activity {
    opened: Instant,
    /// In milliseconds since then.
    last: AtomicU64,
    make_way: Notify,
}

impl Activity {
    fn last(&self) -> Instant {
        self.opened + Duration::from_millis(self.last.load(Relaxed))
    }

    fn note<T>(&self, progress: Poll<T>) -> Poll<T> {
        if progress.is_ready() {
            self.last.store(self.opened.elapsed().as_millis() as u64, Relaxed);
        }
        progress
    }

    async fn quiet_for(&self, time: Duration) {
        while self.last().elapsed() < time {
            sleep_until(self.last() + time).await;
        }
    }
}

impl Connections {
    /// `client_timeout` is how long a client may stay idle, or take nothing of an answer.
    pub(super) fn new(client_timeout: Duration) -> Self {
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self {
            open: Mutex::default(),
            count: AtomicUsize::new(0),
            limit: (files / FILES_FOR_EACH).min(MOST_CONNECTIONS) as usize,
            client_timeout,
            timed_out: Counter::default(),
            displaced: Counter::default(),
        }
    }

    pub(super) fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    /// A stalled client keeps a chunk in memory, so chunks shrink as clients multiply.
    pub(super) fn chunk_size(&self) -> usize {
        (ALL_CHUNKS / self.count().max(1)).next_power_of_two().clamp(16 << 10, 128 << 10)
    }

    /// Serves until `stop`, then closes the port and gives the requests in progress up to `drain` to finish.
    pub(super) async fn run(
        self: Arc<Self>,
        listener: TcpListener,
        tls: Option<Arc<Tls>>,
        handler: Arc<impl Handler>,
        stop: impl Future<Output = ()>,
        drain: Duration,
    ) {
        let (stopping, mut stop) = (watch::Sender::new(false), pin!(stop));
        for number in 0.. {
            let (socket, peer) = tokio::select! {
                () = &mut stop => break,
                accepted = self.accept(&listener) => accepted,
            };
            let activity =
                Arc::new(Activity { opened: Instant::now(), last: 0.into(), make_way: Notify::new() });
            self.open.lock().unwrap().insert(number, activity.clone());
            self.count.fetch_add(1, Relaxed);
            let place = Place { connections: self.clone(), number };
            let socket = Watched { socket, activity: activity.clone() };
            let work =
                self.clone().converse(socket, peer, tls.clone(), handler.clone(), stopping.subscribe());
            tokio::spawn(async move {
                let connections = &place.connections;
                tokio::select! {
                    () = work => {}
                    () = activity.quiet_for(connections.client_timeout) => connections.timed_out.add(1),
                    () = activity.make_way.notified() => connections.displaced.add(1),
                }
            });
        }
        drop(listener);
        stopping.send_replace(true);
        if timeout(drain, stopping.closed()).await.is_err() {
            tracing::warn!("stopped with {} still open", crate::base::count(self.count(), "connection"));
        }
    }

    async fn accept(&self, listener: &TcpListener) -> (TcpStream, SocketAddr) {
        loop {
            if self.count() >= self.limit {
                if !self.displace_one() {
                    sleep(Duration::from_millis(20)).await;
                    continue;
                }
                tokio::task::yield_now().await;
            }
            match listener.accept().await {
                Ok((socket, peer)) => {
                    let _ = socket.set_nodelay(true);
                    // Otherwise megabytes are read, hashed and queued for each client that has stalled.
                    let _ =
                        socket2::SockRef::from(&socket).set_tcp_notsent_lowat(4 * self.chunk_size() as u32);
                    return (socket, peer);
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // Most likely the files have run out.
                Err(error) => {
                    tracing::debug!("a connection could not be accepted: {error}");
                    self.displace_one();
                    sleep(Duration::from_millis(20)).await;
                }
            }
        }
    }

    /// Closes the connection that has been quiet the longest, if that is long enough.
    fn displace_one(&self) -> bool {
        let mut open = self.open.lock().unwrap();
        let quietest = open.iter().map(|(number, activity)| (activity.last(), *number)).min();
        let Some((_, number)) = quietest.filter(|(last, _)| last.elapsed() >= QUIET_ENOUGH) else {
            return false;
        };
        open.remove(&number).inspect(|activity| activity.make_way.notify_one()).is_some()
    }

    async fn converse(
        self: Arc<Self>,
        socket: Watched,
        peer: SocketAddr,
        tls: Option<Arc<Tls>>,
        handler: Arc<impl Handler>,
        mut stopping: watch::Receiver<bool>,
    ) {
        let Some(tls) = tls else { return self.speak_http(socket, peer, handler, stopping).await };
        let handshake = tokio::select! {
            handshake = Box::pin(timeout(self.client_timeout, tls.acceptor().accept(socket))) => handshake,
            _ = stopping.wait_for(|stopping| *stopping) => return,
        };
        if let Ok(Ok(mut socket)) = handshake {
            socket.get_mut().1.set_buffer_limit(Some(self.chunk_size().min(64 << 10)));
            self.speak_http(Box::new(socket), peer, handler, stopping).await;
        }
    }

    async fn speak_http(
        &self,
        socket: impl AsyncRead + AsyncWrite + Unpin + Send,
        peer: SocketAddr,
        handler: Arc<impl Handler>,
        mut stopping: watch::Receiver<bool>,
    ) {
        let client = handler.greet(peer);
        let service = service_fn(|request: Request<hyper::body::Incoming>| {
            let answer = Box::pin(handler.clone().answer(&client, request.map(Body::new)));
            async { Ok::<_, io::Error>(answer.await) }
        });
        let mut builder = http1::Builder::new();
        // A head that comes a byte at a time never leaves the connection quiet.
        builder.timer(TokioTimer::new()).header_read_timeout(self.client_timeout).max_buf_size(BUFFER);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service));
        tokio::select! {
            ended = &mut connection => {
                self.timed_out.add(ended.is_err_and(|error| error.is_timeout()).into());
                return;
            }
            _ = stopping.wait_for(|stopping| *stopping) => {}
        }
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

/// A connection's place among the open ones, which it gives up however its task ends.
struct Place {
    connections: Arc<Connections>,
    number: u64,
}

impl Drop for Place {
    fn drop(&mut self) {
        self.connections.open.lock().unwrap().remove(&self.number);
        self.connections.count.fetch_sub(1, Relaxed);
    }
}

/// A socket that notes its activity.
struct Watched {
    socket: TcpStream,
    activity: Arc<Activity>,
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let progress = Pin::new(&mut self.socket).poll_read(context, buffer);
        self.activity.note(progress)
    }
}

impl AsyncWrite for Watched {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let progress = Pin::new(&mut self.socket).poll_write_vectored(context, slices);
        self.activity.note(progress)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
