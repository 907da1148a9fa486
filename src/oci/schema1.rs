//! Docker's schema 1, which current runtimes refuse, and its conversion to schema 2.
//!
//! The conversion reads no clock, so one manifest always gives the same digest.

use std::{collections::BTreeMap, io::Read};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use bytes::Bytes;
use oci_client::manifest::{
    IMAGE_DOCKER_CONFIG_MEDIA_TYPE, IMAGE_DOCKER_LAYER_GZIP_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE,
    OciImageManifest, Versioned,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Manifest;
use crate::base::{Blob, Digest, Error, Result};

pub(crate) fn is_schema1(bytes: &[u8]) -> bool {
    serde_json::from_slice::<Versioned>(bytes).is_ok_and(|manifest| manifest.schema_version == 1)
}

/// The bytes that a manifest's digest covers. Registries sign schema 1 afresh, so that is its payload.
pub(crate) fn payload(bytes: Bytes) -> Bytes {
    if is_schema1(&bytes) { unsigned(&bytes).map_or(bytes, Bytes::from) } else { bytes }
}

fn unsigned(bytes: &[u8]) -> Option<Vec<u8>> {
    let decode = |text: &Value| BASE64_URL_SAFE_NO_PAD.decode(text.as_str()?.trim_end_matches('=')).ok();
    let manifest: Value = serde_json::from_slice(bytes).ok()?;
    let format: Value = serde_json::from_slice(&decode(&manifest["signatures"][0]["protected"])?).ok()?;
    let head = bytes.get(..usize::try_from(format["formatLength"].as_u64()?).ok()?)?;
    Some([head, &decode(&format["formatTail"])?].concat())
}

/// One line of an image's history. Schema 1 gives even an empty step a layer.
struct Step {
    layer: Option<Digest>,
    fields: BTreeMap<String, Value>,
}

pub(crate) struct Schema1 {
    /// Oldest first.
    steps: Vec<Step>,
}

impl Schema1 {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Raw {
            fs_layers: Vec<Layer>,
            history: Vec<History>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Layer {
            blob_sum: Digest,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct History {
            v1_compatibility: String,
        }
        let invalid =
            |cause: &dyn std::fmt::Display| Error::failed(format!("not a valid schema 1 manifest: {cause}"));
        let raw: Raw = serde_json::from_slice(bytes).map_err(|cause| invalid(&cause))?;
        if raw.fs_layers.len() != raw.history.len() || raw.history.is_empty() {
            return Err(invalid(&"its layers and its history differ in number"));
        }
        let mut steps = Vec::new();
        for (layer, history) in raw.fs_layers.iter().zip(&raw.history).rev() {
            let fields: BTreeMap<String, Value> =
                serde_json::from_str(&history.v1_compatibility).map_err(|cause| invalid(&cause))?;
            let empty = fields.get("throwaway") == Some(&Value::Bool(true));
            steps.push(Step { layer: (!empty).then_some(layer.blob_sum), fields });
        }
        // Old Docker repeated a step, under the same id.
        steps.dedup_by(|a, b| a.fields.contains_key("id") && a.fields.get("id") == b.fields.get("id"));
        Ok(Self { steps })
    }

    /// Lowest first.
    pub(crate) fn layers(&self) -> Vec<Digest> {
        self.steps.iter().filter_map(|step| step.layer).collect()
    }

    /// The schema 2 manifest and its config, given each layer and the digest of its content.
    pub(crate) fn convert(&self, layers: &[(Blob, Digest)]) -> Result<(Manifest, Vec<u8>)> {
        let mut config = self.steps.last().map(|step| step.fields.clone()).unwrap_or_default();
        for key in ["id", "parent", "parent_id", "layer_id", "Size", "throwaway"] {
            config.remove(key);
        }
        let diff_ids: Vec<_> = layers.iter().map(|(_, diff_id)| diff_id).collect();
        config.insert("rootfs".to_owned(), json!({ "type": "layers", "diff_ids": diff_ids }));
        config.insert("history".to_owned(), self.steps.iter().map(Step::history).collect());
        let config = serde_json::to_vec(&config).map_err(Error::failed)?;
        let manifest = OciImageManifest {
            media_type: Some(IMAGE_MANIFEST_MEDIA_TYPE.to_owned()),
            config: Blob::of(&config).descriptor(IMAGE_DOCKER_CONFIG_MEDIA_TYPE),
            layers: layers
                .iter()
                .map(|(blob, _)| blob.descriptor(IMAGE_DOCKER_LAYER_GZIP_MEDIA_TYPE))
                .collect(),
            ..OciImageManifest::default()
        };
        Ok((Manifest::parse(serde_json::to_vec(&manifest).map_err(Error::failed)?.into())?, config))
    }
}

impl Step {
    fn history(&self) -> Value {
        let kept = ["created", "author", "comment"].into_iter();
        let mut entry: serde_json::Map<_, _> =
            kept.filter_map(|key| Some((key.to_owned(), self.fields.get(key)?.clone()))).collect();
        if let Some(command) = self.fields.get("container_config").and_then(|config| config["Cmd"].as_array())
        {
            let words: Vec<_> = command.iter().filter_map(Value::as_str).collect();
            entry.insert("created_by".to_owned(), words.join(" ").into());
        }
        if self.layer.is_none() {
            entry.insert("empty_layer".to_owned(), true.into());
        }
        entry.into()
    }
}

/// The digest of a gzip layer's content.
pub(crate) fn diff_id(layer: impl Read) -> Result<Digest> {
    let content = Blob::of_reader(flate2::read::MultiGzDecoder::new(layer));
    Ok(content.map_err(|cause| Error::failed(format!("a schema 1 layer is not gzip: {cause}")))?.digest)
}
