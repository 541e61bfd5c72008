//! What a database reports about an existing target table, in terms that every database shares.

use penstock_crds::Problem;

use super::change::NewLabels;

pub struct ObservedTable<'a> {
    pub columns: Vec<ObservedColumn<'a>>,
    pub name_case: NameCase,
    pub unique_indexes: Vec<ObservedIndex<'a>>,
}

impl<'a> ObservedTable<'a> {
    pub fn column(&self, name: &str) -> Option<&ObservedColumn<'a>> {
        self.columns.iter().find(|column| self.name_case.equal(column.name, name))
    }
}

/// A unique index of whole columns.
pub struct ObservedIndex<'a> {
    pub name: &'a str,
    pub columns: Vec<&'a str>,
    pub is_primary: bool,
}

pub struct ObservedColumn<'a> {
    pub name: &'a str,
    /// The column's type, as the database names it.
    pub type_name: &'a str,
    /// Whether every insert has to give the column a value.
    pub required: bool,
}

/// Whether letter case tells two column names apart.
#[derive(Clone, Copy)]
pub enum NameCase {
    Sensitive,
    Insensitive,
}

impl NameCase {
    pub fn equal(self, one: &str, other: &str) -> bool {
        match self {
            Self::Sensitive => one == other,
            Self::Insensitive => one.to_lowercase() == other.to_lowercase(),
        }
    }
}

/// What the database found when it compared one of its columns with the replicated column.
#[derive(Clone)]
pub struct ColumnCheck {
    /// A problem that the pipeline cannot solve by altering the column, such as the target
    /// generating the column's values itself.
    pub obstacle: Option<Problem>,
    pub type_fit: TypeFit,
}

/// Whether the target column's type can store the source's values.
#[derive(Clone)]
pub enum TypeFit {
    Fits,
    /// The type is an enum that lacks some of the source's labels.
    LacksLabels(NewLabels),
    /// The type does not fit. The problem is reported unless the pipeline may change the type.
    Unfit(Problem),
    /// The column has an obstacle, so the database did not look at its type.
    Unchecked,
}
