//! `stowage rewrite`.

use std::path::PathBuf;

use crate::{
    artifact::Problem,
    cli::{
        console::Status,
        flags::{Addresses, Holder, Reading},
        holding::Holding,
        outputs::{Inputs, Rewriter},
        session::Session,
    },
    document::{Carried, Documents, Settings},
    error::Result,
    layout::RegistryAddress,
};

/// Rewrite the carried documents, or the site's own copies, for any address. It works inside the gap
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  stowage rewrite site.tar.zst -o manifests --registry http://10.0.0.5:5000"
)]
pub struct Rewrite {
    #[command(flatten)]
    holder: Holder,
    /// Documents to rewrite instead of those that were carried
    #[arg(value_name = "DOC")]
    pub documents: Vec<PathBuf>,
    /// Where to write them
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Add digests to tags
    #[arg(long)]
    pin: bool,
    /// The registry that the documents were last rewritten for, unless their names are full ones
    #[arg(long, value_name = "HOST[/PREFIX]")]
    from: Option<RegistryAddress>,
    /// A site's release [default: the active one]
    #[arg(long, value_name = "ID")]
    release: Option<String>,
    #[command(flatten)]
    addresses: Addresses,
    #[command(flatten)]
    reading: Reading,
}

impl Rewrite {
    pub fn run(&self, session: &Session) -> Result<Status> {
        let (holding, _) = session.open(&self.holder)?;
        let release = match (&holding, &self.release) {
            (Holding::Site(site), Some(id)) => site.release(&site.state.loaded(id)?.id)?,
            (_, Some(_)) => return Err(crate::error::Error::input("--release goes with a site")),
            _ => holding.active()?,
        };
        let (store, contents) = (holding.store(), &release.contents);
        let documents = contents.documents.iter().map(|(path, blob)| Ok((path.clone(), store.read(*blob)?)));
        let mut carried =
            Carried { documents: documents.collect::<Result<_>>()?, reading: contents.reading.clone() };
        carried.restore_imports(|url| store.read(release.lock.files.get(url)?.blob).ok())?;
        let documents = match &self.documents[..] {
            [] => Documents::from_carried(&carried)?,
            own => {
                // Nothing is bundled here, so there is nothing to withhold.
                let settings = Settings { carry_secrets: true, ..session.reading(&self.reading)? };
                Documents::load_like(own, &settings, &carried)?
            }
        };
        // A bundle of followed repositories has no documents, and still has node configuration.
        let mut plan = documents.plan();
        // The doubts of the carried documents are the release's own, which come last.
        let is_news = |problem: &&Problem| problem.doubt.is_none() || !self.documents.is_empty();
        let problems = plan.problems.iter().filter(|_| documents.files().next().is_some());
        session.refuse_if_wrong(problems.filter(is_news).cloned(), "nothing was written")?;
        let mut target = session.target(
            session.destination(&self.addresses)?.as_ref(),
            &self.addresses,
            contents.naming,
            self.pin,
        )?;
        target.earlier.clone_from(&self.from);
        let paths = documents.files().map(|(_, path, _)| path.to_owned()).collect();
        let rewriter =
            Rewriter { schema: session.schema(&self.reading.schema)?.map(|schema| (schema, paths)) };
        let inputs = Inputs::new(plan.inputs.iter().chain([&self.holder.path]));
        let incomplete = plan.set_aside_incomplete(&release.lock);
        let is_whole = incomplete.is_empty() && !(self.documents.is_empty() && carried.has_lost_files()?);
        rewriter.rewrite(session, &plan, &release, &target)?.write(session, &self.output, &inputs)?;
        session.console.problems(incomplete);
        let status = session.conclude(&release, &*store)?;
        Ok(if is_whole { status } else { Status::Incomplete })
    }
}
