//! The SQL that hashes rows and sums the hashes, which is the same on either side.
//!
//! A row is hashed as bytes. The types' own hash functions would not do, because they take `1.0` and `1.00`,
//! or `a` and `A` under some collations, to be the same.

use super::connect::{Reply, Session};
use super::sql::{cell, identifier, join};
use crate::model::{Buckets, Checksums, Column, Encoding, Hashing, Shape};

/// Whether the two columns give equal values the same hash.
pub fn hash_alike(source: &Column, target: &Column) -> bool {
    match (is_hashed_in_binary(source), is_hashed_in_binary(target)) {
        (true, true) => source.value_type.id == target.value_type.id,
        (false, false) => true,
        _ => false,
    }
}

/// A row's binary form has the ids of its types, and only built-in types have the same id everywhere.
fn is_hashed_in_binary(Column { value_type, .. }: &Column) -> bool {
    matches!(value_type.shape, Shape::Base { portable: true, .. })
        && value_type.name.schema == "pg_catalog"
}

fn row_hash(columns: &[Column], Hashing { seed, .. }: Hashing) -> String {
    let value = |column: &Column| {
        let encoding = if is_hashed_in_binary(column) { Encoding::Native } else { Encoding::Text };
        cell(&identifier(&column.name), encoding)
    };
    // Before PostgreSQL 18, SQL can hash a bytea only as an element of an array.
    let values = join(columns.iter().map(value), ", ");
    format!("hash_array_extended(ARRAY[record_send(ROW({values}))], {seed})")
}

/// `from` is the rest of the query, after the word FROM.
pub async fn compute(
    session: &Session,
    columns: &[Column],
    from: &str,
    hashing: Hashing,
) -> Reply<Checksums> {
    // OFFSET keeps the planner from computing the hash once for each use.
    let sql = format!(
        "SELECT array_agg(bucket::oid), array_agg((sum % {})::int8), sum(rows)::int8 FROM (
             SELECT hash & {} AS bucket, sum(hash) AS sum, count(*) AS rows
             FROM (SELECT {} AS hash FROM {from} OFFSET 0) AS hashed GROUP BY 1
         ) AS summed HAVING count(*) > 0",
        i64::MAX,
        hashing.buckets - 1,
        row_hash(columns, hashing),
    );
    let Some(row) = session.query_once(&sql).await?.pop() else { return Ok(Checksums::default()) };
    let (buckets, sums): (Vec<u32>, Vec<i64>) = (row.get(0), row.get(1));
    Ok(Checksums {
        rows: row.get::<_, i64>(2) as usize,
        sums: buckets.into_iter().zip(sums).collect(),
    })
}

/// Builds the condition that a row is in one of the buckets.
pub fn in_buckets(columns: &[Column], Buckets { hashing, chosen }: &Buckets) -> String {
    let bits = (0..hashing.buckets).map(|bucket| if chosen.contains(&bucket) { '1' } else { '0' });
    format!(
        "get_bit(B'{}', ({} & {})::int) = 1",
        String::from_iter(bits),
        row_hash(columns, *hashing),
        hashing.buckets - 1,
    )
}
