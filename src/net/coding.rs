//! Content encodings. Stowage asks for none, so that a body is the content itself.

use std::fmt;

use reqwest::header::{CONTENT_ENCODING, HeaderMap};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{page::file_name, shown};
use crate::base::Error;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
    Compress,
}

impl Coding {
    /// The outermost one. Object stores repeat whatever an uploader put in this header, such as `UTF-8` or
    /// `aws-chunked`, so words that name no compression are passed over.
    pub(super) fn of(headers: &HeaderMap) -> Option<Self> {
        let values = headers.get_all(CONTENT_ENCODING).iter().filter_map(|value| value.to_str().ok());
        values.flat_map(|value| value.split(',')).filter_map(Self::parse).next_back()
    }

    fn parse(word: &str) -> Option<Self> {
        match word.trim().to_ascii_lowercase().as_str() {
            "gzip" | "x-gzip" => Some(Self::Gzip),
            "deflate" => Some(Self::Deflate),
            "br" => Some(Self::Brotli),
            "zstd" => Some(Self::Zstd),
            "compress" | "x-compress" => Some(Self::Compress),
            _ => None,
        }
    }

    /// Whether the file's name says that it is itself compressed in this way.
    pub fn is_named_by(self, url: &Url) -> bool {
        let endings: &[&str] = match self {
            Self::Gzip => &[".gz", ".tgz", ".svgz"],
            Self::Zstd => &[".zst", ".tzst"],
            Self::Deflate | Self::Brotli | Self::Compress => &[],
        };
        let name = file_name(url);
        endings.iter().any(|ending| name.ends_with(ending))
    }

    pub fn unasked(self, url: &Url) -> Error {
        Error::failed(format!("{} came in the content encoding {self}, which was not asked for", shown(url)))
    }
}

impl fmt::Display for Coding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gzip => "gzip",
            Self::Deflate => "deflate",
            Self::Brotli => "br",
            Self::Zstd => "zstd",
            Self::Compress => "compress",
        })
    }
}
