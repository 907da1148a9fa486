//! Pins each model to a commit and to its files. The weights are left for the core to download.

use std::collections::BTreeMap;

use futures_util::future::{join_all, try_join_all};
use serde_json::Value;

use super::{
    Models,
    choose::{check_shards, choose},
    hub::{self, Hub, Listed},
    pins::{FilePin, ModelPin, Pins, Want, is_name},
};
use crate::{
    base::{Blob, Digest, Error, Problem, Result, Store, size},
    kinds::{
        downloaded::Order,
        label::Label,
        need::{Failure, Outcome},
        upstream::Probe,
    },
};

/// The stock client fetches nothing larger over plain HTTP.
const CLIENT_LIMIT: u64 = 50_000_000_000;

pub(super) async fn resolve(order: &Order<'_, Models>) -> Outcome<Pins> {
    hub::log_in(order.upstream, order.options);
    let results = join_all(order.needs.iter().map(|need| pin(order, &need.want))).await;
    let mut outcome = Outcome::<Pins>::default();
    for (need, result) in order.needs.iter().zip(results) {
        let pin = match result {
            Ok(pin) => pin,
            Err(error) => {
                outcome.trouble.failures.push(Failure::of(Label::Model, need, error));
                continue;
            }
        };
        for (path, file) in pin.files.iter().filter(|(_, file)| file.blob.size > CLIENT_LIMIT) {
            let message = format!(
                "{path} in {} has {}, and huggingface_hub fetches no file over 50 GB from a mirror",
                need.want,
                size(file.blob.size)
            );
            let hint = "inside the gap, take the model out with `stowage export`";
            outcome.trouble.warnings.push(Problem::warning(message).at(need.place()).hint(hint));
        }
        for (name, file) in &pin.needs {
            if !order.declared.keys().any(|want| want.name == *name) {
                let error = Error::failed(format!("{file} in {} names it, and it is not carried", need.want))
                    .hint("add it under `models`; if the mirror has it already, pass --skip for it as well");
                let failure = Failure { name: name.clone(), ..Failure::of(Label::Model, need, error) };
                outcome.trouble.failures.push(failure);
            }
        }
        outcome.pins.insert(need.want.to_string(), pin);
    }
    outcome
}

/// Lists each model's files, which takes the same rights as fetching them unless the model is gated.
pub(super) async fn probe(order: &Order<'_, Models>) -> Vec<Probe> {
    hub::log_in(order.upstream, order.options);
    let endpoint = order.options.endpoint.as_deref().unwrap_or_default();
    let asked = order.needs.iter().map(async |need| Probe {
        url: format!("{endpoint}/{}", need.want.name),
        answer: pin(order, &need.want).await.map(|pin| pin.files.values().map(|file| file.blob.size).sum()),
    });
    join_all(asked).await
}

async fn pin(order: &Order<'_, Models>, want: &Want) -> Result<ModelPin> {
    let include = order.declared.get(want).cloned().unwrap_or_default();
    if let Some(pinned) = order.pinned.and_then(|pins| pins.get(&want.to_string())) {
        if pinned.include != include {
            return Err(Error::input("its `include` has changed since the lock was made")
                .hint("make the lock again with `stowage lock`"));
        }
        let endpoint = order.options.endpoint.as_ref().unwrap_or(&pinned.endpoint).clone();
        return Ok(ModelPin { endpoint, ..pinned.clone() });
    }

    let hub =
        Hub { upstream: order.upstream, endpoint: order.options.endpoint.as_deref().unwrap_or_default() };
    let snapshot = hub.snapshot(want).await?;
    let mut chosen = BTreeMap::new();
    for patterns in &include {
        chosen.extend(choose(&snapshot.files, patterns)?.into_iter().map(|file| (file.path.clone(), file)));
    }
    check_shards(&snapshot.files, |path| chosen.contains_key(path))?;
    let pins =
        try_join_all(chosen.values().map(|file| pin_file(&hub, &want.name, &snapshot.commit, file))).await?;
    let files: BTreeMap<_, _> = chosen.into_keys().zip(pins).collect();

    let mut needs = BTreeMap::new();
    for (path, file) in &files {
        if path.ends_with("config.json") && file.lfs_pointer_size.is_none() {
            let config = serde_json::from_slice(&order.upstream.cache.read(file.blob)?).unwrap_or_default();
            needs.extend(models_named_in(&config).into_iter().map(|name| (name.to_owned(), path.clone())));
        }
    }
    Ok(ModelPin {
        want: want.clone(),
        endpoint: hub.endpoint.to_owned(),
        others: snapshot.files.len() - files.len(),
        commit: snapshot.commit,
        licence: snapshot.licence,
        restricted: snapshot.restricted,
        include,
        files,
        needs,
    })
}

async fn pin_file(hub: &Hub<'_>, name: &str, commit: &str, file: &Listed) -> Result<FilePin> {
    let blob = match &file.lfs {
        Some(lfs) => {
            let digest = Digest::from_hex(&lfs.oid).map_err(|_| {
                Error::failed(format!("the hub hides the hash of {}", file.path))
                    .hint("a gated model needs HF_ENDPOINT, and an HF_TOKEN that has been granted access")
            })?;
            Blob { digest, size: lfs.size }
        }
        None => hub.git_file(name, commit, file).await?,
    };
    Ok(FilePin {
        blob,
        git_id: file.oid.clone(),
        lfs_pointer_size: file.lfs.as_ref().map(|lfs| lfs.pointer_size),
    })
}

/// An adapter's base, and the repositories whose code an `auto_map` takes as `ORG/NAME--module.Class`.
fn models_named_in(config: &Value) -> Vec<&str> {
    let classes = config["auto_map"].as_object().into_iter().flat_map(|map| map.values());
    let classes = classes.flat_map(|value| value.as_array().into_iter().flatten().chain([value]));
    let code = classes.filter_map(|class| Some(class.as_str()?.split_once("--")?.0));
    let base = config["base_model_name_or_path"].as_str().filter(|_| config["peft_type"].is_string());
    code.chain(base).filter(|name| is_name(name)).collect()
}
