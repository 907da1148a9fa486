//! The access log: one line of JSON for each request. A thread of its own writes it, so no client waits for it.

use std::{
    io::{self, Write},
    net::IpAddr,
    path::Path,
    sync::{Arc, mpsc},
};

use serde::Serialize;

use crate::base::{Counter, Error, Result};

/// Past this many waiting lines, new ones are dropped and counted.
const WAITING: usize = 8192;
const LONGEST_TEXT: usize = 1024;

/// It has no query and no header but the agent, since those may hold a secret.
#[derive(Serialize)]
pub(super) struct Line {
    pub time: String,
    pub client: IpAddr,
    pub user: Option<Arc<str>>,
    pub method: String,
    pub path: String,
    pub status: u16,
    pub bytes: u64,
    /// False if the answer was broken off.
    pub whole: bool,
    pub milliseconds: u128,
    pub agent: Option<String>,
}

pub(super) fn shortened(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST_TEXT)].to_owned()
}

enum Message {
    Line(Box<Line>),
    /// Is answered once all that came before has been written.
    Flush(mpsc::Sender<()>),
}

pub(crate) struct AccessLog {
    queue: mpsc::SyncSender<Message>,
    pub(super) dropped: Arc<Counter>,
}

impl AccessLog {
    /// `-` is standard output.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        append(path, b"").map_err(Error::input)?;
        let ((queue, messages), dropped) = (mpsc::sync_channel(WAITING), Arc::new(Counter::default()));
        let (path, counter) = (path.to_owned(), dropped.clone());
        std::thread::spawn(move || write_all(&path, &messages, &counter));
        Ok(Self { queue, dropped })
    }

    pub(super) fn add(&self, line: Line) {
        self.dropped.add(self.queue.try_send(Message::Line(Box::new(line))).is_err().into());
    }

    /// It blocks, for a second at most.
    pub(super) fn flush(&self) {
        let (done, wait) = mpsc::channel();
        if self.queue.try_send(Message::Flush(done)).is_ok() {
            let _ = wait.recv_timeout(std::time::Duration::from_secs(1));
        }
    }
}

fn write_all(path: &Path, messages: &mpsc::Receiver<Message>, dropped: &Counter) {
    let mut is_failing = false;
    while let Ok(first) = messages.recv() {
        let (mut text, mut lines, mut waiting) = (Vec::new(), 0, Vec::new());
        for message in std::iter::once(first).chain(messages.try_iter().take(WAITING)) {
            match message {
                Message::Line(line) => {
                    serde_json::to_writer(&mut text, &line).expect("every key is a string");
                    text.push(b'\n');
                    lines += 1;
                }
                Message::Flush(done) => waiting.push(done),
            }
        }
        let written = append(path, &text);
        if let Err(error) = &written {
            dropped.add(lines);
            if !is_failing {
                tracing::warn!("the access log is losing lines: {error}");
            }
        }
        is_failing = written.is_err();
        drop(waiting);
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}

/// The file is opened afresh each time, so that rotating it takes no signal.
fn append(path: &Path, text: &[u8]) -> io::Result<()> {
    if path.as_os_str() == "-" {
        return io::stdout().write_all(text);
    }
    fs_err::OpenOptions::new().create(true).append(true).open(path)?.write_all(text)
}
