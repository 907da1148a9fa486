//! From a document to a client's checkout, through the commands.

use super::peers::{Source, assert_checks_out, name_charts, served_path};
use crate::support::{Home, Web};

#[test]
fn a_bundle_serves_its_commits_when_upstream_is_gone() {
    let (source, home) = (Source::new(), Home::new());
    let (commits, path) = (source.grow(5), served_path(&source.url));
    name_charts(&home, &source.url, &["master", &commits[1]]);
    home.ok("stowage bundle versions.yaml -o out/site.tar.zst");
    drop(source);
    let rewritten = home.read("out/site/versions.yaml");
    assert!(
        rewritten.contains(&format!("localhost:5000/{path}")) && rewritten.contains(&commits[4]),
        "{rewritten}"
    );
    home.ok("stowage verify out/site.tar.zst");
    let served = home.serve("out/site.tar.zst");
    assert_checks_out(&format!("{}/{path}", served.url), &[&commits[1], &commits[4]]);
    home.ok(&format!("git clone --depth 1 {}/{path} shallow", served.url));
    home.ok("git -C shallow rev-parse HEAD").says(&commits[4]);
}

#[test]
fn a_site_with_a_delta_serves_both_nights_also_as_static_files() {
    let (source, home) = (Source::new(), Home::new());
    name_charts(&home, &source.url, &["master"]);
    let old = source.grow(5).remove(4);
    home.ok("stowage bundle versions.yaml -o one.tar.zst");
    let new = source.grow(2).remove(1);
    home.ok("stowage bundle versions.yaml -o two.tar.zst --since one.tar.zst");
    home.run("stowage load two.tar.zst --into site").exits(1);
    home.ok("stowage load one.tar.zst --into site");
    home.ok("stowage load two.tar.zst --into site");
    home.ok("stowage verify site");
    let (served, plain) = (home.serve("site"), Web::folder(home.path("site/public")));
    for root in [&served.url, &plain.url] {
        assert_checks_out(&format!("{root}/{}", served_path(&source.url)), &[&old, &new]);
    }
}
