//! From an entry of the spec to the one row layout that the copy and the stream both use.

use penstock_crds::{ColumnSpec, OnInvalid, Problem, Reason, TableSpec};

use super::{Cascade, Column, Encoding, Lineage, Name, Result, SourceTable, TargetTable};

/// An entry of `spec.tables` for one table, with its names resolved.
#[derive(Clone, Debug)]
pub struct Entry<'a> {
    pub source: Name,
    pub target: Name,
    pub spec: &'a TableSpec,
    /// Whether a wildcard found the table.
    pub matched: bool,
}

/// A condition that the source has accepted.
#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    pub text: String,
    /// The names of the columns that it reads.
    pub columns: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub source: SourceTable,
    pub target: Name,
    pub filter: Option<Filter>,
    /// The cells of a row: the key, the other replicated columns, then those only the filter reads.
    pub carried: Vec<Column>,
    pub key_width: usize,
    /// How many of the carried columns are replicated.
    pub width: usize,
    /// What the spec says of each replicated column.
    pub settings: Vec<ColumnSpec>,
    /// Whether a column that the source gains is replicated.
    pub takes_new_columns: bool,
    /// `None` until the pipeline has fed the target table, and so may alter it.
    pub lineage: Option<Lineage>,
}

impl Plan {
    pub fn new(entry: &Entry, source: SourceTable, filter: Option<Filter>) -> Result<Self> {
        let TableSpec { include_columns: included, exclude_columns: excluded, .. } = entry.spec;
        let at = |column: &str| format!("column {column} of {}", source.name);
        let mut listed = included.iter().chain(excluded).flatten();
        if let Some(name) = listed.find(|name| source.columns.iter().all(|c| c.name != **name)) {
            return Err(Reason::ColumnNotFound.at(at(name), "the source has no such column"));
        }

        let is_excluded =
            |column: &Column| excluded.iter().flatten().any(|name| *name == column.name);
        let mut carried: Vec<Column> =
            source.key.iter().map(|&at| source.columns[at].clone()).collect();
        if let Some(column) = carried.iter().find(|column| is_excluded(column)) {
            return Err(Reason::KeyExcluded.at(at(&column.name), "it is part of the key"));
        }
        let key_width = carried.len();

        let others = source.columns.iter().enumerate().filter(|(at, _)| !source.key.contains(at));
        let (replicated, left_out): (Vec<&Column>, Vec<&Column>) =
            others.map(|(_, column)| column).partition(|column| match included {
                Some(included) => included.contains(&column.name),
                None => !is_excluded(column),
            });
        carried.extend(replicated.into_iter().cloned());
        let width = carried.len();

        let is_judged = |column: &&Column| filter.iter().any(|f| f.columns.contains(&column.name));
        carried.extend(left_out.into_iter().filter(is_judged).cloned());
        if let Some(obstacle) = carried.iter().find_map(|column| column.obstacle.clone()) {
            return Err(obstacle);
        }
        let settings = settings(entry, &carried[..width], key_width)?;
        let target = entry.target.clone();
        let takes_new_columns = included.is_none();
        Ok(Self {
            source,
            target,
            filter,
            carried,
            key_width,
            width,
            settings,
            takes_new_columns,
            lineage: None,
        })
    }

    /// The positions of the replicated columns, in the order that the source table has them.
    pub fn table_order(&self) -> impl Iterator<Item = usize> {
        self.source.columns.iter().filter_map(|column| self.position(&column.name))
    }

    /// Where a column is in a row, if it is replicated.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.replicated().iter().position(|column| column.name == name)
    }

    /// The type that the spec gives a replicated column.
    pub fn chosen_type(&self, at: usize) -> Option<&str> {
        self.settings[at].target_type.as_deref()
    }

    /// The problem with a chosen type that the target cannot use for the column, or does not know.
    pub fn unusable_type(&self, at: usize, known: bool) -> Problem {
        let (column, chosen) = (&self.carried[at], self.chosen_type(at).unwrap_or_default());
        let role = if at < self.key_width { "keys of" } else { "values of" };
        let detail = match known {
            true => {
                format!("{chosen} cannot keep {role} {} as they are", column.value_type.declaration)
            }
            false => format!("{chosen} is not a type that Penstock can use on the target"),
        };
        Reason::TargetIncompatible
            .at(format!("column {} of {}", column.name, self.source.name), detail)
            .fix("Choose another type in tables[].columns, or leave it out.")
    }

    pub fn sets_null(&self, at: usize) -> bool {
        self.settings[at].on_invalid == Some(OnInvalid::SetNull)
    }

    pub fn key(&self) -> &[Column] {
        &self.carried[..self.key_width]
    }

    pub fn replicated(&self) -> &[Column] {
        &self.carried[..self.width]
    }

    /// The positions in a row of the filter's columns, in the filter's order.
    pub fn judged(&self) -> Vec<usize> {
        let names = self.filter.iter().flat_map(|filter| &filter.columns);
        names.filter_map(|name| self.carried.iter().position(|c| c.name == *name)).collect()
    }

    /// The positions of the columns by which the target's rows tell whom a cascading delete hit.
    /// `None` if they cannot, or if it may bring a row into the filter.
    pub fn traced_by(&self, cascade: &Cascade) -> Option<Vec<usize>> {
        let judged = self.judged();
        let tells = |at: &usize| {
            self.settings[*at].name.is_empty() && !(cascade.sets_null && judged.contains(at))
        };
        cascade.referring.as_ref()?.iter().map(|name| self.position(name).filter(tells)).collect()
    }

    pub fn incompatible(&self, column: &str, detail: &str, fix: String) -> Problem {
        Reason::TargetIncompatible
            .at(format!("column {column} of target table {}", self.target), detail)
            .fix(fix)
    }

    /// The problem with a target table that has no index to match rows by. `statement` adds one.
    pub fn unkeyed(&self, statement: String) -> Problem {
        let detail = "it has no immediate unique key on the source's key columns";
        Reason::TargetIncompatible.at(format!("target table {}", self.target), detail).fix(
            match self.lineage {
                None => statement,
                Some(_) => "If the source's key changed, drop the target table, and it is created with the new one. Or give it that key yourself.".into(),
            },
        )
    }
}

fn settings(entry: &Entry, replicated: &[Column], key_width: usize) -> Result<Vec<ColumnSpec>> {
    let mut settings = vec![ColumnSpec::default(); replicated.len()];
    for setting in entry.spec.columns.iter().flatten() {
        let object = format!("column {} of {}", setting.name, entry.source);
        let invalid = |detail| Err(Reason::InvalidSpec.at(&object, detail));
        match replicated.iter().position(|column| column.name == setting.name) {
            None => {
                let detail = "tables[].columns names it, and no such column is replicated";
                return Err(Reason::ColumnNotFound.at(object, detail));
            }
            Some(at) if !settings[at].name.is_empty() => {
                return invalid("tables[].columns lists it twice");
            }
            Some(at) if at < key_width && setting.on_invalid == Some(OnInvalid::SetNull) => {
                return invalid("it is part of the key, so onInvalid cannot be SetNull");
            }
            Some(at) => settings[at] = setting.clone(),
        }
    }
    Ok(settings)
}

/// A plan, and the target table that it feeds.
#[derive(Clone, Debug, PartialEq)]
pub struct Mirror {
    pub plan: Plan,
    pub target: TargetTable,
}

impl Mirror {
    /// Names the table's cursor.
    pub fn cursor_name(&self) -> String {
        self.plan.target.to_string()
    }

    pub fn target_key(&self) -> &[Column] {
        &self.target.columns[..self.plan.key_width]
    }

    /// The same columns, in the order that the target sorts them.
    pub fn target_index(&self) -> Vec<Column> {
        self.target_columns(&self.target.key_order)
    }

    pub fn target_columns(&self, positions: &[usize]) -> Vec<Column> {
        positions.iter().map(|&at| self.target.columns[at].clone()).collect()
    }
}

impl Encoding {
    /// The one that suits every mirror.
    pub fn shared_by(mirrors: &[Mirror]) -> Self {
        if mirrors.iter().all(|mirror| mirror.target.takes_native) {
            Self::Native
        } else {
            Self::Text
        }
    }
}
