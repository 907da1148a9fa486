//! What a family reads with: the inputs, the checks of each reference, and the record of what was found.

pub(crate) mod chart_sources;
mod deployments;
mod embedded;
mod findings;
mod fingerprint;
pub(crate) mod images;
mod includes;
mod including;
mod inputs;
mod installation;
mod provenance;
mod reader;
pub(crate) mod strays;

pub(crate) use deployments::{Build, Content, Deployments, OwnSource, RemoteFolder, TagRange};
pub(crate) use installation::{Chart, ChartOrigin, Deployer, Installation};

pub(crate) use self::{
    findings::{RepositoryUsage, Uncarriable, Usage},
    includes::{Absent, Includes, Listing, Reach},
    inputs::Inputs,
    provenance::{Link, Provenance},
    reader::Reader,
};
