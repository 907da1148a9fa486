//! Declares a setting once, for the command line and `stowage.toml` alike.
//!
//! A field in [`settings!`] is a flag, and the rule after its `=>` says what the file may add. The file's key is the
//! field's name with hyphens. A setting with no flag is marked `#[arg(skip)]`.

use std::{
    collections::BTreeMap,
    fmt::Display,
    ops::Range,
    path::{Path, PathBuf},
};

use indexmap::IndexSet;
use serde::de::DeserializeOwned;
use toml::de::{DeTable, ValueDeserializer};

use crate::base::{Error, Result, durable::folder_of};

/// Declares a struct of flags, and how the file fills it. Each rule is a method of [`Reader`], and every field must
/// name one, so that nothing is read from the file by oversight.
///
/// ```text
/// settings! {
///     pub struct Example {
///         /// The help text
///         #[arg(long, value_name = "FILE")]
///         pub lock: Option<PathBuf> => file_paths,
///         #[arg(skip)]
///         pub remap_table: BTreeMap<String, String> => file as "remap",
///     }
/// }
/// ```
macro_rules! settings {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident {
            $($(#[$field_attribute:meta])* $visibility:vis $field:ident: $type:ty => $rule:ident $(as $key:literal)?,)*
        }
    ) => {
        #[derive(Clone, Default, clap::Args)]
        #[group(skip)]
        $(#[$attribute])*
        #[allow(unreachable_pub, reason = "some groups are exported, and some are not")]
        pub struct $name {
            $($(#[$field_attribute])* $visibility $field: $type,)*
        }

        impl $crate::setting::Settings for $name {
            #[allow(unused_variables, reason = "a group may be empty")]
            fn fill(&mut self, reader: &mut $crate::setting::Reader) -> $crate::base::Result<()> {
                $(reader.$rule(&$crate::setting::settings!(@key $field $($key)?), &mut self.$field)?;)*
                Ok(())
            }
        }
    };
    (@key $field:ident) => { stringify!($field).replace('_', "-") };
    (@key $field:ident $key:literal) => { String::from($key) };
}
pub(crate) use settings;

/// A group of settings, as [`settings!`] declares it.
pub trait Settings {
    /// Takes from the file what the flags left open.
    fn fill(&mut self, reader: &mut Reader) -> Result<()>;
}

/// A value that the file may supply.
pub trait Value: DeserializeOwned {
    /// Whether a flag has set it, so that the file's value does not count.
    fn is_set(&self) -> bool;
}

impl Value for bool {
    fn is_set(&self) -> bool {
        *self
    }
}

impl<T: DeserializeOwned> Value for Option<T> {
    fn is_set(&self) -> bool {
        self.is_some()
    }
}

impl<T: DeserializeOwned> Value for Vec<T> {
    fn is_set(&self) -> bool {
        !self.is_empty()
    }
}

impl<T: DeserializeOwned> Value for BTreeMap<String, T> {
    fn is_set(&self) -> bool {
        !self.is_empty()
    }
}

/// A value with paths in it.
pub trait Paths {
    fn paths(&mut self) -> Vec<&mut PathBuf>;
}

impl Paths for PathBuf {
    fn paths(&mut self) -> Vec<&mut PathBuf> {
        vec![self]
    }
}

impl<T: Paths> Paths for Option<T> {
    fn paths(&mut self) -> Vec<&mut PathBuf> {
        self.iter_mut().flat_map(T::paths).collect()
    }
}

impl<T: Paths> Paths for Vec<T> {
    fn paths(&mut self) -> Vec<&mut PathBuf> {
        self.iter_mut().flat_map(T::paths).collect()
    }
}

impl<T: Paths> Paths for BTreeMap<String, T> {
    fn paths(&mut self) -> Vec<&mut PathBuf> {
        self.values_mut().flat_map(T::paths).collect()
    }
}

/// A `stowage.toml`.
pub struct SettingsFile {
    path: PathBuf,
    text: String,
}

impl SettingsFile {
    /// Refuses a wrong value, and a key that none of the `known` groups declares.
    pub fn read(path: PathBuf, known: &mut [&mut dyn Settings]) -> Result<Self> {
        let bytes = fs_err::read(&path).map_err(Error::input)?;
        let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
        if is_damaged {
            return Err(Error::input(format!("{} is not UTF-8 text; save it as UTF-8", path.display())));
        }
        let file = Self { path, text: text.into_owned() };
        let mut reader = file.reader()?;
        for group in known {
            group.fill(&mut reader)?;
        }
        reader.refuse_unknown_keys()?;
        Ok(file)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Lays the flags in `settings` over the file.
    pub fn fill(&self, settings: &mut impl Settings) -> Result<()> {
        settings.fill(&mut self.reader()?)
    }

    fn reader(&self) -> Result<Reader<'_>> {
        let table = DeTable::parse(&self.text).map_err(|error| self.error(error.span(), error.message()))?;
        Ok(Reader { file: self, table: table.into_inner(), declared: IndexSet::new() })
    }

    /// The parser's own rendering quotes the line, which could hold a password.
    fn error(&self, span: Option<Range<usize>>, message: impl Display) -> Error {
        let before = &self.text[..span.map_or(0, |span| span.start)];
        let line = 1 + before.matches('\n').count();
        Error::input(format!("{}:{line}: {message}", self.path.display()))
    }

    fn resolve(&self, written: &Path) -> PathBuf {
        match (written.strip_prefix("~"), dirs::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => folder_of(&self.path).join(written),
        }
    }
}

/// One pass over the file. Its public methods are the rules that [`settings!`] takes.
pub struct Reader<'a> {
    file: &'a SettingsFile,
    table: DeTable<'a>,
    declared: IndexSet<String>,
}

impl Reader<'_> {
    /// The file may not set it.
    pub fn flag_only<T>(&mut self, _key: &str, _setting: &mut T) -> Result<()> {
        Ok(())
    }

    /// The file's value counts unless the flag is given. A list from the command line replaces the file's.
    pub fn file<T: Value>(&mut self, key: &str, setting: &mut T) -> Result<()> {
        if let Some(value) = self.value(key)?
            && !setting.is_set()
        {
            *setting = value;
        }
        Ok(())
    }

    /// Like [`Self::file`], with the file's paths taken from its own folder, or after `~` from the home folder.
    pub fn file_paths<T: Value + Paths>(&mut self, key: &str, setting: &mut T) -> Result<()> {
        if let Some(mut value) = self.value::<T>(key)?
            && !setting.is_set()
        {
            for path in value.paths() {
                *path = self.file.resolve(path);
            }
            *setting = value;
        }
        Ok(())
    }

    /// The file's list is added to the command line's.
    pub fn file_adds<T: DeserializeOwned>(&mut self, key: &str, setting: &mut Vec<T>) -> Result<()> {
        setting.extend(self.value::<Vec<T>>(key)?.unwrap_or_default());
        Ok(())
    }

    /// Another group of settings, whose keys stand beside this group's.
    pub fn group(&mut self, _key: &str, group: &mut impl Settings) -> Result<()> {
        group.fill(self)
    }

    fn value<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        self.declared.insert(key.to_owned());
        let Some(value) = self.table.get(key) else { return Ok(None) };
        match T::deserialize(ValueDeserializer::from(value.clone())) {
            Ok(value) => Ok(Some(value)),
            Err(error) => Err(self.file.error(error.span().or(Some(value.span())), error.message())),
        }
    }

    fn refuse_unknown_keys(&self) -> Result<()> {
        let Some(key) = self.table.keys().find(|key| !self.declared.contains(&key.get_ref()[..])) else {
            return Ok(());
        };
        let expected: Vec<_> = self.declared.iter().map(|key| format!("`{key}`")).collect();
        let message = format!("unknown field `{}`, expected one of {}", key.get_ref(), expected.join(", "));
        Err(self.file.error(Some(key.span()), message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    settings! {
        pub struct Example {
            #[arg(long)]
            only: Vec<String> => file,
            #[arg(long)]
            skip: Vec<String> => file_adds,
            #[arg(long)]
            lock: Option<PathBuf> => file_paths,
            #[arg(long)]
            carry_secrets: bool => flag_only,
        }
    }

    fn read(folder: &Path, text: &str) -> Result<SettingsFile> {
        let path = folder.join("stowage.toml");
        std::fs::write(&path, text).unwrap();
        SettingsFile::read(path, &mut [&mut Example::default()])
    }

    #[test]
    fn flags_are_laid_over_the_file_by_each_fields_rule() {
        let folder = tempfile::tempdir().unwrap();
        let file = read(folder.path(), "only = ['file']\nskip = ['file']\nlock = 'a.lock'").unwrap();
        let flag = vec!["flag".to_owned()];
        let mut settings = Example { only: flag.clone(), skip: flag, ..Example::default() };
        file.fill(&mut settings).unwrap();
        assert_eq!(settings.only, ["flag"]);
        assert_eq!(settings.skip, ["flag", "file"]);
        assert_eq!(settings.lock, Some(folder.path().join("a.lock")));
    }

    #[test]
    fn a_file_saved_as_utf16_is_read_and_one_in_an_unknown_encoding_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let only_in = |bytes: &[u8]| {
            std::fs::write(&file, bytes).unwrap();
            let mut settings = Example::default();
            SettingsFile::read(file.path().to_owned(), &mut [&mut settings]).map(|_| settings.only)
        };
        let utf16: Vec<_> = "\u{feff}only = ['é']\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(only_in(&utf16).unwrap(), ["é"]);
        assert!(only_in(b"only = ['\xe9']").unwrap_err().message.contains("save it as UTF-8"));
    }

    #[test]
    fn a_wrong_value_or_a_flag_only_setting_is_refused_with_its_line() {
        let folder = tempfile::tempdir().unwrap();
        let refusal = |text| read(folder.path(), text).err().unwrap().message;
        assert!(refusal("\ncarry-secrets = true").contains(":2: unknown field `carry-secrets`"));
        assert!(refusal("only = [\n'a',\n3]").contains(":3: invalid type"));
    }
}
