//! Questions about a source's tables. None of these methods changes anything.

use std::rc::Rc;
use std::time::Duration;

use crate::connector::database::{Database, Findings};
use crate::model::objects::TableSchema;
use crate::model::{
    CodeObject, Column, Encoding, Filter, Generator, Inventory, Links, Name, Plan, Result, Row,
    Scope, Sequence, SourceTable, ValueType,
};

/// `capture` is the name of the pipeline's [`Capture`](super::Capture), once it has one.
pub trait SourceCatalog: Database {
    /// The same as [`SourceTable::dialect`] of its tables.
    const DIALECT: &str;

    /// The source's own type for text of up to `chars` characters.
    fn text_type(chars: u32) -> ValueType;

    /// The schema of a table whose name has none.
    fn default_schema(&self) -> &str;

    /// Checks the server's settings and the user's privileges.
    async fn check_server(&self, capture: Option<&str>) -> Result<Findings>;

    /// Lists the tables that a wildcard can match, in one schema or in all.
    async fn list_tables(&self, schema: Option<&str>) -> Result<Vec<Name>>;

    /// Describes each table, or says why it cannot be replicated safely.
    async fn describe_tables(
        &self,
        names: &[&Name],
        capture: Option<&str>,
    ) -> Result<Vec<Result<SourceTable>>>;

    /// Returns the table's data file, if the rows are stored in another order than that of the key, and a
    /// reader can walk that file instead.
    async fn scattered_file(&self, _: &SourceTable) -> Result<Option<u32>> {
        Ok(None)
    }

    /// Lists all that the database contains. Where each schema is a database, it lists only `schemas`.
    async fn inventory(&self, schemas: &[&str]) -> Result<Inventory>;

    /// Describes each table's defaults, indexes and constraints. A table that is locked or hidden has a problem instead.
    async fn describe_objects(
        &self,
        tables: &[&SourceTable],
    ) -> Result<Vec<Result<Rc<TableSchema>>>>;

    /// Lists the views, routines, triggers and grants in these schemas.
    async fn list_code(&self, schemas: &[&str]) -> Result<Vec<CodeObject>>;

    /// Reads the links of the other pipelines that write to any of these tables.
    async fn read_links(&self, tables: &[&Name]) -> Result<Vec<Links>>;
}

/// The source evaluates every `where` filter and every expression. The worker has no evaluator of its own.
pub trait FilterEvaluator {
    /// Accepts a filter only if its result depends on the row alone.
    async fn validate_filter(&self, table: &SourceTable, text: &str) -> Result<Filter>;

    /// Returns whether each input passes the plan's filter. An input has the filter's columns, in
    /// the filter's order.
    async fn evaluate_filter(
        &self,
        plan: &Plan,
        encoding: Encoding,
        inputs: &[Row],
    ) -> Result<Vec<bool>>;
}

/// Writes and checks the SQL that a spec asks for in other ways than with `where`.
pub trait SourceSql {
    /// The condition that a row is in the scope.
    fn in_scope(scope: &Scope) -> String;

    fn is_not_null(column: &str) -> String;

    /// The condition that a date or a timestamp is no older than `age`.
    fn is_recent(column: &str, age: Duration) -> String;

    /// Whether two texts are equal only if their bytes are, under any built-in collation.
    const COMPARES_TEXT_EXACTLY: bool;

    /// The expression that looks up the column `wanted` in the parent of one of `child`'s rows. Each pair is a
    /// referring column and the parent's column that it refers to.
    fn look_up_parent(
        child: &SourceTable,
        parent: &SourceTable,
        pairs: &[(&Column, &Column)],
        wanted: &Column,
    ) -> String;

    /// Describes the result of an expression as a column called `name`. The text has passed as part of a filter.
    async fn describe_expression(
        &self,
        table: &SourceTable,
        name: &str,
        text: &str,
    ) -> Result<Column>;
}

/// How the source gives ids to new rows, which a cutover carries over to the target.
pub trait SourceSequences {
    /// Returns, for each plan, the id generators of its replicated columns.
    async fn id_generators(&self, plans: &[&Plan]) -> Result<Vec<Vec<Generator>>>;

    /// Describes a sequence that the inventory lists.
    async fn describe_sequence(&self, name: &Name) -> Result<Sequence>;

    /// Returns the first value that the sequence has not given out.
    async fn next_value(&self, sequence: &Sequence) -> Result<i128>;
}
