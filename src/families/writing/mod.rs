//! What a family writes references back with: the mirror's addresses, and the forms in which they are spelled.

mod form;
mod mirror;
mod output;

pub(crate) use self::{
    form::{Form, Prefixed, RepositoryAndVersion, RepositoryForm, Unchanged, Whole},
    mirror::{EarlierNames, Mirror, Mirrored},
    output::Output,
};
