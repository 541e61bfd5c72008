//! Tables and types, as the databases' catalogs describe them.

use penstock_crds::Problem;
use serde::Serialize;

use super::{Alteration, Encoding, Kind, Limit, Name, Problems};

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(test, derive(Default))]
pub struct SourceTable {
    pub name: Name,
    /// Names the family of databases whose types and collations its columns have.
    pub dialect: &'static str,
    /// The source's own id, if it has one. A table made again under the same name has another.
    pub id: u32,
    pub columns: Vec<Column>,
    /// Indexes into `columns`, in key order, and the name of their index. Empty if it has no key.
    pub key: Vec<usize>,
    pub key_index: String,
    /// What keeps it from being replicated although it can be described, such as missing privileges.
    pub obstacles: Problems,
    /// What to say if whole old rows are needed, when the log lacks them.
    pub partial_rows: Option<Problem>,
    /// What to say if it has to be copied without a key, when it cannot be.
    pub uncopyable: Option<Problem>,
    pub partitioned: bool,
    /// The tables whose changes the log carries: this one, or its partitions.
    pub parts: Vec<Part>,
    pub cascades: Vec<Cascade>,
    /// Identifies its membership of the pipeline's publication, if it has one.
    pub capture: Option<String>,
    /// Whether a worker took it out of the publication, so that the application could write it again.
    pub withdrawn: bool,
    /// Identifies its files, which a rewrite replaces.
    pub storage: String,
    pub estimated_rows: i64,
    /// Its server's, in that server's own numbering. 0 where nothing depends on it.
    pub server_version: i32,
    pub money_locale: Option<MoneyLocale>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub id: u32,
    /// Identifies its attachment to the table. While it was detached, its changes were not logged.
    pub link: String,
    /// The columns that the log carries, in its order.
    pub logged: Vec<String>,
}

/// A way for a change of another table's row to change this table's, with nothing in the log.
#[derive(Serialize, Clone, Debug, PartialEq)]
pub struct Cascade {
    /// The table's own foreign key, which is the last step of the way.
    pub name: String,
    pub parent: Name,
    pub on_delete: bool,
    /// Whether a change of the `referenced` columns sets it off.
    pub on_update: bool,
    pub referenced: Vec<String>,
    /// The columns that hold exactly the referenced values, if the way is one step and any do.
    pub referring: Option<Vec<String>>,
    /// Whether a delete sets those to NULL, and leaves the row.
    pub sets_null: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    /// Survives a rename, and is never used again. 0 where the source has no such thing.
    pub id: i16,
    /// Changes when the column is altered in any way.
    pub revision: String,
    pub value_type: ValueType,
    pub kind: Kind,
    pub collation: Option<Name>,
    pub nullable: bool,
    pub generated: bool,
    /// Whether the log carries it. A row with a column that it does not is read from the table.
    pub logged: bool,
    /// Why its values cannot be read, if they cannot. That matters only if a plan carries it.
    pub obstacle: Option<Problem>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ValueType {
    pub id: u32,
    pub name: Name,
    /// The length, precision or scale, in the database's own coding. -1 is none.
    pub modifier: i32,
    /// How the database prints it, with the modifier.
    pub declaration: String,
    pub shape: Shape,
    /// For each label of an enum, an id that survives a rename.
    pub label_ids: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    /// Built in or from an extension. `portable` if its binary form means the same on any server.
    Base {
        portable: bool,
    },
    Enum(Vec<String>),
    Domain(Box<ValueType>),
    Array(Box<ValueType>),
    Composite(Vec<(String, ValueType)>),
}

impl Column {
    /// A target's column. It needs no more than this to be read and written.
    pub fn held(name: &str, value_type: ValueType, kind: Kind, collation: Option<Name>) -> Self {
        let (name, revision) = (name.into(), String::new());
        Self {
            name,
            id: 0,
            revision,
            value_type,
            kind,
            collation,
            nullable: true,
            generated: false,
            logged: true,
            obstacle: None,
        }
    }

    /// What a value from a wider column has to satisfy before this one can be asked about it.
    pub fn domain(&self, encoding: Encoding) -> Option<Limit> {
        match (&self.value_type.base().shape, self.kind) {
            (Shape::Enum(labels), _) => Some(Limit::Labels(labels.clone())),
            _ if encoding == Encoding::Native => None,
            (_, Kind::Integer { .. }) => self.kind.range().map(Limit::Integer),
            (_, Kind::Uuid) => Some(Limit::Uuid),
            _ => None,
        }
    }
}

impl ValueType {
    /// The type beneath any domains.
    pub fn base(&self) -> &Self {
        match &self.shape {
            Shape::Domain(base) => base.base(),
            _ => self,
        }
    }

    /// Whether it is, or is made of, a base type of this name.
    pub fn contains(&self, name: &str) -> bool {
        match &self.shape {
            Shape::Base { .. } => self.name.name == name,
            Shape::Enum(_) => false,
            Shape::Domain(inner) | Shape::Array(inner) => inner.contains(name),
            Shape::Composite(fields) => fields.iter().any(|(_, field)| field.contains(name)),
        }
    }

    /// The names and types of the fields of every composite that it is made of.
    pub fn fields(&self) -> Vec<String> {
        match &self.shape {
            Shape::Base { .. } | Shape::Enum(_) => Vec::new(),
            Shape::Domain(inner) | Shape::Array(inner) => inner.fields(),
            Shape::Composite(fields) => fields
                .iter()
                .map(|(name, field)| format!("{name} {} {:?}", field.id, field.fields()))
                .collect(),
        }
    }

    /// The ids and labels of every enum that it is made of.
    pub fn labels(&self) -> Vec<String> {
        match &self.shape {
            Shape::Base { .. } => Vec::new(),
            Shape::Enum(labels) => self
                .label_ids
                .iter()
                .zip(labels)
                .map(|(id, label)| format!("{id} {label}"))
                .collect(),
            Shape::Domain(inner) | Shape::Array(inner) => inner.labels(),
            Shape::Composite(fields) => {
                fields.iter().flat_map(|(_, field)| field.labels()).collect()
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TargetTable {
    pub id: u32,
    /// The id of the table that holds the pipeline's record, if there is one.
    pub record_id: Option<u32>,
    /// Identifies its files, which a TRUNCATE replaces.
    pub storage: String,
    pub partitioned: bool,
    /// The id and the file of each partition.
    pub partitions: Vec<(u32, u32)>,
    /// Whether queries of another table include its rows.
    pub has_parent: bool,
    pub estimated_rows: i64,
    /// What has to be done before it can be fed. Until then, only its key is described for sure.
    pub alterations: Vec<Alteration>,
    /// Its own columns that are about to be fed for the first time.
    pub adopted: Vec<String>,
    /// Its column for each replicated one, in the plan's order.
    pub columns: Vec<Column>,
    /// The key's columns, in the order of the index that rows are matched by.
    pub key_order: Vec<usize>,
    /// What each of those columns asks of a value. Empty if none asks anything.
    pub limits: Vec<Vec<Limit>>,
    /// Unique keys other than the one that rows are matched by.
    pub unique_keys: Vec<UniqueKey>,
    /// The cells without which a row cannot be updated in place, such as those of unique keys.
    pub needed: Vec<usize>,
    /// The columns that it computes itself, as the source does.
    pub generated: Vec<usize>,
    /// Those that it lets be inserted and never updated.
    pub fixed: Vec<usize>,
    /// Those that it has a default or an identity for, and the one that is AUTO_INCREMENT.
    pub defaulted: Vec<usize>,
    pub auto_increment: Option<usize>,
    /// Whether it can be fed in [`Encoding::Native`].
    pub takes_native: bool,
}

impl TargetTable {
    pub fn is_assignable(&self, at: usize) -> bool {
        !self.generated.contains(&at) && !self.fixed.contains(&at)
    }

    /// Whether the statements that were made for `other` suit this table too.
    pub fn is_written_like(&self, other: &Self) -> bool {
        let essentials = |table: &Self| Self {
            storage: String::new(),
            has_parent: false,
            estimated_rows: 0,
            defaulted: Vec::new(),
            auto_increment: None,
            ..table.clone()
        };
        essentials(self) == essentials(other)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct UniqueKey {
    /// The replicated columns that it depends on, in the plan's order.
    pub columns: Vec<usize>,
    /// In the target's dialect.
    pub expressions: Vec<String>,
    pub predicate: Option<String>,
    pub nulls_collide: bool,
}

/// A locale in which `money` does not have two decimals.
#[derive(Clone, Debug, PartialEq)]
pub struct MoneyLocale {
    pub name: String,
    /// How it prints one amount. Locales that print alike have many names.
    pub sample: String,
}
