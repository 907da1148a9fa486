//! Configuration that points a machine at the mirror, for workloads whose own references cannot be rewritten.
//! None of it falls back to the original host. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::{
    apt,
    catalog::Release,
    error::Result,
    layout::{self, Naming, Target},
};

/// Lists the images that `--discover` took, with their names at the mirror.
pub const DISCOVERED: &str = "discovered-images.tsv";

/// For each original registry, each repository's path at the target.
type Paths<'a> = BTreeMap<&'a str, BTreeMap<&'a str, String>>;

/// By path under the folder of rewritten documents.
pub fn files(release: &Release, target: &Target) -> Result<BTreeMap<String, String>> {
    let (lock, mut files) = (&release.lock, BTreeMap::new());
    let mut paths = Paths::new();
    for image in lock.images.keys() {
        let path = target.registry.path(&target.naming.repository(image));
        paths.entry(&image.registry).or_default().insert(&image.repository, path);
    }
    if !paths.is_empty() {
        files.extend(containerd(&paths, target));
        files.insert("node/registries.conf".to_owned(), registries_conf(&paths, target));
        files.insert("node/k3s/registries.yaml".to_owned(), k3s(&paths, target));
        let no_fallback =
            "# Goes in /etc/rancher/k3s/config.yaml.d/.\ndisable-default-registry-endpoint: true\n";
        files.insert("node/k3s/config.yaml.d/stowage.yaml".to_owned(), no_fallback.to_owned());
    }
    if let Some((pin, mirror)) = lock.apt.as_ref().zip(release.contents.apt.as_ref()) {
        let url = |id: Option<&str>, name: &str, archive: &crate::catalog::AptArchive| {
            target.url(&layout::apt_path(name, id.unwrap_or(&archive.id)))
        };
        files.insert(
            "stowage.sources".to_owned(),
            apt::sources_file(pin, mirror, |name, it| url(None, name, it))?,
        );
        files.insert("stowage.asc".to_owned(), mirror.public_key.clone());
        let following = apt::sources_file(pin, mirror, |name, it| url(Some("current"), name, it))?;
        files.insert("node/apt/stowage.sources".to_owned(), following);
    }
    if !release.contents.git.is_empty() {
        files.insert("node/gitconfig".to_owned(), gitconfig(release.contents.git.keys(), target)?);
    }
    let discovered = lock.images.iter().filter_map(|(image, pin)| {
        let chart = pin.discovered_in.as_ref()?;
        Some(format!("{image}\t{}\t{}\n", target.image(image, pin), chart.escape_debug()))
    });
    let discovered: String = discovered.collect();
    if !discovered.is_empty() {
        files.insert(DISCOVERED.to_owned(), format!("original\tmirror\tchart\n{discovered}"));
    }
    Ok(files)
}

/// A string that TOML and YAML both read as it is.
fn quoted(text: &str) -> Value {
    text.into()
}

/// containerd can only put a prefix before a repository's path, which flat names do not have.
fn containerd(paths: &Paths, target: &Target) -> Vec<(String, String)> {
    let hosts = paths.iter().filter(|_| target.naming != Naming::Flat).filter_map(|(host, repositories)| {
        let (original, path) = repositories.first_key_value()?;
        let url = format!("{}/v2/{}", target.registry.origin(), path.strip_suffix(original)?);
        let text = format!(
            "# Goes in /etc/containerd/certs.d/{host}/.\nserver = {}\ncapabilities = [\"pull\", \"resolve\"]\noverride_path = true\n\n[host]\n",
            quoted(url.trim_end_matches('/')),
        );
        Some((format!("node/containerd/{host}/hosts.toml"), text))
    });
    hosts.collect()
}

/// The last table of each host catches the names that were not mirrored.
fn registries_conf(paths: &Paths, target: &Target) -> String {
    let mut text = "# For CRI-O, Podman and skopeo. Goes in /etc/containers/registries.conf.d/.\n".to_owned();
    for (host, repositories) in paths {
        let own = repositories
            .iter()
            .map(|(name, path)| (format!("{host}/{name}"), format!("{}/{path}", target.registry.host)));
        let rest = ((*host).to_owned(), target.registry.name(&layout::repository_component(host)));
        for (prefix, location) in own.filter(|_| target.naming != Naming::Full).chain([rest]) {
            let (prefix, location, insecure) =
                (quoted(&prefix), quoted(&location), target.registry.plain_http);
            text +=
                &format!("\n[[registry]]\nprefix = {prefix}\nlocation = {location}\ninsecure = {insecure}\n");
        }
    }
    text
}

fn k3s(paths: &Paths, target: &Target) -> String {
    let mut text = "# Goes in /etc/rancher/k3s/.\nmirrors:\n".to_owned();
    for (host, repositories) in paths {
        text += &format!(
            "  {}:\n    endpoint: {}\n    rewrite:\n",
            quoted(host),
            json!([target.registry.origin()])
        );
        for (name, path) in repositories {
            text += &format!("      {}: {}\n", quoted(&format!("^{}$", regex::escape(name))), quoted(path));
        }
    }
    text
}

fn gitconfig<'a>(locations: impl Iterator<Item = &'a String>, target: &Target) -> Result<String> {
    let quoted =
        |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"));
    let mut text = "# Use with: git config --system include.path THIS-FILE\n".to_owned();
    for location in locations.map(|location| location.trim_end_matches('/')).collect::<BTreeSet<_>>() {
        text += &format!(
            "[url {}]\n\tinsteadOf = {}\n",
            quoted(&target.url(&layout::git_path(location))?),
            quoted(location)
        );
    }
    Ok(text)
}
