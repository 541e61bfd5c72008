//! Checks that the files generated from this crate are current. `make generate` rewrites them.

use std::path::Path;

use kube::CustomResourceExt;
use penstock_crds::{Backfill, Feed, Pipeline, Reason, Sink};
use serde_yaml::Value;

fn assert_current(file: &str, expected: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(file);
    if std::env::var_os("PENSTOCK_GENERATE").is_some() {
        std::fs::write(&path, expected).unwrap();
    }
    let found = std::fs::read_to_string(&path).unwrap();
    assert!(found == expected, "{file} is out of date: run `make generate`");
}

/// Adds a minimum and a maximum to every integer. The API server accepts any number for an `int32`,
/// and a single Pipeline that failed to decode would stop the operator from listing any Pipeline.
fn bound_integers(schema: &mut Value) {
    let limit: Option<i64> = match schema.get("format").and_then(Value::as_str) {
        Some("int32") => Some(i32::MAX.into()),
        Some("int64") => Some(1 << 53),
        _ => None,
    };
    match schema {
        Value::Mapping(fields) => {
            for field in fields.values_mut() {
                bound_integers(field);
            }
            if let Some(limit) = limit {
                fields.insert("minimum".into(), (-limit).into());
                fields.insert("maximum".into(), limit.into());
            }
        }
        Value::Sequence(items) => items.iter_mut().for_each(bound_integers),
        _ => {}
    }
}

#[test]
fn the_checked_in_crds_are_current() {
    for (file, crd) in [
        ("pipelines.yaml", Pipeline::crd()),
        ("feeds.yaml", Feed::crd()),
        ("sinks.yaml", Sink::crd()),
        ("backfills.yaml", Backfill::crd()),
    ] {
        let mut crd = serde_yaml::to_value(crd).unwrap();
        bound_integers(&mut crd);
        let yaml = serde_yaml::to_string(&crd).unwrap();
        let expected = format!("# Made by `make generate`. Do not edit.\n{yaml}");
        assert_current(&format!("config/crd/{file}"), &expected);
        assert_current(&format!("charts/penstock/files/{file}"), &expected);
    }
}

/// A Markdown table of the reasons that `is_listed` accepts.
fn table(is_listed: fn(Reason) -> bool) -> String {
    let cell = |text: &str| text.replace('|', r"\|").replace('*', r"\*");
    let mut table = String::from("| Reason | Meaning | Remedy |\n|---|---|---|\n");
    for &reason in Reason::ALL {
        if is_listed(reason) {
            let meaning = cell(reason.meaning());
            let remedy = cell(reason.remedy());
            table += &format!("| `{reason}` | {meaning} | {remedy} |\n");
        }
    }
    table
}

#[test]
fn the_reasons_page_is_current() {
    let stalls = table(|reason| !reason.is_transient() && !reason.is_warning());
    let retries = table(Reason::is_transient);
    let blocking_warnings = table(Reason::holds_cutover);
    let other_warnings =
        table(|reason| reason.is_warning() && !reason.holds_cutover() && !reason.is_note());
    let notes = table(Reason::is_note);
    let expected = format!(
        "<!-- Made by `make generate` from crds/src/reason.rs. Do not edit. -->
# Reasons and remedies

Every problem that Penstock finds has a reason code. The commands, and the conditions of each kind
of resource, use the same codes. A message has this form:

```text
Reason: OBJECT: WHAT WAS FOUND. Fix: WHAT TO DO
```

The tables below give the general remedy for each reason. The fix in a message is often more
specific, and includes the SQL statement to run where there is one. The operator adds a few reasons
of its own, such as `Starting`, which the [Pipeline reference](pipeline.md) lists.

## Stalls

A stall stops the whole pipeline until someone removes the cause. `penstock run` exits with
status 1. In a cluster, the `Stalled` condition turns true, and the worker checks again every few
seconds and resumes by itself once the cause is gone.

Do not leave a pipeline stalled for long. A PostgreSQL source retains WAL for the replication slot
meanwhile, and a MySQL source can purge binlog that the pipeline still needs.

{stalls}
## Retries

These causes often go away by themselves. The worker reconnects and tries again, with a delay that
grows to 10 seconds. In a cluster, `Ready` is false and `Reconciling` is true.

{retries}
## Warnings

A warning does not stop the pipeline. `check`, `verify` and `run` print each warning, and exit with
status 1 if you pass `--strict`. In a cluster, the warnings are in `status.warnings`.

These warnings mean that data is left out, so a [cutover](../guides/migrate.md) waits until they are gone:

{blocking_warnings}
These warnings do not delay a cutover:

{other_warnings}
## Notes

A note lists work that a migration leaves to you. Notes are shown like warnings, but do not fail `--strict`.

{notes}"
    );
    assert_current("docs/reference/reasons.md", &expected);
}
