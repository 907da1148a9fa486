//! Following a repository: choosing tags by pattern, by version range and by age.

use serde::Deserialize;

use super::{rank, repository::Sources};
use crate::{
    base::{Error, Result},
    kinds::version,
    oci::ImageRef,
};

/// A `[[follow]]` table of `stowage.toml`. A tag must pass every test that is given.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Follow {
    pub repository: String,
    glob: Option<String>,
    regex: Option<String>,
    semver: Option<String>,
    newest: Option<usize>,
}

impl Follow {
    /// The images that the rule means now. With the images that a lock has `seen`, it chooses among those.
    pub async fn images(&self, sources: &Sources, seen: Option<&[ImageRef]>) -> Result<Vec<ImageRef>> {
        let name = self.repository.parse::<ImageRef>()?.name();
        let tags = match seen {
            Some(seen) => {
                let here = seen.iter().filter(|image| image.name() == name && image.digest.is_none());
                here.filter_map(|image| image.tag.clone()).collect()
            }
            None => sources.open(&name)?.tags().await?,
        };
        self.choose(tags)?.iter().map(|tag| format!("{name}:{tag}").parse()).collect()
    }

    fn choose(&self, mut tags: Vec<String>) -> Result<Vec<String>> {
        let offered = tags.len();
        // Some registries list digests among the tags.
        tags.retain(|tag| is_tag(tag));
        // Signatures come with their images, and another mirror's keeper tags mean nothing here.
        tags.retain(|tag| !(tag.len() > 64 && (tag.starts_with("sha256-") || tag.starts_with("stowage-"))));
        if let Some(glob) = &self.glob {
            let glob = globset::Glob::new(glob).map_err(Error::input)?.compile_matcher();
            tags.retain(|tag| glob.is_match(tag));
        }
        if let Some(regex) = &self.regex {
            let regex = regex::Regex::new(&format!("^(?:{regex})$")).map_err(Error::input)?;
            tags.retain(|tag| regex.is_match(tag));
        }
        if let Some(range) = &self.semver {
            let range: version::Range = range.parse()?;
            tags.retain(|tag| range.admits(&rank::with_three_numbers(tag)));
        }
        rank::sort_newest_first(&mut tags);
        tags.dedup();
        tags.truncate(self.newest.unwrap_or(usize::MAX));
        if tags.is_empty() {
            return Err(Error::missing(format!("none of its {offered} tags matches the rule")));
        }
        Ok(tags)
    }
}

fn is_tag(text: &str) -> bool {
    text.len() <= 128
        && text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(rule: &str) -> Vec<String> {
        let follow: Follow = toml::from_str(&format!("repository = 'a'\n{rule}")).unwrap();
        let tags = [
            "latest",
            "1.9.0",
            "1.10.0",
            "v1.11",
            "1.12.0-rc.1",
            "2.0.0",
            "r9",
            "r10",
            "sha256:ab",
            "3.1.4.15",
        ];
        follow.choose(tags.map(str::to_owned).into()).unwrap()
    }

    #[test]
    fn tags_are_chosen_by_every_test_given_and_ranked_as_versions() {
        assert_eq!(chosen("semver = '>=1.9 <2'\nnewest = 2"), ["v1.11", "1.10.0"]);
        assert_eq!(chosen("glob = '1.*'"), ["1.12.0-rc.1", "1.10.0", "1.9.0"]);
        assert_eq!(chosen("regex = 'r\\d+'\nnewest = 1"), ["r10"]);
        assert_eq!(chosen("semver = '>=2'"), ["3.1.4.15", "2.0.0"]);
        assert_eq!(chosen("regex = '[ls].*'"), ["latest"]);
    }
}
