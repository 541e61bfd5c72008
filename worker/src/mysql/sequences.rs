//! Reads id generators on either side: AUTO_INCREMENT, MariaDB's sequences, and computed defaults.

use mysql_async::Value;

use super::catalog::query_by_table;
use super::lexer::{self, Syntax, Token};
use super::session::Session;
use super::sql::qualified;
use crate::model::{Name, Result, Sequence};

/// A column whose default is an expression.
#[derive(Clone)]
pub struct ComputedDefault {
    pub column: String,
    pub expression: String,
}

/// Returns the computed defaults of each named table.
pub async fn computed_defaults(
    session: &mut Session,
    names: &[&Name],
) -> Result<Vec<Vec<ComputedDefault>>> {
    // MariaDB's catalog puts a constant string in quotes, and MySQL's marks an expression in `extra`.
    let is_expression = if session.server.is_mariadb {
        "column_default LIKE '%(%' AND column_default NOT LIKE '''%'"
    } else {
        "extra LIKE '%DEFAULT_GENERATED%'"
    };
    let sql = format!(
        "SELECT column_name, column_default, table_name FROM information_schema.columns WHERE $tables AND {is_expression}"
    );
    let tables = query_by_table(session, names, &sql).await?;
    let default = |(column, text, _): (String, Vec<u8>, Value)| ComputedDefault {
        column,
        expression: String::from_utf8_lossy(&text).into(),
    };
    Ok(tables.into_iter().map(|rows| rows.into_iter().map(default).collect()).collect())
}

/// A call of MariaDB's `nextval()` in a default.
pub struct NextvalCall {
    pub sequence: Name,
    pub is_whole_default: bool,
}

impl ComputedDefault {
    pub fn nextval_call(&self) -> Option<NextvalCall> {
        let tokens = lexer::tokens(&self.expression, Syntax::default())?;
        tokens.windows(6).find_map(|window| match window {
            [call, Token::Symbol('('), schema, Token::Symbol('.'), name, Token::Symbol(')')]
                if call.is_keyword(&["nextval"]) =>
            {
                Some(NextvalCall {
                    sequence: Name::new(schema.name()?, name.name()?),
                    is_whole_default: tokens.len() == window.len(),
                })
            }
            _ => None,
        })
    }
}

/// Returns a MariaDB sequence, and the first value that the sequence has neither given out nor cached.
pub async fn read(session: &mut Session, name: &Name) -> Result<(Sequence, i128)> {
    let sql = format!(
        "SELECT next_not_cached_value, increment, minimum_value, maximum_value, cycle_option, @@auto_increment_increment FROM {}",
        qualified(name)
    );
    let (next, increment, min, max, cycles, default_step): (i128, i128, _, _, _, _) =
        session.one(&sql).await?;
    let increment = if increment == 0 { default_step } else { increment };
    let sequence = Sequence {
        name: name.clone(),
        is_shared: true,
        increment,
        min,
        max,
        cycles,
        options: String::new(),
    };
    let next = sequence.after(next - increment);
    Ok((sequence, next))
}

/// The clauses of MariaDB's CREATE SEQUENCE that make a sequence like this one of any database.
pub fn clauses(sequence: &Sequence) -> String {
    // MariaDB keeps the two ends of the range for itself.
    let [min, max] = [sequence.min, sequence.max]
        .map(|end| end.clamp(i128::from(i64::MIN) + 1, i128::from(i64::MAX) - 1));
    let cycle = if sequence.cycles { "CYCLE" } else { "NOCYCLE" };
    format!("INCREMENT {} MINVALUE {min} MAXVALUE {max} {cycle}", sequence.increment)
}

/// AUTO_INCREMENT is described as an unshared sequence that has the table's name.
pub fn of_auto_increment(table: &Name) -> Sequence {
    Sequence {
        name: table.clone(),
        is_shared: false,
        increment: 1,
        min: 1,
        max: u64::MAX.into(),
        cycles: false,
        options: String::new(),
    }
}

/// Returns the next value of the table's AUTO_INCREMENT column.
pub async fn auto_increment(session: &mut Session, table: &Name) -> Result<i128> {
    if !session.server.is_mariadb {
        session.command("SET information_schema_stats_expiry = 0").await?;
    }
    let sql = "SELECT auto_increment, table_name FROM information_schema.tables WHERE $tables";
    let rows = query_by_table::<(Option<u64>, Value)>(session, &[table], sql).await?.concat();
    Ok(rows.first().and_then(|(next, _)| *next).unwrap_or(1).into())
}
