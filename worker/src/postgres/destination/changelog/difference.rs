//! Reads the rows that a transaction has changed, as they were and as they are, and logs the difference.

use std::pin::pin;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use futures::TryStreamExt;
use indexmap::IndexMap;

use super::entries::{Entries, key_of};
use super::touched::TouchedTable;
use crate::model::changelog::LoggedColumn;
use crate::model::{Name, Result, Row, RowBuffer, Side};
use crate::postgres::arrays::{self, Array};
use crate::postgres::changelog::select::cells;
use crate::postgres::connect::{Reply, Session};
use crate::postgres::error::explain;
use crate::postgres::sql::qualified;

/// The most that is kept of one query's result.
const MAX_RESULT_BYTES: usize = 12 << 20;
/// How many rows are looked up at once. The number grows for as long as the results are small.
const FIRST_KEYS: usize = 256;
const MAX_KEYS: usize = 16_384;

/// What a transaction has done to a view's table.
pub struct ViewChange {
    pub view: Name,
    /// An expression, and its values in every row that the table has lost or gained. `None` if those may be any.
    pub hashes: Option<(String, Array)>,
}

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    /// Sees what is committed. The transaction has locked the rows that it has written, so those do not change.
    pub before: &'a Session,
    pub after: &'a Session,
    pub table: &'a str,
    pub columns: &'a [LoggedColumn],
}

/// The first rows of a result, each with the number that follows its cells.
#[derive(Default)]
struct Found {
    rows: Vec<(usize, Row)>,
    bytes: usize,
}

impl Found {
    fn is_cut(&self) -> bool {
        self.bytes >= MAX_RESULT_BYTES
    }

    /// Of `count` keys, how many it is known for.
    fn covers(&self, count: usize) -> usize {
        self.rows.last().filter(|_| self.is_cut()).map_or(count, |(place, _)| *place)
    }
}

impl Reader<'_> {
    pub async fn log_keys(
        self,
        touched: &TouchedTable,
        mut keys: &[Row],
        entries: &mut Entries<'_>,
    ) -> Result<()> {
        let TouchedTable { incoming, source, key_width, is_truncated, .. } = touched;
        let sql = format!(
            r#"SELECT found.*, n."penstock place"::int FROM (SELECT *, row_number() OVER () AS "penstock place" FROM (SELECT {incoming}) AS n) AS n,
               LATERAL (SELECT {} {source} OFFSET 0) AS found"#,
            cells(self.columns)
        );
        // Two spellings of a key, such as 1.0 and 1.00, find the same rows.
        let may_repeat = self.columns.iter().any(|column| column.is_key && !column.is_comparable);
        let mut logged = HashSet::default();
        let mut count = FIRST_KEYS;
        while !keys.is_empty() {
            count = count.min(keys.len());
            let (before, after) = self
                .read_both(&sql, &Array::columns(&keys[..count], *key_width), *is_truncated)
                .await?;
            let covered = before.covers(count).min(after.covers(count));
            let (mut old, mut new) = (before.rows.iter().peekable(), after.rows.iter().peekable());
            for place in 1..=covered {
                let [old, new] = [&mut old, &mut new]
                    .map(|rows| rows.next_if(|(own, _)| *own == place).map(|(_, row)| row));
                if may_repeat
                    && let Some(row) = old.or(new)
                    && !logged.insert(self.key(row))
                {
                    continue;
                }
                entries.push_difference(self.table, self.columns, old, new);
            }
            entries.send_if_full().await?;
            keys = &keys[covered..];
            let is_small = before.bytes.max(after.bytes) < MAX_RESULT_BYTES / 16;
            count = if is_small { MAX_KEYS.min(covered * 4) } else { covered };
        }
        Ok(())
    }

    fn key(self, row: &Row) -> Row {
        RowBuffer::default().row(Vec::from_iter(key_of(self.columns, row)).into_iter()).detached()
    }

    /// Returns false, and has logged nothing, if the view has changed in more rows than can be held.
    pub async fn log_view(self, change: &ViewChange, entries: &mut Entries<'_>) -> Result<bool> {
        let Some((hash, hashes)) = &change.hashes else { return Ok(false) };
        let sql = format!(
            "SELECT {}, 0 FROM {} AS t WHERE {hash} IN (SELECT unnest($1::bigint[]))",
            cells(self.columns),
            qualified(&change.view)
        );
        let (before, after) = self.read_both(&sql, std::slice::from_ref(hashes), false).await?;
        if before.is_cut() || after.is_cut() {
            return Ok(false);
        }
        let mut by_key = IndexMap::<Vec<_>, [Option<&Row>; 2], RandomState>::default();
        for (side, found) in [&before, &after].into_iter().enumerate() {
            for (_, row) in &found.rows {
                by_key.entry(key_of(self.columns, row).collect()).or_default()[side] = Some(row);
            }
        }
        for [old, new] in by_key.into_values() {
            entries.push_difference(self.table, self.columns, old, new);
            entries.send_if_full().await?;
        }
        Ok(true)
    }

    async fn read_both(
        self,
        sql: &str,
        params: &[Array],
        was_emptied: bool,
    ) -> Result<(Found, Found)> {
        let before = async {
            if was_emptied {
                Ok(Found::default())
            } else {
                self.read(self.before, sql, params).await
            }
        };
        // Neither session is left with a request under way.
        let (before, after) = tokio::join!(before, self.read(self.after, sql, params));
        let explained = |found: Reply<Found>| {
            found.map_err(|error| {
                explain(Side::Target, format!("target table {}", self.table), &error)
            })
        };
        Ok((explained(before)?, explained(after)?))
    }

    async fn read(self, session: &Session, sql: &str, params: &[Array]) -> Reply<Found> {
        let mut results = pin!(session.stream(sql, params).await?);
        let (mut found, mut buffer) = (Found::default(), RowBuffer::default());
        while let Some(result) = results.try_next().await? {
            if !found.is_cut() {
                let row = arrays::result_row(&result, self.columns.len(), &mut buffer);
                found.bytes += row.weight();
                found.rows.push((result.get::<_, i32>(self.columns.len()) as usize, row));
            }
        }
        Ok(found)
    }
}
