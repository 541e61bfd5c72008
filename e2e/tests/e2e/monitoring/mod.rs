//! What a pipeline tells the people who watch it: health, metrics, alerts, logs and traces.

mod slot_health;
mod telemetry;
