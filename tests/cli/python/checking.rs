//! `stowage check` says what an installer would meet.

use super::index::Index;
use crate::support::*;

fn states(home: &Home, arguments: &str) -> Vec<String> {
    let result = home.run(&format!("stowage check b.tar.zst {arguments} --json")).json();
    let missing = result["missing"].as_array().unwrap().iter();
    missing.map(|it| format!("{} {}", it["name"].as_str().unwrap(), it["state"].as_str().unwrap())).collect()
}

#[test]
fn a_lock_passes_once_it_is_rewritten_for_this_mirror() {
    let (home, index) = (Home::new(), Index::start());
    index.add("app-1", &["Requires-Dist: colours; os_name == 'nt'"]);
    index.add("colours-1", &[]);
    home.write("pyproject.toml", "[project]\nname = 'shop'\nversion = '1'\ndependencies = ['app']\n");
    home.sh(&format!(
        "export UV_DEFAULT_INDEX={}; uv export -o pylock.toml; uv export -o requirements.txt",
        index.url
    ));
    home.write("requirements.txt", format!("-i {}\n{}", index.url, home.read("requirements.txt")));
    home.ok("stowage bundle uv.lock pylock.toml requirements.txt -o b.tar.zst");
    home.ok("stowage rewrite b.tar.zst -o out --registry http://mirror.example");
    for lock in ["uv.lock", "pylock.toml", "requirements.txt"] {
        assert_eq!(states(&home, lock), ["app==1 upstream"]);
        home.ok(&format!("stowage check b.tar.zst out/{lock} --registry http://mirror.example"));
        let elsewhere = format!("out/{lock} --registry http://other.example");
        assert_eq!(states(&home, &elsewhere), ["app==1 other_address"]);
    }
}

#[test]
fn a_requirement_lacks_unless_a_file_fits_its_version_its_hash_and_the_host() {
    let (home, index) = (Home::new(), Index::start());
    let hash = index.add("app-1-cp312-cp312-win_amd64.whl", &[]);
    home.write("requirements.txt", "app==1\n");
    home.ok(&format!(
        "stowage bundle requirements.txt -o b.tar.zst --python-for cp312-win_amd64 --python-index {}",
        index.url
    ));
    for (line, lacks) in [
        (format!("app==1 --hash={hash}"), false),
        ("app>=0.5".to_owned(), false),
        ("app>=2".to_owned(), true),
        (format!("app==1 --hash={}", sha256(b"other")), true),
    ] {
        home.write("requirements.txt", &line);
        let expected = lacks.then(|| format!("{} lacking", line.split(' ').next().unwrap()));
        assert_eq!(states(&home, "requirements.txt"), Vec::from_iter(expected));
    }
    home.write("requirements.txt", "app==1\n");
    home.write("stowage.yaml", "stowage: 1\npython: {locks: [requirements.txt], for: [cp313-win_amd64]}\n");
    assert_eq!(states(&home, "stowage.yaml"), ["app==1 lacking"]);
}
