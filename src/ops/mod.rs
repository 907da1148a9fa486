//! One operation for each command, with all its rules.
//!
//! Each module has a `Request`, which is also the command's flags, and a `run`. That lays the request over the
//! settings file, checks it, does the work and returns the result. Nothing here prints: warnings and the steps on
//! the way go to the [`Session`]'s [`Reporter`].

pub mod bundle;
pub mod check;
pub mod diff;
pub mod doctor;
pub mod export;
pub mod init;
pub mod inspect;
pub mod inventory;
pub mod load;
pub mod lock;
pub mod mirror;
pub mod plan;
pub mod prune;
pub mod push;
pub mod push_git;
pub mod releases;
pub mod rewrite;
pub mod serve;
pub mod sign;
pub mod validate;
pub mod verify;

mod addresses;
mod config;
mod fetch;
mod fetch_settings;
mod general_settings;
mod input;
mod manifests;
mod mirror_key;
mod output_folder;
mod partial;
mod read_settings;
mod reporter;
mod session;
mod spares;
mod status;
mod switch;

pub use addresses::{Addresses, NamedTarget};
pub use config::find_settings_file;
pub use fetch_settings::{ChartForm, FetchSettings, Policy};
pub use general_settings::{GeneralSettings, Size};
pub use input::Input;
pub use manifests::WrittenManifests;
pub use mirror_key::{KeyChange, KeySettings};
pub use read_settings::ReadSettings;
pub use reporter::{Event, Reporter, WrittenBundle};
pub use session::Session;
pub use status::Status;
pub(crate) use status::in_order;
