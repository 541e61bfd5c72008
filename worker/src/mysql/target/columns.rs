//! Whether an existing table's columns can take a plan's, as they are or once they are altered.

use penstock_crds::Problem;

use super::mapping::{Declaration, Mapping, admission, travels_as};
use crate::model::{
    Alteration, Checked, Column, Kind, Limit, Name, Place, Plan, Problems, Result, Side, UniqueKey,
};
use crate::mysql::catalog::{Attribute, Table};
use crate::mysql::definition::Definition;
use crate::mysql::sql::{identifier, qualified};
use crate::mysql::types::{Type, value_type};

#[derive(Default)]
pub struct Columns {
    pub held: Vec<Column>,
    pub limits: Vec<Vec<Limit>>,
    /// Those that an upsert cannot leave out.
    pub needed: Vec<usize>,
    pub generated: Vec<usize>,
    pub defaulted: Vec<usize>,
    pub auto_increment: Option<usize>,
    pub alterations: Vec<Alteration>,
}

/// A replicated column, and the target's column for it.
struct Pairing<'a> {
    plan: &'a Plan,
    at: usize,
    found: &'a Attribute,
    unique: bool,
}

impl Columns {
    pub fn fit(
        plan: &Plan,
        table: &Table,
        (places, dropped): (&[Option<Place>], &[&str]),
        unique_keys: &[UniqueKey],
        mapping: &Mapping,
    ) -> Checked<Self> {
        let alter = |clause: String| format!("ALTER TABLE {} {clause}", qualified(&plan.target));
        let is_unfilled = |found: &&Attribute| {
            !found.optional
                && !dropped.contains(&&*found.name)
                && places.iter().flatten().all(|place| place.name != found.name)
        };
        let mut problems = Problems::default();
        for found in table.columns.iter().filter(is_unfilled) {
            let problem = plan.incompatible(
                &found.name,
                "it is not replicated, but is NOT NULL and has no default",
            );
            let definition = found.definition.clone().unwrap_or_default().changed(None, true);
            let sql = alter(format!("MODIFY {} {definition};", identifier(&found.name)));
            problems.push(
                problem
                    .fix("Replicate the column, or give it a default.")
                    .or_sql(Side::Target, sql),
            );
        }

        let mut clauses =
            Vec::from_iter(dropped.iter().map(|name| format!("DROP COLUMN {}", identifier(name))));
        for (Column { name, .. }, place) in plan.written().iter().zip(places) {
            let old =
                place.as_ref().filter(|place| place.name.to_lowercase() != name.to_lowercase());
            clauses.extend(old.map(|old| {
                format!("RENAME COLUMN {} TO {}", identifier(old.name), identifier(name))
            }));
        }
        let alterations =
            clauses.into_iter().map(|clause| Alteration::of_column([alter(clause)])).collect();
        let mut columns = Self { alterations, ..Self::default() };

        for (at, (place, wanted)) in places.iter().zip(mapping.declarations(plan)?).enumerate() {
            let column = &plan.written()[at];
            let Some((found, outdated)) =
                place.as_ref().and_then(|place| Some((table.column(place.name)?, place.outdated)))
            else {
                let add = alter(format!("ADD {} {wanted} NULL", identifier(&column.name)));
                if plan.lineage.is_none() {
                    let problem = plan.incompatible(&column.name, "the target lacks it");
                    problems.push(problem.or_sql(Side::Target, format!("{add};")));
                }
                columns.alterations.push(Alteration::of_column([add]));
                columns.held.push(column.clone());
                continue;
            };
            let unique =
                at < plan.key_width || unique_keys.iter().any(|key| key.columns.contains(&at));
            let (pairing, held) =
                (Pairing { plan, at, found, unique }, value_type(&found.declaration));
            problems.note(pairing.check_attributes(&wanted));
            match pairing.check_type(&wanted, &mapping.exact_collation()) {
                Ok(limits) if !(outdated && plan.created()) => columns.limits.push(limits),
                Err(problem) if !outdated => problems.push(problem),
                fits => columns
                    .alterations
                    .push(Alteration { optional: fits.is_ok(), ..pairing.retype(&wanted) }),
            }
            columns
                .needed
                .extend((unique || !found.nullable || found.changes_itself).then_some(at));
            columns.generated.extend(found.generated.then_some(at));
            columns.defaulted.extend(found.has_default.then_some(at));
            columns.auto_increment = columns.auto_increment.or(found.is_counter.then_some(at));
            let kind = travels_as(column, &held);
            columns.held.push(Column::held(&found.name, held, kind, found.collation.clone()));
        }
        problems.or(columns)
    }
}

impl Pairing<'_> {
    fn definition(&self) -> Definition {
        self.found.definition.clone().unwrap_or_default()
    }

    /// `to` is `None` to keep the type.
    fn modify(&self, definition: &Definition, to: Option<&Declaration>, nullable: bool) -> String {
        let (table, name) =
            (qualified(&self.plan.target), identifier(&self.plan.written()[self.at].name));
        let text = to.map(Declaration::to_string).unwrap_or_default();
        format!(
            "ALTER TABLE {table} MODIFY {name} {}",
            definition.changed(to.map(|to| (&to.held, &*text)), nullable)
        )
    }

    fn or_modify(&self, problem: Problem, to: Option<&Declaration>, nullable: bool) -> Problem {
        problem.or_sql(Side::Target, self.modify(&self.definition(), to, nullable) + ";")
    }

    /// The sweep rewrites whatever a conversion gets wrong, so a late resort is to keep no value. The
    /// column's other attributes go only if the new type cannot have them.
    fn retype(&self, wanted: &Declaration) -> Alteration {
        let (table, name) =
            (qualified(&self.plan.target), identifier(&self.plan.written()[self.at].name));
        let definitions = [self.definition(), self.definition().bare()];
        let mut plain =
            Vec::from(definitions.map(|one| self.modify(&one, Some(wanted), self.found.nullable)));
        plain.dedup();
        let emptied = plain.iter().filter(|_| self.found.nullable);
        let emptied = Vec::from_iter(
            emptied.map(|plain| format!("UPDATE {table} SET {name} = NULL; {plain}")),
        );
        Alteration::of_column([plain, emptied].concat())
    }

    fn check_attributes(&self, wanted: &Declaration) -> Result<()> {
        let Self { plan, at, found, .. } = *self;
        let refuse = |detail| plan.incompatible(&found.name, detail);
        let gets_null = !found.nullable && (plan.written()[at].nullable || plan.sets_null(at));
        if found.generated && (!plan.written()[at].generated || at < plan.key_width) {
            Err(refuse("the target generates it, and it is in the key or the source does not")
                .fix("Leave it out with excludeColumns, or make it an ordinary column."))
        } else if at < plan.key_width && found.nullable {
            Err(self.or_modify(
                refuse("it is part of the key, and may be NULL"),
                Some(wanted),
                false,
            ))
        } else if gets_null && found.is_counter {
            Err(refuse("it is AUTO_INCREMENT, so it would store a value of its own for NULL"))
        } else if !found.nullable && plan.is_nullified(at) {
            let problem =
                refuse("its mask is Nullify, and it is NOT NULL").fix("Choose another mask.");
            Err(self.or_modify(problem, None, true))
        } else if gets_null && found.declaration.starts_with("timestamp") {
            Err(self.or_modify(refuse("it would store a value of its own for NULL"), None, true))
        } else {
            Ok(())
        }
    }

    /// Why the column does not hold the source's values.
    fn misfit(
        &self,
        declared: Option<&Declaration>,
        wanted: &Declaration,
        exact: &Name,
    ) -> Problem {
        let Self { plan, at, found, unique } = *self;
        let nullable = found.nullable && at >= plan.key_width;
        if let Some(Declaration { held, collation: Some(collation) }) = declared {
            let recoded = Declaration { held: held.clone(), collation: Some(exact.clone()) };
            if admission(plan, at, &recoded, unique).is_some() {
                let detail =
                    format!("its character set {} lacks some characters", collation.schema);
                return self.or_modify(
                    plan.incompatible(&found.name, &detail),
                    Some(&recoded),
                    nullable,
                );
            }
        }
        let admits =
            |plan: &Plan| declared.is_some_and(|to| admission(plan, at, to, unique).is_some());
        let problem = plan.too_narrow(at, &found.declaration, admits);
        let is_indexable = !["text", "blob"].iter().any(|large| wanted.held.name.ends_with(large));
        match unique && !is_indexable {
            true => problem.fix("Make it a VARCHAR or a VARBINARY, or drop its unique key."),
            false => self.or_modify(problem, Some(wanted), nullable),
        }
    }

    fn check_type(&self, wanted: &Declaration, exact: &Name) -> Result<Vec<Limit>> {
        let Self { plan, at, found, unique } = *self;
        let column = &plan.written()[at];
        let nullable = found.nullable && at >= plan.key_width;
        let declared = Type::parse(&found.declaration)
            .map(|held| Declaration { held, collation: found.collation.clone() });
        if plan.chosen_type(at).is_some() && declared.as_ref().is_none_or(|d| d.held != wanted.held)
        {
            let detail = format!("it is {}, and the spec says {}", found.declaration, wanted.held);
            let problem = plan
                .incompatible(&found.name, &detail)
                .fix("Correct the type in tables[].columns.");
            return Err(self.or_modify(problem, Some(wanted), nullable));
        }
        let limits = declared.as_ref().and_then(|declared| admission(plan, at, declared, unique));
        let (Some(limits), Some(declared)) = (limits, &declared) else {
            return Err(self.misfit(declared.as_ref(), wanted, exact));
        };
        let keeps_apart = found.collation.is_none()
            || found.collation == column.collation
            || found.collation.as_ref() == Some(exact)
            || column.kind == Kind::Uuid
            || plan.mask(at).is_some();
        if unique && !keeps_apart {
            let exact = Declaration { held: declared.held.clone(), collation: Some(exact.clone()) };
            let sql = self.modify(&self.definition(), Some(&exact), nullable) + ";";
            let problem =
                plan.incompatible(&found.name, "its collation makes distinct values equal");
            return Err(problem.or_risky_sql(
                Side::Target,
                "comparisons with the column then become exact",
                sql,
            ));
        }
        Ok(limits)
    }
}
