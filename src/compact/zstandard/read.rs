//! Parses a zstd stream into text and records, and proves each record as it goes.
//!
//! Nothing is refused: from the first thing that does not parse, the rest is kept as raw bytes.

use std::io::{self, Read};

use zstd::zstd_safe::{DCtx, DParameter, InBuffer, OutBuffer};

use super::{
    BLOCK_LIMIT, MAGIC, MARK,
    block::Tables,
    finder::Finder,
    record::{Block, Correction, Header, Kind, Record},
};
use crate::compact::elf::field;

/// Bounds the decoder's memory.
const WINDOW_LOG: u32 = 25;
/// The text is at most this many times the stream so far, plus `GRACE`. It is about the most that gzip can reach.
const EXPANSION: u64 = 1000;
const GRACE: u64 = 1 << 30;
/// How much text shows whether the finder follows a stream's encoder.
const SAMPLE: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Segment {
    pub text: Vec<u8>,
    pub records: Vec<u8>,
    /// How many bytes of the stream it stands for.
    pub size: usize,
    frames: usize,
    /// How many sequences it has, and how many of those are spelled out.
    sequences: usize,
    spelled: usize,
}

#[derive(Clone, Copy)]
enum Next {
    Frame,
    Block {
        has_checksum: bool,
    },
    Checksum,
    /// This much more of a skippable frame.
    Skipped(usize),
    Unparsed,
}

pub(crate) struct Opener<R> {
    reader: R,
    target: usize,
    input: Vec<u8>,
    /// The next byte of `input`.
    at: usize,
    next: Next,
    /// How much more text the stream so far allows.
    allowance: u64,
    mark: Option<u8>,
    /// The library gives the text, so literals need no decoding here.
    decoder: DCtx<'static>,
    finder: Finder,
    tables: Tables,
    /// The proof keeps tables of its own, as the far side will.
    proof: Tables,
}

/// Judges by the start of a stream.
///
/// Where the finder does not follow the encoder, the records take about half of the stream's size. Only an update pays
/// for that, and not that of a stream of many frames, which shares its unchanged ones as they are.
pub(crate) fn is_worth_opening(reader: impl Read, is_update: bool) -> io::Result<bool> {
    let sample = Opener::new(reader, SAMPLE).segment()?.unwrap_or_default();
    let is_followed = sample.spelled <= sample.sequences / 4;
    Ok(!sample.text.is_empty() && (is_followed || (is_update && sample.frames == 1)))
}

impl<R: Read> Opener<R> {
    /// Segments will hold about `target` bytes of text.
    pub(crate) fn new(reader: R, target: usize) -> Self {
        let mut decoder = DCtx::create();
        decoder.set_parameter(DParameter::WindowLogMax(WINDOW_LOG)).expect("a size that zstd allows");
        Self {
            reader,
            target,
            input: Vec::new(),
            at: 0,
            next: Next::Frame,
            allowance: GRACE,
            mark: Some(MARK),
            decoder,
            finder: Finder::default(),
            tables: Tables::default(),
            proof: Tables::default(),
        }
    }

    pub(crate) fn segment(&mut self) -> io::Result<Option<Segment>> {
        let mut segment = Segment { records: Vec::from_iter(self.mark.take()), ..Segment::default() };
        let mut input = std::mem::take(&mut self.input);
        while segment.text.len().max(segment.records.len()) < self.target || segment.size == 0 {
            if input.len() - self.at < 3 + BLOCK_LIMIT {
                input.drain(..std::mem::take(&mut self.at));
                self.reader.by_ref().take(4 * BLOCK_LIMIT as u64).read_to_end(&mut input)?;
            }
            if self.at == input.len() {
                break;
            }
            match self.step(&input[self.at..], &mut segment) {
                Some(size) => {
                    self.at += size;
                    segment.size += size;
                    self.allowance += EXPANSION * size as u64;
                }
                None => self.next = Next::Unparsed,
            }
        }
        self.input = input;
        Ok((segment.size > 0).then_some(segment))
    }

    /// Parses one thing, and gives its size. If it fails, the segment is as it was.
    fn step(&mut self, input: &[u8], segment: &mut Segment) -> Option<usize> {
        let size = match self.next {
            Next::Frame if input.starts_with(MAGIC) => return self.frame(input, segment),
            Next::Frame => {
                field::<4>(input, 0).filter(|magic| magic >> 4 == 0x0184_d2a5)?;
                self.next = Next::Skipped(8 + field::<4>(input, 4)? as usize);
                return Some(0);
            }
            Next::Block { has_checksum } => return self.block(input, has_checksum, segment),
            Next::Checksum => {
                self.decode(input.get(..4)?)?;
                self.next = Next::Frame;
                4
            }
            Next::Skipped(left) => {
                let size = left.min(input.len()).min(BLOCK_LIMIT);
                self.next = if size == left { Next::Frame } else { Next::Skipped(left - size) };
                size
            }
            Next::Unparsed => input.len().min(BLOCK_LIMIT),
        };
        Record::Raw(input[..size].to_vec()).encode(&mut segment.records);
        Some(size)
    }

    fn frame(&mut self, input: &[u8], segment: &mut Segment) -> Option<usize> {
        let flags = usize::from(*input.get(4)?);
        let is_single = flags >> 5 & 1;
        let fields = (1 - is_single) + [0, 1, 2, 4][flags & 3] + [is_single, 2, 4, 8][flags >> 6];
        let header = input.get(..5 + fields)?;
        self.decode(header)?;
        self.finder.start_frame();
        (self.tables, self.proof) = Default::default();
        self.next = Next::Block { has_checksum: flags & 4 != 0 };
        Record::Frame(header.to_vec()).encode(&mut segment.records);
        segment.frames += 1;
        Some(header.len())
    }

    fn block(&mut self, input: &[u8], has_checksum: bool, segment: &mut Segment) -> Option<usize> {
        let header =
            Some(Header(field::<3>(input, 0)? as usize)).filter(|header| header.size() <= BLOCK_LIMIT)?;
        let original = input.get(..3 + header.size())?;
        let text = self.decode(original)?;
        self.allowance = self.allowance.checked_sub(text.len() as u64)?;
        let guessed = self.finder.guess(&text, header.is_last());
        let (mut coding, mut actual, mut correction) = Default::default();
        if let Kind::Compressed = header.kind() {
            (coding, actual) = self.tables.read(&original[3..])?;
            correction = Correction::between(&guessed, &actual);
        }
        let spelled = correction.added.len();
        let mut encoded = Vec::new();
        Record::Block(Block { header, len: text.len(), coding, correction }).encode(&mut encoded);
        let Ok(Record::Block(decoded)) = Record::decode(&mut &encoded[..]) else { return None };
        decoded.write(&mut self.proof, &text, guessed).filter(|rebuilt| rebuilt == original)?;

        segment.text.extend(text);
        segment.records.extend(encoded);
        segment.sequences += actual.len();
        segment.spelled += spelled;
        if header.is_last() {
            self.next = if has_checksum { Next::Checksum } else { Next::Frame };
        }
        Some(original.len())
    }

    /// Gives the library the next bytes of a frame, and returns the text that they complete.
    fn decode(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        let (mut input, mut text) = (InBuffer::around(bytes), Vec::with_capacity(BLOCK_LIMIT + 1));
        self.decoder.decompress_stream(&mut OutBuffer::around(&mut text), &mut input).ok()?;
        (input.pos() == bytes.len()).then_some(text)
    }
}
