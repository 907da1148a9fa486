//! Git's `insteadOf` rules, which send a repository's address to the mirror.

use std::collections::BTreeMap;

use super::pins::repository_path;
use crate::{base::Result, kinds::target::Target};

pub(crate) fn config<'a>(locations: impl Iterator<Item = &'a String>, target: &Target) -> Result<String> {
    let mut mirrored = BTreeMap::new();
    for location in locations {
        let url = target.url(&repository_path(location))?;
        let written = location.trim_end_matches('/');
        let other = written.strip_suffix(".git").map_or_else(|| format!("{written}.git"), str::to_owned);
        mirrored.entry(other).or_insert(url.clone());
        mirrored.insert(written.to_owned(), url);
    }
    let mut text = "# Use with: git config --system include.path THIS-FILE\n".to_owned();
    for (address, url) in &mirrored {
        text += &format!("[url {}]\n\tinsteadOf = {}\n", quoted(url), quoted(address));
    }
    text +=
        "\n# Git takes the longest rule that an address starts with. These leave other repositories alone.\n";
    for address in mirrored.keys() {
        for next in ('0'..='9').chain('A'..='Z').chain('a'..='z').chain(['-', '.', '_']) {
            let longer = format!("{address}{next}");
            if !mirrored.contains_key(&longer) {
                text += &format!("[url {0}] insteadOf = {0}\n", quoted(&longer));
            }
        }
    }
    Ok(text)
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
