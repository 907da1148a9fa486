//! A queue with priorities, whose width halves when a host pushes back and then slowly recovers.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use tokio::sync::oneshot;

pub(crate) struct Gate {
    widest: f64,
    state: Mutex<State>,
}

struct State {
    width: f64,
    inside: usize,
    narrowed: Option<Instant>,
    tickets: u64,
    waiting: BTreeMap<(Reverse<u64>, u64), oneshot::Sender<Permit>>,
}

pub(crate) struct Permit(Arc<Gate>);

impl Gate {
    pub(crate) fn new(width: usize) -> Arc<Self> {
        let width = width.max(1) as f64;
        let state = State { width, inside: 0, narrowed: None, tickets: 0, waiting: BTreeMap::new() };
        Arc::new(Self { widest: width, state: Mutex::new(state) })
    }

    /// Highest priority first, then in order of arrival.
    pub(crate) async fn enter(self: &Arc<Self>, priority: u64) -> Permit {
        let (sender, receiver) = oneshot::channel();
        self.change(|state| {
            state.tickets += 1;
            state.waiting.insert((Reverse(priority), state.tickets), sender);
        });
        receiver.await.expect("the gate outlives those who wait at it")
    }

    /// Requests in flight are refused together, so a burst of refusals counts as one.
    pub(crate) fn narrow(self: &Arc<Self>) {
        self.change(|state| {
            if state.narrowed.is_none_or(|at| at.elapsed() > Duration::from_secs(1)) {
                state.narrowed = Some(Instant::now());
                state.width = (state.width / 2.0).max(1.0);
            }
        });
    }

    pub(crate) fn widen(self: &Arc<Self>) {
        self.change(|state| state.width = (state.width + 1.0 / state.width.sqrt()).min(self.widest));
    }

    fn change(self: &Arc<Self>, change: impl FnOnce(&mut State)) {
        let mut admitted = Vec::new();
        {
            let mut state = self.state.lock().unwrap();
            change(&mut state);
            while state.inside < state.width as usize
                && let Some((_, waiter)) = state.waiting.pop_first()
            {
                if !waiter.is_closed() {
                    state.inside += 1;
                    admitted.push(waiter);
                }
            }
        }
        // Outside the lock: a permit that nobody takes is dropped here, and that locks again.
        for waiter in admitted {
            let _ = waiter.send(Permit(self.clone()));
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.change(|state| state.inside -= 1);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn the_highest_priority_enters_first() {
        let gate = Gate::new(1);
        let first = gate.enter(0).now_or_never().unwrap();
        let (mut low, mut high) = (Box::pin(gate.enter(1)), Box::pin(gate.enter(2)));
        assert!((&mut low).now_or_never().is_none() && (&mut high).now_or_never().is_none());
        drop(first);
        let second = high.now_or_never().unwrap();
        assert!((&mut low).now_or_never().is_none());
        drop(second);
        assert!(low.now_or_never().is_some());
    }

    #[test]
    fn push_back_halves_the_width_and_success_restores_it() {
        let gate = Gate::new(4);
        let room = || std::iter::from_fn(|| gate.enter(0).now_or_never()).collect::<Vec<_>>().len();
        gate.narrow();
        gate.narrow();
        assert_eq!(room(), 2);
        (0..10).for_each(|_| gate.widen());
        assert_eq!(room(), 4);
    }
}
