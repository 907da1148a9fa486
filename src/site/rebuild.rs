//! Making a site's state again, from a copy of it if one is left, and otherwise from the records of its releases.

use std::{os::unix::fs::symlink, path::Path};

use chrono::{DateTime, SecondsFormat, Utc};

use super::{
    Loaded, Locked, MARKER, Site, State, lock_marker,
    owner::Owner,
    state::{Record, generation},
    switch::numbers_of_states,
};
use crate::{
    base::{Error, Result},
    bundle::{Root, Signers, signature},
};

impl Site {
    /// `trust` replaces those whom the site remembers. With `forget_trust`, signed releases may go on without any.
    pub fn rebuild(folder: &Path, trust: Option<&Signers>, forget_trust: bool) -> Result<Self> {
        let has_content = folder.join("releases").is_dir() && folder.join("blobs").is_dir();
        if !folder.join(MARKER).exists() && !has_content {
            return Err(Error::input(format!("{} is not a site", folder.display())));
        }
        let (lock, owner) = (lock_marker(folder)?, Owner::of(folder)?);
        for link in ["current", "public"].map(|name| folder.join(name)) {
            if link.exists() && !link.is_symlink() {
                return Err(Error::input(format!("{} is a copy, where a link belongs", link.display()))
                    .hint("move it out of the site, and run this again"));
            }
        }
        owner.make_folders(&folder.join("states"))?;
        let newest = numbers_of_states(folder)?.last().copied();
        let number = generation(folder).ok().filter(|number| *number > 0).or(newest).unwrap_or(1);
        let mut state = match State::read_generation(folder, number) {
            Ok(state) => state,
            Err(error) if error.hint.is_some() => return Err(error),
            Err(_) => from_records(folder, trust, forget_trust)?,
        };
        state.generation = number;
        state.trusted = trust.map(|signers| signers.text.clone()).or(state.trusted);
        let site = Self { folder: folder.to_owned(), state: state.clone(), chosen: None, stamp: None };
        site.provenance(trust)?;

        // The old tree may hold an operator's own files, which are reached through these links.
        for (name, target) in
            [("current", format!("states/{number}")), ("public", "current/public".to_owned())]
        {
            if !folder.join(name).is_symlink() {
                symlink(target, folder.join(name))?;
            }
        }
        let mut locked = Locked { site, owner, _lock: lock };
        locked.tidy()?;
        locked.switch(state, &|_| {})?;
        Ok(locked.site)
    }
}

/// The records' dates give the order, and each stream's newest release becomes its active one. As in a load, an
/// incomplete one does not take the place of a complete one.
fn from_records(folder: &Path, trust: Option<&Signers>, forget_trust: bool) -> Result<State> {
    let mut records = Vec::new();
    for entry in fs_err::read_dir(folder.join("releases"))? {
        let entry = entry?;
        let name = entry.file_name();
        let Some(id) = name.to_str().and_then(Record::id_in) else { continue };
        match Record::read(folder, id) {
            Ok(record) => records.push((DateTime::<Utc>::from(entry.metadata()?.modified()?), record)),
            Err(error) => tracing::warn!("release {id} is left out: {error}"),
        }
    }
    if records.is_empty() {
        return Err(Error::failed(format!("{} has no release that can be read", folder.display())));
    }
    if trust.is_none() && !forget_trust && records.iter().any(|(_, record)| record.signature.is_some()) {
        return Err(Error::input("the site has signed releases, and no longer knows whom it trusted")
            .hint("name them with --trust FILE, or pass --forget-trust"));
    }
    records.sort_by_key(|(at, _)| *at);

    let mut state = State::empty();
    for (at, Record { contents, root, signature, .. }) in records {
        let (id, root) = (contents.id(), root.unwrap_or_default());
        let serial = Root::parse(root.as_bytes()).ok().and_then(|root| root.serial);
        let signature = signature::check(root.as_bytes(), signature.as_deref(), trust, at)
            .map_err(|error| error.about(format!("release {id}")))?;
        let site = Site { folder: folder.to_owned(), state: state.clone(), chosen: None, stamp: None };
        let stays_stored = site.release(&id).is_ok_and(|release| site.has_better_than(&release));
        let stream = state.stream_mut(contents.stream());
        // A copy of a site may have lost its dates, and a serial still tells which release is the newer.
        if serial >= stream.serial {
            if !stays_stored {
                stream.active.clone_from(&id);
            }
            stream.serial = serial;
            stream.mirror_key = contents.sealed.signer().map(str::to_owned).or(stream.mirror_key.take());
        }
        state.releases.push(Loaded {
            id,
            from: if root.is_empty() { "mirror" } else { "a bundle" }.to_owned(),
            at: at.to_rfc3339_opts(SecondsFormat::Secs, true),
            serial,
            signature,
            stream: contents.stream,
            anonymous: false,
        });
    }
    Ok(state)
}
