//! Which files travel, and that they are the lock's.

use super::index::{Index, files_in, wheel};
use crate::support::*;

#[test]
fn each_host_gets_the_wheel_that_uv_picks() {
    let (home, index) = (Home::new(), Index::start());
    for tag in [
        "py3-none-any",
        "cp39-abi3-manylinux_2_17_x86_64.manylinux2014_x86_64",
        "cp312-cp312-manylinux2014_x86_64",
        "cp312-cp312-manylinux_2_28_x86_64",
        "cp312-cp312-manylinux_2_39_x86_64",
        "cp310-abi3-manylinux_2_28_aarch64",
        "cp312-cp312-musllinux_1_1_x86_64",
        "cp312-cp312-macosx_10_13_universal2",
        "cp312-cp312-win_amd64",
    ] {
        index.add(&format!("fast-1.0-{tag}.whl"), &[]);
    }
    home.write("requirements.txt", format!("--index-url {}\nfast==1.0\n", index.url));
    for (host, version, platform) in [
        ("cp312-manylinux_2_34_x86_64", "3.12", "x86_64-manylinux_2_34"),
        ("cp312-manylinux2014_x86_64", "3.12", "x86_64-manylinux_2_17"),
        ("cp313-manylinux_2_34_x86_64", "3.13", "x86_64-manylinux_2_34"),
        ("cp311-manylinux_2_28_aarch64", "3.11", "aarch64-manylinux_2_28"),
        ("cp39-manylinux_2_28_aarch64", "3.9", "aarch64-manylinux_2_28"),
        ("cp312-musllinux_1_2_x86_64", "3.12", "x86_64-unknown-linux-musl"),
        ("cp312-macosx_14_0_arm64", "3.12", "aarch64-apple-darwin"),
        ("cp312-win_amd64", "3.12", "x86_64-pc-windows-msvc"),
    ] {
        let taken =
            files_in(&home.ok(&format!("stowage lock requirements.txt --python-for {host} --json")).json());
        home.ok(&format!("uv pip install -r requirements.txt --target {host} --python-version {version} --python-platform {platform}"));
        assert_eq!(
            home.read(&format!("{host}/fast/__init__.py")),
            format!("FILE = {:?}\n", taken.concat()),
            "{host}"
        );
    }
    home.run("stowage lock requirements.txt --python-for cp312-linux")
        .exits(2)
        .says("such as cp312-manylinux");
}

#[test]
fn markers_are_read_for_every_host_and_every_patch_release() {
    let (home, index) = (Home::new(), Index::start());
    let mut lines = format!("-i {}\n", index.url);
    for (name, marker) in [
        ("arm", "platform_machine == 'aarch64'"),
        ("early", "python_full_version < '3.11.3'"),
        ("old", "python_version < '3.11'"),
        ("windows", "os_name == 'nt'"),
    ] {
        lines += &format!("{name}==1 ; {marker} --hash={}\n", index.add(&format!("{name}-1"), &[]));
    }
    home.write("deps.txt", lines);
    home.write("stowage.yaml", "stowage: 1\npython: {locks: [deps.txt], for: [cp311-musllinux_1_2_x86_64, cp312-musllinux_1_2_aarch64]}\n");
    let result = home.ok("stowage lock stowage.yaml --json").json();
    assert_eq!(files_in(&result), ["arm-1-py3-none-any.whl", "early-1-py3-none-any.whl"]);
    home.run("stowage bundle stowage.yaml --lock stowage.lock --python-for cp39-win_amd64")
        .exits(2)
        .says("no Python packages for");
}

#[test]
fn a_file_that_is_not_the_locked_one_fails_the_bundle() {
    let (home, index, file) = (Home::new(), Index::start(), "app-1-py3-none-any.whl");
    let hash = index.add(file, &[]);
    home.write("requirements.txt", format!("-i {}\napp==1 --hash={hash}\n", index.url));
    let link =
        format!("{{ url = '{}/files/{file}', hashes = {{ sha256 = '{}' }} }}", index.web.url, &hash[7..]);
    home.write(
        "pylock.toml",
        format!("lock-version = '1.0'\n[[packages]]\nname = 'app'\nversion = '1'\nwheels = [{link}]\n"),
    );
    index.put(file, &wheel(file, &[], b"something else"));
    home.run("stowage bundle requirements.txt").exits(1).says("a hash that the lock gives");
    home.run("stowage bundle pylock.toml").exits(1).says("was expected");
}

#[test]
fn a_json_index_is_read_and_a_yanked_file_stays_marked() {
    let (home, index) = (Home::new(), Index::start());
    let hash = index.add("my_app-0.9", &["Requires-Python: >=3.8,<4", "License-Expression: MIT"]);
    home.write("requirements.txt", format!("-i {}/json\nMy.App==0.9\n", index.web.url));
    home.ok("stowage bundle requirements.txt -o b.tar.zst").says("yanked");
    home.ok("stowage inspect b.tar.zst --format cyclonedx").says("pkg:pypi/my-app@0.9").says("\"MIT\"");
    let served = home.serve("b.tar.zst");
    let page = String::from_utf8(get(&format!("{}/pypi/simple/my-app/", served.url)).body).unwrap();
    assert!(
        page.contains(&format!(
            "#sha256={}\" data-requires-python=\"&gt;=3.8,&lt;4\" data-yanked=\"\"",
            &hash[7..]
        )),
        "{page}"
    );
}

#[test]
fn a_bad_line_is_named_and_a_folder_is_not_searched_for_locks() {
    let home = Home::new();
    home.write(
        "repo/requirements.txt",
        "app==1\nnot a requirement\n-i https://me:hunter2@index.example/simple\n",
    );
    let refused = home
        .run("stowage plan repo/requirements.txt")
        .exits(2)
        .says("requirements.txt:2")
        .says("credentials");
    assert!(!refused.mentions("hunter2"));
    home.write("repo/uv.lock", "version = 1\n[[package\n");
    home.run("stowage plan repo/uv.lock").exits(2).says("uv.lock:2").says("not valid TOML");
    home.write("repo/images.txt", "registry.example/app:1\n");
    home.ok("stowage plan repo").says("1 image");
}
