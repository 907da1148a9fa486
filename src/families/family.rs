//! What a family of document must supply.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use super::reading::{Inputs, Reader};
use crate::{
    base::Problem,
    text::{
        source::{Format, Source},
        yaml::{Cursor, Node},
    },
};

/// How certain a family is that a document is its own. Every family is asked, and the highest claim wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Claim {
    No,
    /// Only if no other family wants it.
    Fallback,
    /// It has the right shape, but a more particular family may know it better.
    Maybe,
    /// It says what it is, or could be nothing else.
    Sure,
}

impl Claim {
    /// This claim if `condition` holds, and else none.
    pub(crate) fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::No }
    }
}

/// How many documents a family is given at a time, and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    /// All at once and before the others, because they include other files. While the inputs are loaded, the
    /// family reads them again until every local file that they name is there.
    Including,
    /// One at a time, in the order of the inputs.
    Single,
    /// All at once and after the others, because they refer to each other.
    Together,
}

/// Documents that are written alike, such as Compose files. No method may use the network, and only
/// [`Family::entry_point`] may look at the disk: the same code reads a bundle's copies inside the gap.
pub(crate) trait Family: Sync {
    /// For messages.
    fn name(&self) -> &'static str;

    /// `root` is one of the documents in `source`.
    fn claims(&self, source: &Source, root: &Node, inputs: Inputs) -> Claim;

    fn scope(&self) -> Scope;

    /// Tells `reader` what the documents name, what they include and what is wrong with them.
    fn read(&self, reader: &mut Reader, documents: &[Cursor]);

    /// Whether `node` is secret as a whole, and so stays out of a bundle. Any node of any carried file may be
    /// asked about. Single keys, passwords and tokens are found without the family's help.
    fn is_secret(&self, node: &Node) -> bool;

    // The rest is for families with unusual needs. First, which files are read:

    /// Whether a file in a given folder is read although it is not YAML or JSON. `name` is in lower case.
    fn has_file_name(&self, _name: &str) -> bool {
        false
    }

    /// The one file through which a folder is entered, if the folder is a package of this family.
    fn entry_point(&self, _folder: &Path) -> Option<PathBuf> {
        None
    }

    /// Whether a file in such a package is read although the entry point may not lead to it.
    fn stands_alone(&self, _text: &str) -> bool {
        false
    }

    /// Whether a file that cannot be parsed is one without which others would be misread. It is then an error even
    /// in a folder.
    fn depends_on(&self, _text: &str) -> bool {
        false
    }

    /// The format of a file that is not YAML. The highest claim wins.
    fn format(&self, _source: &Source, _text: &str) -> Option<(Claim, Format)> {
        None
    }

    /// Whether the `.env` beside this document gives it variables.
    fn has_dotenv(&self, _root: &Node) -> bool {
        false
    }

    /// The files that are no part of this run, by their index. After an error, none is.
    fn excluded_files(&self, _inputs: Inputs) -> Result<HashSet<usize>, Box<Problem>> {
        Ok(HashSet::new())
    }

    // Then, what a bundle carries of them:

    /// Whether a document travels only if a reference needs it. Any other travels with the rest of its file.
    fn is_carried_alone(&self, _root: &Node) -> bool {
        false
    }

    /// The parts of a carried document whose values stay behind, but for those that another document takes.
    /// `is_read` is whether a reference was read from it, or from a document that it always travels with.
    fn supplied_parts(&self, _root: &Node, _is_read: bool) -> Vec<Node> {
        Vec::new()
    }

    /// Texts in a document that something replaces at deployment, so that they are no secrets.
    fn placeholders(&self, _root: &Node) -> Vec<String> {
        Vec::new()
    }

    /// Whether the values under `key` in `map` are names, whatever their own keys suggest.
    fn holds_names(&self, _map: &Node, _key: &str) -> bool {
        false
    }
}
