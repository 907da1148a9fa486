//! Finding the commits that references mean, with as little traffic as the server allows.

use git2::{ErrorCode, Oid};

use super::replica::Replica;
use crate::{
    base::{Error, Result},
    cache::Cache,
    kinds::{
        git::{
            object::Id,
            pins::{ReferencePin, full_names},
            transport::Remote,
        },
        listings::Refs,
    },
    net::Net,
};

/// Some servers refuse an id by breaking off, which looks like a passing fault. A wider fetch comes next anyway.
const ATTEMPTS_BY_ID: u32 = 4;
/// A shorter run of hex digits is too likely to become the name of a branch or tag to be settled for good.
const SETTLED_DIGITS: usize = 7;
pub(super) const BRANCHES_AND_TAGS: &[&str] = &["refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*"];
const WIDER: [&[&str]; 2] = [BRANCHES_AND_TAGS, &["refs/*:refs/*"]];

/// A reference, and what is known of it so far.
struct Sought<'a> {
    text: &'a str,
    name: Option<String>,
    /// `None` for an abbreviation that has not been found.
    id: Option<Oid>,
}

/// One result for each reference. Afterwards the replica holds every commit found, with its history.
pub(crate) fn find(
    net: &Net,
    cache: &Cache,
    address: &str,
    replica: &Replica,
    references: &[String],
) -> Result<Vec<Result<ReferencePin>>> {
    let mut remote = Remote::new(&replica.repository, net, address)?;
    let note = |text: &str| format!("git reference {address:?} {text}");
    let recall = |text: &String| {
        let pin = match full_id(text) {
            Some(id) => ReferencePin::of(replica.commit(id)?, None),
            None => cache.note::<ReferencePin>(&note(text))?,
        };
        let is_settled = pin.name.is_none() && is_hex(text) && text.len() >= SETTLED_DIGITS;
        let is_here = replica.commit(full_id(&pin.commit)?).is_some();
        (is_here && (is_settled || !remote.is_reachable())).then_some(pin)
    };
    let recalled: Vec<_> = references.iter().map(recall).collect();
    let open = references.iter().zip(&recalled).filter(|(_, pin)| pin.is_none());
    let open: Vec<_> = open.map(|(text, _)| &text[..]).collect();
    let fetched = match open.is_empty() {
        true => Vec::new(),
        false => fetch(&mut remote, replica, &open).unwrap_or_else(|error| vec![Err(error); open.len()]),
    };
    for (text, pin) in open.iter().zip(&fetched).filter(|(text, _)| full_id(text).is_none()) {
        pin.iter().try_for_each(|pin| cache.set_note(&note(text), pin))?;
    }
    let mut fetched = fetched.into_iter();
    Ok(recalled.into_iter().filter_map(|pin| pin.map(Ok).or_else(|| fetched.next())).collect())
}

/// Makes sure that the replica holds these objects, of any kind, with all that they lead to.
pub(super) fn hold(net: &Net, cache: &Cache, address: &str, replica: &Replica, ids: &[Id]) -> Result<()> {
    let objects = replica.repository.odb()?;
    let is_here = |id: &String| full_id(id).is_some_and(|id| objects.exists(id));
    let lacking: Vec<_> = ids.iter().map(Id::to_string).filter(|id| !is_here(id)).collect();
    for (id, found) in lacking.iter().zip(find(net, cache, address, replica, &lacking)?) {
        // What is no commit gives an error although it has arrived.
        if !is_here(id) {
            found?;
        }
    }
    Ok(())
}

fn fetch(remote: &mut Remote, replica: &Replica, references: &[&str]) -> Result<Vec<Result<ReferencePin>>> {
    let refs = replica.refs(remote)?;
    let sought: Vec<_> = references.iter().map(|text| Sought::new(text, refs)).collect();
    let lacking = || sought.iter().flatten().filter(|one| one.is_lacking(replica));
    let mut download = |refspecs: &[String], attempts| {
        replica.remember(sought.iter().flatten().filter_map(|one| one.id))?;
        remote.download(refspecs, attempts)
    };

    let tip = |one: &Sought| {
        refs.tips.iter().chain(&refs.tags).find(|(_, id)| one.id == Some(**id)).map(|(name, _)| name.clone())
    };
    let by_name: Vec<_> = lacking().filter_map(tip).collect();
    let mut trouble = if by_name.is_empty() { Ok(()) } else { download(&by_name, u32::MAX) };
    if refs.gives_by_id && trouble.is_ok() {
        let ids: Vec<_> = lacking().filter_map(|one| Some(one.id?.to_string())).collect();
        // One commit that is gone must not hide the others.
        if !ids.is_empty() && download(&ids, ATTEMPTS_BY_ID).is_err() && ids.len() > 1 {
            ids.into_iter().for_each(|id| drop(download(&[id], ATTEMPTS_BY_ID)));
        }
    }
    for patterns in WIDER {
        // An abbreviation must be unique among the branches and tags, whatever the cache happens to hold.
        let abbreviated = patterns == WIDER[0] && sought.iter().flatten().any(|one| one.id.is_none());
        if trouble.is_ok() && (abbreviated || lacking().next().is_some()) {
            trouble =
                download(&patterns.iter().map(|&pattern| pattern.to_owned()).collect::<Vec<_>>(), u32::MAX);
        }
    }
    let branches = refs.tips.iter().filter(|(name, _)| name.starts_with("refs/heads/")).map(|(_, &id)| id);
    replica.remember(sought.iter().flatten().filter_map(|one| one.id).chain(branches.take(32)))?;
    let pin = |one: Sought| one.pin(replica).map_err(|error| trouble.clone().err().unwrap_or(error));
    Ok(sought.into_iter().map(|one| pin(one?)).collect())
}

impl<'a> Sought<'a> {
    /// Names are tried in git's own order, and before abbreviations.
    fn new(text: &'a str, refs: &Refs) -> Result<Self> {
        if let Some(id) = full_id(text) {
            return Ok(Self { text, name: None, id: Some(id) });
        }
        match full_names(text).find_map(|name| Some((*refs.tips.get(&name)?, name))) {
            Some((id, name)) if name == "HEAD" => Ok(Self { text, name: refs.head.clone(), id: Some(id) }),
            Some((id, name)) => Ok(Self { text, name: Some(name), id: Some(id) }),
            None if is_hex(text) && (4..40).contains(&text.len()) => Ok(Self { text, name: None, id: None }),
            None => {
                let error =
                    Error::missing(format!("the repository has no branch, tag or ref named {text:?}"));
                let default = refs.head.as_ref().and_then(|head| head.strip_prefix("refs/heads/"));
                Err(Error { hint: default.map(|branch| format!("its default branch is {branch}")), ..error })
            }
        }
    }

    fn object<'r>(&self, replica: &'r Replica) -> Result<git2::Object<'r>, git2::Error> {
        match self.id {
            Some(id) => replica.repository.find_object(id, None),
            None => replica.repository.find_object_by_prefix(self.text, None),
        }
    }

    fn is_lacking(&self, replica: &Replica) -> bool {
        self.object(replica).is_err_and(|error| error.code() != ErrorCode::Ambiguous)
    }

    fn pin(self, replica: &Replica) -> Result<ReferencePin> {
        let text = self.text;
        let object = self.object(replica).map_err(|error| match error.code() {
            ErrorCode::NotFound => Error::missing(format!(
                "no ref of the repository leads to the commit {text}"
            ))
            .hint("its branch may have been rewritten or deleted; --remap can name a fork that has it"),
            ErrorCode::Ambiguous => Error::failed(format!("more than one object starts with {text}"))
                .hint("write all 40 digits of the commit"),
            _ => error.into(),
        })?;
        let commit = object.peel_to_commit().map_err(|_| Error::failed(format!("{text} is not a commit")))?;
        Ok(ReferencePin::of(commit.id(), self.name))
    }
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn full_id(text: &str) -> Option<Oid> {
    text.parse().ok().filter(|_| text.len() == 40)
}
