//! Penstock's behaviour on real servers, with one folder for each subject. The tests are one
//! program, so that they share servers.

#[macro_use]
mod support;

mod backfill;
mod changelog;
mod check;
mod cli;
mod compatibility;
mod consistency;
mod copy;
mod cutover;
mod feed;
mod guides;
mod history;
mod independence;
mod kubernetes;
mod migration;
mod monitoring;
mod mysql;
mod postgres;
mod recovery;
mod safety;
mod schema;
mod selection;
mod sink;
mod soak;
mod stream;
mod subsets;
mod values;
mod views;
