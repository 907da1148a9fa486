//! What is compressed inside a file is opened where that pays, within limits, and comes back exact.

use std::{
    io::{Read, Write},
    process::Command,
};

use liblzma::stream::{Check, Filters, LzmaOptions, PRESET_EXTREME, Stream};
use proptest::{collection::vec, prelude::*, sample::Index};

use super::{flate, gnu_gzip, noise, packed, patches::elf, prose, size, tar_of};
use crate::{
    base::Digest,
    compact::{
        elf::X86_64,
        members::members,
        trial::{parse, round_trip},
        xz,
    },
};

/// Local headers that give no sizes, as the JDK writes them, around GNU gzip's streams.
fn zip(files: &[(String, Vec<u8>)]) -> Vec<u8> {
    let member = |(name, content): &(String, Vec<u8>)| {
        let header = [&b"PK\x03\x04\x14\0\x08\0\x08\0"[..], &[0; 16], &[name.len() as u8, 0, 0, 0]].concat();
        [&header, name.as_bytes(), &gnu_gzip(content, 6)[10..]].concat()
    };
    files.iter().flat_map(member).collect()
}

fn classes(count: u64, len: usize) -> Vec<(String, Vec<u8>)> {
    (0..count).map(|number| (format!("org/Class{number}.class"), prose(number, len))).collect()
}

fn edited(text: &[u8]) -> Vec<u8> {
    [&text[..100], b"a fix", &text[100..]].concat()
}

fn xz_of(text: &[u8], preset: u32) -> Vec<u8> {
    encoded(text, Stream::new_easy_encoder(preset, Check::Crc64).unwrap())
}

fn encoded(text: &[u8], stream: Stream) -> Vec<u8> {
    let mut encoder = liblzma::write::XzEncoder::new_stream(Vec::new(), stream);
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_zip_shrinks_once_its_members_are_compressed_together() {
    let text = prose(1, 8000);
    let jar = zip(&Vec::from_iter((0..20).map(|number| (format!("{number}"), text[number * 9..].to_vec()))));
    let packed = packed(&[&jar], &[]);
    assert!(packed.rebuilt.len() == 1 && size(&packed) < jar.len() / 8, "{} of {}", size(&packed), jar.len());
}

#[test]
fn an_update_opens_only_the_members_that_changed_even_in_a_zip_in_a_zip_in_a_layer() {
    let mut files = classes(12, 20_000);
    let layer = |files: &[_], version: &str| {
        let outer = zip(&[(format!("lib/inner-{version}.jar"), zip(files))]);
        flate(&tar_of(&[(&format!("app-{version}.jar"), &outer)]), 0)
    };
    let old = layer(&files, "1.9");
    files[3].1 = edited(&files[3].1);
    let new = layer(&files, "1.10");
    let packed = packed(&[&new], &[&old]);
    assert!(packed.rebuilt.len() == 1 && size(&packed) < 2500, "{} of {}", size(&packed), new.len());
    assert!(packed.recipe.pool_size < 8 * new.len() as u64 + 100_000);
}

#[test]
fn gzip_files_and_debug_sections_go_as_patches_of_their_text() {
    let text = prose(1, 60_000);
    let program = |text: &[u8]| {
        let section = [&[1][..], &[0; 23], b"\x78\x9c", &gnu_gzip(text, 6)[10..]].concat();
        elf(X86_64, &[(".text", 6, &noise(1, 9000)), (".debug_info", 0x800, &section)])
    };
    let manual = |text: &[u8]| gnu_gzip(text, 9);
    for wrap in [&program as &dyn Fn(&[u8]) -> Vec<u8>, &manual] {
        let [old, new] = [&text, &edited(&text)].map(|text| tar_of(&[("file", &wrap(text))]));
        let packed = packed(&[&new], &[&old]);
        assert!(packed.rebuilt.len() == 1 && size(&packed) < 1000, "{}", size(&packed));
    }
}

#[test]
fn xz_is_opened_only_for_an_update_and_only_if_its_encoder_is_followed() {
    let text = prose(1, 60_000);
    let package =
        |text: &[u8], preset| [b"!<arch>\n", &xz_of(&tar_of(&[("tool", text)]), preset)[..], b"\n"].concat();
    let (old, new, fast) = (package(&text, 6), package(&edited(&text), 6), package(&edited(&text), 1));
    assert!(size(&packed(&[&new], &[&old])) < 700);
    assert!(size(&packed(&[&xz_of(&edited(&text), 6)], &[&xz_of(&text, 6)])) < 700);
    assert!(packed(&[&new], &[]).rebuilt.is_empty());
    assert!(size(&packed(&[&fast], &[&old])) > fast.len() / 2);
}

#[test]
fn a_package_finds_its_earlier_version_though_the_letters_of_the_version_change() {
    let text = prose(1, 60_000);
    let old = tar_of(&[("pool/libtool1_1.0-2+b6_amd64.deb", &xz_of(&text, 6))]);
    let new = tar_of(&[("pool/libtool1_1.0-2+deb12u1_amd64.deb", &xz_of(&edited(&text), 6))]);
    let packed = packed(&[&new], &[&old]);
    assert!(packed.rebuilt.len() == 1 && size(&packed) < 1000, "{}", size(&packed));
}

/// Text, noise that xz stores as it is, long runs, and code.
fn mixture() -> Vec<u8> {
    let mut code = Vec::new();
    flate2::read::GzDecoder::new(&include_bytes!("fixtures/go6.gz")[..]).read_to_end(&mut code).unwrap();
    [prose(1, 30_000), noise(1, 130_000), vec![0; 9000], code, edited(&prose(1, 30_000))].concat()
}

#[test]
fn the_xz_writer_gives_the_bytes_of_each_preset_that_it_follows() {
    let text = mixture();
    for preset in [4, 5, 6, 9, 3 | PRESET_EXTREME, 6 | PRESET_EXTREME] {
        let stream = xz_of(&text, preset);
        let record = xz::proven_record(&stream, &text).unwrap_or_else(|| panic!("preset {preset:x}"));
        assert!(record.len() < 100);
    }
}

#[test]
fn the_xz_writer_follows_a_text_that_is_far_longer_than_the_dictionary() {
    let text = mixture();
    for dictionary in [4096, 6144, 16_384] {
        let mut filters = Filters::new();
        filters.lzma2(LzmaOptions::new_preset(6).unwrap().dict_size(dictionary));
        let stream = encoded(&text, Stream::new_stream_encoder(&filters, Check::Crc64).unwrap());
        assert!(xz::proven_record(&stream, &text).is_some(), "{dictionary}");
    }
}

#[test]
fn an_xz_stream_of_many_blocks_comes_back_in_order() {
    let (text, file) = (mixture(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, &text).unwrap();
    let stream =
        Command::new("xz").args(["-c", "--block-size=20000"]).arg(file.path()).output().unwrap().stdout;
    let record = xz::proven_record(&stream, &text).unwrap();
    assert!(xz::rebuild(&text, &record, stream.len()).unwrap() == stream);
    assert!(xz::rebuild(&text, &record, stream.len() / 2).is_err());
}

/// If this fails, bundles that are already out there no longer restore. Add an operation instead.
#[test]
fn the_released_xz_writer_never_changes() {
    let text = mixture();
    let mut record = vec![0];
    for number in [text.len() as u64, 8 << 20, 0, 0] {
        crate::compact::wire::put(&mut record, number);
    }
    assert_eq!(Digest::of(&xz::rebuild(&text, &record, text.len()).unwrap()).short(), "f0b385d271a4");
}

#[test]
fn a_bomb_and_a_file_of_false_headers_are_searched_only_so_far() {
    let member = zip(&[("zeros".into(), vec![0; 400_000])]);
    let found = members(&member.repeat(50), usize::MAX, 1 << 20);
    assert_eq!(found.iter().map(|member| member.len).collect::<Vec<_>>(), [400_000; 2]);
    assert!(members(&member, 399_999, usize::MAX).is_empty());
    let hidden = [b"\x1f\x8b\x08\x00".repeat(5000), member].concat();
    assert_eq!([1 << 20, 1 << 30].map(|allowance| members(&hidden, usize::MAX, allowance).len()), [0, 1]);
}

#[test]
fn nesting_past_the_limit_and_an_archive_inside_its_own_next_version_come_back() {
    let mut versions = vec![prose(1, 1500)];
    for depth in 0..7 {
        versions.push(zip(&[("inner".into(), versions[depth].clone())]));
    }
    round_trip(&[&versions[7]], &[]);
    round_trip(&[&versions[3], &versions[2], &versions[1]], &[&versions[4]]);
}

#[test]
fn weights_are_stored_by_byte_plane_at_any_alignment() {
    let weight = |bytes: &[u8]| {
        (f32::from(i16::from_le_bytes([bytes[0], bytes[1]])) + f32::from(bytes[2]) / 251.0) / 3e5
    };
    let weights: Vec<_> = noise(1, 450_000).chunks(3).map(|bytes| weight(bytes).to_le_bytes()).collect();
    let halves: Vec<_> = weights.iter().flat_map(|bytes| [bytes[2], bytes[3]]).collect();
    for (header, numbers, percent) in [(8, weights.concat(), 85), (13, halves, 70)] {
        let model = [vec![b' '; header], numbers].concat();
        let packed = packed(&[&model], &[]);
        assert!(
            packed.rebuilt.len() == 1 && size(&packed) < model.len() * percent / 100,
            "{}",
            size(&packed)
        );
    }
}

fn archive() -> impl Strategy<Value = Vec<u8>> {
    let text = || (0..3u64, 0..2500usize).prop_map(|(seed, len)| prose(seed, len));
    let part = prop_oneof![
        (1..3u64, 200..900usize).prop_map(|(count, len)| zip(&classes(count, len))),
        (text(), 0..=9u32).prop_map(|(text, level)| flate(&text, level)),
        text().prop_map(|text| xz_of(&text, 4)),
        text(),
    ];
    vec(part, 1..3).prop_map(|parts| [vec![b'!'], parts.concat()].concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_archive_comes_back_whole_or_damaged_against_any_other(new in archive(), old in archive(), at: Index, flip in 1..=255u8) {
        let mut damaged = new.clone();
        *at.get_mut(&mut damaged) ^= flip;
        parse(&damaged);
        round_trip(&[&new, &damaged], &[&old]);
        round_trip(&[&new], &[&damaged]);
    }
}
