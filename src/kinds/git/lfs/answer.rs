//! The server's side of the batch API, for downloads.

use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::object_path;
use crate::{
    base::Digest,
    kinds::tree::{Resource, Tree},
};

#[derive(Deserialize)]
struct Batch {
    operation: String,
    objects: Vec<Object>,
}

#[derive(Deserialize)]
struct Object {
    oid: String,
    size: u64,
}

/// `web` is the address at which the client reaches `tree`. Any repository answers for any object, since several
/// can share one LFS server upstream.
pub(crate) fn answer(body: &[u8], tree: &Tree, web: &str) -> (StatusCode, Value) {
    let batch: Batch = match serde_json::from_slice(body) {
        Ok(batch) => batch,
        Err(cause) => {
            return (
                StatusCode::UNPROCESSABLE_ENTITY,
                json!({ "message": format!("not a batch request: {cause}") }),
            );
        }
    };
    if batch.operation != "download" {
        return (StatusCode::FORBIDDEN, json!({ "message": "the mirror is read-only" }));
    }
    let describe = |Object { oid, size }| {
        let path = Digest::from_hex(&oid).map(object_path).unwrap_or_default();
        match tree.get(&path).map(|file| &file.resource) {
            Some(Resource::Blob(blob)) => {
                json!({ "oid": oid, "size": blob.size, "actions": { "download": { "href": format!("{web}/{path}") } } })
            }
            _ => {
                json!({ "oid": oid, "size": size, "error": { "code": 404, "message": "the mirror does not have it" } })
            }
        }
    };
    let objects: Vec<_> = batch.objects.into_iter().map(describe).collect();
    (StatusCode::OK, json!({ "transfer": "basic", "objects": objects }))
}
