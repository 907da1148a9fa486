//! Signed bundles, serials, and the reports for whoever approves a transfer.

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{
    bundle::{Upstream, position_of},
    support::*,
};

/// Makes the keys `ours` and `theirs`, and a file `trusted` that lists the first.
fn make_keys(home: &Home) {
    home.sh("for key in ours theirs; do ssh-keygen -q -t ed25519 -N '' -f $key; done; echo \"release@site.example $(cat ours.pub)\" > trusted");
}

fn signed(flags: &str) -> Upstream {
    let upstream = Upstream::new();
    make_keys(&upstream.home);
    upstream.home.ok(&format!("stowage bundle v.yaml -o b.tar.zst --sign ours {flags}"));
    upstream
}

/// Every command that takes `--trust` must refuse the bundle, and write nothing.
fn all_refuse(home: &Home, cause: &str) {
    let target = Web::start(|_| Answer::new(500, ""));
    for command in [
        "verify",
        "load --into site",
        &format!("push --registry {}", target.host),
        "serve --listen 127.0.0.1:0",
    ] {
        home.run(&format!("timeout 60 stowage {command} b.tar.zst --trust trusted")).exits(1).says(cause);
    }
    // The intact blobs of a damaged bundle are kept for a repair, and none of them is published.
    let left = if cause == "is damaged" { "site/current" } else { "site" };
    assert!(target.take_log().is_empty() && !home.path(left).exists());
    home.sh("rm -rf site");
}

#[test]
fn a_signature_covers_every_kind_of_bundle_and_ssh_keygen_checks_it_too() {
    let Upstream { home, registry: _registry, web: _web, .. } = signed("");
    home.ok("stowage bundle v.yaml -o c.tar.zst --compact --split 64kB --sign ours");
    home.ok("stowage bundle v.yaml -o d.tar.zst --since b.tar.zst --sign ours");
    for name in ["b", "c", "d"] {
        home.ok(&format!("stowage verify {name}.tar.zst")).says("signature: not checked (there is one");
        home.ok(&format!("stowage verify {name}.tar.zst --trust trusted"))
            .says("signature: good, by release@site.example");
        home.sh(&format!("$STOWAGE inspect {name}.tar.zst --root | ssh-keygen -Y verify -f trusted -I release@site.example -n stowage -s {name}.tar.zst.sig"));
    }
    home.ok("stowage bundle v.yaml -o b.tar.zst --serial 2");
    home.ok("stowage verify b.tar.zst").says("signature: not checked (there is none)");
}

#[test]
fn a_bundle_can_be_signed_later_with_any_key_type_or_through_the_agent() {
    let home = Upstream::bundled("").home;
    let before = home.bytes("b.tar.zst");
    let _agent = Peer::start(&mut home.command("ssh-agent -D -a agent"));
    wait_until("the agent listens", || home.path("agent").exists());
    for kind in ["ed25519", "ecdsa", "rsa"] {
        home.sh(&format!(
            "export SSH_AUTH_SOCK=agent; ssh-keygen -q -t {kind} -N '' -f {kind}; echo \"me $(cat {kind}.pub)\" > trusted
            $STOWAGE sign b.tar.zst --key {kind}; $STOWAGE verify b.tar.zst --trust trusted
            ssh-add {kind}; rm {kind} b.tar.zst.sig; $STOWAGE sign b.tar.zst --key {kind}.pub; $STOWAGE verify b.tar.zst --trust trusted"
        ));
    }
    assert!(home.bytes("b.tar.zst") == before);
}

#[test]
fn an_unsigned_bundle_or_an_unknown_signer_is_refused() {
    let home = Upstream::bundled("").home;
    make_keys(&home);
    all_refuse(&home, "it is not signed");
    home.ok("stowage sign b.tar.zst --key theirs");
    all_refuse(&home, "which is not trusted");
    home.sh("$STOWAGE inspect b.tar.zst --root | ssh-keygen -Y sign -f ours -n git > b.tar.zst.sig");
    all_refuse(&home, "does not match");
}

/// A forgery made by Stowage itself has every digest and checksum right.
#[test]
fn a_changed_blob_lock_document_or_serial_is_refused_though_all_checksums_fit() {
    let changes = [
        ("echo x >> www/tool.gz", ""),
        ("true", "--skip */a"),
        ("echo '# changed' >> v.yaml", ""),
        ("true", "--serial 9"),
    ];
    for (change, flags) in changes {
        let Upstream { home, registry: _registry, web: _web, .. } = signed("");
        home.sh(&format!("cp b.tar.zst.sig genuine; {change}"));
        home.ok(&format!("stowage bundle v.yaml -o b.tar.zst {flags}"));
        home.sh("cp genuine b.tar.zst.sig; $STOWAGE verify b.tar.zst");
        all_refuse(&home, "changed after it was signed");
    }
}

/// Makes the footer's checksums fit `bytes` again. The root, which is signed, is left as it is.
fn refit(bytes: &mut [u8], volume_size: usize) {
    let end = bytes.len();
    let footer = u64::from_le_bytes(bytes[end - 56..end - 48].try_into().unwrap()) as usize;
    let sums: Vec<_> = bytes[..footer].chunks(volume_size).flat_map(Sha256::digest).collect();
    bytes[footer + 8..end - 96].copy_from_slice(&sums);
    let sum = Sha256::digest(&bytes[footer..end - 40]);
    bytes[end - 40..end - 8].copy_from_slice(&sum);
}

#[test]
fn a_changed_volume_or_index_is_refused_though_the_volumes_checksums_fit() {
    let Upstream { home, images, .. } = signed("--split 64kB");
    home.sh("cat b.tar.zst.0* > whole");
    let whole = home.bytes("whole");
    let (layer, root) =
        (position_of(&images[0].blobs[1][100..200], &whole), position_of(b"stowage.json\0", &whole));
    // A layer, the compressed index.json just before the root's entry, and that entry's own tar header.
    for (at, change) in [(layer, 0), (layer, 1), (root - 30, 1), (root, 1)] {
        let mut forged = whole.clone();
        forged[at] ^= change;
        refit(&mut forged, 64_000);
        (1..)
            .zip(forged.chunks(64_000))
            .for_each(|(number, volume)| home.write(&format!("b.tar.zst.{number:03}"), volume));
        if change == 0 {
            home.ok("stowage verify b.tar.zst --trust trusted");
        } else {
            all_refuse(&home, "is damaged");
        }
    }
}

#[test]
fn a_site_remembers_whom_it_trusts_and_refuses_an_older_serial() {
    let Upstream { home, registry: _registry, web: _web, .. } = signed("--serial 5");
    home.ok("stowage bundle v.yaml -o unsigned.tar.zst --only files");
    let unsigned = home.ok("stowage load unsigned.tar.zst --into site --json").json()["release"]
        .as_str()
        .unwrap()
        .to_owned();
    home.ok("stowage load b.tar.zst --into site --trust trusted").says("signature: good");
    let load = |flags: &str, more: &str| {
        home.ok(&format!("stowage bundle v.yaml -o next.tar.zst --only images {flags}"));
        home.run(&format!("stowage load next.tar.zst --into site {more}"))
    };
    load("--serial 6", "").exits(1).says("not signed");
    load("--serial 6 --sign theirs", "").exits(1).says("not trusted");
    load("--serial 4 --sign ours", "").exits(1).says("serial 4, and the site has taken serial 5");
    load("--sign ours", "").exits(1).says("no serial");
    load("--serial 4 --sign ours", "--rollback").exits(0);
    load("--serial 6 --sign ours", "").exits(0);
    home.run(&format!("stowage releases site --activate {unsigned}")).exits(1).says("not signed");
    home.run("stowage verify site --trust trusted").exits(1).says("prune the release");
    home.ok("stowage prune site --keep 1 --yes");
    home.ok("stowage verify site --trust trusted").says("signature: good");
    home.sh("echo \"other $(cat theirs.pub)\" > others");
    home.run("stowage verify site --trust others").exits(1).says("not trusted");
}

#[test]
fn the_bill_of_materials_gives_each_artifact_its_package_url_hash_and_origin() {
    let Upstream { home, registry, web, images, .. } = Upstream::bundled("--skip */b");
    let bom = home.ok("stowage inspect b.tar.zst --format cyclonedx").json();
    let (file, image) = (&bom["components"][1], &bom["components"][2]);
    assert_eq!(
        image["purl"],
        format!("pkg:oci/a@{}?repository_url={}%2Fa&tag=1", images[0].digest(), registry.host)
    );
    assert_eq!(
        file["hashes"],
        json!([{ "alg": "SHA-256", "content": &sha256(&home.bytes("www/tool.gz"))[7..] }])
    );
    assert_eq!(file["externalReferences"][0]["url"], format!("{}/tool.gz", web.url));
    assert!(bom["metadata"]["properties"][0]["value"].as_str().unwrap().ends_with("/b:1: --skip"));
}

#[test]
fn the_page_shows_changes_and_gaps_and_keeps_names_as_text() {
    let Upstream { home, web, names, registry: _registry, .. } = Upstream::bundled("");
    let hostile = format!("{}/tool.gz?</td><script>alert(1)</script>", web.url);
    home.write("<img src=x>.yaml", naming(&names[..1], &[&hostile, &format!("{}/absent", web.url)]));
    Run::of(
        home.command("stowage bundle --since b.tar.zst --keep-going -o d.tar.zst").arg("<img src=x>.yaml"),
    )
    .exits(3);
    let page = home
        .run("stowage inspect d.tar.zst --format html")
        .exits(3)
        .says("<h1>Incomplete, with 1 gap</h1>")
        .says("Changed since release")
        .says("removed");
    assert!(
        page.mentions("&lt;script&gt;alert(1)") && !page.mentions("<script>alert") && !page.mentions("<img")
    );
}
