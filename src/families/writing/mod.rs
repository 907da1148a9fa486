//! What a family writes references back with: the mirror's addresses, and the forms in which they are spelled.

mod form;
mod mirror;
mod output;
mod splices;
mod values;

pub(crate) use self::{
    form::{Form, RepositoryAndVersion, RepositoryForm, Spliced, Unchanged, Unlisted, Whole},
    mirror::{EarlierNames, Mirror, Mirrored},
    output::{NewFile, Output},
};
pub(crate) use values::{InDocument, Overrides, ValuesForm};
