use penstock_crds::state::KeyRange;
use serde_json::json;

use super::super::fingerprint::DefinitionChange;
use super::*;
use crate::model::Alteration;
use crate::model::fixtures::{self, source_table, table_spec};
use crate::model::schema::{NewLabels, SchemaChange};

const STALLS: Policy =
    Policy { is_requested: false, on_schema_change: false, on_position_lost: false };
/// What a spec allows unless it says otherwise.
const DEFAULT: Policy = Policy { on_schema_change: true, ..STALLS };
const REQUESTED: Policy =
    Policy { is_requested: true, on_schema_change: true, on_position_lost: true };

/// A synced table to which nothing has happened yet.
struct Case {
    plan: Plan,
    cursor: TableCursor,
    current: Fingerprints,
    target: TargetTable,
    lost_position: Option<Problem>,
    is_reshapable: bool,
}

impl Case {
    fn mirror() -> Self {
        Self::new(json!({}))
    }

    fn history() -> Self {
        Self::new(json!({"history": {}}))
    }

    fn new(entry: serde_json::Value) -> Self {
        let spec = table_spec(entry);
        let plan = fixtures::plan(&spec, source_table(&["id", "total"]));
        let current = fingerprint::take(&plan, &fixtures::entry(&spec, &plan.source), None);
        let cursor =
            TableCursor { stamps: current.clone(), sweep: Sweep::Synced, ..Default::default() };
        let target = TargetTable::default();
        Self { plan, cursor, current, target, lost_position: None, is_reshapable: false }
    }

    fn in_state(mut self, sweep: Sweep) -> Self {
        self.cursor.sweep = sweep;
        self
    }

    fn with_edited_filter(mut self) -> Self {
        self.current.entry = "edited".into();
        self
    }

    fn with_recreated_source(mut self) -> Self {
        self.current.source_table = "recreated".into();
        self
    }

    fn with_altered_capture(mut self) -> Self {
        self.current.capture = "altered".into();
        self
    }

    fn with_lost_position(self) -> Self {
        Self { lost_position: Some(lost()), ..self }
    }

    fn with_alteration(mut self, change: SchemaChange) -> Self {
        self.target.alterations.push(Alteration::new(change, "ALTER".into()));
        self
    }

    fn facts(&self, policy: Policy) -> Facts<'_> {
        Facts {
            plan: &self.plan,
            cursor: &self.cursor,
            current: &self.current,
            lost_position: self.lost_position.as_ref(),
            is_reshapable: self.is_reshapable,
            policy,
        }
    }

    fn decide(&self, policy: Policy) -> Result<Option<SweepCause>, Reason> {
        decide(&self.facts(policy), &self.target).map_err(|problem| problem.reason)
    }

    /// Whether it starts anew, and whether it has a gap.
    fn decide_history(&self, policy: Policy) -> Result<(bool, bool), Reason> {
        let decision =
            decide_history(&self.facts(policy), true).map_err(|problem| problem.reason)?;
        Ok((decision.starts_anew, decision.has_gap))
    }
}

fn lost() -> Problem {
    Reason::PositionLost.at("the log", "it was purged")
}

fn changed(change: DefinitionChange) -> Result<Option<SweepCause>, Reason> {
    Ok(Some(SweepCause::DefinitionChanged(change)))
}

#[test]
fn a_table_to_which_nothing_happened_goes_on_from_its_cursor() {
    let ranges = vec![KeyRange::default()];
    for sweep in [
        Sweep::Synced,
        Sweep::Filling { ranges: ranges.clone() },
        Sweep::Pruning { ranges },
        Sweep::CatchingUp { until: "1".into() },
    ] {
        assert_eq!(Case::mirror().in_state(sweep).decide(STALLS), Ok(None));
    }
}

#[test]
fn an_edit_resyncs_under_every_policy() {
    let case = Case::mirror().with_edited_filter();
    assert_eq!(case.decide(STALLS), changed(DefinitionChange::SettingsEdited));
}

#[test]
fn a_schema_change_resyncs_unless_the_spec_says_to_stall() {
    let case = Case::mirror().with_recreated_source();
    assert_eq!(case.decide(DEFAULT), changed(DefinitionChange::SourceReplaced));
    assert_eq!(case.decide(STALLS), Err(Reason::SchemaChanged));
    assert_eq!(case.decide(REQUESTED), changed(DefinitionChange::SourceReplaced));
}

#[test]
fn a_schema_change_stalls_even_if_the_table_would_be_resynced_anyway() {
    let case = || Case::mirror().with_recreated_source();
    let policy = Policy { on_position_lost: true, ..STALLS };
    assert_eq!(case().with_lost_position().decide(policy), Err(Reason::SchemaChanged));
    assert_eq!(case().in_state(Sweep::Retired).decide(policy), Err(Reason::SchemaChanged));
}

#[test]
fn an_altered_capture_stalls_like_a_lost_position() {
    let case = Case::mirror().with_altered_capture();
    assert_eq!(case.decide(DEFAULT), Err(Reason::PublicationChanged));
    let policy = Policy { on_position_lost: true, ..STALLS };
    assert_eq!(case.decide(policy), changed(DefinitionChange::CaptureAltered));
}

#[test]
fn a_table_that_comes_back_is_resynced_although_it_left_the_capture() {
    let case = Case::mirror().in_state(Sweep::Retired).with_altered_capture();
    assert_eq!(case.decide(STALLS), Ok(Some(SweepCause::Reselected)));
}

#[test]
fn a_lost_position_is_the_cause_that_is_reported() {
    let case = Case::mirror().with_lost_position().with_edited_filter();
    assert_eq!(case.decide(REQUESTED), Ok(Some(SweepCause::PositionLost(lost()))));
}

#[test]
fn a_sweep_that_was_decided_before_a_crash_is_not_questioned_again() {
    let case = Case::mirror().in_state(Sweep::Due).with_recreated_source();
    assert_eq!(case.decide(STALLS), Ok(Some(SweepCause::Interrupted)));
}

#[test]
fn what_only_the_stream_saw_resyncs_the_table() {
    let mut case = Case::mirror();
    case.cursor.deferred.edits.push(TableEdit::Unknown("the table was swapped".into()));
    assert_eq!(
        case.decide(DEFAULT),
        Ok(Some(SweepCause::NotFollowed("the table was swapped".into())))
    );
    assert_eq!(case.decide(STALLS), Err(Reason::SchemaChanged));
}

#[test]
fn a_change_that_is_proved_cheap_keeps_the_cursor_unless_nothing_has_been_read() {
    let reshapable = |sweep| {
        let mut case = Case { is_reshapable: true, ..Case::mirror().in_state(sweep) };
        case.current.structure = "another partition".into();
        case
    };
    assert_eq!(reshapable(Sweep::Synced).decide(DEFAULT), Ok(None));
    assert_eq!(reshapable(Sweep::Synced).decide(STALLS), Err(Reason::SchemaChanged));
    let unread = reshapable(Sweep::Filling { ranges: vec![KeyRange::default()] });
    assert_eq!(unread.decide(DEFAULT), changed(DefinitionChange::StructureAltered));
}

#[test]
fn a_request_resyncs_an_unchanged_table() {
    assert_eq!(Case::mirror().decide(REQUESTED), Ok(Some(SweepCause::Requested)));
}

#[test]
fn a_column_that_the_target_lost_needs_a_resync_and_a_new_label_does_not() {
    let lacks_column = Case::mirror().with_alteration(SchemaChange::AddColumn { column: 1 });
    assert_eq!(lacks_column.decide(STALLS), Ok(Some(SweepCause::TargetColumnsDiffer)));

    let labels = NewLabels { enum_type: Default::default(), labels: Vec::new() };
    let lacks_label = Case::mirror().with_alteration(SchemaChange::AddEnumLabels(labels));
    assert_eq!(lacks_label.decide(DEFAULT), Ok(None));
    assert_eq!(lacks_label.decide(STALLS), Err(Reason::SchemaChanged));
}

#[test]
fn a_history_goes_on_through_edits_and_requests_with_no_gap() {
    assert_eq!(Case::history().decide_history(STALLS), Ok((false, false)));
    assert_eq!(Case::history().with_edited_filter().decide_history(STALLS), Ok((false, false)));
    assert_eq!(Case::history().decide_history(REQUESTED), Ok((false, false)));
}

#[test]
fn a_history_that_missed_changes_starts_anew_after_a_gap() {
    for case in [
        Case::history().with_lost_position(),
        Case::history().with_recreated_source(),
        Case::history().with_altered_capture(),
        Case::history().in_state(Sweep::Retired),
    ] {
        assert_eq!(case.decide_history(REQUESTED), Ok((true, true)));
    }
    assert_eq!(Case::history().in_state(Sweep::Due).decide_history(STALLS), Ok((true, false)));
}

#[test]
fn a_history_stalls_where_a_mirror_would() {
    let recreated = Case::history().with_recreated_source();
    assert_eq!(recreated.decide_history(STALLS), Err(Reason::SchemaChanged));
    let uncaptured = Case::history().with_altered_capture();
    assert_eq!(uncaptured.decide_history(DEFAULT), Err(Reason::PublicationChanged));
}

#[test]
fn a_history_keeps_its_backlog_but_gets_a_gap_when_rows_are_lost() {
    let mut gained_a_partition = Case::history();
    gained_a_partition.current.parts.push("new".into());
    assert_eq!(gained_a_partition.decide_history(DEFAULT), Ok((false, false)));

    let mut lost_a_partition = Case::history();
    lost_a_partition.current.parts.clear();
    assert_eq!(lost_a_partition.decide_history(DEFAULT), Ok((false, true)));

    let lost_its_table = decide_history(&Case::history().facts(DEFAULT), false);
    assert_eq!(lost_its_table, Ok(HistoryDecision { starts_anew: false, has_gap: true }));
}
