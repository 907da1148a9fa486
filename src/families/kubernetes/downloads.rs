//! Finds what a manifest would download from outside the cluster.

use std::{net::Ipv4Addr, sync::LazyLock};

use regex::Regex;

const ARCHIVES: &[&str] = &[
    ".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".tar.zst", ".zip", ".jar", ".war", ".whl", ".deb",
    ".rpm", ".apk", ".iso", ".qcow2", ".img", ".wasm", ".git",
];

static URL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u:\b)(?:https?|ftp|git)://(?:[^/ \t"']*@)?([^/ \t"'?#:,;)\\]+)(:[0-9]+)?(/[^ \t"'?#,;|<>\\]*)?"#)
        .expect("a valid pattern")
});

static FETCHES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\b(curl|wget|git +clone|helm +repo +add|kubectl +(apply|create))[ \t]")
        .expect("a valid pattern")
});

static INSTALLS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\b(apk|apt|apt-get|dnf|microdnf|yum|zypper|pip3?|npm|gem)( +-[-a-z]+)* +(add|install) ")
        .expect("a valid pattern")
});

/// A message for each download. `is_command` is whether a container runs these lines.
pub(super) fn in_text<'a>(lines: impl Iterator<Item = &'a str>, is_command: bool) -> Vec<String> {
    let mut messages = Vec::new();
    let mut continues_fetch = false;
    for line in lines {
        if is_command && let Some(found) = INSTALLS.captures(line) {
            messages.push(format!("`{} {}` downloads packages at run time", &found[1], &found[3]));
        }
        if !line.contains("://") && !line.ends_with('\\') {
            continues_fetch = false;
            continue;
        }
        let fetch = if continues_fetch { Some(0) } else { FETCHES.find(line).map(|found| found.start()) };
        for url in URL.captures_iter(line) {
            let host = &url[1];
            let path = url.get(3).map_or("", |path| path.as_str());
            let file = path.trim_end_matches([')', '.']).rsplit('/').next().unwrap_or_default();
            let is_archive = ARCHIVES.iter().any(|end| file.ends_with(end));
            let is_fetched = fetch.is_some_and(|start| url.get(0).is_some_and(|url| url.start() >= start));
            if is_outside(host) && (is_archive || is_fetched) {
                // The end of any other path can be a token, as a webhook's is.
                let has_name =
                    is_archive || [".sh", ".yaml", ".yml", ".json"].iter().any(|end| file.ends_with(end));
                let what = if has_name { file } else { "something" };
                messages.push(format!("{what} is downloaded from {host} at run time"));
            }
        }
        continues_fetch = fetch.is_some() && line.ends_with('\\');
    }
    messages.dedup();
    messages
}

/// `SERVICE.NAMESPACE` has a dot too, so the last label must look like a public one.
fn is_outside(host: &str) -> bool {
    if let Ok(address) = host.parse::<Ipv4Addr>() {
        return !(address.is_private()
            || address.is_loopback()
            || address.is_link_local()
            || address.is_unspecified());
    }
    let Some((_, last)) = host.rsplit_once('.') else { return false };
    let public =
        ["com", "org", "net", "edu", "gov", "dev", "app", "info", "cloud", "tech", "tools", "xyz", "example"];
    let is_name = host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
    is_name && (public.contains(&last) || last.len() == 2 && !matches!(last, "ns" | "db"))
}
