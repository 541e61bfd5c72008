//! Asks the source which rows pass a filter, and remembers its answers.
//!
//! There is no evaluator here on purpose. A second one would disagree with the copy's query on
//! collations, padding, NaN or time zones, and each disagreement would leak or lose rows.

use foldhash::HashMap;
use indexmap::IndexSet;

use super::Source;
use crate::model::{Cell, Encoding, Mirror, Result, Row, RowBuffer};

/// When the remembered inputs outgrow this, they are all forgotten.
const MEMORY: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    In,
    Out,
    /// The filter needs a cell that is absent.
    Unknown,
}

pub struct Judge<'a> {
    mirrors: &'a [Mirror],
    encoding: Encoding,
    /// For each table, where its filter's columns are in a row.
    judged: Vec<Vec<usize>>,
    known: HashMap<(usize, Row), bool>,
    weight: usize,
}

/// The distinct inputs that one table has no answer for, and which change waits for which.
#[derive(Default)]
struct Docket {
    inputs: IndexSet<Row, foldhash::fast::RandomState>,
    waiting: Vec<(usize, usize)>,
}

impl<'a> Judge<'a> {
    pub fn new(mirrors: &'a [Mirror], encoding: Encoding) -> Self {
        let judged = mirrors.iter().map(|mirror| mirror.plan.judged()).collect();
        Self { mirrors, encoding, judged, known: HashMap::default(), weight: 0 }
    }

    /// The verdict on each of these rows of these tables.
    pub async fn verdicts<'r>(
        &mut self,
        source: &impl Source,
        rows: impl Iterator<Item = (usize, &'r Row)>,
    ) -> Result<Vec<Verdict>> {
        let verdict = |passes| if passes { Verdict::In } else { Verdict::Out };
        let mut verdicts = Vec::new();
        let mut dockets: HashMap<usize, Docket> = HashMap::default();
        let (mut buffer, mut cells) = (RowBuffer::default(), Vec::new());

        for (at, (table, row)) in rows.enumerate() {
            verdicts.push(Verdict::In);
            if self.mirrors[table].plan.filter.is_none() {
                continue;
            }
            cells.clear();
            cells.extend(row.cells());
            let input = self.judged[table].iter().map(|&column| cells[column]);
            if input.clone().any(|cell| cell == Cell::Absent) {
                verdicts[at] = Verdict::Unknown;
                continue;
            }
            let question = (table, buffer.row(input));
            if let Some(&passes) = self.known.get(&question) {
                verdicts[at] = verdict(passes);
            } else {
                let docket = dockets.entry(table).or_default();
                docket.waiting.push((at, docket.inputs.insert_full(question.1).0));
            }
        }

        for (table, docket) in dockets {
            let inputs: Vec<Row> = docket.inputs.into_iter().collect();
            let answers = source.judge(&self.mirrors[table].plan, self.encoding, &inputs).await?;
            for (change, input) in docket.waiting {
                verdicts[change] = verdict(answers[input]);
            }
            for (input, passes) in inputs.iter().zip(answers) {
                self.remember(table, input, passes);
            }
        }
        Ok(verdicts)
    }

    fn remember(&mut self, table: usize, input: &Row, passes: bool) {
        if self.weight > MEMORY {
            self.known.clear();
            self.weight = 0;
        }
        self.weight += input.weight();
        self.known.insert((table, input.detached()), passes);
    }
}
