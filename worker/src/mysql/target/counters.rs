//! At a cutover, makes the target's AUTO_INCREMENT go on where the source's counter left off.

use mysql_async::prelude::Queryable;

use crate::model::{Counter, Kind, Mirror, Result, Side};
use crate::mysql::catalog;
use crate::mysql::error::explain;
use crate::mysql::session::Session;
use crate::mysql::sql::{identifier, qualified};

pub async fn advance(
    session: &mut Session,
    Mirror { plan, target }: &Mirror,
    counters: &[Counter],
) -> Result<()> {
    let counter_of =
        |name: &str| counters.iter().find(|counter| target.columns[counter.at].name == name);
    let (rebuild, counter) =
        match (catalog::counter(session, &plan.target).await?, target.key_order.first()) {
            // The server keeps it past the table's own rows.
            (Some((name, next)), _) => {
                (None, counter_of(&name).filter(|counter| counter.last >= next.into()))
            }
            // Only a column that leads an index can have one.
            (None, Some(&first))
                if plan.created() && matches!(target.columns[first].kind, Kind::Integer { .. }) =>
            {
                let column = &target.columns[first];
                let clause = format!(
                    "MODIFY {} {} NOT NULL AUTO_INCREMENT, ",
                    identifier(&column.name),
                    column.value_type.declaration
                );
                (Some(clause), counter_of(&column.name))
            }
            (None, _) => (None, None),
        };
    let Some(counter) = counter else { return Ok(()) };
    let sql = format!(
        "ALTER TABLE {} {}AUTO_INCREMENT = {}",
        qualified(&plan.target),
        rebuild.as_deref().unwrap_or_default(),
        (counter.last + 1).max(1)
    );
    session
        .connection
        .query_drop(sql)
        .await
        .map_err(|error| explain(Side::Target, plan.target_table(), &error))
}
