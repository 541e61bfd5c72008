//! From an entry of the spec to the one row layout that the copy and the stream both use.

use penstock_crds::{ColumnSpec, HistorySpec, Mask, OnInvalid, Problem, Reason, TableSpec};

use super::{
    Cascade, Checked, Column, ColumnMapping, MaskKey, Name, Problems, Side, SourceTable, ValueType,
};

/// An entry of `spec.tables` for one table, with its names resolved.
#[derive(Clone, Debug)]
pub struct Entry<'a> {
    pub source: Name,
    pub target: Name,
    pub spec: &'a TableSpec,
    /// Whether a wildcard found the table.
    pub matched: bool,
}

impl Entry<'_> {
    pub fn cursor_name(&self) -> String {
        cursor_name(&self.source, &self.target, self.spec.history.is_some())
    }
}

fn cursor_name(source: &Name, target: &Name, is_history: bool) -> String {
    if is_history { format!("{target} < {source}") } else { target.to_string() }
}

/// The cells of a history's row. Its table also has `seq`, which the target counts.
pub const HISTORY_COLUMNS: [&str; 8] = [
    "action",
    "source_table",
    "key",
    "record",
    "changes",
    "committed_at",
    "position",
    "transaction_id",
];

/// A condition that the source has accepted.
#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    pub text: String,
    /// The names of the columns that it reads.
    pub columns: Vec<String>,
}

impl Filter {
    pub fn columns_of<'a>(&'a self, table: &'a SourceTable) -> impl Iterator<Item = &'a Column> {
        self.columns
            .iter()
            .filter_map(|name| table.columns.iter().find(|column| column.name == *name))
    }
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
    /// The replicated columns as the target sees them, through their masks.
    written: Vec<Column>,
    /// Present if a column is hashed.
    pub mask_key: Option<MaskKey>,
    pub history: Option<HistorySpec>,
    /// Whether a column that the source gains is replicated.
    pub takes_new_columns: bool,
    /// `None` until the pipeline has fed the target table, and so may alter it.
    pub column_mapping: Option<ColumnMapping>,
}

impl Plan {
    /// `text` makes the source's own type for so many characters.
    pub fn new(
        entry: &Entry,
        source: SourceTable,
        filter: Option<Filter>,
        mask_key: Option<&MaskKey>,
        text: fn(u32) -> ValueType,
    ) -> Checked<Self> {
        let TableSpec { include_columns: included, exclude_columns: excluded, .. } = entry.spec;
        let at = |column: &str| format!("column {column} of {}", source.name);
        let mut problems = Problems::default();
        for name in included.iter().chain(excluded).flatten() {
            if source.columns.iter().all(|column| column.name != *name) {
                problems.push(Reason::ColumnNotFound.at(at(name), "the source has no such column"));
            }
        }

        let is_excluded =
            |column: &Column| excluded.iter().flatten().any(|name| *name == column.name);
        let mut carried: Vec<Column> =
            source.key.iter().map(|&at| source.columns[at].clone()).collect();
        for column in carried.iter().filter(|column| is_excluded(column)) {
            problems.push(Reason::KeyExcluded.at(at(&column.name), "it is part of the key"));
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
        problems.extend(carried.iter().filter_map(|column| column.obstacle.clone()));
        let settings = settings(entry, &carried[..width], key_width, &mut problems);
        let hashed = settings.iter().find(|setting| setting.mask == Some(Mask::Hash));
        if let (Some(setting), None) = (hashed, mask_key) {
            let problem = Reason::InvalidSpec
                .at(at(&setting.name), "it is to be hashed, and there is no key");
            problems.push(problem.fix("Set spec.maskKeySecretRef."));
        }
        let plan = Self {
            written: carried
                .iter()
                .zip(&settings)
                .map(|(column, setting)| column.under(setting.mask, text))
                .collect(),
            mask_key: hashed.and(mask_key).cloned(),
            history: entry.spec.history.clone(),
            target: entry.target.clone(),
            takes_new_columns: included.is_none(),
            column_mapping: None,
            source,
            filter,
            carried,
            key_width,
            width,
            settings,
        };
        if plan.needs_old_rows() {
            problems.extend(plan.old_row_problems());
        }
        problems.or(plan)
    }

    fn old_row_problems(&self) -> impl Iterator<Item = Problem> {
        let Self { source, carried, .. } = self;
        let unlogged = carried.iter().filter(|column| !column.logged).map(|column| {
            let detail = "it is generated and not reliably logged, and a history or a table without a key cannot read it from the table";
            Reason::Unsupported.at(format!("column {} of {}", column.name, source.name), detail).fix("Leave it out with excludeColumns.")
        });
        let empty = (self.width == 0).then(|| {
            Reason::InvalidSpec.at(&source.name, "it has no key, and no column is selected")
        });
        let uncopyable = source.uncopyable.clone().filter(|_| self.is_keyless());
        source.partial_rows.clone().into_iter().chain(unlogged).chain(empty).chain(uncopyable)
    }

    pub fn cursor_name(&self) -> String {
        cursor_name(&self.source.name, &self.target, self.history.is_some())
    }

    /// Whether it mirrors a table whose rows are told apart only by all their values.
    pub fn is_keyless(&self) -> bool {
        self.key_width == 0 && self.history.is_none()
    }

    pub fn needs_old_rows(&self) -> bool {
        self.key_width == 0 || self.history.is_some()
    }

    pub fn written(&self) -> &[Column] {
        &self.written
    }

    /// Whether its target column may be too narrow for some values. A mask's are all alike.
    pub fn may_narrow(&self, at: usize) -> bool {
        self.chosen_type(at).is_some() && self.mask(at).is_none_or(|mask| mask == Mask::Nullify)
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
        let (column, chosen) = (&self.written[at], self.chosen_type(at).unwrap_or_default());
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

    pub fn is_nullified(&self, at: usize) -> bool {
        self.mask(at) == Some(Mask::Nullify)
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
        cascade
            .referring
            .as_ref()
            .filter(|_| !self.needs_old_rows())?
            .iter()
            .map(|name| self.position(name).filter(tells))
            .collect()
    }

    /// As a problem names it.
    pub fn target_table(&self) -> String {
        format!("target table {}", self.target)
    }

    pub fn fed_by(&self, pipeline: &str) -> Problem {
        Reason::TargetConflict
            .at(&self.target, format!("pipeline {pipeline} feeds it"))
            .fix("Choose another target table, or clean up the other pipeline.")
    }

    /// The problem with a column of the target table. Its fix changes neither database.
    pub fn incompatible(&self, column: &str, detail: &str) -> Problem {
        let fix = match self.position(column) {
            Some(at) if at >= self.key_width => "Leave the column out with excludeColumns.",
            _ => "Choose another target table with tables[].target.",
        };
        Reason::TargetIncompatible
            .at(format!("column {column} of target table {}", self.target), detail)
            .fix(fix)
    }

    /// The problem with a target column of type `held` that may not hold every value. `admits` says
    /// whether a plan can use the column.
    pub fn too_narrow(&self, at: usize, held: &str, admits: impl Fn(&Self) -> bool) -> Problem {
        let Column { name, value_type, .. } = &self.written[at];
        let detail = format!("{held} does not hold every {} exactly", value_type.declaration);
        let mut narrowed = self.clone();
        narrowed.settings[at].target_type = Some(held.into());
        match admits(&narrowed) {
            true => self.incompatible(name, &detail).fix(format!(
                "Give the column type: {held:?} in tables[].columns, and each value is checked instead."
            )),
            false => self.incompatible(name, &detail),
        }
    }

    /// The problem with a target table that has no index to match rows by. `statement` adds one.
    pub fn unkeyed(&self, statement: String) -> Problem {
        let detail = "it has no immediate unique key on the source's key columns";
        let problem = Reason::TargetIncompatible.at(self.target_table(), detail);
        match self.column_mapping {
            None => problem.fix_sql(Side::Target, statement),
            Some(_) => problem.fix("If the source's key changed, drop the target table, and it is created with the new one. Or give it that key yourself."),
        }
    }
}

fn settings(
    entry: &Entry,
    replicated: &[Column],
    key_width: usize,
    problems: &mut Problems,
) -> Vec<ColumnSpec> {
    let mut settings = vec![ColumnSpec::default(); replicated.len()];
    for setting in entry.spec.columns.iter().flatten() {
        let object = format!("column {} of {}", setting.name, entry.source);
        let invalid = |detail| Reason::InvalidSpec.at(&object, detail);
        problems.push(match replicated.iter().position(|column| column.name == setting.name) {
            None => {
                let detail = "tables[].columns names it, and no such column is replicated";
                Reason::ColumnNotFound.at(&object, detail)
            }
            Some(at) if !settings[at].name.is_empty() => invalid("tables[].columns lists it twice"),
            Some(at) if at < key_width && setting.on_invalid == Some(OnInvalid::SetNull) => {
                invalid("it is part of the key, so onInvalid cannot be SetNull")
            }
            Some(at) if at < key_width && setting.mask.is_some() => {
                invalid("it is part of the key, so it cannot be masked")
                    .fix("Remove the mask: rows are matched by their key.")
            }
            Some(_) if entry.spec.history.is_some() && setting.target_type.is_some() => {
                invalid("a history writes JSON, so it takes no type")
            }
            Some(at) => {
                settings[at] = setting.clone();
                continue;
            }
        });
    }
    settings
}
