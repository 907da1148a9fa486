//! Whether one word is an image, judged by its shape and by the key or option that it stands under.

use crate::{
    families::reading::images::{has_host, is_access_rule, is_complete, is_picture},
    oci::ImageRef,
    text::secrets::names,
};

/// What a key, a variable's name or an option says about its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Label {
    /// Such as `DB_PASSWORD`. A password can have any shape, and must never be asked of a registry.
    Secret,
    None,
    /// Such as `RELATED_IMAGE_PROXY`.
    MentionsImage,
    /// Such as `--helper-image`.
    NamesImage,
    /// `image` itself.
    Image,
}

impl Label {
    pub(super) fn of(key: &str) -> Self {
        let is_secret = matches!(names::suspicion(key), names::Suspicion::Sure(_));
        let key = key.trim_start_matches('-').trim_end_matches(':').to_ascii_lowercase();
        let ends = ["image", "images", "img", "imagename", "image_name", "image-name", "imageref"];
        let is_setting = ["pull", "policy", "secret"].iter().any(|word| key.contains(word));
        if key == "image" {
            Self::Image
        } else if ends.iter().any(|end| key.ends_with(end)) {
            Self::NamesImage
        } else if is_secret {
            Self::Secret
        } else if key.contains("image") && !is_setting {
            Self::MentionsImage
        } else {
            Self::None
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Image,
    /// It has the shape of an image, and nothing else says that it is one.
    Likely,
    /// It may be an image, or something else of that shape.
    Unclear,
    /// A name to which a program may add a tag.
    Untagged,
    /// One plain word under an image's key.
    Bare,
    Other,
}

pub(super) fn judge(word: &str, label: Label) -> Verdict {
    if label == Label::None && !word.contains(':') || is_picture(word) || is_access_rule(word) {
        return Verdict::Other;
    }
    let Ok(image) = word.parse::<ImageRef>() else { return Verdict::Other };
    let name = word.split([':', '@']).next().unwrap_or_default();
    // A rendering with a stand-in for a value must give the sightings that the real one gives.
    let is_stand_in = name.ends_with(".invalid");
    if !is_complete(word) {
        return match label {
            Label::NamesImage | Label::Image if is_stand_in && !word.contains('/') => Verdict::Image,
            Label::NamesImage | Label::Image if word.contains('/') => Verdict::Untagged,
            Label::NamesImage | Label::Image if is_plain_name(word) => Verdict::Bare,
            Label::MentionsImage if has_host(word) && is_registry(&image.registry) => Verdict::Untagged,
            _ => Verdict::Other,
        };
    }
    let tag = image.tag.as_deref().unwrap_or_default();
    if image.digest.is_some() {
        Verdict::Image
    } else if has_host(word) {
        let is_taint = ["NoSchedule", "NoExecute"].iter().any(|effect| tag.ends_with(effect));
        // `team.example/tier:gold` is a label and its value.
        let may_be_label = !is_release_tag(tag);
        match label {
            Label::NamesImage | Label::Image => Verdict::Image,
            _ if is_taint
                || !is_registry(&image.registry)
                || !image.repository.contains(char::is_alphabetic) =>
            {
                Verdict::Other
            }
            Label::None if may_be_label => Verdict::Unclear,
            _ => Verdict::Image,
        }
    } else if word.contains('/') {
        match label {
            Label::None if is_port(tag) || !is_release_tag(tag) || !name.contains(char::is_alphabetic) => {
                Verdict::Other
            }
            Label::None => Verdict::Likely,
            _ => Verdict::Image,
        }
    } else {
        let is_release = is_version(tag) && !is_port(tag);
        let is_address = name.contains('.') || name == "localhost";
        match label {
            _ if is_stand_in && is_release => Verdict::Image,
            Label::Image if !is_address => Verdict::Image,
            Label::NamesImage if is_release && !is_address => Verdict::Image,
            Label::MentionsImage if is_release && !is_address => Verdict::Likely,
            _ => Verdict::Other,
        }
    }
}

/// False for the domains of labels and API groups, for code hosts, and for a file's or a number's dots.
pub(super) fn is_registry(host: &str) -> bool {
    let (name, port) = host.split_once(':').map_or((host, None), |(name, port)| (name, Some(port)));
    let is_under =
        |domain: &str| name.strip_suffix(domain).is_some_and(|it| it.is_empty() || it.ends_with(['.', '-']));
    if ["kubernetes.io", "k8s.io"].into_iter().any(is_under) {
        return name.contains("registry");
    }
    let last = name.rsplit('.').next().unwrap_or_default();
    let is_code = ["github.com", "gitlab.com", "golang.org"].contains(&name);
    let is_folder = last == "d" || last.contains(|c: char| c.is_ascii_digit()) && port.is_none();
    !is_code && (!is_folder || name.parse::<std::net::Ipv4Addr>().is_ok())
}

fn is_version(tag: &str) -> bool {
    let moving = ["latest", "stable", "main", "master", "edge", "nightly", "alpine", "slim"];
    tag.contains(|c: char| c.is_ascii_digit()) || moving.iter().any(|name| tag.ends_with(name))
}

/// Whether it can hardly be anything but a tag. `DOMAIN/USER:PASSWORD` has the shape of an image too.
fn is_release_tag(tag: &str) -> bool {
    let is_lower_case = !tag.contains(|c: char| c.is_ascii_uppercase()) || tag.starts_with("RELEASE.");
    let is_number = |part: &str| part.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
    let has_no_digit = !tag.contains(|c: char| c.is_ascii_digit());
    is_lower_case && is_version(tag) && (has_no_digit || tag.split(['-', '_', '.']).any(is_number))
}

fn is_plain_name(word: &str) -> bool {
    let settings = ["true", "false", "yes", "null", "nil", "none", "auto", "default", "url", "string"];
    word.len() > 2
        && word.starts_with(|c: char| c.is_ascii_lowercase())
        && !word.contains('.')
        && !settings.contains(&word)
}

/// As in `NAMESPACE/SERVICE:PORT`. Major versions are smaller than the ports in common use.
fn is_port(tag: &str) -> bool {
    tag.parse::<u16>().is_ok_and(|number| number >= 53 || number == 22)
}
