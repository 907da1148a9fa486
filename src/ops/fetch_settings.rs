//! The settings that choose what a run takes.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use crate::{
    base::{Checksum, Error, Result},
    fetch::{Options, Selection, Shard},
    kinds::{
        self, Group, Remap, Update,
        image::{Follow, SignatureRule, Signer},
    },
    oci::{Naming, Platform},
    release::Lock,
    render::Cluster,
    setting::{Paths, settings},
};

settings! {
    #[command(next_help_heading = "Choosing what to take")]
    pub struct FetchSettings {
        /// Use exactly these pins
        #[arg(long, value_name = "FILE")]
        pub lock: Option<PathBuf> => file_paths,
        /// Refresh only the lock's pins that match. The others stay, and new names are added
        #[arg(long, value_name = "GLOB", num_args = 0..=1, default_missing_value = "")]
        pub update: Vec<String> => flag_only,
        /// Take only these kinds
        #[arg(long, value_delimiter = ',', value_name = "KINDS")]
        pub only: Vec<Group> => file,
        /// Leave out artifacts whose name matches
        #[arg(long, value_name = "GLOB")]
        pub skip: Vec<String> => flag_only,
        #[arg(skip)]
        pub skip_list: Vec<String> => file as "skip",
        /// Fetch what is named FROM... from TO...
        #[arg(long, value_name = "FROM=TO")]
        pub remap: Vec<String> => flag_only,
        #[arg(skip)]
        pub remap_table: BTreeMap<String, String> => file as "remap",
        /// Take only these platforms of images named by tag
        #[arg(long, value_delimiter = ',', value_name = "OS/ARCH")]
        pub platform: Vec<Platform> => file,
        /// Do not look for signatures, attestations and SBOMs
        #[arg(long)]
        pub no_attachments: bool => file,
        /// How much of an image's name its repository keeps [default: full]
        #[arg(long)]
        pub naming: Option<Naming> => file,
        /// How charts from git travel [default: git]
        #[arg(long, value_name = "FORM")]
        pub charts: Option<ChartForm> => file,
        /// Also take the images of the charts that come with no values
        #[arg(long)]
        pub discover: bool => file,
        /// Find those images by rendering the charts with their own values
        #[arg(long)]
        pub render: bool => file,
        /// Do not run helm. Each chart that has values is then a doubt
        #[arg(long, conflicts_with = "render")]
        pub no_render: bool => flag_only,
        #[arg(skip)]
        pub no_render_in_file: bool => file as "no-render",
        /// The Kubernetes version that charts are rendered for [default: helm's]
        #[arg(long, value_name = "VERSION")]
        pub kube_version: Option<String> => file,
        /// The APIs that charts may count on, besides Kubernetes' own
        #[arg(long, value_delimiter = ',', value_name = "GROUP/VERSION")]
        pub api_versions: Vec<String> => file,
        /// The nodes use the generated mirror configuration, so an image that a chart cannot move is no gap
        #[arg(long)]
        pub node_mirrors: bool => file,
        /// Count every doubt as a gap
        #[arg(long)]
        pub strict: bool => file,
        /// Let the documents travel with their private keys, passwords and tokens
        #[arg(long)]
        pub carry_secrets: bool => flag_only,
        /// Leave out what cannot be fetched, and exit with 3
        #[arg(long)]
        pub keep_going: bool => file,
        #[command(flatten)]
        pub kinds: kinds::Settings => group,
        /// Write Prometheus metrics to this file
        #[arg(long, value_name = "FILE")]
        pub metrics: Option<PathBuf> => file_paths,
        #[arg(skip)]
        pub follow: Vec<Follow> => file,
        #[arg(skip)]
        pub policy: Option<Policy> => file_paths,
    }
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChartForm {
    /// The pinned commits, with their history
    Git,
    /// Each chart's folder, as an archive
    Tar,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// By image prefix.
    pub signatures: BTreeMap<String, Signer>,
    /// By URL.
    pub checksums: BTreeMap<String, Checksum>,
}

impl Paths for Signer {
    fn paths(&mut self) -> Vec<&mut PathBuf> {
        match self {
            Self::Key(path) => vec![path],
            Self::Keyless(identity) => vec![&mut identity.trusted_root],
        }
    }
}

impl Paths for Policy {
    fn paths(&mut self) -> Vec<&mut PathBuf> {
        self.signatures.paths()
    }
}

impl FetchSettings {
    /// The files that these settings name, which no output may replace.
    pub(super) fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        // A lock that is being updated may be written back.
        self.lock.iter().filter(|_| self.update.is_empty()).chain(self.kinds.inputs())
    }

    /// Either flag beats the opposite key in the file.
    pub(super) fn runs_helm(&self) -> bool {
        !self.no_render && (self.render || !self.no_render_in_file)
    }

    pub(super) fn selection(&self, shard: Option<Shard>) -> Result<Selection> {
        Selection::new(&self.only, &[&self.skip[..], &self.skip_list].concat(), shard)
    }

    pub(super) fn remaps(&self) -> Result<Vec<Remap>> {
        let from_file = self.remap_table.iter().map(|(from, to)| Remap::new(from, to));
        let from_flags = self.remap.iter().map(|text| text.parse());
        from_file.chain(from_flags).collect()
    }

    pub(super) fn options(&self, shard: Option<Shard>) -> Result<Options> {
        let policy = self.policy.clone().unwrap_or_default();
        let rules = policy.signatures.iter().map(|(prefix, key)| SignatureRule::new(prefix, key));
        let mut kinds = self.kinds.options()?;
        kinds.files.checksums = policy.checksums.clone().into();
        if !self.update.is_empty() && self.lock.is_none() {
            return Err(
                Error::input("--update goes with --lock").hint("name the lock whose pins are to be kept")
            );
        }
        let mut options = Options {
            update: (!self.update.is_empty()).then(|| Update::new(&self.update)).transpose()?,
            bases: Default::default(),
            selection: self.selection(shard)?,
            pinned: self.lock.as_deref().map(read_lock).transpose()?,
            naming: self.naming.unwrap_or_default(),
            platforms: self.platform.clone(),
            attachments: !self.no_attachments,
            chart_archives: self.charts == Some(ChartForm::Tar),
            discover: self.discover,
            render: self.render && self.runs_helm(),
            no_render: !self.runs_helm(),
            cluster: Cluster {
                kube_version: self.kube_version.clone(),
                api_versions: self.api_versions.clone(),
            },
            node_mirrors: self.node_mirrors,
            strict: self.strict,
            carry_secrets: self.carry_secrets,
            follow: self.follow.clone(),
            signature_rules: rules.collect::<Result<_>>()?,
            kinds,
        };
        options.drop_refreshed_pins()?;
        Ok(options)
    }
}

fn read_lock(path: &Path) -> Result<Lock> {
    let bytes = fs_err::read(path).map_err(Error::input)?;
    Lock::parse(&bytes).map_err(|error| error.about(path.display()))
}
