//! Sites, and the deltas, compact bundles and volumes that feed them.

use std::time::Duration;

use crate::{bundle::damage, support::*};

/// Text that gzip shrinks only by half, and that a second copy of costs a compact bundle nothing.
fn program(seed: u64) -> Vec<u8> {
    hex::encode(noise(seed, 60_000)).into()
}

/// Two nights of an image and a file. Both nights' layers hold the same two programs, and the second a third.
struct Nights {
    home: Home,
    images: [Image; 2],
    /// The image's name under any registry's host.
    path: String,
}

impl Nights {
    /// Night 1 is in `1.tar.zst`, made with `flags`. `second` is given the command for night 2.
    fn new(flags: &str, second: impl FnOnce(&Home, &str)) -> Self {
        let (home, registry) = (Home::new(), Registry::start());
        let web = Web::folder(home.path("www"));
        let (a, b, base) = (program(1), program(2), tar(&[("base", &noise(0, 20_000))]));
        let images = [
            Image::of_tars(&[
                base.clone(),
                tar(&[("a", &a), ("b", &b)]),
                tar(&[("copy/a", &a), ("copy/b", &b)]),
            ]),
            Image::of_tars(&[base, tar(&[("b", &b), ("a", &a), ("c", &program(3)[..9000])])]),
        ];
        home.write("www/file", "first");
        home.write("v.yaml", naming(&[registry.put("app:1", &images[0])], &[&format!("{}/file", web.url)]));
        home.ok("stowage lock v.yaml -o 1.lock");
        home.ok(&format!("stowage bundle v.yaml -o 1.tar.zst {flags}"));
        home.write("www/file", "second");
        registry.put("app:1", &images[1]);
        second(&home, "stowage bundle v.yaml");
        Self { home, images, path: format!("{}/app", registry.folder()) }
    }

    fn plain() -> Self {
        Self::new("", |home, bundle| drop(home.ok(&format!("{bundle} -o 2.tar.zst"))))
    }

    fn tag_at(&self, host: &str) -> String {
        self.home.pull(&format!("{host}/{}:1", self.path))
    }

    fn size(&self, name: &str) -> usize {
        self.home.bytes(name).len()
    }
}

fn file_at(url: &str, content: &str) -> Vec<u8> {
    get(&format!("{url}/files/{}/file", &sha256(content.as_bytes())[7..])).body
}

#[test]
fn a_running_server_follows_loads_and_activations_and_earlier_releases_stay_usable() {
    let nights = Nights::plain();
    let (home, [old, new]) = (&nights.home, nights.images.each_ref().map(Image::digest));
    let first =
        home.ok("stowage load 1.tar.zst --into site --json").json()["release"].as_str().unwrap().to_owned();
    let served = home.serve("site");
    assert_eq!(nights.tag_at(&served.host), old);
    home.ok("stowage load 2.tar.zst --into site").says(&format!("app:1 {} -> {}", &old[7..19], &new[7..19]));
    assert_eq!(nights.tag_at(&served.host), new);
    assert_eq!(home.pull(&format!("{}/{}@{old}", served.host, nights.path)), old);
    assert_eq!([file_at(&served.url, "first"), file_at(&served.url, "second")], [&b"first"[..], b"second"]);
    home.ok("stowage diff 1.tar.zst site").says("2 moved");

    home.ok(&format!("stowage releases site --activate {}", &first[..8])).says("moved: ");
    assert_eq!(nights.tag_at(&served.host), old);
    home.ok("stowage releases site").says(&format!("* {first}"));
    home.sh("$STOWAGE rewrite site -o out; diff -r 1 out; $STOWAGE verify site; $STOWAGE inspect site");
    let target = Registry::start();
    home.ok(&format!("stowage push site --registry {}", target.host));
    assert_eq!(
        (nights.tag_at(&target.host), home.pull(&format!("{}/{}@{new}", target.host, nights.path))),
        (old, new)
    );
}

#[test]
fn nginx_publishes_the_files_and_no_document_or_lock() {
    let home = Nights::plain().home;
    home.sh("$STOWAGE load 1.tar.zst --into site; $STOWAGE load 2.tar.zst --into site; chmod a+rx .");
    let (_nginx, port) = Peer::listening(|port| {
        let temporary: String = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|name| format!("{name}_temp_path {name};"))
            .concat();
        let http = format!(
            "http {{ access_log off; {temporary} server {{ listen 127.0.0.1:{port}; root site/public; }} }}"
        );
        home.write(
            "nginx.conf",
            format!("daemon off; master_process off; pid nginx.pid; events {{}} {http}"),
        );
        home.command(&format!("nginx -e error.log -p {} -c nginx.conf", home.path("").display()))
    });
    assert_eq!(file_at(&format!("http://127.0.0.1:{port}"), "first"), b"first");
    assert_eq!(
        home.sh("find site/public/ -type f -perm -o+r | wc -l; find site/public/ -type f | wc -l").stdout,
        "3\n3\n"
    );
}

#[test]
fn a_killed_load_leaves_the_site_as_it_was_or_as_it_should_be() {
    let home = Nights::plain().home;
    let active = || home.ok("stowage verify site --json").json()["release"].clone();
    let ids = ["2", "1"].map(|night| {
        home.ok(&format!("stowage load {night}.tar.zst --into {night}.site --json")).json()["release"].clone()
    });
    for delay in 0..25 {
        home.sh("rm -rf site; cp -a 1.site site");
        let load = Peer::start(&mut home.command("stowage load 2.tar.zst --into site"));
        std::thread::sleep(Duration::from_millis(delay * delay / 4));
        drop(load);
        assert!(ids.contains(&active()));
        home.ok("stowage load 2.tar.zst --into site");
        assert_eq!(active(), ids[0]);
    }
}

#[test]
fn damage_to_a_site_is_named_left_out_of_its_inventory_and_mended_by_a_load() {
    let Nights { home, images, .. } = Nights::plain();
    home.ok("stowage load 1.tar.zst --into site");
    let layer = sha256(&images[0].blobs[2]);
    let listed = || home.ok("stowage inventory site").json()["blobs"].to_string().contains(&layer);
    assert!(listed());
    damage(&home, &format!("site/blobs/{}", &layer[7..]), &images[0].blobs[2][50..90]);
    home.run("stowage verify site").exits(1).says("app:1");
    assert!(!listed());
    home.sh("$STOWAGE load 1.tar.zst --into site; $STOWAGE verify site");
    home.run("stowage load 1.tar.zst --into www").exits(2).says("is not a site");
}

#[test]
fn pruning_a_site_spares_shared_content_the_active_release_and_other_files() {
    let Nights { home, images, .. } = Nights::plain();
    home.sh("for night in 1 2; do $STOWAGE load $night.tar.zst --into site; done; echo mine | tee site/blobs/mine site/notes");
    let held = || {
        images[0].blobs[1..]
            .iter()
            .map(|blob| home.path("site/blobs").join(&sha256(blob)[7..]).exists())
            .collect::<Vec<_>>()
    };
    home.ok("stowage prune site --keep 0").says("drop release").says("would remove");
    assert_eq!(held(), [true; 3]);
    home.ok("stowage prune site --keep 0 --yes");
    assert_eq!(held(), [true, false, false]);
    home.sh("$STOWAGE verify site; cat site/blobs/mine site/notes; test $(ls site/public/files | grep -cE '^[0-9a-f]{64}$') = 1");
}

#[test]
fn a_delta_names_its_missing_base_moves_the_tag_and_is_harmless_twice() {
    for base in ["1.tar.zst", "1.lock", "inventory"] {
        let nights = Nights::new("", |home, bundle| {
            home.sh("$STOWAGE load 1.tar.zst --into site; $STOWAGE inventory site -o inventory");
            home.ok(&format!("{bundle} --since {base}"));
        });
        let (home, delta, target) = (&nights.home, "bundles/v-delta.tar.zst", Registry::start());
        assert!(memchr::memmem::find(&home.bytes(delta), &nights.images[1].blobs[1][..200]).is_none());
        home.ok(&format!("stowage verify {delta}")).says("it is a delta on");
        home.ok(&format!("stowage verify {delta} --base site")).says("intact and complete");
        home.run(&format!("stowage serve {delta}")).exits(2).says("stowage load");
        home.run(&format!("stowage load {delta} --into empty")).exits(1).says("is a delta on");
        assert!(!home.path("empty").exists());
        let push = |bundle: &str| {
            home.run(&format!("stowage push {bundle} --cache far-side --registry {}", target.host))
        };
        push(delta).exits(1).says("is a delta on");
        push("1.tar.zst").exits(0);
        for _ in 0..2 {
            home.ok(&format!("stowage load {delta} --into site"));
            push(delta).exits(0);
        }
        assert_eq!(home.ok("stowage releases site").stdout.lines().count(), 2);
        assert_eq!(
            [&home.serve("site").host, &target.host].map(|host| nights.tag_at(host)),
            [(); 2].map(|()| nights.images[1].digest())
        );
    }
}

#[test]
fn compact_bundles_and_deltas_are_small_reproducible_and_come_back_exact() {
    let nights = Nights::new("--compact", |home, bundle| {
        home.ok(&format!("{bundle} -o 2.tar.zst"));
        home.ok(&format!("{bundle} -o delta.tar.zst --compact --since 1.tar.zst"));
        let mut cold =
            home.command(&format!("{bundle} -o cold.tar.zst --compact --since 1.tar.zst --cache cold"));
        Run::of(cold.env("RAYON_NUM_THREADS", "1")).exits(0);
        home.run(&format!("{bundle} -o next.tar.zst --compact --since delta.tar.zst --cache cold2"))
            .exits(1)
            .says("is a delta on");
        home.ok(&format!("{bundle} -o next.tar.zst --compact --since 1.tar.zst --since delta.tar.zst"));
    });
    let (home, [old, new]) = (&nights.home, nights.images.each_ref().map(Image::digest));
    assert!(nights.size("1.tar.zst") < nights.images[0].blobs.concat().len() * 6 / 10);
    assert!(nights.size("delta.tar.zst") < nights.size("2.tar.zst") / 6);
    assert!(home.bytes("delta.tar.zst") == home.bytes("cold.tar.zst"));
    home.sh("rm -r .cache; $STOWAGE verify 1.tar.zst; $STOWAGE verify delta.tar.zst --base 1.tar.zst; tar --zstd -tf delta.tar.zst");
    home.ok("stowage inspect delta.tar.zst").says("compacted").says("in the base");
    home.sh("for bundle in 1 delta next; do $STOWAGE load $bundle.tar.zst --into site; done; $STOWAGE verify site");
    assert_eq!(nights.tag_at(&home.serve("site").host), new);

    let (filled, fresh) = (Registry::start(), Registry::start());
    home.ok(&format!("stowage push 1.tar.zst --registry {}", filled.host));
    assert_eq!(nights.tag_at(&filled.host), old);
    home.ok(&format!("stowage push delta.tar.zst --registry {}", filled.host));
    home.ok(&format!("stowage push delta.tar.zst --registry {} --base 1.tar.zst", fresh.host));
    assert_eq!([&filled.host, &fresh.host].map(|host| nights.tag_at(host)), [new.clone(), new]);
}

#[test]
fn volumes_keep_their_size_are_read_in_place_and_leave_no_stale_ones() {
    let nights = Nights::new("--split 64kB", |home, bundle| {
        home.sh("cat 1.tar.zst.* > 2.tar.zst; for file in 1.tar.zst.*; do cp $file 2${file#1}; done");
        home.ok(&format!("{bundle} -o 2.tar.zst --split 100kB"));
        home.ok(&format!("{bundle} -o delta.tar.zst --split 64kB --compact --since 1.tar.zst.002"));
    });
    let home = &nights.home;
    assert_eq!(home.sh("echo 2.tar.zst*").stdout, "2.tar.zst.001 2.tar.zst.002\n");
    home.sh("test -z \"$(find . -name '1.tar.zst.*' -size +64000c)\"; cat 1.tar.zst.* | tar --zstd -t");
    home.sh("cat 1.tar.zst.* > joined.tar.zst; $STOWAGE verify joined.tar.zst; mkdir disc; mv 1.tar.zst.00[13] disc");
    home.ok("stowage verify 1.tar.zst.002 --volumes disc");
    assert_eq!(nights.tag_at(&home.serve("1.tar.zst --volumes disc").host), nights.images[0].digest());
    home.sh("$STOWAGE load disc/1.tar.zst.001 --volumes . --into site; $STOWAGE load delta.tar.zst.001 --into site");
}

#[test]
fn a_missing_short_damaged_or_foreign_volume_is_named_alone() {
    let home = Nights::new("--split 64kB", |home, bundle| {
        drop(home.ok(&format!("{bundle} -o 2.tar.zst --split 64kB")))
    })
    .home;
    let last = home.sh("ls 1.tar.zst.* | tail -1").stdout.trim().to_owned();
    for volume in ["1.tar.zst.002", &last] {
        let flip = format!("printf '\\1\\2' | dd of={volume} bs=1 seek=999 conv=notrunc");
        for harm in [
            format!("rm {volume}"),
            format!("truncate -s -1 {volume}"),
            flip,
            format!("cp 2.tar.zst.002 {volume}"),
        ] {
            home.sh(&format!("cp {volume} saved; {harm}"));
            let run = home.run("stowage verify 1.tar.zst").exits(1).says(volume);
            assert!(!run.mentions("1.tar.zst.001"), "{harm}: {run:?}");
            home.sh(&format!("cp saved {volume}"));
        }
    }
}

#[test]
fn a_release_that_has_lost_its_lock_blocks_nothing_else_and_cannot_be_activated() {
    let home = Nights::plain().home;
    let first =
        home.ok("stowage load 1.tar.zst --into site --json").json()["release"].as_str().unwrap().to_owned();
    home.sh(&format!(
        "rm site/blobs/{}; $STOWAGE load 2.tar.zst --into site; $STOWAGE inventory site",
        &sha256(&home.bytes("1.lock"))[7..]
    ));
    for line in ["verify site", &format!("releases site --activate {first}"), "prune site --keep 9 --yes"] {
        home.run(&format!("stowage {line}")).exits(1).says(&format!("release {first}"));
    }
    home.sh("$STOWAGE load 1.tar.zst --into site; $STOWAGE verify site");
    assert!(home.ok("stowage releases site").stdout.starts_with(&format!("* {first}")));
}

#[test]
fn a_site_keeps_an_operators_own_files_and_knows_when_a_copy_has_lost_its_links() {
    let nights = Nights::plain();
    let home = &nights.home;
    home.sh("$STOWAGE load 1.tar.zst --into site; echo mine > site/public/ca.crt; mkdir site/tmp; cp 2.tar.zst site/tmp");
    let served = home.serve("site");
    home.sh("$STOWAGE load site/tmp/2.tar.zst --into site; $STOWAGE prune site --keep 1 --yes; cat site/public/ca.crt; ls site/tmp/2.tar.zst");
    home.ok("stowage verify site").says("public/ca.crt is published, and belongs to no release");
    home.sh("rm site/current site/public");
    home.run("stowage load 1.tar.zst --into site").exits(1).says("has lost its symbolic links");
    home.sh("rm -r site; $STOWAGE load 2.tar.zst --into site");
    assert_eq!(nights.tag_at(&served.host), nights.images[1].digest());
}

#[test]
fn a_partial_release_leaves_in_use_what_the_one_before_it_supplies() {
    let nights = Nights::new("", |home, bundle| {
        home.ok(&format!("{bundle} -o files.tar.zst --only files --since 1.tar.zst"));
        home.ok(&format!("{bundle} -o next.tar.zst --since 1.tar.zst --since files.tar.zst --since 1.lock"));
    });
    let home = &nights.home;
    home.sh("$STOWAGE load 1.tar.zst --into site; $STOWAGE load files.tar.zst --into site; $STOWAGE prune site --keep 1 --yes");
    assert_eq!(nights.tag_at(&home.serve("site").host), nights.images[0].digest());
    let changes = home.ok("stowage inspect next.tar.zst --json").json()["changes"].clone();
    assert_eq!(
        (changes.as_array().unwrap().len(), &changes[0]["from"]),
        (1, &nights.images[0].digest().into())
    );
    home.ok("stowage load next.tar.zst --into site");
}

#[test]
fn an_inventory_that_goes_to_a_file_is_still_reported_as_json() {
    let (home, web) = (Home::new(), Web::start(|_| Answer::new(200, "content")));
    home.write("v.yaml", naming(&[""; 0], &[&format!("{}/file", web.url)]));
    home.sh("$STOWAGE bundle v.yaml -o b.tar.zst; $STOWAGE load b.tar.zst --into site");
    let report = home.ok("stowage inventory site -o site.inventory --json").json();
    assert_eq!(report["inventory"], "site.inventory");
    assert_eq!(report["status"], "done");
}
