//! Reads the manifest that a cluster would take, and holds it to the same rules.

use std::path::Path;

use k8s_openapi::api::core::v1::Secret;
use kube::Resource;
use penstock_crds::{Pipeline, PipelineSpec, Reason, SecretKeyRef};
use serde_json::Value;

use super::yaml::{objects, read};
use crate::engine::Resync;
use crate::model::{Endpoints, Result};

pub struct Manifest {
    pub name: String,
    pub id: String,
    pub spec: PipelineSpec,
    pub endpoints: Endpoints,
    pub resync: Resync,
}

/// What is wrong with the manifest.
type Parsed<T> = std::result::Result<T, String>;

impl Manifest {
    pub fn load(file: &Path) -> Result<Self> {
        let text = read(file).map_err(|error| {
            Reason::InvalidSpec.at(file.display(), error).fix("Name a readable UTF-8 manifest.")
        })?;
        Self::parse(&text, &file.display().to_string())
    }

    fn parse(text: &str, origin: &str) -> Result<Self> {
        let invalid = |detail| Reason::InvalidSpec.at(origin, detail);
        let objects = objects(text).map_err(invalid)?;
        let of_kind =
            |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
        let pipeline = match of_kind("Pipeline").collect::<Vec<_>>()[..] {
            [object] => pipeline(object).map_err(invalid)?,
            ref all => {
                return Err(invalid(format!(
                    "it must hold one object of kind Pipeline, and holds {}",
                    all.len()
                )));
            }
        };
        let resync = Resync { token: pipeline.resync_token().cloned(), now: false.into() };
        let (id, Pipeline { metadata, spec, .. }) = (pipeline.id(), pipeline);
        let is_name = |name: &String| {
            name.starts_with(char::is_alphanumeric)
                && name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
        };
        let name = metadata.name.filter(is_name);
        let name = name.ok_or_else(|| {
            invalid("metadata.name must be lower-case letters, digits, - and .".into())
        })?;
        let namespace = metadata.namespace.unwrap_or("default".into());

        let secrets: Vec<Secret> =
            of_kind("Secret").map(secret).collect::<Parsed<_>>().map_err(invalid)?;
        let look_up = |SecretKeyRef { name, key }: &SecretKeyRef| {
            let is_it = |secret: &&Secret| {
                secret.metadata.name.as_ref() == Some(name)
                    && secret.metadata.namespace.as_ref().is_none_or(|own| *own == namespace)
            };
            let secret = secrets.iter().rfind(is_it)?;
            let text = secret.string_data.as_ref().and_then(|data| data.get(key));
            text.map(|text| text.clone().into_bytes())
                .or_else(|| Some(secret.data.as_ref()?.get(key)?.0.clone()))
        };
        let endpoints = Endpoints::resolve(&spec, true, look_up).map_err(|problem| {
            problem.fix(format!("Add the Secret, with that key, to {origin}."))
        })?;
        Ok(Self { id, name, spec, endpoints, resync })
    }
}

fn pipeline(object: &Value) -> Parsed<Pipeline> {
    let version = Pipeline::api_version(&());
    if object["apiVersion"] != *version {
        return Err(format!("the Pipeline's apiVersion must be {version}"));
    }
    let pipeline: Pipeline =
        serde_path_to_error::deserialize(object).map_err(|error| error.to_string())?;
    // As when a list's items are commented out. Read as absent, it would select everything.
    if let Some(path) = blank_field(&object["spec"]["tables"]) {
        return Err(format!("spec.tables{path} is blank: give it a value, or remove it"));
    }
    let understood = serde_json::to_value(&pipeline).map_err(|error| error.to_string())?;
    match unknown_field(object, &understood) {
        Some(path) => Err(format!("unknown field {}", path.trim_start_matches('.'))),
        None => pipeline.validate_cel().map(|()| pipeline).map_err(|errors| errors.to_string()),
    }
}

fn blank_field(value: &Value) -> Option<String> {
    match value {
        Value::Null => Some(String::new()),
        Value::Object(fields) => {
            fields.iter().find_map(|(name, value)| Some(format!(".{name}{}", blank_field(value)?)))
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(at, item)| Some(format!("[{at}]{}", blank_field(item)?))),
        _ => None,
    }
}

/// The path of a field that did not survive being read. A misspelt `excludeColumns` must not pass.
pub fn unknown_field(given: &Value, understood: &Value) -> Option<String> {
    match given {
        Value::Object(fields) => {
            fields.iter().filter(|(name, _)| *name != "status").find_map(|(name, value)| {
                match understood.get(name) {
                    None => (!value.is_null()).then(|| format!(".{name}")),
                    Some(known) => unknown_field(value, known).map(|rest| format!(".{name}{rest}")),
                }
            })
        }
        Value::Array(items) => items.iter().enumerate().find_map(|(at, item)| {
            Some(format!("[{at}]{}", unknown_field(item, &understood[at])?))
        }),
        _ => None,
    }
}

/// The parser's own message would quote the value.
fn secret(object: &Value) -> Parsed<Secret> {
    serde_path_to_error::deserialize(object).map_err(|error| {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        format!(
            "{} of Secret {name} is not valid: stringData takes quoted text, and data takes base64",
            error.path()
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "\
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: hunter2}
---
apiVersion: penstock.dev/v1alpha1
kind: Pipeline
metadata: {name: shop}
spec:
  source:
    url: postgres://a@one/shop
    passwordSecretRef: {name: db, key: password}
  target:
    url: postgres://a@two/shop
  tables:
    - name: orders
      excludeColumns: [card]
";

    #[test]
    fn a_manifest_reads_the_same_however_it_was_saved() {
        let clean = Manifest::parse(CLEAN, "clean").unwrap();
        for saved in [
            CLEAN.replace('\n', "\r\n"),
            format!("\u{feff}{CLEAN}"),
            format!("# A comment\n---\n{CLEAN}---\n# Nothing here\n---\nkind: Namespace\n"),
            CLEAN.replace("hunter2", r#""hunter2\n""#),
            CLEAN.replace("stringData: {password: hunter2}", "data: {password: aHVudGVyMg0K}"),
            CLEAN.replace("excludeColumns: [card]", "<<: {excludeColumns: [card]}"),
                        CLEAN.replace("{name: shop}", "{name: shop, labels: &lists {}, annotations: *lists}"),
            CLEAN.replace("{name: shop}", "{name: shop, namespace: default, creationTimestamp: null}\nstatus: {observedGeneration: 3}"),
            serde_json::json!({"kind": "List", "items": objects(CLEAN).unwrap()}).to_string(),
        ] {
            let read = Manifest::parse(&saved, "saved").unwrap();
            assert_eq!((&*read.id, &read.spec), ("default/shop", &clean.spec), "{saved}");
            assert_eq!(read.endpoints.source.password.as_deref(), Some("hunter2"), "{saved}");
        }
    }

    #[test]
    fn a_mistake_is_named_and_no_password_is_shown() {
        for (from, to, named) in [
            ("excludeColumns", "exludeColumns", "unknown field spec.tables[0].exludeColumns"),
            ("passwordSecretRef", "passwordRef", "unknown field spec.source.passwordRef"),
            ("[card]", "[card]\n      includeColumns: [id]", "not both"),
            ("[card]", "[card]\n      excludeColumns: []", "duplicate"),
            ("[card]", "# [card]", "spec.tables[0].excludeColumns is blank"),
            ("[card]", "[card]\n      columns: [{name: a, mask: }]", "columns[0].mask is blank"),
            ("[card]", "[card]\n      columns: [{name: a}]", "set type, onInvalid or mask"),
            ("[card]", "card", "spec.tables[0].excludeColumns"),
            ("a@one", "a:hunter2@one", "must not hold a password"),
            ("    url: postgres://a@two/shop", "    schema: x", "exactly one of url"),
            ("  tables:", "  copy: {parallelism: 0}\n  tables:", "between 1 and 16"),
            ("key: password", "key: pass", "key pass of Secret db"),
            ("stringData", "data", "data.password of Secret db"),
            ("v1alpha1", "v2", "apiVersion"),
            ("{name: shop}", "{name: ../shop}", "metadata.name"),
            ("kind: Pipeline", "kind: Pipe", "holds 0"),
        ] {
            let message =
                Manifest::parse(&CLEAN.replace(from, to), "file").err().expect(to).to_string();
            assert!(message.contains(named) && !message.contains("hunter2"), "{message}");
        }
    }
}
