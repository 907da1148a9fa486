//! `export`: a plain folder of everything, and an archive of images.

use crate::{
    contract::{
        Fixture, apt::Packages, file::Files, git::Git, helm::Charts, image::Images, model::Models,
        python::Wheels,
    },
    support::*,
};

/// A bundle with one artifact of every kind. Each payload is `noise` of the kind's number, from 1.
fn every_kind(flags: &str) -> Home {
    fn add<F: Fixture>(home: &Home, seed: u64) -> F {
        let upstream = F::start(home);
        upstream.publish(1, &noise(seed, 20_000));
        upstream
    }
    let home = Home::new();
    let _upstreams = (
        add::<Packages>(&home, 1),
        add::<Files>(&home, 2),
        add::<Git>(&home, 3),
        add::<Charts>(&home, 4),
        add::<Images>(&home, 5),
        add::<Models>(&home, 6),
        add::<Wheels>(&home, 7),
    );
    let documents = [
        Packages::DOCUMENT,
        Files::DOCUMENT,
        Git::DOCUMENT,
        Charts::DOCUMENT,
        Images::DOCUMENT,
        Models::DOCUMENT,
        Wheels::DOCUMENT,
    ];
    home.ok(&format!("stowage bundle {} -o b.tar.zst {flags}", documents.join(" ")));
    home.ok(&format!("stowage bundle {} -o delta.tar.zst --since b.tar.zst", documents.join(" ")));
    home.ok("rm -r .cache");
    home
}

#[test]
fn a_folder_has_every_kind_under_its_real_name_and_in_its_checksums() {
    let home = every_kind("--compact");
    home.ok("stowage export b.tar.zst -o out").says("complete");
    home.sh("cd out; sha256sum --quiet --strict -c SHA256SUMS
        diff <(find * -type f ! -name SHA256SUMS | sort) <(tail -n +2 SHA256SUMS | cut -c 67- | sort)
        cp files/*/tool.bin ../2; cp models/org/greeter/main/model.safetensors ../6
        dpkg-deb --info $(find apt -name 'greeter_1_all.deb' | head -1)
        git clone -q $(dirname $(find git -name packed-refs)) ../clone; cp ../clone/payload ../3
        tar -xOf charts/*/ledger-1.1.0.tgz ledger/payload > ../4
        skopeo inspect oci-archive:$(find images -name '*.tar')
        python3 -m zipfile -e python/greeter-1-py3-none-any.whl ../wheel; cp ../wheel/greeter/payload ../7
        test -f documents/requirements.txt");
    for seed in [2, 3, 4, 6, 7] {
        assert!(home.bytes(&seed.to_string()) == noise(seed, 20_000), "payload {seed}");
    }

    home.ok("stowage load b.tar.zst --into site");
    home.run("stowage export delta.tar.zst -o from-delta").exits(1).says("is a delta on");
    home.ok("stowage export delta.tar.zst -o from-delta --base site");
    home.sh("$STOWAGE export site -o from-site; diff -r out from-site; diff -r out from-delta");
    home.run("stowage export site -o site/public/x").exits(2).says("inside the site");
}

#[test]
fn a_second_export_replaces_only_what_the_first_wrote() {
    let home = every_kind("");
    home.write("out/SHA256SUMS", "theirs\n");
    home.run("stowage export b.tar.zst -o out").exits(2).says("would be replaced");
    home.ok("stowage export b.tar.zst -o out --force");
    home.write("out/notes.txt", "mine");
    home.write("out/models/org/greeter/main/config.json", "edited");
    home.run("stowage export b.tar.zst -o out").exits(2).says("has been changed");

    home.ok("stowage export b.tar.zst -o out --only python");
    let left = home.sh("cd out; find * -type f | LC_ALL=C sort").stdout;
    assert_eq!(
        left,
        "SHA256SUMS\nmodels/org/greeter/main/config.json\nnotes.txt\npython/greeter-1-py3-none-any.whl\n"
    );
    home.run("stowage export b.tar.zst -o out --select greeter --select absent")
        .exits(2)
        .says("absent matches nothing");
}

/// Three images: one by tag, one for two platforms, and one by digest. The bundle also has an artifact of Flux's.
fn images() -> (Home, Vec<String>) {
    let (home, registry) = (Home::new(), Registry::start());
    let both = Image::index(&[("linux/amd64", &Image::new(&[1, 2])), ("linux/s390x", &Image::new(&[3]))]);
    let names = vec![
        registry.put("app:1", &Image::new(&[1])),
        registry.put("both:2", &both),
        registry.put("pinned", &Image::new(&[4])),
    ];
    let content = ("application/vnd.cncf.flux.content.v1.tar+gzip", gzip(&tar(&[("a.yaml", b"{}")])));
    let artifact = Image::of_layers(vec![content], &[]).edited(|manifest| {
        manifest["config"]["mediaType"] = "application/vnd.cncf.flux.config.v1+json".into()
    });
    home.write("v.yaml", naming(&[&names[..], &[registry.put("flux:1", &artifact)]].concat(), &[]));
    home.ok("stowage bundle v.yaml -o b.tar.zst");
    (home, names)
}

#[test]
fn containerd_imports_the_archive_under_the_original_names() {
    let (home, names) = images();
    home.ok("stowage export b.tar.zst -o images.tar.zst")
        .says("3 images")
        .says("flux:1 is no container image");
    let folder = home.path("").display().to_string();
    let disabled = "['io.containerd.internal.v1.opt', 'io.containerd.grpc.v1.cri']";
    home.write(
        "containerd.toml",
        format!("version = 2\nroot = '{folder}root'\nstate = '{folder}state'\ndisabled_plugins = {disabled}\ngrpc.address = '{folder}socket'\n"),
    );
    let _daemon =
        Peer::start(&mut home.command("unshare --map-root-user --mount containerd -c containerd.toml"));
    wait_until("containerd answers", || home.run("ctr -a socket version").code == 0);
    home.sh("zstd -dc images.tar.zst | ctr -a socket images import --all-platforms --snapshotter native -");
    let listed = home.ok("ctr -a socket images check --snapshotter native").stdout;
    for name in names {
        assert!(
            listed.lines().any(|line| line.starts_with(&name) && line.contains(" complete")),
            "{name} in:\n{listed}"
        );
    }
}

#[test]
fn dockers_own_format_gets_the_chosen_image_and_platform() {
    let (home, names) = images();
    home.ok("stowage export b.tar.zst -o one.tar --select */both --platform linux/s390x").says("1 image");
    let image = home.ok(&format!("skopeo inspect docker-archive:one.tar:{}", names[1])).json();
    assert_eq!(image["Layers"].as_array().unwrap().len(), 1);
    assert_eq!(home.ok("tar -tf one.tar").stdout.matches("blobs/").count(), 4);
    home.ok("skopeo --insecure-policy copy docker-archive:one.tar dir:checked");

    home.ok(&format!("stowage export b.tar.zst -o one.tar --select {} --registry mirror.example", names[0]));
    home.ok("tar -xOf one.tar manifest.json").says("\"mirror.example/127.0.0.1-");
    home.write("theirs.tar", tar(&[("file", b"content")]));
    home.run("stowage export b.tar.zst -o theirs.tar").exits(2).says("would be replaced");
}

#[test]
fn a_short_name_with_no_tag_selects_every_tag() {
    let (home, registry) = (Home::new(), Registry::start());
    let names = ["postgres:16", "postgres:17", "redis:7"];
    names.iter().for_each(|name| drop(registry.put(&format!("library/{name}"), &Image::new(&[1]))));
    home.write("stowage.yaml", format!("stowage: 1\nimages: {names:?}\n"));
    home.ok(&format!("stowage bundle stowage.yaml -o b.tar.zst --remap docker.io={}", registry.host));
    home.ok("stowage export b.tar.zst -o a.tar --select postgres").says("2 images");
    home.ok("stowage export b.tar.zst -o a.tar --select postgres:16").says("1 image");
}
