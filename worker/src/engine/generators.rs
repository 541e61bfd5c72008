//! How the target will give out ids once it is the application's.

use penstock_crds::{Problem, Reason};

use super::survey::{Survey, Surveyed};
use super::{Counter, Source, Target};
use crate::model::{Generator, Method, Plan, Result};

/// Each mirror with its generators. A masked column's values are not ids.
async fn of_mirrors<'a>(
    source: &impl Source,
    survey: &'a Survey,
) -> Result<Vec<(&'a Surveyed, Vec<Generator>)>> {
    let tables = Vec::from_iter(survey.tables.iter().filter(|table| table.plan.history.is_none()));
    let plans = Vec::from_iter(tables.iter().map(|table| &table.plan));
    let mut found = Vec::from_iter(tables.into_iter().zip(source.generators(&plans).await?));
    for (table, generators) in &mut found {
        generators.retain(|generator| table.plan.mask(generator.at).is_none());
    }
    Ok(found)
}

/// A warning for each generator that a cutover does not carry over.
pub async fn left_out<T: Target>(source: &impl Source, survey: &Survey) -> Result<Vec<Problem>> {
    let mut warnings = Vec::new();
    for (Surveyed { plan, target, .. }, generators) in of_mirrors(source, survey).await? {
        let lost = generators.iter().filter(|one| !T::carries(plan, target.as_ref(), one));
        warnings.extend(lost.map(|generator| warning(plan, generator)));
    }
    Ok(warnings)
}

fn warning(plan: &Plan, generator: &Generator) -> Problem {
    let origin = match (&generator.method, &generator.sequence) {
        (Method::Expression(default), _) => format!("the default {default}"),
        (_, Some(sequence)) if sequence.is_shared || sequence.increment != 1 || sequence.cycles => {
            format!("sequence {}, in steps of {}", sequence.name, sequence.increment)
        }
        _ => "a counter".into(),
    };
    Reason::GeneratorLeftOut.at(
        format!("column {} of {}", plan.carried[generator.at].name, plan.source.name),
        format!("the source fills it from {origin}, and the target will not do the same"),
    ).fix("Give the target's column a default that does the same, before the application writes to it.")
}

async fn counter(source: &impl Source, generator: Generator) -> Result<Counter> {
    let next = match &generator.sequence {
        Some(sequence) => Some(source.next_value(sequence).await?),
        None => None,
    };
    Ok(Counter { generator, next })
}

/// What would keep a cutover from reading the source's sequences, or from moving the target's.
pub async fn obstacles(
    source: &impl Source,
    target: &impl Target,
    survey: &Survey,
) -> Result<Vec<Problem>> {
    let mut problems = Vec::new();
    for (table, generators) in of_mirrors(source, survey).await? {
        if let Some(mirror) = table.mirror() {
            problems.extend(target.rehearse_advance(&mirror, &generators).await?);
        }
        for generator in generators {
            problems.extend(counter(source, generator).await.err());
        }
    }
    Ok(problems)
}

/// Moves the target's sequences past the source's.
pub async fn advance<T: Target>(
    (source, target, fence): (&impl Source, &T, &T::Fence),
    survey: &Survey,
) -> Result<()> {
    for (table, generators) in of_mirrors(source, survey).await? {
        let Some(mirror) = table.mirror() else { continue };
        let mut counters = Vec::new();
        for generator in generators {
            counters.push(counter(source, generator).await?);
        }
        target.advance(fence, &mirror, &counters).await?;
    }
    Ok(())
}
