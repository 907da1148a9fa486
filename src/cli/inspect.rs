//! The forms in which `stowage inspect` prints a release.

use super::{console::Console, summary};
use crate::{
    base::{Result, size, to_json},
    ops::{self, Input, Session, Status, inspect::Inspected},
    release::short_pin,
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

#[derive(clap::Args)]
pub(crate) struct Inspect {
    #[command(flatten)]
    input: Input,
    /// What to print
    #[arg(long, default_value = "text")]
    format: Format,
    /// Print the root, which is what a signature covers
    #[arg(long, conflicts_with = "format")]
    root: bool,
}

impl Inspect {
    pub(crate) fn run(self, session: &Session, console: &Console) -> Result<Status> {
        if self.root {
            console.raw(&ops::inspect::root(session, self.input)?);
            return Ok(Status::Done);
        }
        let Inspected { release, description } = ops::inspect::run(session, self.input)?;
        match self.format {
            Format::Cyclonedx => console.raw(&report::cyclonedx(&description, &release)),
            Format::Html => console.raw(report::html(&description)?.as_bytes()),
            Format::Text if console.json => console.raw(&to_json(&description)),
            Format::Text => print_text(console, &description),
        }
        Ok(Status::of_verdict(&description.verdict))
    }
}

fn print_text(console: &Console, description: &Description) {
    let column = |bytes| format!("{:>8}", size(bytes));
    console.table(description.artifacts.iter().map(|artifact| {
        let notes: String = artifact.notes.iter().map(|note| format!("; {note}")).collect();
        let name = format!("{} ({}{notes})", artifact.name, artifact.assurance.label());
        [artifact.kind.to_string(), column(artifact.size), short_pin(&artifact.pin), name]
    }));
    console.print(" ");
    console.table(description.shares.iter().map(|share| {
        [share.label.to_owned(), column(share.content), "held in".to_owned(), column(share.stored)]
    }));
    console.print(" ");
    let contents = summary::tally(&description.artifacts);
    console.print(format!("release {}: {contents}", description.release));
    console.print(format!("{}: {}, {}", description.name, description.form, size(description.size)));
    console.print(format!("signature: {}", description.signature));
    summary::left_out(console, &description.left_out);
    summary::conclude(console, &description.verdict);
}
