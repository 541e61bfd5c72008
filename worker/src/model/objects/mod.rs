//! What a table has besides its columns and key: defaults, indexes, constraints and the like.
//!
//! 1. A source describes them as [`SchemaObject`]s, in the same terms for every database.
//! 2. `screen.rs` leaves out those that a filter, a mask or a missing column would break.
//! 3. A target renders the others as [`Ddl`]. From another engine, it carries an expression only if
//!    `expression.rs` knows that it means the same.
//! 4. `plan/objects.rs` compares that with what the target table has.

mod ddl;
mod expression;
mod names;
mod object;
mod renamed;
mod screen;

pub use ddl::{Ddl, Existing, LeftOut, Rendered, Timing, Translation};
pub use expression::{Dialect, Sort, UNTRANSLATED, translate};
pub use names::Names;
pub use object::{
    Collation, DefaultValue, Detail, Flavor, ForeignKey, Identity, Index, IndexPart, Meaning,
    Partition, SchemaObject, TableSchema,
};
pub use penstock_crds::state::ObjectKind;
