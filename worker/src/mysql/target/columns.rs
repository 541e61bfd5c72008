//! Whether an existing table's columns can take a plan's, as they are or once they are altered.

use std::fmt::Display;

use super::mapping::{Declaration, Mapping, admission, travels_as};
use crate::model::{Alteration, Column, Kind, Limit, Name, Place, Plan, Result, UniqueKey};
use crate::mysql::catalog::{Attribute, Table};
use crate::mysql::sql::{identifier, qualified};
use crate::mysql::types::{Type, value_type};

#[derive(Default)]
pub struct Columns {
    pub held: Vec<Column>,
    pub limits: Vec<Vec<Limit>>,
    /// Those that an upsert cannot leave out.
    pub needed: Vec<usize>,
    pub generated: Vec<usize>,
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
    ) -> Result<Self> {
        let alter = |clause: String| format!("ALTER TABLE {} {clause}", qualified(&plan.target));
        let is_unfilled = |found: &&Attribute| {
            !found.optional
                && !dropped.contains(&&*found.name)
                && places.iter().flatten().all(|place| place.name != found.name)
        };
        if let Some(Attribute { name, declaration, .. }) = table.columns.iter().find(is_unfilled) {
            let fix = alter(format!("MODIFY {} {declaration} NULL;", identifier(name)));
            return Err(plan.incompatible(
                name,
                "it is not replicated, but is NOT NULL and has no default",
                fix,
            ));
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
                    return Err(plan.incompatible(
                        &column.name,
                        "the target lacks it",
                        format!("{add};"),
                    ));
                }
                columns.alterations.push(Alteration::of_column([add]));
                columns.held.push(column.clone());
                continue;
            };
            let unique =
                at < plan.key_width || unique_keys.iter().any(|key| key.columns.contains(&at));
            let (pairing, held) =
                (Pairing { plan, at, found, unique }, value_type(&found.declaration));
            pairing.check_attributes(&wanted)?;
            match pairing.check_type(&wanted, &mapping.exact_collation()) {
                Ok(limits) if !(outdated && plan.created()) => columns.limits.push(limits),
                Err(problem) if !outdated => return Err(problem),
                fits => columns
                    .alterations
                    .push(Alteration { optional: fits.is_ok(), ..pairing.retype(&wanted) }),
            }
            columns
                .needed
                .extend((unique || !found.nullable || found.changes_itself).then_some(at));
            columns.generated.extend(found.generated.then_some(at));
            let kind = travels_as(column, &held);
            columns.held.push(Column::held(&found.name, held, kind, found.collation.clone()));
        }
        Ok(columns)
    }
}

impl Pairing<'_> {
    fn modify(&self, to: &dyn Display, nullable: bool) -> String {
        let (table, name) =
            (qualified(&self.plan.target), identifier(&self.plan.written()[self.at].name));
        let attributes = match (nullable, self.found.is_counter) {
            (true, _) => "NULL",
            (false, false) => "NOT NULL",
            (false, true) => "NOT NULL AUTO_INCREMENT",
        };
        format!("ALTER TABLE {table} MODIFY {name} {to} {attributes}")
    }

    fn refuse<T>(&self, detail: &str, fix: String) -> Result<T> {
        Err(self.plan.incompatible(&self.found.name, detail, fix))
    }

    /// The sweep rewrites whatever a conversion gets wrong, so the last resort is to keep no value.
    fn retype(&self, wanted: &Declaration) -> Alteration {
        let (table, name) =
            (qualified(&self.plan.target), identifier(&self.plan.written()[self.at].name));
        let plain = self.modify(wanted, self.found.nullable);
        let emptied =
            self.found.nullable.then(|| format!("UPDATE {table} SET {name} = NULL; {plain}"));
        Alteration::of_column([plain].into_iter().chain(emptied))
    }

    fn check_attributes(&self, wanted: &Declaration) -> Result<()> {
        let Self { plan, at, found, .. } = *self;
        let invents =
            !found.nullable && (found.is_counter || found.declaration.starts_with("timestamp"));
        if found.generated && (!plan.written()[at].generated || at < plan.key_width) {
            let fix = "Leave it out with excludeColumns, or make it an ordinary column.";
            self.refuse(
                "the target generates it, and it is in the key or the source does not",
                fix.into(),
            )
        } else if at < plan.key_width && found.nullable {
            self.refuse("it is part of the key, and may be NULL", self.modify(wanted, false) + ";")
        } else if !found.nullable && plan.is_nullified(at) {
            self.refuse(
                "its mask is Nullify, and it is NOT NULL",
                self.modify(&found.declaration, true) + ";",
            )
        } else if invents && (plan.written()[at].nullable || plan.sets_null(at)) {
            self.refuse(
                "it would store a value of its own for NULL",
                self.modify(&found.declaration, true) + ";",
            )
        } else {
            Ok(())
        }
    }

    fn check_type(&self, wanted: &Declaration, exact: &Name) -> Result<Vec<Limit>> {
        let Self { plan, at, found, unique } = *self;
        let (column, modify) =
            (&plan.written()[at], |to: &dyn Display| self.modify(to, found.nullable) + ";");
        let declared = Type::parse(&found.declaration)
            .map(|held| Declaration { held, collation: found.collation.clone() });
        let keeps_apart = found.collation.is_none()
            || found.collation == column.collation
            || found.collation.as_ref() == Some(exact)
            || column.kind == Kind::Uuid
            || plan.mask(at).is_some();
        match declared.as_ref().and_then(|declared| admission(plan, at, declared, unique)) {
            _ if plan.chosen_type(at).is_some()
                && declared.is_none_or(|d| d.held != wanted.held) =>
            {
                self.refuse(
                    &format!("it is {}, and the spec says {}", found.declaration, wanted.held),
                    modify(wanted),
                )
            }
            None => {
                let from = &column.value_type.declaration;
                self.refuse(
                    &format!("{} does not hold every {from} exactly", found.declaration),
                    modify(wanted),
                )
            }
            Some(_) if unique && !keeps_apart => self.refuse(
                "its collation makes distinct values equal",
                modify(&format_args!("{} COLLATE {}", found.declaration, exact.name)),
            ),
            Some(limits) => Ok(limits),
        }
    }
}
