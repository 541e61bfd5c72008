//! The set-based statements that write one table. Rows arrive as one array for each column.

use crate::model::{Column, Encoding, Mirror, UniqueKey};
use crate::postgres::arrays::{unnest, unnest_uncounted};
use crate::postgres::keys;
use crate::postgres::sql::{aliases, cell, identifier, join, names, own_rows, qualified};

pub struct Statements<'a> {
    pub mirror: &'a Mirror,
    pub encoding: Encoding,
}

impl Statements<'_> {
    /// TRUNCATE would lock readers out, and show an empty table to older snapshots.
    pub fn truncate(&self) -> String {
        format!("DELETE FROM {}", self.table())
    }

    /// For a table without a key. Rows are compared as text, since not every type has an equality.
    pub fn delete_copies(&self) -> String {
        let (table, columns) = (self.table(), &self.mirror.target.columns);
        let given = join(
            columns.iter().map(|column| {
                format!("{}::{}", identifier(&column.name), column.value_type.declaration)
            }),
            ", ",
        );
        let held =
            join(columns.iter().map(|column| format!("t.{}", identifier(&column.name))), ", ");
        format!(
            "DELETE FROM {table} WHERE (tableoid, ctid) IN (
                 SELECT leaf, place FROM (
                     SELECT t.tableoid AS leaf, t.ctid AS place, n.copies, row_number() OVER (PARTITION BY n.whole) AS copy FROM {table} AS t
                     JOIN (SELECT ROW({given})::text AS whole, count(*) AS copies FROM (SELECT {}) AS given GROUP BY 1) AS n ON ROW({held})::text = n.whole
                 ) AS found WHERE copy <= copies)",
            self.incoming(columns.len()),
        )
    }

    /// Deletes the rows that differ in a column which cannot be updated.
    pub fn displace(&self) -> String {
        let rows = self.sought(self.mirror.plan.width);
        format!(
            "DELETE FROM {} AS t USING (SELECT {rows}) AS n WHERE {} AND NOT ({})",
            self.table(),
            self.same_key(),
            self.same_fixed()
        )
    }

    pub fn delete(&self) -> String {
        let keys = self.sought(self.mirror.plan.key_width);
        format!(
            "DELETE FROM {} AS t USING (SELECT {keys}) AS n WHERE {}",
            self.table(),
            self.same_key()
        )
    }

    pub fn copy(&self) -> String {
        let plan = &self.mirror.plan;
        let format = if self.encoding == Encoding::Native { "binary" } else { "text" };
        format!(
            "COPY {} ({}) FROM STDIN (FORMAT {format})",
            qualified(&plan.target),
            names(plan.written())
        )
    }

    pub fn upsert(&self) -> String {
        let plan = &self.mirror.plan;
        let conflict = match self.assignments(|_, name| format!("excluded.{name}")) {
            _ if plan.is_keyless() => String::new(),
            none if none.is_empty() => format!("ON CONFLICT ({}) DO NOTHING", names(plan.key())),
            assignments => {
                format!("ON CONFLICT ({}) DO UPDATE SET {assignments}", names(plan.key()))
            }
        };
        format!(
            "INSERT INTO {} AS t ({given}) OVERRIDING SYSTEM VALUE SELECT {given} FROM (SELECT {}) AS n {conflict}",
            qualified(&plan.target),
            self.incoming(plan.width),
            given = join(self.given(), ", "),
        )
    }

    /// Does what [`Self::upsert`] does, with less work for a row that is there.
    pub fn merge(&self) -> String {
        let matched = match self.assignments(|_, name| format!("n.{name}")) {
            none if none.is_empty() => "DO NOTHING".into(),
            assignments => format!("UPDATE SET {assignments}"),
        };
        format!(
            "MERGE INTO {} AS t USING (SELECT {}) AS n ON {} WHEN MATCHED THEN {matched}
             WHEN NOT MATCHED THEN INSERT ({}) OVERRIDING SYSTEM VALUE VALUES ({})",
            self.table(),
            self.sought(self.mirror.plan.width),
            self.same_key(),
            join(self.given(), ", "),
            join(self.given().map(|name| format!("n.{name}")), ", "),
        )
    }

    /// Takes one more array, with a byte for each cell of each row that is 1 where it is absent.
    /// Returns the numbers of the rows that it found.
    pub fn patch(&self) -> String {
        let width = self.mirror.plan.width;
        let keep_absent = |at, name: &str| {
            format!(
                r#"CASE get_byte(n."penstock absent", {at}) WHEN 1 THEN t.{name} ELSE n.{name} END"#
            )
        };
        format!(
            r#"UPDATE {} AS t SET {}
               FROM (SELECT {}, unnest(${masks}::bytea[]) AS "penstock absent", generate_subscripts(${masks}, 1) AS "penstock row") AS n
               WHERE {} AND {} RETURNING n."penstock row""#,
            self.table(),
            self.assignments(keep_absent),
            self.incoming(width),
            self.same_key(),
            self.same_fixed(),
            masks = width + 1,
        )
    }

    /// Returns keys, each followed by whether it is an incoming rival rather than a deleted row.
    pub fn evict(&self, unique: &UniqueKey) -> String {
        let plan = &self.mirror.plan;
        // The incoming columns are renamed, so that the index's own expressions mean the table's.
        let key: Vec<String> = plan.key().iter().map(|column| identifier(&column.name)).collect();
        let (new_key, values) = (aliases("k", key.len()), aliases("v", unique.expressions.len()));
        // IS NOT DISTINCT FROM could use no index.
        let collides =
            unique.expressions.iter().zip(&values).map(|(held, new)| match unique.nulls_collide {
                true => format!("({held} = {new} OR {held} IS NULL AND {new} IS NULL)"),
                false => format!("{held} = {new}"),
            });
        let cells =
            |names: &[String]| join(names.iter().map(|name| cell(name, self.encoding)), ", ");
        format!(
            "WITH incoming ({new_key}, {values}) AS (SELECT {key}, {expressions} FROM (SELECT {incoming}) AS n WHERE {predicate}),
             removed AS (
                 DELETE FROM {table} AS t USING incoming WHERE {collides} AND ({predicate}) AND NOT ({same_key})
                 RETURNING {removed}
             )
             SELECT *, false FROM removed UNION ALL
             SELECT {rival}, true FROM (
                 SELECT *, count(*) OVER (PARTITION BY {values}) AS holders FROM incoming WHERE {nulls} OR num_nulls({values}) = 0
             ) AS counted WHERE holders > 1",
            table = self.table(),
            incoming = self.incoming(plan.width),
            predicate = unique.predicate.as_deref().unwrap_or("true"),
            expressions = unique.expressions.join(", "),
            collides = join(collides, " AND "),
            nulls = unique.nulls_collide,
            same_key = keys::equal(self.mirror.target_key(), &new_key),
            removed = cells(&key),
            rival = cells(&new_key),
            key = key.join(", "),
            new_key = new_key.join(", "),
            values = values.join(", "),
        )
    }

    fn table(&self) -> String {
        own_rows(&self.mirror.plan.target, self.mirror.target.partitioned)
    }

    /// The columns that an insert names.
    fn given(&self) -> impl Iterator<Item = String> {
        let written = self.mirror.plan.written().iter().enumerate();
        written
            .filter(|(at, _)| !self.mirror.target.generated.contains(at))
            .map(|(_, column)| identifier(&column.name))
    }

    fn incoming(&self, width: usize) -> String {
        join(unnest(&self.mirror.target.columns[..width], self.encoding), ", ")
    }

    /// Incoming rows that are joined to the table by key.
    fn sought(&self, width: usize) -> String {
        join(unnest_uncounted(&self.mirror.target.columns[..width], self.encoding), ", ")
    }

    fn same_key(&self) -> String {
        join(self.mirror.target_key().iter().map(same), " AND ")
    }

    fn same_fixed(&self) -> String {
        let fixed = self.mirror.target.fixed.iter().map(|&at| &self.mirror.target.columns[at]);
        join(fixed.map(same).chain(["true".into()]), " AND ")
    }

    fn assignments(&self, value: impl Fn(usize, &str) -> String) -> String {
        let plan = &self.mirror.plan;
        let assign = |(at, column): (usize, &Column)| {
            let name = identifier(&column.name);
            format!("{name} = {}", value(at, &name))
        };
        join(
            plan.written()
                .iter()
                .enumerate()
                .skip(plan.key_width)
                .filter(|(at, _)| self.mirror.target.is_assignable(*at))
                .map(assign),
            ", ",
        )
    }
}

fn same(column: &Column) -> String {
    format!("t.{}", keys::condition(column, "=", &format!("n.{}", identifier(&column.name))))
}
