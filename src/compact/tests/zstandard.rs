//! Any zstd stream comes back exact, and one from an encoder that is followed is worth opening.

use std::io::Write;

use proptest::{collection::vec, prelude::*, sample::Index};

use super::{noise, packed, prose, size, tar_of};
use crate::{
    base::Digest,
    compact::{
        trial::{parse, round_trip},
        zstandard::{Opener, Replay, Segment},
    },
};

/// A frame of many blocks, and then frames of one block each.
const KLAUSPOST: &[u8] = include_bytes!("fixtures/klauspost.zst");

fn opened(stream: &[u8]) -> Segment {
    Opener::new(stream, usize::MAX).segment().unwrap().unwrap()
}

fn rebuilt(text: &[u8], records: &[u8]) -> crate::base::Result<Vec<u8>> {
    let (mut replay, mut stream) = (Replay::new(text, records)?, Vec::new());
    while let Some(bytes) = replay.next()? {
        stream.extend(bytes);
    }
    Ok(stream)
}

fn libzstd(texts: &[Vec<u8>], level: i32) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), level).unwrap();
    encoder.include_checksum(level % 2 == 0).unwrap();
    for text in texts {
        encoder.write_all(text).and_then(|()| encoder.flush()).unwrap();
    }
    encoder.finish().unwrap()
}

/// If this fails, bundles that are already out there no longer restore. Add a finder instead.
#[test]
fn the_released_zstd_finder_follows_its_encoder_and_its_records_never_change() {
    let Segment { text, records, .. } = opened(KLAUSPOST);
    assert!(text == zstd::decode_all(KLAUSPOST).unwrap() && rebuilt(&text, &records).unwrap() == KLAUSPOST);
    assert!(records.len() < KLAUSPOST.len() / 10, "{} of {}", records.len(), KLAUSPOST.len());
    assert_eq!(Digest::of(&records).short(), "a47254b0b545");
}

#[test]
fn a_zstd_stream_from_the_followed_encoder_goes_as_a_small_difference() {
    let text = zstd::decode_all(KLAUSPOST).unwrap();
    let old = tar_of(&[("old", &[&text[..], b"gone"].concat())]);
    let update = packed(&[KLAUSPOST], &[&old]);
    assert!(update.rebuilt.len() == 1 && size(&update) < KLAUSPOST.len() / 8, "{}", size(&update));
}

#[test]
fn a_zstd_stream_from_another_encoder_is_opened_only_for_an_update() {
    let text = [prose(1, 20_000), Vec::from_iter(noise(1, 100_000).iter().map(|byte| byte % 64))].concat();
    let [old, new] = [&text[..], &text[9..]].map(|text| libzstd(&[tar_of(&[("file", text)])], 9));
    assert!(packed(&[&new], &[]).rebuilt.is_empty());
    let update = packed(&[&new], &[&old]);
    assert!(update.rebuilt.len() == 1 && size(&update) < new.len() / 3, "{} of {}", size(&update), new.len());
}

#[test]
fn a_layer_with_a_frame_for_each_file_shares_its_frames_whatever_the_encoder() {
    let layer = |seeds: [u64; 8]| seeds.map(|seed| libzstd(&[prose(seed, 20_000)], 9)).concat();
    let (old, new) = (layer([1, 2, 3, 4, 5, 6, 7, 8]), layer([1, 2, 3, 9, 5, 6, 7, 8]));
    let update = packed(&[&new], &[&old]);
    assert!(update.rebuilt.len() == 1 && size(&update) < new.len() / 6, "{} of {}", size(&update), new.len());
}

#[test]
fn a_skippable_frame_of_any_length_hides_no_later_frame() {
    let skipped = [&b"\x50\x2a\x4d\x18"[..], &700_000u32.to_le_bytes(), &[7; 700_000]].concat();
    let frame = libzstd(&[prose(1, 900)], 3);
    let stream = [&frame[..], &skipped, &frame].concat();
    let Segment { text, records, .. } = opened(&stream);
    assert!(text == prose(1, 900).repeat(2) && rebuilt(&text, &records).unwrap() == stream);
}

#[test]
fn a_zstd_bomb_is_opened_only_so_far() {
    let run = [&(128u32 << 13 | 2).to_le_bytes()[..3], &[0]].concat();
    let stream = [&b"\x28\xb5\x2f\xfd\0\x38"[..], &run.repeat(100_000)].concat();
    let (mut opener, mut text, mut size) = (Opener::new(&stream[..], 1 << 20), 0, 0);
    while let Some(segment) = opener.segment().unwrap() {
        (text, size) = (text + segment.text.len(), size + segment.size);
    }
    assert!(size == stream.len() && (1 << 30..1100 << 20).contains(&text), "{text}");
}

fn texts() -> impl Strategy<Value = Vec<Vec<u8>>> {
    let text = prop_oneof![
        (0..4u64, 0..9000usize).prop_map(|(seed, len)| prose(seed, len)),
        (0..4u64, 0..3000usize).prop_map(|(seed, len)| noise(seed, len)),
        (vec(any::<u8>(), 1..20), 0..900usize).prop_map(|(unit, times)| unit.repeat(times)),
        vec(0..5u8, 0..600),
    ];
    vec(text, 1..5)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_block_of_libzstd_is_opened_and_written_again(texts in texts(), level in -3..=16) {
        let stream = libzstd(&texts, level);
        let Segment { text, records, .. } = opened(&stream);
        prop_assert!(text == texts.concat() && rebuilt(&text, &records).unwrap() == stream);
    }

    #[test]
    fn a_truncated_or_damaged_zstd_stream_comes_back(texts in texts(), at: Index, flip in 1..=255u8) {
        let mut stream = libzstd(&texts, 4).repeat(2);
        let at = at.index(stream.len());
        let truncated = stream[..at].to_vec();
        stream[at] ^= flip;
        round_trip(&[&truncated, &stream], &[]);
    }

    #[test]
    fn edited_zstd_records_never_panic(texts in texts(), at: Index, byte: u8) {
        let Segment { text, mut records, .. } = opened(&libzstd(&texts, 3));
        *at.get_mut(&mut records) = byte;
        parse(&records);
        let stream = rebuilt(&text, &records).unwrap_or_default();
        prop_assert!(stream.len() <= 4 * (text.len() + records.len()));
    }
}
