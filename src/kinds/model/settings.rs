//! Which hub models come from, and the token for it.

use std::{env, path::PathBuf};

use crate::{
    base::Result,
    kinds::downloaded::KindSettings,
    net::{Secret, parse_url},
    setting::settings,
};

settings! {
    pub struct ModelSettings {
        /// The hub that models come from [default: HF_ENDPOINT]
        #[arg(long, value_name = "URL")]
        pub model_endpoint: Option<String> => file,
    }
}

pub struct Options {
    /// With no final slash.
    pub endpoint: Option<String>,
    pub(super) token: Option<Secret>,
}

impl KindSettings for ModelSettings {
    type Options = Options;

    fn inputs(&self) -> Vec<&PathBuf> {
        Vec::new()
    }

    fn options(&self) -> Result<Options> {
        if let Some(endpoint) = &self.model_endpoint {
            parse_url(endpoint)?;
        }
        let plain = |url: String| url.trim_end_matches('/').to_owned();
        let own = variable("HF_ENDPOINT").map(plain);
        let endpoint = self.model_endpoint.clone().map(plain).or(own.clone());
        // A settings file can come with a checkout, and must not be able to send the token elsewhere.
        let token = if own.is_some() && endpoint == own { token() } else { None };
        Ok(Options { endpoint, token })
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// From the environment, or from where `hf auth login` keeps it.
fn token() -> Option<Secret> {
    let saved = || {
        let home =
            variable("HF_HOME").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("huggingface")));
        let path = variable("HF_TOKEN_PATH").map(PathBuf::from).or_else(|| Some(home?.join("token")))?;
        std::fs::read_to_string(path).ok()
    };
    variable("HF_TOKEN").or_else(saved).map(|token| token.trim().to_owned().into())
}
