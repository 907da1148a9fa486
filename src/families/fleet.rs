//! A fleet of virtual machines, whose `images` map aliases to the names of disk images.

use std::collections::HashSet;

use serde_json::json;

use super::{
    family::{Claim, Family, Scope},
    kubernetes,
    reading::{Inputs, Reader},
    writing::{Form, Mirrored, Output},
};
use crate::{
    base::{Result, encode_path},
    text::{
        source::Source,
        yaml::{Cursor, Node},
    },
};

pub(crate) struct Fleet;

impl Family for Fleet {
    fn name(&self) -> &'static str {
        "a fleet"
    }

    fn claims(&self, _: &Source, root: &Node, inputs: Inputs) -> Claim {
        Claim::Maybe.when(kubernetes::kind(root).is_none() && is_fleet(root, inputs.image_url.is_some()))
    }

    fn scope(&self) -> Scope {
        Scope::Single
    }

    fn read(&self, reader: &mut Reader, documents: &[Cursor]) {
        for root in documents {
            reader.expect_findings(root, |reader| read(reader, root));
        }
    }

    fn is_secret(&self, _: &Node) -> bool {
        false
    }
}

/// `expected` is whether the user has said where a fleet's disk images are.
fn is_fleet(root: &Node, expected: bool) -> bool {
    let Some(images) = root.get("images") else { return false };
    let is_name = |image: &Node| image.text().is_some_and(|text| !text.contains([':', '/']));
    let plain = expected && images.entries().next().is_some() && images.children().all(is_name);
    let groups = root.get("deployment");
    groups.is_some_and(|groups| plain || groups.children().any(|it| it.get("flavor").is_some()))
        || root.get("nodes_inventory").is_some()
}

fn read(reader: &mut Reader, root: &Cursor) {
    reader.provenance.uses_image_url = true;
    let Some(images) = reader.required(root, "images") else { return };
    let mut used = HashSet::new();
    // A group counts whatever its dates, so that the day of the run changes nothing.
    for group in root.each_at("deployment") {
        let Some(alias) = reader.optional(&group, "image") else { continue };
        let alias = alias.unwrap_or_else(|| "default".to_owned());
        if images.get(&alias).is_none() {
            let known: Vec<_> = images.entries().map(|(alias, _)| alias).take(20).collect();
            let hint = format!("add it there, or use one of: {}", known.join(", "));
            reader.error::<()>(
                &group.at("image").unwrap_or(group),
                format!("{alias:?} is not in `images`"),
                hint,
            );
        }
        used.insert(alias);
    }
    let hint = "pass --image-url with {name} in it, such as https://HOST/images/{name}.raw";
    let template = match reader.inputs.image_url {
        Some(template) if template.contains("{name}") => Some(template),
        Some(_) => reader.error(&images, "the address of the disk images has no {name}", hint),
        None => reader.error(&images, "a fleet file does not say where its disk images are", hint),
    };
    for image in images.each() {
        if !used.contains(image.key()) {
            reader.warn(
                &image,
                "no group uses this image",
                "it is carried all the same; --skip leaves it out",
            );
        }
        if let Some(template) = template {
            disk_image(reader, &image, template);
        }
    }
}

fn disk_image(reader: &mut Reader, at: &Cursor, template: &str) -> Option<()> {
    let name = reader.text(at)?;
    if matches!(&name[..], "" | "." | "..") {
        return reader.error(at, "the image has no name", "write the name that it has in OpenStack");
    }
    let url = template.replace("{name}", &encode_path(&name).replace('/', "%2F"));
    let url = reader.check_url(at, url, &["http", "https"])?;
    let form = Listed { file: at.id().file as usize, alias: at.key().to_owned(), name };
    reader.add_file(at, url, form);
    Some(())
}

/// A fleet file has no place for a URL, so each disk image goes in a list beside it.
#[derive(Debug)]
struct Listed {
    file: usize,
    alias: String,
    name: String,
}

impl Form for Listed {
    fn write(&self, artifact: &Mirrored, output: &mut Output) -> Result<()> {
        let blob = artifact.file()?;
        let item = json!({
            "alias": self.alias,
            "name": self.name,
            "url": artifact.address()?,
            "sha256": blob.digest.hex(),
            "size": blob.size,
        });
        output.lists.entry((self.file, "images.json")).or_default().push(item);
        Ok(())
    }
}
