//! What a log hands to the receiver at once, and how large that may be.

use penstock_crds::state::SinkCursor;
use tokio::sync::mpsc;

use super::change::Change;
use crate::model::changelog::PageSize;

pub const MAX_ROWS: usize = 4000;
pub const MAX_BYTES: usize = 2 << 20;

pub struct Page {
    pub changes: Vec<Change>,
    /// Where the Sink is once the receiver has accepted them.
    pub cursor: SinkCursor,
    /// Whether the log had nothing more, and no snapshot was left to take.
    pub is_last: bool,
}

/// Waits while the receiver is busy with an earlier page.
pub struct Pages(pub mpsc::Sender<Page>);

impl Pages {
    pub async fn send(&self, changes: Vec<Change>, cursor: &SinkCursor, is_last: bool) {
        // The other end goes only together with this one.
        let _ = self.0.send(Page { changes, cursor: cursor.clone(), is_last }).await;
    }
}

/// How many rows to ask for, so that they come to about a number of bytes.
pub struct RowLimit {
    size: PageSize,
    max_rows: usize,
}

impl RowLimit {
    pub fn new(max_rows: usize, bytes: usize) -> Self {
        Self { size: PageSize { rows: 100, bytes }, max_rows }
    }

    pub fn size(&self) -> PageSize {
        self.size
    }

    /// Takes note of a read, and returns whether there may be more rows after it.
    pub fn adapt(&mut self, rows: usize, bytes: usize) -> bool {
        let is_full = rows as i64 >= self.size.rows || bytes >= self.size.bytes;
        if is_full {
            self.size.rows = (self.size.bytes * rows / bytes.max(1))
                .clamp(1, self.max_rows.min(8 * rows)) as i64;
        }
        is_full
    }
}
