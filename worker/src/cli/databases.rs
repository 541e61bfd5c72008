//! Picks the source and target implementations by the URLs' schemes.

use penstock_crds::Reason;
use penstock_crds::state::Cursors;

use crate::engine::{self, Claim, Forever, Job, Journal, Outlook};
use crate::model::Result;
use crate::postgres::{Source, Target};

pub async fn replicate(job: Job<'_>, claim: &Claim, journal: &Journal) -> Forever {
    supported(job)?;
    engine::replicate::<Source, Target>(job, claim, journal).await
}

pub async fn check(job: Job<'_>, remembered: Option<&Cursors>) -> Result<Outlook> {
    supported(job)?;
    Ok(engine::check::<Source, Target>(job, remembered).await)
}

pub async fn cleanup(job: Job<'_>, claim: &Claim, journal: &Journal) -> Result<Vec<String>> {
    supported(job)?;
    engine::cleanup::<Source, Target>(job, claim, journal).await
}

fn supported(job: Job) -> Result<()> {
    [&job.endpoints.source, &job.endpoints.target].into_iter().try_for_each(|endpoint| {
        let object = format!("{} URL", endpoint.side);
        match endpoint.url.split_once("://").map(|(scheme, _)| scheme) {
            Some("postgres" | "postgresql") => Ok(()),
            Some(scheme @ ("mysql" | "mariadb")) => Err(Reason::Unsupported
                .at(object, format!("{scheme} is not supported"))
                .fix("Use PostgreSQL.")),
            _ => Err(Reason::InvalidUrl
                .at(object, "it does not start with postgres:// or postgresql://")),
        }
    })
}
