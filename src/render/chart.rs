//! A scratch copy of a chart, with its dependencies in place, that helm renders with no network.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::bytes::Regex;
use serde_json::Value as Json;
use tempfile::TempDir;

use crate::{
    base::{Blob, Error, Result, Store},
    cache::Cache,
    families::reading::Deployer,
    kinds::helm::archive,
    oci::ImageRef,
    text::{
        values::{self, ValuePath},
        yaml::yaml_to_json,
    },
};

/// helm's own limit on an unpacked chart.
const MOST_BYTES: u64 = 100 << 20;
const MOST_FILES: usize = 100_000;
const DEEPEST: usize = 8;
const SCHEMA: &str = "values.schema.json";

/// helm runs a chart's templates from the last name to the first, and a template can change the values. So these
/// two show the values as helm has merged them, and as the chart has left them.
pub(super) const FIRST_PROBE: &str = "templates/~stowage.yaml";
pub(super) const LAST_PROBE: &str = "templates/!stowage.yaml";
const PROBE: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: stowage}\ndata:\n  \
    helm: {{ .Capabilities.HelmVersion.Version | quote }}\n  \
    kubernetes: {{ .Capabilities.KubeVersion.Version | quote }}\n  \
    values: {{ toJson .Values | b64enc | quote }}\n";

/// A chart in the cache.
#[derive(Clone, Debug, serde::Serialize)]
pub(crate) struct Archive {
    pub blob: Blob,
    /// Its folder in the archive. A packaged chart needs none.
    pub subpath: Option<String>,
    /// The subcharts that it does not hold itself.
    pub supplied: Vec<Archive>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Schemas {
    Checked,
    /// For values with marks in them.
    Ignored,
}

/// By path inside the chart.
type Files = BTreeMap<PathBuf, Vec<u8>>;

pub(super) struct Folder {
    scratch: TempDir,
    schemas: Files,
    /// Whether a schema refers to one on the web. helm would fetch that.
    pub has_remote_schema: bool,
    /// Whether a template may add something on an upgrade.
    pub looks_at_upgrades: bool,
    /// The values that templates read, whether `values.yaml` has them or not.
    pub values_read: BTreeSet<ValuePath>,
    /// What each `Chart.yaml` lists, by the name of its chart.
    pub listed: BTreeMap<String, BTreeSet<ImageRef>>,
    pub name: String,
}

impl Folder {
    pub(super) const CHART: &str = "./chart";

    pub(super) fn new(cache: &Cache, chart: &Archive, deployer: Deployer) -> Result<Self> {
        let scratch = tempfile::Builder::new()
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir_in(fs_err::canonicalize(cache.scratch())?)?;
        let mut loader = Loader { cache, scratch: scratch.path(), bytes: 0, files: 0 };
        let mut files = loader.archive(chart, 0)?;
        if deployer == Deployer::Armada {
            adapt_from_helm_2(&mut files)?;
        }
        let mut folder = Self {
            name: name_of(&files)?,
            scratch,
            schemas: Files::new(),
            has_remote_schema: false,
            looks_at_upgrades: false,
            values_read: BTreeSet::new(),
            listed: BTreeMap::new(),
        };
        files.extend([FIRST_PROBE, LAST_PROBE].map(|path| (path.into(), PROBE.into())));
        for (path, bytes) in files {
            folder.add(path, bytes)?;
        }
        Ok(folder)
    }

    pub(super) fn path(&self) -> &Path {
        self.scratch.path()
    }

    fn add(&mut self, path: PathBuf, bytes: Vec<u8>) -> Result<()> {
        static REMOTE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#""\$ref"\s*:\s*"(?:https?|file):"#).expect("a valid pattern"));
        static READ: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?-u)\.Values\.(\w+(?:\.\w+)*)").expect("a valid pattern"));
        let place = self.path().join(Self::CHART).join(&path);
        fs_err::create_dir_all(place.parent().unwrap_or(&place))?;
        let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
        let subcharts: Vec<_> =
            parts.chunks_exact(2).take_while(|pair| pair[0] == "charts").map(|pair| &pair[1]).collect();
        match &parts[2 * subcharts.len()..] {
            [name] if name == SCHEMA && REMOTE.is_match(&bytes) => self.has_remote_schema = true,
            [name] if name == SCHEMA => drop(self.schemas.insert(place, bytes)),
            inside => {
                if inside == ["Chart.yaml"] {
                    let metadata = yaml_to_json(&bytes).unwrap_or_default();
                    let name = metadata["name"].as_str().unwrap_or_default();
                    self.listed.insert(name.to_owned(), listed_images(&metadata["annotations"]));
                }
                if let [first, .., name] = inside
                    && first == "templates"
                {
                    let is_manifest = !name.starts_with('_') && name != "NOTES.txt";
                    self.looks_at_upgrades |=
                        is_manifest && memchr::memmem::find(&bytes, b".Release.IsUpgrade").is_some();
                    let prefix: ValuePath =
                        subcharts.iter().map(|name| values::Step::Key(name.to_string())).collect();
                    for found in READ.captures_iter(&bytes) {
                        let own = values::keys(&String::from_utf8_lossy(&found[1]));
                        self.values_read.insert(if own[0].key() == "global" {
                            own
                        } else {
                            [&prefix[..], &own].concat()
                        });
                    }
                }
                fs_err::write(place, bytes)?;
            }
        }
        Ok(())
    }

    pub(super) fn set_schemas(&self, schemas: Schemas) -> Result<()> {
        for (place, bytes) in &self.schemas {
            fs_err::write(place, if schemas == Schemas::Checked { bytes } else { &b"{}"[..] })?;
        }
        Ok(())
    }
}

/// The images that the annotations of a `Chart.yaml` list.
pub(crate) fn listed_images(annotations: &Json) -> BTreeSet<ImageRef> {
    let mut images = BTreeSet::new();
    for key in ["images", "helm.sh/images", "artifacthub.io/images"] {
        let list =
            annotations[key].as_str().and_then(|text| yaml_to_json(text.as_bytes()).ok()).unwrap_or_default();
        let items = list.as_array().into_iter().flatten();
        images.extend(items.filter_map(|item| item["image"].as_str()?.parse::<ImageRef>().ok()));
    }
    images
}

fn name_of(files: &Files) -> Result<String> {
    let metadata =
        files.get(Path::new("Chart.yaml")).ok_or_else(|| Error::failed("it holds no Chart.yaml"))?;
    let metadata = yaml_to_json(metadata).map_err(|error| Error::failed(error.about("Chart.yaml")))?;
    let name = metadata["name"]
        .as_str()
        .filter(|name| !name.contains('/') && !name.starts_with('.') && !name.is_empty());
    name.map(str::to_owned).ok_or_else(|| Error::failed("its Chart.yaml gives no valid name"))
}

/// The file that declares the dependencies, and its content.
fn declarations(files: &Files) -> Option<(&'static str, Json)> {
    ["requirements.yaml", "Chart.yaml"].into_iter().find_map(|name| {
        let content = yaml_to_json(files.get(Path::new(name))?).ok()?;
        content["dependencies"].is_array().then_some((name, content))
    })
}

fn holds_subchart(files: &Files, name: &Json) -> bool {
    name.as_str().is_some_and(|name| files.contains_key(&Path::new("charts").join(name).join("Chart.yaml")))
}

/// Tiller did not ask for every declared dependency, and had two built-in objects that helm has dropped.
fn adapt_from_helm_2(files: &mut Files) -> Result<()> {
    static DROPPED: LazyLock<[(Regex, &str); 3]> = LazyLock::new(|| {
        [
            (r"(?-u)\$?\w*\.Release\.Time\.Seconds", "(now | unixEpoch)"),
            (r"(?-u)\$?\w*\.Release\.Time\b", "now"),
            (r"(?-u)\.Capabilities\.TillerVersion\.SemVer", ".Capabilities.HelmVersion.Version"),
        ]
        .map(|(old, new)| (Regex::new(old).expect("a valid pattern"), new))
    });
    if let Some((name, mut content)) = declarations(files)
        && let Some(declared) = content["dependencies"].as_array_mut()
    {
        let before = declared.len();
        declared.retain(|dependency| holds_subchart(files, &dependency["name"]));
        if declared.len() < before {
            files.insert(name.into(), content.to_string().into_bytes());
        }
    }
    for bytes in files.values_mut() {
        for (old, new) in DROPPED.iter().filter(|(old, _)| old.is_match(bytes)).collect::<Vec<_>>() {
            *bytes = old.replace_all(bytes, new.as_bytes()).into_owned();
        }
    }
    Ok(())
}

struct Loader<'a> {
    cache: &'a Cache,
    scratch: &'a Path,
    bytes: u64,
    files: usize,
}

impl Loader<'_> {
    fn archive(&mut self, chart: &Archive, depth: usize) -> Result<Files> {
        let mut files = self.unpack(self.cache.open(chart.blob)?, chart.subpath.as_deref(), depth)?;
        for supplied in &chart.supplied {
            add_subchart(&mut files, self.archive(supplied, depth + 1)?)?;
        }
        Ok(files)
    }

    fn unpack(&mut self, content: impl Read, subpath: Option<&str>, depth: usize) -> Result<Files> {
        let root = tempfile::tempdir_in(self.scratch)?;
        archive::open(content)?
            .unpack(root.path())
            .map_err(|_| Error::failed("it is not a whole tar archive"))?;
        let Some(subpath) = subpath else {
            let mut folders = fs_err::read_dir(root.path())?.flatten().map(|entry| entry.path());
            let top = folders.find(|folder| folder.join("Chart.yaml").is_file());
            let mut files = self.folder(root.path(), top.as_deref().unwrap_or(root.path()), depth)?;
            // It was applied when the chart was packaged.
            files.remove(Path::new(".helmignore"));
            return Ok(files);
        };
        self.folder(root.path(), &root.path().join(subpath.trim_start_matches('/')), depth)
    }

    /// Links are followed, as helm follows them, but never out of `root`.
    fn folder(&mut self, root: &Path, folder: &Path, depth: usize) -> Result<Files> {
        if depth > DEEPEST {
            return Err(Error::failed(format!("its subcharts nest deeper than the limit of {DEEPEST}")));
        }
        let inside = |path: &Path| fs_err::canonicalize(path).is_ok_and(|real| real.starts_with(root));
        let (mut files, mut subcharts) = (Files::new(), Vec::new());
        let mut walk = walkdir::WalkDir::new(folder)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| inside(entry.path()));
        while let Some(entry) = walk.next() {
            let Ok(entry) = entry else { continue };
            let path = entry.path().strip_prefix(folder).unwrap_or(entry.path());
            let is_subchart = path.parent() == Some(Path::new("charts"))
                && !entry.file_name().to_string_lossy().starts_with(['_', '.']);
            self.files += 1;
            self.bytes += entry.metadata().map_or(0, |file| if file.is_file() { file.len() } else { 0 });
            if self.bytes > MOST_BYTES || self.files > MOST_FILES {
                return Err(Error::failed(format!("it is over the limit of 100 MiB or {MOST_FILES} files")));
            }
            if is_subchart && entry.path().join("Chart.yaml").is_file() {
                walk.skip_current_dir();
                subcharts.push(self.folder(root, entry.path(), depth + 1)?);
            } else if is_subchart && path.extension().is_some_and(|extension| extension == "tgz") {
                subcharts.push(self.unpack(fs_err::File::open(entry.path())?, None, depth + 1)?);
            } else if entry.file_type().is_file() {
                files.insert(path.to_owned(), fs_err::read(entry.path())?);
            }
        }
        for subchart in subcharts {
            add_subchart(&mut files, subchart)?;
        }
        let declared =
            declarations(&files).map(|(_, content)| content["dependencies"].clone()).unwrap_or_default();
        for dependency in declared.as_array().into_iter().flatten() {
            let local = dependency["repository"].as_str().and_then(|url| url.strip_prefix("file://"));
            if let Some(path) = local.map(|path| folder.join(path))
                && inside(&path)
                && path != folder
                && !holds_subchart(&files, &dependency["name"])
            {
                let subchart = self.folder(root, &path, depth + 1)?;
                add_subchart(&mut files, subchart)?;
            }
        }
        Ok(files)
    }
}

/// Under its own name, so that the values that it reads can be told from its folder.
fn add_subchart(files: &mut Files, subchart: Files) -> Result<()> {
    let mut folder = Path::new("charts").join(name_of(&subchart).map_err(|error| error.about("a subchart"))?);
    // Two versions of one chart can stand side by side, under aliases.
    while let Some(other) = files.get(&folder.join("Chart.yaml")) {
        if Some(other) == subchart.get(Path::new("Chart.yaml")) {
            return Ok(());
        }
        folder.as_mut_os_string().push("-other");
    }
    files.extend(subchart.into_iter().map(|(path, bytes)| (folder.join(path), bytes)));
    Ok(())
}
