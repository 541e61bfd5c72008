//! Builds one row of a history table, with the cells of `HISTORY_COLUMNS`.

use jiff::Timestamp;

use crate::model::{Cell, Origin, Plan, Row, RowBuffer, put_object};

/// The JSON buffer gives back what one large value made it grow beyond this.
const KEPT_JSON_BYTES: usize = 1 << 20;

/// The values that a change is recorded with, masked and validated.
pub struct RowImages {
    /// The new row, or for a delete the old one.
    pub record: Row,
    /// For an update, the old row and which of its cells changed.
    pub before: Option<(Row, Vec<bool>)>,
}

pub struct HistoryRowBuilder {
    buffer: RowBuffer,
    json: Vec<u8>,
    /// The last commit time and its text, which all the rows of a transaction share.
    committed_at: Timestamp,
    committed_at_text: String,
}

impl HistoryRowBuilder {
    pub fn new() -> Self {
        Self {
            buffer: RowBuffer::default(),
            json: Vec::new(),
            committed_at: Timestamp::MIN,
            committed_at_text: String::new(),
        }
    }

    /// A truncate and a gap have no `images`. A gap that is not from the log has no `origin`.
    pub fn build(
        &mut self,
        plan: &Plan,
        source_name: &str,
        action: &str,
        images: Option<&RowImages>,
        origin: Option<&Origin>,
    ) -> Row {
        self.push_text(Some(action));
        self.push_text(Some(source_name));

        let record = images.map(|images| &images.record);
        self.push_object(plan, record, |column| column < plan.key_width);
        self.push_object(plan, record, |_| true);
        match images.and_then(|images| images.before.as_ref()) {
            Some((old, is_changed)) => {
                self.push_object(plan, Some(old), |column| is_changed[column]);
            }
            None => self.buffer.push(Cell::Null),
        }

        self.push_time(origin.map_or_else(Timestamp::now, |origin| origin.committed_at));
        self.push_text(origin.map(|origin| origin.position.as_str()));
        self.push_text(origin.map(|origin| origin.id.as_str()));
        self.json.shrink_to(KEPT_JSON_BYTES);
        self.buffer.finish()
    }

    fn push_text(&mut self, text: Option<&str>) {
        self.buffer.push(text.map_or(Cell::Null, |text| Cell::Value(text.as_bytes())));
    }

    fn push_time(&mut self, time: Timestamp) {
        if self.committed_at != time {
            self.committed_at = time;
            self.committed_at_text = time.strftime("%F %T%.6f+00").to_string();
        }
        self.buffer.push(Cell::Value(self.committed_at_text.as_bytes()));
    }

    /// Pushes the wanted columns of `row` as one JSON object, or NULL if there is no row.
    fn push_object(&mut self, plan: &Plan, row: Option<&Row>, is_wanted: impl Fn(usize) -> bool) {
        let Some(row) = row else { return self.buffer.push(Cell::Null) };
        let columns = plan.written();
        let wanted = row.cells().enumerate().filter(|(column, _)| is_wanted(*column));
        let members = wanted.filter_map(|(column, cell)| match cell {
            Cell::Value(value) => Some((&columns[column], Some(value))),
            Cell::Null => Some((&columns[column], None)),
            // The table did not have the column yet.
            Cell::Absent => None,
        });
        self.json.clear();
        put_object(members, &mut self.json);
        self.buffer.push(Cell::Value(&self.json));
    }
}
