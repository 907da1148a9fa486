//! What could not be installed inside the gap is a gap before the media leaves.

use super::index::{Index, files_in};
use crate::support::*;

#[test]
fn a_missing_dependency_is_a_gap_that_the_lock_keeps() {
    let (home, index) = (Home::new(), Index::start());
    let app =
        index.add("app-1", &["Requires-Dist: web[tls] (>=2)", "Requires-Dist: colours; os_name == 'nt'"]);
    let web = index
        .add("web-2", &["Requires-Dist: crypt>=3; extra == 'tls'", "Requires-Dist: docs; extra == 'docs'"]);
    let lines = format!("-i {}\napp==1 --hash={app}\nweb==2 --hash={web}\n", index.url);
    home.write("requirements.txt", &lines);
    let refused = home.run("stowage bundle requirements.txt").exits(1).says("crypt>=3: web==2 needs it");
    assert!(!refused.mentions("colours") && !refused.mentions("docs"));
    home.run("stowage lock requirements.txt --keep-going -o gap.lock").exits(3);
    home.run("stowage bundle requirements.txt --lock gap.lock").exits(1).says("crypt>=3");

    home.write("requirements.txt", format!("{lines}crypt==2 --hash={}\n", index.add("crypt-2", &[])));
    home.run("stowage bundle requirements.txt").exits(1).says("crypt>=3");
    home.ok("stowage bundle requirements.txt --skip crypt").says("complete for what was selected");
}

#[test]
fn pins_without_hashes_get_their_dependencies_as_pip_would_give_them() {
    let (home, index) = (Home::new(), Index::start());
    index.add("app-1", &["Requires-Dist: web"]);
    index.add("web-2", &[]);
    home.write("requirements.txt", format!("-i {}\napp==1\n", index.url));
    home.ok("stowage lock requirements.txt").says("2 Python packages");
    Run::of(
        home.command("stowage lock requirements.txt")
            .env("PATH", "")
            .args(["--python-for", "cp312-win_amd64"]),
    )
    .exits(1)
    .says("web: app==1 needs it")
    .says("pip install uv");
}

#[test]
fn a_package_for_another_python_or_platform_is_a_gap() {
    let (home, index) = (Home::new(), Index::start());
    let new = index.add("new-1", &["Requires-Python: >=3.13"]);
    let native = index.add("native-1-cp312-cp312-win_amd64.whl", &[]);
    home.write(
        "requirements.txt",
        format!("-i {}\nnew==1 --hash={new}\nnative==1 --hash={native}\n", index.url),
    );
    home.run("stowage lock requirements.txt --python-for cp312-manylinux_2_28_x86_64")
        .exits(1)
        .says("Python >=3.13: new==1 needs it")
        .says("no wheel for cp312-manylinux_2_28_x86_64");
}

#[test]
fn a_source_package_is_a_gap_until_its_back_end_travels_too() {
    let (home, index) = (Home::new(), Index::start());
    home.write("old-1/PKG-INFO", "Metadata-Version: 2.1\nName: old\nVersion: 1\n");
    home.write(
        "old-1/pyproject.toml",
        "[build-system]\nrequires = ['maker>=2']\nbuild-backend = 'back'\nbackend-path = ['.']\n",
    );
    home.write("old-1/old-1-py3-none-any.whl", super::index::wheel("old-1-py3-none-any.whl", &[], b""));
    home.write(
        "old-1/back.py",
        "import maker, shutil\ndef build_wheel(folder, *_, **__):\n    return shutil.copy('old-1-py3-none-any.whl', folder).split('/')[-1]\n",
    );
    home.ok("tar czf old.tgz old-1");
    let hash = index.put("old-1.tar.gz", &home.bytes("old.tgz"));
    index.add("maker-2", &[]);
    home.write("requirements.txt", format!("-i {}\nold==1 --hash={hash}\n", index.url));
    home.run("stowage bundle requirements.txt").exits(1).says("maker>=2").says("cannot be built without it");

    home.write("build-requirements.txt", format!("-i {}\nmaker==2\n", index.url));
    home.ok("stowage bundle requirements.txt build-requirements.txt -o b.tar.zst");
    drop(index);
    let served = home.serve("b.tar.zst");
    home.ok(&format!("stowage rewrite b.tar.zst -o out --registry {}", served.host));
    home.sh("pip install --target site -r out/requirements.txt; test -d site/old");
}

#[test]
fn what_an_older_source_package_needs_is_read_from_its_egg_info() {
    let (home, index) = (Home::new(), Index::start());
    home.write("old-1/PKG-INFO", "Metadata-Version: 1.1\nName: old\nVersion: 1\n");
    home.write("old-1/pyproject.toml", "[build-system]\nrequires = []\n");
    let sections = "[:os_name == 'nt']\ncolours\n\n[docs]\nsphinx\n\n[tls:os_name == 'posix']\ncrypt\n";
    home.write("old-1/src/old.egg-info/requires.txt", format!("six>=1\n\n{sections}"));
    home.write("old-1/tests/other.egg-info/requires.txt", "stranger\n");
    home.ok("tar czf old.tgz old-1/tests old-1/PKG-INFO old-1/pyproject.toml old-1/src");
    let hash = index.put("old-1.tar.gz", &home.bytes("old.tgz"));
    for name in ["six-2", "crypt-3", "web-4"] {
        index.add(name, &[]);
    }
    home.write("requirements.txt", format!("-i {}\nold==1 --hash={hash}\n", index.url));
    home.run("stowage lock requirements.txt").exits(1).says("six>=1: old==1 needs it");

    home.write("requirements.txt", format!("-i {}\nold[tls]==1\nweb>=2\n", index.url));
    assert_eq!(
        files_in(&home.ok("stowage lock requirements.txt --json").json()),
        ["crypt-3-py3-none-any.whl", "old-1.tar.gz", "six-2-py3-none-any.whl", "web-4-py3-none-any.whl"]
    );
}

#[test]
fn a_requirement_by_url_gets_its_dependencies() {
    let (home, index, elsewhere) = (Home::new(), Index::start(), Index::start());
    elsewhere.add("app-1", &["Requires-Dist: web>=2"]);
    index.add("web-2", &["Requires-Dist: app"]);
    let app = format!("{}/files/app-1-py3-none-any.whl", elsewhere.web.url);
    home.write("requirements.txt", format!("-i {}\napp @ {app}\n", index.url));
    home.ok("stowage bundle requirements.txt -o b.tar.zst");
    drop((index, elsewhere));
    let served = home.serve("b.tar.zst");
    home.ok(&format!("stowage rewrite b.tar.zst -o out --registry {}", served.host));
    home.sh("pip install --target site -r out/requirements.txt; ls site/{app,web}");
}

#[test]
fn a_local_package_is_a_doubt_until_its_back_end_travels() {
    let (home, index) = (Home::new(), Index::start());
    index.add("web-2", &[]);
    index.add("maker-2", &[]);
    home.write(
        "pyproject.toml",
        "[project]\nname = 'top'\nversion = '1'\n[tool.uv.workspace]\nmembers = ['lib']\n",
    );
    home.write(
        "lib/pyproject.toml",
        "[project]\nname = 'lib'\nversion = '1'\ndependencies = ['web']\n[build-system]\nrequires = ['maker>=2']\n",
    );
    home.ok(&format!("uv lock --default-index {}", index.url));
    home.ok("stowage lock uv.lock").says("built with maker");
    index.add("maker-1", &[]);
    home.write("requirements.txt", format!("-i {}\nmaker==1\n", index.url));
    home.ok("stowage lock uv.lock requirements.txt").says("built with maker>=2");
    home.write("requirements.txt", format!("-i {}\nmaker==2\n", index.url));
    home.ok("stowage bundle uv.lock requirements.txt --strict -o b.tar.zst");
    home.ok("stowage rewrite b.tar.zst -o out");
    assert_eq!(home.read("out/lib/pyproject.toml"), home.read("lib/pyproject.toml"));

    home.write("requirements.txt", format!("-i {}\n-e ./lib\nmaker==2\n", index.url));
    home.ok("stowage lock requirements.txt").says("built from a local folder");
}

#[test]
fn a_package_that_must_be_built_travels_as_source() {
    let (home, index) = (Home::new(), Index::start());
    home.write("app-1/PKG-INFO", "Metadata-Version: 2.2\nName: app\nVersion: 1\n");
    home.write("app-1/pyproject.toml", "[build-system]\nrequires = []\n");
    home.ok("tar czf app.tgz app-1");
    index.put("app-1.tar.gz", &home.bytes("app.tgz"));
    index.add("app-1", &[]);
    home.write("requirements.txt", format!("-i {}\n--no-binary App\napp\n", index.url));
    home.write(
        "pyproject.toml",
        "[project]\nname = 'top'\nversion = '1'\ndependencies = ['app']\n[tool.uv]\nno-binary-package = ['app']\n",
    );
    home.ok(&format!("uv lock --default-index {}", index.url));
    for lock in ["requirements.txt", "uv.lock"] {
        assert_eq!(files_in(&home.ok(&format!("stowage lock {lock} --json")).json()), ["app-1.tar.gz"]);
    }
}

#[test]
fn an_update_keeps_the_versions_of_loose_requirements_until_they_are_named() {
    let (home, index) = (Home::new(), Index::start());
    index.add("app-1", &["Requires-Dist: web"]);
    index.add("web-1", &[]);
    home.write("requirements.txt", format!("-i {}\napp\n", index.url));
    home.ok("stowage lock requirements.txt -o first.lock");
    index.add("app-2", &["Requires-Dist: web"]);
    index.add("web-2", &[]);
    index.add("tool-1", &[]);
    home.write("requirements.txt", format!("-i {}\napp\ntool\n", index.url));
    for (glob, expected) in [("", ["app-1", "tool-1", "web-1"]), ("web", ["app-1", "tool-1", "web-2"])] {
        let run = home.ok(&format!("stowage lock requirements.txt --json --lock first.lock --update {glob}"));
        assert_eq!(files_in(&run.json()), expected.map(|name| format!("{name}-py3-none-any.whl")));
    }
}

#[test]
fn an_archive_of_a_repository_gets_the_dependencies_that_it_states_and_is_otherwise_a_doubt() {
    let (home, index, elsewhere) = (Home::new(), Index::start(), Index::start());
    for name in ["web-2", "crypt-3", "sphinx-4"] {
        index.add(name, &[]);
    }
    let require = |file: &str, project: &str| {
        home.write("app-main/pyproject.toml", format!("[build-system]\nrequires = []\n{project}"));
        home.ok("tar czf app.tgz app-main");
        elsewhere.put(file, &home.bytes("app.tgz"));
        home.write(
            "requirements.txt",
            format!("-i {}\napp[tls] @ {}/files/{file}\n", index.url, elsewhere.web.url),
        );
    };
    require(
        "one.tar.gz",
        "[project]\nname = 'app'\nversion = '1'\ndependencies = ['web']\n\
         optional-dependencies = {tls = ['crypt; os_name == \"posix\"'], docs = ['sphinx']}\n",
    );
    let locked = home.ok("stowage lock requirements.txt --strict --json").json();
    assert_eq!(files_in(&locked), ["crypt-3-py3-none-any.whl", "web-2-py3-none-any.whl"]);

    require("two.tar.gz", "");
    home.ok("stowage lock requirements.txt").says("only building app");
    home.ok("stowage bundle requirements.txt --lock stowage.lock").says("only building app");
}
