//! A program that was written against the first release of this crate. It uses every public item of that release.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Affinity, ConfigMap, Toleration, TopologySpreadConstraint};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use penstock_crds::state::*;
use penstock_crds::*;

macro_rules! has_fields {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {
        $(const _: fn($name) = |value| { $(let _: $type = value.$field;)* };)*
    };
}

macro_rules! has_variants {
    ($($name:ident { $($variant:ident),* })*) => {
        $($(const _: fn($name) -> bool = |value| matches!(value, $name::$variant { .. });)*)*
    };
}

has_fields! {
    Assignment {
        id: String, generation: i64, deleting: bool, resync: Option<String>, spec: PipelineSpec,
    }
    SourceSpec { connection: Connection, publication: Option<String> }
    TargetSpec { connection: Connection, schema: Option<String> }
    Connection {
        url: Option<String>, url_secret_ref: Option<SecretKeyRef>,
        username_secret_ref: Option<SecretKeyRef>, password_secret_ref: Option<SecretKeyRef>,
        tls: Option<TlsSpec>,
    }
    TlsSpec { ca_secret_ref: Option<SecretKeyRef>, client_cert_secret_ref: Option<SecretRef> }
    SecretKeyRef { name: String, key: String }
    SecretRef { name: String }
    HealthSpec { max_lag: Option<String>, max_retained_log: Option<String> }
    PipelineSpec {
        source: SourceSpec, target: TargetSpec, tables: Vec<TableSpec>,
        exclude_tables: Option<Vec<String>>, copy: Option<CopySpec>,
        max_prune_percent: Option<i32>, on_schema_change: Option<OnSchemaChange>,
        on_position_lost: Option<OnPositionLost>, health: Option<HealthSpec>,
        suspend: Option<bool>, cutover: Option<bool>, mask_key_secret_ref: Option<SecretKeyRef>,
        deletion_policy: Option<DeletionPolicy>, id: Option<String>, worker: Option<WorkerSpec>,
    }
    CopySpec { parallelism: Option<i32>, chunk_rows: Option<i32>, max_rows_per_second: Option<i32> }
    Problem { reason: Reason, object: String, detail: String, fix: String }
    State { lease: Lease, cursors: Option<Cursors>, report: Option<Report> }
    Lease { holder: Option<String>, term: i64, renewals: i64 }
    Cursors {
        slot: String, commits: i64, position: Option<String>, horizon: Option<String>,
        resync: Option<String>, cutover: Option<Cutover>, tables: BTreeMap<String, TableCursor>,
    }
    TableCursor {
        stamps: Stamps, stamped_at: String, fed: BTreeMap<String, String>, created: bool,
        since: String, sweep: Sweep, began_with_rows: bool, again: bool,
        copied_from: Option<String>, owes_gap: bool, excused_until: Option<String>,
        rows_read: i64, rows_copied: i64, rows_pruned: i64, values_nulled: i64,
    }
    Stamps {
        source: String, entry: String, lists: String, source_table: String, structure: String,
        parts: Vec<String>, schema: String, columns: Vec<ColumnStamp>, capture: String,
        storage: String, catalog: String, labels: Vec<String>, target_table: String,
        target_storage: String, target_record: String,
    }
    ColumnStamp { id: i16, name: String, replicated: bool, masked: bool }
    KeyRange { after: Option<Vec<KeyPart>>, until: Option<Vec<KeyPart>> }
    KeyPart { type_name: String, text: String }
    Report {
        generation: i64, resync: Option<String>, activity: Activity, tables: Vec<TableStatus>,
        skipped: Vec<SkippedTable>, notices: Vec<Notice>, caught_up: bool,
        cutover_awaits: Option<CutoverWait>, lag_seconds: Option<i64>, slot: SlotReport,
    }
    Notice { id: String, warning: bool, reason: String, message: String }
    SlotReport {
        health: SlotHealth, cause: Option<String>, awaits: Option<String>,
        retained_bytes: Option<u64>, safe_bytes: Option<u64>, safe_seconds: Option<u64>,
    }
    PipelineStatus {
        observed_generation: i64, conditions: Vec<Condition>, slot: Option<String>,
        lag_seconds: Option<i64>, retained_log_bytes: Option<i64>, safe_log_bytes: Option<i64>,
        safe_log_seconds: Option<i64>, tables: Vec<TableStatus>,
        skipped_tables: Vec<SkippedTable>, last_handled_resync: Option<String>,
    }
    TableStatus {
        name: String, target: String, phase: TablePhase, rows_copied: i64, rows_pruned: i64,
        values_nulled: i64, percent: i32,
    }
    SkippedTable { name: String, reason: String, message: String }
    TableSpec {
        name: String, filter: Option<String>, include_columns: Option<Vec<String>>,
        exclude_columns: Option<Vec<String>>, columns: Option<Vec<ColumnSpec>>,
        target: Option<String>, existing_rows: Option<ExistingRows>,
        history: Option<HistorySpec>,
    }
    HistorySpec { retention: Option<String>, actions: Option<Vec<HistoryAction>> }
    ColumnSpec {
        name: String, target_type: Option<String>, on_invalid: Option<OnInvalid>,
        mask: Option<Mask>,
    }
    WorkerSpec {
        replicas: Option<i32>, resources: Option<Resources>,
        node_selector: Option<BTreeMap<String, String>>, tolerations: Option<Vec<Toleration>>,
        affinity: Option<Affinity>,
        topology_spread_constraints: Option<Vec<TopologySpreadConstraint>>,
        priority_class_name: Option<String>, pod_labels: Option<BTreeMap<String, String>>,
        pod_annotations: Option<BTreeMap<String, String>>,
    }
    Resources { requests: BTreeMap<String, Quantity>, limits: BTreeMap<String, Quantity> }
}

has_variants! {
    FormatError { Version, Malformed }
    DeletionPolicy { Cleanup, Retain }
    OnSchemaChange { Follow, Stall }
    OnPositionLost { Stall, Resync }
    Cutover { Sealed, Completed }
    Sweep { Due, Filling, Pruning, CatchingUp, Synced, Retired }
    CutoverWait { Sweeps, Skipped, Writes, Quiet }
    Activity { Starting, Running, Suspended, Completed, Blocked }
    SlotHealth { Unknown, Healthy, AtRisk, Critical, Lost, Missing }
    TablePhase { Copying, Pruning, CatchingUp, Synced }
    HistoryAction { Insert, Update, Delete, Truncate }
    ExistingRows { Refuse, Replace }
    Mask { Hash, Nullify, Redact }
    OnInvalid { Stall, SetNull }
}

const _: fn(&SecretRef) -> SecretKeyRef = SecretRef::certificate;
const _: fn(&SecretRef) -> SecretKeyRef = SecretRef::private_key;
const _: fn(&HealthSpec) -> Duration = HealthSpec::lag_limit;
const _: fn(&HealthSpec) -> Option<u64> = HealthSpec::retained_bytes_limit;
const _: fn(&HistorySpec) -> Option<Duration> = HistorySpec::keeps_for;
const _: fn(&HistorySpec, HistoryAction) -> bool = HistorySpec::records;
const _: fn(&Pipeline) -> Option<&String> = Pipeline::resync_token;
const _: for<'a> fn(&'a PipelineStatus, &str) -> Option<&'a Condition> = PipelineStatus::condition;
const _: fn(Reason) -> bool = Reason::is_transient;
const _: [fn(Reason) -> &'static str; 2] = [Reason::meaning, Reason::remedy];
const _: fn(&ConfigMap) -> Result<State, FormatError> = State::of;
const _: fn(Cutover) -> &'static str = Cutover::name;
const _: fn(&str) -> Cutover = Cutover::named;
const _: fn(&Sweep) -> TablePhase = Sweep::phase;
const _: fn(&Sweep) -> &[KeyRange] = Sweep::ranges;
const _: fn(&Report) -> bool = Report::is_synced;
const _: fn(&CutoverWait) -> (&'static str, String) = CutoverWait::explain;
const _: (Duration, &[Reason]) = (Lease::PERIOD, Reason::ALL);
const _: [&str; 9] = [
    Assignment::KEY,
    Assignment::SPEC_VARIABLE,
    Assignment::STATE_VARIABLE,
    Assignment::POD_VARIABLE,
    Assignment::PIPELINE_VARIABLE,
    Assignment::LISTEN_VARIABLE,
    Assignment::SECRETS_DIR,
    State::KEY,
    Pipeline::RESYNC,
];

#[test]
fn it_reads_a_manifest_and_a_state_and_reports_a_problem() {
    let pipeline: Pipeline = serde_yaml::from_str(
        "{apiVersion: penstock.dev/v1alpha1, kind: Pipeline, metadata: {name: p, namespace: shop}, spec: {
          source: {urlSecretRef: {name: db, key: source}}, target: {url: 'mysql://u@h/d'}, tables: [{name: t}]}}",
    )
    .unwrap();
    assert_eq!(pipeline.id(), "shop/p");
    assert_eq!(Vec::from_iter(pipeline.spec.secret_keys().map(|secret| secret.key)), ["source"]);
    assert_eq!(State::decode(&State::default().encode()).unwrap(), State::default());
    assert!(
        Reason::PositionLost.at("slot s", "it is gone").fix("Resync.").message().contains("slot s")
    );
}
