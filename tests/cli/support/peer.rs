//! Real servers, started on loopback and stopped when the test ends.

use std::{
    net::TcpStream,
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::{Duration, Instant},
};

use super::Home;

pub struct Peer(pub Child);

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A port below those that the system gives out, and that no other test in this process gets. One that is found by
/// binding it can be taken again, or be held open by a child that another thread is starting, and then seems to answer.
pub fn unused_port() -> u16 {
    static GIVEN: AtomicU32 = AtomicU32::new(0);
    let ports = std::iter::repeat_with(|| {
        let number = std::process::id().wrapping_mul(997).wrapping_add(GIVEN.fetch_add(1, Relaxed));
        20_000 + (number % 12_000) as u16
    });
    ports.take(1000).find(|port| TcpStream::connect(("127.0.0.1", *port)).is_err()).unwrap()
}

impl Peer {
    pub fn start(command: &mut Command) -> Self {
        let started = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        Self(started.unwrap_or_else(|cause| panic!("{command:?}: {cause}; run scripts/test.sh")))
    }

    /// Starts a server on the port that `command` is given, and on another if something took that one first.
    pub fn listening(command: impl Fn(u16) -> Command) -> (Self, u16) {
        for _ in 0..5 {
            let port = unused_port();
            let mut peer = Self::start(&mut command(port));
            wait_until("it listens", || TcpStream::connect(("127.0.0.1", port)).is_ok() || peer.has_ended());
            if !peer.has_ended() {
                return (peer, port);
            }
        }
        panic!("{:?} does not start", command(0));
    }

    pub fn has_ended(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }
}

/// Debian's `docker-registry`.
pub struct Registry {
    /// `127.0.0.1:PORT`.
    pub host: String,
    /// Holds `config.yml` and `storage/`.
    pub home: Home,
    _peer: Peer,
}

impl Registry {
    pub fn start() -> Self {
        Self::with(Home::new(), "", "")
    }

    /// `http` and `top` are more lines for those levels of its configuration.
    pub fn with(home: Home, http: &str, top: &str) -> Self {
        let (peer, port) = Peer::listening(|port| {
            let storage = "storage: {filesystem: {rootdirectory: storage}, delete: {enabled: true}}";
            let old = "compatibility: {schema1: {enabled: true}}\nvalidation: {disabled: true}";
            home.write(
                "config.yml",
                format!("version: 0.1\n{storage}\n{old}\nhttp:\n  addr: 127.0.0.1:{port}\n{http}\n{top}\n"),
            );
            home.command("docker-registry serve config.yml")
        });
        Self { host: format!("127.0.0.1:{port}"), home, _peer: peer }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}/v2/{path}", self.host)
    }
}
