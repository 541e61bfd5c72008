//! Checks that a view's table is the pipeline's to write.

use penstock_crds::{Problem, Reason};

use super::records::Record;
use super::view::object;
use crate::model::{Claims, Name, Result, Side};
use crate::postgres::connect::Session;
use crate::postgres::sql::{MAX_NAME_BYTES, identifier, qualified};

const EXISTING: &str = "
    SELECT c.oid, c.oid IS NOT NULL AS is_there, relkind = 'r' AND relpersistence = 'p' AS is_ordinary, pg_has_role(relowner, 'USAGE') AS is_owned,
           coalesce(has_schema_privilege(n.oid, 'CREATE'), has_database_privilege(current_database(), 'CREATE')) AS may_create,
           n.oid IS NOT NULL AS has_schema, current_user::text
    FROM (SELECT) AS one LEFT JOIN pg_namespace n ON nspname = $1::text LEFT JOIN pg_class c ON relnamespace = n.oid AND relname = $2::text";

pub async fn find_obstacle(
    session: &Session,
    view: &Name,
    pipeline: &str,
    record: Option<&Record>,
    claims: &Claims,
) -> Result<Option<Problem>> {
    let refuse = |reason: Reason, detail: &str| {
        Ok(Some(reason.at(object(view), detail).fix("Give the view another name.")))
    };
    if view.name.len().max(view.schema.len()) > MAX_NAME_BYTES {
        return refuse(
            Reason::InvalidSpec,
            &format!("the target allows a table or schema name at most {MAX_NAME_BYTES} bytes"),
        );
    }
    let other = record
        .map(|record| record.pipeline.as_str())
        .filter(|owner| *owner != pipeline)
        .or(claims.rival(pipeline, &view.to_string(), None));
    if let Some(other) = other {
        return refuse(
            Reason::TargetConflict,
            &format!("pipeline {other} writes to a table of this name"),
        );
    }
    let table = session.row(EXISTING, &[&view.schema, &view.name]).await?;
    let (user, schema) = (identifier(table.get("current_user")), identifier(&view.schema));
    let lacks = |detail: String, sql: String| {
        Ok(Some(Reason::MissingPrivilege.at(object(view), detail).fix_sql(Side::Target, sql)))
    };
    if !table.get::<_, bool>("is_there") {
        return match (table.get("may_create"), table.get("has_schema")) {
            (true, _) => Ok(None),
            (false, true) => lacks(
                format!("user {user} may not create tables in schema {schema}"),
                format!("GRANT USAGE, CREATE ON SCHEMA {schema} TO {user};"),
            ),
            (false, false) => lacks(
                format!("user {user} may not create schema {schema}"),
                format!("CREATE SCHEMA {schema} AUTHORIZATION {user};"),
            ),
        };
    }
    if !table.get::<_, bool>("is_ordinary") {
        return refuse(
            Reason::TargetIncompatible,
            "the target has something of this name that is not an ordinary table",
        );
    }
    if !table.get::<_, bool>("is_owned") {
        return lacks(
            format!("user {user} does not own the view's table"),
            format!("ALTER TABLE {} OWNER TO {user};", qualified(view)),
        );
    }
    let is_own = record.is_some_and(|record| record.covers(table.get("oid")));
    if !is_own && session.once(&format!("SELECT EXISTS (TABLE {})", qualified(view))).await?.get(0)
    {
        let problem = Reason::TargetNotEmpty.at(
            object(view),
            "a table of this name already has rows, and the pipeline has no record of owning it",
        );
        return Ok(Some(problem.fix("Empty or drop the table, or give the view another name.")));
    }
    Ok(None)
}
