//! Bundles that are large enough for their downloads to go straight into them.

use std::{
    os::unix::fs::MetadataExt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use crate::support::*;

const MB: u64 = 1 << 20;
const BUNDLE: &str = "bundles/v.tar.zst";

/// Images of 50 MiB, three unless said, behind a server that counts what it sends, and that can stall in the last one's layer.
struct Upstream {
    _registry: Registry,
    web: Web,
    stalls: Arc<AtomicBool>,
    names: Vec<String>,
}

impl Upstream {
    fn start() -> Self {
        Self::of(3)
    }

    fn of(count: u8) -> Self {
        let (registry, block) = (Registry::start(), noise(1, MB as usize + 1));
        let layers: Vec<_> = (0..count).map(|number| [vec![number], block.repeat(50)].concat()).collect();
        let last = sha256(layers.last().unwrap());
        for (number, layer) in layers.into_iter().enumerate() {
            let image = Image::of_layers(vec![(GZIP_LAYER, layer)], &[sha256(&[number as u8])]);
            registry.put(&format!("app{number}:1"), &image);
        }
        let stalls = Arc::new(AtomicBool::new(false));
        let is_stalling = stalls.clone();
        let web = Web::before(&registry.host, move |asked, pass| {
            if is_stalling.load(Relaxed) && asked.is("GET", &last) {
                return pass(asked).stalled_after(10 * MB as usize);
            }
            pass(asked)
        });
        let names = (0..count).map(|number| format!("{}/app{number}:1", web.host)).collect();
        Self { _registry: registry, web, stalls, names }
    }

    fn home(&self) -> Home {
        let home = Home::new();
        home.write("v.yaml", naming(&self.names, &[]));
        home
    }

    /// The bytes of layers that were asked for since the last call. Each comes in ranges.
    fn asked_for(&self) -> u64 {
        let length = |asked: &Asked| {
            let (first, last) = asked.header("range").strip_prefix("bytes=")?.split_once('-')?;
            Some(last.parse::<u64>().ok()? + 1 - first.parse::<u64>().ok()?)
        };
        self.web.take_log().iter().filter_map(length).sum()
    }
}

/// On the disk, with each file counted once however many names it has.
fn megabytes(home: &Home) -> u64 {
    home.sh("du -sm . | cut -f1").stdout.trim().parse().unwrap()
}

#[test]
fn a_large_bundle_takes_its_room_once_and_the_cache_outlives_it() {
    let upstream = Upstream::start();
    let home = upstream.home();
    home.ok("stowage bundle v.yaml");
    home.ok(&format!("stowage verify {BUNDLE}"));
    assert!(megabytes(&home) < 160, "{}", megabytes(&home));
    let first = sha256(&home.bytes(BUNDLE));

    home.sh("rm -r bundles");
    home.ok("stowage bundle v.yaml --offline");
    assert_eq!(sha256(&home.bytes(BUNDLE)), first);

    // One image stays in use. The deleted bundle must not stay whole for its sake.
    home.sh("rm -r bundles; find .cache -type f -exec touch -d '2 days ago' {} +");
    home.write("v.yaml", naming(&upstream.names[..1], &[]));
    home.ok("stowage bundle v.yaml --offline");
    home.sh("rm -r bundles");
    home.ok("stowage prune --older-than 1d --yes");
    assert!(megabytes(&home) < 60, "{}", megabytes(&home));
    home.ok("stowage bundle v.yaml --offline");
}

#[test]
fn damage_to_an_earlier_bundle_costs_only_what_it_hit_and_that_bundle_is_not_written_to() {
    let upstream = Upstream::start();
    let home = upstream.home();
    home.ok("stowage bundle v.yaml");
    let first = sha256(&home.bytes(BUNDLE));
    home.sh(&format!("mv {BUNDLE} cut; truncate -s 120M cut"));
    let cut = sha256(&home.bytes("cut"));
    upstream.asked_for();

    home.ok("stowage bundle v.yaml");
    assert_eq!(sha256(&home.bytes(BUNDLE)), first);
    assert_eq!(upstream.asked_for() / MB, 50);
    assert_eq!(sha256(&home.bytes("cut")), cut);
}

#[test]
fn a_run_that_is_killed_while_it_fills_the_bundle_is_resumed() {
    let upstream = Upstream::start();
    let home = upstream.home();
    upstream.stalls.store(true, Relaxed);
    let run = Peer::start(&mut home.command("stowage bundle v.yaml"));
    wait_until("two layers and most of the third are in the draft", || {
        let draft = std::fs::metadata(home.path("bundles/.v.tar.zst.partial/0"));
        let whole = home.sh("find .cache -path '*/bundles/*' -regex '.*/[0-9a-f]+' -type f || true");
        draft.is_ok_and(|draft| draft.blocks() * 512 > 129 * MB) && whole.stdout.lines().count() == 2
    });
    drop(run);
    upstream.stalls.store(false, Relaxed);
    upstream.asked_for();

    home.ok("stowage bundle v.yaml");
    home.ok(&format!("stowage verify {BUNDLE}"));
    assert!((20..23).contains(&(upstream.asked_for() / MB)));
}

#[test]
fn a_bundle_that_may_hold_secrets_has_no_link_in_the_cache() {
    let upstream = Upstream::start();
    let home = upstream.home();
    home.ok("stowage bundle v.yaml --carry-secrets");
    assert_eq!(std::fs::metadata(home.path(BUNDLE)).unwrap().nlink(), 1);
}

#[test]
fn a_bundle_that_is_wiped_while_a_run_reads_it_spoils_no_other() {
    let upstream = Upstream::start();
    let home = upstream.home();
    home.ok("stowage bundle v.yaml -o first.tar.zst");
    home.sh("find .cache -type f -exec touch -d '2 days ago' {} +");
    // The layers are copied once every manifest is known, and this one comes after they have been checked.
    let (slow, first, cache) =
        (Registry::start(), home.path("first.tar.zst"), home.path(".cache/stowage/bundles"));
    slow.put("late:1", &Image::new(&[1]));
    let web = Web::before(&slow.host, move |asked, pass| {
        if asked.is("GET", "/manifests/1") {
            let count = format!("find {} -type f -mmin -60 ! -name bundle | wc -l", cache.display());
            wait_until("the layers are checked", || Home::new().sh(&count).stdout.trim() == "3");
            Home::new().sh(&format!("shred -n0 -z {}", first.display()));
        }
        pass(asked)
    });
    home.write("v.yaml", naming(&[&upstream.names[..], &[format!("{}/late:1", web.host)]].concat(), &[]));

    home.run("stowage bundle v.yaml").exits(1).says("is damaged");
    assert!(!home.path(BUNDLE).exists());
}

#[test]
fn a_deleted_bundle_that_is_mostly_other_content_does_not_stay_in_the_cache() {
    let upstream = Upstream::start();
    let home = upstream.home();
    home.sh("head -c 170M /dev/urandom >disk.img");
    home.write("v.yaml", format!("stowage: 1\nimages: {:?}\nfiles: [{{path: disk.img}}]", upstream.names));
    home.ok("stowage bundle v.yaml");
    home.sh("rm -r bundles disk.img");
    assert!(megabytes(&home) > 480);
    home.ok("stowage prune").says("1 item");

    home.write("v.yaml", naming(&upstream.names, &[]));
    home.ok("stowage lock v.yaml --offline");
    assert!(megabytes(&home) < 330, "{}", megabytes(&home));
    home.ok("stowage bundle v.yaml --offline");
}

#[test]
fn a_manifest_that_is_slow_to_come_does_not_keep_other_images_from_downloading() {
    let upstream = Upstream::of(4);
    let (home, slow) = (upstream.home(), Registry::start());
    slow.put("late:1", &Image::new(&[1]));
    let blobs = home.path(".cache/stowage/blobs");
    let web = Web::before(&slow.host, move |asked, pass| {
        if asked.is("GET", "/manifests/1") {
            let count = format!("find {} -size +40M | wc -l", blobs.display());
            wait_until("the layers have come", || Home::new().sh(&count).stdout.trim() == "4");
        }
        pass(asked)
    });
    home.write("v.yaml", naming(&[&upstream.names[..], &[format!("{}/late:1", web.host)]].concat(), &[]));
    home.ok("stowage bundle v.yaml").says("5 images");
    home.ok(&format!("stowage verify {BUNDLE}"));
}
