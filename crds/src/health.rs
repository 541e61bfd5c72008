//! `spec.health`: the thresholds of the CaughtUp and SlotHealthy conditions.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use kube::KubeSchema;
use serde::{Deserialize, Serialize};

#[derive(KubeSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct HealthSpec {
    /// How far the target may be behind the source before the CaughtUp condition turns false, such
    /// as 500ms or 1m30s. The default is 5s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 40))]
    #[x_kube(validation = duration_rule())]
    pub max_lag: Option<String>,

    /// PostgreSQL only. How much WAL the replication slot may retain before the SlotHealthy
    /// condition reports AtRisk, such as 10Gi. With or without this field, the slot is also at risk
    /// once it has used half of max_slot_wal_keep_size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 40))]
    #[x_kube(validation = Rule::new("self.matches('^[0-9]{1,6}(Ki|Mi|Gi|Ti|k|M|G|T)$')").message("write a size such as 512Mi or 10Gi"))]
    pub max_retained_log: Option<String>,
}

impl HealthSpec {
    /// `maxLag`, or its default.
    pub fn lag_limit(&self) -> Duration {
        self.max_lag.as_deref().and_then(duration).unwrap_or(Duration::from_secs(5))
    }

    /// `maxRetainedLog` in bytes.
    pub fn retained_bytes_limit(&self) -> Option<u64> {
        let text = self.max_retained_log.as_deref()?;
        let (count, unit) = text.split_at(text.find(char::is_alphabetic)?);
        let power = "KMGT".find(unit.chars().next()?.to_ascii_uppercase())? as u32 + 1;
        let base: u64 = if unit.ends_with('i') { 1024 } else { 1000 };
        count.parse::<u64>().ok()?.checked_mul(base.pow(power))
    }
}

/// Accepts the durations that [`duration`] parses.
pub fn duration_rule() -> kube::core::Rule {
    kube::core::Rule::new("self != '' && self.matches('^([0-9]{1,5}d)?([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,7}s)?([0-9]{1,7}ms)?$')")
        .message("write a duration such as 5s, 1m30s or 30d")
}

/// Parses a duration such as `1m30s` or `30d`.
pub fn duration(text: &str) -> Option<Duration> {
    let span: Span = text.parse().ok()?;
    let signed = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    signed.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_unit_is_read() {
        let limits = |lag: &str, log: &str| {
            let spec = HealthSpec { max_lag: Some(lag.into()), max_retained_log: Some(log.into()) };
            (spec.lag_limit().as_millis(), spec.retained_bytes_limit())
        };
        assert_eq!(limits("1m30s", "3Gi"), (90_000, Some(3 << 30)));
        assert_eq!(limits("1d1h250ms", "2k"), (90_000_250, Some(2000)));
    }
}
