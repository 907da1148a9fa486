//! The hashes that a package lists for its own files. A file that is rewritten gets a new one.

use std::collections::BTreeSet;

use crate::{
    base::{Checksum, Problem, Result, join_relative},
    families::writing::{Finish, Output},
    text::{editor, yaml::Node},
};

/// A scalar that holds the hash of a local file.
#[derive(Debug)]
pub(super) struct Listed {
    pub scalar: Node,
    pub checksum: Checksum,
    /// By its index.
    pub file: usize,
}

#[derive(Debug, Default)]
pub(super) struct Hashes {
    pub listed: Vec<Listed>,
    /// ETSI's manifests, by their index, each with the top folder of its package.
    pub manifests: Vec<(usize, String)>,
}

impl Finish for Hashes {
    fn finish(&self, output: &mut Output) -> Result<()> {
        let mut settled = BTreeSet::new();
        let holders = self.listed.iter().map(|listed| listed.scalar.id().file as usize);
        let mut holders = holders.chain(self.manifests.iter().map(|(file, _)| *file));
        holders.try_for_each(|file| self.settle(file, output, &mut settled))
    }
}

impl Hashes {
    /// Renews the hashes in a file. That changes its own, so the files that it lists come first.
    fn settle(&self, holder: usize, output: &mut Output, settled: &mut BTreeSet<usize>) -> Result<()> {
        if !settled.insert(holder) {
            return Ok(());
        }
        for listed in self.listed.iter().filter(|listed| listed.scalar.id().file as usize == holder) {
            self.settle(listed.file, output, settled)?;
            if let Some(text) =
                renewed(listed.scalar.text().unwrap_or_default(), &listed.checksum, listed.file, output)
            {
                output.changes.set(&listed.scalar, &text)?;
            }
        }
        let Some((_, top)) = self.manifests.iter().find(|(file, _)| *file == holder) else { return Ok(()) };
        let sources = output.sources;
        let (old, mut new) = (sources[holder].written(), String::new());
        let (mut file, mut algorithm) = (None, "");
        for line in old.split_inclusive('\n') {
            let mut changed = None;
            match line.split_once(':').map(|(key, value)| (key.trim(), value.trim())) {
                Some(("Source" | "Name", path)) => {
                    let path = join_relative(top.trim_end_matches('/'), path);
                    file = sources.iter().position(|source| Some(&source.path) == path.as_ref());
                }
                Some(("Algorithm", name)) => algorithm = name,
                Some(("Hash", hex)) => {
                    if let (Some(file), Ok(checksum)) = (file, format!("{algorithm}:{hex}").parse()) {
                        self.settle(file, output, settled)?;
                        changed = renewed(line, &checksum, file, output);
                    }
                }
                _ => {}
            }
            new += changed.as_deref().unwrap_or(line);
        }
        if new != old {
            if new.contains("-----BEGIN CMS-----") {
                let message =
                    format!("{} has new hashes, which its signature does not cover", sources[holder].path);
                output.notices.insert(Problem::warning(message).hint("sign the package again"));
            }
            output.replaced.insert(holder, new.into_bytes());
        }
        Ok(())
    }
}

/// `text` with the new hash of a file in place of the `old`, if the file changes.
fn renewed(text: &str, old: &Checksum, file: usize, output: &Output) -> Option<String> {
    let source = &output.sources[file];
    let bytes = match output.replaced.get(&file) {
        Some(bytes) => bytes.clone(),
        None if output.changes.touches(file) => editor::edit(source, &output.changes).ok()?.text.into_bytes(),
        None => return None,
    };
    let start = text.to_ascii_lowercase().find(&old.hex)?;
    Some([&text[..start], &old.kind.hex_of(&bytes[..]).ok()?, &text[start + old.hex.len()..]].concat())
}
