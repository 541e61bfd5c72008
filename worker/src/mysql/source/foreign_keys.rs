//! Foreign keys that change their own table's rows. InnoDB does that beneath the log.

use mysql_async::Value;
use sqlparser::tokenizer::Token;

use crate::model::{Name, Result};
use crate::mysql::catalog;
use crate::mysql::session::Session;
use crate::mysql::sql::qualified;

use super::tokens::{is_keyword, statement_tokens};

pub struct Cascade {
    pub name: String,
}

/// For each table, its cascading foreign keys.
pub async fn cascades(session: &mut Session, names: &[&Name]) -> Result<Vec<Vec<Cascade>>> {
    let sql = "SELECT table_name FROM information_schema.key_column_usage WHERE $tables AND referenced_table_name IS NOT NULL";
    let references = catalog::about::<Value>(session, names, sql).await?;
    let mut cascades = Vec::new();
    for (name, references) in names.iter().zip(references) {
        // MariaDB's catalog shows the rules only to a user who may write the table.
        let definition: (Value, Vec<u8>) = match references.is_empty() {
            true => (Value::NULL, Vec::new()),
            false => session.one(&format!("SHOW CREATE TABLE {}", qualified(name))).await?,
        };
        let lines = String::from_utf8_lossy(&definition.1);
        cascades.push(lines.lines().filter_map(cascade).collect());
    }
    Ok(cascades)
}

fn cascade(line: &str) -> Option<Cascade> {
    let tokens = statement_tokens(line)?;
    let [constraint, Token::Word(name), foreign, rest @ ..] = &tokens[..] else { return None };
    let acts = rest.iter().any(|token| is_keyword(token, &["cascade", "set"]));
    (is_keyword(constraint, &["constraint"]) && is_keyword(foreign, &["foreign"]) && acts)
        .then(|| Cascade { name: name.value.clone() })
}
