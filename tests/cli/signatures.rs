//! cosign's signatures travel with their images, and a policy can demand them.

use crate::support::*;

const TRUSTED_ROOT: &str = r#"{"mediaType":"application/vnd.dev.sigstore.trustedroot+json;version=0.1"}"#;

fn cosign(home: &Home, arguments: &str) -> Run {
    Run::of(home.command(&format!("cosign {arguments}")).env("COSIGN_PASSWORD", ""))
}

fn home_with_keys() -> Home {
    let home = Home::new();
    home.write("root.json", TRUSTED_ROOT);
    for name in ["ours", "theirs"] {
        cosign(&home, &format!("generate-key-pair --output-key-prefix {name}")).exits(0);
    }
    home
}

/// `as_referrer` chooses between cosign's two forms.
fn sign(home: &Home, key: &str, image: &str, as_referrer: bool) {
    let offline = "--use-signing-config=false --tlog-upload=false";
    cosign(home, &format!("sign --key {key}.key {offline} --new-bundle-format={as_referrer} -y {image}"))
        .exits(0);
}

fn verify(home: &Home, key: &str, image: &str) -> Run {
    cosign(home, &format!("verify --key {key}.pub --insecure-ignore-tlog --trusted-root root.json {image}"))
}

#[test]
fn signatures_on_an_index_and_its_children_verify_at_the_target() {
    for as_referrer in [false, true] {
        let (home, source, target, mirror) =
            (home_with_keys(), Registry::start(), Registry::start(), Registry::start());
        let child = Image::new(&[1]);
        let index = Image::index(&[("linux/amd64", &child)]);
        home.write("v.yaml", naming(&[source.put("app:1", &index)], &[]));
        let digests = [index.digest(), child.digest()];
        digests
            .iter()
            .for_each(|digest| sign(&home, "ours", &format!("{}/app@{digest}", source.host), as_referrer));
        home.ok("stowage bundle v.yaml");
        home.ok(&format!("stowage mirror v.yaml --registry {}", mirror.host));
        home.ok(&format!("stowage push bundles/v.tar.zst --registry {}", target.host));
        let served = home.serve("bundles/v.tar.zst");
        for (host, digest) in [&target.host, &mirror.host, &served.host]
            .into_iter()
            .flat_map(|host| digests.iter().map(move |it| (host, it)))
        {
            verify(&home, "ours", &format!("{host}/{}/app@{digest}", source.folder())).exits(0);
        }
        // `serve` has the referrers API, which the source lacks.
        home.write("again.yaml", naming(&[format!("{}/{}/app:1", served.host, source.folder())], &[]));
        home.ok("stowage bundle again.yaml --registry localhost:1");
        home.ok("stowage inspect bundles/again.tar.zst").says("signatures and attestations: 2");
    }
}

#[test]
fn a_push_adds_to_the_fallback_tag_and_keeps_what_the_site_has_signed() {
    let (home, source, target, image) =
        (home_with_keys(), Registry::start(), Registry::start(), Image::new(&[1]));
    let (upstream, local) =
        (source.put("app", &image), target.put(&format!("{}/app", source.folder()), &image));
    sign(&home, "theirs", &upstream, true);
    sign(&home, "ours", &local, true);
    home.write("v.yaml", naming(&[upstream], &[]));
    home.ok("stowage bundle v.yaml");
    home.ok(&format!("stowage push bundles/v.tar.zst --registry {}", target.host));
    verify(&home, "ours", &local).exits(0);
    verify(&home, "theirs", &local).exits(0);
}

#[test]
fn a_failed_look_up_is_not_taken_for_no_signatures() {
    let (home, source) = (Home::new(), Registry::start());
    let image = Image::new(&[1]);
    source.put("app:1", &image);
    let picky = Web::before(&source.host, |asked, pass| {
        Some(pass(asked))
            .filter(|it| it.status != 404 || asked.path.contains("/referrers/"))
            .unwrap_or(Answer::new(403, ""))
    });
    home.write("v.yaml", naming(&[format!("{}/app:1", picky.host)], &[]));
    home.ok("stowage bundle v.yaml");
    home.ok(&format!("stowage push bundles/v.tar.zst --registry {}/copy", picky.host));
    source.put(&format!("app:{}.sig", image.digest().replace(':', "-")), &image);
    for (part, status) in [("/referrers/", 409), (".sig", 403)] {
        let front = Web::before(&source.host, move |asked, pass| {
            if asked.path.contains(part) { Answer::new(status, "") } else { pass(asked) }
        });
        home.write("v.yaml", naming(&[format!("{}/app:1", front.host)], &[]));
        home.run("stowage bundle v.yaml").exits(1).says("cannot look for its signatures");
        home.ok("stowage bundle v.yaml --no-attachments");
    }
    let front = Web::before(&source.host, |asked, pass| {
        if asked.path.contains("/referrers/") { Answer::new(403, "") } else { pass(asked) }
    });
    home.write("v.yaml", naming(&[format!("{}/app:1", front.host)], &[]));
    home.ok("stowage bundle v.yaml").says("refuses to list referrers");
}

#[test]
fn the_policy_accepts_its_key_and_refuses_another_key_or_a_copied_signature() {
    for as_referrer in [false, true] {
        let (home, source) = (home_with_keys(), Registry::start());
        let [good, foreign, copied, bare] = [1, 2, 3, 4].map(|seed| Image::new(&[seed]));
        let names = [&good, &foreign, &copied, &bare].map(|image| source.put("team/app", image));
        sign(&home, "ours", &names[0], as_referrer);
        sign(&home, "theirs", &names[1], as_referrer);
        let tag = |image: &Image| {
            source.url(&format!(
                "team/app/manifests/{}{}",
                image.digest().replace(':', "-"),
                if as_referrer { "" } else { ".sig" }
            ))
        };
        let signature =
            Asked::new("GET", "").with("accept", &format!("{OCI_MANIFEST}, {OCI_INDEX}")).send(&tag(&good));
        let copy = Asked { body: signature.body.into(), ..Asked::new("PUT", "") }
            .with("content-type", &signature.headers["content-type"]);
        assert_eq!(copy.send(&tag(&copied)).status, 201);

        home.write("stowage.toml", format!("[policy.signatures]\n'{}/team' = 'ours.pub'\n", source.host));
        home.write("v.yaml", naming(&[names[0].clone(), source.put("team-b/free:1", &bare)], &[]));
        let report = home.ok("stowage bundle v.yaml --json").json();
        let assurances: Vec<_> =
            report["artifacts"].as_array().unwrap().iter().map(|it| it["assurance"].clone()).collect();
        assert_eq!(assurances, ["first_use", "signature"]);
        // A referrer that names another subject is none of this image's.
        let of_copy = if as_referrer { "it has none" } else { "it is of another image" };
        for (name, cause) in names[1..].iter().zip(["not by that key", of_copy, "it has none"]) {
            home.write("bad.yaml", naming(&[name], &[]));
            home.run("stowage bundle bad.yaml")
                .exits(1)
                .says(name)
                .says("the policy demands a signature")
                .says(cause);
            home.write("both.yaml", naming(&[&names[0], name], &[]));
            home.run("stowage bundle both.yaml --keep-going").exits(1);
        }
    }
}

#[test]
fn an_oci_chart_is_held_to_the_policy_and_keeps_its_signature() {
    let (home, source) = (home_with_keys(), Registry::start());
    home.sh(&format!("helm create app; echo '{{}}' > app/values.yaml; helm package app; helm push --plain-http app-0.1.0.tgz oci://{}", source.host));
    home.write("v.yaml", crate::helm::catalogue(&format!("oci://{}", source.host), &[("app", "0.1.0")]));
    home.write("stowage.toml", format!("[policy.signatures]\n'{}' = 'ours.pub'\n", source.host));
    home.run("stowage bundle v.yaml").exits(1).says("the policy demands a signature");
    sign(&home, "ours", &format!("{}/app:0.1.0", source.host), false);
    home.ok("stowage bundle v.yaml --naming flat");
    let served = home.serve("bundles/v.tar.zst");
    verify(&home, "ours", &format!("{}/app:0.1.0", served.host)).exits(0);
}
