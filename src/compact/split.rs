//! Cuts a text into the files that it holds as a tar, and the glue between them.
//!
//! The cuts only decide what can be shared. Every byte comes out once and in order, tar or not.

use std::sync::Arc;

use crate::base::Result;

const BLOCK: usize = 512;
/// A smaller file costs less as glue than as an entry in the index.
const SMALLEST: usize = 128;
/// After this many pieces of one text only large files count, which bounds the memory for its list.
const CROWD: usize = 200_000;
const SMALLEST_IN_A_CROWD: usize = 256 << 10;

/// Which piece of which file. Content outside any file has an empty path.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Name {
    pub path: Arc<[u8]>,
    pub piece: u32,
}

/// What stays of a path from one version to the next.
pub(crate) fn without_digits(path: &[u8]) -> Vec<u8> {
    path.iter().copied().filter(|byte| !byte.is_ascii_digit()).collect()
}

pub(crate) enum Cut<'a> {
    /// Headers, padding and small files.
    Glue(&'a [u8]),
    Piece(Name, &'a [u8]),
}

#[derive(Default)]
pub(crate) struct Splitter {
    piece_limit: usize,
    pieces: usize,
    name: Name,
    content: Vec<u8>,
    /// What may turn out to be a header.
    block: Vec<u8>,
    file_left: u64,
    padding_left: usize,
}

impl Splitter {
    /// A text that is no tar is taken as one file, with this `path`.
    pub(crate) fn new(piece_limit: usize, path: &[u8]) -> Self {
        Self { piece_limit, name: Name { path: path.into(), piece: 0 }, ..Self::default() }
    }

    pub(crate) fn push(&mut self, mut text: &[u8], out: &mut impl FnMut(Cut) -> Result<()>) -> Result<()> {
        while !text.is_empty() {
            let mut take = |most: usize| text.split_off(..most.min(text.len())).unwrap_or_default();
            if self.file_left > 0 {
                let taken = take(self.file_left.min((self.piece_limit - self.content.len()) as u64) as usize);
                self.content.extend_from_slice(taken);
                self.file_left -= taken.len() as u64;
                if self.file_left == 0 {
                    self.flush(out)?;
                    self.name = Name::default();
                }
            } else if self.padding_left > 0 {
                let taken = take(self.padding_left);
                self.padding_left -= taken.len();
                out(Cut::Glue(taken))?;
            } else {
                self.block.extend_from_slice(take(BLOCK - self.block.len()));
                if self.block.len() == BLOCK {
                    self.end_block(out)?;
                }
            }
            if self.content.len() >= self.piece_limit {
                self.flush(out)?;
            }
        }
        Ok(())
    }

    pub(crate) fn finish(mut self, out: &mut impl FnMut(Cut) -> Result<()>) -> Result<()> {
        self.content.append(&mut self.block);
        self.flush(out)
    }

    /// A block that is no header is loose content. That finds the way back after a sparse file's map, or
    /// a file whose size only a pax record gives.
    fn end_block(&mut self, out: &mut impl FnMut(Cut) -> Result<()>) -> Result<()> {
        // The zeros that end a tar would otherwise tie it to whichever base blob ends alike.
        if self.content.is_empty() && self.block == [0; BLOCK] {
            self.block.clear();
            return out(Cut::Glue(&[0; BLOCK]));
        }
        let header = tar::Header::from_byte_slice(&self.block);
        let is_header = self.block[257..].starts_with(b"ustar");
        let Some(size) = is_header.then(|| header.entry_size().ok()).flatten() else {
            self.content.append(&mut self.block);
            return Ok(());
        };
        let is_file = size > 0 && header.entry_type().is_file();
        let path = if is_file { header.path_bytes().into() } else { Arc::default() };
        self.flush(out)?;
        out(Cut::Glue(&self.block))?;
        self.block.clear();
        self.name = Name { path, piece: 0 };
        self.file_left = size;
        self.padding_left = (size.wrapping_neg() % BLOCK as u64) as usize;
        Ok(())
    }

    fn flush(&mut self, out: &mut impl FnMut(Cut) -> Result<()>) -> Result<()> {
        if self.content.len() >= if self.pieces < CROWD { SMALLEST } else { SMALLEST_IN_A_CROWD } {
            out(Cut::Piece(self.name.clone(), &self.content))?;
            self.name.piece += 1;
            self.pieces += 1;
        } else {
            out(Cut::Glue(&self.content))?;
        }
        self.content.clear();
        Ok(())
    }
}
