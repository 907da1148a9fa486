//! What a value in `stowage.yaml` may look like. The reader's checks and the JSON Schema both follow from it.

use serde_json::{Value as Json, json};

use crate::{base::Problem, families::reading::Reader, text::yaml::Cursor};

/// Each text is the description that an editor shows.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    /// Any scalar but null. It is read as it was written, so `1.10` stays `1.10`.
    Text(&'static str),
    List(&'static str, &'static Shape),
    /// A map with these keys and no others.
    Map(&'static str, &'static [Field]),
    /// A map whose keys are the user's, with values of any shape.
    OpenMap(&'static str),
    /// No two of these are both text, both lists or both maps.
    Either(&'static [Shape]),
}

#[derive(Clone, Copy)]
pub(super) struct Field {
    key: &'static str,
    shape: Shape,
    is_required: bool,
}

impl Field {
    /// Null stands for an absent value.
    pub(super) const fn optional(key: &'static str, shape: Shape) -> Self {
        Self { key, shape, is_required: false }
    }

    pub(super) const fn required(key: &'static str, shape: Shape) -> Self {
        Self { key, shape, is_required: true }
    }
}

impl Shape {
    /// Reports all that is wrong with the value, and says whether it may be read.
    pub(super) fn check(&self, reader: &mut Reader, at: &Cursor) -> bool {
        if reader.inputs.ignored.contains_key(&at.id()) {
            return true;
        }
        let mut is_sound = true;
        match self.choose(at) {
            None => {
                let hint = "see docs/stowage-yaml.md, or give your editor `stowage generate schema`";
                reader.report(at, Problem::error(format!("{} is expected here", self.noun())).hint(hint));
                is_sound = false;
            }
            Some(Self::List(_, item)) => {
                for value in at.each() {
                    is_sound &= item.check(reader, &value);
                }
            }
            Some(Self::Map(_, fields)) => {
                is_sound = check_keys(reader, at, &Vec::from_iter(fields.iter().map(|field| field.key)));
                for field in *fields {
                    let value =
                        if field.is_required { reader.required(at, field.key) } else { at.at(field.key) };
                    is_sound &= value.map_or(!field.is_required, |value| field.shape.check(reader, &value));
                }
            }
            Some(_) => {}
        }
        is_sound
    }

    /// This shape or the alternative that is of the value's type.
    fn choose(&self, at: &Cursor) -> Option<&Self> {
        match self {
            Self::Text(_) => at.text().map(|_| self),
            Self::List(..) => at.list().map(|_| self),
            Self::Map(..) | Self::OpenMap(_) => at.map().map(|_| self),
            Self::Either(shapes) => shapes.iter().find_map(|shape| shape.choose(at)),
        }
    }

    fn noun(&self) -> String {
        match self {
            Self::Text(_) => "text".to_owned(),
            Self::List(..) => "a list".to_owned(),
            Self::Map(_, fields) => {
                format!(
                    "a map with the keys {}",
                    Vec::from_iter(fields.iter().map(|field| field.key)).join(", ")
                )
            }
            Self::OpenMap(_) => "a map".to_owned(),
            Self::Either(shapes) => Vec::from_iter(shapes.iter().map(Self::noun)).join(" or "),
        }
    }

    fn schema(&self) -> Json {
        match self {
            Self::Text(about) => json!({ "description": about, "type": ["string", "number", "boolean"] }),
            Self::List(about, item) => {
                json!({ "description": about, "type": ["array"], "items": item.schema() })
            }
            Self::Map(about, fields) => map_schema(about, fields),
            Self::OpenMap(about) => json!({ "description": about, "type": ["object"] }),
            Self::Either(shapes) => json!({ "anyOf": Vec::from_iter(shapes.iter().map(Self::schema)) }),
        }
    }
}

pub(super) fn map_schema(about: &str, fields: &[Field]) -> Json {
    let mut properties = serde_json::Map::new();
    let mut required = Vec::new();
    for field in fields {
        let mut schema = field.shape.schema();
        if field.is_required {
            required.push(field.key);
        } else if let Some(Json::Array(types)) = schema.get_mut("type") {
            types.push("null".into());
        } else if let Some(Json::Array(alternatives)) = schema.get_mut("anyOf") {
            alternatives.push(json!({ "type": "null" }));
        }
        properties.insert(field.key.to_owned(), schema);
    }
    json!({
        "description": about,
        "type": ["object"],
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    })
}

/// Reports each key that is not among the `known`, or that is written twice, and says whether there was none.
pub(super) fn check_keys(reader: &mut Reader, map: &Cursor, known: &[&str]) -> bool {
    let mut is_sound = true;
    for value in map.each() {
        let key = value.key();
        let is_repeated =
            map.map().is_some_and(|map| map.written().filter(|it| it.name() == key).count() > 1);
        let problem = if !known.contains(&key) {
            Problem::error(format!("the key `{key}` is not known here"))
                .hint(format!("the known keys are {}", known.join(", ")))
        } else if is_repeated {
            Problem::error(format!("the key `{key}` is written twice, so the first would be lost"))
                .hint("join the two")
        } else {
            continue;
        };
        // It is a value that `--ignore` names, and a key that the message should point at.
        let is_ignored = reader.inputs.ignored.contains_key(&value.id());
        reader.report(&if is_ignored { value.clone() } else { value.key_cursor() }, problem);
        is_sound &= is_ignored;
    }
    is_sound
}
