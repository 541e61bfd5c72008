//! Decides whether a table's changes are logged row by row, and which marker a new decision needs. It is pure.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;

use penstock_crds::state::{ColumnFingerprint, Sweep, TableCursor};

use crate::model::changelog::{LogAction, LogState, LoggedKind, LoggedTable};
use crate::model::{Name, digest};

/// What the log has to know of a view.
pub struct LoggedView {
    pub name: Name,
    pub fingerprint: String,
    pub is_incremental: bool,
    pub is_built: Rc<Cell<bool>>,
    pub inputs: Vec<Name>,
    pub columns: Vec<String>,
    /// The columns that tell its rows apart, if that is known.
    pub key: Option<Vec<String>>,
}

/// How a table should be on record once a transaction has committed.
pub struct Wanted {
    pub state: LogState,
    pub is_listed: bool,
    pub kind: LoggedKind,
    pub layout: String,
    pub columns: Vec<String>,
    pub key: Option<Vec<String>>,
    /// Whether the transaction has changed rows that it cannot log.
    pub is_rewritten: bool,
}

impl Wanted {
    pub fn paused(old: &LoggedTable) -> Self {
        Self {
            state: LogState::Paused,
            is_listed: old.is_listed,
            kind: old.kind,
            layout: old.layout.clone(),
            columns: Vec::new(),
            key: None,
            is_rewritten: false,
        }
    }

    /// A pause begins with any new layout, and lasts until the table is synced. So it covers the whole of a first
    /// copy, and of the sweep that replaces the values of a newly masked column.
    pub fn of_mirror(old: &LoggedTable, cursor: &TableCursor, is_selected: bool) -> Self {
        let TableCursor { stamps, fed, sweep, .. } = cursor;
        let key = stamps.target_key().unwrap_or_default();
        let layout =
            digest(&(fed, &key, &stamps.masks, &stamps.target_table, &stamps.target_storage));
        let replicated = stamps
            .columns
            .iter()
            .filter(|column| column.replicated)
            .map(ColumnFingerprint::target_name);
        let is_being_altered =
            fed.values().any(String::is_empty) || !fed.keys().eq(BTreeSet::from_iter(replicated));
        let state = match sweep {
            Sweep::Retired => LogState::Paused,
            _ if is_being_altered => LogState::Paused,
            Sweep::Synced => LogState::Synced,
            _ if old.state == LogState::Paused || old.layout != layout => LogState::Paused,
            _ => LogState::Behind,
        };
        Self {
            state,
            is_listed: is_selected
                && *sweep != Sweep::Retired
                && (!key.is_empty() || stamps.definition.is_none()),
            kind: LoggedKind::Mirror,
            layout,
            columns: fed.keys().cloned().collect(),
            key: Some(key),
            is_rewritten: false,
        }
    }

    /// `is_current` is whether the view's table is known to follow from its `inputs` as they are now. A view pauses
    /// with them, because it may have values that they are losing to a mask.
    pub fn of_view(
        old: &LoggedTable,
        view: &LoggedView,
        inputs: &[LogState],
        is_current: bool,
        is_selected: bool,
    ) -> Self {
        let state = if inputs.contains(&LogState::Paused)
            || (!is_current && old.state == LogState::Paused)
        {
            LogState::Paused
        } else if is_current && view.is_incremental && !inputs.contains(&LogState::Behind) {
            LogState::Synced
        } else {
            LogState::Behind
        };
        Self {
            state,
            is_listed: is_selected,
            kind: if view.is_incremental {
                LoggedKind::IncrementalView
            } else {
                LoggedKind::FullView
            },
            layout: if is_current { view.fingerprint.clone() } else { old.layout.clone() },
            columns: view.columns.clone(),
            key: view.key.clone(),
            is_rewritten: false,
        }
    }

    pub fn differs_from(&self, old: &LoggedTable) -> bool {
        let has_new_layout = self.state != LogState::Paused && self.layout != old.layout;
        (self.state, self.is_listed, self.kind) != (old.state, old.is_listed, old.kind)
            || has_new_layout
            || self.is_rewritten
    }

    /// The marker that takes a reader from `old` to this, if the reader has to know.
    pub fn marker(&self, old: &LoggedTable) -> Option<LogAction> {
        if !self.is_listed || self.state == LogState::Paused {
            (old.is_logged() || old.is_listed != self.is_listed).then_some(LogAction::Pause)
        } else if !old.is_logged() || self.layout != old.layout || self.is_rewritten {
            Some(LogAction::Snapshot)
        } else {
            (self.state != old.state).then_some(LogAction::Status)
        }
    }
}
