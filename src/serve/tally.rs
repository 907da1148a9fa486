//! Counting what is served, and giving the counts in Prometheus's text format.

use std::{
    collections::BTreeMap,
    fmt::{Display, Write},
    pin::Pin,
    sync::Mutex,
    task::{Context, Poll, ready},
};

use axum::body::Body;
use bytes::Bytes;
use hyper::body::{Body as HttpBody, Frame, SizeHint};

/// By protocol and status.
#[derive(Default)]
pub(super) struct Tally(Mutex<BTreeMap<(&'static str, u16), Totals>>);

#[derive(Clone, Copy, Default)]
struct Totals {
    requests: u64,
    broken: u64,
    bytes: u64,
    seconds: f64,
}

impl Tally {
    pub(super) fn add(&self, protocol: &'static str, status: u16, sent: Sent, seconds: f64) {
        let mut all = self.0.lock().unwrap();
        let totals = all.entry((protocol, status)).or_default();
        totals.requests += 1;
        totals.broken += u64::from(!sent.whole);
        totals.bytes += sent.bytes;
        totals.seconds += seconds;
    }

    pub(super) fn write_to(&self, page: &mut Page) {
        let all = self.0.lock().unwrap().clone();
        let mut family = |name, help, value: fn(&Totals) -> f64| {
            let samples = all.iter().map(|((protocol, status), totals)| {
                (format!("{{protocol=\"{protocol}\",code=\"{status}\"}}"), value(totals))
            });
            page.family(name, help, samples);
        };
        family("requests_total", "Requests that were answered.", |it| it.requests as f64);
        family("broken_answers_total", "Answers that were broken off.", |it| it.broken as f64);
        family("sent_bytes_total", "Bytes of content that were sent.", |it| it.bytes as f64);
        family("request_seconds_total", "Time from each request to the end of its answer.", |it| it.seconds);
    }
}

#[derive(Default)]
pub(super) struct Page(pub String);

impl Page {
    /// Each sample is its labels, in braces, and its value.
    pub(super) fn family(
        &mut self,
        name: &str,
        help: &str,
        samples: impl Iterator<Item = (String, impl Display)>,
    ) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.0, "# HELP stowage_serve_{name} {help}\n# TYPE stowage_serve_{name} {kind}");
        for (labels, value) in samples {
            let _ = writeln!(self.0, "stowage_serve_{name}{labels} {value}");
        }
    }

    pub(super) fn single(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, help, std::iter::once((String::new(), value)));
    }
}

#[derive(Clone, Copy)]
pub(super) struct Sent {
    pub bytes: u64,
    pub whole: bool,
}

/// A body that tells of each piece as it goes out, and at its end of how much did.
pub(super) struct Counted<F: FnMut(Option<Sent>)> {
    body: Body,
    /// What its header promised, since nobody reads such a body beyond that.
    length: Option<u64>,
    sent: Sent,
    tell: F,
}

impl<F: FnMut(Option<Sent>)> Counted<F> {
    pub(super) fn new(body: Body, length: Option<u64>, tell: F) -> Self {
        Self { length, sent: Sent { bytes: 0, whole: false }, body, tell }
    }
}

impl<F: FnMut(Option<Sent>) + Unpin> HttpBody for Counted<F> {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        match &frame {
            Some(Ok(frame)) => self.sent.bytes += frame.data_ref().map_or(0, |data| data.len() as u64),
            Some(Err(_)) => {}
            None => self.sent.whole = true,
        }
        (self.tell)(None);
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl<F: FnMut(Option<Sent>)> Drop for Counted<F> {
    fn drop(&mut self) {
        self.sent.whole |= self.body.is_end_stream() || self.length == Some(self.sent.bytes);
        (self.tell)(Some(self.sent));
    }
}
