//! Patches follow moved code and data, and those already written keep applying.

use proptest::{collection::vec, prelude::*, sample::Index};

use super::{noise, packed, prose, size, tar_of};
use crate::compact::{
    elf::{AARCH64, X86_64},
    patch::{Patch, apply, make},
    trial::{parse, patch_round_trip},
};

const CODE: usize = 0x1000;
const LOADED: usize = 0x40_0000;

/// An ELF file whose sections, given by name and flags, lie end to end from `CODE`.
pub(super) fn elf(machine: u16, sections: &[(&str, u64, &[u8])]) -> Vec<u8> {
    let mut file = vec![0; CODE];
    let (mut names, mut headers) = (vec![0], vec![0; 64]);
    let mut add = |name: usize, flags: u64, bytes: &[u8]| {
        let start = file.len() as u64;
        let fields =
            [name as u64 | 1 << 32, flags, LOADED as u64 + start, start, bytes.len() as u64, 0, 0, 0];
        headers.extend(fields.iter().flat_map(|field| field.to_le_bytes()));
        file.extend_from_slice(bytes);
    };
    for (name, flags, bytes) in sections {
        add(names.len(), *flags, bytes);
        names.extend(name.bytes().chain([0]));
    }
    add(0, 0, &names);
    let (table, count) = (file.len() as u64, sections.len() as u8 + 2);
    file[..6].copy_from_slice(b"\x7fELF\x02\x01");
    file[18..20].copy_from_slice(&machine.to_le_bytes());
    file[40..48].copy_from_slice(&table.to_le_bytes());
    file[60..64].copy_from_slice(&[count, 0, count - 1, 0]);
    [file, headers].concat()
}

/// Functions, by number, that call those among the first `SHARED`. A table points to each, and Go's tables name them.
fn program(machine: u16, functions: &[u64]) -> Vec<u8> {
    const LEN: usize = 160;
    let start = |function: u64| LEN * functions.iter().position(|other| *other == function).unwrap();
    let (mut code, mut pointers) = (Vec::new(), Vec::new());
    let (mut names, mut list, mut records) = (Vec::new(), Vec::new(), Vec::new());
    for function in functions {
        for stretch in noise(*function, LEN).chunks(20) {
            let distance = start(u64::from(stretch[0]) % SHARED).wrapping_sub(code.len() + 16) as u32;
            code.extend(stretch[..15].iter().map(|byte| byte % 16 + 0x40));
            let (opcode, word) = match machine {
                X86_64 => (0xe8, distance.wrapping_sub(4)),
                _ => (0x40, 0x9400_0000 | distance >> 2 & 0x03ff_ffff),
            };
            code.extend([opcode].into_iter().chain(word.to_le_bytes()));
        }
        let entry = start(*function) as u32;
        pointers.extend(
            [function << 40, (LOADED + CODE) as u64 + u64::from(entry)].map(u64::to_le_bytes).concat(),
        );
        list.extend([entry, (8 * functions.len() + records.len()) as u32].map(u32::to_le_bytes).concat());
        let record = [entry, names.len() as u32, *function as u32 * 77, 0, 0, 0, 0, 0, 0, 0, 0, 0];
        records.extend(record.map(u32::to_le_bytes).concat());
        names.extend(format!("main.function{function:010}\0").bytes());
    }
    let end = 72 + names.len() as u64;
    let header = [0x0801_0000_ffff_fff1, functions.len() as u64, 0, 0, 72, end, end, end, end + 8];
    let tables = [header.map(u64::to_le_bytes).concat(), names, vec![0; 8], list, records].concat();
    elf(machine, &[(".text", 6, &code), (".data", 3, &pointers), (".gopclntab", 2, &tables)])
}

const SHARED: u64 = 200;

/// A program, and the same with four more functions spread through it.
fn releases(machine: u16) -> [Vec<u8>; 2] {
    let mut functions = Vec::from_iter(0..SHARED);
    let old = program(machine, &functions);
    (0..4).for_each(|number| functions.insert(45 * number + 10, 1000 + number as u64));
    [old, program(machine, &functions)]
}

#[test]
fn a_program_whose_addresses_all_moved_costs_little_more_than_its_new_code() {
    for machine in [X86_64, AARCH64] {
        let [old, new] = releases(machine);
        let patch = make(old.clone(), &[old.len()], new.clone());
        let cost = patch.script.len() + patch.literals.len();
        assert!(
            cost < 4 * 256 + 700,
            "machine {machine}: {} and {}",
            patch.script.len(),
            patch.literals.len()
        );
        assert!(apply(old, patch, new.len()).unwrap() == new);
    }
}

/// If this fails, bundles that are already out there no longer restore. Add an operation instead.
#[test]
fn released_patches_still_apply() {
    let released: [&[u8]; 2] = [include_bytes!("fixtures/x86.patch"), include_bytes!("fixtures/arm64.patch")];
    for (machine, bytes) in [X86_64, AARCH64].into_iter().zip(released) {
        let [old, new] = varied_releases(machine);
        let (len, rest) = bytes.split_first_chunk().unwrap();
        let (script, literals) = rest.split_at(u32::from_le_bytes(*len) as usize);
        let patch = Patch { script: script.into(), literals: literals.into() };
        assert!(apply(old, patch, new.len()).unwrap() == new);
    }
}

/// With scattered changes that nothing predicts, in every kind of content.
fn varied_releases(machine: u16) -> [Vec<u8>; 2] {
    let [old, mut new] = releases(machine).map(|file| [file, prose(1, 9000)].concat());
    for (at, change) in (CODE..new.len()).step_by(331).zip(noise(1, 999)) {
        new[at] ^= change & 0x11;
    }
    [old, new]
}

#[test]
fn a_renamed_file_is_paired_by_its_content_and_not_with_a_stranger_that_took_its_name() {
    let old = noise(1, 100_000);
    let new = [&old[..50_000], b"a fix", &old[50_000..]].concat();
    let base = tar_of(&[("usr/bin/old-name", &old), ("opt/server", &noise(2, 100_005))]);
    let packed = packed(&[&tar_of(&[("opt/server", &new)])], &[&base]);
    assert!(size(&packed) < 1000, "{}", size(&packed));
}

#[test]
fn a_program_is_built_from_its_sibling_in_the_same_bundle() {
    let first = noise(1, 1_100_000);
    let mut second = first[..1_090_000].to_vec();
    second.iter_mut().step_by(40).for_each(|byte| *byte = byte.wrapping_add(1));
    let packed = packed(&[&tar_of(&[("a", &first), ("b", &second)])], &[]);
    assert!(size(&packed) < first.len() + 20_000, "{}", size(&packed));
}

#[test]
fn a_higher_level_patches_from_a_sibling_that_is_less_alike() {
    use crate::compact::{Options, POLICY, restore::read_index, trial::Memory};

    let first = noise(1, 1_100_000);
    let is_patched = |shared: usize, level| {
        let second = [&first[..shared], &noise(2, 1_090_000 - shared)].concat();
        let blobs = Memory::of(&[&tar_of(&[("a", &first), ("b", &second)])]);
        let packed = blobs.pack(&Memory::default(), &Options { level, ..super::options() }, POLICY).unwrap();
        !read_index(&packed.recipe, &packed.parts).unwrap().steps.is_empty()
    };
    assert_eq!([1, 3].map(|level| is_patched(900_000, level)), [false, true]);
    assert_eq!([3, 4].map(|level| is_patched(425_000, level)), [false, true]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_code_comes_back(code in vec(prop_oneof![any::<u8>(), Just(0xe8), Just(0xe9), Just(0), Just(0xff)], 0..3000), at: Index, arm: bool) {
        let program = |code: &[u8]| elf(if arm { AARCH64 } else { X86_64 }, &[(".text", 6, code), (".data", 3, code)]);
        let (front, back) = code.split_at(at.index(code.len() + 1));
        patch_round_trip(&program(&code), &program(&[front, b"new", back, front].concat()));
    }

    #[test]
    fn a_damaged_program_or_patch_never_panics(edits in vec((any::<Index>(), any::<u8>()), 1..6)) {
        let old = program(X86_64, &Vec::from_iter(0..SHARED));
        let mut new = old.clone();
        let (headers, tables) = (new.len() - 320, new.len() - 17_000);
        for (at, byte) in &edits {
            *at.get_mut(&mut new[headers..]) = *byte;
            *at.get_mut(&mut new[tables..]) = *byte;
        }
        let mut patch = make(old.clone(), &[old.len()], new.clone());
        let copy = Patch { script: patch.script.clone(), literals: patch.literals.clone() };
        prop_assert!(apply(old.clone(), copy, new.len()).unwrap() == new);
        edits.iter().for_each(|(at, byte)| *at.get_mut(&mut patch.script) = *byte);
        parse(&patch.script);
        prop_assert!(apply(old, patch, new.len()).ok().is_none_or(|made| made.len() == new.len()));
    }
}
