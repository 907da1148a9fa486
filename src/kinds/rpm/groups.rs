//! The groups and environments of a comps file.

use super::{
    index::{Metadata, lossy},
    xml::Element,
};
use crate::{base::Result, cache::Cache};

pub(super) struct Group {
    pub id: String,
    pub is_environment: bool,
    /// In every language.
    names: Vec<String>,
    /// Those that an install takes, conditional ones included.
    pub packages: Vec<String>,
    /// An environment's groups.
    pub members: Vec<String>,
    pub record: String,
}

impl Group {
    pub(super) fn read(comps: &Metadata, cache: &Cache) -> Result<Vec<Self>> {
        let mut groups = Vec::new();
        for kind in ["group", "environment"] {
            comps.records(cache, kind, |record| {
                groups.push(Self::parse(&lossy(record))?);
                Ok(())
            })?;
        }
        Ok(groups)
    }

    fn parse(record: &str) -> Result<Self> {
        let group = Element::parse(record)?;
        let text = |element: &Element| element.text().into_owned();
        let options = group.items("optionlist").filter(|option| option.attribute("default") == "true");
        Ok(Self {
            id: group.text_of("id").into_owned(),
            is_environment: group.name() == "environment",
            names: group.all("name").map(text).collect(),
            packages: group
                .items("packagelist")
                .filter(|it| it.attribute("type") != "optional")
                .map(text)
                .collect(),
            members: group.items("grouplist").chain(options).map(text).collect(),
            record: record.to_owned(),
        })
    }

    pub(super) fn is_called(&self, name: &str) -> bool {
        self.id.eq_ignore_ascii_case(name) || self.names.iter().any(|own| own.eq_ignore_ascii_case(name))
    }
}
