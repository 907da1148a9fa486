//! What is installed on the hosts themselves: by MAAS for a Drydock profile, by a boot action, and by Divingbell.

use super::apt;
use crate::{
    base::Cause,
    families::{reading::Reader, writing::Unlisted},
    kinds::Want,
    text::yaml::Cursor,
};

/// What debootstrap would install. MAAS starts from a disk image, whose packages need these at matching versions.
const BASE_PATTERNS: [&str; 3] = ["?essential", "?priority(required)", "?priority(important)"];

/// What MAAS, curtin and cloud-init install while they commission and deploy a machine. Which of them depends on
/// the release and the hardware, so each is taken if the archive has it.
const BASE_PACKAGES: [&str; 34] = [
    "amd64-microcode",
    "bcache-tools",
    "bridge-utils",
    "btrfs-progs",
    "btrfs-tools",
    "cloud-init",
    "curl",
    "dosfstools",
    "e2fsprogs",
    "efibootmgr",
    "freeipmi-tools",
    "grub-efi-amd64",
    "grub-efi-amd64-signed",
    "grub-efi-arm64",
    "grub-efi-arm64-signed",
    "grub-pc",
    "ifenslave",
    "intel-microcode",
    "ipmitool",
    "jq",
    "lldpd",
    "lshw",
    "lvm2",
    "mdadm",
    "multipath-tools-boot",
    "netplan.io",
    "open-iscsi",
    "openssh-server",
    "python3-yaml",
    "shim-signed",
    "smartmontools",
    "sshpass",
    "vlan",
    "xfsprogs",
];

fn package(reader: &mut Reader, at: &Cursor, argument: &str) {
    match argument.parse() {
        Ok(want) => drop(reader.add(at, Want::Package(want), Unlisted)),
        Err(error) => reader.report(at, error.into()),
    }
}

/// A `HostProfile`, or a `BaremetalNode`, which may override it.
pub(super) fn profile(reader: &mut Reader, data: &Cursor) {
    let Some(platform) = data.at("platform") else { return };
    // With no archive in the documents, MAAS keeps its own, and nothing of Stowage's is in its way.
    let is_repointed = !reader.findings.declared.apt.archives.is_empty();
    let named = platform.at("kernel_params").and_then(|parameters| parameters.at("kernel_package"));
    if let Some(at) = named.filter(|at| !at.is_null()) {
        if let Some(name) = reader.text(&at) {
            package(reader, &at, &name);
        }
    } else if let Some(at) = platform.at("kernel").filter(|at| is_repointed && !at.is_null())
        && let Some(kernel) = reader.text(&at)
    {
        match kernel_package(&kernel) {
            Some(name) => package(reader, &at, &name),
            None => {
                let message =
                    format!("the package of the kernel {kernel} is not known, so it is not carried");
                reader.doubt(&at, Cause::NotCarried, message, "name it in kernel_params.kernel_package");
            }
        }
    }
    if let Some(at) = platform.at("image").filter(|at| is_repointed && !at.is_null())
        && reader.text(&at).is_some()
    {
        BASE_PATTERNS.iter().for_each(|pattern| package(reader, &at, pattern));
        BASE_PACKAGES.iter().for_each(|name| package(reader, &at, &format!("?exact-name({name})")));
    }
}

/// The package for one of MAAS's kernels, such as `ga-22.04` or `hwe-22.04-lowlatency-edge`.
fn kernel_package(kernel: &str) -> Option<String> {
    let edge = if kernel.ends_with("-edge") { "-edge" } else { "" };
    let mut parts = kernel.trim_end_matches("-edge").splitn(3, '-');
    let (series, release, flavour) = (parts.next()?, parts.next()?, parts.next().unwrap_or("generic"));
    match series {
        "ga" => Some(format!("linux-{flavour}")),
        "hwe" if release.contains('.') => Some(format!("linux-{flavour}-hwe-{release}{edge}")),
        _ => None,
    }
}

pub(super) fn boot_action(reader: &mut Reader, data: &Cursor) {
    for asset in data.each_at("assets") {
        let is_package_list = asset.text_at("type") == Some("pkg_list");
        let Some(location) = asset.at("location").filter(|at| at.text().is_some_and(|text| !text.is_empty()))
        else {
            for entry in asset.each_at("data").iter().filter(|_| is_package_list) {
                match reader.optional_text(Some(entry)) {
                    Some(Some(version)) => package(reader, entry, &format!("{}={version}", entry.key())),
                    Some(None) => package(reader, entry, entry.key()),
                    None => {}
                }
            }
            continue;
        };
        let url = location.text().unwrap_or_default();
        // Other schemes, such as `promenade+http`, are the site's own services.
        if !url.starts_with("http://") && !url.starts_with("https://") {
            continue;
        }
        if url.contains("{{") || url.contains("{%") {
            let message = "this address is completed for each node, so it is not carried";
            reader.doubt(&location, Cause::NotCarried, message, "serve it inside the gap yourself");
        } else if reader.file(&location).is_some() && is_package_list {
            let message = "the list is carried, but not the packages that it names";
            reader.doubt(&location, Cause::Unread, message, "write the list under `data`");
        }
    }
}

/// An Armada chart, if it is Divingbell's.
pub(super) fn divingbell(reader: &mut Reader, chart: &Cursor) {
    let subpath = chart.get("source").and_then(|source| source.text_at("subpath"));
    if ![chart.text_at("chart_name"), subpath].iter().flatten().any(|name| name.contains("divingbell")) {
        return;
    }
    let Some(conf) = chart.at("values").and_then(|values| values.at("conf")) else { return };
    let overrides = conf.at("overrides").and_then(|overrides| overrides.at("divingbell_apt"));
    let by_host =
        overrides.iter().flat_map(Cursor::each).flat_map(|list| list.each()).filter_map(|it| it.at("conf"));
    for section in std::iter::once(conf.clone()).chain(by_host).filter_map(|conf| conf.at("apt")) {
        for entry in section.each_at("repositories").iter().filter(|entry| entry.get("url").is_some()) {
            apt::repository(reader, entry);
        }
        // A list of packages, or a map of such lists.
        for item in section.each_at("packages") {
            for entry in if item.list().is_some() { item.each() } else { vec![item] } {
                divingbell_package(reader, &entry);
            }
        }
        if let Some(at) = section.at("upgrade").filter(|at| at.text() == Some("true"))
            && reader.text(&at).is_some()
        {
            package(reader, &at, "?installed");
        }
    }
}

fn divingbell_package(reader: &mut Reader, entry: &Cursor) -> Option<()> {
    let at = entry.at("name")?;
    let name = reader.text(&at)?;
    let argument = match (reader.optional(entry, "version")?, reader.optional(entry, "repo")?) {
        (Some(version), _) => format!("{name}={version}"),
        (None, Some(suite)) => format!("{name}/{suite}"),
        (None, None) => name,
    };
    package(reader, &at, &argument);
    Some(())
}
