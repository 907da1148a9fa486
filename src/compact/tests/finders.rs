//! Each finder follows its encoder, and never changes.

use std::io::Read;

use super::{flate, gnu_gzip, prose};
use crate::{
    base::Digest,
    compact::{
        deflate::{Opener, Record, SEGMENT},
        finder::{Finder, Run},
    },
};

const GO_6: &[u8] = include_bytes!("fixtures/go6.gz");

fn fixture_text() -> Vec<u8> {
    let mut text = Vec::new();
    flate2::read::GzDecoder::new(GO_6).read_to_end(&mut text).unwrap();
    text
}

#[test]
fn each_encoder_is_recognised_and_leaves_a_small_record() {
    let text = fixture_text();
    for (finder, stream) in [
        (Finder::Go6, GO_6),
        (Finder::Go1, include_bytes!("fixtures/go1.gz")),
        (Finder::Go9, include_bytes!("fixtures/go9.gz")),
        (Finder::Klauspost5, include_bytes!("fixtures/pgzip.gz")),
        (Finder::Klauspost1, include_bytes!("fixtures/klauspost1.gz")),
        (Finder::Klauspost6, include_bytes!("fixtures/klauspost6.gz")),
        (Finder::Zlib1, &gnu_gzip(&text, 1)),
        (Finder::Zlib4, &gnu_gzip(&text, 4)),
        (Finder::Zlib6, &gnu_gzip(&text, 6)),
        (Finder::Zlib9, &gnu_gzip(&text, 9)),
    ] {
        let segment = Opener::new(stream, SEGMENT).segment().unwrap().unwrap();
        let [own, chosen] = [finder, segment.best_finder(Finder::default()).unwrap()]
            .map(|f| segment.proven_record(f).unwrap().len());
        assert!(own.max(chosen) < stream.len() / 25, "{finder:?}: {own} and {chosen} for {}", stream.len());
    }
}

#[test]
fn a_finder_keeps_in_step_across_segments_and_members() {
    let stream = [gnu_gzip(&prose(1, 300_000), 6), gnu_gzip(&prose(2, 20_000), 6)].concat();
    let mut opener = Opener::new(&stream[..], 50_000);
    let segments = std::iter::from_fn(|| opener.segment().unwrap());
    let records: Vec<_> =
        segments.map(|segment| segment.proven_record(Finder::Zlib6).unwrap().len()).collect();
    assert!(records.len() > 2 && records.iter().sum::<usize>() < stream.len() / 100, "{records:?}");
}

#[test]
fn an_encoder_with_no_finder_still_gains() {
    let stream = flate(&prose(1, 200_000), 6);
    let segment = Opener::new(&stream[..], SEGMENT).segment().unwrap().unwrap();
    let record = segment.proven_record(segment.best_finder(Finder::default()).unwrap()).unwrap();
    assert!(zstd::bulk::compress(&record, 1).unwrap().len() < stream.len() / 8);
}

#[test]
fn a_released_record_still_rebuilds_its_stream() {
    let record = Record::decode(include_bytes!("fixtures/go6-by-go1.record")).unwrap();
    assert!(record.rebuild(&fixture_text()).unwrap() == GO_6);
}

/// If this fails, bundles that are already out there no longer restore. Add a finder instead.
#[test]
fn released_finders_never_change_their_guesses() {
    let text = [fixture_text(), prose(1, 40_000), super::noise(1, 9000), vec![0; 3000]].concat();
    let fingerprints = Finder::ALL.map(|finder| {
        let mut matches = Vec::new();
        for cuts in [&[0, 60_000][..], &[140_000, 210_000, 210_005, text.len()]] {
            finder.guess(&Run { text: &text[..cuts[cuts.len() - 1]], cuts }, &mut matches);
        }
        let numbers = matches.iter().flat_map(|found| [found.at, found.length.into(), found.distance.into()]);
        format!(
            "{}:{}",
            finder as u8,
            Digest::of(&Vec::from_iter(numbers.flat_map(u32::to_le_bytes))).short()
        )
    });
    assert_eq!(
        fingerprints.join(" "),
        "0:0947a88b1414 1:9256e85410e8 2:a7dea7dc0212 3:f2c557b1135c 4:99da4a22a463 \
         5:dc80c08e9d8f 6:41d9e9cab458 7:522ee59844a2 8:6aa594199e4f 9:7f64fe56d481"
    );
}
