//! Edits of the spec that a running pipeline takes in without a restart.

use std::rc::Rc;

use penstock_crds::PipelineSpec;
use tokio::sync::watch;

#[derive(Clone)]
pub struct EditedSpec {
    pub spec: Rc<PipelineSpec>,
    pub generation: i64,
}

/// Has the latest edit, if there has been any since the pipeline was started.
#[derive(Default)]
pub struct SpecEdits(watch::Sender<Option<EditedSpec>>);

impl SpecEdits {
    /// Whether `new` leaves the connections, the Secrets and the pipeline's life cycle as they are.
    pub fn is_live_edit(old: &PipelineSpec, new: &PipelineSpec) -> bool {
        old.source == new.source
            && old.target == new.target
            && old.mask_key_secret_ref == new.mask_key_secret_ref
            && old.suspend == new.suspend
            && old.changelog == new.changelog
            && (old.cutover, old.reverse, old.rollback) == (new.cutover, new.reverse, new.rollback)
            && (old.create_tables, &old.cutover_quiet_period)
                == (new.create_tables, &new.cutover_quiet_period)
    }

    pub fn publish(&self, spec: PipelineSpec, generation: i64) {
        self.0.send_replace(Some(EditedSpec { spec: spec.into(), generation }));
    }

    pub fn latest(&self) -> Option<EditedSpec> {
        self.0.borrow().clone()
    }

    /// Returns when the latest edit is not `spec`.
    pub async fn newer_than(&self, spec: &Rc<PipelineSpec>) {
        let is_newer = |edit: &Option<EditedSpec>| {
            edit.as_ref().is_some_and(|edit| !Rc::ptr_eq(&edit.spec, spec))
        };
        let _ = self.0.subscribe().wait_for(is_newer).await;
    }
}
