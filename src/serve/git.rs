//! Git's smart HTTP.

use std::{
    io::{self, BufWriter, Read, Write},
    sync::Arc,
};

use axum::{
    body::{Body, to_bytes},
    extract::Request,
    http::{Method, StatusCode, header::*},
    response::{IntoResponse, Response},
};
use tokio::sync::{Semaphore, mpsc};

use super::View;
use crate::{base::Result, net::header};

/// Room for some hundred thousand wants and haves.
const REQUEST_LIMIT: usize = 16 << 20;

/// A shallow or partial fetch builds its pack in memory, so only so many run at once.
static PACKING: Semaphore = Semaphore::const_new(32);

/// The repository's folder if this is a smart request for one, and whether it asks for the advertisement.
pub(crate) fn target(view: &View, path: &str, request: &Request) -> Option<(String, bool)> {
    let advertise =
        request.uri().query() == Some("service=git-upload-pack") && request.method() == Method::GET;
    let folder = match advertise {
        true => path.strip_suffix("/info/refs")?,
        false => path.strip_suffix("/git-upload-pack").filter(|_| request.method() == Method::POST)?,
    };
    // Git hosts answer with and without `.git`, and `insteadOf` passes on whichever was written.
    let spellings = [folder.to_owned(), folder.trim_end_matches(".git").to_owned(), format!("{folder}.git")];
    spellings.into_iter().find(|folder| view.web.git.contains_key(folder)).map(|folder| (folder, advertise))
}

pub(crate) async fn answer(
    view: Arc<View>,
    folder: String,
    advertise: bool,
    request: Request,
) -> Result<Response> {
    let headers = |kind| {
        [
            (CONTENT_TYPE, format!("application/x-git-upload-pack-{kind}")),
            (CACHE_CONTROL, "no-cache".to_owned()),
        ]
    };
    if advertise {
        return Ok((headers("advertisement"), view.web.git[&folder].advertisement()).into_response());
    }
    let gzipped =
        header(request.headers(), CONTENT_ENCODING).is_some_and(|encoding| encoding.ends_with("gzip"));
    let Ok(body) = to_bytes(request.into_body(), REQUEST_LIMIT).await else {
        return Ok(StatusCode::PAYLOAD_TOO_LARGE.into_response());
    };
    let turn = PACKING.acquire().await;
    let (sender, mut receiver) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        let _turn = turn;
        let work = || -> Result<()> {
            let mut plain = Vec::new();
            if gzipped {
                flate2::read::GzDecoder::new(&body[..]).take(REQUEST_LIMIT as u64).read_to_end(&mut plain)?;
            }
            let mut out = BufWriter::with_capacity(128 << 10, Pipe(sender.clone()));
            view.web.git[&folder].upload_pack(
                if gzipped { &plain } else { &body },
                &*view.content.store,
                &mut out,
            )?;
            Ok(out.flush()?)
        };
        if let Err(error) = work()
            && !sender.is_closed()
        {
            tracing::warn!("{folder}: {error}");
            let _ = sender.blocking_send(Err(error));
        }
    });
    let body = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
    Ok((headers("result"), Body::from_stream(body)).into_response())
}

/// Carries a blocking writer's bytes to the response, at the client's pace.
struct Pipe(mpsc::Sender<Result<Vec<u8>>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .blocking_send(Ok(bytes.to_vec()))
            .map(|()| bytes.len())
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
