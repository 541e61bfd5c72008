//! Secondary indexes and unique keys.

use super::renderer::Renderer;
use crate::model::Kind;
use crate::model::objects::{
    Ddl, Detail, Index, IndexPart, Names, ObjectKind, Rendered, SchemaObject, Timing, UNTRANSLATED,
};
use crate::mysql::sql::{identifier, list};

/// Four prefixes of this many characters fit in an index.
const PREFIX_CHARS: u32 = 191;

impl Renderer<'_> {
    pub(super) fn index(&self, object: &SchemaObject, index: &Index) -> Rendered {
        if !index.is_valid {
            return Ok(None);
        }
        let definition =
            if self.is_native() { object.text.clone() } else { self.translate_index(index)? };
        let name = if index.is_primary {
            "source_primary_key".into()
        } else {
            Names::shortened(&self.plan.target, &object.name)
        };
        let prefix = match &index.method {
            Some(method) => format!("{method} "),
            None if index.is_unique => "UNIQUE ".into(),
            None => String::new(),
        };
        let statement =
            self.alter(&format!("ADD {prefix}INDEX {} {definition}", identifier(&name)));
        let is_online = index.method.is_none() && !definition.contains("USING HASH");
        let timing = if is_online { Timing::Online } else { Timing::Exclusive };
        // MySQL does not tell a unique constraint from its index.
        let detail = Detail::Index(Index { constraint: None, ..index.clone() });
        Ok(Some(
            Ddl::new(&SchemaObject { detail, ..object.clone() }, timing, statement).named(name),
        ))
    }

    /// An index that is not unique may cover more rows, or less of a value, and still serve the same queries.
    fn translate_index(&self, index: &Index) -> Result<String, String> {
        if let Some(method) = index.method.as_ref().filter(|_| self.is_postgres()) {
            return Err(format!("MySQL has nothing like a {method} index"));
        }
        let is_deferrable = index.constraint.as_ref().is_some_and(|options| !options.is_empty());
        if index.is_unique && (index.is_partial || index.partition.is_some() || is_deferrable) {
            return Err(
                "MySQL has no unique key that is deferrable, or covers only some rows".into()
            );
        }
        let mut parts = Vec::new();
        for IndexPart { column, prefix, is_descending } in &index.parts {
            let column = column.as_deref().ok_or(UNTRANSLATED)?;
            let data_type =
                &self.declarations[self.plan.position(column).ok_or(UNTRANSLATED)?].data_type;
            let is_large = data_type.is_large();
            let is_long = matches!(data_type.kind, Kind::Text { max_chars: Some(chars) } if chars > 768 / index.parts.len() as u32);
            let needs_prefix = index.method.is_none() && prefix.is_none() && (is_large || is_long);
            if data_type.kind == Kind::Json || (needs_prefix && index.is_unique) {
                return Err(format!(
                    "MySQL cannot index the whole of column {column}. Give it a short VARCHAR type in tables[].columns"
                ));
            }
            let length = prefix.or(needs_prefix.then_some(PREFIX_CHARS));
            let length = length.map(|chars| format!("({chars})")).unwrap_or_default();
            parts.push(format!(
                "{}{length}{}",
                identifier(column),
                if *is_descending { " DESC" } else { "" }
            ));
        }
        Ok(format!("({})", list(parts)))
    }

    /// A foreign key would otherwise build its own index, while the application waits for the cutover.
    pub(super) fn foreign_key_indexes(&self, wanted: &[Ddl]) -> Vec<Ddl> {
        let Some(schema) = self.plan.schema.as_ref().filter(|_| self.is_postgres()) else {
            return Vec::new();
        };
        let mut indexed =
            vec![Vec::from_iter(self.plan.written_key().iter().map(|column| column.name.as_str()))];
        for ddl in wanted.iter().filter(|ddl| ddl.kind() == ObjectKind::Index) {
            if let Detail::Index(index) = &ddl.object.detail {
                indexed.extend(index.whole_columns());
            }
        }
        let mut supports = Vec::new();
        for (key, _) in schema.foreign_keys().filter(|(key, _)| self.plan.holds(key)) {
            let columns = Vec::from_iter(key.columns.iter().map(String::as_str));
            if indexed.iter().any(|index| index.starts_with(&columns)) {
                continue;
            }
            let part = |column: &&str| IndexPart {
                column: Some(column.to_string()),
                prefix: None,
                is_descending: false,
            };
            let index = Index {
                parts: columns.iter().map(part).collect(),
                is_valid: true,
                ..Index::default()
            };
            let object = SchemaObject { detail: Detail::Index(index.clone()), ..key.clone() };
            supports.extend(self.index(&object, &index).ok().flatten());
            indexed.push(columns);
        }
        supports
    }
}
