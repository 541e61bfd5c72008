//! A shape with one client's values, and the topics by which changes find it.

use std::hash::{BuildHasher, Hash, Hasher};
use std::rc::Rc;
use std::sync::LazyLock;

use foldhash::fast::RandomState;

use super::shapes::{Selection, Shape};
use crate::model::{Cell, digest, put_json_string};

/// The rows of one selection that have the same values in the compared columns.
#[derive(Clone, PartialEq, Eq)]
pub struct Topic {
    /// It comes first, so that two topics are mostly told apart by it alone.
    hash: u64,
    text: Rc<[u8]>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The rows are sent to the client.
    Rows,
    /// One of the rows has to exist.
    Access,
}

impl Topic {
    /// Each of the `values` is JSON, which has no line break.
    pub fn new(
        shape: &Shape,
        role: Role,
        values: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
        let mut text = Vec::with_capacity(64);
        text.extend(shape.id.as_bytes());
        text.push(role as u8);
        for value in values {
            text.extend(value.as_ref());
            text.push(b'\n');
        }
        Self { hash: HASHER.hash_one(&text), text: text.into() }
    }
}

impl Hash for Topic {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

pub struct Subscription {
    pub shape: Rc<Shape>,
    pub rows: Bound,
    pub access: Option<Bound>,
}

/// A client's values for one selection.
pub struct Bound {
    /// As the database has normalised them.
    pub values: Box<[String]>,
    pub topic: Topic,
}

impl Bound {
    pub fn new(shape: &Shape, role: Role, selection: &Selection, values: Vec<String>) -> Self {
        Self { topic: Topic::new(shape, role, as_json(selection, &values)), values: values.into() }
    }

    /// A JSON object that the selected rows contain.
    pub fn as_object(&self, selection: &Selection) -> String {
        let mut object = vec![b'{'];
        for (index, (column, value)) in
            selection.lookup.compared.iter().zip(as_json(selection, &self.values)).enumerate()
        {
            if index > 0 {
                object.push(b',');
            }
            put_json_string(column.name.as_bytes(), &mut object);
            object.push(b':');
            object.extend(value);
        }
        object.push(b'}');
        String::from_utf8_lossy(&object).into()
    }
}

fn as_json(selection: &Selection, values: &[String]) -> impl Iterator<Item = Vec<u8>> {
    selection.lookup.compared.iter().zip(values).map(|(column, value)| {
        let mut json = Vec::new();
        column.put_json(Cell::Value(value.as_bytes()), &mut json);
        json
    })
}

impl Subscription {
    /// The required row's selection and values, if the shape requires one.
    pub fn requirement(&self) -> Option<(&Selection, &Bound)> {
        self.shape.requires.as_ref().zip(self.access.as_ref())
    }

    pub fn topics(&self) -> impl Iterator<Item = &Topic> {
        [Some(&self.rows), self.access.as_ref()].into_iter().flatten().map(|bound| &bound.topic)
    }
}

/// Differs for any other shapes or values, so that a resume id is good only for the stream that it came from.
pub fn fingerprint(subscriptions: &[Subscription]) -> String {
    let describe = |one: &Subscription| {
        (
            one.shape.id.clone(),
            one.rows.values.clone(),
            one.access.as_ref().map(|access| access.values.clone()),
        )
    };
    let mut described = Vec::from_iter(subscriptions.iter().map(describe));
    described.sort();
    digest(&described)
}
