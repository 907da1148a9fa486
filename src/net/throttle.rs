//! Spacing the requests to a host that limits their rate.

use std::{
    collections::HashSet,
    sync::Mutex,
    time::{Duration, Instant},
};

use super::Request;
use crate::base::Digest;

const SHORTEST_GAP: Duration = Duration::from_millis(10);
const LONGEST_GAP: Duration = Duration::from_secs(10);

/// The gap between requests doubles with each refusal, and shrinks a little with each success.
pub(super) struct Throttle {
    /// How long a host may refuse, with nothing new served, and still count as serving.
    patience: Duration,
    state: Mutex<State>,
    /// When the last request was let go.
    turn: tokio::sync::Mutex<Instant>,
}

#[derive(Default)]
struct State {
    gap: Duration,
    widened: Option<Instant>,
    paused_until: Option<Instant>,
    /// Only something new is progress. A token or an upload session can be had again without end.
    served: HashSet<Digest>,
    refusing_since: Option<Instant>,
}

impl Throttle {
    pub(super) fn new(patience: Duration) -> Self {
        Self { patience, state: Mutex::default(), turn: Instant::now().into() }
    }

    /// Waits until a request may go, and gives that time.
    pub(super) async fn wait(&self) -> Instant {
        let mut last = self.turn.lock().await;
        loop {
            let due = self.due_after(*last);
            if due <= Instant::now() {
                *last = Instant::now();
                return *last;
            }
            tokio::time::sleep_until(due.into()).await;
        }
    }

    fn due_after(&self, last: Instant) -> Instant {
        let state = self.state.lock().unwrap();
        let gap = if self.is_serving(&state) { state.gap } else { Duration::ZERO };
        state.paused_until.unwrap_or(last).max(last + gap)
    }

    fn is_serving(&self, state: &State) -> bool {
        !state.served.is_empty() && state.refusing_since.is_none_or(|since| since.elapsed() < self.patience)
    }

    /// `delivered` is the request, if its answer was more than a step on the way.
    pub(super) fn answered(&self, delivered: Option<&Request>) {
        let mut state = self.state.lock().unwrap();
        state.gap = if state.gap < SHORTEST_GAP { Duration::ZERO } else { state.gap.mul_f64(0.8) };
        let name = |request: &Request| Digest::of(format!("{} {}", request.method, request.url).as_bytes());
        if delivered.is_some_and(|request| state.served.insert(name(request))) {
            state.refusing_since = None;
        }
    }

    /// Notes a 429 for a request that went at `sent`. True if the host is still serving, so that it is worth
    /// sending again however often that has failed.
    pub(super) fn refused(&self, sent: Instant, retry_after: Option<Duration>) -> bool {
        let (mut state, now) = (self.state.lock().unwrap(), Instant::now());
        state.refusing_since.get_or_insert(now);
        match retry_after.filter(|wait| !wait.is_zero()) {
            Some(wait) => state.paused_until = state.paused_until.max(Some(now + wait)),
            // Requests in flight are refused together, and count as one.
            None if state.widened.is_some_and(|at| sent < at) => {}
            None => {
                state.gap = (state.gap * 2).clamp(SHORTEST_GAP * 2, LONGEST_GAP);
                state.widened = Some(now);
            }
        }
        self.is_serving(&state)
    }
}
