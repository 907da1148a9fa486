//! Handing work to other threads.

use futures_util::future::join_all;

use super::error::{Error, Result};

/// Runs hashing, compression, git2 or file work off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::failed)?
}

/// Runs one task for each item, on all cores, and gives their results in order.
pub(crate) async fn on_all_cores<I, T, F>(items: impl IntoIterator<Item = I>, work: impl Fn(I) -> F) -> Vec<T>
where
    T: Send + 'static,
    F: Future<Output = T> + Send + 'static,
{
    let done = join_all(items.into_iter().map(|item| tokio::spawn(work(item)))).await;
    done.into_iter()
        .map(|task| task.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic())))
        .collect()
}
