//! `--remap FROM=TO`: where a name is really fetched from.

use std::str::FromStr;

use crate::base::{Error, Result};

/// Either side may have a scheme. Without one, FROM matches under any scheme and TO keeps the name's own,
/// unless it is the absolute path of a git repository.
#[derive(Clone, Debug)]
pub struct Remap {
    from: String,
    to: String,
}

impl Remap {
    pub fn new(from: &str, to: &str) -> Result<Self> {
        if from.is_empty() || to.is_empty() {
            return Err(Error::input("a remap is written FROM=TO"));
        }
        if url::Url::parse(to).is_ok_and(|url| url.password().is_some()) {
            return Err(
                Error::input(format!("the remap for {from} holds credentials")).hint("put them in .netrc")
            );
        }
        Ok(Self { from: from.to_owned(), to: to.to_owned() })
    }

    fn apply(&self, name: &str) -> Option<String> {
        let (scheme, bare) = name.split_at(name.find("://").map_or(0, |at| at + 3));
        let rest = if self.from.contains("://") { name } else { bare }.strip_prefix(&self.from)?;
        // `quay.io/calico` must not catch `quay.io/calico-old`, though `openstack/airship-` is meant as a stem.
        let whole_word = !self.from.ends_with(|c: char| c.is_ascii_alphanumeric())
            || rest.is_empty()
            || rest == ".git"
            || rest.starts_with(['/', '?']);
        whole_word.then(|| {
            format!(
                "{}{}{rest}",
                if self.to.contains("://") || self.to.starts_with('/') { "" } else { scheme },
                self.to
            )
        })
    }
}

impl FromStr for Remap {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (from, to) = text.split_once('=').unwrap_or_default();
        Self::new(from, to)
    }
}

/// `name` under the longest remap that matches it. Of equals, the last wins.
pub(crate) fn remapped(remaps: &[Remap], name: &str) -> String {
    let bare_length = |remap: &Remap| remap.from.rsplit("://").next().map_or(0, str::len);
    let matches = remaps.iter().filter_map(|remap| Some((bare_length(remap), remap.apply(name)?)));
    matches.max_by_key(|(length, _)| *length).map_or_else(|| name.to_owned(), |(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_prefix_that_ends_a_word_wins() {
        let remaps = [
            "a.example=b.example",
            "a.example/x=http://c.example/y",
            "https://g.example/old-=h.example/new/",
        ]
        .map(|text| text.parse().unwrap());
        assert_eq!(remapped(&remaps, "a.example/x/app"), "http://c.example/y/app");
        assert_eq!(remapped(&remaps, "https://a.example/x-1"), "https://b.example/x-1");
        assert_eq!(remapped(&remaps, "a.example.org/x"), "a.example.org/x");
        assert_eq!(remapped(&remaps, "https://g.example/old-maas"), "https://h.example/new/maas");
    }
}
