//! The apt packages of a run.

use std::sync::Arc;

use futures_util::future::join_all;

use super::{Run, bundling::Event};
use crate::{
    artifact::{AptRepository, Need},
    error::Error,
    lock::{AptPin, ArchivePin, PackagePin},
    source::{Failure, apt},
};

impl Run {
    /// A set that lacks one dependency installs nothing reliably, so a failed download fails every request.
    pub(super) async fn packages(self: Arc<Self>, needs: Vec<Need>, repositories: Vec<AptRepository>) {
        let pin = match &self.options.pinned {
            _ if needs.is_empty() => None,
            Some(lock) => lock.apt.clone(),
            None => apt::resolve(&self.upstream, &repositories, &needs, &self.options.apt).await,
        };
        let section = pin.iter().flat_map(AptPin::packages).map(|(_, package)| package.blob);
        self.destination.tell(Event::Section(1, section.collect()));
        let Some(pin) = pin else { return };
        let mut downloads = Vec::new();
        for (archive, package) in pin.packages() {
            if self.destination.wants(package.blob) {
                downloads.push((package.blob.size, self.package(archive, package)));
            }
        }
        downloads.sort_by_key(|(size, _)| std::cmp::Reverse(*size));
        let (_, downloads): (Vec<_>, Vec<_>) = downloads.into_iter().unzip();
        if !join_all(downloads).await.contains(&false) {
            self.lock.lock().unwrap().apt = Some(pin);
            return;
        }
        for need in needs.iter().filter(|need| pin.requested.contains(&need.want.to_string())) {
            self.upstream.fail(Failure::of(
                need,
                Error::failed("the set of packages that it belongs to is not whole"),
            ));
        }
    }

    async fn package(&self, archive: &ArchivePin, package: &PackagePin) -> bool {
        match apt::fetch(&self.upstream, archive, package).await {
            Ok(()) => self.destination.tell(Event::Arrived(package.blob)),
            Err(error) => {
                let name = format!("{}={}", package.name, package.version);
                self.upstream.fail(Failure { kind: "package", name, place: None, error });
                return false;
            }
        }
        true
    }
}
