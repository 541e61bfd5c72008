//! Observes an existing table's columns for the schema diff, and notes how each one is written.

use penstock_crds::Problem;

use super::admission::{Declaration, admission, travels_as};
use super::alter::{self, Renderer};
use super::mapping::Mapping;
use crate::model::objects::ObjectKind;
use crate::model::schema::{
    ColumnCheck, MatchedColumns, NameCase, ObservedColumn, ObservedIndex, ObservedTable,
    SchemaChange, TypeFit, diff,
};
use crate::model::{Alteration, Checked, Column, Kind, Limit, Name, Plan, Result, Side, UniqueKey};
use crate::mysql::catalog::{Attribute, Table};
use crate::mysql::types::{Type, value_type};

/// The target's side of the replicated columns. [`TargetTable`](crate::model::TargetTable) explains
/// these fields.
#[derive(Default)]
pub struct Columns {
    pub columns: Vec<Column>,
    pub limits: Vec<Vec<Limit>>,
    pub needed: Vec<usize>,
    pub generated: Vec<usize>,
    pub defaulted: Vec<usize>,
    pub auto_increment: Option<usize>,
    pub folds_key: bool,
    pub alterations: Vec<Alteration>,
}

pub fn observe(table: &Table) -> ObservedTable<'_> {
    let columns = table.columns.iter().map(|attribute| ObservedColumn {
        name: &attribute.name,
        type_name: &attribute.declaration,
        required: !attribute.optional,
    });
    let unique_indexes = table.unique_indexes.iter().filter_map(|(name, parts)| {
        let columns = parts.iter().map(Option::as_deref).collect::<Option<_>>()?;
        Some(ObservedIndex { name, columns, is_primary: name == "PRIMARY" })
    });
    ObservedTable {
        columns: columns.collect(),
        name_case: NameCase::Insensitive,
        unique_indexes: unique_indexes.collect(),
    }
}

impl Columns {
    /// Fails unless the table's columns can store the plan's, as they are or once they are altered.
    pub fn describe(
        plan: &Plan,
        table: &Table,
        matched: &MatchedColumns,
        unique_keys: &[UniqueKey],
        mapping: &Mapping,
    ) -> Checked<Self> {
        let declarations = mapping.declarations(plan)?;
        let exact_collation = mapping.exact_collation();
        let mut pairs = Vec::new();
        for (position, wanted) in declarations.iter().enumerate() {
            let attribute = matched.target_name(position).and_then(|name| table.column(name));
            let is_unique = position < plan.key_width
                || unique_keys.iter().any(|key| key.columns.contains(&position));
            pairs.push(attribute.map(|attribute| ColumnPair {
                plan,
                position,
                attribute,
                present: Declaration::of(attribute),
                wanted,
                is_unique,
                exact_collation: &exact_collation,
            }));
        }

        let checks: Vec<_> =
            pairs.iter().map(|pair| pair.as_ref().map(ColumnPair::check)).collect();
        let renderer = Renderer { plan, table, matched, mapping, declarations: &declarations };
        let mut alterations =
            diff(plan, matched, &checks).render(|change| Ok(vec![renderer.render(change)]))?;
        for pair in pairs.iter().flatten().filter(|pair| pair.lacks_labels()) {
            if !alterations.iter().any(|alteration| alteration.changes_type_of(pair.position)) {
                alterations
                    .push(renderer.render(SchemaChange::ExtendEnum { column: pair.position }));
            }
        }

        let mut columns = Self { alterations, ..Self::default() };
        for (source, pair) in plan.written().iter().zip(&pairs) {
            match pair {
                Some(pair) => columns.push_existing(pair),
                None => columns.columns.push(source.clone()),
            }
        }
        Ok(columns)
    }

    fn push_existing(&mut self, pair: &ColumnPair) {
        let ColumnPair { position, attribute, .. } = *pair;
        if !self.alterations.iter().any(|alteration| alteration.changes_type_of(position)) {
            self.limits.push(pair.limits(pair.plan).unwrap_or_default());
        }
        self.folds_key |= pair.in_key() && !pair.keeps_values_distinct();
        if pair.is_unique || !attribute.nullable || attribute.changes_itself {
            self.needed.push(position);
        }
        if attribute.generated {
            self.generated.push(position);
        }
        if attribute.has_default {
            self.defaulted.push(position);
        }
        if attribute.is_auto_increment && self.auto_increment.is_none() {
            self.auto_increment = Some(position);
        }
        let target_type = value_type(&attribute.declaration);
        let kind = travels_as(pair.source(), &target_type);
        let collation = attribute.collation.clone();
        self.columns.push(Column::on_target(&attribute.name, target_type, kind, collation));
    }
}

/// A replicated column, and the target's column for it.
struct ColumnPair<'a> {
    plan: &'a Plan,
    position: usize,
    attribute: &'a Attribute,
    /// The target column's type, unless it is one that Penstock does not know.
    present: Option<Declaration>,
    /// The type that the pipeline would give the column.
    wanted: &'a Declaration,
    /// Whether the column is part of any unique key.
    is_unique: bool,
    exact_collation: &'a Name,
}

impl ColumnPair<'_> {
    fn check(&self) -> ColumnCheck {
        let type_fit = match self.check_type() {
            Ok(()) => TypeFit::Fits,
            Err(problem) => TypeFit::Unfit(problem),
        };
        ColumnCheck { obstacle: self.check_properties().err(), type_fit }
    }

    /// Checks everything about the column except its type.
    fn check_properties(&self) -> Result<()> {
        let Self { plan, position, attribute, .. } = *self;
        // The old database computes the column as it always has.
        let may_be_generated = self.source().generated
            || plan.is_reverse
            || plan.has_built(ObjectKind::Generated, &attribute.name);
        if attribute.generated && (!may_be_generated || self.in_key()) {
            let detail = "the column is generated on the target, but is part of the key or is not generated on the source";
            return Err(self.refuse(detail).fix(
                "Leave the column out with excludeColumns, or make it an ordinary column on the target.",
            ));
        }
        if attribute.nullable {
            if self.in_key() && plan.replaced_key().is_none() {
                let detail = "the column is part of the key, but the target allows NULL in it";
                let sql = self.modify(Some(self.wanted), false);
                return Err(self.refuse(detail).or_sql(Side::Target, sql));
            }
            return Ok(());
        }

        // A NOT NULL that the source no longer has is dropped before any row is written.
        if plan.has_built(ObjectKind::NotNull, &attribute.name) {
            return Ok(());
        }
        let receives_null = self.source().nullable || plan.sets_null(position);
        if receives_null && attribute.is_auto_increment {
            return Err(self.refuse(
                "the replicated value can be NULL, but the target column is AUTO_INCREMENT and would store a new id instead",
            ));
        }
        if plan.is_nullified(position) {
            return Err(self
                .refuse("the column's mask is Nullify, but the target column is NOT NULL")
                .fix("Choose another mask in tables[].columns.")
                .or_sql(Side::Target, self.modify(None, true)));
        }
        if receives_null && attribute.declaration.starts_with("timestamp") {
            let detail = "the replicated value can be NULL, but the target would store the current time instead";
            return Err(self.refuse(detail).or_sql(Side::Target, self.modify(None, true)));
        }
        Ok(())
    }

    /// Fails unless the column has the type that the spec chose, if any, and can store the source's
    /// values and tell them apart.
    fn check_type(&self) -> Result<()> {
        let present_type = self.present.as_ref().map(|present| &present.data_type);
        let is_chosen = self.plan.chosen_type(self.position).is_some();
        if is_chosen && present_type != Some(&self.wanted.data_type) {
            let detail = format!(
                "the target column has type {}, but the spec says {}",
                self.attribute.declaration, self.wanted.data_type
            );
            return Err(self
                .refuse(&detail)
                .fix("Set the column's type in tables[].columns to the type that the target has.")
                .or_sql(Side::Target, self.suggest_type(self.wanted)));
        }
        let (Some(present_type), Some(_)) = (present_type, self.limits(self.plan)) else {
            return Err(self.lacks_characters().unwrap_or_else(|| self.too_narrow()));
        };
        // The way back compares keys exactly, and stops at a value that the old database takes for another.
        if self.is_unique && !self.keeps_values_distinct() && !self.plan.is_reverse {
            let detail = "the column is in a unique key, and the target's collation can treat two different source values as equal";
            let risk = "comparisons with the column then become exact";
            let sql = self.suggest_type(&self.with_exact_collation(present_type));
            return Err(self.refuse(detail).or_risky_sql(Side::Target, risk, sql));
        }
        Ok(())
    }

    /// What the target's column asks of each value under `plan`, or `None` if it cannot be used.
    fn limits(&self, plan: &Plan) -> Option<Vec<Limit>> {
        admission(plan, self.position, self.present.as_ref()?, self.is_unique)
    }

    /// A new label of a PostgreSQL enum changes no column of the source.
    fn lacks_labels(&self) -> bool {
        let Some(present) =
            self.present.as_ref().filter(|present| present.data_type.name == "enum")
        else {
            return false;
        };
        self.plan.follows_objects()
            && self
                .wanted
                .data_type
                .labels
                .iter()
                .any(|label| !present.data_type.labels.contains(label))
    }

    fn keeps_values_distinct(&self) -> bool {
        let collation = &self.attribute.collation;
        collation.is_none()
            || *collation == self.source().collation
            || collation.as_ref() == Some(self.exact_collation)
            || self.source().kind == Kind::Uuid
            || self.plan.mask(self.position).is_some()
    }

    /// The problem to report if the column's type would do with another character set.
    fn lacks_characters(&self) -> Option<Problem> {
        let present = self.present.as_ref()?;
        let charset = &present.collation.as_ref()?.schema;
        let recoded = self.with_exact_collation(&present.data_type);
        admission(self.plan, self.position, &recoded, self.is_unique)?;
        let detail = format!(
            "the target column's character set {charset} lacks some characters that the source can store"
        );
        Some(self.refuse(&detail).or_sql(Side::Target, self.suggest_type(&recoded)))
    }

    fn too_narrow(&self) -> Problem {
        let admits = |plan: &Plan| self.limits(plan).is_some();
        let problem = self.plan.too_narrow(self.position, &self.attribute.declaration, admits);
        if self.is_unique && self.wanted.data_type.is_large() {
            problem.fix("Make the target column a VARCHAR or a VARBINARY, or drop its unique key.")
        } else {
            problem.or_sql(Side::Target, self.suggest_type(self.wanted))
        }
    }

    fn with_exact_collation(&self, data_type: &Type) -> Declaration {
        Declaration::new(data_type.clone(), Some(self.exact_collation.clone()))
    }

    /// The statement with which a user can change the column's type.
    fn suggest_type(&self, new_type: &Declaration) -> String {
        self.modify(Some(new_type), self.attribute.nullable && !self.in_key())
    }

    fn modify(&self, new_type: Option<&Declaration>, nullable: bool) -> String {
        let definition = alter::definition_of(self.attribute);
        alter::modify(self.plan, &self.source().name, &definition, new_type, nullable) + ";"
    }

    fn refuse(&self, detail: &str) -> Problem {
        self.plan.incompatible(&self.attribute.name, detail)
    }

    fn source(&self) -> &Column {
        &self.plan.written()[self.position]
    }

    fn in_key(&self) -> bool {
        self.position < self.plan.key_width
    }
}
