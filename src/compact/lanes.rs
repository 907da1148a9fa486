//! Runs many streams on every core. Each is read in order and written in order, with parallel work between.
//!
//! A thread keeps to one stream while any is unstarted, then helps with the others. It holds one item at a
//! time, so memory depends on the number of threads alone.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Condvar, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
};

use crate::base::{Error, Result};

pub(crate) trait Streams: Sync {
    type Source: Send;
    type Sink: Send;
    type Input;
    type Output;

    fn start(&self, stream: usize) -> Result<(Self::Source, Self::Sink)>;
    fn read(&self, source: &mut Self::Source) -> Result<Option<Self::Input>>;
    fn work(&self, input: Self::Input) -> Result<Self::Output>;
    fn write(&self, sink: &mut Self::Sink, output: Self::Output) -> Result<()>;
    fn finish(&self, sink: Self::Sink) -> Result<()>;
}

/// Each end counts the items that have passed it, and is dropped when the stream ends.
struct Lane<S: Streams> {
    source: Mutex<(Option<S::Source>, u64)>,
    sink: Mutex<(Option<S::Sink>, u64)>,
    turn: Condvar,
}

/// A poisoned lock is still taken: the panic behind it is reported, and ends the run.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs streams `0..count`, starting them in that order, and stops at the first error.
pub(crate) fn run<S: Streams>(streams: &S, count: usize) -> Result<()> {
    let lanes: Vec<OnceLock<Option<Lane<S>>>> = (0..count).map(|_| OnceLock::new()).collect();
    let (unstarted, failure) = (AtomicUsize::new(0), OnceLock::new());
    let worker = || {
        let own = std::iter::repeat_with(|| unstarted.fetch_add(1, Ordering::Relaxed));
        let order = own.take_while(|stream| *stream < count).chain(0..count);
        for stream in order.take_while(|_| failure.get().is_none()) {
            let lane = lanes[stream].get_or_init(|| {
                let (source, sink) = attempt(&failure, || streams.start(stream))?;
                let (source, sink) = (Mutex::new((Some(source), 0)), Mutex::new((Some(sink), 0)));
                Some(Lane { source, sink, turn: Condvar::new() })
            });
            while lane.as_ref().is_some_and(|lane| lane.advance(streams, &failure)) {}
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..rayon::current_num_threads() {
            scope.spawn(worker);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// Does `step` unless the run has failed. A panic counts as a failure, or other threads would wait for ever.
fn attempt<T>(failure: &OnceLock<Error>, step: impl FnOnce() -> Result<T>) -> Option<T> {
    if failure.get().is_some() {
        return None;
    }
    let result = catch_unwind(AssertUnwindSafe(step));
    let result = result.unwrap_or_else(|_| Err(Error::failed("a compaction thread panicked")));
    result.map_err(|error| failure.set(error)).ok()
}

impl<S: Streams> Lane<S> {
    /// Takes one item all the way through, and says whether there may be more.
    fn advance(&self, streams: &S, failure: &OnceLock<Error>) -> bool {
        let (input, ticket) = {
            let (source, taken) = &mut *lock(&self.source);
            let Some(open) = source else { return false };
            let input = attempt(failure, || streams.read(open)).flatten();
            if input.is_none() {
                *source = None;
            }
            *taken += 1;
            (input, *taken - 1)
        };
        let output = input.and_then(|input| attempt(failure, || streams.work(input)));
        let waited = self.turn.wait_while(lock(&self.sink), |(_, written)| *written != ticket);
        let (sink, written) = &mut *waited.unwrap_or_else(PoisonError::into_inner);
        attempt(failure, || match output {
            Some(output) => sink.as_mut().map_or(Ok(()), |sink| streams.write(sink, output)),
            None => sink.take().map_or(Ok(()), |sink| streams.finish(sink)),
        });
        *written += 1;
        self.turn.notify_all();
        true
    }
}
