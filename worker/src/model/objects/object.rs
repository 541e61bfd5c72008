//! A table's schema objects, as a catalog describes them.

use std::collections::HashMap;

use penstock_crds::state::ObjectKind;

use crate::model::catalog::Sequence;
use crate::model::name::Name;

/// SQL text is carried as it is only between servers of one flavor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavor {
    Postgres,
    Mysql,
    Mariadb,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableSchema {
    pub flavor: Flavor,
    pub objects: Vec<SchemaObject>,
    /// By name, the columns whose values mean more than their kind says.
    pub meanings: HashMap<String, Meaning>,
    /// MySQL's default collation for the table's columns.
    pub collation: Option<String>,
}

/// What a person would take into account to choose a column's type on another engine.
#[derive(Clone, Debug, PartialEq)]
pub enum Meaning {
    Boolean,
    Enum(Vec<String>),
    Json,
    /// Text that is unique or refers to another table, and so has to fit in an index whole.
    Identifier,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SchemaObject {
    /// An attribute of a column has the column's name, and one of the table has none.
    pub name: String,
    /// Every column that it depends on. An attribute's own column comes first.
    pub columns: Vec<String>,
    /// Its expression or definition, in its own database's SQL. A comment has its plain text.
    pub text: String,
    /// The functions and operator classes that it needs, apart from the built-in ones.
    pub routines: Vec<String>,
    /// The domain through which the column has it, if it is not the column's own.
    pub domain: Option<Name>,
    pub detail: Detail,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Detail {
    NotNull,
    Default(DefaultValue),
    Generated {
        is_stored: bool,
    },
    OnUpdate,
    Collation(Collation),
    /// A MySQL column's other attributes, such as `INVISIBLE`.
    Options,
    Comment,
    Check {
        /// False if existing rows may break it.
        is_valid: bool,
    },
    Index(Index),
    ForeignKey(ForeignKey),
    Partitioning,
    Partition(Partition),
    /// A constraint of a sort that is never carried.
    OtherConstraint,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DefaultValue {
    /// The sequences that it draws from. AUTO_INCREMENT counts as one.
    pub sequences: Vec<Sequence>,
    /// Whether the column gets a sequence's next value, unchanged.
    pub is_next_value: bool,
    pub identity: Option<Identity>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Identity {
    Always,
    ByDefault,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Collation {
    pub name: Name,
    pub ignores_case: bool,
    pub ignores_accents: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Index {
    pub parts: Vec<IndexPart>,
    pub is_unique: bool,
    pub is_primary: bool,
    pub is_partial: bool,
    /// False while it is being built, and after a build that failed.
    pub is_valid: bool,
    /// What sort of index it is, unless it simply finds values: such as `FULLTEXT` or `gin`.
    pub method: Option<String>,
    /// If it belongs to a PostgreSQL constraint: that constraint's options, such as `DEFERRABLE`.
    pub constraint: Option<String>,
    /// The partition that has it, if the table as a whole does not.
    pub partition: Option<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct IndexPart {
    /// `None` for an expression.
    pub column: Option<String>,
    /// How many characters or bytes are indexed, unless all are.
    pub prefix: Option<u32>,
    pub is_descending: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ForeignKey {
    pub parent: Name,
    pub referenced: Vec<String>,
    /// The actions in standard SQL, such as `SET NULL`. `None` is the database's default.
    pub on_delete: Option<String>,
    pub on_update: Option<String>,
    pub matches_full: bool,
    /// `DEFERRABLE`, with its initial mode.
    pub deferral: Option<String>,
    /// False if existing rows may break it.
    pub is_valid: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Partition {
    pub id: u32,
    pub name: Name,
    pub parent: Name,
    pub is_leaf: bool,
}

impl SchemaObject {
    pub fn new(name: impl Into<String>, detail: Detail, text: impl Into<String>) -> Self {
        let (name, text) = (name.into(), text.into());
        Self { name, columns: Vec::new(), text, routines: Vec::new(), domain: None, detail }
    }

    pub fn of_column(column: &str, detail: Detail, text: impl Into<String>) -> Self {
        Self { columns: vec![column.into()], ..Self::new(column, detail, text) }
    }

    pub fn kind(&self) -> ObjectKind {
        match self.detail {
            Detail::NotNull => ObjectKind::NotNull,
            Detail::Default(_) => ObjectKind::Default,
            Detail::Generated { .. } => ObjectKind::Generated,
            Detail::OnUpdate => ObjectKind::OnUpdate,
            Detail::Collation(_) => ObjectKind::Collation,
            Detail::Options => ObjectKind::Options,
            Detail::Comment => ObjectKind::Comment,
            Detail::Check { .. } => ObjectKind::Check,
            Detail::Index(_) => ObjectKind::Index,
            Detail::ForeignKey(_) => ObjectKind::ForeignKey,
            Detail::Partitioning => ObjectKind::Partitioning,
            Detail::Partition(_) => ObjectKind::Partition,
            Detail::OtherConstraint => ObjectKind::Constraint,
        }
    }

    /// Whether it belongs to one column, and has no name of its own.
    pub fn is_attribute(&self) -> bool {
        use ObjectKind::{Collation, Comment, Default, Generated, NotNull, OnUpdate, Options};
        let kinds = [Collation, Comment, Default, Generated, NotNull, OnUpdate, Options];
        kinds.contains(&self.kind()) && !self.columns.is_empty()
    }

    /// Names it in a message, such as "index by_date" or "default of column total".
    pub fn label(&self) -> String {
        let kind = self.kind();
        match &self.domain {
            Some(domain) if self.is_attribute() => format!("{kind} of domain {}", domain.name),
            _ if self.is_attribute() => format!("{kind} of column {}", self.columns[0]),
            _ if self.name.is_empty() => kind.to_string(),
            _ => format!("{kind} {}", self.name),
        }
    }

    /// Whether `other`, which a user made, does the same job, whatever its name is.
    pub fn is_served_by(&self, other: &Self) -> bool {
        let has_same_columns = self.columns.len() == other.columns.len()
            && self.columns.iter().all(|column| other.columns.contains(column));
        match (&self.detail, &other.detail) {
            (Detail::Index(wanted), Detail::Index(found)) if wanted.is_unique => {
                found.is_valid && found.is_unique && has_same_columns
            }
            (Detail::Index(_), Detail::Index(found)) => {
                found.is_valid && (has_same_columns || other.columns.starts_with(&self.columns))
            }
            (Detail::Partition(_), Detail::Partition(_)) => true,
            _ => self.kind() == other.kind() && has_same_columns,
        }
    }
}

impl Index {
    /// The index's columns, if each part is a whole column.
    pub fn whole_columns(&self) -> Option<Vec<&str>> {
        self.parts
            .iter()
            .map(|part| part.column.as_deref().filter(|_| part.prefix.is_none()))
            .collect()
    }

    /// Whether it makes exactly these columns unique, in any order and at all times.
    pub fn is_key_on(&self, columns: &[&str]) -> bool {
        let is_immediate = self.constraint.as_deref().is_none_or(str::is_empty);
        let is_whole =
            self.is_unique && !self.is_partial && self.partition.is_none() && is_immediate;
        let has_them = |own: Vec<&str>| {
            own.len() == columns.len() && columns.iter().all(|column| own.contains(column))
        };
        is_whole && self.whole_columns().is_some_and(has_them)
    }
}

impl TableSchema {
    pub fn new(flavor: Flavor) -> Self {
        Self { flavor, objects: Vec::new(), meanings: HashMap::new(), collation: None }
    }

    pub fn indexes(&self) -> impl Iterator<Item = (&SchemaObject, &Index)> {
        self.objects.iter().filter_map(|object| match &object.detail {
            Detail::Index(index) => Some((object, index)),
            _ => None,
        })
    }

    pub fn foreign_keys(&self) -> impl Iterator<Item = (&SchemaObject, &ForeignKey)> {
        self.objects.iter().filter_map(|object| match &object.detail {
            Detail::ForeignKey(key) => Some((object, key)),
            _ => None,
        })
    }

    pub fn is_in_foreign_key(&self, column: &String) -> bool {
        self.foreign_keys().any(|(object, _)| object.columns.contains(column))
    }

    pub fn find(&self, kind: ObjectKind, name: &str) -> Option<&SchemaObject> {
        self.objects.iter().find(|object| object.kind() == kind && object.name == name)
    }
}
