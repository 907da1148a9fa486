//! The questions for other machines. Each goes the way that a run's would, so it meets the same name server, proxy,
//! certificate and login.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use reqwest::Method;
use url::Url;

use super::Check;
use crate::{
    base::{Counter, Error, Phase, Result, blocking, count, without_tokens},
    kinds::{Need, Orders, Probe, Upstream, Want, git},
    net::{Net, Reply, Request, header, parse_url},
    oci::{Access, ImageRef, Naming, Registries, RegistryAddress, Remote},
    ops::addresses::NamedTarget,
    publish::cannot_write,
};

/// What an official image on Docker Hub costs of its quota: one pull for each platform.
const PULLS_PER_IMAGE: usize = 8;

pub(super) struct Asker {
    net: Net,
    registries: Registries,
    upstream: Upstream,
    stated_bytes: Counter,
}

impl Asker {
    pub(super) fn new(upstream: &Upstream) -> Self {
        let (net, upstream) = (upstream.net.clone(), upstream.clone());
        Self { registries: Registries::new(net.clone()), net, upstream, stated_bytes: Counter::default() }
    }

    /// The size of the files that have been asked for.
    pub(super) fn stated_bytes(&self) -> u64 {
        self.stated_bytes.get()
    }

    /// Rights go by namespace, so one image stands for the others in its own.
    pub(super) async fn upstream(&self, orders: &Orders<'_>, followed: &[String]) -> Vec<Check> {
        let (mut images, mut per_host) = (BTreeMap::new(), BTreeMap::<_, usize>::new());
        let (mut listed, mut locations) = (BTreeSet::from_iter(followed.iter().cloned()), BTreeSet::new());
        let mut chart_repositories = BTreeSet::new();
        for need in orders.needs {
            match &need.want {
                Want::Image(image) => {
                    images.entry(namespace(&image.name()).to_owned()).or_insert(image);
                    *per_host.entry(&image.registry).or_default() += 1;
                }
                Want::Helm(chart) if chart.is_oci() => drop(listed.insert(chart.source())),
                Want::Helm(chart) => drop(chart_repositories.insert(&chart.repository)),
                Want::Git(want) => drop(locations.insert(&want.location)),
                _ => {}
            }
        }
        let checks = tokio::join!(
            join_all(images.values().map(|image| self.image(image, per_host[&image.registry]))),
            join_all(listed.iter().map(|name| async move { Check::of(name, self.tags(name).await) })),
            join_all(
                locations.iter().map(|location| async move { Check::of(location, self.git(location).await) })
            ),
            join_all(chart_repositories.iter().map(|url| self.chart_index(url))),
            orders.probe(),
        );
        let mut all: Vec<_> = [checks.0, checks.1, checks.2].into_iter().flatten().collect();
        all.extend(checks.3.into_iter().chain(checks.4).map(|probe| self.judge(probe)));
        all
    }

    fn source(&self, name: &str) -> Result<Remote> {
        let address: RegistryAddress = self.upstream.remapped(name).parse()?;
        self.registries.remote(&address, address.prefix.clone(), Access::Pull)
    }

    /// `images_here` is how many the documents name at its host.
    async fn image(&self, image: &ImageRef, images_here: usize) -> Check {
        let _task = self.upstream.tasks().start(Phase::Checking, image);
        let reply = match self.manifest(image).await {
            Ok(reply) => reply,
            Err(error) => return Check::of(image, Err(error)),
        };
        let answers = self.answers(reply.url());
        let left = header(reply.headers(), "ratelimit-remaining");
        let Some(left) = left.and_then(|left| left.split(';').next()?.parse::<usize>().ok()) else {
            return Check::of(image, Ok(answers));
        };
        let detail =
            format!("{answers}, with {} left for {}", count(left, "pull"), count(images_here, "image"));
        let short = Error::failed(&detail).hint(
            "each platform of an image that is not cached costs one: log in, or take fewer with --platform",
        );
        if left == 0 {
            Check::of(image, Err(short))
        } else if left < images_here * PULLS_PER_IMAGE {
            Check::warning(image, short)
        } else {
            Check::of(image, Ok(detail))
        }
    }

    /// A HEAD costs none of a quota. Only a GET gives the reason for a refusal.
    async fn manifest(&self, image: &ImageRef) -> Result<Reply> {
        let source = self.source(&image.name())?;
        let reference =
            image.digest.map(|digest| digest.to_string()).or(image.tag.clone()).unwrap_or_default();
        let head = source.manifest_request(Method::HEAD, &reference);
        match self.net.retry(|| self.net.send(&head)).await? {
            reply if reply.status().is_success() => return Ok(reply),
            reply => reply.discard().await,
        }
        self.ask(&source.manifest_request(Method::GET, &reference)).await
    }

    async fn tags(&self, repository: &str) -> Result<String> {
        self.source(&repository.parse::<ImageRef>()?.name())?.tags_within(1).await?;
        Ok("lists its tags".to_owned())
    }

    async fn git(&self, location: &str) -> Result<String> {
        let (net, address) = (self.net.clone(), self.upstream.remapped(location));
        blocking(move || git::probe(&net, &address)).await?;
        Ok("lists its refs".to_owned())
    }

    async fn chart_index(&self, repository: &str) -> Probe {
        let answer = async {
            let with_slash = format!("{repository}/");
            let has_token = self.upstream.with_token(&with_slash).is_some();
            let mut request = self.upstream.get(if has_token { &with_slash } else { repository })?;
            request.url.set_path(&format!("{}/index.yaml", request.url.path().trim_end_matches('/')));
            self.upstream.stated_size(request).await
        };
        Probe { url: repository.to_owned(), answer: answer.await }
    }

    fn judge(&self, Probe { url, answer }: Probe) -> Check {
        let detail = answer.and_then(|bytes| {
            self.stated_bytes.add(bytes);
            Ok(self.answers(&parse_url(&self.upstream.remapped(&url))?))
        });
        Check::of(without_tokens(&url), detail)
    }

    async fn ask(&self, request: &Request) -> Result<Reply> {
        self.net.retry(|| async { self.net.send(request).await?.whole().await }).await
    }

    fn answers(&self, url: &Url) -> String {
        self.net.proxy(url).map_or_else(|| "answers".to_owned(), |proxy| format!("answers through {proxy}"))
    }

    /// One repository stands for the others in its namespace here too.
    pub(super) async fn targets(
        &self,
        targets: &[NamedTarget],
        needs: &[Need],
        followed: &[String],
        naming: Naming,
    ) -> Vec<Check> {
        let named = needs.iter().filter_map(|need| Some(need.want.repository(naming)?.0));
        let followed = followed.iter().filter_map(|name| Some(naming.repository(&name.parse().ok()?)));
        let mut names: BTreeMap<_, _> =
            named.chain(followed).map(|name| (namespace(&name).to_owned(), name)).collect();
        if names.is_empty() {
            names.insert(String::new(), "stowage".to_owned());
        }
        let pairs = targets.iter().flat_map(|target| names.values().map(move |name| (&target.push, name)));
        join_all(pairs.map(|(address, name)| async move {
            Check::of(address.name(name), self.push_right(address, name).await.map_err(cannot_write))
        }))
        .await
    }

    async fn push_right(&self, address: &RegistryAddress, name: &str) -> Result<String> {
        self.registries.remote(address, address.path(name), Access::Push)?.check_push_right().await?;
        Ok("lets this login push".to_owned())
    }
}

fn namespace(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |(namespace, _)| namespace)
}
