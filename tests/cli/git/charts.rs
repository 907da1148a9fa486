//! Charts inside a commit: what they need, what they lack, and their archives.

use std::{fs, os::unix::fs::symlink, process::Command};

use stowage::{lock::GitPin, source::git};

use super::peers::{Mirror, Source, needs};
use crate::support::block_on;

fn resolve(mirror: &Mirror, source: &Source, subpath: &str, archives: bool) -> GitPin {
    let mut needs = needs(&source.url, &["master"]);
    needs[0].subpaths.insert(subpath.to_owned());
    block_on(git::resolve(&mirror.upstream, &source.url, &needs, None, archives))
}

#[test]
fn an_archive_holds_what_links_and_local_dependencies_need_and_no_more() {
    let (source, mirror, folder) = (Source::new(), Mirror::new(), tempfile::tempdir().unwrap());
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
    let commit = source.commit(&[]);

    let archive =
        resolve(&mirror, &source, "./charts/app/", true).references["master"].archives["./charts/app/"];
    assert_eq!(mirror.failures(), "");
    assert!(mirror.upstream.take_warnings()[0].message.contains("file://../../../x"));
    let path = mirror.upstream.cache.path(archive.digest);
    assert!(Command::new("tar").arg("-xzf").arg(path).current_dir(&folder).status().unwrap().success());
    let read = |path: &str| fs::read_to_string(folder.path().join(path)).ok();
    assert_eq!((read("charts/app/values.yaml"), read(&long)), (Some("shared".into()), Some("deep".into())));
    assert!(read("charts/base/Chart.yaml").is_some());
    assert_eq!((read("charts/other/Chart.yaml"), read("shared/v1/unused.yaml")), (None, None));
    let cold = Mirror::new();
    assert_eq!(
        block_on(git::chart_archive(&cold.upstream, &source.url, &commit, "charts/app")).unwrap(),
        archive
    );
}

#[test]
fn a_link_out_of_the_repository_is_never_archived() {
    for target in ["/srv/outside", "../../outside", "up/../outside", "absent/../../../outside", "link"] {
        let (source, mirror) = (Source::new(), Mirror::new());
        source.commit(&[("app/Chart.yaml", "")]);
        symlink("..", source.path().join("app/up")).unwrap();
        symlink(target, source.path().join("app/link")).unwrap();
        source.commit(&[]);
        assert!(resolve(&mirror, &source, "app", true).references.is_empty(), "{target}");
        assert!(mirror.failures().contains("the link app/link leads out of the repository"));
    }
}

#[test]
fn a_subpath_must_exist_inside_the_commit() {
    let (source, mirror) = (Source::new(), Mirror::new());
    source.commit(&[("app/Chart.yaml", "")]);
    for (subpath, cause) in [("apps", "does not exist"), ("../app", "leads out")] {
        assert!(resolve(&mirror, &source, subpath, false).references.is_empty());
        assert!(mirror.failures().contains(cause));
    }
    for subpath in [".", "", "app"] {
        assert_eq!(resolve(&mirror, &source, subpath, true).references["master"].archives.len(), 1);
    }
}

#[test]
fn submodules_and_lfs_files_are_named_only_under_a_chart() {
    let (source, mirror) = (Source::new(), Mirror::new());
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";
    source.commit(&[("app/model.bin", pointer), ("plain/Chart.yaml", "")]);
    source.git(&format!("update-index --add --cacheinfo 160000,{},app/vendor", "12".repeat(20)));
    source.git("commit -q -m Vendor");
    let pin = resolve(&mirror, &source, "plain", false);
    assert_eq!(mirror.failures(), "");
    block_on(git::pack(&mirror.upstream, &source.url, &pin, None)).unwrap();

    assert_eq!(resolve(&mirror, &source, "app", false), pin);
    let named: Vec<_> =
        mirror.upstream.take_failures().into_iter().map(|found| (found.kind, found.name)).collect();
    let name = |path: &str| format!("{}@master:app/{path}", source.url);
    assert_eq!(named, [("git-lfs", name("model.bin")), ("git-submodule", name("vendor"))]);
}
