//! `stowage releases`.

use std::path::PathBuf;

use crate::{
    cli::{console::Status, session::Session},
    error::Result,
    site::Site,
};

/// List what a site has loaded, or roll it back or forward
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stowage releases /srv/site --activate 3f2a")]
pub struct Releases {
    /// The site's folder
    site: PathBuf,
    /// Make the tags, branches and apt's current/ follow this release. The start of an id is enough
    #[arg(long, value_name = "ID")]
    activate: Option<String>,
}

impl Releases {
    pub fn run(&self, session: &Session) -> Result<Status> {
        let site = Site::open(&self.site)?;
        if let Some(id) = &self.activate {
            let mut locked = site.lock()?;
            let before = locked.site.clone();
            locked.activate(id, &session.console.progress)?;
            session.tell_switch(&before, &locked.site)?;
            return session.conclude(&locked.site.active()?, &locked.site);
        }
        session.console.record("active", &site.state.active);
        session.console.record("releases", &site.state.releases);
        session.console.table(site.state.releases.iter().map(|loaded| {
            let mark = if loaded.id == site.state.active { "*" } else { " " };
            let serial = loaded.serial.map(|serial| format!("serial {serial}")).unwrap_or_default();
            [
                format!("{mark} {}", loaded.id),
                loaded.at.clone(),
                loaded.from.clone(),
                serial,
                format!("signature when loaded: {}", loaded.signature),
            ]
        }));
        Ok(Status::Done)
    }
}
