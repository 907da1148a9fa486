//! What is left out, what is left alone, and what the result depends on.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicU64, Ordering},
};

use super::{flate, gnu_gzip, noise, options, packed, prose, size, tar_of};
use crate::{
    base::{Blob, Class, Digest},
    compact::{
        Input, LEVELS, Options, POLICY, pack,
        trial::{FINE, Memory},
    },
};

fn layer(files: &[(&str, &[u8])]) -> Vec<u8> {
    gnu_gzip(&tar_of(files), 6)
}

#[test]
fn a_file_in_several_layers_is_carried_once() {
    let shared = noise(1, 40_000);
    let packed = packed(&[&layer(&[("a", &shared)]), &layer(&[("b", b"own"), ("c", &shared)])], &[]);
    assert_eq!(packed.rebuilt.len(), 2);
    assert!(packed.recipe.pool_size < 48_000 && size(&packed) < 42_000);
}

#[test]
fn files_in_the_base_are_left_out_and_changed_ones_go_as_differences() {
    let (same, old, renamed) = (noise(1, 30_000), noise(2, 30_000), noise(3, 30_000));
    let edited = |old: &[u8]| [&old[..9000], b"a security fix", &old[9100..]].concat();
    let gzipped = layer(&[("bin/same", &same), ("bin/tool", &old)]);
    let zstd = zstd::encode_all(&tar_of(&[("lib/x.so.1.9", &renamed)])[..], 1).unwrap();
    let unrelated = layer(&[("other", &noise(4, 5000))]);
    let new = layer(&[("moved", &same), ("bin/tool", &edited(&old)), ("lib/x.so.1.10", &edited(&renamed))]);
    let packed = packed(&[&new], &[&gzipped, &zstd, &unrelated]);
    assert!(packed.rebuilt.len() == 1 && size(&packed) < 2500, "{}", size(&packed));
    assert_eq!(packed.recipe.needs, BTreeSet::from([Blob::of(&gzipped), Blob::of(&zstd)]));
}

#[test]
fn a_missing_or_damaged_base_is_named() {
    let content = noise(1, 9000);
    let old = layer(&[("a", &content)]);
    let packed = packed(&[&layer(&[("b", &content)])], &[&old]);
    let restore = |base| Memory::restored(&packed.recipe, &packed.parts, base, &packed.rebuilt).unwrap_err();
    let (empty, mut damaged) = (Memory::default(), Memory::of(&[&old]));
    damaged.0.values_mut().for_each(|bytes| bytes[4000] ^= 1);
    assert_eq!(restore(&empty).class, Class::Missing);
    assert!(restore(&damaged).message.contains(&format!("{} is damaged", Digest::of(&old))));
}

#[test]
fn a_damaged_input_fails_the_pack() {
    let mut blobs = Memory::of(&[&layer(&[("a", &prose(1, 90_000))])]);
    blobs.0.values_mut().for_each(|bytes| bytes[4000] ^= 1);
    assert!(blobs.pack(&Memory::default(), &options(), FINE).unwrap_err().message.contains("is damaged"));
}

#[test]
fn blobs_that_would_not_gain_are_left_to_the_caller() {
    let (plain, unparsed) = (prose(1, 20_000), [&flate(b"", 6)[..], &noise(2, 20_000)].concat());
    let packed = packed(&[&noise(1, 20_000), &unparsed, &plain, b""], &[]);
    assert_eq!(packed.rebuilt, BTreeSet::from([Digest::of(&plain)]));
    assert_eq!(packed.recipe.pool_size, 20_000);
}

#[test]
fn a_subset_needs_only_its_own_share_of_the_base() {
    let (held, own) = (noise(1, 9000), layer(&[("own", &prose(2, 9000))]));
    let packed = packed(&[&own, &layer(&[("b", &held)])], &[&layer(&[("a", &held)])]);
    let restore =
        |digest| Memory::restored(&packed.recipe, &packed.parts, &Memory::default(), &[digest].into());
    assert!(restore(Digest::of(&own)).unwrap() == Memory::of(&[&own]));
    assert_eq!(restore(Digest::of(b"never packed")).unwrap_err().class, Class::Missing);
}

#[test]
fn the_result_does_not_depend_on_the_number_of_threads() {
    let layers =
        [1, 2, 3, 4].map(|seed| layer(&[("a", &prose(seed, 30_000)), ("b", &prose(seed / 2, 9000))]));
    let [first, rest @ ..] = layers.each_ref().map(Vec::as_slice);
    let [one, many] = [1, 7].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| Memory::of(&rest).pack(&Memory::of(&[first]), &options(), FINE).unwrap().recipe)
    });
    assert_eq!(one, many);
}

#[test]
fn order_and_repeats_change_nothing_progress_adds_up_and_scratch_is_left_empty() {
    let store = Memory::of(&[&layer(&[("a", &prose(1, 9001))]), &noise(1, 777), &prose(2, 5000)]);
    let blobs = store.listed();
    let scratch = tempfile::tempdir().unwrap();
    let options = Options { scratch: scratch.path().into(), ..options() };
    let [a, b] = [&[0, 1, 2][..], &[2, 0, 1, 0]].map(|order| {
        let listed = Vec::from_iter(order.iter().map(|number| blobs[*number].clone()));
        let done = AtomicU64::new(0);
        let packed = pack(
            Input { blobs: &listed, store: &store },
            Input { blobs: &[], store: &store },
            &options,
            &|bytes| {
                done.fetch_add(bytes, Ordering::Relaxed);
            },
        );
        assert_eq!(done.into_inner(), blobs.iter().map(|listed| listed.blob.size).sum::<u64>());
        packed.unwrap().recipe
    });
    assert_eq!(a, b);
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_top_level_is_smaller_than_the_lowest_and_others_are_refused() {
    let blobs = Memory::of(&[&prose(1, 100_000)]);
    let at = |level| blobs.pack(&Memory::default(), &Options { level, ..options() }, POLICY);
    assert!(size(&at(*LEVELS.end()).unwrap()) < size(&at(*LEVELS.start()).unwrap()));
    assert_eq!([0, LEVELS.end() + 1].map(|level| at(level).unwrap_err().class), [Class::Input; 2]);
}
