//! What a family writes references back with: the mirror's addresses, and the forms in which they are spelled.

mod finish;
mod form;
mod mirror;
mod output;
mod splices;
mod values;

pub(crate) use finish::{Finish, PartsOfText, WholeFile, YamlInText, new_text};
pub(crate) use values::{InDocument, Overrides, ValuesForm, set as set_value};

pub(crate) use self::{
    form::{ChartEntry, Form, RepositoryAndVersion, RepositoryForm, Spliced, Unchanged, Unlisted, Whole},
    mirror::{EarlierNames, Mirror, Mirrored},
    output::{NewFile, Output},
};
