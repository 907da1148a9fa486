//! `stowage inspect`.

use crate::{
    cli::{
        console::{Status, size},
        flags::Holder,
        holding::Holding,
        session::Session,
        summary::tally,
    },
    error::{Error, Result},
    report::{self, Description},
};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    /// A bill of materials
    Cyclonedx,
    /// One self-contained page, for whoever approves the transfer
    Html,
}

/// Show the contents, and where the bytes are
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stowage inspect site.tar.zst --format html > approval.html")]
pub struct Inspect {
    #[command(flatten)]
    holder: Holder,
    /// What to print
    #[arg(long, default_value = "text")]
    format: Format,
    /// Print the root, which is what a signature covers
    #[arg(long, conflicts_with = "format")]
    root: bool,
}

impl Inspect {
    pub fn run(&self, session: &Session) -> Result<Status> {
        let (console, holding) = (&session.console, Holding::open(&self.holder.path, &self.holder.volumes)?);
        let signature = holding.provenance(session.trusted(self.holder.trust.as_ref())?.as_ref())?;
        if self.root {
            match &holding {
                Holding::Bundle(bundle) => console.raw(&bundle.root_bytes),
                Holding::Site(site) => {
                    let none = || Error::input("the active release came from `mirror`, and has no root");
                    console.raw(site.root_of(&site.state.active)?.ok_or_else(none)?.as_bytes());
                }
            }
            return Ok(Status::Done);
        }
        let release = holding.active()?;
        let bundle = if let Holding::Bundle(bundle) = &holding { Some(&**bundle) } else { None };
        let description =
            Description::new(&self.holder.path, &release, &*holding.store(), bundle, signature)?;
        match self.format {
            Format::Cyclonedx => console.raw(&report::cyclonedx(&description, &release.lock)),
            Format::Html => console.raw(report::html(&description)?.as_bytes()),
            Format::Text if console.json => console.raw(&crate::lock::to_json(&description)),
            Format::Text => print(session, &description),
        }
        if matches!(self.format, Format::Text) && !console.json {
            session.tell_left_out(&release.lock);
            return session.conclude(&release, &*holding.store());
        }
        Ok(if description.verdict.is_complete() { Status::Done } else { Status::Incomplete })
    }
}

fn print(session: &Session, description: &Description) {
    let console = &session.console;
    console.table(description.artifacts.iter().map(|artifact| {
        let pin = crate::lock::short_pin(&artifact.pin);
        let notes: String = artifact.notes.iter().map(|note| format!("; {note}")).collect();
        let name = format!("{} ({}{notes})", artifact.name, artifact.assurance.label());
        [artifact.kind.to_owned(), format!("{:>8}", size(artifact.size)), pin, name]
    }));
    console.print(" ");
    console.table(description.shares.iter().map(|share| {
        [
            share.label.to_owned(),
            format!("{:>8}", size(share.content)),
            "held in".to_owned(),
            format!("{:>8}", size(share.stored)),
        ]
    }));
    console.print(" ");
    console.print(format!(
        "release {}: {}",
        description.release,
        tally(description.artifacts.iter().map(|it| it.kind))
    ));
    console.print(format!("{}: {}, {}", description.name, description.form, size(description.size)));
    console.print(format!("signature: {}", description.signature));
}
