//! The operator, the chart and the Pipeline resource, against a real API server.

mod failover;
mod lifecycle;
mod operator;
mod packaging;
mod pods;
mod tables;
