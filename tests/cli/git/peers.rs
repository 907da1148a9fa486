//! An upstream repository behind `git http-backend`, and a mirror that fetches from it.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, Mutex},
};

use stowage::{
    artifact::{Need, Want},
    cache::Cache,
    catalog::GitPack,
    lock::GitPin,
    net::{Net, NetSettings},
    source::{Upstream, git},
};
use tempfile::TempDir;

/// Git, with none of the user's settings, and strict about what it receives. `line` is split at spaces.
pub fn git_command(folder: &Path, line: &str) -> Command {
    let mut command = Command::new("git");
    command.current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    for setting in ["user.name=Test", "user.email=test@mail.example", "transfer.fsckObjects=true"] {
        command.args(["-c", setting]);
    }
    command.args(line.split(' '));
    command
}

pub fn git(folder: &Path, line: &str) -> String {
    let output = git_command(folder, line).output().unwrap();
    assert!(output.status.success(), "git {line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

pub struct Asked {
    pub method: String,
    pub target: String,
    pub headers: Vec<String>,
    pub body: Vec<u8>,
}

/// The whole of an HTTP answer.
pub fn answer(status: &str, header: &str, body: &[u8]) -> Vec<u8> {
    let head =
        format!("HTTP/1.1 {status}\r\n{header}\r\nContent-Length: {}\r\nConnection: close", body.len());
    [head.as_bytes(), b"\r\n\r\n", body].concat()
}

/// Gives each connection to `handle`, and returns the address.
pub fn listen(mut handle: impl FnMut(TcpStream) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(|stream| handle(stream.unwrap())));
    address
}

pub fn web_server(mut handle: impl FnMut(&Asked) -> Vec<u8> + Send + 'static) -> String {
    let address = listen(move |mut stream| {
        let mut input = BufReader::new(&stream);
        let lines = input.by_ref().lines().map_while(Result::ok);
        let headers: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let mut words = headers.iter().flat_map(|line| line.split(' ')).map(str::to_owned);
        let (Some(method), Some(target)) = (words.next(), words.next()) else { return };
        let lower = headers.iter().map(|line| line.to_lowercase()).collect::<Vec<_>>();
        let length = lower.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let (mut raw, mut body) = (input.take(length.unwrap_or(0)), Vec::new());
        match lower.contains(&"content-encoding: gzip".to_owned()) {
            true => flate2::read::GzDecoder::new(raw).read_to_end(&mut body).unwrap(),
            false => raw.read_to_end(&mut body).unwrap(),
        };
        let _ = stream.write_all(&handle(&Asked { method, target, headers, body }));
    });
    format!("http://{address}")
}

pub struct Source {
    folder: TempDir,
    pub url: String,
    /// The method of each request, and the size of its answer.
    requests: Arc<Mutex<Vec<(String, usize)>>>,
}

impl Source {
    pub fn new() -> Self {
        Self::behind(|_, answer| answer)
    }

    /// `front` may change each of the server's answers.
    pub fn behind(mut front: impl FnMut(&Asked, Vec<u8>) -> Vec<u8> + Send + 'static) -> Self {
        let (folder, requests) = (TempDir::new().unwrap(), Arc::new(Mutex::new(Vec::new())));
        git(folder.path(), "init -q -b master charts");
        let (root, log) = (folder.path().to_owned(), requests.clone());
        let url = web_server(move |asked| {
            let answer = front(asked, http_backend(&root, asked));
            log.lock().unwrap().push((asked.method.clone(), answer.len()));
            answer
        });
        Self { folder, url: url + "/charts", requests }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("charts")
    }

    pub fn git(&self, line: &str) -> String {
        git(&self.path(), line)
    }

    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        for (name, text) in files {
            let path = self.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        self.git("add -A");
        self.git("commit -q --allow-empty -m Change");
        self.git("rev-parse HEAD")
    }

    /// Commits that each add a line to two files, the oldest first.
    pub fn grow(&self, count: usize) -> Vec<String> {
        let mut text = fs::read_to_string(self.path().join("chart/notes")).unwrap_or_default();
        let commit = |_| {
            text += &format!("{}\n", stowage::artifact::Digest::of(text.as_bytes()));
            self.commit(&[("chart/notes", &text), ("doc/notes", &text.to_uppercase())])
        };
        (0..count).map(commit).collect()
    }

    /// Those since the last call.
    pub fn requests(&self) -> Vec<(String, usize)> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn http_backend(root: &Path, asked: &Asked) -> Vec<u8> {
    let (path, query) = asked.target.split_once('?').unwrap_or((&asked.target, ""));
    let mut backend = git_command(root, "http-backend")
        .env("GIT_PROJECT_ROOT", root)
        .envs([("GIT_HTTP_EXPORT_ALL", "1"), ("REQUEST_METHOD", &asked.method), ("PATH_INFO", path)])
        .envs([("QUERY_STRING", query), ("CONTENT_TYPE", "application/x-git-upload-pack-request")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let _ = backend.stdin.take().unwrap().write_all(&asked.body);
    let output = backend.wait_with_output().unwrap().stdout;
    let end = memchr::memmem::find(&output, b"\r\n\r\n").unwrap();
    let head = str::from_utf8(&output[..end]).unwrap();
    let status = head.lines().find_map(|line| line.strip_prefix("Status: "));
    answer(status.unwrap_or("200 OK"), head, &output[end + 4..])
}

pub fn needs(location: &str, references: &[&str]) -> Vec<Need> {
    let want = |reference: &str| Want::Git { location: location.to_owned(), reference: reference.to_owned() };
    references.iter().map(|reference| Need::new(want(reference))).collect()
}

pub type Release = (GitPin, GitPack);

pub struct Mirror {
    pub upstream: Upstream,
    pub folder: TempDir,
}

impl Mirror {
    pub fn new() -> Self {
        Self::open(TempDir::new().unwrap(), false)
    }

    /// Another run with the same cache.
    pub fn again(self, offline: bool) -> Self {
        Self::open(self.folder, offline)
    }

    fn open(folder: TempDir, offline: bool) -> Self {
        let net = Net::new(NetSettings { offline, ..NetSettings::default() }, Arc::default());
        Self { upstream: Upstream::new(net, Cache::open(folder.path()).unwrap(), Vec::new()), folder }
    }

    pub async fn resolve(&self, location: &str, references: &[&str]) -> GitPin {
        git::resolve(&self.upstream, location, &needs(location, references), None, false).await
    }

    pub async fn release(&self, location: &str, references: &[&str], base: Option<&GitPin>) -> Release {
        let pin = self.resolve(location, references).await;
        assert_eq!(self.failures(), "");
        let pack = git::pack(&self.upstream, location, &pin, base).await.unwrap();
        (pin, pack)
    }

    /// Those since the last call, one to a line.
    pub fn failures(&self) -> String {
        let failures = self.upstream.take_failures().into_iter();
        failures.map(|failure| format!("{} {}: {}\n", failure.kind, failure.name, failure.error)).collect()
    }
}
