//! Works out which topics a logged change enters, stays in or leaves.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::shapes::{Selection, Shape, Shapes};
use super::subscription::{Role, Topic};
use crate::model::changelog::{LogAction, LogEntry, LogPosition};

pub struct Change {
    pub position: LogPosition,
    /// A JSON object: the row after the change, or before a delete.
    record: Box<str>,
    /// What a row leaves comes before what it enters.
    pub effects: Box<[Effect]>,
}

pub struct Effect {
    pub topic: Topic,
    pub shape: Rc<Shape>,
    pub role: Role,
    pub movement: Movement,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Movement {
    Enters,
    Stays,
    Leaves,
}

/// The JSON of each of a row's values, left as it is so that every number stays exact.
#[derive(Default, Deserialize)]
pub struct Fields<'a>(#[serde(borrow)] BTreeMap<Key<'a>, &'a RawValue>);

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl std::borrow::Borrow<str> for Key<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl<'a> Fields<'a> {
    fn parse(object: &'a str) -> Self {
        serde_json::from_str(object).unwrap_or_default()
    }

    pub fn get(&self, column: &str) -> Option<&'a str> {
        self.0.get(column).map(|value| value.get())
    }
}

impl Change {
    /// Returns `None` if the entry is a marker, or matters to no shape.
    pub fn route(entry: LogEntry, shapes: &Shapes) -> Option<Self> {
        let users = shapes.by_table.get(&entry.table)?;
        let (had_row, has_row) = match entry.action {
            LogAction::Insert => (false, true),
            LogAction::Update => (true, true),
            LogAction::Delete => (true, false),
            _ => return None,
        };
        let record = Fields::parse(&entry.record);
        let old_values = entry.changes.as_deref().map(Fields::parse).unwrap_or_default();
        let mut effects = Vec::new();
        for shape in users {
            for (role, selection) in [Role::Rows, Role::Access].into_iter().zip(shape.selections())
            {
                if selection.table != entry.table {
                    continue;
                }
                let old = had_row
                    .then(|| {
                        topic(shape, role, selection, |name| {
                            old_values.get(name).or(record.get(name))
                        })
                    })
                    .flatten();
                let new = has_row
                    .then(|| topic(shape, role, selection, |name| record.get(name)))
                    .flatten();
                let mut push = |topic: Option<Topic>, movement| {
                    effects.extend(topic.map(|topic| Effect {
                        topic,
                        shape: shape.clone(),
                        role,
                        movement,
                    }))
                };
                if old != new {
                    push(old, Movement::Leaves);
                    push(new, Movement::Enters);
                } else if role == Role::Rows
                    && shape.columns.iter().any(|column| old_values.get(&column.name).is_some())
                {
                    push(new, Movement::Stays);
                }
            }
        }
        (!effects.is_empty()).then(|| Self {
            position: entry.position,
            record: entry.record.into(),
            effects: effects.into(),
        })
    }

    pub fn fields(&self) -> Fields<'_> {
        Fields::parse(&self.record)
    }

    /// About how much memory it takes.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + 32 + self.record.len() + self.effects.len() * (size_of::<Effect>() + 48)
    }
}

/// A row with a NULL in a compared column is in no topic.
fn topic<'v>(
    shape: &Shape,
    role: Role,
    selection: &Selection,
    value: impl Fn(&str) -> Option<&'v str>,
) -> Option<Topic> {
    let values = selection
        .lookup
        .compared
        .iter()
        .map(|column| value(&column.name).filter(|json| *json != "null"));
    Some(Topic::new(shape, role, values.collect::<Option<Vec<_>>>()?))
}
