//! `pylock.toml`, the standard lock file. Each package has its own marker.

use super::lock::Lock;
use crate::{families::reading::Reader, kinds::python::Entry, text::yaml::Cursor};

pub(super) fn read(reader: &mut Reader, root: &Cursor) {
    if !root.text_at("lock-version").is_some_and(|version| version.starts_with("1.")) {
        reader.error::<()>(root, "this is not version 1 of pylock.toml", "upgrade Stowage");
        return;
    }
    let mut lock = Lock::new(reader, root);
    let packages = root.each_at("packages");
    lock.choose_main_index(packages.iter().filter_map(|package| package.text_at("index")), &[]);
    for package in &packages {
        add_package(&mut lock, package);
    }
    lock.finish();
}

fn add_package(lock: &mut Lock, package: &Cursor) -> Option<()> {
    let mut want = lock.want(package)?;
    let marker = lock.marker(package.at("marker"))?;
    let source = if let Some(vcs) = package.at("vcs") {
        let Some(url) = vcs.at("url").filter(|_| vcs.text_at("type") == Some("git")) else {
            return lock.reader.error(
                &vcs,
                "only git at a URL can be carried",
                "publish a wheel of the package",
            );
        };
        let commit = lock.reader.required(&vcs, "commit-id")?;
        lock.git(&url, url.text()?, commit.text())?
    } else if let Some(archive) = package.at("archive") {
        match archive.at("url") {
            Some(url) => {
                let hashes = lock.hashes(&archive);
                lock.file(&url, url.text()?, hashes)?
            }
            None => lock.local_file(package),
        }
    } else if package.get("directory").is_some() {
        lock.local_project(package)
    } else {
        if let Some(index) = package.at("index") {
            want.index = lock.index(&index)?.1;
        }
        lock.links(package, &want)
    };
    lock.add(package, Entry { want, source, marker, extras: Vec::new(), dependencies: Vec::new() });
    Some(())
}
