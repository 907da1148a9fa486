//! Tokens in a URL's query. They are used to fetch, and are no part of an artifact's name.

use std::{collections::BTreeMap, fmt, ops::Range};

use percent_encoding::percent_decode_str;

use super::Place;

/// The parameters that are credentials, spelled as `plain_name` gives them.
const TOKEN_NAMES: [&str; 20] = [
    "sig",
    "authparam",
    "authcode",
    "accesscode",
    "downloadkey",
    "auth",
    "authorization",
    "authkey",
    "jwt",
    "hmac",
    "pass",
    "pwd",
    "hdnts",
    "hdnea",
    "licensekey",
    "subscriptionkey",
    "privatekey",
    "rlkey",
    "tempauth",
    "xjfrogartapi",
];
const TOKEN_ENDINGS: [&str; 10] = [
    "token",
    "signature",
    "credential",
    "apikey",
    "accesskey",
    "accesskeyid",
    "secretkey",
    "secret",
    "password",
    "passwd",
];

/// These hold a credential at one server, and choose the file at the next, so the value decides.
const AMBIGUOUS_ENDINGS: [&str; 7] = ["key", "code", "license", "licence", "ticket", "session", "sessionid"];

/// What a signature covers and is renewed with, by the signature's own parameter. A `*` stands for any ending.
const COMPANIONS: [(&str, &[&str]); 6] = [
    ("xamzsignature", &["xamz*"]),
    ("xgoogsignature", &["xgoog*"]),
    ("xosssignature", &["xoss*"]),
    // CloudFront, and the older links of S3 and Google Cloud Storage.
    ("signature", &["expires", "policy", "keypairid", "keyname", "googleaccessid"]),
    // Azure's shared access signatures.
    (
        "sig",
        &[
            "sv", "ss", "srt", "sr", "sp", "st", "se", "sip", "spr", "si", "sdd", "ses", "skoid", "sktid",
            "skt", "ske", "sks", "skv", "saoid", "suoid", "scid",
        ],
    ),
    // OpenStack Swift.
    ("tempurlsig", &["tempurl*"]),
];

/// A URL with its tokens. It has no printed form.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SecretUrl(String);

/// By a URL without its tokens: each way in which the documents write it, and the first place where they do.
pub(crate) type Links = BTreeMap<String, BTreeMap<SecretUrl, Place>>;

impl SecretUrl {
    pub fn new(url: String) -> Self {
        Self(url)
    }

    /// For the request alone.
    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// The tokens themselves, so that they can be known where they stand alone.
    pub fn tokens(&self) -> impl Iterator<Item = &str> {
        Self::find_tokens(&self.0).into_iter().map(|span| &self.0[span])
    }

    /// Where the tokens are in any text that may hold URLs.
    pub fn find_tokens(text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        let mut done = 0;
        for mark in memchr::memchr2_iter(b'?', b'&', text.as_bytes()) {
            let rest = &text[mark + 1..];
            let rest = rest.strip_prefix("amp;").unwrap_or(rest);
            let after = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_-.%".contains(c));
            let Some(value) = after.strip_prefix('=').filter(|_| mark >= done) else { continue };
            let name = plain_name(&rest[..rest.len() - after.len()]);
            let is_end = |c: char| c.is_whitespace() || "&#\"'<>\\".contains(c);
            let start = text.len() - value.len();
            // Another parameter's value may be a URL with a token of its own.
            let may_nest = !is_token_name(&name);
            let length = value.find(|c| is_end(c) || may_nest && c == '?').unwrap_or(value.len());
            done = start + length;
            if length > 0 && is_token(&name, &value[..length]) {
                found.push(start..done);
            }
        }
        found
    }
}

impl fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&without_tokens(&self.0))
    }
}

/// The URL without the parameters of its query that are credentials, or that change with one.
pub(crate) fn without_tokens(url: &str) -> String {
    let (before, fragment) = url.split_at(url.find('#').unwrap_or(url.len()));
    let Some((address, query)) = before.split_once('?') else { return url.to_owned() };
    let mut parameters = Vec::new();
    for pair in query.split('&') {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        parameters.push((pair, plain_name(name), value));
    }
    let mut companions: Vec<&str> = Vec::new();
    for (signature, names) in COMPANIONS {
        if parameters.iter().any(|(_, name, _)| name == signature) {
            companions.extend(names);
        }
    }
    let mut kept = Vec::new();
    for (pair, name, value) in &parameters {
        let is_companion = companions.iter().any(|companion| match companion.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == companion,
        });
        if !is_companion && !is_token(name, value) {
            kept.push(*pair);
        }
    }
    if kept.is_empty() {
        format!("{address}{fragment}")
    } else {
        format!("{address}?{}{fragment}", kept.join("&"))
    }
}

/// Whether what stands before the host is more than an account's name. Some hosts take a token in the name's place,
/// so a name must be too short for one, be plain words, or stand in the path too, as Azure DevOps writes it.
pub(crate) fn has_secret_user(url: &str) -> bool {
    const SHORTEST_TOKEN: usize = 20;
    let Some((scheme, rest)) = url.split_once("://") else { return false };
    let mut parts = rest.split('/');
    let Some((user, _)) = parts.next().and_then(|authority| authority.rsplit_once('@')) else { return false };
    let is_words = percent_decode_str(user).all(|byte| byte.is_ascii_lowercase() || b".-_@".contains(&byte));
    let is_name = scheme == "ssh" || user.len() < SHORTEST_TOKEN || is_words || parts.next() == Some(user);
    user.contains(':') || !is_name
}

/// Decoded, in lower case and without punctuation, so that `API-Key` and `api_key` are one name.
fn plain_name(name: &str) -> String {
    let letters = percent_decode_str(name).filter(u8::is_ascii_alphanumeric);
    letters.map(|letter| char::from(letter.to_ascii_lowercase())).collect()
}

fn is_token_name(name: &str) -> bool {
    TOKEN_NAMES.contains(&name) || name == "tempurlsig" || TOKEN_ENDINGS.iter().any(|end| name.ends_with(end))
}

fn is_token(name: &str, value: &str) -> bool {
    // Such a parameter chooses what is downloaded, so two files may differ in it alone.
    if ["", "true", "false", "0", "1"].contains(&value) || name.ends_with("pagetoken") {
        return false;
    }
    let is_ambiguous = AMBIGUOUS_ENDINGS.iter().any(|ending| name.ends_with(ending));
    // A carried copy has the stand-in where the token was.
    is_token_name(name) || is_ambiguous && (value == "withheld" || !reads_as_choice(value))
}

/// Such as `en-US`, `linux-amd64` or `builds/4f2a9c1/Tool.zip`.
fn reads_as_choice(value: &str) -> bool {
    let value = percent_decode_str(value).decode_utf8_lossy();
    let is_extension = |text: &str| {
        text.len() <= 6 && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
    };
    let is_word = |word: &str| {
        let letters = word.trim_end_matches(|c: char| c.is_ascii_digit());
        letters.len() <= 12 && word.len() - letters.len() <= 3 && letters.chars().all(char::is_lowercase)
    };
    value.len() < 6
        || value.rsplit_once('.').is_some_and(|(_, extension)| is_extension(extension))
        || value.split(['-', '_', '.', '/']).all(is_word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_only_what_chooses_the_file() {
        for (query, kept) in [
            ("?ref=main&PRIVATE_TOKEN=t0", "?ref=main"),
            ("?job_token=t0#part", "#part"),
            ("?api%5Fkey=t0&apiKey=t0&X-JFrog-Art-Api=t0", ""),
            (
                "?versionId=3&X-Amz-Date=2&X-Amz-Expires=9&X-Amz-Credential=t0&X-Amz-Signature=t0",
                "?versionId=3",
            ),
            ("?generation=3&x-goog-date=2&x-goog-signature=t0", "?generation=3"),
            ("?AWSAccessKeyId=t0&Expires=9&Signature=t0", ""),
            ("?Policy=p&Key-Pair-Id=k&Signature=t0", ""),
            ("?snapshot=3&sv=2&se=9&sp=r&sig=t0", "?snapshot=3"),
            ("?temp_url_sig=t0&temp_url_expires=9", ""),
            ("?se=9&expires=9&key=a.tgz&signature=", "?se=9&key=a.tgz&signature="),
            ("?key=t0XyZ9q&code=t0XyZ9q==&download_key=t0&license=t0AB-12CD&AuthParam=t0", ""),
            ("?key=4f2a9c1/A.zip&code=en-US&license=mit", "?key=4f2a9c1/A.zip&code=en-US&license=mit"),
            ("?key=linux-amd64&code=t0XyZ9q", "?key=linux-amd64"),
            ("?sp=1&expires=9&auth=false", "?sp=1&expires=9&auth=false"),
        ] {
            let url = format!("https://h.example/f{query}");
            assert_eq!(without_tokens(&url), format!("https://h.example/f{kept}"));
            assert_eq!(SecretUrl::new(url).tokens().count(), query.matches("t0").count(), "{query}");
        }
    }
}
