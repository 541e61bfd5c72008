//! Whether an existing table's columns can take a plan's, as they are or once they are altered.

use super::create::Inventory;
use super::fit::Fit;
use super::{alter, mapping};
use crate::model::{Alteration, Column, Limit, Place, Plan, Result, ValueType};
use crate::postgres::catalog::{Attribute, Relation};
use crate::postgres::kinds;
use crate::postgres::sql::{identifier, qualified};

pub struct Columns {
    pub held: Vec<Column>,
    pub limits: Vec<Vec<Limit>>,
    pub worst: Fit,
    pub generated: Vec<usize>,
    pub fixed: Vec<usize>,
    pub alterations: Vec<Alteration>,
}

impl Columns {
    pub fn fit(
        plan: &Plan,
        table: &Relation,
        (places, dropped): (&[Option<Place>], &[&str]),
        inventory: &Inventory,
    ) -> Result<Self> {
        let is_unfilled = |found: &&Attribute| {
            found.required
                && !dropped.contains(&&*found.name)
                && places.iter().flatten().all(|place| place.name != found.name)
        };
        if let Some(Attribute { name, .. }) = table.attributes.iter().find(is_unfilled) {
            let fix = format!("{} DROP NOT NULL;", alter_column(plan, name));
            return Err(plan.incompatible(
                name,
                "it is not replicated, but is NOT NULL and has no default",
                fix,
            ));
        }

        let mut alterations =
            Vec::from_iter(dropped.iter().map(|name| alter::drop_column(&plan.target, name)));
        for (column, place) in plan.written().iter().zip(places) {
            let old = place.as_ref().filter(|place| place.name != column.name);
            alterations
                .extend(old.map(|old| alter::rename_column(&plan.target, old.name, &column.name)));
        }
        let mut columns = Self {
            held: Vec::new(),
            limits: Vec::new(),
            worst: Fit::Same,
            generated: Vec::new(),
            fixed: Vec::new(),
            alterations,
        };
        for (at, place) in places.iter().enumerate() {
            match place
                .as_ref()
                .and_then(|place| Some((table.attribute(place.name)?, place.outdated)))
            {
                Some((found, outdated)) => columns.keep(plan, at, found, outdated, inventory)?,
                None => columns.add(plan, at, inventory)?,
            }
        }
        Ok(columns)
    }

    fn add(&mut self, plan: &Plan, at: usize, inventory: &Inventory) -> Result<()> {
        let column = &plan.written()[at];
        let change =
            alter::add_column(&plan.target, &column.name, &self.declare(plan, at, inventory)?);
        if plan.lineage.is_none() {
            return Err(plan.incompatible(
                &column.name,
                "the target lacks it",
                format!("{};", change.attempts[0]),
            ));
        }
        self.alterations.push(change);
        self.held.push(column.clone());
        Ok(())
    }

    fn keep(
        &mut self,
        plan: &Plan,
        at: usize,
        found: &Attribute,
        outdated: bool,
        inventory: &Inventory,
    ) -> Result<()> {
        let (column, held) = (&plan.written()[at], &found.value_type);
        self.held.push(Column::held(
            &found.name,
            held.clone(),
            kinds::kind(held),
            found.collation.clone(),
        ));
        check_attributes(plan, at, found)?;
        self.generated.extend((found.generated != 0).then_some(at));
        self.fixed.extend((found.always_identity && at >= plan.key_width).then_some(at));

        let labels = alter::add_labels(&column.value_type, held);
        match check_type(plan, at, held, inventory.chosen.get(plan, at)?) {
            Ok((fit, limits)) if !(outdated && plan.created()) => {
                self.worst = self.worst.max(fit);
                self.limits.push(limits);
            }
            Err(_) if !outdated && !labels.is_empty() => {
                let statements = labels.join("; ");
                if plan.lineage.is_none() {
                    return Err(plan.incompatible(
                        &column.name,
                        "its enum lacks a label",
                        format!("{statements};"),
                    ));
                }
                self.alterations.push(Alteration {
                    attempts: vec![statements],
                    keeps_rows: true,
                    optional: false,
                });
            }
            Err(problem) if !outdated => return Err(problem),
            fits => {
                let declaration = self.declare(plan, at, inventory)?;
                let change = alter::retype_column(
                    &plan.target,
                    &column.name,
                    &declaration,
                    at < plan.key_width,
                );
                self.alterations.push(Alteration { optional: fits.is_ok(), ..change });
            }
        }
        Ok(())
    }

    fn declare(&mut self, plan: &Plan, at: usize, inventory: &Inventory) -> Result<String> {
        let mut types = Vec::new();
        let declaration = inventory.declare_column(plan, at, &mut types)?;
        self.alterations
            .extend(types.into_iter().map(|statement| Alteration::of_column([statement])));
        Ok(declaration)
    }
}

fn check_type(
    plan: &Plan,
    at: usize,
    held: &ValueType,
    chosen: Option<&ValueType>,
) -> Result<(Fit, Vec<Limit>)> {
    let column = &plan.written()[at];
    let (fit, limits) = mapping::admission(plan, at, held);
    let alter = alter_column(plan, &column.name);
    let (detail, fix) = if let Some(ValueType { declaration, .. }) = chosen.filter(|c| *c != held) {
        (
            format!("it is {}, and the spec says {declaration}", held.declaration),
            format!(
                "{alter} TYPE {declaration} USING {}::text::{declaration};",
                identifier(&column.name)
            ),
        )
    } else if fit == Fit::Lossy || at < plan.key_width && fit == Fit::Reformatted {
        (
            format!(
                "{} does not hold every {} exactly",
                held.declaration, column.value_type.declaration
            ),
            format!("{alter} TYPE {};", mapping::declaration(plan, at)),
        )
    } else {
        return Ok((fit, limits));
    };
    Err(plan.incompatible(&column.name, &detail, fix))
}

fn check_attributes(plan: &Plan, at: usize, found: &Attribute) -> Result<()> {
    let (alter, in_key) = (alter_column(plan, &found.name), at < plan.key_width);
    let (detail, fix) = if found.generated != 0 && !plan.written()[at].generated {
        (
            "the target generates it, and the source does not",
            "Leave it out with excludeColumns, or make it an ordinary column.".into(),
        )
    } else if found.not_null && plan.is_nullified(at) {
        ("its mask is Nullify, and it is NOT NULL", format!("{alter} DROP NOT NULL;"))
    } else if in_key && !found.deterministic && found.collation != plan.written()[at].collation {
        (
            "its collation makes distinct keys equal",
            format!(r#"{alter} TYPE {} COLLATE "default";"#, found.value_type.declaration),
        )
    } else {
        return Ok(());
    };
    Err(plan.incompatible(&found.name, detail, fix))
}

fn alter_column(plan: &Plan, name: &str) -> String {
    format!("ALTER TABLE {} ALTER COLUMN {}", qualified(&plan.target), identifier(name))
}
