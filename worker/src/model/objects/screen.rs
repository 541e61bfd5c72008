//! Picks the source's objects that still hold for what the pipeline writes, and has a target render them.

use std::rc::Rc;

use penstock_crds::Mask;
use penstock_crds::state::ObjectKind;

use super::ddl::{LeftOut, Rendered, Translation};
use super::object::{Detail, ForeignKey, Meaning, SchemaObject, TableSchema};
use crate::model::plan::Plan;

impl Plan {
    /// Returns the source's objects as `render` gives them, in the order in which they are added.
    pub fn translate(&self, mut render: impl FnMut(&SchemaObject) -> Rendered) -> Translation {
        let mut translation = Translation::default();
        let mut objects = Vec::from_iter(self.schema.iter().flat_map(|schema| &schema.objects));
        objects.sort_by_key(|object| object.kind());
        for object in objects.into_iter().filter(|object| !self.goes_without_saying(object)) {
            match self.screen(object).and_then(|()| render(object)) {
                Ok(Some(ddl)) => {
                    // Several columns may have the same domain.
                    if !translation.wanted.iter().any(|other| other.is(ddl.kind(), &ddl.name)) {
                        translation.wanted.push(ddl);
                    }
                }
                Ok(None) => {}
                Err(cause) => translation.left_out.push(LeftOut { object: object.clone(), cause }),
            }
        }
        translation
    }

    /// The source's object of this kind that belongs to a column, if it holds on the target.
    pub fn attribute(&self, kind: ObjectKind, column: usize) -> Option<&SchemaObject> {
        self.schema
            .as_ref()?
            .find(kind, &self.written()[column].name)
            .filter(|object| self.holds(object))
    }

    /// Whether the object is still true of the rows that reach the target.
    pub fn holds(&self, object: &SchemaObject) -> bool {
        self.screen(object).is_ok()
    }

    /// What to choose a complete table's column type by. A key keeps the type that formats its values
    /// as the source does.
    pub fn meaning(&self, column: usize) -> Option<&Meaning> {
        let schema = self.schema.as_ref().filter(|_| self.may_choose_type(column))?;
        schema.meanings.get(&self.written()[column].name)
    }

    pub fn may_choose_type(&self, column: usize) -> bool {
        self.is_complete
            && column >= self.key_width
            && self.chosen_type(column).is_none()
            && !self.replaces_values(column)
    }

    /// The source's index that the target table's primary key stands for.
    pub fn key_index(&self) -> Option<&SchemaObject> {
        let key = Vec::from_iter(self.written_key().iter().map(|column| column.name.as_str()));
        let indexes = self.schema.as_ref()?.indexes().filter(|(_, index)| index.is_key_on(&key));
        indexes.max_by_key(|(_, index)| index.is_primary).map(|(object, _)| object)
    }

    /// Gives the plan its source table's objects, under the names that the columns have on the target.
    pub fn set_schema(&mut self, schema: Rc<TableSchema>) {
        if self.settings.iter().all(|setting| setting.target.is_none()) {
            self.schema = Some(schema);
            return;
        }
        let new_name = |name: &str| match self.source_position(name) {
            Some(column) => self.settings[column].target.clone(),
            // A column that is left out must not pass for the one that has taken its name.
            None => self
                .position(name)
                .and(self.source.column(name))
                .map(|_| format!("{name} (left out)")),
        };
        self.schema = Some(schema.renamed(&new_name).into());
    }

    /// If every row that a foreign key refers to reaches the target, returns the parent's plan, and the names
    /// that the referenced columns have on the target.
    pub fn parent_of<'p>(
        &self,
        object: &SchemaObject,
        key: &ForeignKey,
        plans: &[&'p Plan],
    ) -> Result<(&'p Plan, Vec<String>), String> {
        let name = &key.parent;
        let followed = self.follows(&object.name).map(|reference| &reference.parent.id);
        let has_every_parent = |plan: &Plan| !plan.is_restricted() || Some(&plan.id) == followed;
        let mirrors = plans.iter().filter(|plan| plan.source.name == *name && !plan.is_history());
        let Some(parent) = mirrors.min_by_key(|plan| !has_every_parent(plan)) else {
            return Err(format!("it refers to {name}, which is not replicated"));
        };
        if !has_every_parent(parent) {
            return Err(format!("the filter of {name} may leave out rows that it refers to"));
        }
        let mut referenced = Vec::new();
        for column in &key.referenced {
            let Some(position) =
                parent.source_position(column).filter(|&position| parent.is_faithful(position))
            else {
                return Err(format!(
                    "it refers to column {column} of {name}, which is not replicated unchanged"
                ));
            };
            referenced.push(parent.written()[position].name.as_str());
        }
        let mut indexes = parent.schema.iter().flat_map(|schema| schema.indexes());
        if !indexes.any(|(_, index)| index.is_key_on(&referenced)) {
            return Err(format!("the columns of {name} that it refers to are not a unique key"));
        }
        Ok((parent, referenced.into_iter().map(String::from).collect()))
    }

    /// Whether the key provides the object already, or its column is left out and takes the object along.
    fn goes_without_saying(&self, object: &SchemaObject) -> bool {
        if !object.is_attribute() {
            return self.key_index() == Some(object);
        }
        match self.position(&object.columns[0]) {
            None => true,
            Some(column) => {
                column < self.key_width
                    && object.detail == Detail::NotNull
                    && object.domain.is_none()
            }
        }
    }

    fn screen(&self, object: &SchemaObject) -> Result<(), String> {
        let kind = object.kind();
        for name in &object.columns {
            let Some(column) = self.position(name) else {
                return Err(format!("it uses column {name}, which is not replicated"));
            };
            // A mask turns NULL into NULL, and only Nullify does that to any other value.
            let is_computed = self.carried[column].expression.is_some();
            let stays_unique =
                !is_computed && matches!(self.mask(column), Some(Mask::Email | Mask::Scramble));
            let survives = match &object.detail {
                Detail::Comment => true,
                Detail::NotNull => !self.is_nullified(column) && !is_computed,
                Detail::Index(index) => {
                    (!index.is_unique || stays_unique) && index.whole_columns().is_some()
                }
                _ => false,
            };
            if self.replaces_values(column) && !survives {
                let how = if is_computed { "replaced by an expression" } else { "masked" };
                return Err(format!("column {name} is {how}"));
            }
            let refuses_null = [ObjectKind::NotNull, ObjectKind::Check, ObjectKind::Generated];
            if self.sets_null(column) && refuses_null.contains(&kind) {
                return Err(format!("onInvalid may set column {name} to NULL"));
            }
        }
        Ok(())
    }

    fn is_faithful(&self, column: usize) -> bool {
        !self.replaces_values(column) && !self.sets_null(column)
    }
}
