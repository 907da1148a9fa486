//! `rewrite` on its own output: for a new address, for a newer release, and for a name that the mirror lacks.

use crate::{apt::archive::Archive, helm::catalogue, support::*, verdict::git_repository};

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

#[test]
fn a_name_moves_to_newer_content_only_where_a_site_a_delta_or_the_record_shows_what_it_stood_for() {
    let site = Site::new();
    let home = &site.home;
    site.bundle("old", "--pin");
    site.move_on();
    site.bundle("new", "--pin");
    site.bundle("delta", "--pin --since old.tar.zst");
    home.write("copy/v.yaml", home.read("old/v.yaml"));

    let run = home.run("stowage rewrite new.tar.zst copy/v.yaml -o out").exits(2);
    run.says("3 errors").says("rewrite the original documents");
    home.sh("for name in old new; do $STOWAGE load $name.tar.zst --into site; done");
    for source in ["site", "delta.tar.zst"] {
        home.ok(&format!("stowage rewrite {source} copy/v.yaml -o out"));
        assert_eq!(home.read("out/v.yaml"), home.read("new/v.yaml"), "{source}");
    }
}

#[test]
fn a_name_never_moves_to_another_artifact_that_looks_like_it() {
    let (home, registry) = (Home::new(), Registry::start());
    home.write("www/x/a.txt", "x");
    home.write("www/y/a.txt", "y");
    let web = Web::folder(home.path("www"));
    let image = registry.put("app:1", &Image::new(&[1]));
    git_repository(&home, "repository", "1.0.0");
    home.ok("git -C repository tag v1");
    git_repository(&home, "repository", "2.0.0");
    home.write("v.yaml", naming(&[&image], &[]));
    let locked = home.ok("stowage lock v.yaml --json").json();
    let digest = locked["artifacts"][0]["pin"].as_str().unwrap();
    let document = |image: &str, folder: &str, reference: &str| {
        versions(&format!(
            "  images: {{a: '{image}'}}\n  files: {{a: '{}/{folder}/a.txt'}}\n  charts:\n    a: {{type: git, location: 'https://git.example/r', reference: {reference}, subpath: c}}\n",
            web.url
        ))
    };
    for form in ["git", "tar"] {
        let bundle = |name: &str| {
            home.sh(&format!(
                "$STOWAGE bundle v.yaml -o {name}.tar.zst --charts {form} --remap git.example/r=$PWD/repository"
            ))
        };
        registry.put("app:1", &Image::new(&[1]));
        home.write("v.yaml", document(&format!("{image}@{digest}"), "x", "v1"));
        bundle("old");
        registry.put("app:1", &Image::new(&[2]));
        home.write("v.yaml", document(&image, "y", "main"));
        bundle("new");
        home.run("stowage rewrite new.tar.zst old/v.yaml -o out").exits(2).says("3 errors");
    }
}

#[test]
fn a_range_of_chart_versions_becomes_the_pinned_version_and_follows_a_release_forth_and_back() {
    let home = Home::new();
    let web = Web::folder(home.path("www"));
    home.write("charts.yaml", catalogue(&web.url, &[("ledger", "^1.0")]));
    for version in ["1.1.0", "1.2.0"] {
        home.write("ledger/Chart.yaml", format!("apiVersion: v2\nname: ledger\nversion: {version}\n"));
        home.sh("helm package ledger -d www; helm repo index www");
        home.ok(&format!("stowage bundle charts.yaml -o {version}.tar.zst"));
        home.ok(&format!("stowage load {version}.tar.zst --into site"));
        let written = home.read(&format!("{version}/charts.yaml"));
        assert!(written.contains(version) && !written.contains('^'), "{written}");
    }
    for (release, from) in [("1.1.0", "1.1.0"), ("1.2.0", "1.1.0"), ("1.1.0", "1.2.0")] {
        home.ok(&format!("stowage rewrite {release}.tar.zst {from}/charts.yaml -o out"));
        assert_eq!(home.read("out/charts.yaml"), home.read(&format!("{release}/charts.yaml")));
    }
}
