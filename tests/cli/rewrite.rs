//! `rewrite` on its own output: for a new address, for a newer release, and for a name that the mirror lacks.

use crate::{apt::archive::Archive, support::*, verdict::git_repository};

/// Upstream, and a document that names one artifact of each kind there.
struct Site {
    home: Home,
    source: Registry,
    archive: Archive,
    _web: Web,
}

impl Site {
    fn new() -> Self {
        let (home, source, archive) = (Home::new(), Registry::start(), Archive::with(&["app 1 all"]));
        let image = source.put("team/app:1", &Image::new(&[1]));
        git_repository(&home, "repository", "1.0.0");
        home.write("www/tool.bin", "one");
        let web = Web::folder(home.path("www"));
        let line = archive.stable();
        let url = line.split_whitespace().find(|word| word.starts_with("http")).unwrap();
        let data = format!(
            "  images: {{a: '{image}'}}\n  files: {{a: '{}/tool.bin'}}\n  charts:\n    a: {{type: git, location: 'https://git.example/r', reference: main, subpath: c}}\n  packages:\n    unnamed: [app]\n    repositories:\n      main:\n        url: {url}\n        distributions: [stable]\n        components: [main]\n",
            web.url
        );
        home.write("v.yaml", versions(&data));
        Self { home, source, archive, _web: web }
    }

    fn bundle(&self, name: &str, flags: &str) {
        let keyring = self.archive.stable().split(['=', ']']).nth(1).unwrap().to_owned();
        let key = self.archive.gpg.secret_key();
        self.home.sh(&format!(
            "$STOWAGE bundle v.yaml -o {name}.tar.zst --remap git.example/r=$PWD/repository --apt-keyring {keyring} --apt-key {} {flags}",
            key.display()
        ));
    }

    fn move_on(&self) {
        self.source.put("team/app:1", &Image::new(&[2]));
        git_repository(&self.home, "repository", "2.0.0");
        self.home.write("www/tool.bin", "two");
        self.archive.add("stable/main", &["app 2 all"]).publish("stable", "");
    }
}

#[test]
fn rewritten_documents_follow_the_mirror_to_a_new_address_and_a_newer_release() {
    let commit = regex::Regex::new("reference: \"?[0-9a-f]{40}\"?").unwrap();
    for form in ["--charts git", "--charts tar"] {
        let site = Site::new();
        let home = &site.home;
        site.bundle("old", &format!("{form} --pin --registry http://old.example/mirror"));
        home.ok("stowage rewrite old.tar.zst old/v.yaml -o moved --registry http://new.example");
        home.ok("stowage rewrite old.tar.zst v.yaml -o fresh --pin --registry http://new.example");
        assert_eq!(home.read("moved/v.yaml"), home.read("fresh/v.yaml"));

        site.move_on();
        site.bundle("new", &format!("{form} --pin --registry http://old.example/mirror"));
        assert_ne!(home.read("old/v.yaml"), home.read("new/v.yaml"));
        home.ok("stowage rewrite new.tar.zst old/v.yaml -o updated --registry http://old.example/mirror");
        // With archives, the commit beside one is only a note.
        let without_commit = |text: String| commit.replace(&text, "").into_owned();
        let [updated, new] = ["updated/v.yaml", "new/v.yaml"].map(|name| home.read(name));
        if form == "--charts git" {
            assert_eq!(updated, new);
        } else {
            assert_eq!(without_commit(updated), without_commit(new));
        }
    }
}

#[test]
fn a_name_at_the_mirror_that_the_release_lacks_is_an_error() {
    let site = Site::new();
    let home = &site.home;
    site.bundle("b", "");
    for (old, new) in [
        ("team/app:1", "team/app:2"),
        ("team/app", "team/other"),
        ("tool.bin", "other.bin"),
        ("git.example/r", "git.example/s"),
        ("apt/main", "apt/other"),
    ] {
        home.write("own.yaml", home.read("b/v.yaml").replace(old, new));
        home.run("stowage rewrite b.tar.zst own.yaml -o out").exits(2).says(new).says("points at the mirror");
    }
}

#[test]
fn a_short_name_at_another_address_is_taken_for_the_mirrors_only_when_the_user_says_so() {
    let site = Site::new();
    let home = &site.home;
    site.bundle("b", "--naming strip --registry http://old.example");
    let rewrite = "stowage rewrite b.tar.zst b/v.yaml -o out --registry http://new.example";
    home.run(rewrite).exits(2).says("old.example/team/app:1 is not in the bundle");
    home.ok(&format!("{rewrite} --from old.example"));
    assert!(home.read("out/v.yaml").contains("new.example/team/app:1"));
}
