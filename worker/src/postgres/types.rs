//! Reads types from the catalog, with the base types, elements and fields that they are made of.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::connect::Session;
use crate::model::{Name, Result, Shape, ValueType};

/// A type's id and its modifier.
pub type TypeKey = (u32, i32);

// A type is portable if its binary form means the same on any server. The reg* types are not, because
// they are object ids. A range is as portable as its bounds, which are known only for built-in ranges.
const TYPES: &str = "
    SELECT t.oid, asked.modifier, n.nspname, t.typname, format_type(t.oid, nullif(asked.modifier, -1)),
           CASE WHEN element.oid IS NOT NULL THEN 'a' ELSE t.typtype::text END AS kind,
           t.typsend::oid <> 0 AND t.typreceive::oid <> 0 AND t.typarray <> 0 AND CASE
               WHEN n.nspname = 'pg_catalog' THEN t.typname NOT LIKE 'reg%' ELSE t.typtype = 'b' END AS portable,
           ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder) AS labels,
           ARRAY(SELECT oid FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder) AS label_ids,
           part.names, part.ids, part.modifiers
    FROM unnest($1::oid[], $2::int4[]) AS asked (id, modifier)
    JOIN pg_type t ON t.oid = asked.id
    JOIN pg_namespace n ON n.oid = t.typnamespace
    LEFT JOIN pg_type element ON element.oid = t.typelem AND element.typarray = t.oid,
    LATERAL (
        SELECT coalesce(array_agg(name), '{}') AS names, coalesce(array_agg(id), '{}') AS ids,
               coalesce(array_agg(modifier), '{}') AS modifiers
        FROM (
            SELECT '', t.typbasetype, t.typtypmod, 0 WHERE t.typtype = 'd'
            UNION ALL SELECT '', element.oid, asked.modifier, 0 WHERE element.oid IS NOT NULL
            UNION ALL SELECT attname::text, atttypid, atttypmod, attnum FROM pg_attribute
                      WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped
            ORDER BY 4
        ) AS parts (name, id, modifier, at)
    ) AS part";

pub type SharedTypes = HashMap<TypeKey, Rc<ValueType>>;

pub struct Types(HashMap<TypeKey, tokio_postgres::Row>);

impl Types {
    /// Loads these types, and then their parts, with one query for each level of nesting.
    pub async fn load(session: &Session, keys: impl Iterator<Item = TypeKey>) -> Result<Self> {
        let mut rows = HashMap::new();
        let mut wanted: HashSet<TypeKey> = keys.collect();
        while !wanted.is_empty() {
            let (ids, modifiers): (Vec<u32>, Vec<i32>) = wanted.drain().unzip();
            for row in session.rows(TYPES, &[&ids, &modifiers]).await? {
                wanted.extend(parts(&row));
                rows.insert((row.get("oid"), row.get("modifier")), row);
            }
            wanted.retain(|key| !rows.contains_key(key));
        }
        Ok(Self(rows))
    }

    /// One copy of each type that [`Types::get`] returns.
    pub fn shared(&self) -> SharedTypes {
        self.0.keys().filter_map(|&key| Some((key, self.get(key)?.into()))).collect()
    }

    /// Returns `None` if the type, or a part of it, was dropped while the types were being loaded.
    pub fn get(&self, key: TypeKey) -> Option<ValueType> {
        let row = self.0.get(&key)?;
        let mut inner: Vec<ValueType> =
            parts(row).map(|key| self.get(key)).collect::<Option<_>>()?;
        let shape = match row.get("kind") {
            "e" => Shape::Enum(row.get("labels")),
            "d" => Shape::Domain(Box::new(inner.pop()?)),
            "a" => Shape::Array(Box::new(inner.pop()?)),
            "c" => Shape::Composite(
                row.get::<_, Vec<String>>("names").into_iter().zip(inner).collect(),
            ),
            kind => {
                Shape::Base { portable: row.get("portable"), is_range: matches!(kind, "r" | "m") }
            }
        };
        let name = Name { schema: row.get("nspname"), name: row.get("typname") };
        Some(ValueType {
            id: key.0,
            padded: name.name == "bpchar",
            name,
            modifier: key.1,
            declaration: row.get("format_type"),
            shape,
            label_ids: row.get("label_ids"),
        })
    }
}

/// Returns a domain's base type, an array's element type, or the types of a composite's fields.
fn parts(row: &tokio_postgres::Row) -> impl Iterator<Item = TypeKey> + use<> {
    row.get::<_, Vec<u32>>("ids").into_iter().zip(row.get::<_, Vec<i32>>("modifiers"))
}

pub fn varchar(chars: u32) -> ValueType {
    ValueType {
        id: tokio_postgres::types::Type::VARCHAR.oid(),
        name: Name::new("pg_catalog", "varchar"),
        // The modifier counts a value's header too.
        modifier: chars as i32 + 4,
        declaration: format!("character varying({chars})"),
        shape: Shape::Base { portable: true, is_range: false },
        label_ids: Vec::new(),
        padded: false,
    }
}
