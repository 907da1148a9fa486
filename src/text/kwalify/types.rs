//! kwalify's scalar types.

use std::{net::IpAddr, sync::LazyLock};

use chrono::format::{Parsed, StrftimeItems};
use regex::Regex;

use crate::text::yaml::{Node, Scalar, Type};

pub(crate) const NAMES: [&str; 23] = [
    "str",
    "int",
    "float",
    "number",
    "bool",
    "map",
    "seq",
    "timestamp",
    "date",
    "symbol",
    "scalar",
    "text",
    "any",
    "enum",
    "none",
    "email",
    "url",
    "ip",
    "ipv4",
    "ipv6",
    "ip_cidr",
    "ipv4_cidr",
    "ipv6_cidr",
];

/// The value of an integer or a float.
pub(crate) fn number(node: &Node) -> Option<f64> {
    let scalar = node.scalar().filter(|scalar| matches!(scalar.kind(), Type::Integer | Type::Float))?;
    let text = scalar.text.as_str().replace('_', "").to_ascii_lowercase();
    let (sign, digits) =
        (if text.starts_with('-') { -1.0 } else { 1.0 }, text.trim_start_matches(['-', '+']));
    let in_radix = [("0x", 16), ("0o", 8), ("0b", 2)]
        .iter()
        .find_map(|(mark, radix)| Some((digits.strip_prefix(mark)?, *radix)));
    Some(
        sign * match in_radix {
            Some((digits, radix)) => u128::from_str_radix(digits, radix).ok()? as f64,
            None => digits.parse().or_else(|_| digits.trim_start_matches('.').parse()).ok()?,
        },
    )
}

/// Equal for two scalars that Python takes for equal.
pub(crate) fn identity(node: &Node) -> Option<String> {
    let scalar = node.scalar()?;
    Some(match scalar.kind() {
        Type::Null => return None,
        Type::Bool => u8::from(scalar.text.eq_ignore_ascii_case("true")).to_string(),
        Type::Integer if let Ok(exact) = scalar.text.parse::<i128>() => exact.to_string(),
        Type::Integer | Type::Float => number(node)?.to_string(),
        Type::Timestamp => format!("@{}", scalar.text),
        Type::String => format!("'{}", scalar.text),
    })
}

/// Whether a value that is not null has the named type.
pub(crate) fn admits(name: &str, node: &Node) -> bool {
    static EMAIL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[a-zA-Z0-9_.+-]+@[a-zA-Z0-9-]+\.[a-zA-Z0-9.-]+$").expect("a valid pattern")
    });
    let Some(scalar) = node.scalar() else { return name == "any" };
    let (kind, text) = (scalar.kind(), &*scalar.text);
    match (name, kind) {
        ("any" | "scalar", _) | ("bool", Type::Bool) | ("date", Type::String | Type::Timestamp) => true,
        ("int" | "float" | "number" | "text" | "timestamp", Type::Integer) => true,
        ("float" | "number" | "text" | "timestamp", Type::Float) => true,
        ("timestamp", Type::Timestamp) => text.contains(':'),
        ("str" | "symbol" | "enum" | "text" | "timestamp", Type::String) => true,
        ("float" | "number", Type::String) => text.trim().parse::<f64>().is_ok(),
        ("email", Type::String) => EMAIL.is_match(text),
        ("url", Type::String) => {
            let rest = text.strip_prefix("http://").or_else(|| text.strip_prefix("https://"));
            rest.is_some_and(|rest| rest.starts_with(|c| matches!(c, '!' | '$'..='_' | 'a'..='z')))
        }
        (_, Type::String) if name.starts_with("ip") => is_address(name, text),
        _ => false,
    }
}

/// A network may have no bit set beyond its prefix.
fn is_address(name: &str, text: &str) -> bool {
    let (address, prefix) =
        text.split_once('/').filter(|_| name.ends_with("cidr")).map_or((text, None), |(a, b)| (a, Some(b)));
    let (bits, width) = match address.parse() {
        Ok(IpAddr::V4(address)) if !name.starts_with("ipv6") => (u128::from(address.to_bits()), 32),
        Ok(IpAddr::V6(address)) if !name.starts_with("ipv4") => (address.to_bits(), 128),
        _ => return false,
    };
    match prefix {
        Some(prefix) => prefix
            .parse::<u32>()
            .is_ok_and(|prefix| prefix <= width && bits.trailing_zeros() >= width - prefix),
        None => !name.ends_with("cidr"),
    }
}

fn fits(text: &str, format: &str) -> bool {
    let mut parsed = Parsed::new();
    let format = format.replace(".%f", "%.f");
    chrono::format::parse(&mut parsed, text, StrftimeItems::new(&format)).is_ok()
        && !parsed
            .to_naive_date()
            .is_err_and(|error| error.kind() == chrono::format::ParseErrorKind::OutOfRange)
}

/// With no `formats`, the usual ways to write a date, a time or both are taken.
pub(crate) fn is_date(scalar: &Scalar, formats: &[String]) -> bool {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)(^|T|,? +)([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d([.,]\d+)?)? *([ap]m)? *(Z|UTC|GMT|[-+]\d\d?(:?\d\d)?)?$")
            .expect("a valid pattern")
    });
    const DAYS: [&str; 16] = [
        "%Y-%m-%d",
        "%Y-%m",
        "%Y",
        "%Y%m%d",
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%d-%m-%Y",
        "%m-%d-%Y",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d %B %Y",
        "%B %d, %Y",
        "%B %d %Y",
        "%B %Y",
        "%A, %d %B %Y",
    ];
    let text = scalar.text.trim();
    if scalar.kind() == Type::Timestamp {
        return true;
    } else if !formats.is_empty() {
        return formats.iter().any(|format| fits(&scalar.text, format));
    }
    let day = TIME.find(text).map_or(text, |time| &text[..time.start()]);
    day.is_empty() && !text.is_empty() || DAYS.iter().any(|format| fits(day, format))
}
