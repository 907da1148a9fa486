//! A recipe that was tampered with gives an error or the right bytes, and nothing else.

use proptest::{collection::vec, prelude::*, sample::Index as Pick};

use super::{flate, gnu_gzip, options, packed, prose, tar_of};
use crate::compact::{
    Packed, Recipe,
    deflate::{Opener, Record},
    finder::Finder,
    frame,
    index::Index,
    pool::Extent,
    restore::read_index,
    step::{Operation, STEP_LIMIT, Step},
    trial::{FINE, Memory},
    wire::put,
    xz,
};

fn edits() -> impl Strategy<Value = Vec<(Pick, u8)>> {
    vec((any::<Pick>(), any::<u8>()), 1..4)
}

fn edit(bytes: &mut [u8], edits: &[(Pick, u8)]) {
    for (at, byte) in edits {
        *at.get_mut(bytes) = *byte;
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_edited_index_never_yields_a_wrong_blob(edits in edits()) {
        let base = Memory::of(&[&tar_of(&[("a", &prose(1, 4000))])]);
        let blobs = Memory::of(&[&flate(&tar_of(&[("a", &prose(1, 4500)), ("b", &prose(2, 500))]), 6)]);
        let Packed { mut recipe, rebuilt, parts } = blobs.pack(&base, &options(), FINE).unwrap();
        let mut index = read_index(&recipe, &parts).unwrap().encode();
        edit(&mut index, &edits);
        recipe.parts[0] = parts.add(&frame::compress(&index, 1).unwrap()).unwrap();
        prop_assert!(Memory::restored(&recipe, &parts, &base, &rebuilt).ok().is_none_or(|got| got == blobs));
    }

    #[test]
    fn an_edited_record_writes_no_more_than_its_size_allows(edits in edits(), finder: Pick) {
        let stream = [flate(&prose(1, 900), 6), flate(b"stored", 0), flate(&[7; 900], 1)].concat();
        let segment = Opener::new(&stream[..], 4096).segment().unwrap().unwrap();
        let mut encoded = segment.proven_record(*finder.get(&Finder::ALL)).unwrap();
        edit(&mut encoded, &edits);
        if let Ok(record) = Record::decode(&encoded) {
            let text = prose(1, (record.history + record.text_len()).min(50_000));
            let written = record.rebuild(&text).unwrap_or_default();
            prop_assert!(written.len() <= 2 * (text.len() + encoded.len()));
        }
    }
}

#[test]
fn a_recipe_that_misstates_its_index_is_refused() {
    let content = prose(1, 9000);
    let base = tar_of(&[("a", &content)]);
    let Packed { recipe, rebuilt, parts } = packed(&[&gnu_gzip(&tar_of(&[("b", &content)]), 6)], &[&base]);
    for (recipe, cause) in [
        (Recipe { format: 3, ..recipe.clone() }, "compact format 3"),
        (Recipe { index_size: u64::MAX, ..recipe.clone() }, "over its limit"),
        (Recipe { index_size: recipe.index_size + 1, ..recipe.clone() }, "shorter than it claims"),
        (Recipe { pool_size: 1, ..recipe.clone() }, "disagrees"),
        (Recipe { needs: [].into(), ..recipe.clone() }, "disagrees"),
        (Recipe { parts: recipe.parts[..1].into(), ..recipe.clone() }, "disagrees"),
        (Recipe { parts: Vec::new(), ..recipe.clone() }, "no index"),
    ] {
        let error = Memory::restored(&recipe, &parts, &Memory::of(&[&base]), &rebuilt).unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
}

#[test]
fn a_recipe_that_would_fill_any_disk_is_refused_before_its_first_step() {
    let Packed { mut recipe, rebuilt, parts } = packed(&[&prose(1, 9000)], &[]);
    let mut index = read_index(&recipe, &parts).unwrap();
    let (start, count) = (index.pool_len(), 1 << 20);
    let step = || Step { operation: Operation::Join, len: STEP_LIMIT, inputs: vec![Vec::new()] };
    index.steps.extend(std::iter::repeat_with(step).take(count));
    index.entries[0].text = vec![Extent { start, len: count as u64 * STEP_LIMIT }];
    let encoded = index.encode();
    recipe.parts[0] = parts.add(&frame::compress(&encoded, 1).unwrap()).unwrap();
    (recipe.index_size, recipe.pool_size) = (encoded.len() as u64, index.pool_len());
    let error = Memory::restored(&recipe, &parts, &Memory::default(), &rebuilt).unwrap_err();
    assert!(error.message.contains("the disk is too full"), "{error}");
}

#[test]
fn more_steps_or_xz_blocks_than_packing_can_write_are_refused() {
    let mut index = vec![0, 0];
    put(&mut index, (1 << 22) + 1);
    assert!(Index::decode(&index, 2).unwrap_err().message.contains("over its limit"));

    let mut empty_block = vec![0, 0];
    put(&mut empty_block, 64 << 20);
    empty_block.push(0);
    let rebuild = |blocks| xz::rebuild(&[], &[empty_block.repeat(blocks), vec![0]].concat(), 1 << 20);
    assert_eq!(rebuild(256).unwrap().len(), 256);
    assert!(rebuild(257).unwrap_err().message.contains("too many blocks"));
}
