//! The flags and keys that say where Python packages come from, and for which hosts.

use std::path::PathBuf;

use super::host::Host;
use crate::{base::Result, kinds::downloaded::KindSettings, net::parse_url, setting::settings};

settings! {
    pub struct PythonSettings {
        /// The simple index, for Python lock files that name none
        #[arg(long, value_name = "URL")]
        pub python_index: Option<String> => file,
        /// The hosts' Python and platform, such as cp312-manylinux_2_34_x86_64 [default: this machine's]
        #[arg(long, value_name = "TAG", value_delimiter = ',')]
        pub python_for: Vec<String> => file,
    }
}

pub struct Options {
    pub index: Option<String>,
    pub hosts: Vec<Host>,
}

impl KindSettings for PythonSettings {
    type Options = Options;

    fn inputs(&self) -> Vec<&PathBuf> {
        Vec::new()
    }

    fn options(&self) -> Result<Options> {
        if let Some(index) = &self.python_index {
            parse_url(index)?;
        }
        let hosts = self.python_for.iter().map(|host| host.parse()).collect::<Result<_>>()?;
        Ok(Options { index: self.python_index.clone(), hosts })
    }
}
