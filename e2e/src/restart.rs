//! Stopping a server and starting it again.

use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    Clean,
    Crash,
}

pub trait Restart {
    /// `meanwhile` is given the data folder. Returns when the server takes connections again.
    fn restart(&self, stop: Stop, meanwhile: &dyn Fn(&Path));
}
