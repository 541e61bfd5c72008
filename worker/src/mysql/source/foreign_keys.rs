//! Foreign keys that change their own table's rows. InnoDB does that beneath the log, so the stream
//! watches the tables that set them off.

use std::collections::HashMap;

use mysql_async::Value;
use penstock_crds::Reason;

use crate::model::{Cascade, Name, Result, Side};
use crate::mysql::catalog::{self, Attribute};
use crate::mysql::definition::show_create;
use crate::mysql::grants::Grants;
use crate::mysql::lexer::{self, Syntax, Token};
use crate::mysql::session::Session;
use crate::mysql::sql::qualified;
use crate::mysql::types::value_type;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    Restrict,
    Cascade,
    SetNull,
}

#[derive(Clone, Debug, PartialEq)]
struct ForeignKey {
    name: String,
    columns: Vec<String>,
    parent: Name,
    referenced: Vec<String>,
    on_delete: Rule,
    on_update: Rule,
}

/// The columns and cascading keys of some tables, and of all that cascade into them.
#[derive(Default)]
pub struct Ancestry(HashMap<Name, (Vec<Attribute>, Vec<ForeignKey>)>);

impl Ancestry {
    pub async fn load(session: &mut Session, names: &[&Name]) -> Result<Self> {
        let sql = "SELECT table_name FROM information_schema.key_column_usage WHERE $tables AND referenced_table_name IS NOT NULL";
        let (mut tables, mut wanted) =
            (HashMap::new(), Vec::from_iter(names.iter().copied().cloned()));
        while !wanted.is_empty() {
            let names = Vec::from_iter(&wanted);
            let references = catalog::about::<Value>(session, &names, sql).await?;
            let columns = catalog::columns(session, &names).await?;
            let mut parents = Vec::new();
            for ((name, references), columns) in wanted.into_iter().zip(references).zip(columns) {
                // MariaDB's catalog shows the rules only to a user who may write the table.
                let lines = match references.is_empty() {
                    true => String::new(),
                    false => show_create(session, &name).await?,
                };
                let keys =
                    Vec::from_iter(lines.lines().filter_map(|line| parse(line, &name.schema)));
                parents.extend(keys.iter().map(|key| key.parent.clone()));
                tables.insert(name, (columns, keys));
            }
            parents.retain(|parent| !tables.contains_key(parent));
            parents.sort();
            parents.dedup();
            wanted = parents;
        }
        Ok(Self(tables))
    }

    /// Fails if the user cannot see a parent, which may have parents of its own.
    pub fn cascades(&self, table: &Name, Grants { account, .. }: &Grants) -> Result<Vec<Cascade>> {
        let direct = |key: &ForeignKey| Cascade {
            name: key.name.clone(),
            parent: key.parent.clone(),
            on_delete: key.on_delete != Rule::Restrict,
            on_update: key.on_update != Rule::Restrict,
            referenced: key.referenced.clone(),
            referring: self.is_exact(table, key).then(|| key.columns.clone()),
            sets_null: key.on_delete == Rule::SetNull,
        };
        let mut cascades = Vec::from_iter(self.0[table].1.iter().map(direct));
        let mut next = 0;
        while let Some(below) = cascades.get(next).cloned() {
            let (columns, keys) = &self.0[&below.parent];
            if columns.is_empty() {
                let detail = format!(
                    "user {account} may not read it, if it exists, and it cascades into {table}"
                );
                let fix = format!("GRANT SELECT ON {} TO {account};", qualified(&below.parent));
                return Err(Reason::MissingPrivilege
                    .at(format!("source table {}", below.parent), detail)
                    .fix_sql(Side::Source, fix));
            }
            for key in keys {
                let moves = below.on_update
                    && key.columns.iter().any(|name| below.referenced.contains(name));
                let above = Cascade {
                    name: below.name.clone(),
                    on_delete: key.on_delete == Rule::Cascade && below.on_delete
                        || key.on_delete == Rule::SetNull && moves,
                    on_update: key.on_update != Rule::Restrict && moves,
                    parent: key.parent.clone(),
                    referenced: key.referenced.clone(),
                    referring: None,
                    sets_null: false,
                };
                if (above.on_delete || above.on_update) && !cascades.contains(&above) {
                    cascades.push(above);
                }
            }
            next += 1;
        }
        Ok(cascades)
    }

    /// Text may refer to its parent in another spelling, which only the source can match.
    fn is_exact(&self, table: &Name, key: &ForeignKey) -> bool {
        let type_of = |table: &Name, name: &String| {
            let column = self.0[table].0.iter().find(|column| column.name == *name)?;
            column.collation.is_none().then(|| value_type(&column.declaration).id)
        };
        key.columns.iter().zip(&key.referenced).all(|(own, theirs)| {
            type_of(table, own).is_some_and(|own| Some(own) == type_of(&key.parent, theirs))
        })
    }
}

/// A line of SHOW CREATE TABLE, if it is a foreign key that does more than restrict.
fn parse(line: &str, schema: &str) -> Option<ForeignKey> {
    let tokens = lexer::tokens(line, Syntax::default())?;
    let [constraint, name, foreign, rest @ ..] = &tokens[..] else { return None };
    let parts = Vec::from_iter(
        rest.split(|token| matches!(token, Token::Symbol('(') | Token::Symbol(')'))),
    );
    let [_, columns, [_, parent @ ..], referenced, rules] = parts[..] else { return None };
    let words =
        |tokens: &[Token]| Vec::from_iter(tokens.iter().filter_map(Token::name).map(String::from));
    let rule = |event| match rules.windows(2).find(|pair| pair[0].is_keyword(&[event])) {
        Some([_, action]) if action.is_keyword(&["cascade"]) => Rule::Cascade,
        Some([_, action]) if action.is_keyword(&["set"]) => Rule::SetNull,
        _ => Rule::Restrict,
    };
    let mut parent = words(parent);
    let key = ForeignKey {
        name: name.name()?.into(),
        columns: words(columns),
        parent: Name { name: parent.pop()?, schema: parent.pop().unwrap_or(schema.into()) },
        referenced: words(referenced),
        on_delete: rule("delete"),
        on_update: rule("update"),
    };
    let acts = [key.on_delete, key.on_update] != [Rule::Restrict; 2];
    (constraint.is_keyword(&["constraint"]) && foreign.is_keyword(&["foreign"]) && acts)
        .then_some(key)
}
