//! Pins everything that the documents name, and writes the lock.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{
    fetch::Prepared, fetch_settings::FetchSettings, partial, read_settings::ReadSettings, session::Session,
    status::Status,
};
use crate::{
    base::{
        Error, Result, count,
        durable::{self, Author},
    },
    bundle::read_json,
    fetch::Destination,
    kinds::Target,
    release::Lock,
    setting::settings,
};

settings! {
    pub struct Request {
        /// Files, folders of documents, or - for standard input
        #[arg(value_name = "DOC")]
        pub documents: Vec<PathBuf> => flag_only,
        /// Where to write the lock
        #[arg(short, long, value_name = "FILE", default_value = "stowage.lock")]
        pub output: PathBuf => flag_only,
        #[command(flatten)]
        pub reading: ReadSettings => group,
        #[command(flatten)]
        pub fetching: FetchSettings => group,
    }
}

pub struct Locked {
    pub status: Status,
    pub lock: Lock,
    pub path: PathBuf,
    /// It differs from `path` when an incomplete lock went beside a complete one.
    pub asked: PathBuf,
}

pub async fn run(session: &Session, request: Request) -> Result<Locked> {
    // The file's `lock` is what the other commands read. This one is there to renew it, so without `--update`
    // only the flag counts.
    let lock_flag = request.fetching.lock.clone();
    let mut request = session.with_file(request)?;
    if request.fetching.update.is_empty() {
        request.fetching.lock = lock_flag;
    }

    let prepared =
        Prepared::new(session, &request.documents, &request.reading, &request.fetching, None).await?;
    let guard = session.guard(&prepared.inputs);
    let claim = |path: &Path| guard.claim(path, "a lock", || Author::stowage_if(lock_at(path).is_some()));
    claim(&request.output)?;
    if request.fetching.keep_going {
        claim(&place(&request.output, true))?;
    }
    // Overrides serve any address, so they are proven with the usual one.
    let target = Target { naming: prepared.job.options.naming, ..Target::default() };
    let gathered = prepared.job.gather(Destination::new(false, Vec::new()), &target).await;
    let status = prepared.judge(session, &gathered, "no lock was written")?;
    let path = place(&request.output, gathered.lock.is_incomplete());
    claim(&path)?;
    if !request.fetching.update.is_empty() {
        check_pins_stay(&path, &gathered.lock)?;
    }
    durable::write(&path, &gathered.lock.to_bytes())?;
    Ok(Locked { status, lock: gathered.lock, path, asked: request.output })
}

/// `--update` keeps pins, so `--only` and `--skip` must not take any out of the lock that is written over.
fn check_pins_stay(path: &Path, lock: &Lock) -> Result<()> {
    let held = BTreeSet::from_iter(lock_at(path).into_iter().flat_map(|earlier| earlier.pins.held()));
    let lost: Vec<_> =
        lock.left_out.iter().filter(|left| left.is_by_flag() && held.contains(&left.name)).collect();
    let Some(first) = lost.first() else { return Ok(()) };
    let message = format!(
        "--only and --skip would take {} out of {}, such as that of {}; no lock was written",
        count(lost.len(), "pin"),
        path.display(),
        first.name
    );
    Err(Error::input(message)
        .hint("choose what to refresh with --update GLOB; to drop pins, write another lock with -o"))
}

fn lock_at(path: &Path) -> Option<Lock> {
    let bytes = read_json(path).ok().flatten()?;
    Lock::parse(&bytes).ok()
}

/// An incomplete lock goes beside a complete one.
fn place(asked: &Path, incomplete: bool) -> PathBuf {
    let mut path = asked.to_owned();
    while incomplete && lock_at(&path).is_some_and(|earlier| !earlier.is_incomplete()) {
        path = partial::file_name(&path);
    }
    path
}
