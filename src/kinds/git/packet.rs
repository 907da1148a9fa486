//! The protocol's framing: packets with a length in four hex digits, and the bands that share them.

use std::io::{self, Read, Write};

pub(crate) const FLUSH: &[u8] = b"0000";
/// Parts the sections of a request or an answer in protocol 2.
pub(crate) const DELIMITER: &[u8] = b"0001";
pub(crate) const DATA_BAND: u8 = 1;
pub(crate) const PROGRESS_BAND: u8 = 2;
pub(crate) const ERROR_BAND: u8 = 3;
/// The most that a packet holds after its length and band.
pub(crate) const BAND_LIMIT: usize = 65515;

/// Reads one packet, length included, into `packet`, and returns its payload. A flush has none.
pub(crate) fn read<'a>(input: &mut impl Read, packet: &'a mut Vec<u8>) -> io::Result<Option<&'a [u8]>> {
    packet.resize(4, 0);
    input.read_exact(packet)?;
    let mut length = [0; 2];
    match hex::decode_to_slice(&packet, &mut length).map(|()| u16::from_be_bytes(length)) {
        Ok(0) => Ok(None),
        Ok(length @ 4..) => {
            packet.resize(length.into(), 0);
            input.read_exact(&mut packet[4..])?;
            Ok(Some(&packet[4..]))
        }
        _ => Err(io::Error::other(format!("\"{}\" is not git's protocol", packet.escape_ascii()))),
    }
}

pub(crate) fn text(line: &str) -> Vec<u8> {
    format!("{:04x}{line}", line.len() + 4).into_bytes()
}

/// One packet for each line.
pub(crate) fn lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<u8> {
    lines.into_iter().flat_map(|line| text(&format!("{}\n", line.as_ref()))).collect()
}

/// Writes packets of one band.
pub(crate) struct Band<W>(pub u8, pub W);

impl<W: Write> Write for Band<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(BAND_LIMIT)];
        self.1.write_all(format!("{:04x}{}", bytes.len() + 5, char::from(self.0)).as_bytes())?;
        self.1.write_all(bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}
