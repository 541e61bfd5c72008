//! The statements that find a logged table's rows by the values of some columns.

use super::select::{cells, text_of};
use crate::model::Name;
use crate::model::changelog::LoggedColumn;
use crate::postgres::sql::{identifier, is_own_row, join, literal, qualified};

/// Each statement has one parameter, an array with the text of a value for each compared column.
pub struct Lookup {
    pub table: Name,
    pub compared: Vec<LoggedColumn>,
    pub(super) normalise: String,
    pub(super) exists: String,
    pub(super) rows: String,
}

impl Lookup {
    pub fn new(table: Name, compared: Vec<LoggedColumn>, selected: &[LoggedColumn]) -> Self {
        let value = |(index, column): (usize, &LoggedColumn)| {
            format!("(($1::text[])[{}]::{})", index + 1, column.type_name)
        };
        let values = Vec::from_iter(compared.iter().enumerate().map(value));
        let pairs = || compared.iter().zip(&values);
        let conditions =
            pairs().map(|(column, value)| format!("t.{} = {value}", identifier(&column.name)));
        let source = format!(
            "FROM {} AS t WHERE {} AND {}",
            qualified(&table),
            is_own_row(&table),
            join(conditions.chain(["$1::text[] IS NOT NULL".into()]), " AND ")
        );
        Self {
            normalise: format!(
                "SELECT ARRAY[{}]::text[], has_table_privilege({}, 'SELECT') WHERE $1::text[] IS NOT NULL",
                join(pairs().map(|(column, value)| text_of(column, value)), ", "),
                literal(&qualified(&table))
            ),
            exists: format!("EXISTS (SELECT {source})"),
            rows: format!("SELECT {} {source}", cells(selected)),
            table,
            compared,
        }
    }
}
