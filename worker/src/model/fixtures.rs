//! Tables and plans for unit tests.

use penstock_crds::TableSpec;
use serde_json::Value;

use super::{
    Column, Entry, Filter, Kind, MaskKey, Name, Part, Plan, Selection, Shape, SourceTable, TableId,
    ValueType,
};

pub fn text_type(_max_chars: u32) -> ValueType {
    ValueType {
        id: 25,
        name: Name::new("pg_catalog", "text"),
        modifier: -1,
        declaration: "text".into(),
        shape: Shape::Base { portable: true, is_range: false },
        label_ids: Vec::new(),
        padded: false,
    }
}

pub fn text_column(id: i16, name: &str) -> Column {
    Column { id, ..Column::on_target(name, text_type(0), Kind::Text { max_chars: None }, None) }
}

/// The captured table `shop.orders`, with text columns of which the first is the key.
pub fn source_table(columns: &[&str]) -> SourceTable {
    let logged = columns.iter().map(|name| name.to_string()).collect();
    SourceTable {
        name: Name::new("shop", "orders"),
        id: 16400,
        columns: columns.iter().zip(1..).map(|(name, id)| text_column(id, name)).collect(),
        key: vec![0],
        parts: vec![Part { id: 16400, logged, ..Part::default() }],
        capture: Some("16500".into()),
        ..SourceTable::default()
    }
}

/// An entry of `spec.tables`, from the fields that it has besides its name.
pub fn table_spec(mut fields: Value) -> TableSpec {
    fields["name"] = "orders".into();
    serde_json::from_value(fields).unwrap()
}

pub fn entry<'a>(spec: &'a TableSpec, source: &SourceTable) -> Entry<'a> {
    let new_id = if spec.history.is_some() { TableId::history } else { TableId::mirror };
    let target = Name::new("copy", spec.target.as_deref().unwrap_or(&source.name.name));
    Entry {
        id: new_id(source.name.clone(), target),
        spec,
        is_wildcard_match: false,
        on_invalid: None,
        selection: "".into(),
    }
}

/// The filter reads every column whose name is a word of its text.
pub fn plan(spec: &TableSpec, source: SourceTable) -> Plan {
    let filter = spec.filter.as_ref().map(|text| {
        let names = source.columns.iter().map(|column| column.name.clone());
        let columns = names.filter(|name| text.split(' ').any(|word| word == name)).collect();
        Filter::new(text, columns)
    });
    let key = MaskKey::new(b"key");
    let selection = Selection { filter, ..Selection::default() };
    Plan::new(&entry(spec, &source), source, selection, Some(&key), text_type).unwrap()
}
