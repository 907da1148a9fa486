//! Any gzip stream and any tar comes back exact.

use std::{io::Write, os::unix::fs::FileExt, process::Command};

use flate2::{Compression, GzBuilder};
use proptest::{collection::vec, prelude::*, sample::Index};
use tar::{EntryType, Header};

use super::{flate, gnu_gzip, noise, packed, prose, size, tar_of};
use crate::compact::{
    deflate::{Opener, Record},
    finder::Finder,
    trial::round_trip,
};

fn text() -> impl Strategy<Value = Vec<u8>> {
    let stretch = prop_oneof![
        (0..4u64, 0..9000usize).prop_map(|(seed, len)| prose(seed, len)),
        (0..4u64, 0..3000usize).prop_map(|(seed, len)| noise(seed, len)),
        (vec(any::<u8>(), 1..20), 0..900usize).prop_map(|(unit, times)| unit.repeat(times)),
    ];
    vec(stretch, 0..4).prop_map(|stretches| stretches.concat())
}

/// A member from a real encoder, with optional header fields and flushes.
fn encoded_member() -> impl Strategy<Value = Vec<u8>> {
    let flushed = (vec(text(), 0..3), 0..=9u32, any::<bool>()).prop_map(|(texts, level, labelled)| {
        let builder = match labelled {
            true => GzBuilder::new().filename("layer.tar").comment("a comment").extra([0, 1, 2]),
            false => GzBuilder::new(),
        };
        let mut encoder = builder.write(Vec::new(), Compression::new(level));
        for text in texts {
            encoder.write_all(&text).and_then(|()| encoder.flush()).unwrap();
        }
        encoder.finish().unwrap()
    });
    prop_oneof![flushed, (text(), 1..=9u32).prop_map(|(text, level)| gnu_gzip(&text, level))]
}

#[derive(Clone, Debug)]
enum Block {
    Stored(Vec<u8>),
    Fixed(Vec<Tokens>),
}

/// A literal, and perhaps a match after it: its length symbol, distance symbol and extra bits.
type Tokens = (u8, Option<(u32, u32, u32)>);

/// Writes stored and fixed blocks with choices that no encoder makes, and fills padding from `padding`.
fn odd_member(blocks: &[Block], padding: u32) -> Vec<u8> {
    fn put(bits: &mut Vec<bool>, value: u32, count: u32) {
        bits.extend((0..count).map(|bit| value >> bit & 1 == 1));
    }
    fn code(bits: &mut Vec<bool>, value: u32, count: u32) {
        put(bits, value.reverse_bits() >> (32 - count), count);
    }
    fn symbol(bits: &mut Vec<bool>, symbol: u32) {
        match symbol {
            0..144 => code(bits, 0x30 + symbol, 8),
            144..256 => code(bits, 0x100 + symbol, 9),
            256..280 => code(bits, symbol - 256, 7),
            _ => code(bits, symbol - 88, 8),
        }
    }
    let pad = |bits: &mut Vec<bool>| put(bits, padding, bits.len().wrapping_neg() as u32 % 8);
    let (bits, mut least_text) = (&mut Vec::new(), 0u32);
    for (number, block) in blocks.iter().enumerate() {
        bits.push(number + 1 == blocks.len());
        match block {
            Block::Stored(bytes) => {
                put(bits, 0, 2);
                pad(bits);
                put(bits, bytes.len() as u32 | !(bytes.len() as u32) << 16, 32);
                bytes.iter().for_each(|byte| put(bits, (*byte).into(), 8));
            }
            Block::Fixed(tokens) => {
                put(bits, 1, 2);
                for (literal, repeat) in tokens {
                    symbol(bits, (*literal).into());
                    least_text += 1;
                    let Some((length, distance, extra)) = *repeat else { continue };
                    let distance = distance.min((2 * least_text.ilog2()).saturating_sub(1));
                    symbol(bits, 257 + length);
                    put(bits, extra, if length == 28 { 0 } else { (length / 4).saturating_sub(1) });
                    code(bits, distance, 5);
                    put(bits, extra, (distance / 2).saturating_sub(1));
                    least_text += 3 + length;
                }
                symbol(bits, 256);
            }
        }
    }
    pad(bits);
    let bytes = bits.chunks(8).map(|byte| byte.iter().rev().fold(0, |sum, bit| sum << 1 | u8::from(*bit)));
    [0x1f, 0x8b, 8, 2, 0, 0, 0, 0, 0, 3, 0xaa, 0xbb].into_iter().chain(bytes).chain([7; 8]).collect()
}

fn member() -> impl Strategy<Value = Vec<u8>> {
    let token = (any::<u8>(), proptest::option::of((0..29u32, 0..30u32, any::<u32>())));
    let block = prop_oneof![
        vec(any::<u8>(), 0..300).prop_map(Block::Stored),
        vec(token, 0..400).prop_map(Block::Fixed)
    ];
    let odd = (vec(block, 1..6), any::<u32>()).prop_map(|(blocks, padding)| odd_member(&blocks, padding));
    prop_oneof![encoded_member(), odd]
}

/// Entries of every type, whose names may be long and whose stated size may be wrong.
fn tar() -> impl Strategy<Value = Vec<u8>> {
    let kind = proptest::sample::select(b"00000125SxgL7".as_slice()).prop_map(EntryType::new);
    let wrong_size = proptest::option::weighted(0.1, prop_oneof![0..5000u64, any::<u64>()]);
    vec((kind, 1..300usize, text(), wrong_size, any::<bool>()), 0..5).prop_map(|entries| {
        let mut builder = tar::Builder::new(Vec::new());
        for (kind, name_len, content, wrong_size, gnu) in entries {
            let mut header = if gnu { Header::new_gnu() } else { Header::new_ustar() };
            header.set_entry_type(kind);
            header.set_size(wrong_size.unwrap_or(content.len() as u64));
            let name = "n".repeat(name_len);
            if kind.is_symlink() || kind.is_hard_link() {
                header.set_size(0);
                builder.append_link(&mut header, &name, &name).unwrap();
            } else {
                builder.append_data(&mut header, name, &content[..]).unwrap();
            }
        }
        builder.into_inner().unwrap()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_members_and_trailing_bytes_come_back(members in vec(member(), 1..4), tail in vec(any::<u8>(), 0..20)) {
        round_trip(&[&[members.concat(), tail].concat()], &[]);
    }

    #[test]
    fn a_truncated_or_damaged_stream_comes_back(mut stream in member(), at: Index, flip in 1..=255u8) {
        let at = at.index(stream.len());
        let truncated = stream[..at].to_vec();
        stream[at] ^= flip;
        round_trip(&[&truncated, &stream], &[]);
    }

    #[test]
    fn every_finder_rebuilds_any_stream(members in vec(member(), 1..3), finder: Index) {
        let stream = members.concat();
        let mut opener = Opener::new(&stream[..], 4096);
        let mut rebuilt = Vec::new();
        while let Some(segment) = opener.segment().unwrap() {
            let record = segment.proven_record(*finder.get(&Finder::ALL)).unwrap();
            rebuilt.extend(Record::decode(&record).unwrap().rebuild(&segment.text).unwrap());
        }
        prop_assert!(rebuilt == stream);
    }

    #[test]
    fn any_tar_comes_back_whole_or_cut_short(tar in tar(), at: Index, level in 0..=9u32) {
        round_trip(&[&tar, &flate(&tar, level), &flate(&tar[..at.index(tar.len())], level)], &[]);
    }

    #[test]
    fn anything_comes_back_against_any_base(
        new in prop_oneof![tar(), text()],
        old in vec(prop_oneof![tar(), text(), member()], 0..3),
        at: Index,
    ) {
        let (front, back) = new.split_at(at.index(new.len() + 1));
        let near = flate(&[front, b"changed", back].concat(), 1);
        let base: Vec<&[u8]> = old.iter().chain([&near]).map(Vec::as_slice).collect();
        round_trip(&[&new, &flate(&new, 6)], &base);
    }
}

#[test]
fn a_stream_cut_at_every_byte_comes_back() {
    let stream = [gnu_gzip(&prose(1, 200), 6), flate(b"stored", 0)].concat();
    round_trip(&Vec::from_iter((0..=stream.len()).map(|end| &stream[..end])), &[]);
}

#[test]
fn the_sparse_files_links_and_long_names_of_gnu_tar_come_back_and_hide_no_later_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let sparse = std::fs::File::create(path("a-sparse")).unwrap();
    (0..30).for_each(|island| sparse.write_all_at(b"data", island << 16).unwrap());
    let (long, content) = ("z".repeat(200), noise(1, 30_000));
    std::fs::write(path(&long), &content).unwrap();
    std::fs::hard_link(path(&long), path("zz-hard")).unwrap();
    std::os::unix::fs::symlink(&long, path("b-soft")).unwrap();
    for format in ["--format=gnu", "--format=pax"] {
        let arguments = [format, "--sparse", "--sort=name", "-c", "."];
        let tar = Command::new("tar").args(arguments).current_dir(&folder).output().unwrap().stdout;
        round_trip(&[&tar, &gnu_gzip(&tar, 6)], &[]);
        let packed = packed(&[&tar], &[&tar_of(&[("elsewhere", &content)])]);
        assert!(packed.rebuilt.len() == 1 && size(&packed) < 3000, "{format}: {}", size(&packed));
    }
}
