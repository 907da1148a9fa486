//! The secrets that are known by their own form, whatever they stand under.

use std::sync::LazyLock;

use regex::{Regex, bytes};

use super::{Omission, Redaction, names};

/// Prefixes that their issuers chose so that a leak can be found.
const TOKENS: [&str; 24] = [
    r"gh[pousr]_[A-Za-z0-9]{30,}",
    r"github_pat_[A-Za-z0-9_]{30,}",
    r"gl(?:pat|dt|rt|ptt|cbt|agent)-[A-Za-z0-9_.-]{20,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16,}",
    r"AIza[A-Za-z0-9_-]{35}",
    r"(?:ya29\.|GOCSPX-)[A-Za-z0-9_.-]{20,}",
    r"(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{16,}",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",
    r"sk-(?:(?:ant|proj|svcacct)-[A-Za-z0-9_-]{20,}|[A-Za-z0-9]{32,})",
    r"npm_[A-Za-z0-9]{30,}",
    r"pypi-Ag[A-Za-z0-9_-]{30,}",
    r"hf_[A-Za-z0-9]{30,}",
    r"dckr_(?:pat|oat)_[A-Za-z0-9_-]{20,}",
    r"hv[sbr]\.[A-Za-z0-9_-]{24,}",
    r"SG\.[A-Za-z0-9_-]{16,}\.[A-Za-z0-9_-]{16,}",
    r"do[por]_v1_[a-f0-9]{40,}",
    r"gl(?:sa|c)_[A-Za-z0-9_+/=]{30,}",
    r"(?:AKCp|cmVmdGtu)[A-Za-z0-9]{40,}",
    r"tskey-[A-Za-z0-9-]{20,}",
    r"K10[a-f0-9]{64}::[A-Za-z0-9:._-]+",
    r"AGE-SECRET-KEY-1[A-Z0-9]{20,}",
    // A Ceph key, a JSON Web Token, and the path of a web hook.
    r"AQ[A-D][A-Za-z0-9+/]{35}==",
    r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_.-]{8,}",
    r"(?:hooks\.slack\.com/(?:services|workflows)|discord(?:app)?\.com/api/webhooks|webhook\.office\.com)/[A-Za-z0-9_@/-]{20,}",
];

/// Each pattern's first group that matched is the secret.
static SHAPES: LazyLock<Vec<(Regex, Omission)>> = LazyLock::new(|| {
    let tokens = format!(r"(?-u:\b)({})", TOKENS.join("|"));
    let patterns = [
        // With no end line, a key runs as far as its lines look encoded.
        (
            r"(-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?:(?:[^-]|-[^-]|--[^-])*?-*-----END [A-Z0-9 ]*-----|(?:(?:[ \t\r\n#]|\\n)+[A-Za-z0-9+/=]{16,})+))",
            Omission::PrivateKey,
        ),
        (r"(PuTTY-User-Key-File-[0-9](?s:.*?)Private-MAC: [a-f0-9]+)", Omission::PrivateKey),
        (&tokens, Omission::Token),
        (
            r"(\$(?:[156y7]|2[abxy]?|apr1|argon2(?:id|i|d)|scrypt|pbkdf2[a-z0-9-]*)\$[A-Za-z0-9./$=,+]{15,}[A-Za-z0-9./=]|\{S?(?:SHA|MD5)[0-9]*\}[A-Za-z0-9+/=]{16,}|SCRAM-SHA-256\$[A-Za-z0-9+/=:$]{20,})",
            Omission::Password,
        ),
        // `SCHEME://USER:PASSWORD@`, a token in place of the user, and the DSNs of Go's MySQL and of Oracle.
        (
            r#"://(?:\{\{[^{}]*\}\}|[^ \t\r\n/:"'])*:([^ \t\r\n/"']+|[0-9]*[A-Za-z][A-Za-z0-9+/=%!*_-]+)@[A-Za-z0-9\[{$(]|https?://([A-Za-z0-9_-]{16,})@|[A-Za-z0-9_]:([^ \t\r\n/"']+)@(?:tcp|unix)\(|jdbc:oracle:[a-z]+:[A-Za-z0-9_]+/([^ \t\r\n@]+)@"#,
            Omission::Password,
        ),
        (r"(?:Bearer|Basic) +([A-Za-z0-9._~+/-]*[0-9=][A-Za-z0-9._~+/=-]*)", Omission::Token),
        // Programs that take a password with no word for it.
        (
            r#"(?:curl [^\n]*?(?:-u|--user)[ =]*["']?[^ \n:"']+:|(?:mysql[a-z]*|mariadb) (?:[^\n]*? )?-p["']?|(?:sshpass|(?:docker|podman|helm registry) login(?: [^\n]*?)?) -p *["']?|redis-cli (?:[^\n]*? )?-a +["']?|(?:requirepass|masterauth) +["']?|(?i-u:identified by|(?:with|encrypted) password) +')([^ \t\r\n"'-][^ \t\r\n"']*)|echo +["']?[a-z_-]+:([^ \n"']+)["']? *\| *(?:sudo )?chpasswd|machine [^ \n]+[ \n]+login [^ \n]+[ \n]+password ([^ \r\n"']+)"#,
            Omission::Password,
        ),
    ];
    patterns
        .iter()
        .map(|(pattern, omission)| (Regex::new(pattern).expect("a valid pattern"), *omission))
        .collect()
});

/// No shape is shorter.
pub(crate) const SHORTEST: usize = 12;

pub(crate) fn find(text: &str, found: &mut Vec<Redaction>) {
    if text.len() < SHORTEST {
        return;
    }
    for (shape, omission) in SHAPES.iter().filter(|(shape, _)| shape.is_match(text)) {
        for captures in shape.captures_iter(text) {
            let Some(secret) = captures.iter().skip(1).flatten().next() else { continue };
            let is_scheme_word = *omission == Omission::Token && secret.len() < 8;
            if is_scheme_word || is_digest_next(&text[secret.end()..]) {
                continue;
            }
            if *omission == Omission::PrivateKey && !secret.as_str().contains("{{") {
                found.push(Redaction::new(secret.range(), *omission));
                continue;
            }
            for (span, _) in names::judge(names::Suspicion::Sure(*omission), secret.as_str()) {
                found.push(Redaction::new(span, *omission).shifted(secret.start()));
            }
        }
    }
}

/// `oci://HOST:TAG@sha256:HEX` has a tag where other URLs have a password.
fn is_digest_next(rest: &str) -> bool {
    rest.starts_with("@sha256:")
}

/// Whether a binary file is a private key, or a store that holds one.
pub(crate) fn is_binary_key(bytes: &[u8]) -> bool {
    is_der_key(bytes) || has_java_key(bytes)
}

/// A private key in DER is a sequence whose first member is a small version, or else the cipher that protects it.
fn is_der_key(bytes: &[u8]) -> bool {
    static START: LazyLock<bytes::Regex> = LazyLock::new(|| {
        let sequence = r"\x30(\x82..|\x81.|[\x00-\x7f])";
        // Version 3 is a PKCS #12 store.
        let version = r"\x02\x01(\x00[\x02\x30]|\x01\x04|\x03\x30)";
        let cipher = format!(r"{sequence}\x06.\x2a\x86\x48\x86\xf7\x0d\x01[\x05\x0c]");
        bytes::Regex::new(&format!("(?s-u)^{sequence}({version}|{cipher})")).expect("a valid pattern")
    });
    START.is_match(bytes)
}

/// A JKS or JCEKS store with a key, even inside an archive. A trust store holds only certificates.
fn has_java_key(bytes: &[u8]) -> bool {
    static STORE: LazyLock<bytes::Regex> = LazyLock::new(|| {
        let head = r"(\xfe\xed\xfe\xed|\xce{4})\x00{3}[\x01\x02]";
        // What protects a private key has an OID under 1.3.6.1.4.1.42.2. A secret key is a sealed object.
        let key = r"\x2b\x06\x01\x04\x01\x2a\x02|SealedObject";
        bytes::Regex::new(&format!("(?s-u){head}.*({key})")).expect("a valid pattern")
    });
    STORE.is_match(bytes)
}

/// The line with which a document calls itself a secret.
pub(crate) static SECRET_KIND: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\bkind["']?:\s*["']?Secret\b"#).expect("a valid pattern"));

pub(crate) fn mentions_secret(text: &str) -> bool {
    text.contains("Secret") && SECRET_KIND.is_match(text)
}
