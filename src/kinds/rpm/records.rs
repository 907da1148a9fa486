//! A package's records in a repository's indexes, made from its own header.

use std::fmt::Write;

use quick_xml::escape::escape;

use super::{
    dependency::{EQUAL, GREATER, LESS, OPERATORS, Version},
    header::Header,
};
use crate::base::Blob;

/// Each list of relations, with the tags of its names, flags and versions.
const RELATIONS: [(&str, [u32; 3]); 8] = [
    ("provides", [1047, 1112, 1113]),
    ("requires", [1049, 1048, 1050]),
    ("conflicts", [1054, 1053, 1055]),
    ("obsoletes", [1090, 1114, 1115]),
    ("recommends", [5046, 5048, 5047]),
    ("suggests", [5049, 5051, 5050]),
    ("supplements", [5052, 5054, 5053]),
    ("enhances", [5055, 5057, 5056]),
];
/// The flags of what a script needs while the package is being installed.
const BEFORE_INSTALL: u32 = 1 << 6 | 1 << 9 | 1 << 10;

const SUMMARY: u32 = 1004;
const DESCRIPTION: u32 = 1005;
const BUILD_TIME: u32 = 1006;
const INSTALLED_SIZE: u32 = 1009;
const VENDOR: u32 = 1011;
const LICENSE: u32 = 1014;
const SOURCE: u32 = 1044;
const FILE_FOLDERS: u32 = 1116;
const FILE_NAMES: u32 = 1117;
const FOLDERS: u32 = 1118;

/// The package's records in a primary index and in the file lists.
pub(super) fn records(header: &Header, blob: Blob) -> Result<(String, String), std::fmt::Error> {
    // XML cannot hold control characters, even escaped.
    let safe = |text: &str| escape(text.replace(|c: char| c.is_control() && c != '\n', " ")).into_owned();
    let attributes = |Version { epoch, version, release }: &Version| {
        let release = if release.is_empty() { String::new() } else { format!(r#" rel="{}""#, safe(release)) };
        format!(r#"epoch="{epoch}" ver="{}"{release}"#, safe(version))
    };
    let (nevra, hash) = (header.nevra(), blob.digest.hex());
    let (name, architecture, version) =
        (safe(&nevra.name), safe(&nevra.architecture), attributes(&nevra.version));
    let [summary, description, vendor, license, source] =
        [SUMMARY, DESCRIPTION, VENDOR, LICENSE, SOURCE].map(|tag| safe(&header.text(tag)));
    let (built, size, installed) = (header.number(BUILD_TIME), blob.size, header.number(INSTALLED_SIZE));
    let mut record = format!(
        r#"<package type="rpm"><name>{name}</name><arch>{architecture}</arch><version {version}/>
<checksum type="sha256" pkgid="YES">{hash}</checksum><summary>{summary}</summary><description>{description}</description>
<time file="{built}" build="{built}"/><size package="{size}" installed="{installed}"/><location href=""/>
<format><rpm:license>{license}</rpm:license><rpm:vendor>{vendor}</rpm:vendor><rpm:sourcerpm>{source}</rpm:sourcerpm>"#
    );
    for (list, [names, flags, versions]) in RELATIONS {
        write!(record, "\n<rpm:{list}>")?;
        let entries =
            header.texts(names).into_iter().zip(header.numbers(flags, 4)).zip(header.texts(versions));
        for ((name, flags), version) in entries.filter(|((name, _), _)| !name.starts_with("rpmlib(")) {
            write!(record, r#"<rpm:entry name="{}""#, safe(&name))?;
            if let Some((.., operator)) = OPERATORS.iter().find(|it| it.0 == flags & (LESS | GREATER | EQUAL))
            {
                write!(record, r#" flags="{operator}" {}"#, attributes(&Version::parse(&version)))?;
            }
            record += if list == "requires" && flags & BEFORE_INSTALL != 0 { r#" pre="1"/>"# } else { "/>" };
        }
        write!(record, "</rpm:{list}>")?;
    }
    let mut files =
        format!(r#"<package pkgid="{hash}" name="{name}" arch="{architecture}"><version {version}/>"#);
    let folders = header.texts(FOLDERS);
    for (name, folder) in header.texts(FILE_NAMES).iter().zip(header.numbers(FILE_FOLDERS, 4)) {
        let path = format!("{}{name}", folders.get(folder as usize).map_or("", String::as_str));
        let element = format!("\n<file>{}</file>", safe(&path));
        // Clients expect these in the primary index.
        if path.starts_with("/etc/") || path.contains("bin/") {
            record += &element;
        }
        files += &element;
    }
    Ok((record + "</format></package>", files + "</package>"))
}
