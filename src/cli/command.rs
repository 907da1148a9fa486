//! The list of commands, each with the one call that it makes and the printing of its result.

use std::path::Path;

use super::{
    check, console::Console, diff, doctor, generate::Generate, inspect::Inspect, push, results, summary,
};
use crate::{
    base::{Result, to_json},
    ops::{self, Session, Status},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write a stowage.yaml to start from. It never replaces a file
    #[command(after_help = "Example:\n  stowage init && stowage plan stowage.yaml")]
    Init(ops::init::Request),
    /// List what the documents name, and what is wrong with them. It uses no network
    #[command(after_help = "Example:\n  stowage plan stowage.yaml --json")]
    Plan(ops::plan::Request),
    /// Pin everything: digests, commits, checksums and sets of packages
    #[command(
        after_help = "Example:\n  stowage lock stowage.yaml\n  stowage bundle stowage.yaml --lock stowage.lock"
    )]
    Lock(ops::lock::Request),
    /// Fetch everything, and write a bundle and the rewritten documents
    #[command(
        after_help = "Example:\n  stowage bundle stowage.yaml -o shop.tar.zst\n  stowage bundle stowage.yaml -o delta.tar.zst --since shop.tar.zst --compact"
    )]
    Bundle(ops::bundle::Request),
    /// Check every byte of a bundle or a site. Every pinned reference must resolve from it alone
    #[command(
        after_help = "Example:\n  stowage verify shop.tar.zst --trust allowed_signers\n  stowage verify /srv/site --live --registry registry.site.example"
    )]
    Verify(ops::verify::Request),
    /// Say whether all that some documents use is at the mirror. It works inside the gap
    #[command(after_help = "Example:\n  kubectl get pods -A -o yaml | stowage check /srv/site -")]
    Check(ops::check::Request),
    /// Show the contents of a bundle or a site, and where the bytes are
    #[command(after_help = "Example:\n  stowage inspect shop.tar.zst --format html > approval.html")]
    Inspect(Inspect),
    /// Rewrite the documents for any address. It takes the carried ones or the site's own copies, and works inside
    /// the gap
    #[command(
        after_help = "Example:\n  stowage rewrite shop.tar.zst -o manifests --registry http://10.0.0.5:5000"
    )]
    Rewrite(ops::rewrite::Request),
    /// Upload to a registry and a git server. It says what else still has to be served
    #[command(after_help = "Example:\n  stowage push shop.tar.zst --registry harbor.site.example/mirror")]
    Push(ops::push::Request),
    /// Write everything as a plain folder, or images as one archive. The folder has a SHA256SUMS, and the archive
    /// is for ctr, k3s and docker load
    #[command(
        after_help = "Example:\n  stowage export shop.tar.zst -o scan/\n  stowage export shop.tar.zst -o images.tar --select '*/shop/*'"
    )]
    Export(ops::export::Request),
    /// Serve a bundle or a site on one port, read-only. That is images, git, charts, packages, models and files
    #[command(after_help = "Example:\n  stowage serve shop.tar.zst --listen 0.0.0.0:5000")]
    Serve(ops::serve::Request),
    /// Add a bundle or a delta to a site. That is a folder which `serve`, or any static web server, can publish
    #[command(after_help = "Example:\n  stowage load shop.tar.zst --into /srv/site --trust allowed_signers")]
    Load(ops::load::Request),
    /// List what a site has loaded, or roll it back or forward
    #[command(after_help = "Example:\n  stowage releases /srv/site --activate 3f2a")]
    Releases(ops::releases::Request),
    /// Copy from upstream to one or more registries, with no bundle
    #[command(
        after_help = "Example:\n  stowage mirror stowage.yaml --only images --registry registry.site.example"
    )]
    Mirror(ops::mirror::Request),
    /// Show what changed between two locks, bundles or sites. An upgrade is one line
    #[command(after_help = "Example:\n  stowage diff /srv/site tonight.tar.zst")]
    Diff(ops::diff::Request),
    /// Write a small file that says what a site really holds, for `bundle --since`
    #[command(after_help = "Example:\n  stowage inventory /srv/site -o site.inventory")]
    Inventory(ops::inventory::Request),
    /// Verify a bundle, then write BUNDLE.sig
    #[command(after_help = "Example:\n  stowage sign shop.tar.zst --key ~/.ssh/id_ed25519")]
    Sign(ops::sign::Request),
    /// Check documents against a kwalify schema
    #[command(after_help = "Example:\n  stowage validate resources.yaml --schema schema.yaml")]
    Validate(ops::validate::Request),
    /// Free space in the cache or in a site. It shows its plan, and deletes only with --yes
    #[command(
        after_help = "Example:\n  stowage prune --older-than 30d --max-size 200GB --yes\n  stowage prune /srv/site --keep 5 --yes"
    )]
    Prune(ops::prune::Request),
    /// Say what would stop a run. It asks each host and the target a few small questions, and writes nothing
    #[command(after_help = "Example:\n  stowage doctor stowage.yaml --registry registry.site.example")]
    Doctor(ops::doctor::Request),
    Generate(Generate),
}

impl Command {
    /// The settings file is looked for beside it.
    pub(crate) fn first_document(&self) -> Option<&Path> {
        let documents = match self {
            Self::Plan(request) => &request.documents,
            Self::Doctor(request) => &request.documents,
            Self::Lock(request) => &request.documents,
            Self::Bundle(request) => &request.documents,
            Self::Check(request) => &request.documents,
            Self::Rewrite(request) => &request.documents,
            Self::Mirror(request) => &request.documents,
            Self::Validate(request) => &request.documents,
            _ => return None,
        };
        documents.first().map(AsRef::as_ref)
    }

    /// `cli` builds the whole command line, which `generate` describes.
    pub(crate) async fn run(
        self,
        session: &Session,
        console: &Console,
        cli: fn() -> clap::Command,
    ) -> Result<Status> {
        let status = match self {
            Self::Init(request) => {
                let path = ops::init::run(request)?;
                console.record("path", path.to_string_lossy());
                console.print(format!("wrote {}", path.display()));
                Status::Done
            }
            Self::Plan(request) => {
                // A script finds the list in the JSON even if the documents cannot be read.
                console.record("artifacts", serde_json::json!([]));
                results::plan(console, ops::plan::run(session, request).await?)?
            }
            Self::Lock(request) => results::lock(console, &ops::lock::run(session, request).await?),
            Self::Bundle(request) => results::bundle(console, &ops::bundle::run(session, request).await?),
            Self::Verify(request) => results::verify(console, &ops::verify::run(session, request).await?),
            Self::Check(request) => check::print(console, ops::check::run(session, request)?)?,
            Self::Inspect(inspect) => inspect.run(session, console)?,
            Self::Rewrite(request) => results::rewrite(console, ops::rewrite::run(session, request)?),
            Self::Push(request) => push::print(console, &ops::push::run(session, request).await?),
            Self::Export(request) => results::export(console, &ops::export::run(session, request)?),
            Self::Serve(request) => {
                let listening = ops::serve::run(session, request).await?;
                let stop = console.drain_on_signal();
                results::serve(console, &listening);
                listening.serve(stop).await?;
                console.interrupt(Status::Done as i32)
            }
            Self::Load(request) => summary::conclude(console, &ops::load::run(session, request)?),
            Self::Releases(request) => {
                results::releases(console, &ops::releases::run(session, request).await?)
            }
            Self::Mirror(request) => results::mirror(console, &ops::mirror::run(session, request).await?),
            Self::Diff(request) => diff::print(console, &ops::diff::run(request)?),
            Self::Inventory(request) => {
                let output = request.output.clone();
                let inventory = ops::inventory::run(session, request)?;
                match output {
                    Some(path) => console.record("inventory", path.to_string_lossy()),
                    None => console.raw(&to_json(&inventory)),
                }
                Status::Done
            }
            Self::Sign(request) => results::sign(console, &ops::sign::run(session, request)?),
            Self::Validate(request) => results::validate(console, &ops::validate::run(session, request)?),
            Self::Prune(request) => results::prune(console, &ops::prune::run(session, request)?),
            Self::Doctor(request) => doctor::print(console, &ops::doctor::run(session, request).await?),
            Self::Generate(generate) => generate.run(console, cli())?,
        };
        Ok(status)
    }
}
