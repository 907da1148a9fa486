//! Every byte of a bundle is either hashed or has one canonical value.

use std::os::unix::fs::FileExt;

use crate::bundle::Bundle;

/// It holds one stored entry, one compressed entry, a document and a lock.
const SMALL: &[u8] = include_bytes!("../../tests/fixtures/small.tar.zst");

#[test]
fn a_flipped_bit_in_any_byte_is_caught() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("b.tar.zst");
    std::fs::write(&path, SMALL).unwrap();
    let check = || {
        Bundle::open(&path, &[]).and_then(|bundle| bundle.damage(&Default::default())?.into_result(&bundle))
    };
    check().unwrap();
    let file = std::fs::File::options().write(true).open(&path).unwrap();
    for (at, &byte) in (0..).zip(SMALL) {
        file.write_all_at(&[byte ^ 1 << (at % 8)], at).unwrap();
        assert!(check().is_err(), "byte {at}");
        file.write_all_at(&[byte], at).unwrap();
    }
}
