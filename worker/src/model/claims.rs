//! Decides which pipeline owns a target table, or a scope of it, from the cursors in the control tables.

use std::collections::HashMap;

use super::scope::{Scope, can_share};
use super::table_id::TableId;

/// Each cursor that is not retired makes a claim.
struct TableClaim {
    scope: Option<Scope>,
    pipeline: String,
    /// Whether the pipeline has begun to write to the table.
    has_begun: bool,
}

/// The claims to each table.
#[derive(Default)]
pub struct Claims(HashMap<String, Vec<TableClaim>>);

impl Claims {
    /// Selects the cursors whose claims matter to the pipeline that is the query's parameter `id`. Of its
    /// own, only those of histories and scopes can have a rival.
    pub fn sql_condition(id: &str) -> String {
        format!("NOT retired AND (pipeline <> {id} OR target LIKE '% < %' OR target LIKE '% @ %')")
    }

    /// Whether the stored cursor in the quoted `column` is that of a pipeline which has begun to write.
    pub fn sql_has_begun(column: &str) -> String {
        format!(r#"{column} NOT LIKE '%"phase":"due"%'"#)
    }

    pub fn add(&mut self, cursor_key: &str, folds_names: bool, pipeline: String, has_begun: bool) {
        let table = TableId::target_in(cursor_key);
        let table = if folds_names { table.to_lowercase() } else { table.into() };
        let claim = TableClaim { scope: TableId::scope_in(cursor_key), pipeline, has_begun };
        self.0.entry(table).or_default().push(claim);
    }

    /// The pipeline that owns rows of `table` which the pipeline `id` wants too, if that is another.
    ///
    /// Claims with different cursor keys may overlap, so two pipelines that start at the same time can
    /// both store theirs. Both must then choose the same winner, or both would stall. A pipeline that has
    /// begun wins, and otherwise the one whose id sorts first.
    pub fn rival(&self, id: &str, table: &str, scope: Option<&Scope>) -> Option<&str> {
        let claims = self.0.get(table)?.iter();
        let overlapping = claims.filter(|claim| !can_share(claim.scope.as_ref(), scope));
        // A claim for another scope gives the pipeline no right to this one.
        let counts = |claim: &&TableClaim| claim.pipeline != id || claim.scope.as_ref() == scope;
        let winner =
            overlapping.filter(counts).min_by_key(|claim| (!claim.has_begun, &claim.pipeline))?;
        (winner.pipeline != id).then_some(&winner.pipeline)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_different_values_of_one_column_share_a_table() {
        let mut claims = Claims::default();
        claims.add("app.t @ shard=eu", false, "first".into(), true);
        let rival = |scope| claims.rival("second", "app.t", Scope::from_text(scope).as_ref());

        assert_eq!(rival("shard=us"), None);
        for scope in ["shard=eu", "shard=EU", "tenant=us", ""] {
            assert_eq!(rival(scope), Some("first"), "{scope}");
        }
    }

    #[test]
    fn two_pipelines_that_start_together_choose_the_same_winner() {
        let mut claims = Claims::default();
        claims.add("app.log < app.a", false, "b".into(), false);
        claims.add("app.log < app.b", false, "a".into(), false);

        assert_eq!(claims.rival("a", "app.log", None), None);
        assert_eq!(claims.rival("b", "app.log", None), Some("a"));
    }
}
