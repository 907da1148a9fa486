//! Each installer gets a project from the mirror alone.

use super::index::{Index, files_in, wheel};
use crate::support::*;

const PROJECT: &str = "[project]\nname = 'shop'\nversion = '1'\nrequires-python = '>=3.9'\n";

/// `app[fast]` needs `asttokens` and `speed`, and on Windows `colours`.
fn upstream() -> Index {
    let index = Index::start();
    let needs = ["Requires-Dist: asttokens>=1", "Requires-Dist: colours; sys_platform == 'win32'"];
    index.add(
        "app-1.0",
        &[needs[0], needs[1], "Provides-Extra: fast", "Requires-Dist: speed; extra == 'fast'"],
    );
    for name in ["asttokens-1.1", "colours-1.0", "speed-2.0"] {
        index.add(name, &["Requires-Python: >=3.8"]);
    }
    index
}

/// Has `build` in a version of its own.
fn second_index() -> Index {
    let index = Index::start();
    index.add("build-3.0+cu1", &[]);
    index
}

/// Rewrites the bundle's own copies into `out/`.
fn serve(home: &Home) -> Served {
    home.ok("rm -rf .cache .venv");
    let served = home.serve("b.tar.zst");
    home.ok(&format!("stowage rewrite b.tar.zst -o out --registry {}", served.host));
    served
}

#[test]
fn uv_syncs_a_rewritten_lock_with_two_indexes_and_a_url() {
    let (home, index, second) = (Home::new(), upstream(), second_index());
    second.add("loose-1.0", &["Requires-Dist: speed"]);
    let loose = format!("{}/files/loose-1.0-py3-none-any.whl", second.web.url);
    let indexes = format!("[[tool.uv.index]]\nname = 'gpu'\nurl = '{}'\nexplicit = true\n", second.url);
    let sources = "[tool.uv.sources]\nbuild = { index = 'gpu' }\n";
    home.write(
        "pyproject.toml",
        format!("{PROJECT}dependencies = ['app[fast]', 'build', 'loose @ {loose}']\n{indexes}{sources}"),
    );
    home.ok(&format!("uv lock --default-index {}", index.url));
    let result = home.ok("stowage bundle uv.lock -o b.tar.zst --strict --json").json();
    assert_eq!(files_in(&result).len(), 4, "{result}");
    drop((index, second));

    let served = serve(&home);
    assert_eq!(get(&format!("{}/pypi/simple/build/", served.url)).status, 404);
    for mode in ["--locked", "--frozen"] {
        home.sh(&format!(
            "cd out; rm -rf .venv; UV_CONFIG_FILE=node/uv.toml uv sync --no-cache {mode}
            .venv/bin/python -c 'import app, asttokens, speed, build, loose'"
        ));
    }
    home.sh(&format!(
        "$STOWAGE rewrite b.tar.zst out/uv.lock -o again --registry {}; cmp {{out,again}}/uv.lock",
        served.host
    ));
}

#[test]
fn a_git_requirement_travels_as_git() {
    let home = Home::new();
    home.write(
        "tool/pyproject.toml",
        "[build-system]\nrequires = []\nbuild-backend = 'back'\nbackend-path = ['.']\n",
    );
    home.write("tool/tool-1.0-py3-none-any.whl", wheel("tool-1.0-py3-none-any.whl", &[], b""));
    home.write(
        "tool/back.py",
        "import shutil\ndef build_wheel(folder, *_, **__):\n    return shutil.copy('tool-1.0-py3-none-any.whl', folder).split('/')[-1]\n",
    );
    home.sh("cd tool; git init -qb main; git add .; git -c user.name=t -c user.email=t@example.com commit -qm one");
    let program = format!("{}/git-daemon", home.ok("git --exec-path").stdout.trim());
    let (daemon, port) = Peer::listening(|port| {
        home.command(&format!("{program} --export-all --base-path=. --listen=127.0.0.1 --port={port}"))
    });
    home.write("requirements.txt", format!("tool @ git+git://127.0.0.1:{port}/tool@main  # ours\n"));
    home.ok("stowage bundle requirements.txt -o b.tar.zst").says("built from git");
    drop(daemon);

    let served = serve(&home);
    assert!(home.read("out/requirements.txt").starts_with(&format!("tool @ git+{}/git/", served.url)));
    home.sh("pip install --no-index --target site -r out/requirements.txt; test -f site/tool/payload");
}

#[test]
fn pip_and_uv_install_what_uv_exports() {
    let (home, index) = (Home::new(), upstream());
    home.write("pyproject.toml", format!("{PROJECT}dependencies = ['app[fast]']\n"));
    home.sh(&format!(
        "export UV_DEFAULT_INDEX={}; uv export -o requirements.txt; uv export -o pylock.toml",
        index.url
    ));
    home.write(
        "requirements.txt",
        format!("\u{feff}{}", home.read("requirements.txt").replace('\n', "\r\n")),
    );
    home.write("pylock.toml", format!("\u{feff}{}", home.read("pylock.toml").replace('\n', "\r\n")));
    home.run("stowage bundle requirements.txt").exits(2).says("names no Python index");
    home.ok(&format!(
        "stowage bundle requirements.txt pylock.toml -o b.tar.zst --python-index {}",
        index.url
    ))
    .says("3 Python packages");
    drop(index);

    let _served = serve(&home);
    home.sh(
        "PIP_CONFIG_FILE=out/node/pip.conf pip install --require-hashes --target a -r out/requirements.txt",
    );
    home.sh("uv pip install --target b -r out/pylock.toml; ls {a,b}/{app,asttokens,speed}");
}

#[test]
fn poetry_installs_from_a_project_that_names_no_source_for_most_packages() {
    let (home, index, second) = (Home::new(), upstream(), second_index());
    let gpu =
        format!("[[tool.poetry.source]]\nname = 'gpu'\nurl = '{}'\npriority = 'explicit'\n", second.url);
    let project = format!(
        "{PROJECT}dependencies = ['app[fast]', 'build']\n[tool.poetry]\npackage-mode = false\n\
         [tool.poetry.dependencies]\nbuild = {{ source = 'gpu' }}\n{gpu}"
    );
    // Poetry's own default index cannot be moved, so the lock is made with a source that is then taken out.
    home.write(
        "pyproject.toml",
        format!("{project}[[tool.poetry.source]]\nname = 'usual'\nurl = '{}'\n", index.url),
    );
    home.ok("poetry lock");
    let source =
        format!("[package.source]\ntype = \"legacy\"\nurl = \"{}\"\nreference = \"usual\"\n\n", index.url);
    home.write("poetry.lock", home.read("poetry.lock").replace(&source, ""));
    home.write("pyproject.toml", project);
    home.sh(r#""$(dirname "$(readlink -f "$(type -P poetry)")")/python" -c "
import pathlib, re, tomllib
from poetry.packages.locker import Locker
lock = pathlib.Path('poetry.lock')
fresh = Locker(lock, tomllib.load(open('pyproject.toml', 'rb')))._get_content_hash()
lock.write_text(re.sub('(?<=content-hash = .)[0-9a-f]+', fresh, lock.read_text()))""#);
    home.ok(&format!("stowage bundle poetry.lock -o b.tar.zst --strict --python-index {}", index.url));
    drop((index, second));

    let served = serve(&home);
    home.sh("cd out; poetry install; poetry run python -c 'import app, asttokens, speed, build'");
    home.sh(&format!(
        "$STOWAGE rewrite b.tar.zst out/poetry.lock -o again --registry {}
        cmp {{out,again}}/poetry.lock; cmp {{out,again}}/pyproject.toml",
        served.host
    ));
}

#[test]
fn loose_requirements_are_pinned_by_uv_within_their_constraints() {
    let (home, index, second) = (Home::new(), upstream(), second_index());
    index.add("asttokens-2.0", &[]);
    let links = format!("{}/simple/all/", second.web.url);
    home.write(
        "requirements.txt",
        format!("-i {}\n-f {links}\n-r more/base.txt\nbuild==3.0+cu1\n", index.url),
    );
    home.write("more/base.txt", "-c ../limits.txt\napp[fast]>=1\n");
    home.write("limits.txt", "asttokens<2\n");
    let result = home.ok("stowage bundle requirements.txt -o b.tar.zst --json").json();
    assert_eq!(files_in(&result)[1], "asttokens-1.1-py3-none-any.whl");
    drop((index, second));
    home.sh("$STOWAGE bundle requirements.txt -o offline.tar.zst --offline; cmp b.tar.zst offline.tar.zst");

    let _served = serve(&home);
    home.sh("pip install --target site -r out/requirements.txt; ls site/{app,asttokens,speed,build}");
}

#[test]
fn pip_logs_in_and_installs_from_requirements_that_were_saved_as_utf16() {
    let (home, index) = (Home::new(), upstream());
    home.write("requirements.txt", utf16(&format!("-i {}\nasttokens==1.1\n", index.url)));
    home.sh("$STOWAGE bundle requirements.txt -o b.tar.zst; htpasswd -Bbc users node s3cr3t");
    let served = home.serve("b.tar.zst --htpasswd users");
    home.ok(&format!("stowage rewrite b.tar.zst -o out --registry {}", served.host));
    let install = "pip install --no-input --target lib -r out/requirements.txt";
    home.run(install).exits(1);
    home.write(".netrc", "machine 127.0.0.1 login node password s3cr3t\n");
    home.ok(install).says("asttokens-1.1");
}
