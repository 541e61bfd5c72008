//! At a cutover, sets the target's sequences to continue where the source's stopped. A table that the
//! pipeline created is first given the sequences that it lacks.

use penstock_crds::{Problem, Reason};

use crate::connector::{Counter, FreeSequence};
use crate::model::{
    Generator, Kind, Method, Name, Plan, Result, Sequence, Side, Table, TargetTable,
};
use crate::postgres::catalog::{self, Attribute, Relation};
use crate::postgres::connect::Session;
use crate::postgres::error::explain;
use crate::postgres::sequences::{self, ColumnDefault};
use crate::postgres::sql::{identifier, join, literal, qualified};

/// Lists the roles that may insert into a table. They are granted USAGE on a new sequence, because a
/// default that calls `nextval` needs that privilege, and so does `currval`.
const INSERTERS: &str = "SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
                         FROM pg_class, aclexplode(relacl) WHERE oid = $1 AND privilege_type = 'INSERT'";

/// No application draws this many values between two statements.
const MAX_DRAWN_VALUES: i128 = 1_000_000;

/// Returns whether a table that the pipeline created can be given this id generator.
pub fn can_add(plan: &Plan, table: Option<&TargetTable>, generator: &Generator) -> bool {
    let columns = table.map_or(plan.written(), |table| &table.columns);
    generator.plain_sequence().is_some() && columns[generator.column].kind.is_exact_number()
}

/// Returns the target column to which a cutover has to add this id generator, if there is one.
fn column_lacking<'t>(
    table: &Table,
    relation: &'t Relation,
    generator: &Generator,
) -> Option<&'t Attribute> {
    let Table { plan, target, .. } = table;
    let column = relation.attribute(&target.columns[generator.column].name)?;
    (plan.created() && !column.has_default && can_add(plan, Some(target), generator))
        .then_some(column)
}

fn check_owned(user: &str, plan: &Plan, table: &Relation) -> Result<()> {
    if table.owned {
        return Ok(());
    }
    let name = qualified(&plan.target);
    let user = identifier(user);
    let detail = format!(
        "a cutover has to add a sequence to the table, and user {user} does not own the table"
    );
    Err(Reason::MissingPrivilege
        .at(plan.target_table(), detail)
        .fix("Give the table's id column an identity or a default yourself.")
        .or_risky_sql(
            Side::Target,
            "the table then has a new owner until you change it back",
            format!("ALTER TABLE {name} OWNER TO {user};"),
        ))
}

/// Returns the privileges that the user lacks for [`advance`], without changing anything.
pub async fn missing_privileges(
    session: &Session,
    user: &str,
    table: &Table,
    generators: &[Generator],
) -> Result<Vec<Problem>> {
    let Table { plan, target, .. } = table;
    let mut problems = Vec::new();
    if !generators.is_empty()
        && let Some(relation) = target_relation(session, plan).await?
        && generators.iter().any(|generator| column_lacking(table, &relation, generator).is_some())
        && let Err(problem) = check_owned(user, plan, &relation)
    {
        problems.push(problem);
    }
    for ColumnDefault { column, sequence, .. } in sequences::defaults(session, &[target.id]).await?
    {
        if let Some(sequence) = sequence
            && plan.position(&column).is_some()
            && let Err(problem) =
                sequences::check_privileges(session, Side::Target, user, &sequence.name).await
        {
            problems.push(problem);
        }
    }
    Ok(problems)
}

/// Adds the sequences that one target table lacks, and then advances all its sequences.
pub async fn advance(
    session: &Session,
    (user, control_schema): (&str, &str),
    table: &Table,
    counters: &[Counter],
) -> Result<()> {
    let Table { plan, target, .. } = table;
    if let Some(relation) = target_relation(session, plan).await? {
        for Counter { generator, next } in counters {
            if let Some(sequence) = generator.plain_sequence()
                && let Some(next) = *next
                && let Some(column) = column_lacking(table, &relation, generator)
            {
                check_owned(user, plan, &relation)?;
                let options =
                    sequence_options(sequence, next, target.columns[generator.column].kind);
                let sql = add_sequence(session, table, column, sequence, control_schema, &options)
                    .await?;
                execute(session, plan, &sql).await?;
            }
        }
    }
    for default in sequences::defaults(session, &[target.id]).await? {
        advance_sequence(session, user, table, &default, counters).await?;
    }
    Ok(())
}

/// Moves a column's sequence past the ids that the source has handed out and those in the table.
async fn advance_sequence(
    session: &Session,
    user: &str,
    table: &Table,
    default: &ColumnDefault,
    counters: &[Counter],
) -> Result<()> {
    let Table { plan, target, .. } = table;
    let Some(position) = plan.position(&default.column) else { return Ok(()) };
    let Some(sequence) = &default.sequence else { return Ok(()) };

    let present = sequences::next_value(session, Side::Target, user, sequence).await?;
    let mut next = present;
    for counter in counters.iter().filter(|counter| counter.generator.column == position) {
        let Some(source_sequence) = &counter.generator.sequence else { continue };
        let Some(source_next) = counter.next else { continue };
        if sequence.cycles && source_sequence.cycles && plan.scope().is_none() {
            next = source_next;
        } else if sequence.increment.signum() == source_sequence.increment.signum() {
            next = sequence.reach(next, source_next);
        }
    }
    // The application may have inserted ids of its own, beyond the source's sequence.
    if default.method == Method::NextValue
        && target.columns[position].kind.is_exact_number()
        && !sequence.cycles
        && let Some(unused) = first_unused_id(session, plan, &default.column, sequence).await?
    {
        next = sequence.reach(next, unused);
    }

    let steps = (next - present) / sequence.increment;
    if plan.scope().is_none() || steps > MAX_DRAWN_VALUES {
        return execute(session, plan, &set_next_value(sequence, next)).await;
    }
    // The application of a shared table goes on drawing values. It may be past `next` by now, and setval would
    // take the sequence back.
    let name = literal(&qualified(&sequence.name));
    execute(
        session,
        plan,
        &format!("SELECT count(nextval({name})) FROM generate_series(1, {steps})"),
    )
    .await
}

/// A value beyond the sequence's bounds leaves the sequence exhausted.
fn set_next_value(sequence: &Sequence, next: i128) -> String {
    let value = next.clamp(sequence.min, sequence.max);
    format!("SELECT setval({}, {value}, {})", literal(&qualified(&sequence.name)), value != next)
}

pub async fn advance_free(
    session: &Session,
    user: &str,
    free: &FreeSequence,
    may_create: bool,
) -> Result<()> {
    if may_create && sequences::find(session, &free.name).await?.is_none() {
        let clauses = sequences::clauses(&free.sequence);
        session.batch(&format!("CREATE SEQUENCE {} {clauses}", qualified(&free.name))).await?;
    }
    let Some(sequence) = sequences::find(session, &free.name).await? else { return Ok(()) };
    let own_next = sequences::next_value(session, Side::Target, user, &sequence).await?;
    let next = if sequence.cycles { free.next } else { sequence.reach(own_next, free.next) };
    session.batch(&set_next_value(&sequence, next)).await
}

/// Returns the id just past the furthest one in the target column, in the sequence's direction.
async fn first_unused_id(
    session: &Session,
    plan: &Plan,
    column: &str,
    sequence: &Sequence,
) -> Result<Option<i128>> {
    let (step, furthest) = if sequence.increment > 0 { (1, "max") } else { (-1, "min") };
    let sql = format!(
        "SELECT trunc({furthest}({})::numeric)::text FROM {}",
        identifier(column),
        qualified(&plan.target)
    );
    let row = session.once(&sql).await?;
    let id = row.get::<_, Option<&str>>(0).and_then(|text| text.parse::<i128>().ok());
    Ok(id.map(|id| id + step))
}

async fn target_relation(session: &Session, plan: &Plan) -> Result<Option<Relation>> {
    let table = catalog::tables(session, &[&plan.target]).await?.pop().flatten();
    Ok(table.map(|table| table.relation))
}

async fn execute(session: &Session, plan: &Plan, sql: &str) -> Result<()> {
    session.execute(sql).await.map_err(|error| explain(Side::Target, plan.target_table(), &error))
}

/// Returns the source sequence's options as SQL, narrowed to the range of the target column.
fn sequence_options(sequence: &Sequence, next: i128, column: Kind) -> String {
    let (low, high) = match column {
        Kind::Integer { bits, .. } => (-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
        _ => (i64::MIN.into(), i64::MAX.into()),
    };
    let min = sequence.min.max(low);
    let max = sequence.max.min(high);
    let cycle = if sequence.cycles { "CYCLE" } else { "NO CYCLE" };
    format!(
        "INCREMENT {} MINVALUE {min} MAXVALUE {max} START {} {cycle}",
        sequence.increment,
        next.min(max).max(min)
    )
}

/// Builds the statements that give a target column a sequence like the source's. The column becomes an
/// identity column where it can, and otherwise gets a default.
async fn add_sequence(
    session: &Session,
    table: &Table,
    column: &Attribute,
    source_sequence: &Sequence,
    control_schema: &str,
    options: &str,
) -> Result<String> {
    let Table { plan, target, .. } = table;
    let is_shared = source_sequence.is_shared;
    let sequence = if is_shared {
        shared_name(session, plan, &source_sequence.name, control_schema).await?
    } else {
        own_name(session, plan, target.id, column).await?
    };
    let sequence = qualified(&sequence);
    let table = qualified(&plan.target);
    let column_name = identifier(&column.name);
    let alter = format!("ALTER TABLE {table} ALTER {column_name}");

    let is_integer = ["int2", "int4", "int8"].contains(&&*column.value_type.name.name);
    let create = if !is_shared && column.not_null && is_integer {
        format!("{alter} ADD GENERATED BY DEFAULT AS IDENTITY (SEQUENCE NAME {sequence} {options})")
    } else {
        let owner =
            if is_shared { String::new() } else { format!("OWNED BY {table}.{column_name}") };
        format!(
            "CREATE SEQUENCE IF NOT EXISTS {sequence} {options} {owner}; {alter} SET DEFAULT nextval({})",
            literal(&sequence)
        )
    };
    let inserters = session.rows(INSERTERS, &[&target.id]).await?;
    let grants = inserters
        .iter()
        .map(|role| format!("GRANT USAGE ON SEQUENCE {sequence} TO {}", role.get::<_, &str>(0)));
    Ok(format!("{create}; {}", join(grants, "; ")))
}

/// Names a column's own sequence as `serial` would, because applications often use that name in their
/// SQL. If the name is too long or is taken, one is made from the table's id instead.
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

/// Names a shared sequence, so that all the tables that use it get the same name, whatever their schema.
async fn shared_name(
    session: &Session,
    plan: &Plan,
    sequence: &Name,
    control_schema: &str,
) -> Result<Name> {
    let sql = "SELECT FROM pg_namespace WHERE nspname = $1 AND has_schema_privilege(oid, 'CREATE')";
    let keeps_schema = plan.target.schema == plan.source.name.schema
        && !session.rows(sql, &[&sequence.schema]).await?.is_empty();
    Ok(Name::new(if keeps_schema { &sequence.schema } else { control_schema }, &sequence.name))
}
