//! Charts inside a commit: what they need, what they lack, and their archives.

use std::os::unix::fs::symlink;

use super::peers::{Mirror, Source};

fn mirror_of(subpath: &'static str, flags: &str) -> Mirror {
    let mut mirror = Mirror::with(flags);
    mirror.subpath = subpath;
    mirror
}

#[test]
fn an_archive_holds_what_links_and_local_dependencies_need_and_no_more() {
    let (source, mirror) = (Source::new(), mirror_of("./charts/app/", "--charts tar"));
    let long = format!("charts/app/{}/file", "long".repeat(40));
    source.commit(&[
        (
            "charts/app/Chart.yaml",
            "dependencies:\r\n- {repository: 'file://../tool kit'}\r\n# repository: file://../other\r\n",
        ),
        (&long, "deep"),
        (
            "charts/tool kit/requirements.yaml",
            "dependencies:\n- repository: file://../base\n- repository: file://../../../x",
        ),
        ("charts/base/Chart.yaml", "dependencies:\n- repository: file://../app\n"),
        ("charts/other/Chart.yaml", ""),
        ("shared/v1/values.yaml", "shared"),
        ("shared/v1/unused.yaml", ""),
    ]);
    symlink("v1", source.path().join("shared/latest")).unwrap();
    symlink("../../shared/latest/values.yaml", source.path().join("charts/app/values.yaml")).unwrap();
    source.commit(&[]);

    mirror.run("bundle -o b.tar.zst", &source.url, &["master"]).exits(0).says("file://../../../x");
    let (home, lock) = (&mirror.home, mirror.home.lock_in("b.tar.zst"));
    let archive = &lock["git"][&source.url]["references"]["master"]["archives"]["charts/app"];
    home.write("chart.tgz", home.blob_in("b.tar.zst", archive));
    home.ok("tar -xzf chart.tgz");
    assert_eq!([home.read("charts/app/values.yaml"), home.read(&long)], ["shared", "deep"]);
    assert!(home.path("charts/base/Chart.yaml").exists());
    assert!(!home.path("charts/other").exists() && !home.path("shared/v1/unused.yaml").exists());

    home.write("b.lock", lock.to_string());
    mirror.run("bundle -o cold.tar.zst --cache cold --lock b.lock", &source.url, &["master"]).exits(0);
    assert!(home.bytes("cold.tar.zst") == home.bytes("b.tar.zst"));
}

#[test]
fn a_link_out_of_the_repository_is_never_archived() {
    for target in ["/srv/outside", "../../outside", "up/../outside", "absent/../../../outside", "link"] {
        let (source, mirror) = (Source::new(), mirror_of("app", "--charts tar"));
        source.commit(&[("app/Chart.yaml", "")]);
        symlink("..", source.path().join("app/up")).unwrap();
        symlink(target, source.path().join("app/link")).unwrap();
        source.commit(&[]);
        mirror.lock(&source.url, &["master"]).says("the link app/link leads out of the repository");
        assert!(!mirror.home.path("stowage.lock").exists(), "{target}");
    }
}

#[test]
fn a_subpath_must_exist_inside_the_commit() {
    let source = Source::new();
    source.commit(&[("app/Chart.yaml", "")]);
    for (subpath, cause) in [("apps", "does not exist"), ("../app", "leads out")] {
        let mirror = mirror_of(subpath, "");
        mirror.lock(&source.url, &["master"]).says(cause);
        assert!(!mirror.home.path("stowage.lock").exists(), "{subpath}");
    }
    for subpath in [".", "", "app"] {
        let mirror = mirror_of(subpath, "--charts tar");
        mirror.lock(&source.url, &["master"]).exits(0);
        assert_eq!(mirror.pins(&source.url)["master"]["archives"].as_object().unwrap().len(), 1);
    }
}

#[test]
fn a_submodule_or_lfs_file_that_cannot_be_had_is_a_gap_only_under_a_chart() {
    let source = Source::new();
    let pointer =
        &format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 9\n", "12".repeat(32));
    source.commit(&[("app/model.bin", pointer), ("plain/Chart.yaml", "")]);
    source.git(&format!("update-index --add --cacheinfo 160000,{},app/vendor", "12".repeat(20)));
    source.git("commit -q -m Vendor");
    let plain = mirror_of("plain", "").release(&source.url, &["master"], &[]);

    let mirror = mirror_of("app", "");
    let run = mirror.run("bundle -o b.tar.zst --keep-going", &source.url, &["master"]).exits(3);
    assert_eq!(mirror.home.lock_in("b.tar.zst")["git"][&source.url]["references"], plain.pins);
    assert_eq!(run.stdout.matches("left out: ").count(), 2, "{run:?}");
    run.says(&format!("left out: git-lfs {}:app/model.bin", source.url))
        .says(&format!("left out: git-submodule {}:app/vendor", source.url));
}
