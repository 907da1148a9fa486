//! Several branches and tags that one want stands for.

use std::fmt;

use globset::Glob;

use crate::{
    base::{Error, Result},
    kinds::version::Range,
};

type Matcher = Box<dyn Fn(&str) -> bool>;

/// As a want's reference it is spelled with a colon, which no name of a ref can have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RefSet {
    /// A name or a glob. It is held against the short names of branches and tags, or against every full name if it
    /// starts with `refs/`.
    Matching(String),
    /// The tags whose versions lie in a range.
    Semver(String),
}

impl RefSet {
    /// Every branch and tag.
    pub fn all() -> Self {
        Self::Matching("*".to_owned())
    }

    /// The set that a want's reference stands for, unless it stands for one commit.
    pub fn of(reference: &str) -> Option<Self> {
        match reference.split_once(':')? {
            ("refs", pattern) => Some(Self::Matching(pattern.to_owned())),
            ("semver", range) => Some(Self::Semver(range.to_owned())),
            _ => None,
        }
    }

    /// A test of full ref names. `head` is the branch that `HEAD` means.
    pub fn matcher(&self, head: Option<&str>) -> Result<Matcher> {
        Ok(match self {
            Self::Matching(pattern) if pattern == "HEAD" => {
                let head = head.map(str::to_owned);
                Box::new(move |name| head.as_deref() == Some(name))
            }
            Self::Matching(pattern) => {
                let example = pattern.replace(['*', '?', '[', ']', '\0'], "x");
                if pattern.contains('\0') || !git2::Reference::is_valid_name(&format!("refs/{example}")) {
                    return Err(Error::input(format!("{pattern:?} is not a name or a glob of git refs"))
                        .hint("write a branch, a tag, a full ref name, or a glob such as \"v1.*\""));
                }
                let glob = Glob::new(pattern).map_err(Error::input)?.compile_matcher();
                if pattern.starts_with("refs/") {
                    Box::new(move |name| glob.is_match(name))
                } else {
                    Box::new(move |name| {
                        let short = name.strip_prefix("refs/heads/").or(name.strip_prefix("refs/tags/"));
                        short.is_some_and(|short| glob.is_match(short))
                    })
                }
            }
            Self::Semver(range) => {
                let range: Range = range.parse()?;
                Box::new(move |name| name.strip_prefix("refs/tags/").is_some_and(|tag| range.admits(tag)))
            }
        })
    }

    /// Whether it is one name, so that whoever has a ref of that name has the whole set.
    pub(super) fn is_one_name(&self) -> bool {
        matches!(self, Self::Matching(pattern) if !pattern.contains(['*', '?', '[', '{']))
    }
}

impl fmt::Display for RefSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Matching(pattern) => write!(f, "refs:{pattern}"),
            Self::Semver(range) => write!(f, "semver:{range}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_takes_only_the_tags_whose_versions_lie_in_it() {
        let set = RefSet::Semver(">=1.2 <2".to_owned());
        assert_eq!(RefSet::of(&set.to_string()).as_ref(), Some(&set));
        let matches = set.matcher(None).unwrap();
        let mut names = vec![
            "refs/tags/v1.2.0",
            "refs/tags/1.10.1",
            "refs/tags/v1.3.0-rc.1",
            "refs/tags/v2.0.0",
            "refs/heads/1.5.0",
        ];
        names.retain(|name| matches(name));
        assert_eq!(names, ["refs/tags/v1.2.0", "refs/tags/1.10.1"]);
    }
}
