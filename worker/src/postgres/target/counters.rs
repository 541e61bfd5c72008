//! At a cutover, makes the target's sequences go on where the source's left off.

use penstock_crds::Problem;

use crate::engine::Counter;
use crate::model::{
    Generator, Kind, Method, Mirror, Name, Plan, Result, Sequence, Side, TargetTable,
};
use crate::postgres::catalog::{self, Attribute};
use crate::postgres::connect::Session;
use crate::postgres::error::explain;
use crate::postgres::sequences::{self, ColumnDefault};
use crate::postgres::sql::{identifier, join, literal, qualified};

/// Unlike an identity, a default that calls a sequence needs a privilege of its own.
const INSERTERS: &str = "SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
                         FROM pg_class, aclexplode(relacl) WHERE oid = $1 AND privilege_type = 'INSERT'";

/// Whether a table that the pipeline created can be given this generator.
pub fn can_add(plan: &Plan, table: Option<&TargetTable>, generator: &Generator) -> bool {
    let columns = table.map_or(plan.written(), |table| &table.columns);
    generator.plain_sequence().is_some() && columns[generator.at].kind.is_exact_number()
}

pub async fn missing_privileges(
    session: &Session,
    user: &str,
    tables: &[&TargetTable],
) -> Result<Vec<Problem>> {
    let mut problems = Vec::new();
    for default in
        sequences::defaults(session, &Vec::from_iter(tables.iter().map(|table| table.id))).await?
    {
        let is_fed = |table: &&TargetTable| {
            table.id == default.table
                && table.columns.iter().any(|column| column.name == default.column)
        };
        if let Some(sequence) = default.sequence.as_ref().filter(|_| tables.iter().any(is_fed)) {
            problems.extend(
                sequences::check_privileges(session, (Side::Target, user), &sequence.name)
                    .await
                    .err(),
            );
        }
    }
    Ok(problems)
}

/// `home` is the schema of the control tables.
pub async fn advance(
    session: &Session,
    (user, home): (&str, &str),
    mirror: &Mirror,
    counters: &[Counter],
) -> Result<()> {
    let Mirror { plan, target } = mirror;
    let run = async |sql: String| {
        session
            .execute(&sql)
            .await
            .map_err(|error| explain(Side::Target, plan.target_table(), &error))
    };
    let found = catalog::tables(session, &[&plan.target]).await?.pop().flatten();
    for Counter { generator, next } in counters {
        let column = found
            .as_ref()
            .and_then(|found| found.relation.attribute(&target.columns[generator.at].name));
        if let (Some(column), Some(sequence), Some(next)) =
            (column, generator.plain_sequence(), next)
            && plan.created()
            && !column.has_default
            && can_add(plan, Some(target), generator)
        {
            let options = options(sequence, *next, target.columns[generator.at].kind);
            run(add(session, mirror, (column, sequence, home), &options).await?).await?;
        }
    }

    for ColumnDefault { column, method, sequence, .. } in
        sequences::defaults(session, &[target.id]).await?
    {
        let (Some(at), Some(own)) = (plan.position(&column), sequence) else { continue };
        let mut next = sequences::next_value(session, (Side::Target, user), &own).await?;
        for counter in counters.iter().filter(|counter| counter.generator.at == at) {
            let Some((theirs, given)) = counter.generator.sequence.as_ref().zip(counter.next)
            else {
                continue;
            };
            if own.cycles && theirs.cycles {
                next = given;
            } else if own.increment.signum() == theirs.increment.signum() {
                next = own.reach(next, given);
            }
        }
        if method == Method::NextValue && target.columns[at].kind.is_exact_number() && !own.cycles {
            let (step, furthest) = if own.increment > 0 { (1, "max") } else { (-1, "min") };
            let sql = format!(
                "SELECT trunc({furthest}({})::numeric)::text FROM {}",
                identifier(&column),
                qualified(&plan.target)
            );
            let held = session
                .once(&sql)
                .await?
                .get::<_, Option<&str>>(0)
                .and_then(|text| text.parse::<i128>().ok());
            next = held.map_or(next, |held| own.reach(next, held + step));
        }
        let (name, within) = (literal(&qualified(&own.name)), next.clamp(own.min, own.max));
        run(format!("SELECT setval({name}, {within}, {})", within != next)).await?;
    }
    Ok(())
}

/// Those of the source's sequence, within what the column holds.
fn options(sequence: &Sequence, next: i128, column: Kind) -> String {
    let (low, high) = match column {
        Kind::Integer { bits, .. } => (-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
        _ => (i64::MIN.into(), i64::MAX.into()),
    };
    let (min, max) = (sequence.min.max(low), sequence.max.min(high));
    let cycle = if sequence.cycles { "CYCLE" } else { "NO CYCLE" };
    format!(
        "INCREMENT {} MINVALUE {min} MAXVALUE {max} START {} {cycle}",
        sequence.increment,
        next.min(max).max(min)
    )
}

/// The statements that give a column a sequence like the source's.
async fn add(
    session: &Session,
    Mirror { plan, target }: &Mirror,
    (column, sequence, home): (&Attribute, &Sequence, &str),
    options: &str,
) -> Result<String> {
    let (table, name) = (qualified(&plan.target), identifier(&column.name));
    let alter = format!("ALTER TABLE {table} ALTER {name}");
    let is_integer = ["int2", "int4", "int8"].contains(&&*column.value_type.name.name);
    let (own, owner) = match sequence.is_shared {
        true => (shared_name(session, plan, &sequence.name, home).await?, String::new()),
        false if column.not_null && is_integer => {
            return Ok(format!("{alter} ADD GENERATED BY DEFAULT AS IDENTITY ({options})"));
        }
        false => {
            let own =
                Name::new(&plan.target.schema, format!("seq_{}_{}", target.id, column.number));
            (own, format!("OWNED BY {table}.{name}"))
        }
    };
    let (own, inserters) = (qualified(&own), session.rows(INSERTERS, &[&target.id]).await?);
    let grant = |role: &tokio_postgres::Row| {
        format!("GRANT USAGE ON SEQUENCE {own} TO {}", role.get::<_, &str>(0))
    };
    Ok(format!(
        "CREATE SEQUENCE IF NOT EXISTS {own} {options} {owner}; {alter} SET DEFAULT nextval({}); {}",
        literal(&own),
        join(inserters.iter().map(grant), "; ")
    ))
}

/// One name for all the tables that share the sequence, whichever schemas they are in.
async fn shared_name(session: &Session, plan: &Plan, sequence: &Name, home: &str) -> Result<Name> {
    let sql = "SELECT FROM pg_namespace WHERE nspname = $1 AND has_schema_privilege(oid, 'CREATE')";
    let keeps_schema = plan.target.schema == plan.source.name.schema
        && !session.rows(sql, &[&sequence.schema]).await?.is_empty();
    Ok(Name::new(if keeps_schema { &sequence.schema } else { home }, &sequence.name))
}
