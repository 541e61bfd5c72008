//! Finds the foreign keys that cascade into a table. InnoDB does not write cascaded changes to the
//! binlog, so the stream has to watch the parent tables for the changes that cause them.

use std::collections::HashMap;

use mysql_async::Value;
use penstock_crds::{Problem, Reason};

use crate::model::{Cascade, Name, Result, Side};
use crate::mysql::catalog::{self, Attribute};
use crate::mysql::definition::show_create;
use crate::mysql::grants::Grants;
use crate::mysql::lexer::{self, Syntax, Token};
use crate::mysql::session::Session;
use crate::mysql::sql::qualified;
use crate::mysql::types::value_type;

/// Under these collations, two texts of printable ASCII are equal only if they differ in nothing but case
/// and trailing spaces. Others equate letters such as `i` and `j`.
const PLAIN_COLLATIONS: [&str; 10] = [
    "bin",
    "general_ci",
    "swedish_ci",
    "unicode_ci",
    "unicode_520_ci",
    "0900_ai_ci",
    "0900_as_cs",
    "0900_bin",
    "uca1400_ai_ci",
    "uca1400_as_cs",
];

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

#[derive(Default)]
/// Some tables, and every table that cascades into them directly or through others.
pub struct Ancestry(HashMap<Name, Table>);

struct Table {
    /// This is empty if the table is missing or hidden from the user.
    columns: Vec<Attribute>,
    cascading_keys: Vec<ForeignKey>,
}

impl Ancestry {
    pub async fn load(session: &mut Session, names: &[&Name]) -> Result<Self> {
        let sql = "SELECT table_name FROM information_schema.key_column_usage WHERE $tables AND referenced_table_name IS NOT NULL";
        let mut tables = HashMap::new();
        let mut wanted = Vec::from_iter(names.iter().copied().cloned());
        while !wanted.is_empty() {
            let names = Vec::from_iter(&wanted);
            let references = catalog::query_by_table::<Value>(session, &names, sql).await?;
            let columns = catalog::columns(session, &names).await?;
            let mut parents = Vec::new();
            for ((name, references), columns) in wanted.into_iter().zip(references).zip(columns) {
                let mut cascading_keys = Vec::new();
                if !references.is_empty() {
                    // MariaDB's catalog shows a key's rules only to a user who may write to the table.
                    let text = show_create(session, &name).await?;
                    cascading_keys
                        .extend(text.lines().filter_map(|line| parse(line, &name.schema)));
                }
                parents.extend(cascading_keys.iter().map(|key| key.parent.clone()));
                tables.insert(name, Table { columns, cascading_keys });
            }
            parents.retain(|parent| !tables.contains_key(parent));
            parents.sort();
            parents.dedup();
            wanted = parents;
        }
        Ok(Self(tables))
    }

    /// Returns the direct and indirect cascades into `table`. Fails if the user cannot see a parent,
    /// because that parent may have parents of its own.
    pub fn cascades(&self, table: &Name, grants: &Grants) -> Result<Vec<Cascade>> {
        let direct = |key: &ForeignKey| Cascade {
            name: key.name.clone(),
            parent: key.parent.clone(),
            on_delete: key.on_delete != Rule::Restrict,
            on_update: key.on_update != Rule::Restrict,
            referenced: key.referenced.clone(),
            referring: self.is_exact(table, key).then(|| key.columns.clone()),
            sets_null: key.on_delete == Rule::SetNull,
            referring_text: self.referring_text(table, key),
            is_indirect: false,
        };
        let mut cascades = Vec::from_iter(self.0[table].cascading_keys.iter().map(direct));
        let mut next = 0;
        while let Some(cascade) = cascades.get(next).cloned() {
            let parent = &self.0[&cascade.parent];
            if parent.columns.is_empty() {
                return Err(unreadable_parent(&cascade.parent, table, grants));
            }
            for key in &parent.cascading_keys {
                let indirect = indirect_cascade(&cascade, key);
                if (indirect.on_delete || indirect.on_update) && !cascades.contains(&indirect) {
                    cascades.push(indirect);
                }
            }
            next += 1;
        }
        Ok(cascades)
    }

    fn referring_text(&self, table: &Name, key: &ForeignKey) -> Option<String> {
        let [name] = &key.columns[..] else { return None };
        let column = self.0[table].columns.iter().find(|column| column.name == *name)?;
        let (_charset, rules) = column.collation.as_ref()?.name.split_once('_')?;
        let is_text =
            column.declaration.starts_with("char") || column.declaration.starts_with("varchar");
        (is_text && PLAIN_COLLATIONS.contains(&rules)).then(|| name.clone())
    }

    /// Whether a child row has exactly its parent's values. Text need not: under a collation, `A` can
    /// refer to `a`, and only the source can match the two.
    fn is_exact(&self, table: &Name, key: &ForeignKey) -> bool {
        let exact_type = |table: &Name, name: &String| {
            let column = self.0[table].columns.iter().find(|column| column.name == *name)?;
            column.collation.is_none().then(|| value_type(&column.declaration).id)
        };
        key.columns.iter().zip(&key.referenced).all(|(referring, referenced)| {
            let child_type = exact_type(table, referring);
            child_type.is_some() && child_type == exact_type(&key.parent, referenced)
        })
    }
}

/// Extends a cascade by one level: `key` is a foreign key of the cascade's parent.
fn indirect_cascade(cascade: &Cascade, key: &ForeignKey) -> Cascade {
    let passes_on_updates =
        cascade.on_update && key.columns.iter().any(|name| cascade.referenced.contains(name));
    Cascade {
        name: cascade.name.clone(),
        on_delete: match key.on_delete {
            Rule::Restrict => false,
            Rule::Cascade => cascade.on_delete,
            Rule::SetNull => passes_on_updates,
        },
        on_update: key.on_update != Rule::Restrict && passes_on_updates,
        parent: key.parent.clone(),
        referenced: key.referenced.clone(),
        referring: None,
        sets_null: false,
        referring_text: None,
        is_indirect: true,
    }
}

fn unreadable_parent(parent: &Name, child: &Name, Grants { account, .. }: &Grants) -> Problem {
    let detail = format!(
        "a foreign key cascades from this table into {child}, but user {account} may not read the table, or the table does not exist"
    );
    Reason::MissingPrivilege
        .at(format!("source table {parent}"), detail)
        .fix_sql(Side::Source, format!("GRANT SELECT ON {} TO {account};", qualified(parent)))
}

/// Parses a line of SHOW CREATE TABLE, if the line is a foreign key with CASCADE or SET NULL:
/// `CONSTRAINT name FOREIGN KEY (columns) REFERENCES parent (referenced) rules`.
fn parse(line: &str, schema: &str) -> Option<ForeignKey> {
    let tokens = lexer::tokens(line, Syntax::default())?;
    let [constraint, name, foreign, rest @ ..] = &tokens[..] else { return None };
    if !constraint.is_keyword(&["constraint"]) || !foreign.is_keyword(&["foreign"]) {
        return None;
    }
    let parts = Vec::from_iter(rest.split(|token| matches!(token, Token::Symbol('(' | ')'))));
    let [_, columns, [_, parent @ ..], referenced, rules] = parts[..] else { return None };
    let names =
        |tokens: &[Token]| Vec::from_iter(tokens.iter().filter_map(Token::name).map(String::from));
    let rule = |event| match rules.windows(2).find(|pair| pair[0].is_keyword(&[event])) {
        Some([_, action]) if action.is_keyword(&["cascade"]) => Rule::Cascade,
        Some([_, action]) if action.is_keyword(&["set"]) => Rule::SetNull,
        _ => Rule::Restrict,
    };
    let mut parent = names(parent);
    let key = ForeignKey {
        name: name.name()?.into(),
        columns: names(columns),
        parent: Name { name: parent.pop()?, schema: parent.pop().unwrap_or(schema.into()) },
        referenced: names(referenced),
        on_delete: rule("delete"),
        on_update: rule("update"),
    };
    let cascades = key.on_delete != Rule::Restrict || key.on_update != Rule::Restrict;
    cascades.then_some(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_keys() {
        let sample = "CONSTRAINT `f` FOREIGN KEY (`a`, `b`) REFERENCES `s`.`p` (`x`, `y`) ON DELETE SET NULL,";
        crate::fuzz::text(&[sample], |line| parse(line, "shop").is_some());
    }
}
