//! The hosts' Python and platform: which wheels they take, in what order, and what markers see there.

use std::{fmt, str::FromStr, sync::LazyLock};

use pep508_rs::{MarkerEnvironment, MarkerEnvironmentBuilder};
use regex::Regex;

use crate::base::{Error, Result};

/// Later than any real patch release.
const LATEST_PATCH: u32 = 99;
const MANYLINUX_ALIASES: [(&str, u32); 3] = [("manylinux1", 5), ("manylinux2010", 12), ("manylinux2014", 17)];
const EXAMPLE: &str = "cp312-manylinux_2_34_x86_64";

/// CPython 3 on one platform. Written as in a wheel's name, such as `cp312-manylinux_2_34_x86_64`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Host {
    minor: u32,
    is_free_threaded: bool,
    system: System,
    architecture: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum System {
    /// The minor version of glibc 2.
    Glibc(u32),
    /// The minor version of musl 1.
    Musl(u32),
    /// The major version.
    MacOs(u32),
    Windows,
}

impl FromStr for Host {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        static FORM: LazyLock<Regex> = LazyLock::new(|| {
            let system = r"manylinux_2_([0-9]{1,3})|musllinux_1_([0-9])|macosx_([1-9][0-9])_0|win";
            let architecture = "x86_64|aarch64|i686|armv7l|ppc64le|s390x|riscv64|loongarch64|arm64|amd64";
            Regex::new(&format!("^cp3([0-9]{{1,2}})(t?)-(?:{system})_({architecture})$"))
                .expect("a valid pattern")
        });
        let mut plain = text.to_owned();
        for (alias, glibc) in MANYLINUX_ALIASES {
            plain = plain.replace(&format!("{alias}_"), &format!("manylinux_2_{glibc}_"));
        }
        let invalid = || Error::input(format!("{text:?} is not a Python and a platform, such as {EXAMPLE}"));
        let parts = FORM.captures(&plain).ok_or_else(invalid)?;
        let number = |group: usize| parts.get(group)?.as_str().parse().ok();
        let system = match (number(3), number(4), number(5)) {
            (Some(minor), ..) => System::Glibc(minor),
            (_, Some(minor), _) => System::Musl(minor),
            (.., Some(major)) => System::MacOs(major),
            _ => System::Windows,
        };
        let architecture = parts[6].to_owned();
        let is_known = match system {
            System::Glibc(_) | System::Musl(_) => !matches!(&architecture[..], "arm64" | "amd64"),
            System::MacOs(major) => major >= 11 && matches!(&architecture[..], "arm64" | "x86_64"),
            System::Windows => matches!(&architecture[..], "arm64" | "amd64"),
        };
        let minor = number(1).filter(|_| is_known).ok_or_else(invalid)?;
        Ok(Self { minor, is_free_threaded: &parts[2] == "t", system, architecture })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let system = match self.system {
            System::Glibc(minor) => format!("manylinux_2_{minor}"),
            System::Musl(minor) => format!("musllinux_1_{minor}"),
            System::MacOs(major) => format!("macosx_{major}_0"),
            System::Windows => "win".to_owned(),
        };
        let threading = if self.is_free_threaded { "t" } else { "" };
        write!(f, "cp3{}{threading}-{system}_{}", self.minor, self.architecture)
    }
}

impl Host {
    /// Asks this machine's `python3`.
    pub(super) async fn local() -> Result<Self> {
        const SCRIPT: &str = "import os, sys, sysconfig\n\
            musl = 'musl' in (sysconfig.get_config_var('HOST_GNU_TYPE') or '')\n\
            libc = 'musllinux_1_2' if musl else 'manylinux_2_' + os.confstr('CS_GNU_LIBC_VERSION').split('.')[1]\n\
            threading = 't' if 't' in sys.abiflags else ''\n\
            print('cp3%d%s-%s_%s' % (sys.version_info[1], threading, libc, os.uname()[4]))";
        let output = tokio::process::Command::new("python3").args(["-I", "-S", "-c", SCRIPT]).output().await;
        let host = output.ok().and_then(|output| String::from_utf8_lossy(&output.stdout).trim().parse().ok());
        host.ok_or_else(|| {
            Error::input("the hosts' Python is not given, and this machine has no python3 to go by")
                .hint(format!("name it, as in --python-for {EXAMPLE}"))
        })
    }

    /// The `python-abi-platform` tags that it takes, from the best, in the order that pip and uv share.
    pub(super) fn tags(&self) -> Vec<String> {
        let own = format!("cp3{}", self.minor);
        let (abi, stable) = match (self.is_free_threaded, self.minor) {
            (true, _) => (format!("{own}t"), "abi3t"),
            (false, ..8) => (format!("{own}m"), "abi3"),
            (false, _) => (own.clone(), "abi3"),
        };
        let mut generic = vec![format!("py3{}-none", self.minor), "py3-none".to_owned()];
        generic.extend((0..self.minor).rev().map(|minor| format!("py3{minor}-none")));
        let mut pythons = vec![format!("{own}-{abi}"), format!("{own}-{stable}"), format!("{own}-none")];
        pythons.extend((2..self.minor).rev().map(|minor| format!("cp3{minor}-{stable}")));

        let platforms = self.platforms();
        let mut tags = Vec::new();
        for python in pythons.iter().chain(&generic) {
            tags.extend(platforms.iter().map(|platform| format!("{python}-{platform}")));
        }
        tags.push(format!("{own}-none-any"));
        tags.extend(generic.iter().map(|python| format!("{python}-any")));
        tags
    }

    fn platforms(&self) -> Vec<String> {
        let mut systems = Vec::new();
        let mut architectures = vec![&self.architecture[..]];
        match self.system {
            System::Glibc(newest) => {
                for minor in (5..=newest).rev() {
                    systems.push(format!("manylinux_2_{minor}"));
                    let alias = MANYLINUX_ALIASES.iter().find(|(_, glibc)| *glibc == minor);
                    systems.extend(alias.map(|(alias, _)| alias.to_string()));
                }
                systems.push("linux".to_owned());
            }
            System::Musl(newest) => {
                systems.extend((0..=newest).rev().map(|minor| format!("musllinux_1_{minor}")));
                systems.push("linux".to_owned());
            }
            System::MacOs(newest) => {
                systems.extend((11..=newest).rev().map(|major| format!("macosx_{major}_0")));
                systems.extend((4..=16).rev().map(|minor| format!("macosx_10_{minor}")));
                architectures.push("universal2");
            }
            System::Windows => systems.push("win".to_owned()),
        }
        let of = |system| architectures.iter().map(move |architecture| format!("{system}_{architecture}"));
        systems.iter().flat_map(of).collect()
    }

    /// One for each patch release, since the hosts may have any.
    pub(super) fn environments(&self) -> Vec<MarkerEnvironment> {
        (0..30).chain([LATEST_PATCH]).map(|patch| self.environment(patch)).collect()
    }

    pub(super) fn latest_environment(&self) -> MarkerEnvironment {
        self.environment(LATEST_PATCH)
    }

    fn environment(&self, patch: u32) -> MarkerEnvironment {
        let (os_name, platform_system, sys_platform, machine) = match self.system {
            System::Glibc(_) | System::Musl(_) => ("posix", "Linux", "linux", self.architecture.clone()),
            System::MacOs(_) => ("posix", "Darwin", "darwin", self.architecture.clone()),
            System::Windows => ("nt", "Windows", "win32", self.architecture.to_uppercase()),
        };
        let version = format!("3.{}.{patch}", self.minor);
        let builder = MarkerEnvironmentBuilder {
            implementation_name: "cpython",
            implementation_version: &version,
            os_name,
            platform_machine: &machine,
            platform_python_implementation: "CPython",
            platform_release: "",
            platform_system,
            platform_version: "",
            python_full_version: &version,
            python_version: &format!("3.{}", self.minor),
            sys_platform,
        };
        builder.try_into().expect("the versions are numbers")
    }

    /// The values of uv's `--python-version` and `--python-platform`.
    pub(super) fn for_uv(&self) -> (String, String) {
        let architecture = match &self.architecture[..] {
            "arm64" => "aarch64",
            "amd64" => "x86_64",
            other => other,
        };
        let system = match self.system {
            // uv knows only some versions of glibc, and an older one's wheels do as well.
            System::Glibc(..28) => "manylinux_2_17".to_owned(),
            System::Glibc(28..31) => "manylinux_2_28".to_owned(),
            System::Glibc(minor) => format!("manylinux_2_{}", minor.min(40)),
            System::Musl(_) => "unknown-linux-musl".to_owned(),
            System::MacOs(_) => "apple-darwin".to_owned(),
            System::Windows => "pc-windows-msvc".to_owned(),
        };
        (format!("3.{}.{LATEST_PATCH}", self.minor), format!("{architecture}-{system}"))
    }
}
