//! Tells a secret from the name of one, by a key and its value together.

use std::{ops::Range, sync::LazyLock};

use base64::{Engine, engine::general_purpose::STANDARD};
use regex::Regex;

use super::{Omission, STAND_IN};

/// What a key says of its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Suspicion {
    Nothing,
    /// As `key`: a secret only if the value looks generated.
    Weak,
    /// As `tlsSecret`: a secret unless the value reads as the name of a Kubernetes object.
    Ambiguous,
    Sure(Omission),
}

/// Every key that raises any suspicion has one of these in it.
pub(crate) const HINTS: &str = "pass|pw|secret|token|key|cred|auth|cookie|salt|pepper|psk";

const PASSWORDS: &str = "pass pw pwd passcode rootpw bindpw dbpass adminpass userpass requirepass masterauth \
                         storepass keypass sshpass";
const TOKENS: &str = "authorization psk pepper apikey accesskey accountkey authkey licensekey masterkey";
/// The words that make a `key`, and those that make a `secret`, a credential.
const KEYS: &str = "api access account admin app application auth crypt encrypt encryption fernet gossip hmac \
                    integration jwt license licence master routing session shared sign signing subscription unseal";
const SECRETS: &str =
    "api app application client consumer cookie csrf hmac jwt session shared signing webhook";
/// Last words that say only how a value is written. Digits are no part of a word, so `b64` is `b`.
const FORMS: &str = "value b base hash hashed data plain plaintext string pem hex";
/// Last words of the keys that describe a credential, beside it.
const DESCRIPTIONS: &str = "name names user username login id type kind path file dir url host port key ref \
                            description namespace enabled create source provider method format length mode \
                            email server registry expiration ttl driver protocol input property region";

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// The words of `rootPassword`, `ROOT_PASSWORD` or `root.password`, in lower case.
fn words(key: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for letter in key.chars() {
        if letter.is_ascii_uppercase() && previous.is_ascii_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
        previous = letter;
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

pub(crate) fn has_hint(text: &str) -> bool {
    static HINT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("(?i-u){HINTS}")).expect("a valid pattern"));
    HINT.is_match(text)
}

pub(crate) fn suspicion(key: &str) -> Suspicion {
    if !has_hint(key) {
        return Suspicion::Nothing;
    }
    let mut words = words(key);
    while words.len() > 1 && words.last().is_some_and(|word| is_among(FORMS, word)) {
        words.pop();
    }
    let Some((last, others)) = words.split_last() else { return Suspicion::Nothing };
    let before = others.last().map_or("", String::as_str);
    if words.iter().any(|word| is_among("existing public pub", word)) || matches!(key, "PWD" | "OLDPWD") {
        return Suspicion::Nothing;
    }
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| last.ends_with(ending));
    // Charts name their Secrets in camel case. Programs read their settings in other cases.
    let is_setting = key.contains('_') || !key.contains(char::is_lowercase);
    if ends_with(&["password", "passwd", "passphrase"]) || is_among(PASSWORDS, last) && before != "proxy" {
        Suspicion::Sure(Omission::Password)
    } else if ends_with(&["privatekey", "privkey"]) || last == "key" && is_among("private priv", before) {
        Suspicion::Sure(Omission::PrivateKey)
    } else if ends_with(&["token", "apikey"])
        || is_among(TOKENS, last)
        || last == "key" && is_among(KEYS, before)
        || last == "secret" && is_among(SECRETS, before)
        || last == "cookie" && is_among("erlang erl", before)
    {
        Suspicion::Sure(Omission::Token)
    } else if ends_with(&["secret", "secretkey"]) || last == "key" && before == "secret" {
        let is_name = others.iter().any(|word| is_among("tls pull cert certificate ca", word));
        if is_setting && !is_name { Suspicion::Sure(Omission::Token) } else { Suspicion::Ambiguous }
    } else if is_among("credential credentials creds salt", last) {
        Suspicion::Ambiguous
    } else if ends_with(&["key"]) || is_among("keys keyring auth cookie pass", last) {
        Suspicion::Weak
    } else {
        Suspicion::Nothing
    }
}

/// What a key such as `passwords` says of each value under it.
pub(crate) fn suspicion_of_members(key: &str) -> Suspicion {
    match key.strip_suffix(['s', 'S']).map(suspicion) {
        Some(Suspicion::Ambiguous) if !key.eq_ignore_ascii_case("secrets") && key.ends_with("ecrets") => {
            Suspicion::Nothing
        }
        Some(suspicion) => suspicion,
        None => Suspicion::Nothing,
    }
}

/// Whether a key holds the value that its parent names, as in `password: {value: ...}`.
pub(crate) fn is_holder(key: &str) -> bool {
    is_among("value default data plain content", key)
}

pub(crate) fn is_description(key: &str) -> bool {
    words(key).last().is_some_and(|word| is_among(DESCRIPTIONS, word))
}

/// Of a member's own key, its parent's and the `name` beside it, the one that says most about its value.
pub(crate) fn telling_key<'a>(parent: &'a str, key: &'a str, name: Option<&'a str>) -> &'a str {
    if is_holder(key) {
        name.unwrap_or(parent)
    } else if suspicion(key) == Suspicion::Nothing
        && suspicion_of_members(parent) != Suspicion::Nothing
        && !is_description(key)
    {
        &parent[..parent.len() - 1]
    } else {
        key
    }
}

/// Whether the values under a key point at secrets, as in `secretKeys: {password: admin-password}`.
pub(crate) fn holds_names(key: &str) -> bool {
    let endings = ["Ref", "Mapping", "secretKeys", "SecretKeys", "elector", "abels"];
    key.starts_with("existing") || endings.iter().any(|ending| key.ends_with(ending))
}

/// The parts of `value` that are secret, given what its key suggests.
pub(crate) fn judge(suspicion: Suspicion, value: &str) -> Vec<(Range<usize>, Omission)> {
    let omission = match suspicion {
        Suspicion::Nothing => return Vec::new(),
        Suspicion::Sure(omission) => omission,
        Suspicion::Weak | Suspicion::Ambiguous => Omission::Token,
    };
    let mut parts = literals(value);
    parts.retain(|part| {
        let text = &value[part.clone()];
        let is_short_number = text.len() < 6 && text.bytes().all(|byte| byte.is_ascii_digit());
        let is_likely = match suspicion {
            Suspicion::Weak => looks_generated(text) || is_login(text),
            Suspicion::Ambiguous => !reads_as_name(text) && !is_short_number && !text.contains('\n'),
            _ => omission == Omission::Password || !is_short_number,
        };
        is_likely && !is_harmless(text)
    });
    parts.into_iter().map(|part| (part, omission)).collect()
}

/// The whole value or, where it has placeholders, the texts that it may come out as.
fn literals(value: &str) -> Vec<Range<usize>> {
    static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\{\{(?s:.*)\}\}|\{%(?s:.*)%\}|\$\{[A-Za-z_].*\}|\$\(.+\)|%\(.+\)s|\u{e000}")
            .expect("a valid pattern")
    });
    static LITERAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"\$\{[A-Za-z0-9_]+:?[-=]([^${}]+)\}|(?:default[( ]|\{\{-?| or | else ) *(?:"([^"{}]+)"|'([^'{}]+)')|%\}([^{}]+)"#,
        )
        .expect("a valid pattern")
    });
    if !PLACEHOLDER.is_match(value) {
        let start = value.len() - value.trim_start().len();
        return Vec::from_iter(Some(start..start + value.trim().len()));
    }
    let groups = LITERAL.captures_iter(value).filter_map(|found| found.iter().skip(1).flatten().next());
    groups.map(|group| group.range()).collect()
}

/// Whether a value gives nothing away, whatever its key.
pub(crate) fn is_harmless(value: &str) -> bool {
    static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
        let forms = [
            r"(?i-u:true|false|yes|no|on|off|null|none|nil|enabled?|disabled?|required|optional|auto|string|bearer|basic)$",
            // Placeholders and masks.
            r"(?:\$\$?(?:[A-Z_][A-Z0-9_]*|[a-z_]+(?:\.[A-Za-z_.]+)?|[0-9])|<[^<>]+>|__[A-Z_]+__|%s|[-*.xX~|>{}\[\] ]*)$",
            r"\$\(<|\$__(?:env|file|vault)\{|(?:rule|role):",
            // Paths, file names, addresses and images.
            r"(?:~|\.\.?)?/[a-z0-9_./-]+$",
            r"[A-Za-z0-9_./~-]+\.(?:pem|key|crt|jks|p12|json|ya?ml|txt|conf|env)$",
            r"[a-z][a-z0-9+]*://[^ \n]+$",
            r"[a-z0-9-]+(?:\.[a-z0-9-]+)+(?::[0-9]+)?/[a-z0-9_./-]+[:@][A-Za-z0-9_.:@-]+$",
            // Public keys and certificates. A private key that follows one is known by its shape.
            r"(?:ssh-(?:rsa|dss|ed25519)|ecdsa-sha2-[a-z0-9]+) |-----BEGIN [A-Z ]*(?:CERTIFICATE|PUBLIC KEY)",
            r"LS0tLS1CRUdJTiB(?:DRVJUSUZJQ0FUR|QVUJMSUMgS0VZ)",
        ];
        Regex::new(&format!("^(?:{})", forms.join("|"))).expect("a valid pattern")
    });
    value == STAND_IN || is_encrypted(value) || HARMLESS.is_match(value)
}

pub(crate) fn is_encrypted(value: &str) -> bool {
    let marks = [
        "ENC[",
        "ENC(",
        "$ANSIBLE_VAULT;",
        "{cipher}",
        "vault:",
        "-----BEGIN PGP MESSAGE",
        "-----BEGIN AGE ENC",
    ];
    marks.iter().any(|mark| value.starts_with(mark))
}

/// Such as `db-password`, `oauth2-proxy` or `tls.key`: words, and no noise.
pub(crate) fn reads_as_name(value: &str) -> bool {
    let is_word = |word: &str| {
        let digits = word.bytes().filter(u8::is_ascii_digit).count();
        digits <= 2
            && word.len() <= 20
            && word.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit())
    };
    let is_variable = value.contains('_') && value.bytes().all(|it| it.is_ascii_uppercase() || it == b'_');
    let is_compound = value.contains(['-', '.', '_', '/']) && value.split(['-', '.', '_', '/']).all(is_word);
    is_compound || is_variable || is_among("password token key credentials username", value)
}

/// `USER:PASSWORD` in base64, as Docker's `auth` holds it.
fn is_login(value: &str) -> bool {
    STANDARD.decode(value).is_ok_and(|bytes| bytes.contains(&b':') && bytes.iter().all(u8::is_ascii_graphic))
}

fn looks_generated(value: &str) -> bool {
    let is_encoded = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-".contains(&byte));
    let is_noise = |run: &str| {
        let digits = run.bytes().filter(u8::is_ascii_digit).count();
        run.len() >= 12 && digits >= 2
    };
    value.len() >= 16 && is_encoded && (value.ends_with('=') || value.split(['-', '_', '/']).any(is_noise))
}
