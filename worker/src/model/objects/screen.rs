//! Picks the source's objects that still hold for what the pipeline writes, and has a target render them.

use penstock_crds::state::ObjectKind;

use super::ddl::{LeftOut, Rendered, Translation};
use super::object::{Detail, ForeignKey, Meaning, SchemaObject};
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
            .find(kind, &self.carried[column].name)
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
        schema.meanings.get(&self.carried[column].name)
    }

    pub fn may_choose_type(&self, column: usize) -> bool {
        self.is_complete
            && column >= self.key_width
            && self.chosen_type(column).is_none()
            && self.mask(column).is_none()
    }

    /// The source's index that the target table's primary key stands for.
    pub fn key_index(&self) -> Option<&SchemaObject> {
        let key = Vec::from_iter(self.key().iter().map(|column| column.name.as_str()));
        let indexes = self.schema.as_ref()?.indexes().filter(|(_, index)| index.is_key_on(&key));
        indexes.max_by_key(|(_, index)| index.is_primary).map(|(object, _)| object)
    }

    /// Returns the plan of a foreign key's parent, if every row that the key refers to reaches the target.
    pub fn parent_of<'p>(&self, key: &ForeignKey, plans: &[&'p Plan]) -> Result<&'p Plan, String> {
        let name = &key.parent;
        let mirrors = plans.iter().filter(|plan| plan.source.name == *name && !plan.is_history());
        let Some(parent) = mirrors.min_by_key(|plan| plan.filter.is_some()) else {
            return Err(format!("it refers to {name}, which is not replicated"));
        };
        if parent.filter.is_some() {
            return Err(format!("the filter of {name} may leave out rows that it refers to"));
        }
        for column in &key.referenced {
            if !parent.position(column).is_some_and(|position| parent.is_faithful(position)) {
                return Err(format!(
                    "it refers to column {column} of {name}, which is not replicated unchanged"
                ));
            }
        }
        let referenced = Vec::from_iter(key.referenced.iter().map(String::as_str));
        let mut indexes = parent.schema.iter().flat_map(|schema| schema.indexes());
        if !indexes.any(|(_, index)| index.is_key_on(&referenced)) {
            return Err(format!("the columns of {name} that it refers to are not a unique key"));
        }
        Ok(parent)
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
            let survives_mask = match &object.detail {
                Detail::Comment => true,
                Detail::NotNull => !self.is_nullified(column),
                Detail::Index(index) => !index.is_unique && index.whole_columns().is_some(),
                _ => false,
            };
            if self.mask(column).is_some() && !survives_mask {
                return Err(format!("column {name} is masked"));
            }
            let refuses_null = [ObjectKind::NotNull, ObjectKind::Check, ObjectKind::Generated];
            if self.sets_null(column) && refuses_null.contains(&kind) {
                return Err(format!("onInvalid may set column {name} to NULL"));
            }
        }
        Ok(())
    }

    fn is_faithful(&self, column: usize) -> bool {
        self.mask(column).is_none() && !self.sets_null(column)
    }
}
