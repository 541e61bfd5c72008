//! The SQL that hashes rows and sums the hashes, which is the same on either side.
//!
//! Values are hashed as bytes. The types' own hash functions would not do, because they take `1.0` and `1.00`,
//! `-1` and `4294967295`, or `a` and `A` under some collations, to be the same.

use super::connect::{Reply, Session};
use super::sql::{cell, identifier};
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

/// Sending a whole row is the general way to get its bytes, and takes twice as long as these shortcuts.
fn row_hash(columns: &[Column], Hashing { seed, .. }: Hashing) -> String {
    let (mut hashes, mut sent, mut others) = (Vec::new(), Vec::new(), Vec::new());
    for (number, column) in (1..).zip(columns) {
        let name = identifier(&column.name);
        if !is_hashed_in_binary(column) {
            others.push(cell(&name, Encoding::Text));
            continue;
        }
        let own_seed = seed.wrapping_add(number);
        match column.value_type.name.name.as_str() {
            // Only the seed of a hash function counts with all of its 64 bits.
            "int2" | "int4" | "int8" => hashes.push(format!(
                "coalesce(hashint4extended({number}, {name} # ({seed})::int8), {own_seed})"
            )),
            "text" | "varchar" => hashes.push(format!(
                r#"coalesce(hashtextextended({name} COLLATE "C", {own_seed}), {own_seed})"#
            )),
            kind @ ("numeric" | "date" | "timestamp" | "timestamptz" | "uuid") => {
                sent.push(format!("{kind}_send({name})"))
            }
            _ => others.push(cell(&name, Encoding::Native)),
        }
    }
    if !others.is_empty() {
        sent.push(format!("record_send(ROW({}))", others.join(", ")));
    }
    if !sent.is_empty() {
        // Before PostgreSQL 18, SQL can hash a bytea only as an element of an array.
        hashes.push(format!("hash_array_extended(ARRAY[{}], {seed})", sent.join(", ")));
    }
    // The last hash ties the columns to their row. In another encoding, the same bytes are another text.
    format!(
        "hashint4extended((SELECT pg_char_to_encoding(getdatabaseencoding())), {})",
        hashes.join(" # ")
    )
}

/// `from` is the rest of the query, after the word FROM.
pub async fn compute(
    session: &Session,
    columns: &[Column],
    from: &str,
    hashing: Hashing,
) -> Reply<Checksums> {
    let hash = row_hash(columns, hashing);
    let summed = match hashing.buckets - 1 {
        0 => format!(
            "SELECT 0 AS bucket, sum(hash), count(*) FROM (SELECT {hash} AS hash FROM {from}) AS hashed HAVING count(*) > 0"
        ),
        // OFFSET keeps the planner from computing the hash once for each use.
        mask => format!(
            "SELECT hash & {mask} AS bucket, sum(hash), count(*) FROM (SELECT {hash} AS hash FROM {from} OFFSET 0) AS hashed GROUP BY 1"
        ),
    };
    let sql = format!(
        "SELECT array_agg(bucket::oid), array_agg((sum % {})::int8), sum(count)::int8 FROM ({summed}) AS summed HAVING count(*) > 0",
        i64::MAX,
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
