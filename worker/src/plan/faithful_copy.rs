//! The reverse replication overwrites the old database, so the new one has to be a whole copy of each table.

use penstock_crds::{OnInvalid, PipelineSpec, Problem, Reason};

/// The settings that rule out `reverse`.
pub fn refusals(spec: &PipelineSpec) -> Vec<Problem> {
    if spec.reverse != Some(true) {
        return Vec::new();
    }
    let refuse = |object: String, setting: &str| {
        Reason::InvalidSpec
            .at(object, format!("reverse needs the target to be a faithful copy, and {setting} changes what is copied"))
            .fix(format!("Remove {setting}, or set reverse to false."))
    };
    let mut problems = Vec::new();
    if spec.on_invalid == Some(OnInvalid::SetNull) {
        problems.push(refuse("spec.onInvalid".into(), "onInvalid: SetNull"));
    }
    for table in spec.tables.iter().filter(|table| table.history.is_none()) {
        let columns = table.columns.as_deref().unwrap_or_default();
        let settings = [
            ("where", table.filter.is_some()),
            ("window", table.window.is_some()),
            ("scope", table.scope.is_some()),
            ("expression", columns.iter().any(|column| column.expression.is_some())),
            ("a column's target", columns.iter().any(|column| column.target.is_some())),
            ("includeColumns", table.include_columns.is_some()),
            ("excludeColumns", table.exclude_columns.is_some()),
            ("mask", columns.iter().any(|column| column.mask.is_some())),
            (
                "onInvalid: SetNull",
                columns.iter().any(|column| column.on_invalid == Some(OnInvalid::SetNull)),
            ),
        ];
        for (setting, _) in settings.into_iter().filter(|(_, is_set)| *is_set) {
            problems.push(refuse(format!("entry {} of spec.tables", table.name), setting));
        }
    }
    problems
}
