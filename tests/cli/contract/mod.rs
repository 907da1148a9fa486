//! What every kind of artifact must do, checked through the command line and with the kind's real client.
//!
//! A kind joins with a file that implements [`Fixture`] and ends with a `contract!` line, and a `mod` line here.

pub mod apt;
mod checks;
pub mod file;
pub mod git;
pub mod helm;
pub mod image;
mod journey;
pub mod model;
pub mod python;
pub mod rpm;

use crate::support::{Home, versions};

/// An upstream on loopback that holds one artifact, and the client that hosts fetch it with.
pub trait Fixture {
    /// The artifact's `kind` in `inspect` and `diff`.
    const KIND: &str;
    /// The file that names the artifact. `start` writes it, or `publish` if it holds a version.
    const DOCUMENT: &str;

    /// Starts an upstream. Any settings go in the home's `stowage.toml`.
    fn start(home: &Home) -> Self;

    /// Text that is in the artifact's name in every release.
    fn name(&self) -> String;

    /// Publishes release 1, and later 2. The artifact holds `payload`, which does not compress.
    fn publish(&self, release: u64, payload: &[u8]);

    /// Fetches what the rewritten documents in `documents/` name, with the real client, and gives its payload.
    fn fetch(client: &Home) -> Vec<u8>;

    /// The same through the name that follows a site's active release, for a kind that has one.
    fn fetch_active(client: &Home) -> Vec<u8> {
        Self::fetch(client)
    }
}

/// Makes a test of each function in `checks` for one fixture.
macro_rules! contract {
    ($fixture:ty) => {
        contract!(
            $fixture:
            a_lock_is_stable_and_reproduces_the_bundle_after_upstream_has_moved,
            a_bundle_verifies_and_serves_with_upstream_gone,
            a_flipped_bit_is_named_by_its_artifact,
            inspect_and_diff_name_the_artifact,
            a_delta_leaves_out_its_base_and_loads_only_onto_it,
            a_site_keeps_earlier_releases_and_rolls_back,
            pruning_frees_the_old_release_and_spares_the_active_one,
            rewritten_documents_follow_the_mirror_to_another_address
        );
    };
    ($fixture:ty: $($check:ident),+) => {
        $(
            #[test]
            fn $check() {
                super::checks::$check::<$fixture>();
            }
        )+
    };
}
use contract;

/// An Airship versions document with a name of its own, so that several fixtures can share a run.
fn versions_named(name: &str, data: &str) -> String {
    versions(data).replace("software-versions", name)
}

/// The value of the first `key: value` in a document.
fn value_of(document: &str, key: &str) -> String {
    let pattern = regex::Regex::new(&format!(r#"\b{key}: ['"]?([^\s'",]+)"#)).unwrap();
    let found = pattern.captures(document).unwrap_or_else(|| panic!("no {key} in:\n{document}"));
    found[1].to_owned()
}
