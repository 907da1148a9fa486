//! Fetching whatever a URL gives now. No digest is known beforehand, so the answer itself must show that it is whole.

use std::{
    collections::BTreeSet,
    io::{Read, Write},
};

use bytesize::ByteSize;
use flate2::read::GzDecoder;
use reqwest::{Method, StatusCode, header::*};
use serde::{Deserialize, Serialize};
use url::Url;

use super::format;
use crate::{
    base::{Blob, Checksum, ChecksumKind, Class, Digest, Error, Result, Store, blocking, without_tokens},
    cache::Cache,
    net::{
        Allowance, Coding, Lane, Net, Reply, Request, header,
        page::{self, Landing},
        shown,
    },
};

/// An index is read into memory, so no stated size exempts it.
const INDEX_LIMIT: u64 = 512 << 20;
/// How much of a file is read to tell what it is.
const START: u64 = 256 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// Which version of a URL the cache holds.
#[derive(Serialize, Deserialize)]
struct Seen {
    validator: Option<String>,
    blob: Blob,
    #[serde(default)]
    served: Served,
}

/// What the server said about a body. It is kept so that every run judges the body alike.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Served {
    coding: Option<Coding>,
    labelled_html: bool,
    #[serde(default)]
    labelled_text: bool,
    landing: Landing,
    /// The size that HEAD gave, when the answer to GET gave none.
    promised: u64,
    /// No size was stated, and the body is an archive that lacks its end.
    #[serde(default)]
    ends_early: bool,
}

impl Served {
    fn of(request: &Request, reply: &Reply) -> Self {
        Self {
            coding: reply.coding(),
            labelled_html: reply.is_labelled_html(),
            labelled_text: header(reply.headers(), CONTENT_TYPE).is_some_and(|it| it.starts_with("text/")),
            landing: Landing::of(&request.url, reply.url()),
            promised: 0,
            ends_early: false,
        }
    }
}

/// The answer to HEAD.
#[derive(Default)]
struct Probe {
    /// A strong ETag, or a date.
    validator: Option<String>,
    /// Zero if there is none. Some servers answer every HEAD with that.
    size: u64,
    served: Served,
}

impl Cache {
    /// Fetches an index as the URL gives it now, unless the server's ETag or date shows that the cache has it.
    /// `--offline` gives what it gave last.
    pub async fn download_latest(&self, net: &Net, request: Request) -> Result<Blob> {
        self.latest(net, &request, &BTreeSet::new(), INDEX_LIMIT).await
    }

    /// The same for a file of any size. One that matches `checksums` is taken however it was served. One that does
    /// not is an error only if it was served wrongly, so the caller must still [`check`](Self::check) it.
    pub async fn download_file(
        &self,
        net: &Net,
        request: &Request,
        checksums: &BTreeSet<Checksum>,
    ) -> Result<Blob> {
        self.latest(net, request, checksums, u64::MAX).await
    }

    /// Forgets which version of the URL the cache holds, after that version failed a check.
    pub fn forget_latest(&self, request: &Request) {
        for key in [note_key(request), name_key(request)] {
            let _ = std::fs::remove_file(self.note_path(&key));
        }
    }

    /// Compares an entry with checksums. A difference is an error of class `Changed`.
    pub async fn check(&self, blob: Blob, checksums: &BTreeSet<Checksum>) -> Result<()> {
        for expected in checksums {
            let cache = self.clone();
            let hex = match expected.kind {
                ChecksumKind::Sha256 => blob.digest.hex(),
                kind => blocking(move || Ok(kind.hex_of(cache.open(blob)?)?)).await?,
            };
            if hex != expected.hex {
                let found = Checksum { kind: expected.kind, hex };
                let message = format!("it hashes to {found}, where {expected} was expected");
                return Err(Error::new(Class::Changed, message));
            }
        }
        Ok(())
    }

    async fn latest(
        &self,
        net: &Net,
        request: &Request,
        checksums: &BTreeSet<Checksum>,
        limit: u64,
    ) -> Result<Blob> {
        let key = note_key(request);
        let _turn = self.turn(Digest::of(key.as_bytes())).await;
        net.retry(|| async {
            let offline = net.settings().offline;
            let probe = if offline { Probe::default() } else { probe(net, request).await? };
            // A date and a size do not show that another token gives the same file, but nothing else is at hand offline.
            let renewed = || if offline { self.note::<Seen>(&name_key(request)) } else { None };
            if let Some(seen) = self.note::<Seen>(&key).or_else(renewed)
                && (offline || probe.describes(&seen))
                && self.holds(seen.blob.digest).await?.is_some()
            {
                match self.accept(&request.url, &seen, checksums).await {
                    Ok(()) => return Ok(seen.blob),
                    Err(error) if offline => return Err(Error { class: Class::Failed, ..error }),
                    Err(_) => {}
                }
            }
            let seen = self.transfer_latest(net, request, probe, checksums, limit).await?;
            self.accept(&request.url, &seen, checksums).await?;
            self.set_note(&key, &seen)?;
            if key != name_key(request) {
                self.set_note(&name_key(request), &seen)?;
            }
            Ok(seen.blob)
        })
        .await
    }

    async fn transfer_latest(
        &self,
        net: &Net,
        request: &Request,
        probe: Probe,
        checksums: &BTreeSet<Checksum>,
        limit: u64,
    ) -> Result<Seen> {
        let Probe { validator, size, served } = probe;
        // Ranges of an encoded body fit together only if the server stores it so, as it does for `x.gz`.
        let resumable = served.coding.is_none_or(|coding| coding.is_named_by(&request.url));
        if let Some(version) = &validator
            && resumable
            && (1..=limit).contains(&size)
        {
            let name = Digest::of(format!("{} {version} {size}", note_key(request)).as_bytes());
            let mut request = request.clone().header(IF_RANGE, version);
            request.coding = served.coding;
            match self.transfer(net, request, name, size, None).await {
                // Servers behind one name may each have an ETag of their own.
                Err(error) if error.class == Class::Changed => {}
                blob => return Ok(Seen { validator, blob: blob?, served }),
            }
        }
        let (blob, served) = self.transfer_whole(net, request, size, checksums, limit).await?;
        Ok(Seen { validator, blob, served })
    }

    /// One attempt with no resume, for a server that cannot say whether two answers are the same thing.
    async fn transfer_whole(
        &self,
        net: &Net,
        request: &Request,
        promised: u64,
        checksums: &BTreeSet<Checksum>,
        limit: u64,
    ) -> Result<(Blob, Served)> {
        let mut reply = net.send(&request.clone().lane(Lane::URGENT)).await?.whole().await?;
        let mut served = Served::of(request, &reply);
        if reply.length().is_none() {
            served.promised = promised;
        }
        let stated = reply.length().unwrap_or(promised);
        let about = |error: Error| error.about(shown(&request.url));
        let too_large = || about(Error::failed(format!("it is over the limit of {}", ByteSize(limit))));
        if stated > limit {
            return Err(too_large());
        }
        let mut allowance = Allowance::new(net, &self.scratch(), stated)?;
        let mut writer = self.writer()?;
        let mut size = 0;
        while let Some(chunk) = reply.chunk().await? {
            size += chunk.len() as u64;
            if size > limit {
                return Err(too_large());
            }
            allowance.take(chunk.len()).map_err(about)?;
            writer.write_all(&chunk)?;
            net.progress().expected.add(chunk.len() as u64);
            net.progress().done.add(chunk.len() as u64);
        }
        // A cut copy enters the cache only if a checksum may yet show that HEAD was wrong.
        if size < served.promised && checksums.is_empty() {
            return Err(cut(&request.url, size, promised));
        }
        let blob = writer.finish()?;
        if stated == 0 {
            let cache = self.clone();
            served.ends_early =
                blocking(move || Ok(format::ends_early(cache.open(blob)?, blob.size)?)).await?;
        }
        Ok((blob, served))
    }

    /// Refuses a body that is plainly not the file, unless checksums prove that it is.
    async fn accept(&self, url: &Url, seen: &Seen, checksums: &BTreeSet<Checksum>) -> Result<()> {
        let mut start = Vec::new();
        self.open(seen.blob)?.take(START).read_to_end(&mut start)?;
        match seen.fault(url, &start) {
            Some(error) if checksums.is_empty() || self.check(seen.blob, checksums).await.is_err() => {
                Err(error)
            }
            _ => Ok(()),
        }
    }
}

impl Seen {
    /// Why the body, which begins with `start`, is not what `url` names.
    fn fault(&self, url: &Url, start: &[u8]) -> Option<Error> {
        let Served { coding, labelled_html, labelled_text, landing, promised, ends_early } = self.served;
        let hint = "check the address, the login and the proxy; if a file is right as it is, give its checksum \
                    under [policy.checksums] in stowage.toml";
        if page::is_page(start, labelled_html) && !page::may_be_meant(url, landing, start) {
            return Some(page::instead_of(url).hint(hint));
        }
        let is_message = format::is_message(start, labelled_text);
        if is_message && format::is_binary(&page::file_name(url)) {
            let what = if start.is_empty() { "nothing" } else { "a message" };
            return Some(Error::failed(format!("{} gave {what} instead of the file", shown(url))).hint(hint));
        }
        if landing == Landing::SignIn && format::is_message(start, false) {
            return Some(Error::failed(format!("{} led to a sign-in address", shown(url))).hint(hint));
        }
        if let Some(coding) = coding
            && !is_own_compression(coding, url, start)
        {
            return Some(coding.unasked(url).hint(hint));
        }
        if self.blob.size < promised {
            return Some(cut(url, self.blob.size, promised));
        }
        if ends_early {
            let message = format!("{} ended after {} bytes, inside its archive", shown(url), self.blob.size);
            return Some(Error::transient(message));
        }
        None
    }
}

fn cut(url: &Url, size: u64, promised: u64) -> Error {
    Error::transient(format!("{} ended after {size} of {promised} bytes", shown(url)))
}

/// Many servers label `x.tar.gz` as encoded, and send it unchanged. One that compresses it again changes it.
fn is_own_compression(coding: Coding, url: &Url, start: &[u8]) -> bool {
    if !coding.is_named_by(url) {
        return false;
    }
    let mut inner = [0; 4];
    match coding {
        Coding::Gzip => {
            let _ = GzDecoder::new(start).read_exact(&mut inner);
            !inner.starts_with(&GZIP_MAGIC)
        }
        Coding::Zstd => {
            let _ = zstd::Decoder::new(start).and_then(|mut decoder| decoder.read_exact(&mut inner));
            inner != ZSTD_MAGIC
        }
        Coding::Deflate | Coding::Brotli | Coding::Compress => false,
    }
}

impl Probe {
    fn describes(&self, seen: &Seen) -> bool {
        self.validator.is_some() && self.validator == seen.validator && self.size == seen.blob.size
    }
}

async fn probe(net: &Net, request: &Request) -> Result<Probe> {
    let reply = net.send(&Request { method: Method::HEAD, ..request.clone() }).await?;
    if reply.status() != StatusCode::OK {
        return Ok(Probe::default());
    }
    let field = |name| header(reply.headers(), name);
    let size = reply.length().unwrap_or(0);
    let validator = field(ETAG).filter(|tag| !tag.starts_with("W/")).or(field(LAST_MODIFIED));
    let validator = validator.filter(|_| size > 0).map(str::to_owned);
    Ok(Probe { validator, size, served: Served::of(request, &reply) })
}

/// The same for every link to a file, whatever its token.
fn name_key(request: &Request) -> String {
    format!("url {}", without_tokens(request.url.as_str()))
}

fn note_key(request: &Request) -> String {
    let url = request.url.as_str();
    if without_tokens(url) == url {
        name_key(request)
    } else {
        format!("link {}", Digest::of(url.as_bytes()))
    }
}
