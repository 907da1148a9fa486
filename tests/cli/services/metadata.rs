//! Manifests, chart indexes, archives and git servers, as they are really written.

use serde_json::json;

use crate::{apt::archive::Archive, helm::catalogue, support::*};

#[test]
fn an_empty_platform_and_an_index_of_layers_travel() {
    let (home, source, target, image) = (Home::new(), Registry::start(), Registry::start(), Image::new(&[1]));
    let blank = Image::index(&[("linux/amd64", &image)])
        .edited(|index| index["manifests"][0]["platform"] = json!({}));
    let layer = Image::new(&[2]).blobs.remove(1);
    let mut cache =
        Image::index(&[]).edited(|index| index["manifests"] = json!([descriptor(GZIP_LAYER, &layer)]));
    cache.blobs.push(layer.clone());
    home.write("v.yaml", naming(&[source.put("blank:1", &blank), source.put("cache:1", &cache)], &[]));
    home.sh(&format!(
        "$STOWAGE bundle v.yaml --naming flat; $STOWAGE verify bundles/v.tar.zst
        $STOWAGE push bundles/v.tar.zst --registry {}",
        target.host
    ));
    assert_eq!(get(&target.url(&format!("cache/blobs/{}", sha256(&layer)))).body, layer);
    assert_eq!(home.pull(&format!("{}/blank@{}", target.host, image.digest())), image.digest());
}

#[test]
fn the_policy_overrides_a_stale_index_and_a_repositorys_token_reaches_its_charts() {
    let home = Home::new();
    home.write("web/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n");
    home.sh("helm package web -d www; helm repo index www; echo 'a: 1' > web/values.yaml; helm package web -d www");
    let files = Web::folder(home.path("www"));
    let web = Web::before(&files.host, |asked, pass| {
        if asked.path.ends_with("?sig=link-secret") { pass(asked) } else { Answer::new(403, "") }
    });
    home.write("v.yaml", catalogue(&format!("{}/?sig=link-secret", web.url), &[("web", "1.0.0")]));
    assert!(!home.run("stowage lock v.yaml").exits(1).says("[policy.checksums]").mentions("link-secret"));
    let demand = |checksum: String| {
        home.write("stowage.toml", format!("[policy.checksums]\n'{}/web-1.0.0.tgz' = '{checksum}'", web.url));
    };
    demand(sha256(b"other"));
    home.run("stowage lock v.yaml").exits(1);
    demand(sha256(&home.bytes("www/web-1.0.0.tgz")));
    home.ok("stowage lock v.yaml");
    assert!(!home.read("stowage.lock").contains("link-secret"));
}

#[test]
fn helm_verifies_a_charts_provenance_at_the_mirror() {
    let (home, target, gpg) =
        (Home::new(), Registry::start(), crate::apt::archive::Gpg::with("", "rsa2048 sign never"));
    home.write("web/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n");
    home.write("keys.gpg", std::fs::read(gpg.secret_key()).unwrap());
    home.sh("helm package web -d www --sign --key archive --keyring keys.gpg; helm repo index www");
    let web = Web::folder(home.path("www"));
    home.write("v.yaml", catalogue(&web.url, &[("web", "1.0.0")]));
    home.sh(
        "$STOWAGE lock v.yaml; $STOWAGE bundle v.yaml --naming flat --lock stowage.lock --cache cold
        $STOWAGE bundle v.yaml --naming flat --offline -o again.tar.zst; cmp again.tar.zst bundles/v.tar.zst",
    );
    home.ok(&format!("stowage push bundles/v.tar.zst --registry {}", target.host));
    let served = home.serve("bundles/v.tar.zst");
    let pull = "helm pull --verify --keyring keys.gpg --version 1.0.0";
    home.ok(&format!("{pull} --repo {}/charts/{} web", served.url, web.host.replace(':', "-")));
    home.ok(&format!("{pull} --plain-http oci://{}/web", target.host));
}

#[test]
fn an_archive_with_sha_512_alone_and_odd_fields_is_read_as_apt_reads_it() {
    let (home, archive) = (Home::new(), Archive::with(&["app 1 all; Depends: lib", "lib 1 all"]));
    let publish = |edit: &str| {
        archive.sh(&format!(
            r"rm -r dists; mkdir -p dists/stable/main/binary-amd64
            apt-ftparchive packages pool | grep -vE '^(MD5sum|SHA1|SHA256):' |
              sed -e 's/^Depends: lib/Depends : lib (1)\nConflicts: ${{misc:Conflicts}}/' -e '{edit}' \
              > dists/stable/main/binary-amd64/Packages
            cd dists/stable; index=main/binary-amd64/Packages
            printf 'Suite: stable\nstray words\nLabel: caf\351\nValid-Until: Fri Jan  1 00:00:00 2100\nSHA512:\n %s %s %s\n' \
              $(sha512sum $index | cut -c1-128) $(wc -c < $index) $index | {} --clearsign > InRelease",
            archive.gpg.command()
        ))
    };
    publish("");
    home.write("v.yaml", versions("  packages:\n    unnamed: [app]\n"));
    home.write("upstream.list", archive.stable());
    let key = archive.gpg.secret_key();
    home.ok(&format!("stowage bundle v.yaml --apt-sources upstream.list --apt-key {}", key.display()))
        .says("2 packages");
    home.ok("stowage verify bundles/v.tar.zst");
    publish(r"s/^SHA512: ......../SHA512: 00000000/");
    home.run("stowage lock v.yaml --apt-sources upstream.list --cache cold").exits(1).says("sha512:00000000");
}

#[test]
fn git_is_asked_in_protocol_2_by_an_agent_that_it_knows() {
    let (home, gitea) = (Home::new(), Gitea::start());
    home.write("r/c/Chart.yaml", "apiVersion: v2\nname: c\nversion: 1.0.0\n");
    home.sh("cd r; git init -qb main; git config user.name a; git config user.email a@site.example
        for n in $(seq 45); do echo $n > c/n; git add .; git commit -qm $n; done; git tag -am one v1 HEAD~2");
    let location = gitea.push_git(&home, "r", "r", false);
    let front = Web::before(&gitea.host, |asked, pass| pass(asked));
    let location = location.replace(&gitea.host, &front.host);
    // The first is no tip, and each later fetch builds on the history before it.
    for (reference, revision) in [("", "HEAD~5"), ("v1", "HEAD~2"), ("HEAD", "HEAD")] {
        let commit = home.ok(&format!("git -C r rev-parse {revision}")).stdout.trim().to_owned();
        let reference = if reference.is_empty() { &commit } else { reference };
        let chart = format!("{{type: git, location: '{location}', subpath: c, reference: '{reference}'}}");
        home.write("v.yaml", versions(&format!("  charts:\n    c: {chart}\n")));
        home.ok("stowage bundle v.yaml --json").says(&commit);
        let log = front.take_log();
        assert!(log.iter().all(|asked| asked.header("git-protocol") == "version=2"));
        assert!(log.iter().all(|asked| asked.header("user-agent").starts_with("git/")));
        assert_eq!(log.len(), 3);
        assert_eq!(String::from_utf8_lossy(&log[2].body).contains("have "), revision != "HEAD~5");
    }
}
