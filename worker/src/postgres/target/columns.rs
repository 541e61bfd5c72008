//! Whether an existing table's columns can take a plan's, as they are or once they are altered.

use std::mem::discriminant;

use super::fit::Fit;
use super::inventory::Inventory;
use super::{alter, mapping};
use crate::model::{
    Alteration, Checked, Column, Kind, Limit, Place, Plan, Problems, Result, Side, ValueType,
};
use crate::postgres::catalog::{Attribute, Relation};
use crate::postgres::kinds;
use crate::postgres::sql::{identifier, join, qualified};

pub struct Columns {
    pub held: Vec<Column>,
    pub limits: Vec<Vec<Limit>>,
    pub worst: Fit,
    pub generated: Vec<usize>,
    pub fixed: Vec<usize>,
    pub defaulted: Vec<usize>,
    pub alterations: Vec<Alteration>,
}

impl Columns {
    pub fn fit(
        plan: &Plan,
        table: &Relation,
        (places, dropped): (&[Option<Place>], &[&str]),
        inventory: &Inventory,
    ) -> Checked<Self> {
        let is_unfilled = |found: &&Attribute| {
            found.required
                && !dropped.contains(&&*found.name)
                && places.iter().flatten().all(|place| place.name != found.name)
        };
        let mut problems = Problems::default();
        for Attribute { name, .. } in table.attributes.iter().filter(is_unfilled) {
            let problem =
                plan.incompatible(name, "it is not replicated, but is NOT NULL and has no default");
            let sql = format!("{} DROP NOT NULL;", alter_column(plan, name));
            problems.push(
                problem
                    .fix("Replicate the column, or give it a default.")
                    .or_sql(Side::Target, sql),
            );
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
            defaulted: Vec::new(),
            alterations,
        };
        for (at, place) in places.iter().enumerate() {
            let found = place
                .as_ref()
                .and_then(|place| Some((table.attribute(place.name)?, place.outdated)));
            problems.note(match found {
                Some((found, outdated)) => columns.keep(plan, at, found, outdated, inventory),
                None => columns.add(plan, at, inventory),
            });
        }
        problems.or(columns)
    }

    fn add(&mut self, plan: &Plan, at: usize, inventory: &Inventory) -> Result<()> {
        let column = &plan.written()[at];
        let made = self.alterations.len();
        let change =
            alter::add_column(&plan.target, &column.name, &self.declare(plan, at, inventory)?);
        if plan.lineage.is_none() {
            let needed = self.alterations[made..].iter().chain([&change]);
            let sql = join(needed.map(|change| format!("{};", change.attempts[0])), " ");
            return Err(plan
                .incompatible(&column.name, "the target lacks it")
                .or_sql(Side::Target, sql));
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
        if !outdated {
            inventory.check_money(plan, at, held)?;
        }
        self.defaulted.extend(found.has_default.then_some(at));
        self.generated.extend((found.generated != 0).then_some(at));
        self.fixed.extend((found.always_identity && at >= plan.key_width).then_some(at));

        let labels = alter::add_labels(&column.value_type, held);
        match check_type(plan, at, found, inventory.chosen.get(plan, at)?) {
            Ok((fit, limits)) if !(outdated && plan.created()) => {
                self.worst = self.worst.max(fit);
                self.limits.push(limits);
            }
            Err(_) if !outdated && !labels.is_empty() => {
                let statements = labels.join("; ");
                if plan.lineage.is_none() {
                    let problem = plan.incompatible(&column.name, "its enum lacks a label");
                    return Err(problem.fix_sql(Side::Target, format!("{statements};")));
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
    found: &Attribute,
    chosen: Option<&ValueType>,
) -> Result<(Fit, Vec<Limit>)> {
    let (column, held) = (&plan.written()[at], &found.value_type);
    let worst = if at < plan.key_width { Fit::Wider } else { Fit::Reformatted };
    let admits = |plan: &Plan| mapping::admission(plan, at, held).0 <= worst;
    if let Some(chosen) = chosen.filter(|chosen| *chosen != held) {
        let detail =
            format!("it is {}, and the spec says {}", held.declaration, chosen.declaration);
        let problem =
            plan.incompatible(&column.name, &detail).fix("Correct the type in tables[].columns.");
        Err(problem
            .or_sql(Side::Target, retype(plan, found, &chosen.declaration, kinds::kind(chosen))))
    } else if admits(plan) {
        Ok(mapping::admission(plan, at, held))
    } else {
        let sql = retype(plan, found, &mapping::declaration(plan, at), column.kind);
        Err(plan.too_narrow(at, &held.declaration, admits).or_sql(Side::Target, sql))
    }
}

/// A change of type keeps the column's default and constraints, and would drop its collation.
fn retype(plan: &Plan, found: &Attribute, declaration: &str, kind: Kind) -> String {
    let mut sql = format!("{} TYPE {declaration}", alter_column(plan, &found.name));
    let is_text = ["text", "varchar", "character"].iter().any(|name| declaration.starts_with(name));
    if let Some(collation) = found.collation.as_ref().filter(|_| is_text) {
        sql += &format!(" COLLATE {}", qualified(collation));
    }
    // Anything casts to text, and so do numbers and the sizes of one kind to each other.
    let old = kinds::kind(&found.value_type);
    let is_resized = kind.is_exact_number() && old.is_exact_number()
        || discriminant(&kind) == discriminant(&old) && !matches!(kind, Kind::Text { .. });
    if !is_text && !is_resized {
        sql += &format!(" USING {}::text::{declaration}", identifier(&found.name));
    }
    sql + ";"
}

fn check_attributes(plan: &Plan, at: usize, found: &Attribute) -> Result<()> {
    let (alter, in_key) = (alter_column(plan, &found.name), at < plan.key_width);
    let refuse = |detail| plan.incompatible(&found.name, detail);
    if found.generated != 0 && !plan.written()[at].generated {
        Err(refuse("the target generates it, and the source does not")
            .fix("Leave it out with excludeColumns, or make it an ordinary column."))
    } else if found.not_null && plan.is_nullified(at) {
        let problem = refuse("its mask is Nullify, and it is NOT NULL").fix("Choose another mask.");
        Err(problem.or_sql(Side::Target, format!("{alter} DROP NOT NULL;")))
    } else if in_key && !found.deterministic && found.collation != plan.written()[at].collation {
        let sql = format!(r#"{alter} TYPE {} COLLATE "default";"#, found.value_type.declaration);
        let risk = "comparisons with the column then become exact";
        Err(refuse("its collation makes distinct keys equal").or_risky_sql(Side::Target, risk, sql))
    } else {
        Ok(())
    }
}

fn alter_column(plan: &Plan, name: &str) -> String {
    format!("ALTER TABLE {} ALTER COLUMN {}", qualified(&plan.target), identifier(name))
}
