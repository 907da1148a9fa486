//! What a site takes: who must have signed a release, and which serials and mirror keys may follow its own.

use super::{Loaded, Site, state::Record};
use crate::{
    base::{Error, Result},
    bundle::{Bundle, Root, Signers, signature},
    pgp::key_changed,
    release::Contents,
};

/// What the operator has said may change.
#[derive(Default)]
pub struct Overrides {
    /// Replaces those whom the site remembers.
    pub trust: Option<Signers>,
    pub rollback: bool,
    pub new_key: bool,
    /// Private content may go into `public/`.
    pub anonymous: bool,
    /// An incomplete release may take the place of a complete one.
    pub activate: bool,
}

impl Site {
    /// The `given` signers, or else those whom the site remembers.
    pub(super) fn signers(&self, given: Option<&Signers>) -> Result<Option<Signers>> {
        match given {
            Some(signers) => Ok(Some(signers.clone())),
            None => self.state.trusted.clone().map(Signers::parse).transpose(),
        }
    }

    /// Refuses a release that the site should not take. It writes nothing.
    pub(super) fn admit(
        &self,
        contents: &Contents,
        bundle: Option<&Bundle>,
        overrides: &Overrides,
    ) -> Result<Loaded> {
        let stream = self.state.stream(contents.stream()).cloned().unwrap_or_default();
        let from = bundle
            .and_then(|bundle| bundle.path.file_name())
            .map_or("mirror".into(), |name| name.to_string_lossy());
        let (root, serial) =
            bundle.map_or((&[][..], None), |bundle| (&bundle.root_bytes, bundle.root.serial));
        let signature = bundle.map(Bundle::signature).transpose()?.flatten();
        let signature = signature::check(
            root,
            signature.as_deref(),
            self.signers(overrides.trust.as_ref())?.as_ref(),
            chrono::Utc::now(),
        );
        let signature = signature.map_err(|error| error.about(&from))?;
        if let Some(highest) = stream.serial.filter(|highest| serial < Some(*highest) && !overrides.rollback)
        {
            let own = serial.map_or("no serial".to_owned(), |serial| format!("serial {serial}"));
            return Err(Error::failed(format!("{from} has {own}, and the site has taken serial {highest}"))
                .hint("to go back on purpose, pass --rollback"));
        }
        if let Some(signer) = contents.sealed.signer()
            && let Some(known) = &stream.mirror_key
            && signer != known
            && !overrides.new_key
        {
            return Err(key_changed(signer, known));
        }
        let at = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
        Ok(Loaded {
            id: contents.id(),
            from: from.into_owned(),
            at,
            serial,
            signature,
            stream: contents.stream.clone(),
            anonymous: overrides.anonymous,
        })
    }

    /// The active release's signer. With `trusted`, every release must be signed by one of them. Without,
    /// the active one is checked against those whom the site remembers.
    pub fn provenance(&self, trusted: Option<&Signers>) -> Result<signature::Provenance> {
        for loaded in
            self.state.releases.iter().filter(|loaded| trusted.is_some() && loaded.id != self.active_id())
        {
            let hint =
                "keep its signer's key in the file, with valid-before if it is retired, or prune the release";
            self.signer_of(loaded, trusted).map_err(|error| error.hint(hint))?;
        }
        self.signer_of(self.state.loaded(self.active_id())?, self.signers(trusted)?.as_ref())
    }

    /// A key counts if it was valid when the release was loaded, so that a site outlives its keys.
    fn signer_of(&self, loaded: &Loaded, trusted: Option<&Signers>) -> Result<signature::Provenance> {
        let check = || {
            let Record { root, signature, contents, .. } = Record::read(&self.folder, &loaded.id)?;
            let (root, at) = (root.unwrap_or_default(), loaded.at.parse().map_err(Error::failed)?);
            let provenance = signature::check(root.as_bytes(), signature.as_deref(), trusted, at)?;
            if trusted.is_some() && Root::parse(root.as_bytes())?.contents != contents {
                return Err(Error::failed("it is not what was signed"));
            }
            Ok(provenance)
        };
        check().map_err(|error| error.about(format!("release {} of {}", loaded.id, self.folder.display())))
    }
}
