//! Turns the relative operands of machine code into the addresses that they mean, and back.
//!
//! Every call of one function then looks the same, and changes in the same way when the function moves. Nothing is
//! disassembled: a wrong guess costs only size, since each change can be undone whatever the bytes are.

use super::shape::{Content, Shape};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    ToAbsolute,
    ToRelative,
}

/// Converts `file` in place, and gives `found` the offset of each word that holds an address.
pub(super) fn convert(file: &mut [u8], shape: &Shape, direction: Direction, mut found: impl FnMut(usize)) {
    for region in &shape.regions {
        let code = &mut file[region.range.clone()];
        let found = |at| found(region.range.start + at);
        match region.content {
            Content::Data => {}
            Content::X86 => x86(code, region.address, direction, found),
            Content::Arm64 => arm64(code, region.address, direction, found),
        }
    }
}

/// The bits of an address's word that stay when the address changes.
pub(super) fn fixed_bits(content: Content, word: u32) -> u32 {
    match content {
        Content::Arm64 if is_call(word) => word & 0xfc00_0000,
        Content::Arm64 => word & 0x9f00_001f,
        _ => 0,
    }
}

pub(super) fn word_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(bytes[at..at + 4].try_into().expect("four bytes"))
}

pub(super) fn set_word(bytes: &mut [u8], at: usize, word: u32) {
    bytes[at..at + 4].copy_from_slice(&word.to_le_bytes());
}

const CALL: u8 = 1;
const JUMP: u8 = 2;
const ESCAPE: u8 = 3;
/// An opcode that is often followed by an operand relative to the instruction pointer.
const MEMORY: u8 = 4;

const OPCODES: [u8; 256] = {
    let memory = b"\x03\x10\x11\x28\x29\x2b\x2e\x2f\x38\x39\x3b\x54\x57\x58\x59\x5c\x5e\x63\x6f\x7e\x7f\
                   \x80\x81\x83\x88\x89\x8b\x8d\xb6\xb7\xc6\xc7\xd6\xf6\xff";
    let mut opcodes = [0; 256];
    let mut next = 0;
    while next < memory.len() {
        opcodes[memory[next] as usize] = MEMORY;
        next += 1;
    }
    (opcodes[0xe8], opcodes[0xe9], opcodes[0x0f]) = (CALL, JUMP, ESCAPE);
    opcodes
};

/// For an opcode's class and the byte after it: how far on the operand is, or zero if there is none.
const OPERANDS: [[u8; 256]; 8] = {
    let mut operands = [[0; 256]; 8];
    let mut next = 0;
    while next < 256 {
        operands[CALL as usize][next] = 1;
        operands[JUMP as usize][next] = 1;
        operands[ESCAPE as usize][next] = if next & 0xf0 == 0x80 { 2 } else { 0 };
        operands[MEMORY as usize][next] = if next & 0xc7 == 5 { 2 } else { 0 };
        next += 1;
    }
    operands
};

/// A shorter jump stays within its function, and so is the same wherever that lies.
const NEAR: u32 = 4096;

fn x86(code: &mut [u8], address: u32, direction: Direction, mut found: impl FnMut(usize)) {
    // Operands within 256 MiB are permuted among themselves, so both directions pick the same ones.
    let wrap = |value: u32| ((value << 3) as i32 >> 3) as u32;
    let mut at = 0;
    while at + 6 <= code.len() {
        let class = OPCODES[usize::from(code[at])];
        let skip = OPERANDS[usize::from(class % 8)][usize::from(code[at + 1])];
        if skip == 0 {
            at += 1;
            continue;
        }
        let operand = at + usize::from(skip);
        at = operand + 4;
        let near = if class == JUMP || class == ESCAPE { NEAR } else { 0 };
        let is_near = |value: u32| value.wrapping_add(near) < 2 * near;
        let mut value = word_at(code, operand);
        if wrap(value) != value || is_near(value) {
            continue;
        }
        let next = address.wrapping_add(at as u32);
        let step = if direction == Direction::ToAbsolute { next } else { next.wrapping_neg() };
        value = wrap(value.wrapping_add(step));
        while is_near(value) {
            value = wrap(value.wrapping_add(step));
        }
        set_word(code, operand, value);
        found(operand);
    }
}

fn is_call(word: u32) -> bool {
    word >> 26 == 0x25
}

/// Converts `BL` and `ADRP`.
fn arm64(code: &mut [u8], address: u32, direction: Direction, mut found: impl FnMut(usize)) {
    let signed = |step: u32| if direction == Direction::ToAbsolute { step } else { step.wrapping_neg() };
    for at in (0..code.len() / 4).map(|number| number * 4) {
        let (word, here) = (word_at(code, at), address.wrapping_add(at as u32));
        let operand = if is_call(word) {
            word.wrapping_add(signed(here >> 2)) & 0x03ff_ffff
        } else if word & 0x9f00_0000 == 0x9000_0000 {
            let page = (word >> 29 & 3 | word >> 3 & 0x1f_fffc).wrapping_add(signed(here >> 12));
            (page & 3) << 29 | (page & 0x1f_fffc) << 3
        } else {
            continue;
        };
        set_word(code, at, fixed_bits(Content::Arm64, word) | operand);
        found(at);
    }
}
