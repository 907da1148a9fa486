//! Image references, and their grammar.
//!
//! `oci_client::Reference` has the same grammar, but compiles a regular expression of 26 MB on first use, which
//! every command would pay for. The tests hold this parser to its answers.

use std::{fmt, str::FromStr};

use crate::base::{Digest, Error};

const LONGEST_NAME: usize = 255;
const LONGEST_TAG: usize = 128;

/// A normalised reference: `postgres` is `docker.io/library/postgres:latest`. It has a tag, a digest or both.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ImageRef {
    pub registry: String,
    pub repository: String,
    pub tag: Option<String>,
    pub digest: Option<Digest>,
}

impl ImageRef {
    /// `HOST/REPOSITORY`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.registry, self.repository)
    }
}

impl FromStr for ImageRef {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse(text).map_err(|cause| Error::input(format!("{text:?} is not an image reference: {cause}")))
    }
}

impl fmt::Display for ImageRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.repository)?;
        if let Some(tag) = &self.tag {
            write!(f, ":{tag}")?;
        }
        self.digest.map_or(Ok(()), |digest| write!(f, "@{digest}"))
    }
}

crate::base::serde_as_text!(ImageRef);

fn is_host(host: &str) -> bool {
    let (name, port) = host.split_once(':').unwrap_or((host, "0"));
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-')
    };
    name.split('.').all(is_label) && !port.is_empty() && port.bytes().all(|c| c.is_ascii_digit())
}

/// Lower-case letters and digits, joined by `.`, `_`, `__` or dashes.
fn is_component(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |run: &str| matches!(run, "." | "_" | "__") || run.bytes().all(|c| c == b'-');
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.split(is_plain).all(is_separator)
}

fn is_tag(tag: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    tag.starts_with(is_word)
        && tag.len() <= LONGEST_TAG
        && tag.chars().all(|c| is_word(c) || c == '.' || c == '-')
}

/// The error says what is wrong, without repeating the text.
fn parse(text: &str) -> Result<ImageRef, String> {
    let (named, digest) = text.split_once('@').map_or((text, None), |(named, digest)| (named, Some(digest)));
    let (name, tag) = match named.rsplit_once(':') {
        Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
        _ => (named, digest.is_none().then_some("latest")),
    };
    let (host, path) = match name.split_once('/') {
        Some(("index.docker.io", path)) => ("docker.io", path),
        Some((host, path)) if host.contains(['.', ':']) || host == "localhost" => (host, path),
        _ => ("docker.io", name),
    };
    let repository =
        if host == "docker.io" && !path.contains('/') { format!("library/{path}") } else { path.to_owned() };
    if !is_host(host) {
        return Err("its registry is not HOST or HOST:PORT".to_owned());
    }
    if !repository.split('/').all(is_component) || repository.len() > LONGEST_NAME {
        return Err(format!(
            "a repository's name is up to {LONGEST_NAME} lower-case letters and digits, joined by . _ - or /"
        ));
    }
    if !tag.is_none_or(is_tag) {
        return Err(format!("a tag is up to {LONGEST_TAG} letters, digits and . _ -"));
    }
    let digest = digest.map(str::parse).transpose().map_err(|cause: Error| cause.message)?;
    Ok(ImageRef { registry: host.to_ascii_lowercase(), repository, tag: tag.map(str::to_owned), digest })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    #[test]
    fn short_names_are_normalised_to_docker_hub() {
        let name = |text: &str| text.parse::<super::ImageRef>().unwrap().to_string();
        assert_eq!(name("postgres"), "docker.io/library/postgres:latest");
        assert_eq!(name("index.docker.io/postgres:9.5"), "docker.io/library/postgres:9.5");
        assert_eq!(name("Host.Example:5001/a/b:1"), "host.example:5001/a/b:1");
        assert!("a/b:ü".parse::<super::ImageRef>().is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 4000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        /// Hosts are drawn from those that the other parser does not mistake for part of a path.
        #[test]
        fn it_agrees_with_oci_client(
            text in "((localhost|index\\.docker\\.io|docker\\.io|a\\.b-c|h|-h\\.x)(:[0-9x]{0,2})?/)?[ab1]([ab1A]{0,3}[_/-]{0,2}[ab1]?){0,3}(:[a_1.A+-]{0,3})?(@sha256:f{63,65})?"
        ) {
            let theirs = text.parse::<oci_client::Reference>().ok().map(|reference| reference.whole());
            // It also takes capitals in a first component, which no registry does.
            let theirs = theirs.filter(|whole| !whole.split([':', '@']).next().unwrap().contains('A'));
            prop_assert_eq!(super::parse(&text).ok().map(|image| image.to_string()), theirs);
        }
    }
}
