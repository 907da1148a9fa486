//! What the text of a name, or of a key, says about an image.

pub(crate) fn has_host(name: &str) -> bool {
    name.split_once('/').is_some_and(|(host, _)| host == "localhost" || host.contains(['.', ':']))
}

/// Whether a reference has its tag or its digest.
pub(crate) fn is_complete(name: &str) -> bool {
    name.rsplit('/').next().is_some_and(|last| last.contains(':'))
}

/// A git or chart repository has a `tag` too, and a disk image a `version`.
pub(crate) fn is_elsewhere(name: &str) -> bool {
    name.contains("://") || name.starts_with("git@") || name.starts_with('/')
}

pub(crate) fn is_image_key(key: &str) -> bool {
    key == "image" || ["Image", "_image", "-image"].iter().any(|suffix| key.ends_with(suffix))
}

/// Whether a key says how images are pulled, and not which.
pub(crate) fn is_setting(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    key.contains("pull") || key.ends_with("policy")
}

pub(crate) fn is_picture(text: &str) -> bool {
    [".png", ".jpg", ".jpeg", ".svg", ".gif", ".ico", ".webp"].iter().any(|end| text.ends_with(end))
}

/// OpenStack's policies say who may `add_image` in words that have the shape of `NAME:TAG`.
pub(crate) fn is_access_rule(text: &str) -> bool {
    let text = text.trim_start_matches(['(', ' ']);
    ["role:", "rule:", "is_admin:"].iter().any(|start| text.starts_with(start))
}
