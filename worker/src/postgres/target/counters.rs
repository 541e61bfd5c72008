//! At a cutover, makes the target's sequences go on where the source's left off.

use penstock_crds::{Problem, Reason};

use crate::engine::Counter;
use crate::model::{
    Generator, Kind, Method, Mirror, Name, Plan, Result, Sequence, Side, TargetTable,
};
use crate::postgres::catalog::{self, Attribute, Relation, Table};
use crate::postgres::connect::Session;
use crate::postgres::error::explain;
use crate::postgres::sequences::{self, ColumnDefault};
use crate::postgres::sql::{identifier, join, literal, qualified};

/// A default that calls a sequence needs a privilege of its own, and so does `currval`.
const INSERTERS: &str = "SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
                         FROM pg_class, aclexplode(relacl) WHERE oid = $1 AND privilege_type = 'INSERT'";

/// Whether a table that the pipeline created can be given this generator.
pub fn can_add(plan: &Plan, table: Option<&TargetTable>, generator: &Generator) -> bool {
    let columns = table.map_or(plan.written(), |table| &table.columns);
    generator.plain_sequence().is_some() && columns[generator.at].kind.is_exact_number()
}

/// The column that a cutover has to give this generator, if any.
fn lacking<'t>(
    mirror: &Mirror,
    table: &'t Relation,
    generator: &Generator,
) -> Option<&'t Attribute> {
    let Mirror { plan, target } = mirror;
    let column = table.attribute(&target.columns[generator.at].name)?;
    (plan.created() && !column.has_default && can_add(plan, Some(target), generator))
        .then_some(column)
}

fn check_owned(user: &str, plan: &Plan, table: &Relation) -> Result<()> {
    if table.owned {
        return Ok(());
    }
    let (name, user) = (qualified(&plan.target), identifier(user));
    let detail = format!("a cutover gives it a sequence, and user {user} does not own it");
    Err(Reason::MissingPrivilege
        .at(plan.target_table(), detail)
        .fix("Give its id column an identity or a default yourself.")
        .or_risky_sql(
            Side::Target,
            "the table then changes hands until you give it back",
            format!("ALTER TABLE {name} OWNER TO {user};"),
        ))
}

pub async fn missing_privileges(
    session: &Session,
    user: &str,
    mirror: &Mirror,
    generators: &[Generator],
) -> Result<Vec<Problem>> {
    let (Mirror { plan, target }, mut problems) = (mirror, Vec::new());
    if !generators.is_empty()
        && let Some(Table { relation, .. }) =
            catalog::tables(session, &[&plan.target]).await?.pop().flatten()
        && generators.iter().any(|generator| lacking(mirror, &relation, generator).is_some())
    {
        problems.extend(check_owned(user, plan, &relation).err());
    }
    for ColumnDefault { column, sequence, .. } in sequences::defaults(session, &[target.id]).await?
    {
        if let Some(sequence) = sequence.filter(|_| plan.position(&column).is_some()) {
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
        if let (Some(Table { relation, .. }), Some(sequence), Some(next)) =
            (&found, generator.plain_sequence(), next)
            && let Some(column) = lacking(mirror, relation, generator)
        {
            check_owned(user, plan, relation)?;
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
    let is_identity = !sequence.is_shared && column.not_null && is_integer;
    let (own, owner) = match sequence.is_shared {
        true => (shared_name(session, plan, &sequence.name, home).await?, String::new()),
        false => {
            (own_name(session, plan, target.id, column).await?, format!("OWNED BY {table}.{name}"))
        }
    };
    let own = qualified(&own);
    let create = match is_identity {
        true => {
            format!("{alter} ADD GENERATED BY DEFAULT AS IDENTITY (SEQUENCE NAME {own} {options})")
        }
        false => format!(
            "CREATE SEQUENCE IF NOT EXISTS {own} {options} {owner}; {alter} SET DEFAULT nextval({})",
            literal(&own)
        ),
    };
    let inserters = session.rows(INSERTERS, &[&target.id]).await?;
    let grant = |role: &tokio_postgres::Row| {
        format!("GRANT USAGE ON SEQUENCE {own} TO {}", role.get::<_, &str>(0))
    };
    Ok(format!("{create}; {}", join(inserters.iter().map(grant), "; ")))
}

/// The name that `serial` would give, which applications spell out, unless it is too long or taken.
async fn own_name(session: &Session, plan: &Plan, table: u32, column: &Attribute) -> Result<Name> {
    let usual = Name::new(&plan.target.schema, format!("{}_{}_seq", plan.target.name, column.name));
    let sql = "SELECT WHERE $1::text = $1::text::name::text AND to_regclass($2) IS NULL";
    let is_free = !session.rows(sql, &[&usual.name, &qualified(&usual)]).await?.is_empty();
    Ok(if is_free {
        usual
    } else {
        Name::new(usual.schema, format!("seq_{table}_{}", column.number))
    })
}

/// One name for all the tables that share the sequence, whichever schemas they are in.
async fn shared_name(session: &Session, plan: &Plan, sequence: &Name, home: &str) -> Result<Name> {
    let sql = "SELECT FROM pg_namespace WHERE nspname = $1 AND has_schema_privilege(oid, 'CREATE')";
    let keeps_schema = plan.target.schema == plan.source.name.schema
        && !session.rows(sql, &[&sequence.schema]).await?.is_empty();
    Ok(Name::new(if keeps_schema { &sequence.schema } else { home }, &sequence.name))
}
