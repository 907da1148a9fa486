//! The transports that keep a connection open: the user's `ssh` program, and `git://`.

use std::{
    io::{self, Read, Seek, Write},
    process::Stdio,
    time::Instant,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    process::{Child, Command},
    runtime::Handle,
};

use super::{Stream, address::Endpoint};
use crate::{
    base::{Error, Result},
    kinds::git::packet,
    net::{Net, Pace},
};

const DAEMON_PORT: u16 = 9418;

pub(crate) struct Duplex {
    net: Net,
    input: Box<dyn AsyncRead + Send + Unpin>,
    output: Box<dyn AsyncWrite + Send + Unpin>,
    /// The program, which ends when it is dropped, and the file that takes its messages.
    ssh: Option<(Child, std::fs::File)>,
    answered: bool,
    pace: Pace,
}

impl Duplex {
    /// Runs `program` on the server, with the path and then `more` as its arguments.
    pub(crate) fn ssh(net: &Net, endpoint: &Endpoint, program: &str, more: &str) -> Result<Self> {
        let Endpoint { user, host, port, path } = endpoint;
        let setting = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let mut command = match setting("GIT_SSH_COMMAND") {
            Some(mut line) => {
                line.push(" \"$@\"");
                let mut shell = Command::new("sh");
                shell.arg("-c").arg(line).arg("ssh");
                shell
            }
            None => Command::new(setting("GIT_SSH").unwrap_or_else(|| "ssh".into())),
        };
        command.args(["-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=yes"]);
        if let Some(port) = port {
            command.args(["-p", &port.to_string()]);
        }
        command.arg(user.as_ref().map_or_else(|| host.clone(), |user| format!("{user}@{host}")));
        // The server gives this to a shell.
        command.arg(format!("{program} '{}'{more}", path.replace('\'', r"'\''").replace('!', r"'\!'")));
        let messages = tempfile::tempfile()?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(messages.try_clone()?);
        let spawned = command.env_remove("GIT_PROTOCOL").kill_on_drop(true).spawn();
        let mut child = spawned.map_err(|cause| Error::failed(format!("cannot run ssh: {cause}")))?;
        let (input, output) = child.stdout.take().zip(child.stdin.take()).expect("both are piped");
        let (input, output) = (Box::new(input), Box::new(output));
        Ok(Self {
            net: net.clone(),
            input,
            output,
            ssh: Some((child, messages)),
            answered: false,
            pace: Pace::new(net),
        })
    }

    pub(crate) fn daemon(net: &Net, Endpoint { host, port, path, .. }: &Endpoint) -> Result<Self> {
        let port = port.unwrap_or(DAEMON_PORT);
        let stream = with_timeout(net, TcpStream::connect((&host[..], port)))
            .map_err(|cause| Error::failed(format!("cannot reach {host}:{port}: {cause}")))?;
        let (input, output) = stream.into_split();
        let (input, output) = (Box::new(input), Box::new(output));
        let mut duplex =
            Self { net: net.clone(), input, output, ssh: None, answered: false, pace: Pace::new(net) };
        duplex.write_all(&packet::text(&format!("git-upload-pack {path}\0host={host}\0")))?;
        Ok(duplex)
    }

    /// Why ssh ended before the server had said anything.
    fn refusal(&mut self) -> Option<Error> {
        let (_, file) = self.ssh.as_mut().filter(|_| !self.answered)?;
        let mut messages = Vec::new();
        file.rewind().and_then(|()| file.take(4096).read_to_end(&mut messages)).ok()?;
        let messages = String::from_utf8_lossy(&messages);
        let message = format!("ssh failed: {}", messages.split_whitespace().collect::<Vec<_>>().join(" "));
        // A busy sshd drops connections before it greets them.
        Some(if ["exchange_identification", "Connection reset"].iter().any(|sign| message.contains(sign)) {
            Error::transient(message)
        } else {
            Error::failed(message).hint("ssh cannot ask questions here: the host must be in known_hosts, and the key in an agent or without a passphrase")
        })
    }
}

fn with_timeout<T>(net: &Net, step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let idle = net.settings().idle_timeout;
    match Handle::current().block_on(tokio::time::timeout(idle, step)) {
        Ok(result) => result.map_err(|cause| Error::transient(cause).into()),
        Err(_) => {
            Err(Error::transient(format!("the server sent nothing for {} seconds", idle.as_secs())).into())
        }
    }
}

impl Stream for Duplex {
    fn excuse(&mut self) {
        self.pace.excuse();
    }
}

impl Read for Duplex {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let asked = Instant::now();
        let count = with_timeout(&self.net, self.input.read(buffer))?;
        self.net.progress().downloaded.add(count as u64);
        self.pace.arrived(asked);
        if count > 0 && self.pace.trickles() {
            return Err(self.pace.error("the git server").into());
        }
        self.answered |= count > 0;
        self.refusal().map_or(Ok(count), |error| Err(error.into()))
    }
}

impl Write for Duplex {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        with_timeout(&self.net, self.output.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        with_timeout(&self.net, self.output.flush())
    }
}
