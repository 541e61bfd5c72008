//! Key ranges as conditions that the key's index can serve, and that compare as it orders.

use mysql_async::Value;
use penstock_crds::state::{KeyPart, KeyRange};

use crate::model::{Column, Name, Result};
use crate::mysql::session::Session;
use crate::mysql::sql::{list, names};
use crate::mysql::types::Type;
use crate::mysql::values::Codec;

/// How one column of the key stands in a cursor.
enum Form<'a> {
    /// An enum of this many labels. It sorts by number, but compares with text by label.
    Ordinal(usize),
    /// A set sorts by its bits.
    Mask,
    /// Text, as the hex of its own bytes, which need not survive a conversion.
    Hex(&'a Name),
    Spelt,
}

pub struct Key<'a> {
    columns: &'a [Column],
    /// Names the cursor.
    target: &'a Name,
    codec: Codec<'a>,
    forms: Vec<Form<'a>>,
}

impl<'a> Key<'a> {
    pub fn new(columns: &'a [Column], target: &'a Name) -> Self {
        let form = |column: &'a Column| match (
            Type::parse(&column.value_type.declaration),
            &column.collation,
        ) {
            (Some(own), _) if own.name == "enum" => Form::Ordinal(own.labels.len()),
            (Some(own), _) if own.name == "set" => Form::Mask,
            (_, Some(collation)) => Form::Hex(collation),
            _ => Form::Spelt,
        };
        Self {
            columns,
            target,
            codec: Codec::own(columns),
            forms: columns.iter().map(form).collect(),
        }
    }

    /// The key `rows` rows into `range`, if the range is that long.
    pub async fn boundary(
        &self,
        session: &mut Session,
        table: &str,
        range: &KeyRange,
        rows: usize,
    ) -> Result<Option<Vec<KeyPart>>> {
        let (condition, mut values) = self.within(range)?;
        let (list, order) = (self.selected(), names(self.columns));
        let sql =
            format!("SELECT {list} FROM {table} WHERE {condition} ORDER BY {order} LIMIT ?, 1");
        values.push((rows - 1).into());
        let row: Option<mysql_async::Row> = session.rows(&sql, values).await?.pop();
        Ok(row.map(|row| self.parts(&row.unwrap())))
    }

    /// The select list that [`Key::parts`] reads.
    fn selected(&self) -> String {
        list(self.forms.iter().enumerate().map(|(at, form)| match form {
            Form::Ordinal(_) | Form::Mask => format!("CAST({} AS UNSIGNED)", self.codec.name(at)),
            Form::Hex(_) => format!("HEX({})", self.codec.name(at)),
            Form::Spelt => self.codec.name(at),
        }))
    }

    fn parts(&self, values: &[Value]) -> Vec<KeyPart> {
        let part = |(at, value)| {
            let mut text = Vec::new();
            self.codec.spell(at, value, &mut text);
            KeyPart { type_name: self.type_tag(at), text: String::from_utf8_lossy(&text).into() }
        };
        values.iter().enumerate().map(part).collect()
    }

    fn type_tag(&self, at: usize) -> String {
        let column = &self.columns[at];
        match self.forms[at] {
            Form::Ordinal(_) => "ENUM".into(),
            Form::Mask => "SET".into(),
            Form::Hex(collation) => collation.name.clone(),
            Form::Spelt => column.value_type.name.name.clone(),
        }
    }

    /// The condition for a range, and the values that it binds. A comparison of rows would read the
    /// index from its start, so this is `a > x OR a = x AND b > y`.
    pub fn within(&self, range: &KeyRange) -> Result<(String, Vec<Value>)> {
        let (mut conditions, mut values) = (vec!["TRUE".to_owned()], Vec::new());
        for (beyond, at_last, bound) in [(">", ">", &range.after), ("<", "<=", &range.until)] {
            let Some(parts) = bound else { continue };
            let tags = (0..self.forms.len()).map(|at| self.type_tag(at));
            if !parts.iter().map(|part| part.type_name.clone()).eq(tags) {
                return Err(self.target.foreign_cursor());
            }
            let mut alternatives = Vec::new();
            for differs in 0..parts.len() {
                let operator = if differs + 1 == parts.len() { at_last } else { beyond };
                let compare = |at| {
                    self.compare(
                        at,
                        if at < differs { "=" } else { operator },
                        &parts[at].text,
                        &mut values,
                    )
                };
                let terms: Option<Vec<String>> = (0..=differs).map(compare).collect();
                alternatives.push(terms.ok_or_else(|| self.target.foreign_cursor())?.join(" AND "));
            }
            conditions.push(format!("({})", alternatives.join(" OR ")));
        }
        Ok((conditions.join(" AND "), values))
    }

    fn compare(
        &self,
        at: usize,
        operator: &str,
        text: &str,
        values: &mut Vec<Value>,
    ) -> Option<String> {
        let name = self.codec.name(at);
        Some(match self.forms[at] {
            // The index serves only equality on an enum.
            Form::Ordinal(labels) => {
                let bound: usize = text.parse().ok()?;
                let matches = |ordinal: &usize| match operator {
                    ">" => *ordinal > bound,
                    "<" => *ordinal < bound,
                    "<=" => *ordinal <= bound,
                    _ => *ordinal == bound,
                };
                match list((0..=labels).filter(matches).map(|ordinal| ordinal.to_string())) {
                    none if none.is_empty() => "FALSE".into(),
                    ordinals => format!("{name} IN ({ordinals})"),
                }
            }
            Form::Mask => {
                format!("CAST({name} AS UNSIGNED) {operator} {}", text.parse::<u64>().ok()?)
            }
            Form::Hex(Name { schema: charset, name: collation }) => {
                values.push(text.into());
                format!("{name} {operator} CONVERT(UNHEX(?) USING {charset}) COLLATE {collation}")
            }
            Form::Spelt => {
                values.push(self.codec.encode(at, text.as_bytes()).into_owned().into());
                format!("{name} {operator} {}", self.codec.typed(at, "?"))
            }
        })
    }
}
