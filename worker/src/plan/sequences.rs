//! Carries the source's id generators over to the target, so that ids go on after a cutover.

use penstock_crds::{Problem, Reason};

use super::pipeline_plan::{PipelinePlan, PlannedTable};
use crate::connector::{Counter, FreeSequence, SequenceWriter, SourceSequences};
use crate::model::objects::ObjectKind;
use crate::model::{Encoding, Generator, Method, Name, Plan, Result, Table};

/// Moves the target's sequences past the source's.
pub async fn advance<T: SequenceWriter>(
    source: &impl SourceSequences,
    target: &T,
    fence: &T::Fence,
    plan: &PipelinePlan,
) -> Result<()> {
    let mut tables = Vec::new();
    for (planned, generators) in mirror_generators(source, plan).await? {
        let Some(table) = ready_table(planned) else { continue };
        let mut counters = Vec::new();
        for generator in generators {
            counters.push(read_counter(source, generator).await?);
        }
        tables.push((table, counters));
    }
    target.advance_sequences(fence, &tables).await
}

/// Carries over the sequences that no column uses. `names` are those of the source and of the target.
pub async fn advance_free<T: SequenceWriter>(
    source: &impl SourceSequences,
    target: &T,
    fence: &T::Fence,
    names: &[(Name, Name)],
    may_create: bool,
) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let mut sequences = Vec::new();
    for (own, name) in names {
        let sequence = source.describe_sequence(own).await?;
        let next = source.next_value(&sequence).await?;
        sequences.push(FreeSequence { name: name.clone(), sequence, next });
    }
    target.advance_free_sequences(fence, &sequences, may_create).await
}

/// Finds what would keep [`advance`] from reading the source's sequences, or from moving the target's.
pub async fn dry_run(
    source: &impl SourceSequences,
    target: &impl SequenceWriter,
    plan: &PipelinePlan,
) -> Result<Vec<Problem>> {
    let mut problems = Vec::new();
    for (planned, generators) in mirror_generators(source, plan).await? {
        if let Some(table) = ready_table(planned) {
            problems.extend(target.dry_run_advance(&table, &generators).await?);
        }
        for generator in generators {
            if let Err(problem) = read_counter(source, generator).await {
                problems.push(problem);
            }
        }
    }
    Ok(problems)
}

/// Returns a warning for each generator that a cutover does not carry over.
pub(super) async fn left_out<T: SequenceWriter>(
    source: &impl SourceSequences,
    plan: &PipelinePlan,
) -> Result<Vec<Problem>> {
    let mut warnings = Vec::new();
    for (table, generators) in mirror_generators(source, plan).await? {
        for generator in &generators {
            let column = &table.plan.written()[generator.column].name;
            let mut defaults = table
                .objects
                .pending
                .iter()
                .map(|ddl| ddl.record())
                .chain(table.objects.added.clone());
            let gets_default =
                defaults.any(|record| record.kind == ObjectKind::Default && record.name == *column);
            if !gets_default && !T::carries_over(&table.plan, table.target.as_ref(), generator) {
                warnings.push(left_out_warning(&table.plan, generator));
            }
        }
    }
    Ok(warnings)
}

/// Pairs each mirror with its generators. A masked or computed column's values are not ids, so it has none.
async fn mirror_generators<'a>(
    source: &impl SourceSequences,
    plan: &'a PipelinePlan,
) -> Result<Vec<(&'a PlannedTable, Vec<Generator>)>> {
    let mirrors = Vec::from_iter(plan.tables.iter().filter(|table| !table.plan.is_history()));
    let plans = Vec::from_iter(mirrors.iter().map(|table| &table.plan));
    let mut generators = source.id_generators(&plans).await?;
    for (plan, generators) in plans.iter().zip(&mut generators) {
        generators.retain(|generator| !plan.replaces_values(generator.column));
    }
    Ok(mirrors.into_iter().zip(generators).collect())
}

/// No row is read or written through the table, so its encoding does not matter.
fn ready_table(planned: &PlannedTable) -> Option<Table> {
    let (plan, target) = planned.ready()?;
    Some(Table::new(plan, target, Encoding::Text))
}

async fn read_counter(source: &impl SourceSequences, generator: Generator) -> Result<Counter> {
    let next = match &generator.sequence {
        Some(sequence) => Some(source.next_value(sequence).await?),
        None => None,
    };
    Ok(Counter { generator, next })
}

fn left_out_warning(plan: &Plan, generator: &Generator) -> Problem {
    let origin = match (&generator.method, &generator.sequence) {
        (Method::Expression(default), _) => format!("the default {default}"),
        (_, Some(sequence)) if !sequence.is_like_auto_increment() => {
            format!("sequence {}, in steps of {}", sequence.name, sequence.increment)
        }
        _ => "a counter".into(),
    };
    let object = format!("column {} of {}", plan.carried[generator.column].name, plan.source.name);
    let detail =
        format!("the source fills the column from {origin}, and the target will not do the same");
    Reason::GeneratorLeftOut.at(object, detail).fix(
        "Give the target's column a default that does the same, before the application writes to the target.",
    )
}
