//! Observes an existing table's columns for the schema diff, and notes how each one is written.

use std::mem::discriminant;

use super::alter::{self, alter_column};
use super::fit::Fit;
use super::inventory::Inventory;
use super::mapping::{self, Admission};
use crate::model::objects::ObjectKind;
use crate::model::schema::{
    ColumnCheck, MatchedColumns, NameCase, ObservedColumn, ObservedIndex, ObservedTable, TypeFit,
    diff, missing_labels,
};
use crate::model::{Alteration, Checked, Column, Kind, Limit, Plan, Result, Side, ValueType};
use crate::postgres::catalog::{Attribute, Relation};
use crate::postgres::kinds;
use crate::postgres::sql::{identifier, qualified};

/// The target's side of the replicated columns. [`TargetTable`](crate::model::TargetTable) explains
/// the fields that it shares with this.
pub struct Columns {
    pub columns: Vec<Column>,
    pub limits: Vec<Vec<Limit>>,
    /// The worst fit of any column's type.
    pub worst_fit: Fit,
    pub generated: Vec<usize>,
    pub fixed: Vec<usize>,
    pub defaulted: Vec<usize>,
    pub alterations: Vec<Alteration>,
}

pub fn observe(table: &Relation) -> ObservedTable<'_> {
    let columns = table.attributes.iter().map(|attribute| ObservedColumn {
        name: &attribute.name,
        type_name: &attribute.value_type.declaration,
        required: attribute.required,
    });
    let unique_indexes = table.unique_indexes.iter().filter_map(|index| {
        let columns = index.key.as_ref()?.iter().map(String::as_str).collect();
        Some(ObservedIndex { name: &index.name, columns, is_primary: index.primary })
    });
    ObservedTable {
        columns: columns.collect(),
        name_case: NameCase::Sensitive,
        unique_indexes: unique_indexes.collect(),
    }
}

impl Columns {
    /// Fails unless the table's columns can store the plan's, as they are or once they are altered.
    pub fn describe(
        plan: &Plan,
        table: &Relation,
        matched: &MatchedColumns,
        inventory: &Inventory,
    ) -> Checked<Self> {
        let attributes: Vec<Option<&Attribute>> = (0..plan.width)
            .map(|position| table.attribute(matched.target_name(position)?))
            .collect();
        let mut checks = Vec::new();
        for (position, attribute) in attributes.iter().enumerate() {
            checks.push(attribute.map(|attribute| check(plan, position, attribute, inventory)));
        }
        let alterations =
            diff(plan, matched, &checks).render(|change| alter::render(plan, inventory, change))?;

        let mut columns = Self {
            columns: Vec::new(),
            limits: Vec::new(),
            worst_fit: Fit::Same,
            generated: Vec::new(),
            fixed: Vec::new(),
            defaulted: Vec::new(),
            alterations,
        };
        for (position, attribute) in attributes.into_iter().enumerate() {
            match attribute {
                Some(attribute) => columns.push_existing(plan, position, attribute),
                None => columns.columns.push(plan.written()[position].clone()),
            }
        }
        Ok(columns)
    }

    fn push_existing(&mut self, plan: &Plan, position: usize, attribute: &Attribute) {
        let Attribute { name, value_type, collation, .. } = attribute;
        let kind = kinds::kind(value_type);
        self.columns.push(Column::on_target(name, value_type.clone(), kind, collation.clone()));
        if attribute.has_default {
            self.defaulted.push(position);
        }
        if attribute.generated != 0 {
            self.generated.push(position);
        }
        if attribute.always_identity && position >= plan.key_width {
            self.fixed.push(position);
        }
        if self.alterations.iter().any(|alteration| alteration.changes_type_of(position)) {
            return;
        }
        if let Some(Admission { fit, limits }) = mapping::admission(plan, position, value_type) {
            self.worst_fit = self.worst_fit.max(fit);
            self.limits.push(limits);
        }
    }
}

/// Compares the replicated column at `position` with the target's column for it.
fn check(
    plan: &Plan,
    position: usize,
    attribute: &Attribute,
    inventory: &Inventory,
) -> ColumnCheck {
    match type_fit(plan, position, attribute, inventory) {
        Ok(type_fit) => ColumnCheck { obstacle: None, type_fit },
        Err(obstacle) => ColumnCheck { obstacle: Some(obstacle), type_fit: TypeFit::Unchecked },
    }
}

/// Fails if the column has an obstacle that no change of its type would remove.
fn type_fit(
    plan: &Plan,
    position: usize,
    attribute: &Attribute,
    inventory: &Inventory,
) -> Result<TypeFit> {
    check_properties(plan, position, attribute)?;
    // A redefined column may get another type, and that type is checked when it is declared.
    if !plan.is_redefined(position) {
        inventory.check_money(plan, position, &attribute.value_type)?;
    }
    let chosen = inventory.chosen_types.get(plan, position)?;
    if let Some((wanted, _)) = inventory.enum_type(plan, position)
        && let Some(labels) = missing_labels(&wanted, &attribute.value_type)
    {
        return Ok(TypeFit::LacksLabels(labels));
    }
    let Err(problem) = check_type(plan, position, attribute, chosen) else {
        return Ok(TypeFit::Fits);
    };
    Ok(match missing_labels(&plan.written()[position].value_type, &attribute.value_type) {
        Some(labels) => TypeFit::LacksLabels(labels),
        None => TypeFit::Unfit(problem),
    })
}

/// Checks everything about a column except its type.
fn check_properties(plan: &Plan, position: usize, attribute: &Attribute) -> Result<()> {
    let source = &plan.written()[position];
    let alter = alter_column(plan, &attribute.name);
    let refuse = |detail| plan.incompatible(&attribute.name, detail);
    // The old database computes the column as it always has.
    let may_be_generated = source.generated
        || plan.is_reverse
        || plan.has_built(ObjectKind::Generated, &attribute.name);
    if attribute.generated != 0 && !may_be_generated {
        return Err(refuse("the column is generated on the target, but not on the source").fix(
            "Leave the column out with excludeColumns, or make it an ordinary column on the target.",
        ));
    }
    if attribute.not_null
        && plan.is_nullified(position)
        && !plan.has_built(ObjectKind::NotNull, &attribute.name)
    {
        return Err(refuse("the column's mask is Nullify, but the target column is NOT NULL")
            .fix("Choose another mask in tables[].columns.")
            .or_sql(Side::Target, format!("{alter} DROP NOT NULL;")));
    }
    let in_key = position < plan.key_width;
    if in_key && !attribute.deterministic && attribute.collation != source.collation {
        let detail = "the target column's collation can treat two different source keys as equal";
        let risk = "comparisons with the column then become exact";
        let sql =
            format!(r#"{alter} TYPE {} COLLATE "default";"#, attribute.value_type.declaration);
        return Err(refuse(detail).or_risky_sql(Side::Target, risk, sql));
    }
    Ok(())
}

/// Fails unless the column has the type that the spec chose, if any, and can store the source's values.
fn check_type(
    plan: &Plan,
    position: usize,
    attribute: &Attribute,
    chosen: Option<&ValueType>,
) -> Result<()> {
    let source = &plan.written()[position];
    let target_type = &attribute.value_type;
    if let Some(chosen) = chosen
        && *chosen != **target_type
    {
        let detail = format!(
            "the target column has type {}, but the spec says {}",
            target_type.declaration, chosen.declaration
        );
        let sql = suggest_type(plan, attribute, &chosen.declaration, kinds::kind(chosen));
        return Err(plan
            .incompatible(&source.name, &detail)
            .fix("Set the column's type in tables[].columns to the type that the target has.")
            .or_sql(Side::Target, sql));
    }
    let admits = |plan: &Plan| mapping::admission(plan, position, target_type).is_some();
    if admits(plan) {
        return Ok(());
    }
    let sql = suggest_type(plan, attribute, &mapping::declaration(plan, position), source.kind);
    Err(plan.too_narrow(position, &target_type.declaration, admits).or_sql(Side::Target, sql))
}

/// The statement with which a user can change a column's type. PostgreSQL keeps the column's
/// default and constraints, but the statement has to repeat the collation.
fn suggest_type(plan: &Plan, attribute: &Attribute, declaration: &str, kind: Kind) -> String {
    let mut sql = format!("{} TYPE {declaration}", alter_column(plan, &attribute.name));
    let is_text = ["text", "varchar", "character"].iter().any(|name| declaration.starts_with(name));
    if is_text && let Some(collation) = &attribute.collation {
        sql += &format!(" COLLATE {}", qualified(collation));
    }
    // No USING is needed to cast to text, between numbers, or between two sizes of one kind.
    let old_kind = kinds::kind(&attribute.value_type);
    let are_numbers = kind.is_exact_number() && old_kind.is_exact_number();
    let is_resized =
        discriminant(&kind) == discriminant(&old_kind) && !matches!(kind, Kind::Text { .. });
    if !is_text && !are_numbers && !is_resized {
        sql += &format!(" USING {}::text::{declaration}", identifier(&attribute.name));
    }
    sql + ";"
}
