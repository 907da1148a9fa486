//! Turns the list of kinds into the types that hold one thing for each, and the calls that reach them all.

macro_rules! kinds {
    (
        hooked { $($hooked:ident($hooked_kind:ty) in $hooked_key:ident $(+ $shared:ident: $shared_type:ty)?,)* }
        downloaded { $($label:ident($kind:ty) in $key:ident,)* }
    ) => {
        use $crate::{
            base::{Blob, LeftOut, Problem, Result, Store},
            kinds::{
                artifact::Artifact,
                component::Bill,
                downloaded::{self, Downloaded, KindSettings, Order, Sink},
                kind::{ClientFiles, Kind, Meaning, Mirrored, Section},
                label::Label,
                need::Outcome,
                presence::{Found, FoundRepository, Inquiry},
                target::Target,
                tree::Tree,
                upstream::Upstream,
            },
            oci::Naming,
        };

        $crate::kinds::dispatch::every_kind! {
            $($hooked($hooked_kind) in $hooked_key $(+ $shared: $shared_type)?,)*
            $($label($kind) in $key,)*
        }
        $crate::kinds::dispatch::downloaded_kinds! { $($label($kind) in $key,)* }
    };
}

macro_rules! every_kind {
    ($($label:ident($kind:ty) in $key:ident $(+ $shared:ident: $shared_type:ty)?,)*) => {
        /// One distinct artifact. Its `Display` form is its normalised name.
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Want {
            $($label(<$kind as Kind>::Want),)*
        }

        impl Want {
            pub fn label(&self) -> Label {
                match self {
                    $(Self::$label(_) => <$kind>::LABEL,)*
                }
            }

            /// The name without its version.
            pub fn bare_name(&self) -> String {
                match self {
                    $(Self::$label(want) => <$kind>::bare_name(want),)*
                }
            }
        }

        impl std::fmt::Display for Want {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self {
                    $(Self::$label(want) => want.fmt(f),)*
                }
            }
        }

        fn is_empty<T: Default + PartialEq>(section: &T) -> bool {
            *section == T::default()
        }

        /// The kinds' sections of a lock.
        #[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub struct Pins {
            $(
                #[serde(default, skip_serializing_if = "is_empty")]
                pub $key: <$kind as Kind>::Pins,
                $(
                    #[serde(default, skip_serializing_if = "is_empty")]
                    pub $shared: $shared_type,
                )?
            )*
        }

        impl Pins {
            /// The sections' keys. Each is also a feature that this Stowage has.
            pub const KEYS: &'static [&'static str] = &[$(stringify!($key),)*];

            /// The top folders of the served tree that the kinds fill.
            pub const FOLDERS: &'static [Option<&'static str>] = &[$(<$kind>::FOLDER,)*];

            pub fn holds(&self, want: &Want) -> bool {
                match want {
                    $(Want::$label(want) => <$kind>::holds(&self.$key, want),)*
                }
            }

            /// The names of the wants that are held.
            pub fn held(&self) -> Vec<String> {
                [$(<$kind>::held(&self.$key),)*].concat()
            }

            pub fn features(&self) -> Vec<&'static str> {
                [$(<$kind>::features(&self.$key),)*].concat()
            }
        }

        /// What the kinds made from their pins when the release was written.
        #[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub struct Sealed {
            $(
                #[serde(default, skip_serializing_if = "is_empty")]
                pub $key: <$kind as Kind>::Sealed,
            )*
        }

        /// Every kind's part of one release.
        #[derive(Clone, Copy)]
        pub struct Sections<'a> {
            pub pins: &'a Pins,
            pub sealed: &'a Sealed,
            pub naming: Naming,
        }

        impl<'a> Sections<'a> {
            $(
                fn $key(self) -> Section<'a, $kind> {
                    let manifests = &self.pins.manifests;
                    Section { pins: &self.pins.$key, sealed: &self.sealed.$key, manifests, naming: self.naming }
                }
            )*

            /// In the order of their labels' spelling, their names and their pins.
            pub fn artifacts(self) -> Vec<Artifact> {
                let mut all = Vec::new();
                $(all.extend(<$kind>::artifacts(&self.$key()));)*
                all.sort_by(|a, b| (a.kind.as_str(), &a.name, &a.pin).cmp(&(b.kind.as_str(), &b.name, &b.pin)));
                all.dedup_by(|a, b| (a.kind, &a.name, &a.blobs) == (b.kind, &b.name, &b.blobs));
                all
            }

            pub fn metadata(self) -> Vec<(String, Blob)> {
                [$(<$kind>::metadata(&self.$key()),)*].concat()
            }

            /// `artifacts` are all of the kind `label`.
            pub fn bill(self, label: Label, artifacts: &[Artifact]) -> Bill {
                match label {
                    $(Label::$label => <$kind>::bill(&self.$key(), artifacts),)*
                }
            }

            /// The first release is the active one.
            pub fn publish(releases: &[Self], tree: &mut Tree) -> Result<()> {
                $(
                    let sections: Vec<_> = releases.iter().map(|release| release.$key()).collect();
                    <$kind>::publish(&sections, tree)?;
                )*
                Ok(())
            }

            pub fn check(self, store: &dyn Store) -> Result<()> {
                $(<$kind>::check(&self.$key(), store)?;)*
                Ok(())
            }

            pub fn unreachable(self, mirror: &Mirrored) -> Vec<LeftOut> {
                [$(<$kind>::unreachable(&self.$key(), mirror),)*].concat()
            }

            /// What a document says in place of a want that is held. For a chart, that is its repository.
            pub fn address(self, want: &Want, target: &Target) -> Result<String> {
                match want {
                    $(Want::$label(want) => <$kind>::address(&self.$key(), want, target),)*
                }
            }

            /// What each want means, none of which is held under its own name.
            pub fn meanings(self, wants: &[&Want], target: &Target) -> Vec<(Want, Meaning<Want>)> {
                let mut all = Vec::new();
                $(
                    let own = wants.iter().filter_map(|want| match want {
                        Want::$label(own) => Some(own),
                        _ => None,
                    });
                    let own: Vec<_> = own.collect();
                    if !own.is_empty() {
                        for (want, meaning) in own.iter().zip(<$kind>::meanings(&self.$key(), &own, target)) {
                            all.push((Want::$label((*want).clone()), meaning.map(Want::$label)));
                        }
                    }
                )*
                all
            }

            pub fn client_files(self, target: &Target) -> Result<ClientFiles> {
                let mut files = ClientFiles::new();
                $(files.extend(<$kind>::client_files(&self.$key(), target)?);)*
                Ok(files)
            }
        }
    };
}

macro_rules! downloaded_kinds {
    ($($label:ident($kind:ty) in $key:ident,)*) => {
        /// The checked settings of each downloaded kind.
        pub struct Options {
            $(pub $key: <<$kind as Downloaded>::Settings as KindSettings>::Options,)*
            pub hosts: $crate::kinds::hosts::HostSettings,
        }

        $crate::setting::settings! {
            pub struct Settings {
                $(
                    #[command(flatten)]
                    pub $key: <$kind as Downloaded>::Settings => group,
                )*
                #[command(flatten)]
                pub hosts: $crate::kinds::hosts::HostSettings => group,
            }
        }

        impl Settings {
            /// The files that they name, which no output may replace.
            pub fn inputs(&self) -> Vec<&std::path::PathBuf> {
                [$(self.$key.inputs(),)*].concat()
            }

            pub fn options(&self) -> Result<Options> {
                Ok(Options { $($key: self.$key.options()?,)* hosts: self.hosts.clone() })
            }
        }

        /// What documents say to each downloaded kind besides their wants.
        #[derive(Clone, Debug, Default)]
        pub struct Declared {
            $(pub $key: <$kind as Downloaded>::Declared,)*
        }

        /// All that a run asks of the downloaded kinds.
        pub(crate) struct Orders<'a> {
            pub upstream: &'a Upstream,
            pub options: &'a Options,
            pub declared: &'a Declared,
            /// Those that the selection takes, of every kind.
            pub needs: &'a [Need],
            pub pinned: Option<&'a Pins>,
            pub update: Option<&'a $crate::kinds::update::Update>,
        }

        impl<'a> Orders<'a> {
            /// In the order of their sections in a bundle.
            pub(crate) const LABELS: &'static [Label] = &[$(<$kind>::LABEL,)*];

            $(
                fn $key(&self) -> Order<'a, $kind> {
                    let needs = self.needs.iter().filter_map(|need| match &need.want {
                        Want::$label(want) if need.group() == <$kind>::LABEL.group() => {
                            Some(need.with_want(want.clone()))
                        }
                        _ => None,
                    });
                    Order {
                        upstream: self.upstream,
                        options: &self.options.$key,
                        hosts: &self.options.hosts,
                        declared: &self.declared.$key,
                        needs: needs.collect(),
                        pinned: self.pinned.map(|pins| &pins.$key),
                        earlier: None,
                    }
                }
            )*

            /// What is wrong with the orders of the kinds that the run `takes`. `named` is all that the documents
            /// name, selected or not.
            pub(crate) fn review(&self, named: &[Need], takes: impl Fn(Group) -> bool) -> Vec<Problem> {
                let mut problems = Vec::new();
                $(
                    if takes(<$kind>::LABEL.group()) {
                        let any_named = named.iter().any(|need| need.want.label() == <$kind>::LABEL);
                        problems.extend(<$kind>::review(&self.$key(), any_named));
                    }
                )*
                problems
            }

            /// Whether sealing them will take the mirror's key.
            pub(crate) fn need_signing(&self) -> bool {
                [$(<$kind>::SIGNS && !self.$key().needs.is_empty(),)*].contains(&true)
            }

            pub(crate) async fn probe(&self) -> Vec<$crate::kinds::upstream::Probe> {
                let ($($key,)*) = tokio::join!($(downloaded::probe(self.$key()),)*);
                [$($key,)*].into_iter().flatten().collect()
            }

            /// Fetches all kinds at once.
            pub(crate) async fn fetch(&self, sink: &dyn Sink) -> Outcome<Pins> {
                let ($($key,)*) = tokio::join!($(downloaded::fetch_updating(self.$key(), self.update, sink),)*);
                let mut all = Outcome::<Pins>::default();
                $(
                    all.pins.$key = $key.pins;
                    all.trouble.append($key.trouble);
                )*
                all
            }
        }

        impl Pins {
            /// Takes over the downloaded kinds' sections.
            pub fn take_downloaded(&mut self, from: Self) {
                $(self.$key = from.$key;)*
            }

            /// The names of what the downloaded kinds fetch, dependencies included.
            pub(crate) fn download_names(&self) -> Vec<String> {
                let all = std::iter::empty()$(.chain(<$kind>::downloads(&self.$key)))*;
                all.map(|download| download.pin).collect()
            }

            /// Each downloaded kind's blobs, as `Sink::expect` is told of them in a run where nothing fails.
            pub fn downloads(&self) -> Vec<std::collections::BTreeSet<Blob>> {
                vec![$(<$kind>::downloads(&self.$key).iter().map(|download| download.blob).collect(),)*]
            }
        }

        impl Declared {
            /// What a mirror has of the downloaded kinds' needs and repositories. `releases` begin with the active one.
            pub(crate) fn find(
                &self,
                needs: &[Need],
                releases: &[&Pins],
                tree: &Tree,
                store: &dyn Store,
            ) -> (std::collections::BTreeMap<Want, Vec<Found>>, Vec<FoundRepository>) {
                let (mut wants, mut repositories) = (std::collections::BTreeMap::new(), Vec::new());
                $(
                    let sections = releases.iter().map(|pins| &pins.$key).collect();
                    let inquiry = Inquiry { releases: sections, declared: &self.$key, tree, store };
                    let own = needs.iter().filter_map(|need| match &need.want {
                        Want::$label(want) => Some(need.with_want(want.clone())),
                        _ => None,
                    });
                    let own: Vec<_> = own.collect();
                    let found = <$kind>::find(&inquiry, &own);
                    wants.extend(own.into_iter().map(|need| Want::$label(need.want)).zip(found));
                    repositories.extend(<$kind>::find_repositories(&inquiry));
                )*
                (wants, repositories)
            }
        }

        impl Sealed {
            /// Adds the downloaded kinds' indexes. It blocks.
            pub fn seal(
                &mut self,
                pins: &Pins,
                key: Option<&$crate::pgp::SigningKey>,
                cache: &$crate::cache::Cache,
            ) -> Result<()> {
                $(self.$key = <$kind>::seal(&pins.$key, key, cache)?;)*
                Ok(())
            }

            /// The fingerprint of the mirror's key, if it signed anything.
            pub fn signer(&self) -> Option<&str> {
                [$(<$kind>::signer(&self.$key),)*].into_iter().flatten().next()
            }
        }
    };
}

pub(super) use downloaded_kinds;
pub(super) use every_kind;
pub(super) use kinds;
