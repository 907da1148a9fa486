//! Configuration for container runtimes. It sends original names to the mirror, and lets the mirror's own name,
//! which rewritten documents use, be pulled over plain HTTP.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    kinds::target::Target,
    oci::{ImageRef, Naming, repository_component},
};

/// Before version 2, containerd replaces a plug-in's whole table with an imported one, so this is no drop-in.
const CONTAINERD_CONFIG: &str = r#"# Add this to /etc/containerd/config.toml, remove any `registry.mirrors` tables there, and restart containerd.
# Without it, what Kubernetes pulls ignores every hosts.toml.
# In a file with `version = 3`, the table is [plugins."io.containerd.cri.v1.images".registry].
[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "/etc/containerd/certs.d"
"#;

const DOCKER_HUB: &str = "docker.io";

const K3S_CONFIG: &str =
    "# Goes in /etc/rancher/k3s/config.yaml.d/.\ndisable-default-registry-endpoint: true\n";

/// For each original registry, each repository's path at the target.
type Paths<'a> = BTreeMap<&'a str, BTreeMap<&'a str, String>>;

/// By path under the folder of rewritten documents.
pub(crate) fn files<'a>(
    images: impl Iterator<Item = &'a ImageRef>,
    target: &Target,
) -> BTreeMap<String, String> {
    let mut paths = Paths::new();
    for image in images {
        let path = target.registry.path(&target.naming.repository(image));
        paths.entry(&image.registry).or_default().insert(&image.repository, path);
    }
    let mut files = BTreeMap::new();
    if paths.is_empty() {
        return files;
    }
    for (host, settings) in containerd_hosts(&paths, target) {
        let text = format!("# Goes in /etc/containerd/certs.d/{host}/.\n{settings}");
        files.insert(format!("node/containerd/{host}/hosts.toml"), text);
    }
    if !files.is_empty() {
        files.insert("node/containerd-config.toml".to_owned(), CONTAINERD_CONFIG.to_owned());
    }
    files.insert("node/registries.conf".to_owned(), registries_conf(&paths, target));
    files.insert("node/k3s/registries.yaml".to_owned(), k3s(&paths, target));
    files.insert("node/k3s/config.yaml.d/stowage.yaml".to_owned(), K3S_CONFIG.to_owned());
    files.extend(dockerd(&paths, target));
    files
}

/// dockerd takes a mirror for Docker Hub alone, and asks it for an image's bare path. JSON has no comments, so a
/// second file says what that leaves out.
fn dockerd(paths: &Paths, target: &Target) -> Vec<(String, String)> {
    let mirror = &target.registry;
    let has_bare_paths = target.naming == Naming::Strip && mirror.path("a") == "a";
    let mirrors_hub = paths.contains_key(DOCKER_HUB) && (has_bare_paths || target.naming == Naming::Full);
    let mut settings = serde_json::Map::new();
    if mirrors_hub {
        settings.insert("registry-mirrors".to_owned(), json!([mirror.origin()]));
    }
    if mirror.plain_http {
        settings.insert("insecure-registries".to_owned(), json!([mirror.host]));
    }

    let mut notes = if settings.is_empty() {
        "dockerd needs no settings to pull the rewritten names.\n".to_owned()
    } else {
        "Add the keys of daemon.json to /etc/docker/daemon.json, and restart dockerd.\n".to_owned()
    };
    if mirrors_hub {
        notes += "\ndockerd asks the mirror for Docker Hub's images, and Docker Hub itself for any that the mirror lacks.\n";
    }
    if mirrors_hub && !has_bare_paths {
        notes += "It asks by the bare path, such as library/postgres. `stowage serve` answers that. Another registry does\n";
        notes += "only if it was filled with --naming strip, at an address with no path.\n";
    }
    let unreached: Vec<_> = paths.keys().filter(|host| !mirrors_hub || **host != DOCKER_HUB).collect();
    if !unreached.is_empty() {
        notes += "\ndockerd cannot be sent to this mirror for original names on these hosts. Use the rewritten names.\n";
        notes.extend(unreached.iter().map(|host| format!("  {host}\n")));
    }

    let mut files = vec![("node/docker/README.txt".to_owned(), notes)];
    if !settings.is_empty() {
        files.push(("node/docker/daemon.json".to_owned(), format!("{:#}\n", Value::from(settings))));
    }
    files
}

/// A string that TOML and YAML both read as it is.
fn quoted(text: &str) -> Value {
    text.into()
}

/// The `hosts.toml` of each host. containerd 1.6 refuses one that has no `host` table.
fn containerd_hosts<'a>(paths: &Paths<'a>, target: &'a Target) -> BTreeMap<&'a str, String> {
    const PREFIXED: &str = "capabilities = [\"pull\", \"resolve\"]\noverride_path = true\n";
    let mirror = &target.registry;
    let own = format!("server = {}\n", quoted(&mirror.origin()));
    let mut hosts = BTreeMap::new();
    if mirror.plain_http {
        hosts.insert(&mirror.host[..], format!("{own}\n[host]\n"));
    }
    // containerd can only put a prefix before a repository's path, which flat names do not have.
    if target.naming == Naming::Flat {
        return hosts;
    }
    for (&host, repositories) in paths {
        let first = repositories.first_key_value();
        let Some(prefix) = first.and_then(|(original, path)| path.strip_suffix(original)) else { continue };
        let url = quoted(format!("{}/v2/{prefix}", mirror.origin()).trim_end_matches('/'));
        // On the mirror's own host a name may be original or rewritten, so both ways are tried.
        let settings = if host == mirror.host {
            format!("{own}\n[host.{url}]\n{PREFIXED}")
        } else {
            format!("server = {url}\n{PREFIXED}\n[host]\n")
        };
        hosts.insert(host, settings);
    }
    hosts
}

/// The longest prefix wins, so a host's own table catches the names that were not mirrored.
fn registries_conf(paths: &Paths, target: &Target) -> String {
    let mirror = &target.registry;
    let mut locations = BTreeMap::new();
    let mut needs_own_name = mirror.plain_http;
    for (&host, repositories) in paths {
        // A host's table matches it on every port.
        let catches_mirror = mirror.host == host || mirror.host.starts_with(&format!("{host}:"));
        needs_own_name |= catches_mirror;
        locations.insert(host.to_owned(), mirror.name(&repository_component(host)));
        if target.naming != Naming::Full || catches_mirror {
            for (name, path) in repositories {
                locations.insert(format!("{host}/{name}"), format!("{}/{path}", mirror.host));
            }
        }
    }
    if needs_own_name {
        let own = mirror.name("").trim_end_matches('/').to_owned();
        locations.insert(own.clone(), own);
    }
    let mut text = "# For CRI-O, Podman and skopeo. Goes in /etc/containers/registries.conf.d/.\n".to_owned();
    for (prefix, location) in locations {
        text += &format!(
            "\n[[registry]]\nprefix = {}\nlocation = {}\ninsecure = {}\n",
            quoted(&prefix),
            quoted(&location),
            mirror.plain_http
        );
    }
    text
}

fn k3s(paths: &Paths, target: &Target) -> String {
    let mirror = &target.registry;
    let entry = |host| format!("  {}:\n    endpoint: {}\n", quoted(host), json!([mirror.origin()]));
    let mut text = "# Goes in /etc/rancher/k3s/.\nmirrors:\n".to_owned();
    for (host, repositories) in paths {
        text += &entry(host);
        text += "    rewrite:\n";
        for (name, path) in repositories {
            // k3s pastes the pattern between TOML's double quotes, where a backslash would break the file.
            // Of the characters in a repository's name, only the dot means anything in a pattern.
            let pattern = format!("^{}$", name.replace('.', "[.]"));
            text += &format!("      {}: {}\n", quoted(&pattern), quoted(path));
        }
    }
    if mirror.plain_http && !paths.contains_key(&mirror.host[..]) {
        text += &entry(&mirror.host);
    }
    text
}
