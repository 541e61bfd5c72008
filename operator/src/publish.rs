//! The apply step of a reconcile: puts a status on its object, in the metrics and in Events.

use crate::context::Context;
use crate::reconcile_state::ReconcileState;
use crate::workload::Workload;
use crate::{events, patches};

pub async fn status<W: Workload>(
    context: &Context<W>,
    remembered: &mut ReconcileState,
    object: &mut W,
    status: W::Status,
) -> kube::Result<()> {
    context.metrics.set_conditions(
        object,
        W::conditions_of(&status),
        &mut remembered.condition_series,
    );
    let previous = object.conditions().to_vec();
    if patches::write_status(context, object, status).await? {
        events::record_transitions(context, object, &previous).await;
    }
    Ok(())
}
