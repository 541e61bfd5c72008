//! A table's schema objects in the target's SQL, beside those that the target table has.

use penstock_crds::state::{BuiltObject, ObjectKind};

use super::object::{Detail, SchemaObject};
use crate::model::digest::digest;

/// An object's DDL, `None` if the target needs none, or else why the object is left out.
pub type Rendered = Result<Option<Ddl>, String>;

#[derive(Clone, Debug, Default)]
pub struct Translation {
    /// A statement that a script has to run before the others.
    pub prelude: Option<String>,
    /// The statements that create the table, if it does not exist.
    pub create: Vec<String>,
    pub wanted: Vec<Ddl>,
    pub left_out: Vec<LeftOut>,
    pub existing: Vec<Existing>,
    /// Statements for the cutover that drop the indexes which only the stream needed.
    pub drop_lookup_indexes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Ddl {
    /// The source's object.
    pub object: SchemaObject,
    /// Its name on the target.
    pub name: String,
    /// These add it to a table that exists. Each runs by itself.
    pub statements: Vec<String>,
    /// These check the existing rows, for a constraint that `statements` add unchecked.
    pub validation: Vec<String>,
    /// Removes what is left when existing rows have made `statements` fail.
    pub undo: Option<String>,
    /// Adds it at the cost of the table's rows, if those are in the way and a resync follows.
    pub last_resort: Option<String>,
    pub timing: Timing,
    /// Whether a new table has it from the start.
    pub is_inline: bool,
}

/// When an object can be added to a table that exists.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timing {
    /// Only together with its column, or not at all.
    WithColumn,
    /// Before any more rows are written, because they need it.
    BeforeRows,
    /// Once the table is synced, while the stream writes to it.
    Online,
    /// Once the table is synced. The stream leaves the table alone meanwhile, because the DDL blocks writes.
    Exclusive,
    /// When the stream has ended, because it would reject or change replicated rows.
    AtCutover,
}

#[derive(Clone, Debug)]
pub struct LeftOut {
    pub object: SchemaObject,
    /// A clause that says why.
    pub cause: String,
}

/// An object that the target table has.
#[derive(Clone, Debug)]
pub struct Existing {
    pub object: SchemaObject,
    /// The ways to remove it, as the attempts of an [`Alteration`](crate::model::Alteration). It has
    /// none if it goes only with its column or its table.
    pub removal: Vec<String>,
}

impl Ddl {
    pub fn new(object: &SchemaObject, timing: Timing, statement: String) -> Self {
        Self {
            object: object.clone(),
            name: object.name.clone(),
            statements: vec![statement],
            validation: Vec::new(),
            undo: None,
            last_resort: None,
            timing,
            is_inline: false,
        }
    }

    /// An object that no statement adds afterwards.
    pub fn at_creation(object: &SchemaObject) -> Self {
        let ddl = Self::new(object, Timing::WithColumn, String::new());
        Self { statements: Vec::new(), is_inline: true, ..ddl }
    }

    pub fn inline_if(self, is_inline: bool) -> Self {
        Self { is_inline, ..self }
    }

    pub fn named(self, name: String) -> Self {
        Self { name, ..self }
    }

    pub fn kind(&self) -> ObjectKind {
        self.object.kind()
    }

    pub fn is(&self, kind: ObjectKind, name: &str) -> bool {
        self.kind() == kind && self.name == name
    }

    /// Cursors store the fingerprint. If what goes into it changed, an upgrade would rebuild every index.
    pub fn record(&self) -> BuiltObject {
        let SchemaObject { text, columns, detail, .. } = &self.object;
        let (traits, origin) = match detail {
            Detail::Index(index) => (
                format!("{} {}", index.is_unique, index.constraint.as_deref().unwrap_or("-")),
                None,
            ),
            Detail::Default(default) => {
                let sequences = default.sequences.iter();
                (
                    sequences
                        .map(|s| format!("{} {} {} {}", s.increment, s.min, s.max, s.cycles))
                        .collect(),
                    None,
                )
            }
            Detail::Partition(partition) => {
                (format!("{} {}", partition.id, partition.parent), Some(partition.id))
            }
            _ => (String::new(), None),
        };
        let fingerprint = digest(&(text, columns, traits));
        BuiltObject {
            kind: self.kind(),
            name: self.name.clone(),
            fingerprint,
            origin,
            failure: None,
        }
    }
}

impl Existing {
    /// Whether this is the object that `ddl` adds, and no step of its build is missing.
    pub fn fulfils(&self, ddl: &Ddl) -> bool {
        let is_finished = match (&self.object.detail, &ddl.object.detail) {
            (Detail::Index(found), Detail::Index(wanted)) => {
                found.is_valid && (found.constraint.is_some() || wanted.constraint.is_none())
            }
            _ => true,
        };
        ddl.is(self.object.kind(), &self.object.name) && is_finished
    }
}
