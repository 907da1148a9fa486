//! What the other tools' manifests have in common.

use crate::{
    base::{Cause, Checksum},
    families::{
        reading::{Chart, Deployer, Reader},
        stowage::{ValuesFile, values_layer},
        writing::{Unchanged, Whole},
    },
    kinds::file,
    text::yaml::Cursor,
};

/// An earlier Stowage would read the bundle's copies as something else.
pub(super) const FEATURE: &str = "rivals";

/// A download, or a local file or folder.
pub(super) fn file(reader: &mut Reader, at: &Cursor, checksum: Option<Checksum>) -> Option<()> {
    if reader.text(at)?.contains("://") {
        reader.file(at)?.checksums.extend(checksum);
        return Some(());
    }
    let path = reader.local_path(at)?;
    let listing = reader.list_local(at, &path)?;
    if let Some(on_disk) = listing.get(&path) {
        let need = reader.add_file(at, file::local_url(&path), Whole(at.node.clone()));
        need.on_disk = on_disk.clone();
        need.checksums.extend(checksum);
        return Some(());
    }
    for (path, on_disk) in listing {
        reader.add_file(at, file::local_url(path), Unchanged).on_disk = on_disk.clone();
    }
    let hint = format!("the mirror serves it under /{}", file::folder_path(&path));
    reader.doubt(
        at,
        Cause::NotMoved,
        format!("the folder {path} travels, and no one URL can stand for it"),
        hint,
    );
    Some(())
}

/// A chart that the tool renders only in order to find its images. `files` are its values files.
pub(super) fn render_for_images(
    reader: &mut Reader,
    entry: &Cursor,
    chart: Chart,
    name: &str,
    files: &[Cursor],
) -> Option<()> {
    let layers = files.iter().map(|at| values_layer(reader, at)).collect::<Option<_>>()?;
    let release = name.to_ascii_lowercase().replace(['_', '/'], "-");
    let key = reader.free_key(&release);
    ValuesFile { chart, release, namespace: None, layers }.install(reader, entry, key, Deployer::Assumed)
}
