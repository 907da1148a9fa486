//! Every single bit of a signed text, flipped.

use std::process::Command;

use super::Keyring;

#[test]
fn no_flipped_bit_changes_the_text_or_the_signer() {
    let home = tempfile::tempdir().unwrap();
    let gpg = "gpg --homedir . --batch --quiet --pinentry-mode loopback --passphrase ''";
    let script = format!(
        "for name in one two; do {gpg} --quick-generate-key $name@archive.example ed25519 sign never; done
         {gpg} --armor --export > keys
         echo 'Suite: stable' | {gpg} -u one@archive.example -u two@archive.example --clearsign > message
         gpgconf --homedir . --kill gpg-agent"
    );
    assert!(Command::new("sh").args(["-ec", &script]).current_dir(&home).status().unwrap().success());
    let keyring = Keyring::parse(&[std::fs::read(home.path().join("keys")).unwrap()]).unwrap();
    let message = std::fs::read_to_string(home.path().join("message")).unwrap();
    let read = |bytes: &[u8]| keyring.verify_inline(bytes).map(|signed| (signed.text, signed.signer));
    let clean = read(message.as_bytes()).unwrap();
    for bit in 0..message.len() * 8 {
        let mut bytes = message.clone().into_bytes();
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(read(&bytes).ok().is_none_or(|read| read == clean), "bit {bit}");
    }
}
