//! Turns key ranges into conditions that can use the key's index and that follow the index's order.

use mysql_async::Value;
use penstock_crds::state::{KeyPart, KeyRange};

use crate::model::{Column, Name, Result};
use crate::mysql::session::Session;
use crate::mysql::sql::{list, literal, names};
use crate::mysql::types::Type;
use crate::mysql::values::Codec;

/// How the value of one key column is stored in a table's cursor.
enum Form<'a> {
    /// An ENUM with this many labels is stored as a number, because an ENUM sorts by its number but
    /// compares with text by its label.
    Ordinal(usize),
    /// A SET is stored as its bit mask, by which it sorts.
    Mask,
    /// Text in this collation is stored as the hex of its bytes, which a conversion could change.
    Hex(&'a Name),
    /// Any other value is stored in its text form.
    Plain,
}

impl<'a> Form<'a> {
    fn of(column: &'a Column) -> Self {
        match (Type::parse(&column.value_type.declaration), &column.collation) {
            (Some(declared), _) if declared.name == "enum" => Self::Ordinal(declared.labels.len()),
            (Some(declared), _) if declared.name == "set" => Self::Mask,
            (_, Some(collation)) => Self::Hex(collation),
            _ => Self::Plain,
        }
    }
}

/// A table's key columns, in the order of their index.
pub struct Key<'a> {
    columns: &'a [Column],
    /// The target table, which an error about its cursor names.
    target: &'a Name,
    codec: Codec<'a>,
    forms: Vec<Form<'a>>,
}

impl<'a> Key<'a> {
    pub fn new(columns: &'a [Column], target: &'a Name) -> Self {
        let forms = columns.iter().map(Form::of).collect();
        Self { columns, target, codec: Codec::new(columns), forms }
    }

    /// Returns the key of row number `rows` in `range`, or `None` if the range has fewer rows.
    pub async fn boundary(
        &self,
        session: &mut Session,
        table: &str,
        range: &KeyRange,
        rows: usize,
    ) -> Result<Option<Vec<KeyPart>>> {
        let (condition, mut values) = self.within(range)?;
        let list = self.select_list();
        let order = names(self.columns);
        let sql =
            format!("SELECT {list} FROM {table} WHERE {condition} ORDER BY {order} LIMIT ?, 1");
        values.push((rows - 1).into());
        let row: Option<mysql_async::Row> = session.rows(&sql, values).await?.pop();
        Ok(row.map(|row| self.parts(&row.unwrap())))
    }

    /// Returns the table's greatest key, or `None` if the table is empty.
    pub async fn last(&self, session: &mut Session, table: &str) -> Result<Option<Vec<KeyPart>>> {
        let order =
            list((0..self.columns.len()).map(|column| format!("{} DESC", self.codec.name(column))));
        let sql = format!("SELECT {} FROM {table} ORDER BY {order} LIMIT 1", self.select_list());
        let row: Option<mysql_async::Row> = session.rows(&sql, ()).await?.pop();
        Ok(row.map(|row| self.parts(&row.unwrap())))
    }

    /// The condition that selects this key, for a person to read and run.
    pub fn describe(&self, key: &[KeyPart]) -> String {
        let term = |(column, KeyPart { text, .. }): (usize, &KeyPart)| {
            let name = self.codec.name(column);
            match self.forms[column] {
                Form::Ordinal(_) | Form::Mask => format!("{name} + 0 = {text}"),
                Form::Hex(charset) => format!("{name} = _{} x'{text}'", charset.schema),
                Form::Plain if let Some(hex) = text.strip_prefix("\\x") => {
                    format!("{name} = x'{hex}'")
                }
                Form::Plain if text.parse::<f64>().is_ok() => format!("{name} = {text}"),
                Form::Plain => format!("{name} = {}", literal(text)),
            }
        };
        Vec::from_iter(key.iter().enumerate().map(term)).join(" AND ")
    }

    /// Selects each column in the form that [`Key::parts`] expects.
    fn select_list(&self) -> String {
        list(self.forms.iter().enumerate().map(|(column, form)| {
            let name = self.codec.name(column);
            match form {
                Form::Ordinal(_) | Form::Mask => format!("CAST({name} AS UNSIGNED)"),
                Form::Hex(_) => format!("HEX({name})"),
                Form::Plain => name,
            }
        }))
    }

    fn parts(&self, values: &[Value]) -> Vec<KeyPart> {
        let part = |(column, value)| {
            let mut text = Vec::new();
            self.codec.write_text(column, value, &mut text);
            KeyPart {
                type_name: self.type_tag(column),
                text: String::from_utf8_lossy(&text).into(),
            }
        };
        values.iter().enumerate().map(part).collect()
    }

    /// A cursor stores this tag with each value, so that a later change of the key's type is noticed.
    fn type_tag(&self, column: usize) -> String {
        match self.forms[column] {
            Form::Ordinal(_) => "ENUM".into(),
            Form::Mask => "SET".into(),
            Form::Hex(collation) => collation.name.clone(),
            Form::Plain => self.columns[column].value_type.name.name.clone(),
        }
    }

    /// Returns the condition that selects `range`, and its parameters.
    pub fn within(&self, range: &KeyRange) -> Result<(String, Vec<Value>)> {
        let mut conditions = vec!["TRUE".to_owned()];
        let mut values = Vec::new();
        let unreadable = || self.target.cursor_type_mismatch();
        if let Some(after) = &range.after {
            conditions.push(self.compare_key(after, ">", ">", &mut values).ok_or_else(unreadable)?);
        }
        if let Some(until) = &range.until {
            conditions
                .push(self.compare_key(until, "<", "<=", &mut values).ok_or_else(unreadable)?);
        }
        Ok((conditions.join(" AND "), values))
    }

    /// Builds `a > x OR a = x AND b > y`, because `(a, b) > (x, y)` would read the index from its
    /// start. Returns `None` if `bound` does not have the key's types.
    fn compare_key(
        &self,
        bound: &[KeyPart],
        operator: &str,
        last_operator: &str,
        values: &mut Vec<Value>,
    ) -> Option<String> {
        let tags = (0..self.forms.len()).map(|column| self.type_tag(column));
        if !bound.iter().map(|part| part.type_name.clone()).eq(tags) {
            return None;
        }
        let mut alternatives = Vec::new();
        for (differing, part) in bound.iter().enumerate() {
            let mut terms = Vec::new();
            for (column, equal) in bound[..differing].iter().enumerate() {
                terms.push(self.compare_column(column, "=", &equal.text, values)?);
            }
            let operator = if differing + 1 == bound.len() { last_operator } else { operator };
            terms.push(self.compare_column(differing, operator, &part.text, values)?);
            alternatives.push(terms.join(" AND "));
        }
        Some(format!("({})", alternatives.join(" OR ")))
    }

    fn compare_column(
        &self,
        column: usize,
        operator: &str,
        text: &str,
        values: &mut Vec<Value>,
    ) -> Option<String> {
        let name = self.codec.name(column);
        Some(match self.forms[column] {
            // The server uses an index on an ENUM only for equality, so the matches are listed.
            Form::Ordinal(labels) => {
                let bound: usize = text.parse().ok()?;
                let matches = |ordinal: &usize| match operator {
                    ">" => *ordinal > bound,
                    "<" => *ordinal < bound,
                    "<=" => *ordinal <= bound,
                    _ => *ordinal == bound,
                };
                let ordinals =
                    list((0..=labels).filter(matches).map(|ordinal| ordinal.to_string()));
                if ordinals.is_empty() { "FALSE".into() } else { format!("{name} IN ({ordinals})") }
            }
            Form::Mask => {
                format!("CAST({name} AS UNSIGNED) {operator} {}", text.parse::<u64>().ok()?)
            }
            Form::Hex(Name { schema: charset, name: collation }) => {
                values.push(text.into());
                format!("{name} {operator} CONVERT(UNHEX(?) USING {charset}) COLLATE {collation}")
            }
            Form::Plain => {
                values.push(self.codec.encode(column, text.as_bytes()).into_owned().into());
                format!("{name} {operator} {}", self.codec.typed(column, "?"))
            }
        })
    }
}
