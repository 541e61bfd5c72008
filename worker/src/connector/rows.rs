//! The results of a query, which are read in pieces so that memory does not depend on their number.

use futures::TryStreamExt;
use futures::stream::LocalBoxStream;

use crate::model::{Result, Row};

const PIECE_BYTES: usize = 2 << 20;

/// A stream of rows. It ends without an error only if it is complete.
pub type Rows<'a> = LocalBoxStream<'a, Result<Row>>;

/// Returns the next rows, up to about [`PIECE_BYTES`], or `None` after the last.
pub async fn next_piece(rows: &mut Rows<'_>) -> Result<Option<Vec<Row>>> {
    let mut piece = Vec::new();
    let mut bytes = 0;
    while bytes < PIECE_BYTES {
        let Some(row) = rows.try_next().await? else {
            // A stream must not be polled again after its end.
            *rows = Box::pin(futures::stream::empty());
            break;
        };
        bytes += row.weight();
        piece.push(row);
    }
    Ok(if piece.is_empty() { None } else { Some(piece) })
}
