//! Loads Penstock's resources and their Secrets from a manifest file, and validates them as a cluster would.

mod error;
mod yaml;

use std::path::Path;

use error::ManifestError;
use k8s_openapi::api::core::v1::Secret;
use kube::Resource;
use penstock_crds::{Backfill, Feed, Pipeline, PipelineSpec, Problem, Reason, SecretKeyRef, Sink};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::fields::{blank_field, unknown_field};
use crate::config::{BackfillConfig, Endpoints, FeedConfig, ResyncRequest, SinkConfig};
use crate::model::Result;

pub struct Manifest {
    /// The Pipeline's `metadata.name`.
    pub name: String,
    /// The id under which the target stores the pipeline's checkpoint.
    pub id: String,
    pub spec: PipelineSpec,
    pub endpoints: Endpoints,
    pub resync: ResyncRequest,
}

pub struct FeedManifest {
    /// The Feed's `namespace/name`.
    pub id: String,
    pub config: FeedConfig,
}

pub struct SinkManifest {
    /// The Sink's `namespace/name`.
    pub id: String,
    pub name: String,
    pub config: SinkConfig,
}

/// The objects in one file.
pub struct ManifestFile {
    /// What messages call the file.
    name: String,
    objects: Vec<Value>,
}

type Parsed<T> = std::result::Result<T, ManifestError>;

/// A URL from a file may name local files and Unix sockets.
const LOCAL_FILES: bool = true;

impl ManifestFile {
    pub fn load(file: &Path) -> Result<Self> {
        let text = yaml::read(file).map_err(|error| {
            Reason::InvalidSpec
                .at(file.display(), error)
                .fix("Give --file the path of a readable YAML manifest in UTF-8.")
        })?;
        Self::parse(&text, &file.display().to_string())
    }

    fn parse(text: &str, name: &str) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            objects: yaml::objects(text).map_err(|error| error.into_problem(name))?,
        })
    }

    fn of_kind(&self, kind: &str) -> Vec<&Value> {
        self.objects.iter().filter(|object| object["kind"] == kind).collect()
    }

    pub fn has(&self, kind: &str) -> bool {
        !self.of_kind(kind).is_empty()
    }

    fn only(&self, kind: &str) -> Result<&Value> {
        match self.of_kind(kind)[..] {
            [object] => Ok(object),
            ref objects => Err(self.invalid(ManifestError::new(
                format!("the manifest has {} objects of kind {kind}", objects.len()),
                format!("Put exactly one object with `kind: {kind}` in the file. The command for a Pipeline is run, for a Feed serve, for a Sink deliver, and for a Backfill backfill."),
            ))),
        }
    }

    fn invalid(&self, error: ManifestError) -> Problem {
        error.into_problem(&self.name)
    }

    /// Reads an object, and has `resolve` look up its Secrets. Also returns the object's name.
    fn read<K, T>(
        &self,
        parsed: Parsed<K>,
        resolve: impl FnOnce(&K, &dyn Fn(&SecretKeyRef) -> Option<Vec<u8>>) -> Result<T>,
    ) -> Result<(K, String, T)>
    where
        K: Resource<DynamicType = ()>,
    {
        let object = parsed.map_err(|error| self.invalid(error))?;
        let name = valid_name(&object).map_err(|error| self.invalid(error))?;
        let secrets = parse_secrets(&self.objects).map_err(|error| self.invalid(error))?;
        let namespace = object.meta().namespace.as_deref().unwrap_or("default");
        let resolved = resolve(&object, &|reference| secret_value(&secrets, namespace, reference))
            .map_err(|problem| {
                // Any other fix is about the value itself.
                if problem.fix != Reason::SecretMissing.remedy() {
                    return problem;
                }
                problem.fix(format!(
                    "Add the Secret, with a valid value for that key, to {}.",
                    self.name
                ))
            })?;
        Ok((object, name, resolved))
    }

    pub fn pipeline(&self) -> Result<Manifest> {
        let parsed =
            parse_object(self.only("Pipeline")?, &["tables", "changelog"], Pipeline::validate_cel);
        let (pipeline, name, endpoints) = self.read(parsed, |pipeline, look_up| {
            Endpoints::resolve(&pipeline.spec, LOCAL_FILES, look_up)
        })?;
        let resync = ResyncRequest { token: pipeline.resync_token().cloned(), now: false.into() };
        Ok(Manifest { name, id: pipeline.id(), spec: pipeline.spec, endpoints, resync })
    }

    pub fn feed(&self) -> Result<FeedManifest> {
        self.read_feed(self.only("Feed")?)
    }

    pub fn feeds(&self) -> Result<Vec<FeedManifest>> {
        self.of_kind("Feed").into_iter().map(|object| self.read_feed(object)).collect()
    }

    fn read_feed(&self, object: &Value) -> Result<FeedManifest> {
        let parsed = parse_object(object, &["shapes", "auth"], Feed::validate_cel);
        let (feed, name, config) = self
            .read(parsed, |feed, look_up| FeedConfig::resolve(&feed.spec, LOCAL_FILES, look_up))?;
        Ok(FeedManifest { id: full_name(&feed, &name), config })
    }

    /// With `to_stdout`, the Sink needs no receiver.
    pub fn sink(&self, to_stdout: bool) -> Result<SinkManifest> {
        self.read_sink(self.only("Sink")?, to_stdout)
    }

    pub fn sinks(&self) -> Result<Vec<SinkManifest>> {
        self.of_kind("Sink").into_iter().map(|object| self.read_sink(object, false)).collect()
    }

    pub fn backfill(&self) -> Result<BackfillConfig> {
        self.read_backfill(self.only("Backfill")?)
    }

    pub fn backfills(&self) -> Result<Vec<BackfillConfig>> {
        self.of_kind("Backfill").into_iter().map(|object| self.read_backfill(object)).collect()
    }

    fn read_backfill(&self, object: &Value) -> Result<BackfillConfig> {
        let parsed = parse_object(object, &["set", "where"], Backfill::validate_cel);
        let resolve = |backfill: &Backfill, look_up: &dyn Fn(&SecretKeyRef) -> Option<Vec<u8>>| {
            let id = full_name(backfill, backfill.metadata.name.as_deref().unwrap_or_default());
            BackfillConfig::resolve(&id, &backfill.spec, LOCAL_FILES, look_up)
        };
        Ok(self.read(parsed, resolve)?.2)
    }

    fn read_sink(&self, object: &Value, to_stdout: bool) -> Result<SinkManifest> {
        let parsed = parse_object(object, &["tables", "webhook", "kafka"], Sink::validate_cel);
        let (sink, name, config) = self.read(parsed, |sink, look_up| {
            SinkConfig::resolve(&sink.spec, to_stdout, LOCAL_FILES, look_up)
        })?;
        Ok(SinkManifest { id: full_name(&sink, &name), name, config })
    }
}

fn full_name(object: &impl Resource, name: &str) -> String {
    format!("{}/{name}", object.meta().namespace.as_deref().unwrap_or("default"))
}

/// Nothing inside the `restricting` fields of the spec may be blank.
fn parse_object<K, E>(
    object: &Value,
    restricting: &[&str],
    validate: fn(&K) -> std::result::Result<(), E>,
) -> Parsed<K>
where
    K: Resource<DynamicType = ()> + Serialize + DeserializeOwned,
    E: std::fmt::Display,
{
    let version = K::api_version(&());
    if object["apiVersion"] != *version {
        return Err(ManifestError::new(
            format!("the {}'s apiVersion is missing or not supported", K::kind(&())),
            format!("Set apiVersion to {version}."),
        ));
    }
    let parsed: K = serde_path_to_error::deserialize(object).map_err(wrong_value)?;

    // A list is blank when all its items are commented out. Treating that as "not set" would
    // let through everything that the list was meant to leave out.
    for field in restricting {
        if let Some(path) = object["spec"]
            .get(field)
            .and_then(blank_field)
            .filter(|path| !path.is_empty() || ["tables", "where"].contains(field))
        {
            return Err(ManifestError::new(
                format!("spec.{field}{path} is blank"),
                "Give the field a value, or remove the field.",
            ));
        }
    }
    let round_trip = serde_json::to_value(&parsed).map_err(wrong_value)?;
    if let Some(path) = unknown_field(object, &round_trip) {
        return Err(ManifestError::new(
            format!("unknown field {path}"),
            "Correct the field's spelling or indentation, or remove the field.",
        ));
    }
    validate(&parsed).map_err(|errors| {
        ManifestError::new(errors, "Change each field named here so that it follows its rule.")
    })?;
    Ok(parsed)
}

fn wrong_value(error: impl std::fmt::Display) -> ManifestError {
    ManifestError::new(
        error,
        "Give the field named here a value of the expected type. If that is a string, put the value in quotes. If the field is missing, check its spelling.",
    )
}

/// The name becomes part of the state folder's path, so it must not contain a `/` or be `..`.
fn valid_name<K: Resource<DynamicType = ()>>(object: &K) -> Parsed<String> {
    let name = object.meta().name.clone().unwrap_or_default();
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.');
    if name.starts_with(char::is_alphanumeric) && name.bytes().all(is_allowed) {
        return Ok(name);
    }
    Err(ManifestError::new(
        format!("the {}'s metadata.name is missing or not valid", K::kind(&())),
        "Use only lower-case letters, digits, hyphens and dots, and start with a letter or a digit.",
    ))
}

fn parse_secrets(objects: &[Value]) -> Parsed<Vec<Secret>> {
    objects.iter().filter(|object| object["kind"] == "Secret").map(parse_secret).collect()
}

/// The error gives only the field's path, because the parser's own message would quote the value.
fn parse_secret(object: &Value) -> Parsed<Secret> {
    serde_path_to_error::deserialize(object).map_err(|error| {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        ManifestError::new(
            format!("{} of Secret {name} is not valid", error.path()),
            "Write each value under stringData as quoted text, and each value under data as base64.",
        )
    })
}

/// As with `kubectl apply`, a later Secret replaces an earlier Secret of the same name, and
/// `stringData` overrides `data`.
fn secret_value(secrets: &[Secret], namespace: &str, reference: &SecretKeyRef) -> Option<Vec<u8>> {
    let secret = secrets.iter().rfind(|secret| {
        secret.metadata.name.as_ref() == Some(&reference.name)
            && secret.metadata.namespace.as_ref().is_none_or(|own| own == namespace)
    })?;
    if let Some(text) = secret.string_data.as_ref().and_then(|data| data.get(&reference.key)) {
        return Some(text.clone().into_bytes());
    }
    let bytes = secret.data.as_ref()?.get(&reference.key)?;
    Some(bytes.0.clone())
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

    fn pipeline(text: &str, name: &str) -> Result<Manifest> {
        ManifestFile::parse(text, name)?.pipeline()
    }

    #[test]
    fn a_manifest_reads_the_same_however_it_was_saved() {
        let clean = pipeline(CLEAN, "clean").unwrap();
        for saved in [
            CLEAN.replace('\n', "\r\n"),
            format!("\u{feff}{CLEAN}"),
            format!("# A comment\n---\n{CLEAN}---\n# Nothing here\n---\nkind: Namespace\n"),
            CLEAN.replace("hunter2", r#""hunter2\n""#),
            CLEAN.replace("stringData: {password: hunter2}", "data: {password: aHVudGVyMg0K}"),
            CLEAN.replace("excludeColumns: [card]", "<<: {excludeColumns: [card]}"),
            CLEAN.replace("{name: shop}", "{name: shop, labels: &lists {}, annotations: *lists}"),
            CLEAN.replace("{name: shop}", "{name: shop, namespace: default, creationTimestamp: null}\nstatus: {observedGeneration: 3}"),
            serde_json::json!({"kind": "List", "items": yaml::objects(CLEAN).unwrap()}).to_string(),
        ] {
            let read = pipeline(&saved, "saved").unwrap();
            assert_eq!((&*read.id, &read.spec), ("default/shop", &clean.spec), "{saved}");
            assert_eq!(read.endpoints.source.password.as_deref(), Some("hunter2"), "{saved}");
        }
    }

    #[test]
    fn a_mistake_is_named_and_no_password_is_shown() {
        for (from, to, named) in [
            ("excludeColumns", "exludeColumns", "unknown field spec.tables[0].exludeColumns"),
            ("excludeColumns", "status", "unknown field spec.tables[0].status"),
            ("passwordSecretRef", "passwordRef", "unknown field spec.source.passwordRef"),
            ("[card]", "[card]\n      includeColumns: [id]", "not both"),
            ("[card]", "[card]\n      excludeColumns: []", "duplicate"),
            ("[card]", "# [card]", "spec.tables[0].excludeColumns is blank"),
            ("[card]", "[card]\n      columns: [{name: a, mask: }]", "columns[0].mask is blank"),
            (
                "[card]",
                "[card]\n      columns: [{name: a}]",
                "set target, type, expression, mask or onInvalid",
            ),
            ("[card]", "card", "spec.tables[0].excludeColumns"),
            ("a@one", "a:hunter2@one", "must not hold a password"),
            ("    url: postgres://a@two/shop", "    schema: x", "exactly one of url"),
            ("  tables:", "  copy: {parallelism: 0}\n  tables:", "between 1 and 16"),
            ("key: password", "key: pass", "key pass of Secret db"),
            ("stringData", "data", "data.password of Secret db"),
            ("v1alpha1", "v2", "apiVersion"),
            ("{name: shop}", "{name: ../shop}", "metadata.name"),
            ("kind: Pipeline", "kind: Pipe", "has 0 objects of kind Pipeline"),
        ] {
            let message = pipeline(&CLEAN.replace(from, to), "file").err().expect(to).to_string();
            assert!(message.contains(named) && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn fuzzed_manifests() {
        let anchored =
            CLEAN.replace("{name: shop}", "{name: shop, labels: &a {}, annotations: *a}");
        crate::fuzz::text(&[CLEAN, &anchored], |text| ManifestFile::parse(text, "file").is_ok());
    }
}
