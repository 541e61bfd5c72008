//! The checked-in files that are made from this crate. `make generate` rewrites them.

use std::path::Path;

use kube::CustomResourceExt;
use penstock_crds::{Pipeline, Reason};
use serde_yaml::Value;

fn assert_current(file: &str, expected: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(file);
    if std::env::var_os("PENSTOCK_GENERATE").is_some() {
        std::fs::write(&path, expected).unwrap();
    }
    let found = std::fs::read_to_string(&path).unwrap();
    assert!(found == expected, "{file} is out of date: run `make generate`");
}

/// The API server takes any number for an `int32`. One Pipeline that did not decode would fail the
/// operator's list of them all.
fn bound_integers(schema: &mut Value) {
    let limit: Option<i64> = match schema.get("format").and_then(Value::as_str) {
        Some("int32") => Some(i32::MAX.into()),
        Some("int64") => Some(1 << 53),
        _ => None,
    };
    match schema {
        Value::Mapping(fields) => {
            fields.values_mut().for_each(bound_integers);
            fields.extend(limit.iter().flat_map(|&limit| {
                [("minimum".into(), (-limit).into()), ("maximum".into(), limit.into())]
            }));
        }
        Value::Sequence(items) => items.iter_mut().for_each(bound_integers),
        _ => {}
    }
}

#[test]
fn the_checked_in_crds_are_current() {
    let mut crd = serde_yaml::to_value(Pipeline::crd()).unwrap();
    bound_integers(&mut crd);
    let yaml = serde_yaml::to_string(&crd).unwrap();
    let expected = format!("# Made by `make generate`. Do not edit.\n{yaml}");
    assert_current("config/crd/pipelines.yaml", &expected);
    assert_current("charts/penstock/files/pipelines.yaml", &expected);
}

#[test]
fn the_reasons_page_is_current() {
    let table = |is_listed: fn(Reason) -> bool| {
        let rows = Reason::ALL.iter().filter(|reason| is_listed(**reason));
        let rows = rows.map(|r| format!("| `{r}` | {} | {} |\n", r.meaning(), r.remedy()));
        format!("| Reason | Meaning | Remedy |\n|---|---|---|\n{}", rows.collect::<String>())
    };
    let expected = format!(
        "<!-- Made by `make generate` from crds/src/reason.rs. Do not edit. -->
# Reasons and remedies

`penstock check`, `penstock run` and the Pipeline's conditions use the same reasons. Each message
names the object, and gives the exact statement to run where there is one.

## Stalls

Nothing moves until the cause is gone, and the slot retains log meanwhile. `penstock run` exits
with status 1. In a cluster `Stalled` turns true, and the worker looks again every few seconds and
goes on by itself.

{}
## Retries

The worker reconnects with a backoff that grows to 10 seconds. In a cluster `Ready` is false and
`Reconciling` is true.

{}
## Warnings

The pipeline runs. `check`, `verify` and `run` print each warning, `--strict` makes them exit with status 1,
and in a cluster the warnings are in `status.warnings`.

These mean that data is left out, so a [cutover](../guides/migrate.md) waits until they are gone:

{}
These do not hold a cutover:

{}",
        table(|reason| !reason.is_transient() && !reason.is_warning()),
        table(Reason::is_transient),
        table(Reason::holds_cutover),
        table(|reason| reason.is_warning() && !reason.holds_cutover()),
    );
    assert_current("docs/reference/reasons.md", &expected);
}
