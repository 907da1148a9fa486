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
    /// As `passwordOfBob`, but also `passwordPolicy`: a secret only if the value is no word, name or amount.
    Qualified,
    /// As `auth`: a secret only if the value is a login, or looks generated.
    Login,
    /// As `tlsSecret`: a secret only if the value cannot be the name of a Kubernetes object.
    Name,
    /// As `adminSecret`: a secret unless the value reads as a name.
    Ambiguous,
    Sure(Omission),
}

/// Every key that raises any suspicion has one of these in it.
pub(crate) const HINTS: &str = "pass|pw|secret|token|key|cred|auth|cookie|salt|pepper|psk";

const PASSWORDS: &str = "pass pw pwd passcode rootpw bindpw dbpass adminpass userpass requirepass masterauth \
                         storepass keypass sshpass";
const TOKENS: &str = "psk pepper apikey accesskey accountkey authkey licensekey masterkey";
/// The words that make a `key`, and those that make a `secret`, a credential.
const KEYS: &str = "api access account admin app application auth crypt encrypt encryption fernet gossip hmac \
                    integration jwt license licence master nonce in session shared sign signing subscription unseal";
const SECRETS: &str =
    "api app application client consumer cookie csrf hmac jwt session shared signing webhook";
/// The words that make a `secret` the Kubernetes object that holds something.
const OBJECTS: &str = "tls ssl pull cert certs certificate ca";
/// These do so too, but not in a program's own settings, such as `TOKEN_SECRET`.
const CHART_OBJECTS: &str = "password passwords from credential credentials creds config env";
/// Last words that say only whose a value is, or where it is used.
const QUALIFIERS: &str = "prod production stage staging dev development test qa uat live local root admin \
                          ro rw read write readonly old new current previous primary secondary backup";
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
    while words.len() > 1
        && words.last().is_some_and(|word| is_among(FORMS, word) || is_among(QUALIFIERS, word))
    {
        words.pop();
    }
    let suspicion = suspicion_of_ending(key, &words);
    // Vault's `secret_id` is a credential.
    let describes = is_description(key) && !words.ends_with(&["secret".to_owned(), "id".to_owned()]);
    let names_secret =
        |length: usize| matches!(suspicion_of_ending(key, &words[..length]), Suspicion::Sure(_));
    if suspicion == Suspicion::Nothing && !describes && (1..words.len().min(MOST_WORDS)).any(names_secret) {
        return Suspicion::Qualified;
    }
    suspicion
}

/// No real key has more. The limit keeps a long one from taking square time.
const MOST_WORDS: usize = 16;

/// What the last of `words`, which are those that `key` starts with, says.
fn suspicion_of_ending(key: &str, words: &[String]) -> Suspicion {
    let Some((last, others)) = words.split_last() else { return Suspicion::Nothing };
    let before = others.last().map_or("", String::as_str);
    let has = |list: &str| others.iter().any(|word| is_among(list, word));
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| last.ends_with(ending));
    let is_password =
        ends_with(&["password", "passwd", "passphrase"]) || is_among(PASSWORDS, last) && before != "proxy";
    let is_no_secret = has("existing") && (has("secret") || !is_password)
        || has("public pub") && ends_with(&["key", "keys", "token"])
        || is_among("max min num", before)
        || matches!(key, "PWD" | "OLDPWD");
    // Charts name their Secrets in camel case. Programs read their settings in other cases.
    let is_setting = key.contains('_') || !key.contains(char::is_lowercase);
    if is_no_secret {
        Suspicion::Nothing
    } else if is_password {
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
        let is_annotation = key.contains(".io/") || key.contains(".org/") || key.contains(".com/");
        if has(OBJECTS) || is_annotation || !is_setting && has(CHART_OBJECTS) {
            Suspicion::Name
        } else if is_setting {
            Suspicion::Sure(Omission::Token)
        } else {
            Suspicion::Ambiguous
        }
    } else if is_among("credential credentials creds salt", last) {
        Suspicion::Ambiguous
    } else if is_among("auth basicauth authorization", last) {
        Suspicion::Login
    } else if ends_with(&["key"]) || is_among("keys keyring cookie pass", last) {
        Suspicion::Weak
    } else {
        Suspicion::Nothing
    }
}

/// Whether a key names one Secret or several, as `extraSecrets` does.
pub(crate) fn is_about_secrets(key: &str) -> bool {
    has_hint(key) && words(key).last().is_some_and(|word| is_among("secret secrets", word))
}

/// Whether a chart makes a Secret of the map under this key, as of `secretEnv`.
pub(crate) fn holds_secrets(key: &str) -> bool {
    let endings = [
        "secret env",
        "secret envs",
        "secret env vars",
        "secret environment",
        "secret vars",
        "secret variables",
        "secret data",
        "secret files",
        "secret values",
        "env secret",
        "env secrets",
        "env render secret",
    ];
    has_hint(key) && endings.iter().any(|ending| words(key).join(" ").ends_with(ending))
}

/// What a key such as `passwords` says of each value under it.
pub(crate) fn suspicion_of_members(key: &str) -> Suspicion {
    match key.strip_suffix(['s', 'S']).map(suspicion) {
        Some(Suspicion::Name | Suspicion::Qualified) => Suspicion::Nothing,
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
    } else if holds_secrets(parent) && !is_description(key) {
        "token"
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
        _ => Omission::Token,
    };
    let is_password = omission == Omission::Password;
    if is_password && only_resembles_harmless(value) {
        return vec![(0..value.len(), omission)];
    }
    let mut parts = literals(value);
    parts.retain(|part| {
        let text = &value[part.clone()];
        let is_short_number = text.len() < 6 && text.bytes().all(|byte| byte.is_ascii_digit());
        let is_likely = match suspicion {
            Suspicion::Weak => looks_generated(text) || is_encoded_login(text),
            Suspicion::Login => looks_generated(text) || is_encoded_login(text) || is_login(text),
            Suspicion::Qualified => looks_generated(text) || looks_chosen(text),
            Suspicion::Name => !reads_as_name(text) && !can_name_object(text) && !text.contains('\n'),
            Suspicion::Ambiguous => !reads_as_name(text) && !is_short_number && !text.contains('\n'),
            _ => is_password || !is_short_number,
        };
        is_likely && !is_harmless(text)
    });
    parts.into_iter().map(|part| (part, omission)).collect()
}

/// Whether a password has by chance the form of a variable, a placeholder or a file's name.
fn only_resembles_harmless(value: &str) -> bool {
    static FORMS: LazyLock<Regex> = LazyLock::new(|| {
        let variable = r"\$(?<variable>[a-z]{6,})";
        let around =
            r"(?<before>[^ \n/$(){}]*)\$(?:\([A-Za-z0-9_]+\)|\{[A-Za-z0-9_]+\})(?<after>[^ \n/$(){}]*)";
        let file = r"(?<file>[A-Za-z0-9][A-Za-z0-9_./-]*)\.(?:pem|key|crt|jks|p12|json|ya?ml|txt|conf|env)";
        Regex::new(&format!("^(?:{variable}|{around}|{file})$")).expect("a valid pattern")
    });
    let Some(form) = FORMS.captures(value) else { return false };
    if let Some(variable) = form.name("variable") {
        !has_hint(variable.as_str())
    } else if let Some(file) = form.name("file") {
        file.as_str().contains(char::is_uppercase) && file.as_str().contains(char::is_numeric)
    } else {
        let around = format!("{}{}", &form["before"], &form["after"]);
        around.contains(char::is_alphabetic)
            && around.contains(|c: char| c.is_numeric() || "!#*^".contains(c))
    }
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
            r"(?:%[a-z_.]+%/)?[A-Za-z0-9_./~-]+\.(?:pem|key|crt|jks|p12|json|ya?ml|txt|conf|env)$",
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

/// Such as `regcred` or `web/wildcard`.
fn can_name_object(value: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-./".contains(&byte);
    value.bytes().all(is_allowed) && !looks_generated(value)
}

/// Whether a value says that it names a Secret, as `web-tls` does and `correct-horse-battery` does not.
pub(crate) fn reads_as_object(value: &str) -> bool {
    let telling =
        "secret secrets tls ssl cert certs ca creds credentials config auth token password key keys";
    words(value).iter().any(|word| is_among(telling, word))
}

/// One word that mixes letters with digits or signs, as people make passwords, and is no name or amount.
fn looks_chosen(value: &str) -> bool {
    static KNOWN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:(?:[0-9.]+[a-zA-Z]{1,3})+$|[a-z0-9.-]+:[0-9]{1,5}$|arn:|urn:|[\^\[(])")
            .expect("a valid pattern")
    });
    let is_mixed =
        value.contains(char::is_alphabetic) && value.contains(|c: char| c.is_numeric() || "!#*".contains(c));
    let is_name = reads_as_name(&value.to_ascii_lowercase()) || KNOWN.is_match(value);
    value.len() >= 7 && is_mixed && !is_name && !value.contains(char::is_whitespace)
}

/// `USER:PASSWORD`, Neo4j's `neo4j/PASSWORD`, or the value of an `Authorization` header.
fn is_login(value: &str) -> bool {
    static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:[A-Za-z0-9_.@-]+:[^ \n]*[^ \n0-9][^\n]*|[A-Za-z0-9_.@-]+:[0-9]{6,}|neo4j/.+|(?i-u:bearer|basic|token|apikey) [^ \n]+)$")
            .expect("a valid pattern")
    });
    LOGIN.is_match(value) || looks_chosen(value)
}

/// `USER:PASSWORD` in base64, as Docker's `auth` holds it.
fn is_encoded_login(value: &str) -> bool {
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
