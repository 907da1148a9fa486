//! The bundle as a file: what stock tools make of it, its bytes, and the disk around it.

use sha2::{Digest, Sha256};

use crate::support::*;

/// An upstream with two images that share a layer, a file that compresses and one that does not.
pub struct Upstream {
    pub home: Home,
    pub registry: Registry,
    pub web: Web,
    pub images: [Image; 2],
    pub names: [String; 2],
}

impl Upstream {
    /// Writes `v.yaml`.
    pub fn new() -> Self {
        let (home, registry) = (Home::new(), Registry::start());
        let (web, images) = (Web::folder(home.path("www")), [Image::new(&[0, 1]), Image::new(&[0, 2])]);
        let names = [registry.put("a:1", &images[0]), registry.put("b:1", &images[1])];
        home.write("www/disk.raw", [vec![0; 5 << 20], noise(3, 1000)].concat());
        home.write("www/tool.gz", noise(4, 200_000));
        home.write(
            "v.yaml",
            naming(&names, &[&format!("{}/disk.raw", web.url), &format!("{}/tool.gz", web.url)]),
        );
        Self { home, registry, web, images, names }
    }

    pub fn bundled(flags: &str) -> Self {
        let upstream = Self::new();
        upstream.home.ok(&format!("stowage bundle v.yaml -o b.tar.zst {flags}"));
        upstream
    }
}

pub fn position_of(part: &[u8], whole: &[u8]) -> usize {
    memchr::memmem::find(whole, part).unwrap()
}

/// Flips a bit of the first place where the file holds `part`.
pub fn damage(home: &Home, path: &str, part: &[u8]) {
    let mut bytes = home.bytes(path);
    let at = position_of(part, &bytes);
    bytes[at] ^= 1;
    home.write(path, bytes);
}

#[test]
fn stock_tar_gives_a_layout_that_skopeo_reads_with_the_lock_documents_and_files() {
    let Upstream { home, images, names, .. } = Upstream::bundled("");
    home.ok("stowage lock v.yaml --offline");
    home.sh("mkdir x; tar --zstd -xf b.tar.zst -C x; cmp x/stowage.lock stowage.lock; cmp x/documents/v.yaml v.yaml");
    home.sh("for file in x/public/files/*/disk.raw; do cmp $file www/disk.raw; done; $STOWAGE inspect b.tar.zst --root | cmp - x/stowage.json");
    home.ok(&format!("skopeo --insecure-policy copy --preserve-digests oci:x:{} dir:copy", names[1]));
    assert_eq!(sha256(&home.bytes("copy/manifest.json")), images[1].digest());
    assert!(home.bytes("b.tar.zst").len() < 300_000);
}

#[test]
fn one_lock_gives_the_same_bytes_whatever_the_cache_the_threads_the_target_or_upstreams_tags() {
    let Upstream { home, registry, web: _web, .. } = Upstream::bundled("");
    home.ok("stowage lock v.yaml");
    registry.put("a:1", &Image::new(&[9]));
    let mut again = home.command("stowage bundle v.yaml --lock stowage.lock -o c.tar.zst --cache cold -j 1 --registry r.example --web https://w.example");
    Run::of(again.env("RAYON_NUM_THREADS", "1")).exits(0);
    assert!(home.bytes("b.tar.zst") == home.bytes("c.tar.zst"));
    home.ok("stowage bundle v.yaml -o d.tar.zst");
    home.ok("stowage diff stowage.lock d.tar.zst").says("0 added, 0 removed, 1 moved").says("/a:1");
    home.write("more.yaml", naming(&["registry.example/new:1"], &[]));
    home.run("stowage bundle more.yaml --lock stowage.lock").exits(2).says("not in the lock");
}

#[test]
fn verify_catches_a_flipped_bit_in_every_part() {
    let (home, registry) = (Home::new(), Registry::start());
    let web = Web::start(|asked| Answer::file(asked, &[7; 3000]));
    home.write(
        "v.yaml",
        naming(&[registry.put("a:1", &Image::of_tars(&[tar(&[("a", b"a")])]))], &[&format!("{}/f", web.url)]),
    );
    home.ok("stowage bundle v.yaml -o b.tar.zst");
    home.ok("stowage verify b.tar.zst");
    let whole = home.bytes("b.tar.zst");
    for at in (0..whole.len()).step_by(61) {
        let mut bytes = whole.clone();
        bytes[at] ^= 1 << (at % 8);
        home.write("flipped.tar.zst", bytes);
        assert_eq!(home.run("stowage verify flipped.tar.zst").code, 1, "byte {at}");
    }
}

#[test]
fn damage_is_named_by_the_artifacts_that_it_harms_and_is_never_published() {
    let Upstream { home, registry, images, names, .. } = Upstream::bundled("");
    damage(&home, "b.tar.zst", &images[1].blobs[2][100..200]);
    let run = home.run("stowage verify b.tar.zst").exits(1).says(&names[1]);
    assert!(!run.mentions(&names[0]));
    damage(&home, "b.tar.zst", &images[0].blobs[1][100..200]);
    damage(&home, "b.tar.zst", &noise(4, 100));
    home.run("stowage verify b.tar.zst").exits(1).says(&names[0]).says(&names[1]).says("tool.gz");

    let (served, target) = (home.serve("b.tar.zst"), Registry::start());
    let layer = format!("/v2/{}/a/blobs/{}", registry.folder(), sha256(&images[0].blobs[1]));
    for path in [&layer, &format!("/files/{}/tool.gz", &sha256(&noise(4, 200_000))[7..])] {
        for range in ["", "-r 0-9"] {
            assert_ne!(home.run(&format!("curl -fsS {range} -o got {}{path}", served.url)).code, 0);
        }
    }
    home.run(&format!("stowage push b.tar.zst --registry {}", target.host))
        .exits(1)
        .says("send b.tar.zst again");
    home.run("stowage load b.tar.zst --into site").exits(1).says("tool.gz");
    assert!(!home.path("site/current").exists());
}

/// Writes `later.tar.zst`: `b.tar.zst` with text in its root replaced, and a footer that fits again.
fn change_root(home: &Home, from: &str, to: &str) {
    let (mut bytes, root) = (home.bytes("b.tar.zst"), home.ok("stowage inspect b.tar.zst --root").stdout);
    let changed = root.replace(from, &format!("{to:0$}", from.len()));
    let (start, end) = (position_of(root.as_bytes(), &bytes), bytes.len());
    bytes[start..start + root.len()].copy_from_slice(changed.as_bytes());
    bytes[end - 96..end - 64].copy_from_slice(&Sha256::digest(changed));
    let sum = Sha256::digest(&bytes[end - 104..end - 40]);
    bytes[end - 40..end - 8].copy_from_slice(&sum);
    home.write("later.tar.zst", bytes);
}

#[test]
fn a_file_that_is_short_foreign_or_newer_is_refused_with_its_cause() {
    let home = Upstream::bundled("").home;
    home.sh("head -c -1 b.tar.zst > short.tar.zst; : > empty.tar.zst; tar --zstd -cf other.tar.zst www");
    for name in ["short", "empty", "other"] {
        home.run(&format!("stowage verify {name}.tar.zst")).exits(1).says("is not a Stowage bundle");
    }
    change_root(&home, r#""format":1"#, r#""format":2"#);
    home.run("stowage verify later.tar.zst").exits(2).says("has format 2");
    // The naming gives way, so that the root keeps its length.
    change_root(&home, r#"[],"contents":{"naming":"full","#, r#"["later"],"contents":{"#);
    home.run("stowage verify later.tar.zst").exits(2).says("needs the feature \"later\"");
}

#[test]
fn a_failed_run_reports_everything_and_spares_the_earlier_bundle() {
    let Upstream { home, registry, web, names, .. } = Upstream::new();
    home.ok("stowage bundle v.yaml");
    let (earlier, absent) = (home.bytes("bundles/v.tar.zst"), format!("{}/absent:1", registry.host));
    home.write("v.yaml", naming(&[&names[0], &absent], &[&format!("{}/absent", web.url)]));
    home.run("stowage bundle v.yaml").exits(1).says("data.images.n1").says("data.files.n0").says("2 errors");
    assert!(home.bytes("bundles/v.tar.zst") == earlier);

    home.run("stowage bundle v.yaml --keep-going").exits(3).says(&format!("left out: image {absent}"));
    assert_eq!(named_in(&home.read("bundles/v-partial/v.yaml"))[1], absent);
    home.run("stowage verify bundles/v-partial.tar.zst").exits(3).says("made without 2 artifacts");
    assert_eq!(home.ok("ls -A bundles").stdout, "v\nv-partial\nv-partial.tar.zst\nv.tar.zst\n");
}

#[test]
fn an_image_that_fails_after_its_room_was_reserved_leaves_a_whole_bundle() {
    let Upstream { home, registry, images, web: _web, .. } = Upstream::new();
    Asked::new("DELETE", "").send(&registry.url(&format!("a/blobs/{}", sha256(&images[0].blobs[2]))));
    home.run("stowage bundle v.yaml --keep-going -o b.tar.zst").exits(3);
    home.run("stowage verify b.tar.zst").exits(3).says("1 image, 2 files: intact, but incomplete");
    home.ok("tar --zstd -tf b.tar.zst");
}

#[test]
fn what_only_and_skip_leave_out_is_listed_and_not_rewritten() {
    let Upstream { home, names, registry: _registry, .. } = Upstream::new();
    home.ok("stowage bundle v.yaml --only images --skip */b").says("b:1 (--skip)").says("tool.gz (--only)");
    let (before, after) = (named_in(&home.read("v.yaml")), named_in(&home.read("bundles/v-partial/v.yaml")));
    assert!(after[0] != names[0] && after[1..] == before[1..]);
    home.ok("stowage verify bundles/v-partial.tar.zst").says("left out: image");
}

#[test]
fn no_output_replaces_an_input() {
    let Upstream { home, registry: _registry, web: _web, .. } = Upstream::bundled("");
    home.sh("mkdir out; ln v.yaml out/v.yaml; $STOWAGE lock v.yaml");
    let before = home.sh("cat v.yaml b.tar.zst stowage.lock | sha256sum").stdout;
    for line in [
        "bundle v.yaml -o v.yaml",
        "bundle v.yaml --manifests .",
        "bundle v.yaml -o out.tar.zst",
        "bundle v.yaml --since b.tar.zst -o ./b.tar.zst",
        "bundle v.yaml --lock stowage.lock -o stowage.lock",
        "lock v.yaml -o v.yaml",
        "rewrite b.tar.zst v.yaml -o .",
    ] {
        home.run(&format!("stowage {line}")).exits(2).says("is an input");
    }
    assert_eq!(home.sh("cat v.yaml b.tar.zst stowage.lock | sha256sum").stdout, before);
}

#[test]
fn a_folder_that_holds_its_own_output_reads_the_same_the_next_time() {
    let Upstream { home, registry: _registry, web: _web, .. } = Upstream::new();
    home.sh("mkdir docs; mv v.yaml docs; cd docs; for run in 1 2; do $STOWAGE bundle .; cp bundles/docs.tar.zst ../$run; done; cmp ../1 ../2");
}

#[test]
fn rewrite_works_from_the_bundle_alone_and_twice_changes_nothing() {
    let home = Upstream::bundled("--registry r.example/m --web https://w.example/m").home;
    let addresses = "--registry r.example/m --web https://w.example/m";
    home.sh(&format!("rm v.yaml; $STOWAGE rewrite b.tar.zst -o once {addresses}; diff -r b once"));
    home.sh(&format!("$STOWAGE rewrite b.tar.zst once/v.yaml -o twice {addresses}; diff -r once twice"));
    home.run("stowage rewrite b.tar.zst -o out --registry r.example").exits(2).says("--web");
    home.write("own.yaml", naming(&["registry.example/unknown:1"], &[]));
    home.run("stowage rewrite b.tar.zst own.yaml -o out").exits(2).says("registry.example/unknown:1");
}

#[test]
fn a_damaged_cache_entry_is_fetched_again_alone_and_two_runs_share_a_cache() {
    let Upstream { home, registry, images, .. } = Upstream::new();
    let front = Web::before(&registry.host, |asked, pass| pass(asked));
    let bundle = |name: &str| {
        home.ok(&format!(
            "stowage bundle v.yaml --only images --remap {}={} -o {name}.tar.zst",
            registry.host, front.host
        ))
    };
    let gets = || front.take_log().iter().filter(|asked| asked.is("GET", "/blobs/")).count();
    std::thread::scope(|scope| ["one", "two"].map(|name| drop(scope.spawn(move || bundle(name)))));
    assert_eq!(gets(), 5);
    let entry = |blob: &[u8]| format!(".cache/stowage/blobs/{}", &sha256(blob)[7..]);
    damage(&home, &entry(&images[0].blobs[1]), &images[0].blobs[1][50..90]);
    home.write(&entry(&images[1].blobs[2]), &images[1].blobs[2][..100]);
    bundle("three");
    assert_eq!(gets(), 2);
    home.sh("cmp one.tar.zst two.tar.zst; cmp one.tar.zst three.tar.zst");
}

#[test]
fn a_full_disk_is_named_and_harms_no_earlier_bundle() {
    let Upstream { home, registry, web, .. } = Upstream::new();
    home.write("www/large", noise(5, 2 << 20));
    let large = Image::of_layers(vec![(GZIP_LAYER, noise(6, 2 << 20))], &[sha256(b"")]);
    home.write("image.yaml", naming(&[registry.put("large:1", &large)], &[]));
    home.write("file.yaml", naming(&[""; 0], &[&format!("{}/large", web.url)]));
    home.write(
        "small-disk.sh",
        "set -eu; mkdir small; mount -t tmpfs -o size=1m none small
        $STOWAGE bundle v.yaml -o small/b.tar.zst; cp small/b.tar.zst earlier
        for document in image file; do for cache in roomy small/cache; do
          if $STOWAGE bundle $document.yaml -o small/b.tar.zst --cache $cache 2> error; then exit 1; fi
          grep 'the disk is.* full' error; cmp small/b.tar.zst earlier; test ! -e small/.b.tar.zst.partial; rm -rf small/cache
        done; done
        mount -o remount,ro small; export TMPDIR=$PWD/small HOME=$PWD/small
        $STOWAGE verify small/b.tar.zst; $STOWAGE push small/b.tar.zst --registry $1/copy",
    );
    home.sh(&format!("unshare --map-root-user --mount bash small-disk.sh {}", registry.host));
}

#[test]
fn pruning_the_cache_shows_its_plan_and_spares_what_is_not_stowages() {
    let home = Upstream::bundled("--cache cache").home;
    home.sh("echo mine | tee cache/blobs/notes.txt cache/scratch/keep; touch -d '40 days ago' cache/blobs/*");
    let count = || home.ok("ls cache/blobs").stdout.lines().count();
    let before = count();
    home.ok("stowage prune --cache cache").says("would remove 11 items");
    home.ok("stowage prune --cache cache --older-than 50d --yes").says("removed 0 items");
    home.ok("stowage prune --cache cache --max-size 6MB --yes").says("removed 0 items");
    assert_eq!(count(), before);
    home.ok("stowage prune --cache cache --max-size 0 --yes");
    home.sh("test $(find cache -type f -size +0 | wc -l) = 2; cat cache/blobs/notes.txt cache/scratch/keep");
    home.run("stowage prune --cache www --yes").exits(2).says("is not a cache");
}

#[test]
fn flags_beat_the_environment_which_beats_the_file() {
    let home = Upstream::bundled("").home;
    home.write("stowage.toml", "\u{feff}registry = 'http://file.example'\r\n");
    let host = |flags: &str, variable: &str| {
        Run::of(
            home.command(&format!("stowage rewrite b.tar.zst v.yaml -o out {flags}"))
                .env("STOWAGE_REGISTRY", variable),
        )
        .exits(0);
        named_in(&home.read("out/v.yaml"))[0].split('/').next().unwrap().to_owned()
    };
    let hosts = [
        host("", ""),
        host("", "http://env.example"),
        host("--registry http://flag.example", "http://env.example"),
    ];
    assert_eq!(hosts, ["file.example", "env.example", "flag.example"]);
    home.write("stowage.toml", "\nregistri = 'x'\n");
    home.run("stowage plan v.yaml").exits(2).says("stowage.toml:2: unknown field `registri`");
}

#[test]
fn files_that_are_not_stowages_are_neither_replaced_nor_taken_for_stale_volumes() {
    let Upstream { home, registry: _registry, web: _web, .. } = Upstream::bundled("");
    home.sh("cp b.tar.zst b.tar.zst.2027; cp b.tar.zst b.tar.zst.20270101; mkfifo pipe; $STOWAGE load b.tar.zst --into site");
    let before = home.sh("cat v.yaml b.tar.zst* | sha256sum").stdout;
    for line in [
        "rewrite b.tar.zst -o .",
        "lock v.yaml --metrics v.yaml",
        "inventory site -o b.tar.zst",
        "bundle v.yaml -o pipe",
        "bundle v.yaml -o out/",
    ] {
        home.run(&format!("stowage {line}")).exits(2);
    }
    home.sh("$STOWAGE bundle v.yaml -o b.tar.zst; $STOWAGE verify b.tar.zst.2027; test -p pipe");
    assert_eq!(home.sh("cat v.yaml b.tar.zst* | sha256sum").stdout, before);
    home.sh("mkdir stick; ln -s stick/c.tar.zst c.tar.zst; $STOWAGE bundle v.yaml -o c.tar.zst; cmp stick/c.tar.zst b.tar.zst");
    home.sh("echo \"lock = 'stowage.lock'\" > stowage.toml; $STOWAGE lock v.yaml; $STOWAGE lock v.yaml; $STOWAGE bundle v.yaml");
}

#[test]
fn a_disk_is_compressed_though_it_begins_with_noise() {
    let home = Home::new();
    let web = Web::folder(home.path("www"));
    let start: Vec<u8> = (0..5).flat_map(|seed| noise(seed, 1_000_000)).collect();
    home.write("www/disk.raw", [start, vec![0; 10_000_000]].concat());
    home.write("v.yaml", naming(&[""; 0], &[&format!("{}/disk.raw", web.url)]));
    home.sh("$STOWAGE bundle v.yaml -o b.tar.zst; $STOWAGE verify b.tar.zst");
    assert!(home.bytes("b.tar.zst").len() < 5_100_000);
}
