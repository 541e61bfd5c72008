//! Builds the statements that write a batch of rows to one target table.
//!
//! The rows are passed as one array parameter for each column. In the SQL, `t` is the target table and `n`
//! is the set of incoming rows.

use crate::model::{Column, Encoding, Table, UniqueKey};
use crate::postgres::arrays::{unnest, unnest_uncounted};
use crate::postgres::keys;
use crate::postgres::sql::{
    aliases, cell, identifier, in_scope, join, literal, names, own_rows, qualified,
};

pub struct Statements<'a> {
    pub table: &'a Table,
}

impl Statements<'_> {
    /// Empties the table with DELETE. TRUNCATE would block readers, and show older snapshots an empty table.
    pub fn truncate(&self) -> String {
        format!("DELETE FROM {} AS t WHERE {}", self.table_name(), self.in_scope())
    }

    /// Deletes one matching row for each incoming row, in a table without a key. Rows are compared as text,
    /// because not every type has an equality operator.
    pub fn delete_copies(&self) -> String {
        let table = self.table_name();
        let columns = &self.table.target.columns;
        let cast = |column: &Column| {
            format!("{}::{}", identifier(&column.name), column.value_type.declaration)
        };
        let incoming_row = join(columns.iter().map(cast), ", ");
        let target_row =
            join(columns.iter().map(|column| format!("t.{}", identifier(&column.name))), ", ");
        let index = self.table.target.row_index.as_ref();
        let value = index.map_or("true", |index| &index.expression);
        let wanted = format!(
            r#"SELECT ROW({incoming_row})::text AS "penstock row", {value} AS "penstock value", count(*) AS "penstock copies"
               FROM (SELECT {}) AS given GROUP BY 1, 2"#,
            self.incoming(columns.len()),
        );
        let is_same =
            format!(r#"ROW({target_row})::text = n."penstock row" AND {}"#, self.in_scope());
        let joined = |condition: &str| {
            format!(
                r#"SELECT leaf, place FROM (
                       SELECT t.tableoid AS leaf, t.ctid AS place, n."penstock copies" AS copies,
                              row_number() OVER (PARTITION BY n."penstock row") AS copy
                       FROM {table} AS t JOIN n ON {condition} AND {is_same}
                   ) AS found WHERE copy <= copies"#
            )
        };
        let found = match index {
            None => joined("true"),
            // The planner has no statistics on a new index, and must not prefer a scan.
            Some(index) if index.is_hash => format!(
                r#"SELECT found.* FROM n, LATERAL (
                       SELECT t.tableoid, t.ctid FROM {table} AS t WHERE {value} = n."penstock value" AND {is_same} LIMIT n."penstock copies"
                   ) AS found"#
            ),
            Some(_) => format!(
                "{} UNION ALL {}",
                joined(&format!(r#"{value} = n."penstock value""#)),
                joined(&format!(r#"{value} IS NULL AND n."penstock value" IS NULL"#)),
            ),
        };
        // With the array of places, the rows are fetched directly, however many the planner expects.
        format!(
            "WITH n AS ({wanted}), doomed (leaf, place) AS ({found})
             DELETE FROM {table} WHERE ctid = ANY (ARRAY(SELECT place FROM doomed)) AND (tableoid, ctid) IN (TABLE doomed)"
        )
    }

    /// Deletes the rows that differ from the incoming ones in a column that cannot be updated, such as a
    /// GENERATED ALWAYS identity. The upsert that follows inserts them again.
    pub fn delete_unupdatable(&self) -> String {
        let rows = self.incoming_by_key(self.table.plan.width);
        format!(
            "DELETE FROM {} AS t USING (SELECT {rows}) AS n WHERE {} AND NOT ({})",
            self.table_name(),
            self.same_key(),
            self.same_fixed()
        )
    }

    pub fn delete(&self) -> String {
        let keys = self.incoming_by_key(self.table.plan.key_width);
        format!(
            "DELETE FROM {} AS t USING (SELECT {keys}) AS n WHERE {}",
            self.table_name(),
            self.same_key()
        )
    }

    pub fn copy(&self) -> String {
        let plan = &self.table.plan;
        let format = if self.table.encoding == Encoding::Native { "binary" } else { "text" };
        format!(
            "COPY {} ({}) FROM STDIN (FORMAT {format})",
            qualified(&plan.target),
            join(
                plan.written()
                    .iter()
                    .map(|column| identifier(&column.name))
                    .chain(self.constant().map(|(name, _)| name)),
                ", "
            )
        )
    }

    pub fn upsert(&self) -> String {
        let Table { plan, target, .. } = self.table;
        let mut key = names(plan.written_key());
        let mut assignments = self.assignments(|_, name| format!("excluded.{name}"));
        match &target.scope_column {
            Some(scope) if target.scope_extends_key => {
                key += &format!(", {}", identifier(&scope.name))
            }
            Some(scope) => {
                if assignments.is_empty() {
                    assignments = format!("{0} = excluded.{0}", identifier(&scope.name));
                }
                // This divides by zero, and so fails the transaction, if the row is another scope's.
                assignments += &format!(" WHERE 1 / ({} IS TRUE)::int = 1", self.in_scope());
            }
            None => {}
        }
        let conflict = if plan.is_keyless() || target.lacks_key() {
            String::new()
        } else if assignments.is_empty() {
            format!("ON CONFLICT ({key}) DO NOTHING")
        } else {
            format!("ON CONFLICT ({key}) DO UPDATE SET {assignments}")
        };
        format!(
            "INSERT INTO {} AS t ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM (SELECT {}{}) AS n {conflict}",
            qualified(&plan.target),
            self.incoming(plan.width),
            self.incoming_constant(),
            columns = join(self.inserted_columns(), ", "),
        )
    }

    /// Whether an incoming row may have the key of a row that is not the pipeline's.
    pub fn may_meet_other_scopes(&self) -> bool {
        self.table.target.scope_column.is_some() && !self.table.target.scope_extends_key
    }

    /// Has the same effect as [`Self::upsert`], and is faster for rows that exist already.
    pub fn merge(&self) -> String {
        let assignments = self.assignments(|_, name| format!("n.{name}"));
        let matched = if assignments.is_empty() {
            "DO NOTHING".into()
        } else {
            format!("UPDATE SET {assignments}")
        };
        format!(
            "MERGE INTO {} AS t USING (SELECT {}{}) AS n ON {} WHEN MATCHED THEN {matched}
             WHEN NOT MATCHED THEN INSERT ({}) OVERRIDING SYSTEM VALUE VALUES ({})",
            self.table_name(),
            self.incoming_by_key(self.table.plan.width),
            self.incoming_constant(),
            self.same_key(),
            join(self.inserted_columns(), ", "),
            join(self.inserted_columns().map(|name| format!("n.{name}")), ", "),
        )
    }

    /// Updates rows from which the source's log left some values out, and keeps the target's values there.
    ///
    /// One extra array parameter has a mask for each row, with a byte for each column that is 1 where the
    /// value was left out. The statement returns the numbers, from 1, of the rows that it found.
    pub fn patch(&self) -> String {
        let width = self.table.plan.width;
        let keep_absent = |position, name: &str| {
            format!(
                r#"CASE get_byte(n."penstock absent", {position}) WHEN 1 THEN t.{name} ELSE n.{name} END"#
            )
        };
        format!(
            r#"UPDATE {} AS t SET {}
               FROM (SELECT {}, unnest(${masks}::bytea[]) AS "penstock absent", generate_subscripts(${masks}, 1) AS "penstock row") AS n
               WHERE {} AND {} RETURNING n."penstock row""#,
            self.table_name(),
            self.assignments(keep_absent),
            self.incoming(width),
            self.same_key(),
            self.same_fixed(),
            masks = width + 1,
        )
    }

    /// Deletes the target's rows that would collide with an incoming row on `unique`, and finds the incoming
    /// rows that collide with each other. Returns the keys of both, followed by `true` for the second kind.
    pub fn evict(&self, unique: &UniqueKey) -> String {
        let plan = &self.table.plan;
        // The incoming columns are renamed, so that the index's expressions refer to the table's columns.
        let key: Vec<String> =
            plan.written_key().iter().map(|column| identifier(&column.name)).collect();
        let new_key = aliases("k", key.len());
        let values = aliases("v", unique.expressions.len());
        let collides = unique.expressions.iter().zip(&values).map(|(old, new)| {
            if unique.nulls_collide {
                // IS NOT DISTINCT FROM would say the same, but cannot use an index.
                format!("({old} = {new} OR {old} IS NULL AND {new} IS NULL)")
            } else {
                format!("{old} = {new}")
            }
        });
        let cells =
            |names: &[String]| join(names.iter().map(|name| cell(name, self.table.encoding)), ", ");
        format!(
            "WITH incoming ({new_key}, {values}) AS (SELECT {key}, {expressions} FROM (SELECT {incoming}) AS n WHERE {predicate}),
             removed AS (
                 DELETE FROM {table} AS t USING incoming WHERE {collides} AND ({predicate}) AND {in_scope} AND NOT ({same_key})
                 RETURNING {removed}
             )
             SELECT *, false FROM removed UNION ALL
             SELECT {rival}, true FROM (
                 SELECT *, count(*) OVER (PARTITION BY {values}) AS holders FROM incoming WHERE {nulls} OR num_nulls({values}) = 0
             ) AS counted WHERE holders > 1",
            table = self.table_name(),
            incoming = self.incoming(plan.width) + &self.incoming_constant(),
            in_scope = self.in_scope(),
            predicate = unique.predicate.as_deref().unwrap_or("true"),
            expressions = unique.expressions.join(", "),
            collides = join(collides, " AND "),
            nulls = unique.nulls_collide,
            same_key = keys::equal(self.table.target_key(), &new_key),
            removed = cells(&key),
            rival = cells(&new_key),
            key = key.join(", "),
            new_key = new_key.join(", "),
            values = values.join(", "),
        )
    }

    fn table_name(&self) -> String {
        own_rows(&self.table.plan.target, self.table.target.partitioned)
    }

    /// Returns the columns that an insert names, which are all but the target's generated columns.
    fn inserted_columns(&self) -> impl Iterator<Item = String> {
        let written = self.table.plan.written().iter().enumerate();
        written
            .filter(|(position, _)| !self.table.target.generated.contains(position))
            .map(|(_, column)| identifier(&column.name))
            .chain(self.constant().map(|(name, _)| name))
    }

    /// The condition that the target's row is one that the pipeline owns.
    fn in_scope(&self) -> String {
        self.table
            .plan
            .target_scope()
            .map_or("true".into(), |scope| format!("(t.{})", in_scope(scope)))
    }

    /// The name and the value of the column that the scope adds to every row.
    fn constant(&self) -> Option<(String, String)> {
        let (scope, column) =
            self.table.plan.added_scope().zip(self.table.target.scope_column.as_ref())?;
        let value =
            format!("{}::{}", literal(&scope.value), qualified(&column.value_type.base().name));
        Some((identifier(&column.name), value))
    }

    /// Continues the select list of the incoming rows with that column.
    fn incoming_constant(&self) -> String {
        self.constant().map(|(name, value)| format!(", {value} AS {name}")).unwrap_or_default()
    }

    /// Builds the select list that produces the first `width` columns of the incoming rows.
    fn incoming(&self, width: usize) -> String {
        join(unnest(&self.table.target.columns[..width], self.table.encoding), ", ")
    }

    /// Like [`Self::incoming`], for rows that the planner should look up in the table by key.
    fn incoming_by_key(&self, width: usize) -> String {
        join(unnest_uncounted(&self.table.target.columns[..width], self.table.encoding), ", ")
    }

    fn same_key(&self) -> String {
        join(self.table.target_key().iter().map(same).chain([self.in_scope()]), " AND ")
    }

    /// Builds the condition that both rows agree in every column that cannot be updated.
    fn same_fixed(&self) -> String {
        let fixed =
            self.table.target.fixed.iter().map(|&position| &self.table.target.columns[position]);
        join(fixed.map(same).chain(["true".into()]), " AND ")
    }

    /// Builds the SET list for the columns that can be updated. `value` gets a column's position and name.
    fn assignments(&self, value: impl Fn(usize, &str) -> String) -> String {
        let Table { plan, target, .. } = self.table;
        let mut assignments = Vec::new();
        for (position, column) in plan.written().iter().enumerate().skip(plan.key_width) {
            if target.is_assignable(position) {
                let name = identifier(&column.name);
                assignments.push(format!("{name} = {}", value(position, &name)));
            }
        }
        assignments.join(", ")
    }
}

fn same(column: &Column) -> String {
    format!("t.{}", keys::condition(column, "=", &format!("n.{}", identifier(&column.name))))
}
